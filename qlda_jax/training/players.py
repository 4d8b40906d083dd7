"""What the trainer needs from a game: something that plays whole episodes of it."""

import abc
from typing import Any, NamedTuple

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


class Practice(NamedTuple):
    """Episodes for REINFORCE.

    Attributes:
      played: The episodes.
      guided: The game knew which last choices earn 1, the others earning 0. It drew the last
        choice among those, and paid the policy's chance of finding one by itself. The gradient
        is the same on average, but a rare success no longer has to be met by luck.
    """

    played: Played
    guided: bool = False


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

    def practice(self, actor: Actor, num_episodes: int, rng: np.random.Generator) -> Practice:
        """Plays episodes for a policy gradient."""
        return Practice(self.play(actor, num_episodes, rng))

    def assess(self, actor: Actor, temperature: float) -> dict[str, Any]:
        """Returns the game's own scores of the softmax policy, and any `exhibits` to report."""
        return {}
