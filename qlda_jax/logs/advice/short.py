"""`Talks` for one short dialogue, with dense arrays in place of sparse ones.

SciPy checks each sparse array that it makes, and for a few rows that is nearly all the work.

Axes: N steps, O offered replies, D distinct texts, G grams, C cues.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from qlda_jax.data.episodes import Played
from qlda_jax.logs.effects.talks import ALWAYS, MOST_STEPS, STEPS, Talks, keys_of
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.grams import GramReader, Grams

_SIEVE = 2**16
_TIMES = np.c_[np.eye(MOST_STEPS), np.ones(MOST_STEPS)].astype(np.float32)  # STEPS and ALWAYS.


class ShortTalks(Talks):
    """A single episode. Each method gives the numbers that it does in `Talks`."""

    def __init__(self, played: Played, corpora: Sides[Corpus]) -> None:
        super().__init__(played, corpora, Sides(*map(_dense_grams, corpora, played.texts)))
        self._tables = [_Table(side.codes, np.sign(side.counts)) for side in self.grams]

    @functools.cached_property
    def _cues(self) -> _Table:
        """All cues that may hold, `[N, C]`."""
        heard, said = (own.table[ids] for own, ids in zip(self._tables, self.ids, strict=True))
        blocks = [heard, self.earlier(heard), self.previous(said), self.earlier(said)]
        keys = [keys_of(place, self.grams[place // 2].codes) for place in range(len(blocks))]
        names = np.concatenate([*keys, STEPS, [ALWAYS]])
        order, time = np.argsort(names), _TIMES[np.minimum(self.time, MOST_STEPS - 1)]
        return _Table(names[order], self.beside([*blocks, time]).take(order, 1))

    def has(self, side: int, codes: np.ndarray) -> np.ndarray:
        return self._tables[side].columns(codes)

    def has_some(self, side: int, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._tables[side].present(codes)

    def before(self, keys: np.ndarray) -> np.ndarray:
        return self._cues.columns(keys)

    def previous(self, now: np.ndarray) -> np.ndarray:
        shifted = np.zeros(now.shape, now.dtype)
        shifted[1:] = now[:-1]
        return shifted

    def earlier(self, now: np.ndarray) -> np.ndarray:
        found = self.previous(now)
        for before, own in itertools.pairwise(found[1:]):  # `accumulate` is slow on wide rows.
            np.maximum(before, own, out=own)
        return found

    def overlaps(self, offers: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return (offers @ steps.T)[np.arange(len(offers)), self.offered_at]

    @staticmethod
    def matches(own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return (own[:, None] == wanted).astype(np.float32)

    @staticmethod
    def beside(blocks: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(blocks, 1)

    @staticmethod
    def unit(has: np.ndarray, rarity: np.ndarray | None = None) -> np.ndarray:
        weighted = has.astype(float)
        if rarity is not None:
            weighted *= rarity
        weighted *= ((np.vecdot(weighted, weighted) + 1e-18) ** -0.5)[:, None]
        return weighted


class _Table:
    """Columns with rising `names`."""

    def __init__(self, names: np.ndarray, table: np.ndarray) -> None:
        self._names, self.table = names, table
        # Few of those wanted are there, and sieving is faster than seeking them all.
        self._sieve = np.zeros(_SIEVE, bool)
        self._sieve[names & (_SIEVE - 1)] = True

    def columns(self, wanted: np.ndarray) -> np.ndarray:
        """Returns those with these names, and zeros for others."""
        present, places = self.present(wanted)
        found = np.zeros((len(self.table), len(wanted)), np.float32)
        found[:, places] = present
        return found

    def present(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns just those with these names, and their places among them."""
        [places] = self._sieve.take(wanted & (_SIEVE - 1)).nonzero()
        at = self._names.searchsorted(likely := wanted[places])
        same = self._names.take(at, mode="clip") == likely
        return self.table.take(at[same], 1), places[same]


def _dense_grams(corpus: Corpus, texts: list[str]) -> Grams:
    uses, owners = GramReader(corpus).uses(texts)
    codes, columns = np.unique(uses, return_inverse=True)
    counts = np.bincount(owners * len(codes) + columns, minlength=len(texts) * len(codes))
    return Grams(codes, counts.astype(np.float32).reshape(len(texts), len(codes)))
