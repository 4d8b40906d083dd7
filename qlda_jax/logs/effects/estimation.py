"""An effect as the slope between two residuals: of the outcome, and of what was said.

Axes: N steps, F features, M targets, J claims.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from scipy.sparse import csr_array

from qlda_jax.logs import ridge

_PENALTIES = np.array([1.0, 30.0, 300.0, 3e3, 1e5], np.float32)
_POWER_STEPS = 8  # Towards the largest eigenvalue.


class Estimate(NamedTuple):
    """A slope, its standard error and the degrees of freedom."""

    effect: float
    error: float
    freedom: int

    def reach(self, risk: float) -> float:
        """Returns how far above the truth the slope lies with a chance of `risk`."""
        return self.error * float(scipy.special.stdtrit(self.freedom, 1 - risk))

    def if_clear(self, risk: float) -> float:
        """Returns the slope if it is above 0 beyond this risk, and else 0."""
        return self.effect if self.effect > self.reach(risk) else 0.0

    @property
    def interval(self) -> list[float]:
        """At 95%."""
        return [self.effect - self.reach(0.025), self.effect + self.reach(0.025)]


class Foreteller:
    """Ridges on features `[N, F]`, each fitted to other groups than those that it predicts."""

    def __init__(self, features: np.ndarray | csr_array, folds: Sequence[slice]) -> None:
        """`features` are in the order of their `folds`. Dense ones are centred, and float32."""
        self._folds, self._parts = folds, [features[rows] for rows in folds]
        if isinstance(features, np.ndarray):
            self._centre = np.zeros(features.shape[1], np.float32)
            self._grams = [own.T @ own for own in self._parts]
        else:
            centre = features.astype(float).mean(0)
            self._centre = centre.astype(np.float32)
            self._grams = [_centred_gram(own, centre) for own in self._parts]
        total = sum(self._grams)
        self._others = [total - gram for gram in self._grams]
        self._floors = list(map(_rounding, self._others))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Changes centred `targets` `[N, M]` into what the ridges leave, each by its penalty."""
        parts = [(own, targets[rows]) for rows, own in zip(self._folds, self._parts, strict=True)]
        moments = [x.T @ y - np.outer(self._centre, y.sum(0)) for x, y in parts]
        errors, fits, total = np.zeros((len(_PENALTIES) + 1, targets.shape[1])), [], sum(moments)
        folds = zip(self._grams, self._others, self._floors, moments, strict=True)
        for gram, other, floor, moment in folds:
            fits.append([ridge.solve(other, total - moment, floor + own) for own in _PENALTIES])
            errors[:-1] += [np.sum(own * (gram @ own - 2 * moment), 0) for own in fits[-1]]
        for (x, y), tried in zip(parts, fits, strict=True):
            weights = np.choose(errors.argmin(0), [*tried, np.float32(0)])  # Or no ridge helps.
            y -= x @ weights
            y += self._centre @ weights
        return targets


def _centred_gram(features: csr_array, centre: np.ndarray) -> np.ndarray:
    own = features.astype(float)
    gram, half = (own.T.tocsr() @ own).toarray(), own.sum(0) - own.shape[0] * centre / 2
    gram -= np.c_[half, centre] @ np.c_[centre, half].T
    return gram.astype(np.float32)


def _rounding(gram: np.ndarray) -> np.floating:
    """Returns a penalty that outweighs the rounding errors of XᵀX."""
    vector = np.diag(gram)
    for _ in range(_POWER_STEPS):
        vector = gram @ (vector / (np.linalg.norm(vector) or 1))
    largest = np.linalg.norm(vector)
    floor = 1e-6 * largest
    while floor < largest and scipy.linalg.lapack.spotrf(ridge.shifted(gram, (floor + 1) / 2))[1]:
        floor = 2 * floor + 1
    return floor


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
    if not (size := float(said @ said)) or freedom < 1:
        return Estimate(0.0, np.inf, 1)
    effect = float(said @ outcome) / size
    left = outcome - effect * said
    # A group that has much of the variation draws the slope to itself, and hides its own error.
    leverage = np.bincount(groups, said**2) / size
    observed = np.linalg.norm(np.bincount(groups, said * left) / (1 - leverage).clip(1e-3))
    usual = spread * np.linalg.norm(np.bincount(episodes, said))
    return Estimate(effect, float(max(observed, usual)) / size, freedom)


def isolated(said: np.ndarray, outcome: np.ndarray, mix: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns two residuals whose slope is `mix` `[J]` times the joint slopes on `[N, J]`."""
    slopes, direction = np.linalg.lstsq(said.T @ said, np.c_[outcome @ said, mix])[0].T
    own = said @ direction / max(mix @ direction, 1e-30)
    return own, outcome - said @ slopes + (mix @ slopes) * own


def blend(
    truth: np.ndarray,
    ours: np.ndarray,
    other: np.ndarray,
    episodes: np.ndarray,
    groups: np.ndarray,
) -> Estimate:
    """Returns how far to move from one held-out prediction to another, from 0 to 1."""
    left, freedom = truth - ours, len(np.unique(groups)) - 1
    rest = left - slope(other - ours, left, episodes, groups, 0.0, freedom).effect * (other - ours)
    found = slope(other - ours, left, episodes, groups, rest.std(), freedom)
    return found._replace(effect=min(max(found.effect, 0.0), 1.0))
