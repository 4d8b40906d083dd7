"""Intervals over seeds, and what a few seeds can show about two settings."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Scores = Mapping[int, float]  # By seed.
_MISS = 0.05
# For all claims about one table together. It is below 5% since scores are never quite normal.
_FALSE_CLAIM = 0.04


class Estimate(NamedTuple):
    """A mean, unless there is no score, and its interval, unless there is only one."""

    mean: Any = None
    low: Any = None
    high: Any = None


def estimate(scores: Any, miss: float = _MISS) -> Estimate:
    """Returns the mean over the first axis, with Student's interval."""
    if not (count := len(scores)):
        return Estimate()
    mean = np.mean(scores, 0)
    if count == 1:
        return Estimate(mean.tolist())
    reach = -special.stdtrit(count - 1, miss / 2) * np.std(scores, 0, ddof=1) / math.sqrt(count)
    return Estimate(*(x.tolist() for x in (mean, mean - reach, mean + reach)))


class Comparisons:
    """Paired differences that hold together, whichever pairs of settings are looked at.

    The best of several settings is picked by the same scores that then judge it. So each ordered
    pair gets its share of the chance of a false claim (Bonferroni).
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` counts the settings in each set of rivals."""
        self._chance = _FALSE_CLAIM / max(sum(size * (size - 1) for size in sizes), 2)

    @property
    def fewest_seeds(self) -> int:
        """How many seeds a claim needs.

        Runs often end at one of two scores. Between equal settings, n seeds then all favour one
        with a chance of up to 4⁻ⁿ, and look as steady as any true difference.
        """
        return next(count for count in itertools.count(1) if 4.0**-count <= self._chance)

    def difference(self, ours: Scores, theirs: Scores) -> Estimate:
        """Returns ours less theirs, over the seeds that both have."""
        leads = [score - theirs[seed] for seed, score in ours.items() if seed in theirs]
        return estimate(leads, 2 * self._chance)

    def exceeds(self, ours: Scores, theirs: Scores, lead: float = 0.0) -> bool:
        """Whether ours are shown to be higher than theirs by more than `lead`."""
        if len(ours.keys() & theirs.keys()) < self.fewest_seeds:
            return False
        rounding = 1e-6 * max(map(abs, theirs.values()))
        return self.difference(ours, theirs).low > lead + rounding
