"""Penalised regressions.

Axes: N cases, F features, M targets.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special

from qlda_jax._util import signals

NUM_FOLDS = 5
_PENALTIES = (1e4, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_ENOUGH_GROUPS = 1500  # Held out, to choose a penalty.
_TOLERANCE = 1e-3  # Of the normal equations' residual, beside their right-hand side.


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
    factor = scipy.linalg.cho_factor(shifted(gram, penalty), True, True, check_finite=False)
    return scipy.linalg.cho_solve(factor, moment, check_finite=False)


def shifted(gram: np.ndarray, penalty: Any) -> np.ndarray:
    """Returns a copy of XᵀX with a penalty on its diagonal, in LAPACK's order."""
    system = gram.T.astype(np.result_type(gram, np.asarray(penalty)), "F")
    system[np.diag_indices(len(gram))] += penalty
    return system


def fit(features: Any, targets: np.ndarray, penalty: float) -> Linear:
    """Fits a ridge regression to sparse `features`, with a free offset."""
    return _Path(_by_column(features), targets).model(penalty)


def tuned(
    features: Any, targets: np.ndarray, held_out: Sequence[np.ndarray]
) -> tuple[Linear, Linear]:
    """Fits with the penalty that best predicts each mask's cases from the rest.

    Also returns the fit without the cases of the first mask.
    """
    features = _by_column(features)
    paths = [_Path(features, targets, rows) for rows in held_out if rows.any() and not rows.all()]
    best, least = _PENALTIES[0], np.inf
    for penalty in _PENALTIES:
        if (error := sum(path.error(penalty) for path in paths)) >= least:
            break
        best, least = penalty, error
    flat = Linear(np.zeros(features.shape[1]), float(targets.mean()))
    blind = paths[0].model(best) if paths else flat
    paths.clear()
    return _Path(features, targets).model(best), blind


def _by_column(features: Any) -> scipy.sparse.csc_array:
    """Returns the layout in which products are fastest: the scattered side is the short one."""
    own = features.tocsr()
    places = scipy.sparse.safely_cast_index_arrays(own, np.int32)
    return scipy.sparse.csr_array((own.data.astype(np.float32), *places), own.shape).tocsc()


class _Path:
    """The ridges of all penalties, on the cases that are not `held_out` `[N]`.

    A penalty only shifts XᵀX, so one Lanczos basis serves them all. It grows as they need, and
    gives what conjugate gradients would.
    """

    def __init__(
        self, features: Any, targets: np.ndarray, held_out: np.ndarray | None = None
    ) -> None:
        self._held_out = held_out = np.zeros(len(targets), bool) if held_out is None else held_out
        self._features, self._transposed = features, features.T
        self._learns, self._mean = ~held_out, float(targets[~held_out].mean())
        self._truth, centred = targets[held_out], (targets - self._mean) * ~held_out
        unit = float(abs(centred).max()) or 1.0  # Rewards may be too large for single precision.
        self._next = self._transposed @ (centred / unit).astype(np.float32)
        self._beside = [float(np.linalg.norm(self._next))]  # The tridiagonal's, after the first.
        self._size = unit * self._beside[0]
        self._diagonal: list[float] = []
        self._basis: list[np.ndarray] = []
        self._offsets: list[float] = []
        self._predictions: list[np.ndarray] = []  # Of each basis vector, for the held-out cases.

    def error(self, penalty: float) -> float:
        """Returns the sum of squared errors on the held-out cases."""
        misses = self._truth - self._mean
        for share, own in zip(self._shares(penalty), self._predictions, strict=True):
            misses -= share * own
        return float(misses @ misses)

    def model(self, penalty: float) -> Linear:
        """Returns the ridge."""
        shares, weights = self._shares(penalty), np.zeros(self._features.shape[1])
        for share, own in zip(shares, self._basis, strict=True):
            weights += share * own
        return Linear(weights, self._mean - float(shares @ self._offsets))

    def _shares(self, penalty: float) -> np.ndarray:
        """Returns the weights in the basis."""
        shares, left = np.zeros(0), float(self._size > 0)
        while left > _TOLERANCE:
            if len(shares) == len(self._basis):
                self._grow()
            diagonal, beside = np.add(self._diagonal, penalty), self._beside
            bands, first = (beside[:-1], diagonal, beside[1:]), np.eye(1, len(diagonal))[0]
            shares = scipy.linalg.solve_banded((1, 1), np.array(bands), first, check_finite=False)
            left = abs(beside[-1] * shares[-1])
        return self._size * shares

    def _grow(self) -> None:
        signals.check_stop()
        vector = self._next / self._beside[-1]
        outputs = self._features @ vector
        self._offsets.append(float(outputs[self._learns].mean(dtype=float)))
        outputs -= self._offsets[-1]
        self._predictions.append(outputs[self._held_out])
        outputs *= self._learns
        self._next = self._transposed @ outputs
        if self._basis:
            self._next -= self._beside[-1] * self._basis[-1]
        self._diagonal.append(float(self._next @ vector))
        self._next -= self._diagonal[-1] * vector
        self._beside.append(float(np.linalg.norm(self._next)))
        self._basis.append(vector)


def folds_of(groups: np.ndarray) -> list[np.ndarray]:
    """Returns masks `[N]` that part the groups."""
    fold = np.unique(groups, return_inverse=True)[1] % NUM_FOLDS
    return [fold == own for own in range(fold.max() + 1)]


def enough_folds(groups: np.ndarray) -> list[np.ndarray]:
    """Returns as many folds as it takes to choose a penalty."""
    return folds_of(groups)[: -(-NUM_FOLDS * _ENOUGH_GROUPS // len(np.unique(groups)))]


def logistic(features: Any, labels: np.ndarray, offsets: Any = 0.0) -> np.ndarray:
    """Returns the weights of a logistic regression under a standard normal prior."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ weights + offsets
        total = np.logaddexp(0, logits).sum() - logits @ labels + weights @ weights / 2
        return total, (scipy.special.expit(logits) - labels) @ features + weights

    start = np.zeros(features.shape[1])
    return scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x
