"""Which situations and actions went with good and with bad endings.

A text belongs to the topic that is its largest on average. An episode counts
once per situation, by what it did the first time.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from qlda_jax.explain.evidence import Evidence
from qlda_jax.training.episodes import NO_CHOICE

_LEAST_EPISODES = 10  # On each side of a comparison.
_FALSE_DISCOVERIES = 0.05
_NUM_CHOICES, _NUM_SITUATIONS = 4, 2  # Findings of each sign.


class Finding(NamedTuple):
    """Episodes with a pattern, against comparable ones without it.

    Attributes:
      situation: An observation topic.
      action: An action topic, compared with the other choices in that situation. If None, the
        episodes that met the situation are compared with those that did not.
      counts: The numbers of episodes, with and without.
      means: Their mean returns.
      interval: Welch's 95% interval of the difference.
      p_value: Of that test.
      examples: Steps that show the pattern.
    """

    situation: int
    action: int | None
    counts: tuple[int, int]
    means: tuple[float, float]
    interval: tuple[float, float]
    p_value: float
    examples: list[int]

    @property
    def difference(self) -> float:
        """How much better the episodes with the pattern ended."""
        return self.means[0] - self.means[1]


def find(evidence: Evidence) -> tuple[list[Finding], list[Finding]]:
    """Returns the clearest good and bad patterns among those that survive a test of them all."""
    if not (found := _compare_all(evidence)):
        return [], []
    adjusted = scipy.stats.false_discovery_control([finding.p_value for finding in found])
    sure = [f for f, p in zip(found, adjusted, strict=True) if p < _FALSE_DISCOVERIES]
    # By the effect that is certain, and by how many episodes it concerns.
    sure.sort(key=lambda f: -min(map(abs, f.interval)) * min(f.counts) ** 0.5)
    picked: dict[tuple[bool, bool], list[Finding]] = {
        (a, b): [] for a in (True, False) for b in (True, False)
    }
    told = set()
    for finding in sure:
        is_choice = finding.action is not None
        own = picked[finding.difference > 0, is_choice]
        # Where there were two ways to go, the second finding would be the first turned round.
        key = (finding.situation, is_choice, frozenset(finding.counts))
        if len(own) < (_NUM_CHOICES if is_choice else _NUM_SITUATIONS) and key not in told:
            own.append(finding)
            told.add(key)
    return picked[True, True] + picked[True, False], picked[False, True] + picked[False, False]


def _compare_all(evidence: Evidence) -> list[Finding]:
    if not evidence.theta:
        return []
    returns, found = evidence.outcomes, []
    situations, actions = evidence.leading
    clarity = evidence.theta.observation.max(1) * evidence.theta.action.max(1)

    def compare(situation: int, action: int | None, steps: np.ndarray, others: np.ndarray) -> None:
        samples = returns[evidence.episode[steps]], returns[others]
        if min(map(len, samples)) < _LEAST_EPISODES or not np.ptp(np.concatenate(samples)):
            return
        difference, (low, high, p_value) = _welch(*samples)
        pairs = np.stack([ids[steps] for ids in evidence.ids], 1)
        _, first, counts = np.unique(pairs, axis=0, return_index=True, return_counts=True)
        examples = steps[first[np.lexsort((-clarity[steps[first]], -counts))[:2]]].tolist()
        sizes, mean = (len(samples[0]), len(samples[1])), float(samples[0].mean())
        found.append(
            Finding(
                situation, action, sizes, (mean, mean - difference), (low, high), p_value, examples
            )
        )

    def first_times(steps: np.ndarray) -> np.ndarray:
        return steps[np.unique(evidence.episode[steps], return_index=True)[1]]

    for situation in np.unique(situations).tolist():
        steps = np.flatnonzero((situations == situation) & (evidence.episodes.choice != NO_CHOICE))
        elsewhere = np.setdiff1d(np.arange(len(returns)), evidence.episode[steps])
        compare(situation, None, first_times(steps), elsewhere)
        _, text, visits = np.unique(
            evidence.ids.observation[steps], return_inverse=True, return_counts=True
        )
        for action in np.unique(actions[steps]).tolist():
            # A much-met text at which everyone did the same shows no choice.
            takers = np.bincount(text, actions[steps] == action)
            own = first_times(
                steps[((visits < _LEAST_EPISODES) | ((takers > 0) & (takers < visits)))[text]]
            )
            took = actions[own] == action
            compare(situation, action, own[took], evidence.episode[own[~took]])
    return found


def _welch(one: np.ndarray, other: np.ndarray) -> tuple[float, tuple[float, float, float]]:
    """Returns the difference of the means, its interval and the p-value."""
    # A small sample of rare outcomes can have no spread at all, which proves nothing.
    floor = np.concatenate([one, other]).var()
    errors = np.array([max(x.var(ddof=1), floor / len(x)) / len(x) for x in (one, other)])
    freedom = errors.sum() ** 2 / np.sum(errors**2 / [len(one) - 1, len(other) - 1])
    difference, error = float(one.mean() - other.mean()), errors.sum() ** 0.5
    reach = scipy.special.stdtrit(freedom, 0.975) * error
    p_value = 2 * scipy.special.stdtr(freedom, -abs(difference) / error)
    return difference, (float(difference - reach), float(difference + reach), float(p_value))
