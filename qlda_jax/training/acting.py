"""One step of many episodes at once. Stories and outside games share it.

Axes: B lanes, A padded actions.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp

from qlda_jax.agents.base import Agent, Memory, Params, View
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.training.exploration import Exploration


def view_of(banks: Sides[Bag], observation: chex.Array, actions: chex.Array) -> View:
    """Looks up text ids `[...]` and `[..., A]`."""
    return View(banks.observation.take(observation), banks.action.take(actions), actions >= 0)


def fresh_memory(agent: Agent, num_lanes: int) -> Memory:
    """Returns the initial memory of `num_lanes` episodes."""
    return jax.tree.map(lambda x: jnp.stack([x] * num_lanes), agent.initial_memory())


def read(
    agent: Agent, params: Params, memory: Memory, first: chex.Array, view: View
) -> tuple[jax.Array, Any]:
    """Returns one lane's Q `[A]` (-inf for padding) and features. `first` clears its memory."""
    memory = jax.tree.map(lambda a, b: jnp.where(first, a, b), agent.initial_memory(), memory)
    q, features = agent.q_values(params, memory, view)
    chex.assert_equal_shape([q, view.offered])
    return jnp.where(view.offered, q, -jnp.inf), features


def act(
    agent: Agent,
    params: Params,
    exploration: Exploration,
    memory: Memory,
    first: chex.Array,
    view: View,
    slots: chex.Array,
    gumbel: chex.Array,
) -> tuple[jax.Array, Memory, Exploration]:
    """Chooses an action in every lane. A lane that is offered none idles.

    Args:
      agent: The Q-function.
      params: Its parameters.
      exploration: How far to stray from the greedy choice.
      memory: The agent's memory `[B, ...]`.
      first: `[B]`, True where an episode starts.
      view: The texts `[B, ...]`.
      slots: `[B, A]`, the actions' places in the exploration's tables.
      gumbel: `[B, A]` Gumbel noise, which turns the arg max into a draw from the softmax.

    Returns:
      The choices `[B]`, the next memory and the exploration with its new visits.
    """

    def choose(
        memory: Memory, first: jax.Array, view: View, push: jax.Array
    ) -> tuple[jax.Array, Memory]:
        q, features = read(agent, params, memory, first, view)
        choice = jnp.argmax(q + push)
        return choice, agent.remember(params, features, choice)

    choice, memory = jax.vmap(choose)(memory, first, view, exploration.push(slots, gumbel))
    taken = jnp.take_along_axis(slots, choice[:, None], 1)[:, 0]
    visits = jnp.asarray(exploration.visits).at[taken].add(view.offered[:, 0])
    return choice, memory, exploration._replace(visits=visits)
