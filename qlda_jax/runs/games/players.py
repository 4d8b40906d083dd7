"""Plays a run's policy as it stands, on its own game or another."""

import abc
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util import platforms
from qlda_jax._util.compiling import Compiled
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
from qlda_jax.text.cues.table import CueTable

_EPISODES_AT_ONCE = 256
_STREAMS = {"test": 2, "dev": 4, "train": 5}  # Of one seed. Training has 0, and findings have 3.


class Sample(NamedTuple):
    """Fresh episodes of a fold. They are the same whoever plays them."""

    fold: str
    seed: int
    size: int

    def generator(self) -> np.random.Generator:
        """Returns the source of their chance, at its start."""
        return np.random.default_rng([self.seed, _STREAMS[self.fold]])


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
        return greedy_of(self.config)

    @abc.abstractmethod
    def play(self, exploration: Exploration, sample: Sample) -> Played:
        """Plays fresh episodes."""

    @abc.abstractmethod
    def bounds(self, sample: Sample) -> tuple[np.ndarray | float, float | None]:
        """Returns random play's exact mean return or its returns, and the best one if known."""

    def assess(self) -> dict[str, Any]:
        """Returns the game's own scores of the policy."""
        return {}


@dataclasses.dataclass
class ArrayPlayer(Player):
    """Plays a game made of arrays on the device."""

    cues: CueTable | None = None

    @functools.cached_property
    def actor(self) -> Actor:
        """The agent, with the game's texts in its own words."""
        texts, corpora = Sides(self.game.observations, self.game.actions), self.snapshot.corpora
        widths = Sides(*(text_width(own, corpora.action.tokenizer) for own in texts))
        own = Texts.of(texts, corpora, widths)._replace(cues=self.cues)
        return jax.device_put(Actor(self.agent, self.snapshot.policy_params, own))

    def play(self, exploration: Exploration, sample: Sample) -> Played:
        arena = Arena.of(self.game, self.config.num_copies)
        return with_texts(self.game, play_arena(arena, self.actor, exploration, sample))

    def bounds(self, sample: Sample) -> tuple[np.ndarray | float, float | None]:
        random, best = self.game.bounds()
        if random is not None:
            return random, best
        return self.play(Exploration(BLIND), sample).episodes.returns, best

    def assess(self) -> dict[str, Any]:
        return self.game.assess(self.actor, self.config.temperature)


def greedy_of(config: Config) -> Exploration:
    """Returns how a run's policy plays when it is scored."""
    return Exploration(repeat_penalty=config.repeat_penalty or None)


def play_arena(arena: Arena, actor: Actor, exploration: Exploration, sample: Sample) -> Episodes:
    """Plays on the device. The episodes do not depend on the number of lanes."""
    arguments = (arena.own_fold(sample.fold), arena, actor)
    return episodes_of(
        jax.device_get(_record.timed(*arguments, *jax.device_put((exploration, draw)))[0])
        for draw in draws_of(sample, arena)
    )


def draws_of(sample: Sample, arena: Arena) -> np.ndarray:
    """Returns a row for each call of `record` that a sample takes: a seed, and how many to play."""
    room, rng = _room(arena), sample.generator()
    starts = range(0, sample.size, room)
    rows = [(rng.integers(2**31), min(room, sample.size - start)) for start in starts]
    return np.array(rows, np.int32).reshape(-1, 2)


def episodes_of(records: Iterable[Any]) -> Episodes:
    """Joins what those calls return."""
    episodes = Episodes.join([Episodes.from_padded(*own) for own in records])
    return episodes._replace(reward=as_written(episodes.reward))


def compile_play(arena: Arena, actor: Actor) -> None:
    """Makes a later greedy `play_arena` quick. The actor's arrays may be mere shapes."""
    for fold in ("dev", "test"):
        _record.ready(arena.own_fold(fold), arena, actor, Exploration(), np.zeros(2, np.int32))


def _room(arena: Arena) -> int:
    return min(_EPISODES_AT_ONCE, arena.most_episodes)


def with_texts(game: CompiledGame, episodes: Episodes) -> Played:
    """Returns episodes from the device with whole passages, and rewards in double precision."""
    observation, passages = episodes.observation, list(game.observations)
    if observation.ndim > 1:
        distinct, observation = np.unique(observation, axis=0, return_inverse=True)
        passages = list(map(game.passage, distinct.tolist()))
    episodes = episodes._replace(observation=observation, reward=as_written(episodes.reward))
    return Played(episodes, Sides(passages, list(game.actions)))


def record(
    fold: str, arena: Arena, actor: Actor, exploration: Exploration, draw: jax.Array, room: int = 0
) -> Any:
    """Plays a row of `draws_of`. A smaller `room` gives the same episodes, if it holds them."""
    room = room or _room(arena)
    if not platforms.is_serial():
        arena = arena.replace(num_lanes=room)
    rollout = arena.play(actor, exploration, jax.random.key(draw[0]), room, draw[1], fold=fold)
    return rollout.length, rollout.padded(arena.max_steps)


_record = Compiled(record, num_static=1)
