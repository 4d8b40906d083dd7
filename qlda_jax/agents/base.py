"""What a learner needs from an agent, and how it runs one over recorded steps."""

import abc
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax.text.bags import Bag, Sides

Params = dict[str, Any]
Memory = Any


class View(NamedTuple):
    """What an agent sees at one step. A is the padded number of actions."""

    observation: Bag  # [W]
    actions: Bag  # [A, W']
    offered: chex.Array  # [A]; True where the action is real


class Agent(abc.ABC):
    """A Q-function over texts, written for one step of one episode; learners vmap it.

    An agent is a static argument of compiled functions: make it a frozen dataclass.
    """

    # If an action's value depends on no other action, only the chosen one is differentiated.
    independent_actions = True

    @abc.abstractmethod
    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        """Returns initial parameters.

        The sizes are capacities. When one grows, `init` is called again and the trained values
        are copied into the leading corner of each array.
        """

    @abc.abstractmethod
    def q_values(self, params: Params, memory: Memory, view: Any) -> tuple[jax.Array, Any]:
        """Returns Q `[A]`, and whatever `remember` needs. Padded actions may get any finite Q."""

    def look_up(self, params: Params, view: View) -> Any:
        """Returns what `q_values` gets as its view.

        Training calls it for many steps at once. Rows of a word table that are gathered here cost
        the backward pass one table of gradients per update, instead of one per step.
        """
        return view

    def initial_memory(self) -> Memory:
        """Returns the memory at the start of an episode."""
        return ()

    def remember(self, params: Params, features: Any, choice: jax.Array) -> Memory:
        """Returns the memory after the action `choice`."""
        return ()

    def admit_words(
        self, params: Params, key: jax.Array, old: Sides[int], new: Sides[int]
    ) -> Params:
        """Prepares the word ids from `old` up to `new`, which texts are about to use."""
        return params

    def penalty(self, params: Params) -> jax.Array:
        """Returns the negative log prior of the parameters."""
        return jnp.zeros(())


def read(
    agent: Agent, params: Params, memory: Memory, first: Any, view: View, seen: Any = None
) -> tuple[jax.Array, Any]:
    """Returns Q `[A]`, which is -inf for padding, and the features for `remember`.

    `first` clears the memory. `seen` is the view as the agent looked it up, if it has already.
    """
    memory = jax.tree.map(lambda a, b: jnp.where(first, a, b), agent.initial_memory(), memory)
    seen = agent.look_up(params, view) if seen is None else seen
    q, features = agent.q_values(params, memory, seen)
    chex.assert_equal_shape([q, view.offered])
    return jnp.where(view.offered, q, -jnp.inf), features


def initial_memories(agent: Agent, num_lanes: int) -> Memory:
    """Returns the memories `[B, ...]` of episodes that have not begun."""
    return jax.vmap(agent.initial_memory, axis_size=num_lanes)()


def unroll(
    agent: Agent,
    params: Params,
    memory: Memory,
    first: chex.Array,
    views: View,
    choice: chex.Array,
    gather: bool = True,
) -> tuple[Memory, tuple[jax.Array, Any, Memory]]:
    """Replays steps `[T, B]`: T in time, in each of B lanes.

    `gather` looks all steps up beforehand, which pays where a gradient is taken.

    Returns:
      The last memory; and for each step Q `[T, B, A]`, the features and the memory that met it.
    """

    def forward(memory: Memory, step: tuple) -> tuple[Memory, tuple]:
        *reading, choice = step
        q, features = read(agent, params, memory, *reading)
        return agent.remember(params, features, jnp.maximum(choice, 0)), (q, features, memory)

    # Lanes inside time: the other way round, all that is looked up would be transposed twice.
    seen = jax.vmap(jax.vmap(functools.partial(agent.look_up, params)))(views) if gather else None
    return jax.lax.scan(jax.vmap(forward), memory, (first, views, seen, choice))


def taken(values: chex.Array, choice: chex.Array) -> jax.Array:
    """Returns the chosen actions' `values` `[T, B, A, ...]`; the first's where none was chosen."""
    return jax.vmap(jax.vmap(lambda own, index: own[index]))(values, jnp.maximum(choice, 0))
