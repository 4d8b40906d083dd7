"""How well a run on logs predicts the test episodes, beside the mean and a ridge regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # It imports `stats`, which is slow, only when that is used.

from qlda_jax.data.episodes import Played
from qlda_jax.data.tables.report import report_table
from qlda_jax.logs.advice.advisor import Advisor
from qlda_jax.logs.advice.prediction import Ridge
from qlda_jax.logs.dataset import Dataset
from qlda_jax.logs.effects.talks import in_blocks
from qlda_jax.text.corpus import texts_of

_MOST_STEPS = 8
_LEAST_EPISODES = 20  # For a step to get a row, and for each point of the calibration plot.
_MOST_POINTS = 10
_SIGNIFICANCE = 0.01


def r_squared(truth: np.ndarray, predicted: np.ndarray | float) -> float:
    """Returns the share of the variance that is explained; 0 if there is none."""
    spread = np.var(truth)
    return float(1 - np.mean((truth - predicted) ** 2) / spread) if spread > 0 else 0.0


def scored_steps(dataset: Dataset) -> int:
    """Returns how many of an episode's first steps get a score of their own."""
    reached = range(min(_MOST_STEPS, dataset.train.episodes.length.max()))
    return sum(int(np.sum(dataset.test.episodes.length > t) >= _LEAST_EPISODES) for t in reached)


def assess(
    dataset: Dataset,
    advisor: Advisor,
    q: np.ndarray,
    baselines: Sequence[Ridge],
    discount: float,
) -> dict[str, Any]:
    """Scores a model, whose topics give `q` `[N]` for the test episodes' choices."""
    train, (test, corpora) = dataset.train.episodes, dataset.test
    truth, learned = (own.returns_to_go(discount) for own in (test, train))
    parts, done = [], 0
    for talks in in_blocks(Played(test.only_chosen(), texts_of(corpora)), corpora):
        own, done = q[done : done + len(talks)], done + len(talks)
        values = advisor.values(talks, own)
        early = (ridge(talks, np.flatnonzero(talks.time == t)) for t, ridge in enumerate(baselines))
        parts.append((values, *advisor.last_rewards(talks, values, own), *early))
    values, endings, whole, *by_step = map(np.concatenate, zip(*parts, strict=True))

    def row(step: int, steps: np.ndarray, *predictions: Any) -> dict[str, Any]:
        scores = (r_squared(truth[steps], predicted) for predicted in predictions)
        named = zip(("r2", "ridge_r2", "mean_r2"), scores, strict=True)
        return {"step": step, "episodes": len(truth[steps]), **dict(named)}

    last = row(-1, test.last, endings, whole, learned[train.last].mean())
    rows = [
        row(t, test.time == t, values[test.time == t], ridge, learned[train.time == t].mean())
        for t, ridge in enumerate(by_step)
    ]
    episode = test.episode
    strata = test.time * (dataset.test_known.max() + 1) + dataset.test_known[episode]
    units = (strata, episode, dataset.groups[2][episode])

    def has_signal(every_step: np.ndarray, last_step: np.ndarray) -> bool:
        at_the_end = beats_baseline(truth[test.last], last_step, *(x[test.last] for x in units))
        return at_the_end or beats_baseline(truth, every_step, *units)

    return {
        "test_r2": last["r2"],
        "ridge_r2": last["ridge_r2"],
        "mean_r2": last["mean_r2"],
        "topics_r2": r_squared(truth[test.last], q[test.last]),
        "test_r2_all_steps": r_squared(truth, values),
        **_two_outcomes(dataset.test_outcomes, endings, whole),
        "has_signal": has_signal(values, endings),
        "topics_have_signal": has_signal(q, q[test.last]),
        "by_step": rows,
        "test_episodes": len(test.length),
        "notes": dataset.notes,
        "exhibits": [_table([*rows, last])],
    }


def area_under_curve(good: np.ndarray, scores: np.ndarray) -> float:
    """Returns the chance that a good case scores above a bad one, where a tie counts half."""
    wins = scipy.stats.mannwhitneyu(scores[good], scores[~good]).statistic
    return float(wins / good.sum() / np.sum(~good))


def _two_outcomes(outcomes: np.ndarray, ours: np.ndarray, ridge: np.ndarray) -> dict[str, Any]:
    """Returns AUC and calibration, if each outcome is 0 or 1."""
    if set(outcomes.tolist()) != {0, 1}:
        return {}
    good, count = outcomes == 1, np.clip(len(outcomes) // _LEAST_EPISODES, 1, _MOST_POINTS)
    points = [
        {
            "predicted": float(ours[own].mean()),
            "observed": float(good[own].mean()),
            "interval": list(scipy.stats.binomtest(good[own].sum(), len(own)).proportion_ci()),
            "episodes": len(own),
        }
        for own in np.array_split(np.argsort(ours, kind="stable"), count)
    ]
    scores = (area_under_curve(good, own) for own in (ours, ridge))
    return dict(zip(("test_auc", "ridge_auc"), scores, strict=True)) | {"calibration": points}


def beats_baseline(
    truth: np.ndarray,
    predicted: np.ndarray,
    strata: np.ndarray,
    episodes: np.ndarray,
    groups: np.ndarray,
) -> bool:
    """Whether predictions beat the held-out mean of each stratum, such as a step, beyond chance.

    All arguments have a value per decision. Errors are measured from each stratum's mean for
    the model too, since a small stratum's own mean would be unbeatable.
    """
    if r_squared(truth, predicted) <= 0:
        return False
    strata, episodes, groups = (
        np.unique(x, return_inverse=True)[1] for x in (strata, episodes, groups)
    )

    def centred(x: np.ndarray) -> np.ndarray:
        return x - (np.bincount(strata, x) / np.bincount(strata))[strata]

    gains = centred(truth) ** 2 - centred(truth - predicted) ** 2
    if groups.max() < 1 or gains.sum() <= 1e-6 * len(truth) * np.var(truth):
        return False
    # Centring ties together the n groups of a stratum, which leaves them n - 1 degrees of freedom.
    count = groups.max() + 1
    sizes = np.bincount(np.unique(strata * count + groups) // count)[strata]
    widened = gains * np.sqrt(sizes / (sizes - 1).clip(1))
    across_groups = np.sqrt(count) * np.bincount(groups, widened).std(ddof=1)
    # A few gains can be alike by luck. Against their sum of squares they count as coin tosses.
    across_episodes = np.linalg.norm(np.bincount(episodes, widened))
    return bool(
        gains.sum() > scipy.special.stdtrit(count - 1, 1 - _SIGNIFICANCE) * across_groups
        and gains.sum() > scipy.special.ndtri(1 - _SIGNIFICANCE) * across_episodes
    )


def _table(rows: list[dict[str, Any]]) -> dict[str, Any]:
    note = (
        "R² for the return from that step on, and for a whole chat's last reward: "
        "1 is exact, and 0 is as good as the mean."
    )
    columns = ["Step", "Episodes", "This model", "Tf-idf ridge", "The training mean"]
    cells = [
        [step + 1 if step >= 0 else "Whole chat", count, *(f"{score:z.3f}" for score in scores)]
        for step, count, *scores in map(dict.values, rows)
    ]
    return report_table("Accuracy on test episodes", note, columns, cells, shareable=True)
