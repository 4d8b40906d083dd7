"""How well a run on logs predicts the test episodes, beside the mean and a ridge regression."""

from typing import Any

import numpy as np
import scipy.stats

from qlda_jax.logs import ridge
from qlda_jax.logs.dataset import Dataset
from qlda_jax.training.course import exhibit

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
    gains = [
        (truth[ends] - learned[ridge.steps_at(train, -1)].mean()) ** 2
        - (truth - values)[ends] ** 2,
        np.add.reduceat((truth - learned.mean()) ** 2 - (truth - values) ** 2, test.episodes.start),
    ]
    return {
        "test_r2": last["r2"],
        "ridge_r2": last["ridge_r2"],
        "mean_r2": last["mean_r2"],
        "test_r2_all_steps": r_squared(truth, values),
        "has_signal": any(map(_above_zero, gains)),
        "by_step": rows[1:],
        "test_episodes": len(test.episodes.length),
        "exhibits": [_table([*rows[1:], last])],
    }


def _above_zero(gains: np.ndarray) -> bool:
    """Whether the episodes' gains in squared error are positive beyond chance."""
    if len(gains) < 2 or np.ptp(gains) <= 1e-6 * np.abs(gains).max():
        return False
    return bool(scipy.stats.ttest_1samp(gains, 0, alternative="greater").pvalue < _SIGNIFICANCE)


def _table(rows: list[dict[str, Any]]) -> dict[str, Any]:
    note = "R² for the return from that step on: 1 is exact, and 0 is as good as the mean."
    columns = ["Step", "Episodes", "This model", "Tf-idf ridge", "The training mean"]
    cells = [
        [step + 1 if step >= 0 else "Last", count, *(f"{score:.3f}" for score in scores)]
        for step, count, *scores in map(dict.values, rows)
    ]
    return exhibit("Accuracy on test episodes", note, columns, cells, shareable=True)
