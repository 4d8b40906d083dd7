"""One decision of one episode. Array games, outside games and `Policy` share it.

Axes: A padded actions, B lanes.
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax.agents.base import (
    Agent,
    AgentState,
    Params,
    Reading,
    View,
    advance,
    initial_state,
    read,
)
from qlda_jax.envs.arrays import draw
from qlda_jax.envs.protocol import ArrayTurn

_ROUNDING = 1e-5  # In units of Q.
BLIND = 1e30  # A temperature at which Q no longer counts.


class Exploration(NamedTuple):
    """The policy softmax((Q + bonus · novelty) / temperature). By default it is greedy.

    Under a `repeat_penalty`, an action already taken at the same text loses up to that much.
    """

    temperature: Any = 0.0
    bonus: Any = None
    repeat_penalty: Any = None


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

    def initial(self, *lanes: int) -> AgentState:
        """Returns the state of an episode that has not begun, or of one in each of B lanes."""
        return initial_state(self.agent, *lanes)

    def read(self, state: AgentState, turn: ArrayTurn) -> Reading:
        """Returns what the agent makes of a turn."""
        return self._read(state, False, self.texts.view(*turn[:2]))

    def _read(self, state: AgentState, first: Any, view: View) -> Reading:
        table = self.texts and self.texts.cues
        return read(self.agent, self.params, state, first, view, table=table)

    def advance(self, reading: Reading, choice: jax.Array) -> AgentState:
        """Returns the state after a choice."""
        return advance(self.agent, self.params, reading, choice)

    def decide(
        self,
        exploration: Exploration,
        state: AgentState,
        first: chex.Array,
        view: View,
        push: chex.Array,
        luck: chex.Numeric,
        explores: Any = True,
    ) -> Decision:
        """Draws an action.

        Args:
          exploration: Its temperature and repeat penalty apply.
          state: After the last decision.
          first: True if an episode starts, whatever `state` holds.
          view: The texts.
          push: `[A]`, added to Q: a bonus, or `forcing`.
          luck: From 0 up to 1. It also breaks ties.
          explores: False is greedy, whatever the temperature and the push.
        """
        reading = self._read(state, first, view)
        q = reading.q
        # Rounding differs between programs, so it must not decide.
        scores = jnp.where(q >= q.max() - _ROUNDING * (1 + jnp.abs(q.max())), q.max(), q)
        scores += explores * push
        if exploration.repeat_penalty is not None:
            repeats = reading.state.history.matches(view.hashes).sum(1)
            scores -= exploration.repeat_penalty * repeats / (repeats + 1)
        temperature = jnp.maximum(explores * exploration.temperature, 1e-30)
        weights = jnp.exp((scores - scores.max()) / temperature)
        choice = draw(weights, luck)
        after = self.advance(reading, choice)
        return Decision(choice, after, q, weights / weights.sum(), reading.features)

    def act(self, exploration: Exploration, *lanes: Any) -> Decision:
        """`decide` in each of B lanes. One that is offered no action idles."""
        return jax.vmap(lambda *own: self.decide(exploration, *own))(*lanes)


def forcing(choice: Any, num_actions: int) -> np.ndarray:
    """Returns the push `[..., A]` that makes `decide` take `choice`; none where that is -1."""
    return (np.arange(num_actions) == np.asarray(choice)[..., None]) * np.finfo(np.float32).max
