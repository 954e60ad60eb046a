"""Choosing a prior precision: the lowest whose held-out score ties with the best.

Held-out rows lie among the training rows, so they cannot measure the cost of a high precision
between and beyond those rows. They can only reject a precision that is too low.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from ..likelihoods.latent import Latent
from .scorer import ValidationScorer

# The candidate prior variances of a typical latent output. Its targets have a variance near 1.
_PRIOR_VARIANCES = (1e4, 1e3, 100, 10, 1, 0.1, 0.01)
# Scores tie within this many nats per row, divided by the square root of the held-out row count.
_NLL_TOLERANCE = 0.15
_SINGLE_MEMBER_NLL_TOLERANCE = 0.5
_MAX_NLL_TOLERANCE = 0.05


def make_precision_grid(typical_kernel: float) -> list[float]:
    """Return the candidates, given a typical output's variance under a precision of 1."""
    return [typical_kernel / variance for variance in _PRIOR_VARIANCES]


def choose_precision(
    score: Callable[[float], Tensor],
    grid: Sequence[float],
    n_rows: float,
    nll_tolerance: float = _NLL_TOLERANCE,
) -> float:
    """Choose from ``grid``, given each precision's mean log density on ``n_rows`` held-out rows."""
    if len(grid) == 1:
        return grid[0]
    scores = {precision: float(score(precision)) for precision in grid}
    tolerance = min(nll_tolerance / math.sqrt(n_rows), _MAX_NLL_TOLERANCE)
    threshold = max(scores.values()) - tolerance
    return min(precision for precision, value in scores.items() if value >= threshold)


def choose_prior_precision(
    scorer: ValidationScorer[Any],
    get_latent: Callable[[float], Latent],
    grid: Sequence[float],
    is_pretrained: bool,
) -> float:
    """Choose a posterior's precision, given the held-out rows' latent under each of ``grid``.

    A single member has no spread but its posterior's. It gets a larger tolerance, and its variance
    may replace part of the noise, unless it ``is_pretrained`` and so may have seen the rows.
    """
    scorers = [scorer]
    nll_tolerance = _NLL_TOLERANCE
    if len(scorer.member_weights) == 1 and not is_pretrained:
        variants = scorer.likelihood.list_lower_noise_variants()
        scorers += [replace(scorer, likelihood=variant) for variant in variants]
        nll_tolerance = _SINGLE_MEMBER_NLL_TOLERANCE

    def score_precision(precision: float) -> Tensor:
        latent = get_latent(precision)
        return max((candidate.score(latent) for candidate in scorers), key=float)

    return choose_precision(score_precision, grid, scorer.n_rows, nll_tolerance)
