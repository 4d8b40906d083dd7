"""How well a run on logs predicts the test episodes, beside the mean and a ridge regression."""

from typing import Any

import numpy as np
import scipy.stats

from qlda_jax.data.tables.report import report_table
from qlda_jax.logs import ridge
from qlda_jax.logs.dataset import Dataset

_MOST_STEPS = 8
_LEAST_EPISODES = 20  # For a step to get a row.
_SIGNIFICANCE = 0.01


def r_squared(truth: np.ndarray, predicted: np.ndarray | float) -> float:
    """Returns the share of the variance that is explained; 0 if there is none."""
    spread = np.var(truth)
    return float(1 - np.mean((truth - predicted) ** 2) / spread) if spread > 0 else 0.0


def assess(dataset: Dataset, values: np.ndarray, discount: float) -> dict[str, Any]:
    """Scores the `values` `[N]` of the test episodes' choices against the returns that followed."""
    train, test = dataset.train, dataset.test
    truth, learned = (part.episodes.returns_to_go(discount) for part in (test, train))
    enough = [t for t in range(_MOST_STEPS) if np.sum(test.episodes.length > t) >= _LEAST_EPISODES]
    steps, rows = [-1, *enough], []
    for step, baseline in zip(steps, ridge.predict(dataset, discount, steps), strict=True):
        own, theirs = ridge.steps_at(test, step), learned[ridge.steps_at(train, step)]
        predictions = (values[own], baseline, theirs.mean() if len(theirs) else learned.mean())
        scores = (r_squared(truth[own], predicted) for predicted in predictions)
        named = zip(("r2", "ridge_r2", "mean_r2"), scores, strict=True)
        rows.append({"step": step, "episodes": len(own), **dict(named)})
    last, ends = rows[0], ridge.steps_at(test, -1)
    episode = test.episodes.episode
    strata = test.episodes.time * (dataset.test_known.max() + 1) + dataset.test_known[episode]
    cases = (truth, values, strata, episode, dataset.test_groups[episode])
    return {
        "test_r2": last["r2"],
        "ridge_r2": last["ridge_r2"],
        "mean_r2": last["mean_r2"],
        "test_r2_all_steps": r_squared(truth, values),
        "has_signal": beats_baseline(*(x[ends] for x in cases)) or beats_baseline(*cases),
        "by_step": rows[1:],
        "test_episodes": len(test.episodes.length),
        "notes": dataset.notes,
        "exhibits": [_table([*rows[1:], last])],
    }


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
        gains.sum() > scipy.stats.t.isf(_SIGNIFICANCE, count - 1) * across_groups
        and gains.sum() > scipy.stats.norm.isf(_SIGNIFICANCE) * across_episodes
    )


def _table(rows: list[dict[str, Any]]) -> dict[str, Any]:
    note = "R² for the return from that step on: 1 is exact, and 0 is as good as the mean."
    columns = ["Step", "Episodes", "This model", "Tf-idf ridge", "The training mean"]
    cells = [
        [step + 1 if step >= 0 else "Last", count, *(f"{score:z.3f}" for score in scores)]
        for step, count, *scores in map(dict.values, rows)
    ]
    return report_table("Accuracy on test episodes", note, columns, cells, shareable=True)
