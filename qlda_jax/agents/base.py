"""What a learner needs from an agent, and how it runs one over recorded steps."""

import abc
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax.agents.history import History
from qlda_jax.text.bags import Bag, Sides

Params = dict[str, Any]
Memory = Any


class View(NamedTuple):
    """What an agent sees at one step. A is the padded number of actions."""

    observation: Bag  # [W]
    actions: Bag  # [A, W']
    offered: chex.Array  # [A]; True where the action is real
    hashes: Any = None  # `Sides` of [] and [A], by which repeats are counted


class AgentState(NamedTuple):
    """What an agent carries through an episode."""

    memory: Memory
    history: History


class Reading(NamedTuple):
    """What an agent makes of one step."""

    q: jax.Array  # [A]; -inf for padding
    features: Any
    state: AgentState  # That met the step.
    hashes: Any


class Agent(abc.ABC):
    """A Q-function over texts, written for one step of one episode; learners vmap it.

    An agent is a static argument of compiled functions: make it a frozen dataclass.
    """

    # If an action's value depends on no other action, only the chosen one is differentiated.
    independent_actions = True
    # If above 0, `with_repeats` hears how often texts have come up, to this many times.
    most_repeats = 0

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

    def with_repeats(self, params: Params, memory: Memory, repeats: Sides[jax.Array]) -> Memory:
        """Returns what `q_values` gets as its memory, given `History.repeats`."""
        return memory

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
    agent: Agent, params: Params, state: AgentState, first: Any, view: View, seen: Any = None
) -> Reading:
    """`first` clears the state. `seen` is the view as the agent looked it up, if it has already."""
    state = jax.tree.map(lambda a, b: jnp.where(first, a, b), initial_state(agent), state)
    memory, seen = state.memory, agent.look_up(params, view) if seen is None else seen
    if agent.most_repeats and view.hashes is not None:
        repeats = state.history.repeats(view.hashes, agent.most_repeats)
        memory = agent.with_repeats(params, memory, repeats)
    q, features = agent.q_values(params, memory, seen)
    chex.assert_equal_shape([q, view.offered])
    return Reading(jnp.where(view.offered, q, -jnp.inf), features, state, view.hashes)


def advance(agent: Agent, params: Params, reading: Reading, choice: jax.Array) -> AgentState:
    """Returns the state after a choice."""
    memory = agent.remember(params, reading.features, choice)
    return AgentState(memory, reading.state.history.after(reading.hashes, choice))


def initial_state(agent: Agent, *lanes: int) -> AgentState:
    """Returns the state of an episode that has not begun, or of one in each of B lanes."""
    state = AgentState(agent.initial_memory(), History.blank())
    return jax.tree.map(lambda x: jnp.full((*lanes, *jnp.shape(x)), x, jnp.result_type(x)), state)


def unroll(
    agent: Agent,
    params: Params,
    state: AgentState,
    first: chex.Array,
    views: View,
    choice: chex.Array,
    gather: bool = True,
) -> tuple[AgentState, Reading]:
    """Replays steps `[T, B]`: T in time, in each of B lanes.

    `gather` looks all steps up beforehand, which pays where a gradient is taken.
    Returns the last state, and the readings `[T, B]`.
    """

    def forward(state: AgentState, step: tuple) -> tuple[AgentState, Reading]:
        reading = read(agent, params, state, *step[:-1])
        return advance(agent, params, reading, jnp.maximum(step[-1], 0)), reading

    # Lanes inside time: the other way round, all that is looked up would be transposed twice.
    seen = jax.vmap(jax.vmap(functools.partial(agent.look_up, params)))(views) if gather else None
    return jax.lax.scan(jax.vmap(forward), state, (first, views, seen, choice))


def taken(values: chex.Array, choice: chex.Array) -> jax.Array:
    """Returns the chosen actions' `values` `[T, B, A, ...]`; the first's where none was chosen."""
    return jax.vmap(jax.vmap(lambda own, index: own[index]))(values, jnp.maximum(choice, 0))
