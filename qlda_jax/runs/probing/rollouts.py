"""What probing needs from a game: episodes of the final policy, with choices forced on it."""

import abc
from typing import NamedTuple

import numpy as np

from qlda_jax.data.episodes import Episodes
from qlda_jax.text.bags import Sides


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


def scramble(numbers: np.ndarray, stream: int = 0) -> np.ndarray:
    """Hashes whole numbers to evenly spread 64-bit ones, with SplitMix64's constants."""
    x = (numbers.astype(np.uint64) + np.uint64(1 + (stream << 40))) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def luck_at(seed: np.ndarray, time: np.ndarray | int) -> np.ndarray:
    """Returns the agent's own luck in episodes at some time, from 0 to 1."""
    return scramble(scramble(seed, stream=7) + np.asarray(time, np.uint64)) / 2.0**64
