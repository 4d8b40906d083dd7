"""An effect as the slope between two residuals: of the outcome, and of what was said.

Axes: N steps, F features, M targets.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from qlda_jax.logs import ridge

_NUM_FOLDS = 5
_PENALTIES = (0.1, 10.0, 100.0, 1e3, 1e4)


class Estimate(NamedTuple):
    """A slope, its standard error and the degrees of freedom."""

    effect: float
    error: float
    freedom: int

    def reach(self, risk: float) -> float:
        """Returns how far above the truth the slope lies with a chance of `risk`."""
        return self.error * float(scipy.special.stdtrit(self.freedom, 1 - risk))


def residuals(features: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns what a ridge on `[N, F]`, fitted to other groups, leaves of `targets` `[N, M]`."""
    fold = np.unique(groups, return_inverse=True)[1] % _NUM_FOLDS
    features, targets = features - features.mean(0), targets - targets.mean(0)
    parts = [
        (features[rows], targets[rows].astype(np.float32), rows)
        for rows in fold == np.c_[:_NUM_FOLDS]
    ]
    grams = [(x.T @ x).astype(float) for x, _, _ in parts]
    gram, moment = sum(grams), sum(x.T @ y for x, y, _ in parts)
    left = np.repeat(targets[None], len(_PENALTIES) + 1, 0)  # The last has no features.
    for (x, y, rows), own in zip(parts, grams, strict=True):
        for errors, penalty in zip(left, _PENALTIES, strict=False):
            # Rounding in single precision grows with the number of steps.
            weights = ridge.solve(gram - own, moment - x.T @ y, penalty + 1e-4 * len(fold))
            errors[rows] -= x @ weights.astype(np.float32)
    return left[np.sum(left**2, 1).argmin(0), :, np.arange(targets.shape[1])].T


def slope(
    said: np.ndarray,
    outcome: np.ndarray,
    episodes: np.ndarray,
    groups: np.ndarray,
    spread: float,
    freedom: int,
) -> Estimate:
    """Regresses one residual `[N]` on the other, with `groups` as the independent units.

    A few replies that happen to end alike show no spread, which proves nothing. So the error is
    at least what it would be if each episode's outcome had the standard deviation `spread`.
    """
    said, outcome = said - said.mean(), outcome - outcome.mean()
    size = float(said @ said)
    effect = float(said @ outcome) / size
    left = outcome - effect * said
    # A group that has much of the variation draws the slope to itself, and hides its own error.
    leverage = np.bincount(groups, said**2) / size
    observed = np.linalg.norm(np.bincount(groups, said * left) / (1 - leverage).clip(1e-3))
    usual = spread * np.linalg.norm(np.bincount(episodes, said))
    return Estimate(effect, float(max(observed, usual)) / size, freedom)
