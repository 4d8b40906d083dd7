"""What the trainer needs from a game: something that plays whole episodes of it."""

import abc
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.agents.base import Params
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.exploration import Exploration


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


class Trials(NamedTuple):
    """Episodes of the greedy policy, each with up to two choices forced on it."""

    seed: np.ndarray  # [E]
    time: np.ndarray  # [E, 2]; -1 where nothing is forced
    choice: np.ndarray  # [E, 2]


class Rollouts(abc.ABC):
    """Plays trials of one policy.

    Attributes:
      texts: What the ids of all its episodes stand for.
      effort: Spent so far, in decisions of the agent.
      least_budget: An effort that costs little beside even a short run.
      first_batch: A number of trials that does.
    """

    texts: Sides[list[str]]
    effort = 0.0
    least_budget: int
    first_batch: int

    @abc.abstractmethod
    def play(self, trials: Trials) -> tuple[Episodes, np.ndarray]:
        """Returns the episodes, and their last passages `[E]`."""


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

    def rollouts(self, actor: Actor) -> Rollouts | None:
        """Returns what replays episodes with choices changed, if this game has use for that."""
        return None


def scramble(numbers: np.ndarray, stream: int = 0) -> np.ndarray:
    """Hashes whole numbers to evenly spread 64-bit ones, with SplitMix64's constants."""
    x = (numbers.astype(np.uint64) + np.uint64(1 + (stream << 40))) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))
