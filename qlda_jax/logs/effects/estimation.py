"""An effect as the slope between two residuals: of the outcome, and of what was said.

Axes: N steps, F features, M targets, J claims.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from qlda_jax.logs import ridge

_PENALTIES = np.array([1.0, 30.0, 300.0, 3e3, 1e5, 1e12], np.float32)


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

    def __init__(self, features: np.ndarray, groups: np.ndarray) -> None:
        """`features` are in single precision, and are changed in place."""
        features -= features.mean(0, float).astype(np.float32)
        self._folds = ridge.folds_of(groups)
        self._parts = [features[rows] for rows in self._folds]
        del features  # As large as the parts.
        grams = [own.T @ own for own in self._parts]
        total, self._bases = sum(grams), []
        for gram in grams:
            sizes, basis = scipy.linalg.eigh(total - gram, driver="evd")
            sizes = sizes.clip(0)[:, None] + 1e-6 * sizes[-1]  # Below that is rounding.
            self._bases.append((sizes, basis, basis.T @ gram @ basis))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Changes `targets` `[N, M]` into what the ridges leave. Each has its own penalty."""
        targets -= targets.mean(0, float).astype(np.float32)
        folds = list(zip(self._folds, self._parts, self._bases, strict=True))
        moments = [own.T @ targets[rows] for rows, own, _ in folds]
        errors, rests, total = np.zeros((len(_PENALTIES), targets.shape[1])), [], sum(moments)
        for (sizes, basis, gram), moment in zip(self._bases, moments, strict=True):
            rests.append(rest := basis.T @ (total - moment))
            moment = basis.T @ moment
            for error, penalty in zip(errors, _PENALTIES, strict=True):
                weights = rest / (sizes + penalty)
                error += np.sum(weights * (gram @ weights - 2 * moment), 0)
        for (rows, own, (sizes, basis, _)), rest in zip(folds, rests, strict=True):
            targets[rows] -= own @ (basis @ (rest / (sizes + _PENALTIES[errors.argmin(0)])))
        return targets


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
