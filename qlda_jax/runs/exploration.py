"""Softmax exploration, with a bonus for actions that are little tried.

An action in a situation is counted in a slot of a hash table, by the content of the two texts.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import chex
import numpy as np

from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.data.episodes import Episodes

NUM_SLOTS = 2**18


class Exploration(NamedTuple):
    """The policy softmax((Q + bonus / √(1 + visits)) / temperature). All zero, it is greedy."""

    temperature: chex.Array  # []
    bonus: chex.Array  # []
    repeat_penalty: chex.Array  # []; see `acting.decide`
    visits: chex.Array  # [NUM_SLOTS]

    def push(self, slots: chex.Array, gumbel: chex.Array) -> chex.Array:
        """Returns what to add to Q `[B, A]` so that its arg max is a draw from the policy."""
        return self.bonus / (1 + self.visits[slots]) ** 0.5 + self.temperature * gumbel


def make_exploration(
    repeat_penalty: float,
    temperature: float = 0.0,
    bonus: float = 0.0,
    taken: Sequence[int] | np.ndarray = (),
) -> Exploration:
    """Returns a policy that has already taken the actions in the slots `taken`."""
    visits = np.bincount(np.asarray(taken, int), minlength=NUM_SLOTS)
    return Exploration._make(
        np.asarray(x, np.float32) for x in (temperature, bonus, repeat_penalty, visits)
    )


def fingerprints(texts: Iterable[str]) -> np.ndarray:
    """Hashes texts by content, so that visit counts don't depend on any numbering."""
    return np.array([zlib.crc32(text.encode(errors="surrogatepass")) for text in texts], np.uint32)


def visit_slots(observation: Any, action: Any) -> Any:
    """Hashes the fingerprints of observations and actions, which broadcast together."""
    return (observation * np.uint32(2654435761) + action) % np.uint32(NUM_SLOTS)


def taken_slots(replay: Episodes, met: Sides[Corpus]) -> np.ndarray:
    """Returns the slot of each step's choice, `[N]`; of its first action if it has no choice."""
    prints = Sides(*(fingerprints(side.ids) for side in met))
    return visit_slots(prints.observation[replay.observation], prints.action[replay.chosen])
