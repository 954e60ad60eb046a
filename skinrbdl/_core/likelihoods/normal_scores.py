"""Candidate transforms of a target, from the identity to its normal scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.stats import norm

from ..._preprocessing.statistics import compute_midrank_cdf
from ..._preprocessing.support import Support
from .transform import Transform

_MAX_KNOTS = 24
# Fewer equal targets than this are no evidence of a constant, and only their magnitude indicates
# their unit. They may be near zero by chance, so the scale is ten times that magnitude.
_MIN_CONSTANT_ROWS = 4
# The most extreme rows on each side may be errors, so they determine no slope.
_MAX_OUTLIER_ROWS = 2
# In standard errors of the normal scores.
_KNOT_TOLERANCE = 0.75
# The least length of any segment, in normal scores.
_MIN_SEGMENT_LENGTH = 1e-3
# The least length of an outermost segment, in normal scores.
_MIN_OUTER_LENGTH = 0.5
# How far the majority's slope continues into an empty gap, in normal scores.
_GAP_MARGIN = 1.0


@dataclass(frozen=True)
class NormalScores:
    """A piecewise-linear fit to a target's quantiles against those of a standard normal.

    Attributes
    ----------
    values, scores : (K,) the knots.
    levels : (K,) the fraction of the rows below each knot.
    majority_range : the limits beyond which an empty gap separates a minority of the rows.
    """

    support: Support
    values: np.ndarray
    scores: np.ndarray
    levels: np.ndarray
    majority_range: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, support: Support) -> Self:
        values, levels, is_required = _compute_cdf_points(y, weight, support)
        scores = norm.ppf(levels)
        if len(values) == 0:
            return cls._fit_line(y, support, float(np.median(y)), 0.0)
        if values[0] == values[-1]:
            return cls._fit_line(y, support, values[0], scores[0])
        effective_rows = weight.sum() ** 2 / np.square(weight).sum()
        standard_error = np.sqrt(levels * (1 - levels) / effective_rows) / norm.pdf(scores)
        is_gap = _find_gaps(values, levels, support.step)
        is_required = is_required | np.r_[is_gap, False] | np.r_[False, is_gap]
        is_knot = _select_knots(values, scores, standard_error, is_required)
        values = values[is_knot]
        levels = levels[is_knot]
        is_gap = is_gap[is_knot[:-1]]
        scores = scores[0] + np.r_[0, np.diff(scores[is_knot]).clip(_MIN_SEGMENT_LENGTH).cumsum()]
        midpoints = (values[1:] + values[:-1]) / 2
        is_above_median = levels[1:] + levels[:-1] > 1
        majority_range = (
            float(midpoints[is_gap & ~is_above_median].max(initial=-np.inf)),
            float(midpoints[is_gap & is_above_median].min(initial=np.inf)),
        )
        for gap in np.flatnonzero(is_gap)[::-1]:
            values, scores, levels = _insert_gap_margin(values, scores, levels, gap)
        return cls(support, values, scores, levels, majority_range)

    @classmethod
    def _fit_line(cls, y: np.ndarray, support: Support, value: float, score: float) -> Self:
        """Handle targets too few to give a slope, by taking their range as two stds."""
        slope = float(np.ptp(y)) / 2 or support.step
        if not slope and len(y) < _MIN_CONSTANT_ROWS:
            slope = 10 * abs(value)
        slope = slope or 1.0
        width = max(slope, 1e-6 * abs(value))
        scores = np.array([score, score + width / slope])
        return cls(support, np.array([value, value + width]), scores, norm.cdf(scores.clip(-8, 8)))

    def create_transform(self, strength: float, device: torch.device) -> Transform:
        """Raise the slope of the normal scores to the power ``strength``: 0 gives a line.

        For a log-normal target these are the Box-Cox transforms.
        """
        widths = np.diff(self.values)
        lengths = np.diff(self.scores)
        is_sloped = widths > 0
        warped = widths[is_sloped] ** (1 - strength) * lengths[is_sloped] ** strength
        # Weight the segments by their rows, so that most rows keep the scale of the normal scores.
        mass = np.diff(self.levels)[is_sloped]
        lengths[is_sloped] = warped / np.average(warped / lengths[is_sloped], weights=mass + 1e-12)
        latents = np.r_[0, lengths.cumsum()]
        offsets = norm.ppf(self.levels) - latents
        latents += np.average(offsets, weights=np.gradient(self.levels) + 1e-12)
        # The outermost segments extend to infinity, so they must not be flat.
        values = self.values
        slope = widths.sum() / lengths[is_sloped].sum()
        if not is_sloped[0]:
            latents = np.r_[latents[0] - 1, latents]
            values = np.r_[values[0] - slope, values]
        if not is_sloped[-1]:
            latents = np.r_[latents, latents[-1] + 1]
            values = np.r_[values, values[-1] + slope]
        knots = torch.tensor(latents, device=device), torch.tensor(values, device=device)
        return Transform(*knots, *self.support[:4])


def count_outlier_rows(n_rows: int) -> int:
    """Return how many of the most extreme rows on each side may be errors."""
    return min(_MAX_OUTLIER_ROWS, n_rows // 10)


def _compute_cdf_points(
    y: np.ndarray, weight: np.ndarray, support: Support
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values and levels of points on the CDF, and which of them must be knots.

    A step or a point mass gives a point at each edge of its interval, and any other value gives
    one at its mid-rank.
    """
    distinct, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    mass = np.bincount(index, weight) / weight.sum()
    is_atom = np.isin(distinct, support.atoms)
    is_interval = is_atom | ((support.step > 0) & (counts > 1))
    sides = np.array([-0.5, 0.5]) * is_interval[:, None]
    values = distinct[:, None] + sides * support.step
    levels = compute_midrank_cdf(mass[:, None], sides)
    rows_below = compute_midrank_cdf(counts[:, None], sides)
    n_outliers = count_outlier_rows(len(y))
    is_inner = (n_outliers < rows_below) & (rows_below < len(y) - n_outliers)
    is_inner &= (levels > 0) & (levels < 1)
    values = values[is_inner]
    levels = levels[is_inner]
    is_required = np.c_[is_atom, is_atom][is_inner]
    differs = (np.diff(values) > support.step / 4) | (np.diff(levels) > 1e-12)
    is_new = np.r_[True, differs][: len(values)]
    return values[is_new], levels[is_new], np.bincount(is_new.cumsum() - 1, is_required) > 0


def _find_gaps(values: np.ndarray, levels: np.ndarray, step: float) -> np.ndarray:
    """Mark each interval between neighbors that is wider than the range of the rows' majority."""
    is_above_median = levels[1:] + levels[:-1] > 1
    majority_width = np.where(is_above_median, values[:-1] - values[0], values[-1] - values[1:])
    return np.asarray((np.diff(values) > majority_width) & (majority_width > 1.5 * step))


def _insert_gap_margin(
    values: np.ndarray, scores: np.ndarray, levels: np.ndarray, gap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Continue the majority's slope into the gap after knot ``gap``.

    Normal scores close a gap, so without a margin the least latent error would cross it.
    """
    is_majority_below = levels[gap] + levels[gap + 1] > 1
    edge = gap if is_majority_below else gap + 1
    outermost = 0 if is_majority_below else -1
    slope = (values[edge] - values[outermost]) / (scores[edge] - scores[outermost])
    margin = min(slope * _GAP_MARGIN, (values[gap + 1] - values[gap]) / 2)
    score = scores[edge] + _GAP_MARGIN * is_majority_below
    return (
        np.insert(values, gap + 1, values[edge] + (margin if is_majority_below else -margin)),
        np.r_[scores[: gap + 1], score, scores[gap + 1 :] + _GAP_MARGIN],
        np.insert(levels, gap + 1, levels[edge]),
    )


def _select_knots(
    values: np.ndarray, scores: np.ndarray, standard_error: np.ndarray, is_required: np.ndarray
) -> np.ndarray:
    """Add the worst-fitted point as a knot, until all are within their sampling error."""
    is_knot = is_required.copy()
    is_knot[[0, -1]] = True
    # An outermost segment extends to infinity, so it must be long, unless it ends at a bound.
    is_candidate = is_required[0] | (scores > scores[0] + _MIN_OUTER_LENGTH)
    is_candidate &= is_required[-1] | (scores < scores[-1] - _MIN_OUTER_LENGTH)
    while is_knot.sum() < _MAX_KNOTS:
        fitted = np.interp(values, values[is_knot], scores[is_knot])
        errors = np.abs(fitted - scores) / standard_error * (is_candidate & ~is_knot)
        if errors.max() < _KNOT_TOLERANCE:
            break
        is_knot[errors.argmax()] = True
    return is_knot
