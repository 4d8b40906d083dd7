"""One decision of one episode. Array games, outside games and `Policy` share it.

Axes: A padded actions, B lanes.
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax.agents.base import Agent, Memory, Params, View, read
from qlda_jax.envs.arrays import draw
from qlda_jax.envs.protocol import ArrayTurn
from qlda_jax.learners.texts import NUM_SLOTS

_NUM_RECENT = 64
_ROUNDING = 1e-5  # In units of Q.
BLIND = 1e30  # A temperature at which Q no longer counts.


class Exploration(NamedTuple):
    """The policy softmax((Q + bonus / √(1 + visits)) / temperature). By default it is greedy.

    An action already taken at the same text loses up to `repeat_penalty`. Where hidden state or
    unknown words leave a near-tie, this keeps a deterministic policy from circling for ever.
    """

    temperature: Any = 0.0
    bonus: Any = None
    repeat_penalty: Any = None

    def push(self, visits: Any, slots: Any) -> Any:
        """Returns the bonus of the actions in these slots of the table of `visits`."""
        return 0.0 * slots if self.bonus is None else self.bonus / (1 + visits[slots]) ** 0.5


class AgentState(NamedTuple):
    """What an agent carries through an episode."""

    memory: Memory
    recent: jax.Array  # The visit slots of its latest choices.

    @classmethod
    def initial(cls, agent: Agent, *lanes: int) -> "AgentState":
        """Returns the state of an episode that has not begun, or of one in each of B lanes."""
        state = cls(agent.initial_memory(), jnp.full(_NUM_RECENT, NUM_SLOTS, jnp.uint32))
        return jax.tree.map(
            lambda x: jnp.full((*lanes, *jnp.shape(x)), x, jnp.result_type(x)), state
        )


class Decision(NamedTuple):
    """A choice, and what led to it."""

    choice: jax.Array
    state: AgentState
    q: jax.Array  # [A]
    chances: jax.Array  # [A]
    features: Any


class Actor(struct.PyTreeNode):
    """An agent with its parameters, and with the texts of a game if ids are to be read."""

    agent: Agent = struct.field(pytree_node=False)
    params: Params
    texts: Any = None

    def read(self, memory: Memory, turn: ArrayTurn) -> tuple[jax.Array, Any]:
        """Returns Q `[A]` and the agent's features."""
        return read(self.agent, self.params, memory, False, self.texts.view(*turn[:2]))

    def decide(
        self,
        exploration: Exploration,
        state: AgentState,
        first: chex.Array,
        view: View,
        slots: chex.Array,
        push: chex.Array,
        luck: chex.Numeric,
    ) -> Decision:
        """Draws an action.

        Args:
          exploration: Its temperature and repeat penalty apply.
          state: After the last decision.
          first: True if an episode starts, whatever `state` holds.
          view: The texts.
          slots: `[A]`, the actions' places in the table of visits.
          push: `[A]`, added to Q: a bonus, or `forcing`.
          luck: From 0 up to 1.
        """
        temperature, _, penalty = exploration
        q, features = read(self.agent, self.params, state.memory, first, view)
        # Rounding differs between programs, so it must not decide: the first of a tie is taken.
        scores = jnp.where(q >= q.max() - _ROUNDING * (1 + jnp.abs(q.max())), q.max(), q) + push
        recent = jnp.where(first, NUM_SLOTS, state.recent)
        if penalty is not None:
            repeats = jnp.sum(slots[:, None] == recent, 1)
            scores -= penalty * repeats / (repeats + 1)
        weights = jnp.exp((scores - scores.max()) / jnp.maximum(temperature, 1e-30))
        choice = draw(weights, luck * (temperature > 0))
        if penalty is not None:
            recent = jnp.append(recent[1:], slots[choice])
        state = AgentState(self.agent.remember(self.params, features, choice), recent)
        return Decision(choice, state, q, weights / weights.sum(), features)

    def act(self, exploration: Exploration, *lanes: Any) -> Decision:
        """`decide` in each of B lanes. One that is offered no action idles."""
        return jax.vmap(lambda *own: self.decide(exploration, *own))(*lanes)


def forcing(choice: Any, num_actions: int) -> np.ndarray:
    """Returns the push `[..., A]` that makes `decide` take `choice`; none where that is -1."""
    return (np.arange(num_actions) == np.asarray(choice)[..., None]) * np.finfo(np.float32).max
