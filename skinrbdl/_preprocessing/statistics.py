"""Weighted statistics shared by preprocessing and the core."""

from typing import Any, TypeVar

import numpy as np
from scipy.special import ndtri

#: A NumPy array or a torch tensor.
ArrayT = TypeVar("ArrayT", bound=Any)

# The quantile of the nonzero absolute deviations that measures a column's spread.
_SPREAD_QUANTILE = 0.8
# Deviations are winsorized at this multiple of the spread.
_WINSOR_LIMIT = 4
# As a fraction of the spread. Keeps the few nonzero values of a sparse column from being outliers.
_MIN_RELATIVE_SCALE = 1 / 3


def compute_quantiles(
    values: np.ndarray, weight: np.ndarray, levels: float | np.ndarray
) -> np.ndarray:
    """Return the weighted quantiles of ``values`` (n,), in the shape of ``levels``."""
    return np.asarray(np.quantile(values, levels, weights=weight, method="inverted_cdf"))


def compute_robust_scale(deviations: np.ndarray, weight: np.ndarray) -> float:
    """Return the winsorized root mean square of ``deviations`` (n,), or 0 if all are 0."""
    nonzero = deviations != 0
    if not nonzero.any():
        return 0.0
    magnitudes = np.abs(deviations[nonzero])
    spread = float(compute_quantiles(magnitudes, weight[nonzero], _SPREAD_QUANTILE))
    limit = _WINSOR_LIMIT * spread
    winsorized = np.clip(deviations, -limit, limit) / spread
    relative_scale = float(np.average(winsorized**2, weights=weight)) ** 0.5
    return spread * max(relative_scale, _MIN_RELATIVE_SCALE)


def compute_midrank_cdf(mass: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """Return P(V < v) + P(V = v) / 2, for the ``mass`` of each sorted value v along axis 0.

    An ``offset`` of -0.5 or 0.5 gives the CDF's left or right limit instead.
    """
    return np.asarray(mass.cumsum(0) + (offset - 0.5) * mass)


def compute_midrank_levels(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted mid-rank CDF P(V < v) + P(V = v) / 2 at each of ``values``, (n,)."""
    ranks = np.unique(values, return_inverse=True)[1]
    return compute_midrank_cdf(np.bincount(ranks, weight) / weight.sum())[ranks]


def compute_normal_scores(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile of each value's mid-rank level, shape (n,).

    Levels are clipped to [1 / 2m, 1 - 1 / 2m], where m counts the rows of nonzero ``weight``,
    so every score is finite.
    """
    min_level = 0.5 / np.count_nonzero(weight)
    levels = compute_midrank_levels(values, weight)
    return np.asarray(ndtri(levels.clip(min_level, 1 - min_level)))


def sample_systematically(weight: np.ndarray, size: int, offset: float = 0.5) -> np.ndarray:
    """Return (..., size) sorted indices into the last axis of ``weight``, (..., n).

    Each index occurs in proportion to its weight. ``offset``, in [0, 1], is the position of each
    draw within its stratum; a uniformly random one makes the sample unbiased.
    """
    cumulative = weight.cumsum(-1, dtype=np.float64).reshape(-1, weight.shape[-1])
    levels = (np.arange(size) + offset) / size
    indices = [np.searchsorted(row, row[-1] * levels) for row in cumulative]
    return np.reshape(indices, (*weight.shape[:-1], size))


def compute_effect_posterior(
    precision: ArrayT, weighted_sum: ArrayT, prior_precision: ArrayT | float
) -> tuple[ArrayT, ArrayT]:
    """Return the posterior mean and variance of one-way random effects with prior mean 0.

    For each level, ``precision`` is the sum of its rows' precisions, and ``weighted_sum`` the sum
    of their precisions times their residuals. The arguments are arrays or tensors, and broadcast.
    """
    variance = 1 / (precision + prior_precision)
    return weighted_sum * variance, variance
