"""Picks claims on some steps, and measures them on others.

A claim is that saying something, perhaps only after some cue, changes the outcome.

Axes: N steps, C cues, P things said, J claims.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.estimation import Estimate

LEAST_GROUPS = 10  # That say a thing, and that do not.
_MOST_CLAIMS = 16
_HANDICAPS = (1.0, 1.6)  # Without and with a cue, per log of the number of such candidates.
_LEAST_OVERLAP = 0.1  # The share of a thing's use that nothing else foretells.
_MOSTLY = 0.85


class Claim(NamedTuple):
    """Columns of `Choices`, and the sign of the effect."""

    cue: int
    said: int
    sign: float = 0.0


class Choices(NamedTuple):
    """What could be claimed of some episodes."""

    adjuster: Adjuster
    cues: csr_array  # [N, C]; the first always holds.
    said: csr_array  # [N, P]

    def uses(self, claims: Sequence[Claim], steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns `[len(steps), J]`: whether steps have a claim's cue, and whether they say it."""
        cues, said = np.array([claim[:2] for claim in claims], int).reshape(-1, 2).T
        return self.cues[:, cues][steps].toarray() > 0, self.said[:, said][steps].toarray() > 0

    def pick(self, steps: np.ndarray, known: np.ndarray | None = None) -> Iterator[Claim]:
        """Yields the claim that explains most of what the earlier ones, and `known`, have left."""
        returns, groups = self.adjuster.returns[steps], self.adjuster.groups[steps]
        left = self.adjuster.residuals(steps, returns[:, None], known)[:, 0]
        if not self.said.shape[1] or left.std() <= 1e-3 * returns.std() or not np.ptp(returns):
            return
        left = left.clip(*np.quantile(left, [0.005, 0.995]))
        by_step, said = self.cues[steps], self.said[steps]
        cues = by_step.T.tocsr()
        count, total = (cues @ said).toarray(), cues.sum(1)[:, None]  # [C, P]
        free = np.minimum(count, total - count) >= LEAST_GROUPS
        share, least = count / total.clip(1), 1e-3 * left.var()
        # Among more candidates, chance alone brings a better score.
        handicap = np.multiply(_HANDICAPS, np.log1p([free[0].sum(), free.sum()]))
        handicap = handicap[np.arange(len(free)).clip(max=1), None].astype(np.float32)
        spans, by_column = (count * (1 - share)).clip(1), said.tocsc()
        sums, num_found, counts = (cues * left @ said).toarray(), 0, {0: count}

        def count_in(rows: np.ndarray) -> np.ndarray:
            return (by_step[rows].T.tocsr() @ said[rows]).toarray()

        for _ in range(4 * _MOST_CLAIMS):
            gains = sums - share * (cues @ left)[:, None]
            scores = (gains**2 / spans / (left.var() + least) - handicap) * free
            cue, column = np.unravel_index(np.argmax(scores), free.shape)
            if scores[cue, column] <= 2 or num_found == _MOST_CLAIMS:
                return
            here, has = cues[[cue]].toarray()[0] > 0, by_column[:, [column]].toarray()[:, 0] > 0
            free[cue, column] = False
            if _support(groups[here], has[here]) < LEAST_GROUPS:
                continue
            slope, usual = gains[cue, column] / spans[cue, column], share[cue, column]
            left, num_found = left - here * (has - usual) * slope, num_found + 1
            if int(cue) not in counts:  # Most claims have one of a few cues.
                counts[int(cue)] = count_in(here)
            sums -= slope * (count_in(here & has) - usual * counts[int(cue)])
            # A cue adds nothing if the thing is hardly said without it.
            needed = count[cue, column] < _MOSTLY * count[0, column]
            yield Claim(int(cue * needed), int(column), float(np.sign(gains[cue, column])))


class Trial:
    """Some claims, on the steps of some whole episodes.

    Attributes:
      testable: The claims with enough to compare, each with its column.
    """

    def __init__(
        self,
        choices: Choices,
        steps: np.ndarray,
        claims: Sequence[Claim],
        known: np.ndarray | None = None,
    ) -> None:
        """`known` `[len(steps), F]` is allowed for too."""
        adjuster, self._steps = choices.adjuster, steps
        self._units = adjuster.talks.episode[steps], adjuster.groups[steps]
        self._here, self._has = here, has = choices.uses(claims, steps)
        targets = np.c_[adjuster.returns[steps], here & has]
        left = adjuster.residuals(steps, targets, here if known is None else np.c_[here, known])
        self._outcome, said = left[:, 0].astype(float), left[:, 1:].astype(float) * here
        self._said = said = said - here * said.sum(0) / here.sum(0).clip(1)
        self.testable: dict[Claim, int] = {}
        self._support = [
            _support(self._units[1][a], b[a]) for a, b in zip(here.T, has.T, strict=True)
        ]
        for j, claim in enumerate(claims):
            if self._support[j] >= LEAST_GROUPS and claim not in self.testable:
                others = said[:, list(self.testable.values())]
                own = said[:, j] - others @ np.linalg.lstsq(others, said[:, j])[0]
                if own @ own >= _LEAST_OVERLAP * has[here[:, j], j].var() * here[:, j].sum():
                    self.testable[claim] = j

    def steps_of(self, claim: Claim) -> np.ndarray:
        """Returns the steps that say a claim's thing after its cue."""
        return self._steps[(self._here & self._has)[:, self.testable[claim]]]

    def measure(self, whole: bool = False) -> dict[Claim, Estimate]:
        """Estimates the testable claims together: each adds its effect to those of the others.

        With `whole`, a claim also gets the effects of those whose words come with its own.
        """
        columns, found = list(self.testable.values()), {}
        said, here, has = (x[:, columns] for x in (self._said, self._here, self._has))
        for at, (claim, j) in enumerate(self.testable.items()):
            mix, used = np.eye(len(columns))[at], here[:, at] & has[:, at]
            if whole:
                mix = (here & has)[used].mean(0) * (has[used].mean(0) >= _MOSTLY)
            own, outcome = estimation.isolated(said, self._outcome, mix)
            # Its own effect stays in the spread, which is so that of a world without it.
            spread = outcome.std()
            found[claim] = estimation.slope(
                own, outcome, *self._units, spread, self._support[j] - 1
            )
        return found

    def confirm(self, risk: float) -> list[Claim]:
        """Returns the claims that hold. `risk` is shared out, with most for the first."""
        shares = 1 / np.arange(1, len(self.testable) + 1)
        tests = zip(self.measure().items(), risk * shares / shares.sum(), strict=True)
        return [claim for (claim, own), r in tests if claim.sign * own.effect > own.reach(r)]

    def prune(self, risk: float) -> dict[Claim, Estimate]:
        """Drops claims that add nothing to the others, and returns the rest's whole effects."""
        while found := self.measure():
            strength = {c: c.sign * own.effect / own.reach(risk) for c, own in found.items()}
            if strength[weakest := min(strength, key=strength.__getitem__)] > 1:
                break
            del self.testable[weakest]
        return self.measure(whole=True)


def _support(groups: np.ndarray, said: np.ndarray) -> int:
    """Returns the number of groups on the smaller side of a comparison."""
    return min(np.count_nonzero(np.bincount(groups[side])) for side in (said, ~said))
