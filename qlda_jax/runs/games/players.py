"""Plays a run's policy as it stands, on its own game or another."""

import abc
import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.envs.arrays import as_written
from qlda_jax.envs.protocol import CompiledGame
from qlda_jax.learners.acting import BLIND, Actor, Exploration
from qlda_jax.learners.rollout import Arena
from qlda_jax.learners.texts import Texts, text_width
from qlda_jax.runs.config import Config
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Sides

_EPISODES_AT_ONCE = 256


@dataclasses.dataclass
class Player(abc.ABC):
    """A policy at an open game. It ignores words outside the snapshot's vocabularies."""

    game: Any
    config: Config
    agent: Agent
    snapshot: Snapshot

    @property
    def greedy(self) -> Exploration:
        """The final policy."""
        return Exploration(repeat_penalty=self.config.repeat_penalty)

    @abc.abstractmethod
    def play(self, exploration: Exploration, num_episodes: int, rng: np.random.Generator) -> Played:
        """Plays fresh episodes, of the game's test fold if it has one."""

    @abc.abstractmethod
    def bounds(
        self, rng: np.random.Generator, num_episodes: int
    ) -> tuple[np.ndarray | float, float | None]:
        """Returns random play's exact mean return or a sample, and the best possible if known."""

    def assess(self) -> dict[str, Any]:
        """Returns the game's own scores of the policy."""
        return {}


class ArrayPlayer(Player):
    """Plays a game made of arrays on the device."""

    @functools.cached_property
    def actor(self) -> Actor:
        """The agent, with the game's texts in its own words."""
        texts, corpora = Sides(self.game.observations, self.game.actions), self.snapshot.corpora
        widths = Sides(*(text_width(own, corpora.action.tokenizer) for own in texts))
        own = Texts.of(texts, corpora, widths)
        return jax.device_put(Actor(self.agent, self.snapshot.policy_params, own))

    def compile(self) -> None:
        """Makes a later `play` quick."""
        _record.ready(*self._arguments(self.greedy), 0, 0)

    def play(self, exploration: Exploration, num_episodes: int, rng: np.random.Generator) -> Played:
        arguments, parts = self._arguments(exploration), []
        for start in range(0, num_episodes, arguments[0]):
            seed, count = int(rng.integers(2**31)), min(arguments[0], num_episodes - start)
            parts.append(
                Episodes.from_padded(*jax.device_get(_record.timed(*arguments, seed, count)[0]))
            )
        return with_texts(self.game, Episodes.join(parts))

    def bounds(
        self, rng: np.random.Generator, num_episodes: int
    ) -> tuple[np.ndarray | float, float | None]:
        random, best = self.game.bounds()
        if random is not None:
            return random, best
        return self.play(Exploration(BLIND), num_episodes, rng).episodes.returns, best

    def assess(self) -> dict[str, Any]:
        return self.game.assess(self.actor, self.config.temperature)

    def _arguments(self, exploration: Exploration) -> tuple[int, Arena, Actor, Exploration]:
        arena = Arena.of(self.game, self.config.num_copies)
        room = min(max(_EPISODES_AT_ONCE, arena.num_lanes), arena.most_episodes)
        return room, arena, self.actor, exploration


def with_texts(game: CompiledGame, episodes: Episodes) -> Played:
    """Returns episodes from the device with whole passages, and rewards in double precision."""
    observation, passages = episodes.observation, list(game.observations)
    if observation.ndim > 1:
        distinct, observation = np.unique(observation, axis=0, return_inverse=True)
        passages = list(map(game.passage, distinct.tolist()))
    episodes = episodes._replace(observation=observation, reward=as_written(episodes.reward))
    return Played(episodes, Sides(passages, list(game.actions)))


@compiled(num_static=1)
def _record(
    room: int, arena: Arena, actor: Actor, exploration: Exploration, seed: int, count: int
) -> Any:
    rollout = arena.play(actor, exploration, jax.random.key(seed), room, count, test=True)
    return rollout.length, rollout.padded(arena.max_steps)
