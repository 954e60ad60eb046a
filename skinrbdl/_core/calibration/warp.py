"""Choosing how much to warp each target, by the leave-one-out errors of a ridge regression."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._preprocessing.linear_model import RidgeRegression
from ..likelihoods.normal_scores import NormalScores
from ..likelihoods.transform import Transform, impute_censored_latents
from ..training.objectives import fit_noise_level
from ..training.split import Rows
from ..utils.generator import TensorGenerator

_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MAX_ROWS = 2000
_N_FEATURES = 128
# The candidate ridge penalties, in units of the mean row weight.
_PENALTIES = [10.0**power for power in range(-6, 5)]
# The rows are binned by their prediction, and each bin has its own noise level.
_MIN_BIN_ROWS = 40
_MAX_BINS = 8
# The nats per row that a stronger warp must gain on a target that the inputs do not explain.
_MIN_GAIN = 0.001


class Warp(NamedTuple):
    """A target's transform.

    Attributes
    ----------
    contamination : if a gap separates some targets from the majority, the fraction of that
        indicator's variance which the inputs do not explain; otherwise 0.
    """

    transform: Transform
    contamination: float = 0.0


def choose_warps(fits: list[NormalScores], rows: Rows, random: TensorGenerator) -> list[Warp]:
    """Return each target's least warped transform that ties with its best.

    Training the networks for each strength would cost several fits, so a ridge regression on
    random features is their surrogate.
    """
    index = random.draw_permutation(len(rows.X))[:_MAX_ROWS]
    features = _compute_random_features(rows.X[index].flatten(1).double(), random)
    weight = rows.weight[index] / rows.weight[index].sum()
    ridge = RidgeRegression(features, weight, weight.new_tensor(_PENALTIES) / len(weight), torch)
    return [
        Warp(_choose_transform(fit, y, ridge, len(rows.X)), _estimate_contamination(fit, y, ridge))
        for fit, y in zip(fits, rows.y[index].T, strict=True)
    ]


def _estimate_contamination(fit: NormalScores, y: Tensor, ridge: RidgeRegression) -> float:
    is_minority = (y != y.clamp(*fit.majority_range)).double()
    unexplained = _compute_held_out_errors(ridge, is_minority).var(correction=0)
    return float((unexplained / is_minority.var(correction=0)).nan_to_num(0, 0).clamp(max=1))


def _choose_transform(
    fit: NormalScores, y: Tensor, ridge: RidgeRegression, n_rows: int
) -> Transform:
    candidates = [fit.create_transform(strength, y.device) for strength in _STRENGTHS]
    scores = impute_censored_latents(candidates[-1].compute_preimage(y))
    predicted = scores - _compute_held_out_errors(ridge, scores)
    # All candidates share one predicted median, and get a noise level in each bin of it. The
    # networks can learn both under any warp, so only the shape of the noise is compared.
    n_bins = max(min(len(y) // _MIN_BIN_ROWS, _MAX_BINS), 1)
    bins = predicted.argsort(stable=True)[: len(y) // n_bins * n_bins].view(n_bins, -1)
    median, _ = candidates[-1].interpolate_knots(predicted[bins])
    y = y[bins]
    weight = ridge.weight[bins]
    errors = [transform.compute_preimage(y) - transform.inverse(median) for transform in candidates]
    losses, _ = fit_noise_level(torch.stack(errors, 1), weight / weight.sum(1, keepdim=True))
    losses -= torch.stack([transform.log_jacobian(y) for transform in candidates])
    # The knots were fitted to these rows, so they are penalized as parameters.
    losses = losses.flatten(1) + losses.new_tensor(_STRENGTHS)[:, None] * len(fit.values) / n_rows
    losses = (losses @ (weight.flatten() / weight.sum())).nan_to_num(torch.inf)
    # If little variance is unexplained, the errors are the surrogate's bias and not noise.
    signal_ratio = scores.var(correction=0) / (scores - predicted).var(correction=0)
    is_tied = losses <= losses.min() + _MIN_GAIN * signal_ratio**3
    return candidates[int(is_tied.int().argmax())]


def _compute_random_features(X: Tensor, random: TensorGenerator) -> Tensor:
    """Return the columns of ``X``, projected if they are many, and random tanh units of them."""
    n_columns = X.shape[1]
    projection = random.draw_normal(n_columns, _N_FEATURES, dtype=X.dtype) / n_columns**0.5
    X = X - X.mean(0)
    projected = X @ projection
    units = (projected + random.draw_normal(_N_FEATURES, dtype=X.dtype)).tanh()
    linear = X if n_columns <= 2 * _N_FEATURES else projected
    return torch.cat([linear, units * (n_columns / _N_FEATURES) ** 0.5], 1)


def _compute_held_out_errors(ridge: RidgeRegression, z: Tensor) -> Tensor:
    """Return the leave-one-out residuals of ``z``, (n,), at the penalty of least absolute error."""
    errors = ridge.compute_leave_one_out_residuals(z)
    return errors[:, (ridge.weight @ errors.abs()).argmin()]
