"""What a learner needs from an agent, and how it runs one over recorded steps."""

import abc
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax.agents.cues import sum_cues
from qlda_jax.agents.history import History
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.text.cues.table import CueTable

Params = dict[str, Any]
Memory = Any


class View(NamedTuple):
    """What an agent sees at one step. A is the padded number of actions."""

    observation: Bag  # [W]
    actions: Bag  # [A, W']
    offered: chex.Array  # [A]; True where the action is real
    hashes: Any = None  # `Sides` of [] and [A], by which repeats are counted
    cues: Any = None  # `Sides` of [C] and [A, C]: rows of the cue tables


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
    # If so, it has `init_cues`, and `cued_values` takes the place of `q_values` where cues are met.
    cues = False

    @abc.abstractmethod
    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        """Returns initial parameters.

        The sizes are capacities. When one grows, `init` is called again and the trained values
        are copied into the leading corner of each array.
        """

    @abc.abstractmethod
    def q_values(self, params: Params, memory: Memory, view: Any) -> tuple[jax.Array, Any]:
        """Returns Q `[A]`, and whatever `remember` needs. Padded actions may get any finite Q."""

    def init_cues(self, key: jax.Array, num_words: Sides[int], num_cues: Sides[int]) -> Params:
        """Returns more parameters, among them `cues`: a table of vectors for each side."""
        raise NotImplementedError

    def cued_values(
        self, params: Params, memory: Memory, view: Any, cues: Sides[jax.Array]
    ) -> tuple[jax.Array, Any]:
        """`q_values`, given the summed vectors of the passage's cues and of each action's."""
        raise NotImplementedError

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


def init_params(
    agent: Agent, key: jax.Array, num_words: Sides[int], num_actions: int, num_cues: Sides[int]
) -> Params:
    """Returns an agent's first parameters, with those for cues if there is room for any."""
    params = agent.init(key, num_words, num_actions)
    if any(num_cues):
        params |= agent.init_cues(jax.random.fold_in(key, 2), num_words, num_cues)
    return params


def read(
    agent: Agent,
    params: Params,
    state: AgentState,
    first: Any,
    view: View,
    seen: Any = None,
    table: CueTable | None = None,
) -> Reading:
    """`first` clears the state. `seen` is the view as it was looked up, if it has been already.

    A `table` gives the cues of a view that has none.
    """
    state = jax.tree.map(lambda a, b: jnp.where(first, a, b), initial_state(agent), state)
    memory, (seen, cues) = state.memory, seen or _look_up(agent, params, view)
    if table:
        cues = sum_cues(params["cues"], table.rows(view.hashes, state.history.observation))
    if agent.most_repeats and view.hashes is not None:
        repeats = state.history.repeats(view.hashes, agent.most_repeats)
        memory = agent.with_repeats(params, memory, repeats)
    if cues:
        q, features = agent.cued_values(params, memory, seen, cues)
    else:
        q, features = agent.q_values(params, memory, seen)
    chex.assert_equal_shape([q, view.offered])
    return Reading(jnp.where(view.offered, q, -jnp.inf), features, state, view.hashes)


def _look_up(agent: Agent, params: Params, view: View) -> tuple[Any, Any]:
    return agent.look_up(params, view), view.cues and sum_cues(params["cues"], view.cues)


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
    table: CueTable | None = None,
) -> tuple[AgentState, Reading]:
    """Replays steps `[T, B]`: T in time, in each of B lanes.

    `gather` looks all steps up beforehand, which pays where a gradient is taken.
    Returns the last state, and the readings `[T, B]`.
    """

    def forward(state: AgentState, step: tuple) -> tuple[AgentState, Reading]:
        first, view, seen, choice = step
        reading = read(agent, params, state, first, view, seen, table)
        return advance(agent, params, reading, jnp.maximum(choice, 0)), reading

    # Lanes inside time: the other way round, all that is looked up would be transposed twice.
    look_up = jax.vmap(jax.vmap(functools.partial(_look_up, agent, params)))
    seen = look_up(views) if gather else None
    return jax.lax.scan(jax.vmap(forward), state, (first, views, seen, choice))


def taken(values: chex.Array, choice: chex.Array) -> jax.Array:
    """Returns the chosen actions' `values` `[T, B, A, ...]`; the first's where none was chosen."""
    return jax.vmap(jax.vmap(lambda own, index: own[index]))(values, jnp.maximum(choice, 0))
