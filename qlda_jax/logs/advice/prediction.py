"""Ridge regressions on tf-idf: for the outcome of a whole chat, and for the return before a reply.

Axes: E episodes, N steps.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from qlda_jax.logs import ridge
from qlda_jax.logs.effects.talks import STEP, Talks, so_far, spans_of
from qlda_jax.text.bags import ranges
from qlda_jax.text.grams import Grams
from qlda_jax.text.tf_idf import idf, unit_tf_idf

_MOST_CUES, _LEAST_USES = 3000, 3  # Of each place.
_BLOCKS = (1.0, 1.0, 0.7, 0.7)  # The weight of each.
_WEIGHT = 5.0  # On a feature that the ridge should hardly shrink.


class Ridge(NamedTuple):
    """Reads grams in four blocks: all that each speaker said, and each one's last turn."""

    grams: np.ndarray
    blocks: np.ndarray  # The one that each gram is in, rising.
    rarity: np.ndarray
    linear: ridge.Linear

    @classmethod
    def fit(
        cls, talks: Talks, steps: np.ndarray, returns: np.ndarray, held_out: Sequence[np.ndarray]
    ) -> tuple[Ridge, ridge.Linear]:
        """Predicts `returns` from the episodes up to `steps`, one of each.

        The penalty is the best for the masks `held_out`. Also returns the weights as they are
        without the cases of the first.
        """
        found = list(_blocks(talks, steps))
        uses = [np.bincount(own.counts.indices, minlength=len(own.codes)) for own in found]
        grams = [own.codes[count > 1] for own, count in zip(found, uses, strict=True)]
        rarity = 1 + idf(np.concatenate([own[own > 1] for own in uses]), len(steps), smooth=True)
        blocks = np.repeat(np.arange(len(grams), dtype=np.int8), list(map(len, grams)))
        model = cls(np.concatenate(grams), blocks, rarity, ridge.Linear(np.zeros(0), 0.0))
        linear, blind = ridge.tuned(model._weighed(found), returns, held_out)
        return model._replace(linear=linear), blind

    def _weighed(self, found: Iterable[Grams]) -> csr_array:
        blocks = []
        for index, (grams, weight) in enumerate(zip(found, _BLOCKS, strict=True)):
            counts = _damped(grams.on(self.grams[own := self.blocks == index]))
            blocks.append(unit_tf_idf(counts, self.rarity[own]))
            blocks[-1].data = np.multiply(blocks[-1].data, weight, dtype=np.float32)
        return scipy.sparse.hstack(blocks, "csr")

    def __call__(self, talks: Talks, steps: np.ndarray) -> np.ndarray:
        """Predicts from the episodes up to `steps`.

        The weights are moved to the texts' columns, which is far less work than making features.
        """
        predicted = np.full(len(steps), self.linear.offset)
        edges = itertools.pairwise(self.blocks.searchsorted(np.arange(len(_BLOCKS) + 1, dtype="b")))
        spans = itertools.starmap(slice, edges)
        for grams, weight, own in zip(_blocks(talks, steps), _BLOCKS, spans, strict=True):
            rarity, weights = np.zeros((2, len(grams.codes) + 1))
            at, counts = grams.columns(self.grams[own]), _damped(grams.counts)
            rarity[at], weights[at] = self.rarity[own], self.linear.weights[own]
            sums = counts @ (rarity * weights)[:-1]
            counts.data **= 2
            predicted += weight * sums / np.sqrt(counts @ rarity[:-1] ** 2).clip(1e-9)
        return predicted


def _damped(counts: csr_array) -> csr_array:
    entries = np.add(np.log(counts.data), 1, dtype=float)
    return csr_array((entries, counts.indices, counts.indptr), counts.shape)


def _blocks(talks: Talks, steps: np.ndarray) -> Iterator[Grams]:
    sizes = talks.time[steps] + 1
    read, starts = ranges(steps + 1 - sizes, sizes), np.append(0, sizes).cumsum(dtype=np.int32)
    for ids, (codes, counts) in zip(talks.ids, talks.grams, strict=True):
        parts = np.ones(len(read), np.float32), ids[read].astype(np.int32), starts
        yield Grams(codes, csr_array(parts, (len(steps), counts.shape[0])) @ counts)
    for ids, (codes, counts) in zip(talks.ids, talks.grams, strict=True):
        yield Grams(codes, counts[ids[steps]])


class Outlook(NamedTuple):
    """The part of a value that is the same for all replies."""

    cues: np.ndarray
    rarity: np.ndarray
    unit: float  # Of what the findings have added so far.
    linear: ridge.Linear

    @classmethod
    def fit(cls, talks: Talks, found: np.ndarray, rest: np.ndarray, groups: np.ndarray) -> Outlook:
        """Predicts `rest` `[N]`. `found` `[N]` is what the findings say of each logged reply."""
        cues = talks.cues(_LEAST_USES, [_MOST_CUES] * STEP)
        has = talks.before(cues)
        rarity = 1 + idf(has.sum(0), len(talks), smooth=True)
        model = cls(cues, rarity, float(found.std()) or 1.0, ridge.Linear(np.zeros(0), 0.0))
        features = model._features(talks, has, found)
        linear, _ = ridge.tuned(features, rest, ridge.enough_folds(groups)[:2])
        return model._replace(linear=linear)

    def __call__(self, talks: Talks, found: np.ndarray) -> np.ndarray:
        """Returns `[N]`."""
        return self.linear(self._features(talks, talks.before(self.cues), found))

    def _features(self, talks: Talks, has: csr_array, found: np.ndarray) -> csr_array:
        *places, steps = spans_of(self.cues)
        blocks = [talks.unit(has[:, own], self.rarity[own]) for own in places]
        added = so_far(talks.episodes, found)[:, None] / self.unit
        return talks.beside([*blocks, _WEIGHT * has[:, steps], _WEIGHT * added])
