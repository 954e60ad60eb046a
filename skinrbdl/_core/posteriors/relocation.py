"""Moving inducing points to new rows that they do not cover."""

import torch
from torch import Tensor

from ..utils.cusum import CUSUM_THRESHOLD, update_cusum
from ..utils.generator import TensorGenerator
from ..utils.linalg import fill_upper_triangle
from .inducing import choose_points
from .sfr import SFRPosterior

# A row is uncovered if its residual variance exceeds this quantile of the points' leave-one-out
# residual variances, and also this multiple of its noise variance. A move loses some information.
_COVERED_QUANTILE = 0.9
_NOISE_MULTIPLE = 2.0
_ROWS_PER_MOVED_POINT = 4
_MAX_MOVED_FRACTION = 0.25


def move_inducing_points(
    posterior: SFRPosterior,
    X: Tensor,
    residual_variance: Tensor,
    beta: Tensor,
    cusum: float,
    random: TensorGenerator,
) -> tuple[SFRPosterior, float]:
    """Move points to the uncovered rows of ``X``, once their ``cusum`` exceeds its threshold.

    ``residual_variance`` and the precision ``beta`` of the rows are (M, C, n). Return the
    posterior and the updated CUSUM statistic.
    """
    whitener = posterior.features.whitener
    # A point's leave-one-out residual variance is the reciprocal of its diagonal entry in K_zz⁻¹.
    inverse_diagonal = whitener.square().sum(2)
    threshold = inverse_diagonal.reciprocal().mean((0, 1)).quantile(_COVERED_QUANTILE)
    noise_ratio = (residual_variance * beta).mean((0, 1)) / posterior.prior_precision
    is_uncovered = (residual_variance.mean((0, 1)) > threshold) & (noise_ratio > _NOISE_MULTIPLE)
    cusum = update_cusum(cusum, is_uncovered)
    if cusum <= CUSUM_THRESHOLD:
        return posterior, cusum

    points = posterior.points
    uncovered = X[is_uncovered].to(points.dtype)
    count = max(len(uncovered) // _ROWS_PER_MOVED_POINT, CUSUM_THRESHOLD)
    count = min(count, round(_MAX_MOVED_FRACTION * len(points)))
    # The information of the earlier rows along the direction that only each point spans.
    gram = fill_upper_triangle(posterior.gram)
    information = (whitener * (gram @ whitener)).sum(2) / inverse_diagonal
    importance = (information / posterior.mean_precision).relu().log1p().sum((0, 1))
    # Each of two neighbors is redundant given the other, so only half the points are candidates.
    candidates = random.draw_permutation(len(points))[: len(points) // 2]
    replaced = candidates[importance[candidates].argsort(stable=True)[:count]]
    if len(replaced):
        new_points = choose_points(uncovered, len(replaced), random, perturbed_fraction=0)
        posterior = posterior.replace_points(torch.index_copy(points, 0, replaced, new_points))
    return posterior, 0.0
