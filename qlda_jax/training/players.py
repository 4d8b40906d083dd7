"""What the trainer needs from a game: something that plays whole episodes of it."""

import abc
from typing import NamedTuple

import numpy as np

from qlda_jax.agents.base import Agent, Params
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.training.episodes import Episodes
from qlda_jax.training.exploration import Exploration


class Sizes(NamedTuple):
    """The capacities that fix the shapes of compiled code."""

    num_texts: Sides[int]
    num_words: Sides[int]
    width: Sides[int]
    num_actions: int


class Actor(NamedTuple):
    """All that decides how episodes are played."""

    agent: Agent
    params: Params
    met: Sides[Corpus]  # Words outside these vocabularies are ignored.
    sizes: Sizes
    exploration: Exploration


class Played(NamedTuple):
    """Episodes, and the texts that their ids stand for."""

    episodes: Episodes
    texts: Sides[list[str]]


class Player(abc.ABC):
    """Plays one game.

    Attributes:
      reserved: Capacities to start from. Where they cover the game, nothing recompiles.
    """

    reserved: Sizes

    @abc.abstractmethod
    def play(
        self, actor: Actor, num_episodes: int, rng: np.random.Generator, test: bool = False
    ) -> Played:
        """Plays fresh episodes. `test` asks for the game's test fold, if it has one."""

    @abc.abstractmethod
    def bounds(self, rng: np.random.Generator, num_episodes: int) -> tuple[float, float | None]:
        """Returns the return of random play, and the best possible where that is known."""
