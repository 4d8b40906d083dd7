"""Ridge regressions on tf-idf: for the outcome of a whole chat, and for the return before a reply.

Axes: E episodes, N steps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from qlda_jax.logs import ridge
from qlda_jax.logs.effects.talks import PLACES, STEP, STEPS, Talks, keys_of, so_far
from qlda_jax.text.grams import matches
from qlda_jax.text.tf_idf import idf, unit_tf_idf

_MOST_CUES, _LEAST_USES = 3000, 3  # Of each place.
_BLOCKS = (1.0, 1.0, 0.7, 0.7)  # The weight of each.
_WEIGHT = 5.0  # On a feature that the ridge should hardly shrink.


class Ridge(NamedTuple):
    """Reads grams in four blocks: all that each speaker said, and each one's last turn."""

    grams: np.ndarray
    blocks: np.ndarray  # The one that each gram is in.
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
        codes = [own.codes for own in talks.grams] * 2
        grams, rarity = [], []
        for own, counts in zip(codes, _blocks(talks, steps, codes), strict=True):
            uses = counts.sign().sum(0)
            grams.append(own[uses > 1])
            rarity.append(1 + idf(uses[uses > 1], len(steps), smooth=True))
        blocks = np.repeat(np.arange(len(grams), dtype=np.int8), list(map(len, grams)))
        model = cls(
            np.concatenate(grams), blocks, np.concatenate(rarity), ridge.Linear(np.zeros(0), 0.0)
        )
        features = model.features(talks, steps)
        penalty, blind = ridge.best_penalty(features, returns, held_out)
        return model._replace(linear=ridge.fit(features, returns, penalty, blind)), blind

    def features(self, talks: Talks, steps: np.ndarray) -> csr_array:
        """Returns a row for each of `steps`."""
        masks, blocks = self.blocks == np.c_[: len(_BLOCKS)], []
        found = _blocks(talks, steps, [self.grams[own] for own in masks])
        for counts, own, weight in zip(found, masks, _BLOCKS, strict=True):
            counts.data = 1 + np.log(counts.data)
            blocks.append(weight * unit_tf_idf(counts, self.rarity[own]))
        return scipy.sparse.hstack(blocks, "csr")

    def __call__(self, talks: Talks, steps: np.ndarray) -> np.ndarray:
        """Predicts from the episodes up to `steps`."""
        return self.linear(self.features(talks, steps))


def _blocks(talks: Talks, steps: np.ndarray, codes: Sequence[np.ndarray]) -> Iterator[csr_array]:
    until = np.full(len(talks.episodes.length), -1)
    until[talks.episode[steps]] = steps
    owner = np.where(np.arange(len(talks)) <= until[talks.episode], talks.episode, -1)
    for index, own in enumerate(codes):
        ids, counts = talks.ids[index % 2], talks.grams[index % 2].on(own)
        if index > 1:
            yield counts[ids[steps]]
        else:
            yield matches(talks.episode[steps], owner) @ counts[ids]


class Outlook(NamedTuple):
    """The part of a value that is the same for all replies."""

    cues: np.ndarray
    rarity: np.ndarray
    unit: float  # Of what the findings have added so far.
    linear: ridge.Linear

    @classmethod
    def fit(cls, talks: Talks, found: np.ndarray, rest: np.ndarray, groups: np.ndarray) -> Outlook:
        """Predicts `rest` `[N]`. `found` `[N]` is what the findings say of each logged reply."""
        codes = [talks.commonest(side, _LEAST_USES, _MOST_CUES) for side in (0, 1)]
        cues = np.concatenate([STEPS, *(keys_of(p, codes[p // 2]) for p in range(STEP))])
        has = talks.before(cues)
        rarity = 1 + idf(has.sum(0), len(talks), smooth=True)
        model = cls(cues, rarity, float(found.std()) or 1.0, ridge.Linear(np.zeros(0), 0.0))
        features = model._features(has, so_far(talks.episodes, found))
        penalty, start = ridge.best_penalty(features, rest, ridge.enough_folds(groups)[:2])
        return model._replace(linear=ridge.fit(features, rest, penalty, start))

    def __call__(self, talks: Talks, found: np.ndarray) -> np.ndarray:
        """Returns `[N]`."""
        return self.linear(self._features(talks.before(self.cues), so_far(talks.episodes, found)))

    def _features(self, has: csr_array, added: np.ndarray) -> csr_array:
        places = self.cues % len(PLACES)
        blocks = [unit_tf_idf(has[:, places == p], self.rarity[places == p]) for p in range(STEP)]
        sure = np.c_[has[:, places == STEP].toarray(), added / self.unit]
        return scipy.sparse.hstack([*blocks, csr_array(_WEIGHT * sure)], "csr")
