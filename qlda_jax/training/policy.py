"""A trained agent that reads raw strings, one step at a time."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.base import Agent, Memory, Params, View
from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.text.bags import capacity
from qlda_jax.training.acting import read
from qlda_jax.training.state import TrainState


class Policy:
    """The greedy policy of a run, with the memory of one episode.

    Attributes:
      config: The run's settings.
      params: The agent's parameters.
      vocabularies: For observations and for actions, each word's row in the parameters.
    """

    def __init__(self, agent: Agent, config: Config, state: TrainState) -> None:
        self.config, self.params = config, state.params
        self.vocabularies = state.met._make(side.vocabulary for side in state.met)
        self._agent, self._state = agent, state
        self._initial_memory = jax.device_put(jax.tree.map(np.asarray, agent.initial_memory()))
        self.reset()

    def reset(self) -> None:
        """Forgets the episode so far."""
        self._memory = self._initial_memory

    def values(self, observation: str, actions: Sequence[str]) -> list[float]:
        """Returns each action's expected return, in the game's units at `config.discount`."""
        q = np.asarray(self._step(observation, actions, -1)[0], float)[: len(actions)]
        widened = self.config.action_gap * np.minimum(q.max() - q, self.config.gap_limit)
        return ((q + widened) * self._state.reward_scale).tolist()

    def act(self, observation: str, actions: Sequence[str], choice: int | None = None) -> int:
        """Returns the index of the best action, or else `choice`, and remembers it as taken."""
        if choice is not None and choice not in range(len(actions)):
            raise QldaError(f"choice must be an index below {len(actions)}, not {choice!r}")
        _, taken, self._memory = self._step(observation, actions, -1 if choice is None else choice)
        return taken.item()

    def _step(
        self, observation: str, actions: Sequence[str], choice: int
    ) -> tuple[jax.Array, jax.Array, Memory]:
        texts = [observation, *actions]
        if isinstance(actions, str) or len(texts) < 2 or not all(isinstance(t, str) for t in texts):
            raise QldaError("expected an observation (a string) and a list of one or more strings")
        met, sizes = self._state.met, self._state.sizes
        slots = capacity(len(actions), sizes.num_actions)
        bag = met.observation.encode(texts[:1], 1, sizes.width.observation)
        view = View(
            jax.tree.map(lambda x: x[0], bag),
            met.action.encode(texts[1:], slots, sizes.width.action),
            np.arange(slots) < len(actions),
        )
        return _decide(self._agent, self.params, self._memory, view, int(choice))


@functools.partial(jax.jit, static_argnums=0)
def _decide(
    agent: Agent, params: Params, memory: Memory, view: View, choice: int
) -> tuple[jax.Array, jax.Array, Memory]:
    q, features = read(agent, params, memory, np.False_, view)
    taken = jnp.where(choice < 0, jnp.argmax(q), choice)
    return q, taken, agent.remember(params, features, taken)
