"""A trained agent that reads raw strings, one step at a time."""

from collections.abc import Sequence

import jax
import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.games.protocol import Turn
from qlda_jax.text.bags import Sides, capacity
from qlda_jax.training.acting import Mind, decide, fresh_minds
from qlda_jax.training.host_player import view_turns
from qlda_jax.training.state import TrainState

_decide = jax.jit(decide, static_argnames="agent")


class Policy:
    """The greedy policy of a run, with the memory of one episode.

    Attributes:
      config: The run's settings.
      params: The agent's parameters.
      vocabularies: For observations and for actions, each word's row in the parameters.
    """

    def __init__(self, agent: Agent, config: Config, state: TrainState) -> None:
        self.config, self.params = config, state.params
        self.vocabularies = Sides(*(side.vocabulary for side in state.met))
        self._agent, self._state = agent, state
        self._mind = jax.tree.map(lambda x: np.asarray(x)[0], fresh_minds(agent, 1))
        self.reset()

    def reset(self) -> None:
        """Forgets the episode so far."""
        self._first = True

    def values(self, observation: str, actions: Sequence[str]) -> list[float]:
        """Returns each action's expected return, in the game's units at `config.discount`."""
        q = np.asarray(self._step(observation, actions)[0], float)[: len(actions)]
        widened = self.config.action_gap * np.minimum(q.max() - q, self.config.gap_limit)
        return ((q + widened) * self._state.reward_scale).tolist()

    def advise(self, observation: str, actions: Sequence[str]) -> int:
        """Returns the index of the action that `act` would take."""
        return self._step(observation, actions)[1].item()

    def act(self, observation: str, actions: Sequence[str], choice: int | None = None) -> int:
        """Returns the index of the best action, or else `choice`, and remembers it as taken."""
        if choice is not None and choice not in range(len(actions)):
            raise QldaError(f"choice must be an index below {len(actions)}, not {choice!r}")
        _, taken, self._mind = self._step(observation, actions, choice)
        self._first = False
        return taken.item()

    def _step(
        self, observation: str, actions: Sequence[str], choice: int | None = None
    ) -> tuple[jax.Array, jax.Array, Mind]:
        texts = [observation, *actions]
        if isinstance(actions, str) or len(texts) < 2 or not all(isinstance(t, str) for t in texts):
            raise QldaError("expected an observation (a string) and a list of one or more strings")
        met, sizes = self._state.met, self._state.sizes
        push = np.zeros(capacity(len(actions), sizes.num_actions), np.float32)
        if choice is not None:
            push[choice] = np.finfo(push.dtype).max
        lanes = view_turns([Turn(observation, actions)], met, sizes.width, len(push))
        view, slots = jax.tree.map(lambda x: x[0], lanes)
        penalty = self.config.repeat_penalty
        return _decide(
            self._agent, self.params, penalty, self._mind, self._first, view, slots, push
        )
