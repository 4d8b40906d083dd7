"""`Talks` for one short dialogue, with dense arrays in place of sparse ones.

SciPy checks each sparse array that it makes, and for a few rows that is nearly all the work.

Axes: N steps, O offered replies, D distinct texts, G grams, C cues.
"""

import functools
from collections.abc import Sequence

import numpy as np

from qlda_jax.data.episodes import Played
from qlda_jax.logs.effects.talks import ALWAYS, MOST_STEPS, STEPS, Talks, keys_of
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus

_SIEVE = 2**16


class ShortTalks(Talks):
    """A single episode. Each method gives the numbers that it does in `Talks`."""

    def __init__(self, played: Played, corpora: Sides[Corpus]) -> None:
        super().__init__(played, corpora)
        self.grams = Sides(*(side._replace(counts=side.counts.toarray()) for side in self.grams))
        self._flags = [np.sign(side.counts) for side in self.grams]

    @functools.cached_property
    def _cues(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys `[C]` of all cues that may hold, and `[N, C]`."""
        heard, said = (flags[ids] for flags, ids in zip(self._flags, self.ids, strict=True))
        blocks = [heard, self.earlier(heard), self.previous(said), self.earlier(said)]
        keys = [keys_of(place, self.grams[place // 2].codes) for place in range(len(blocks))]
        time = np.eye(MOST_STEPS, dtype=np.float32)[self.time.clip(max=MOST_STEPS - 1)]
        keys = np.concatenate([*keys, STEPS, [ALWAYS]])
        order = np.argsort(keys)
        return keys[order], np.hstack([*blocks, time, np.ones_like(time[:, :1])])[:, order]

    def has(self, side: int, codes: np.ndarray) -> np.ndarray:
        return _columns(self.grams[side].codes, self._flags[side], codes)

    def before(self, keys: np.ndarray) -> np.ndarray:
        return _columns(*self._cues, keys)

    def previous(self, now: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros_like(now[:1]), now[:-1]])

    def earlier(self, now: np.ndarray) -> np.ndarray:
        return self.previous(np.maximum.accumulate(now))

    def overlaps(self, offers: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.einsum("og,og->o", offers, steps[self.episodes.offered_at])

    @staticmethod
    def matches(own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return (own[:, None] == wanted).astype(np.float32)

    @staticmethod
    def beside(blocks: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(blocks, 1)

    @staticmethod
    def unit(has: np.ndarray, rarity: np.ndarray | None = None) -> np.ndarray:
        weighted = has.astype(float) if rarity is None else np.multiply(has, rarity, dtype=float)
        weighted *= 1 / np.maximum(np.sqrt(np.vecdot(weighted, weighted)), 1e-9)[:, None]
        return weighted


def _columns(names: np.ndarray, table: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Returns the columns with the `wanted` names, and zeros for others. `names` rise."""
    sieve = np.zeros(_SIEVE, bool)  # Few are there, and this is faster than seeking them all.
    sieve[names & (_SIEVE - 1)] = True
    places = np.flatnonzero(sieve.take(wanted & (_SIEVE - 1)))
    at = np.minimum(np.searchsorted(names, wanted[places]), len(names) - 1)
    same = names[at] == wanted[places]
    found = np.zeros((len(table), len(wanted)), np.float32)
    found[:, places[same]] = table[:, at[same]]
    return found
