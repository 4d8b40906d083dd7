"""One step of many episodes at once. Stories, outside games and `Policy` share it.

Axes: T time, B lanes, A padded actions.
"""

import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, Memory, Params, View
from qlda_jax.runs.exploration import NUM_SLOTS
from qlda_jax.text.bags import Bag, Sides

_NUM_RECENT = 64
_ROUNDING = 1e-5  # In units of Q.


class Mind(NamedTuple):
    """What a player carries through an episode."""

    memory: Memory
    recent: jax.Array  # The visit slots of its latest choices.


def view_of(banks: Sides[Bag], observation: chex.Array, actions: chex.Array) -> View:
    """Looks up text ids `[...]` and `[..., A]`."""
    return View(banks.observation.take(observation), banks.action.take(actions), actions >= 0)


@compiled(num_static=2)
def fresh_minds(agent: Agent, num_lanes: int) -> Mind:
    """Returns the minds of `num_lanes` episodes that have not begun."""
    mind = Mind(agent.initial_memory(), jnp.full(_NUM_RECENT, NUM_SLOTS, jnp.uint32))
    return jax.tree.map(lambda x: jnp.stack([x] * num_lanes), mind)


def read(
    agent: Agent, params: Params, memory: Memory, first: chex.Array, view: View, seen: Any = None
) -> tuple[jax.Array, Any]:
    """Returns one lane's Q `[A]` (-inf for padding) and features.

    `first` clears its memory. `seen` is the view as the agent looked it up, if it has already.
    """
    memory = jax.tree.map(lambda a, b: jnp.where(first, a, b), agent.initial_memory(), memory)
    seen = agent.look_up(params, view) if seen is None else seen
    q, features = agent.q_values(params, memory, seen)
    chex.assert_equal_shape([q, view.offered])
    return jnp.where(view.offered, q, -jnp.inf), features


def unroll(
    agent: Agent,
    params: Params,
    memory: Memory,
    first: chex.Array,
    views: View,
    choice: chex.Array,
) -> tuple[Memory, tuple[jax.Array, Any]]:
    """Replays steps `[T, B]`. Returns the last memory, and Q `[T, B, A]` with the features."""

    def forward(memory: Memory, step: tuple) -> tuple[Memory, tuple[jax.Array, Any]]:
        *reading, choice = step
        q, features = read(agent, params, memory, *reading)
        return agent.remember(params, features, jnp.maximum(choice, 0)), (q, features)

    # Lanes inside time: the other way round, all that is looked up would be transposed twice.
    seen = jax.vmap(jax.vmap(functools.partial(agent.look_up, params)))(views)
    return jax.lax.scan(jax.vmap(forward), memory, (first, views, seen, choice))


def taken(values: chex.Array, choice: chex.Array) -> jax.Array:
    """Returns the chosen actions' `values` `[T, B, A, ...]`; the first's where none was chosen."""
    return jax.vmap(jax.vmap(lambda own, index: own[index]))(values, jnp.maximum(choice, 0))


def forcing(choice: Any, num_actions: int) -> np.ndarray:
    """Returns the push `[..., A]` that makes `decide` take `choice`; none where that is -1."""
    return (np.arange(num_actions) == np.asarray(choice)[..., None]) * np.finfo(np.float32).max


def decide(
    agent: Agent,
    params: Params,
    repeat_penalty: chex.Numeric,
    mind: Mind,
    first: chex.Array,
    view: View,
    slots: chex.Array,
    push: chex.Array,
) -> tuple[jax.Array, jax.Array, Mind, Any]:
    """Takes the action with the highest Q + `push` in one lane.

    An action already taken at the same text loses up to `repeat_penalty`. Where hidden state or
    unknown words leave a near-tie, this keeps a deterministic policy from circling for ever.

    Returns:
      Q `[A]`, the choice, the next mind, and the agent's features.
    """
    q, features = read(agent, params, mind.memory, first, view)
    recent = jnp.where(first, NUM_SLOTS, mind.recent)
    repeats = jnp.sum(slots[:, None] == recent, 1)
    # Rounding differs between programs, so it must not decide: the first of a tie is taken.
    tied = jnp.where(q >= q.max() - _ROUNDING * (1 + jnp.abs(q.max())), q.max(), q)
    choice = jnp.argmax(tied + push - repeat_penalty * repeats / (repeats + 1))
    recent = jnp.append(recent[1:], slots[choice])
    return q, choice, Mind(agent.remember(params, features, choice), recent), features


def act(
    agent: Agent,
    params: Params,
    repeat_penalty: chex.Numeric,
    minds: Mind,
    first: chex.Array,
    view: View,
    slots: chex.Array,
    push: chex.Array,
) -> tuple[jax.Array, Mind]:
    """Chooses an action in every lane. A lane that is offered none idles.

    Args:
      agent: The Q-function.
      params: Its parameters.
      repeat_penalty: See `decide`.
      minds: `[B, ...]`.
      first: `[B]`, True where an episode starts.
      view: The texts `[B, ...]`.
      slots: `[B, A]`, the actions' places in the table of visits.
      push: `[B, A]`, what exploration adds to Q.

    Returns:
      The choices `[B]` and the next minds.
    """
    lane = functools.partial(decide, agent, params, repeat_penalty)
    return jax.vmap(lane)(minds, first, view, slots, push)[1:3]
