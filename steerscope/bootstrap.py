"""Statistics with their sample size and confidence interval."""

import warnings
from collections.abc import Callable
from statistics import NormalDist
from typing import TypedDict

import numpy as np

RESAMPLE_COUNT = 1000
CONFIDENCE_QUANTILES = (0.025, 0.975)
Z = NormalDist().inv_cdf(CONFIDENCE_QUANTILES[1])


class Estimate(TypedDict):
    value: float
    low: float  # of the 95% interval
    high: float
    n: int


def estimate_statistic(statistic: Callable[[np.ndarray], float], groups: np.ndarray) -> Estimate:
    """Bootstrap `statistic(row_indices)`. `groups` has each row's group id.

    Whole groups are resampled, since images of one object are not independent.
    """
    group_rows = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    resamples = np.random.default_rng(0).integers(len(group_rows), size=(RESAMPLE_COUNT, len(group_rows)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        values = np.array([statistic(np.concatenate([group_rows[i] for i in ids])) for ids in resamples])
    low, high = np.quantile(values[np.isfinite(values)], CONFIDENCE_QUANTILES)  # a resample may lack a class
    value = statistic(np.arange(len(groups)))
    return Estimate(value=float(value), low=float(low), high=float(high), n=len(groups))


def estimate_mean(values: np.ndarray, groups: np.ndarray) -> Estimate:
    return estimate_statistic(lambda rows: values[rows].mean(), groups)


def estimate_independent_mean(values: np.ndarray) -> Estimate:
    """`estimate_mean` where each value is its own group. One value has no interval."""
    count = len(values)
    means = np.random.default_rng(0).choice(values, (RESAMPLE_COUNT, count)).mean(1)
    low, high = np.quantile(means, CONFIDENCE_QUANTILES) if count > 1 else (np.nan, np.nan)
    return Estimate(value=float(values.mean()), low=float(low), high=float(high), n=count)


def estimate_rate(outcomes: np.ndarray) -> Estimate:
    """Wilson's interval. A bootstrap would claim certainty when all `outcomes` are 0, or all are 1."""
    count, rate = len(outcomes), float(outcomes.mean())
    center = (rate * count + Z**2 / 2) / (count + Z**2)
    radius = Z * (rate * (1 - rate) * count + Z**2 / 4) ** 0.5 / (count + Z**2)
    low, high = center - radius if rate > 0 else 0.0, center + radius if rate < 1 else 1.0
    return Estimate(value=rate, low=low, high=high, n=count)


def estimate_rate_change(differences: np.ndarray) -> Estimate:
    """For paired `differences` of -1, 0 or 1, the interval of Agresti and Min (2005)."""
    count, change = len(differences) + 2, float(differences.mean())
    gains, losses = (int((differences == sign).sum()) + 0.5 for sign in (1, -1))
    center, radius = (
        (gains - losses) / count,
        Z * (gains + losses - (gains - losses) ** 2 / count) ** 0.5 / count,
    )
    low, high = max(-1.0, min(change, center - radius)), min(1.0, max(change, center + radius))
    return Estimate(value=change, low=low, high=high, n=len(differences))
