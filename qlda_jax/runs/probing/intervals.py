"""Confidence bounds on a mean that hold for few, lumpy outcomes."""

import numpy as np
import scipy


def lower_bound(values: np.ndarray, reach: float, risk: float) -> float:
    """Returns a bound that lies above the true mean with a chance of at most `risk`.

    Twenty equal outcomes do not prove that no other exists, so one unseen outcome is put `reach`
    below the mean, and at least as far below 0 as the mean is above it. The bound is a quantile
    of the mean under uniform Dirichlet weights (Gaffke's bound), by a Beta with the same moments.
    For two outcomes it is Clopper and Pearson's.
    """
    values = np.append(values, min(values.mean() - reach, -values.mean(), values.min()))
    low, span = values.min(), np.ptp(values)
    if not span:
        return float(low)
    scaled = (values - low) / span
    mean, variance = scaled.mean(), scaled.var() / (len(values) + 1)
    size = mean * (1 - mean) / variance - 1
    return float(low + span * scipy.special.betaincinv(mean * size, (1 - mean) * size, risk))


def interval(values: np.ndarray, reach: float) -> tuple[float, float]:
    """Returns the 95% interval of the mean."""
    return lower_bound(values, reach, 0.025), -lower_bound(-values, reach, 0.025)


def samples_needed(values: np.ndarray, reach: float) -> int:
    """Returns about how many values like these would prove their positive mean to be so."""
    return int(1.5 * (8 * reach / values.mean() + (3.4 * values.std() / values.mean()) ** 2)) + 1
