"""Penalised regressions.

Axes: N cases, F features, M targets.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import scipy.special

NUM_FOLDS = 5
_PENALTIES = (1e4, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_ENOUGH_GROUPS = 1500  # Held out, to choose a penalty.


class Linear(NamedTuple):
    """A linear model."""

    weights: np.ndarray  # [F], or [F, M]
    offset: Any

    def __call__(self, features: Any) -> np.ndarray:
        """Predicts `[N]`."""
        if isinstance(features, np.ndarray) and self.weights.ndim == 2:
            [used] = features.any(0).nonzero()  # A few texts have few of the features.
            return features[:, used] @ self.weights[used] + self.offset
        return features @ self.weights + self.offset


def solve(gram: np.ndarray, moment: np.ndarray, penalty: Any) -> np.ndarray:
    """Returns the w that minimises ‖Xw − y‖² + Σ penalty w², from XᵀX and Xᵀy `[F]` or `[F, M]`."""
    system = gram + np.diag(np.broadcast_to(penalty, len(gram)))
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(system), moment)


def fit(features: Any, targets: np.ndarray, penalty: float, start: Linear | None = None) -> Linear:
    """Fits a ridge regression to sparse `features`, with a free offset."""
    centre, mean, size = features.mean(0), float(targets.mean()), features.shape[1]

    def system(weights: np.ndarray) -> np.ndarray:
        return (features @ weights - centre @ weights) @ features + penalty * weights

    operator = scipy.sparse.linalg.LinearOperator((size, size), system, dtype=float)
    moment = (targets - mean) @ features
    weights = scipy.sparse.linalg.cg(operator, moment, start and start.weights, rtol=1e-3)[0]
    return Linear(weights, mean - float(centre @ weights))


def folds_of(groups: np.ndarray) -> list[np.ndarray]:
    """Returns masks `[N]` that part the groups."""
    fold = np.unique(groups, return_inverse=True)[1] % NUM_FOLDS
    return [fold == own for own in range(fold.max() + 1)]


def enough_folds(groups: np.ndarray) -> list[np.ndarray]:
    """Returns as many folds as it takes to choose a penalty."""
    return folds_of(groups)[: -(-NUM_FOLDS * _ENOUGH_GROUPS // len(np.unique(groups)))]


def best_penalty(
    features: Any, targets: np.ndarray, held_out: Sequence[np.ndarray]
) -> tuple[float, Linear]:
    """Returns the penalty that best predicts each mask's cases from the rest, and the first fit."""
    flat = Linear(np.zeros(features.shape[1]), float(targets.mean()))
    masks = [rows for rows in held_out if rows.any() and not rows.all()]
    parts = [(features[~rows], targets[~rows]) for rows in masks]
    best, least, models = _PENALTIES[0], np.inf, [flat] * len(masks)
    for penalty in _PENALTIES:
        fitted = [fit(*part, penalty, last) for part, last in zip(parts, models, strict=True)]
        errors = ((own(features) - targets)[rows] for own, rows in zip(fitted, masks, strict=True))
        if (error := sum(own @ own for own in errors)) >= least:
            break
        best, least, models = penalty, error, fitted
    return best, [*models, flat][0]


def logistic(features: Any, labels: np.ndarray, offsets: Any = 0.0) -> np.ndarray:
    """Returns the weights of a logistic regression under a standard normal prior."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ weights + offsets
        total = np.logaddexp(0, logits).sum() - logits @ labels + weights @ weights / 2
        return total, (scipy.special.expit(logits) - labels) @ features + weights

    start = np.zeros(features.shape[1])
    return scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x
