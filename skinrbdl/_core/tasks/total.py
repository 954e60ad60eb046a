"""Adjusting a regressor's noise until its predictions add up to its targets.

The likelihood is robust, so it down-weights the few large values that dominate a total.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..calibration.scorer import Validation
from ..likelihoods.distributions.transformed import TransformedMixture
from ..likelihoods.latent import Latent
from ..likelihoods.normal_scores import count_outlier_rows
from ..likelihoods.predictive import build_predictive
from ..likelihoods.regression import TransformedT
from ..model import Model
from ..training.split import Rows, sample_by_weight
from ..utils.memory import iter_slices

# As a fraction of the targets' absolute sum.
_TOTAL_TOLERANCE = 0.005
_PILOT_ROWS = 128
_MAX_ROWS = 16_384
# A target is clipped to this many stds around its prediction.
_MAX_ERROR_STDS = 30
# On the latent scale, where the targets have a std of about 1.
_MAX_LATENT_MEAN = 10
_MAX_SECANT_STEPS = 12
# An extreme target is excluded if it exceeds the others by this multiple of their range.
_OUTLIER_RANGES = 2

# Maps an amount for each target, (T, 1), to the adjusted likelihood.
Adjustment = Callable[[Tensor], TransformedT]


@dataclass(frozen=True)
class _Subsample:
    """A weighted sample of the training rows.

    Attributes
    ----------
    weight : (n,), with a sum of 1.
    is_included : (T, n), False for outliers.
    mean, y : (T, n) the model's means before any adjustment, and the targets.
    """

    model: Model[Any, TransformedT]
    latent: Latent
    weight: Tensor
    is_included: Tensor
    mean: Tensor
    y: Tensor

    @classmethod
    def from_rows(
        cls,
        model: Model[Any, TransformedT],
        rows: Rows,
        size: int,
        limits: Tensor,
        use_outputs: bool,
    ) -> Self:
        index, weight = _sample_stratified(rows.y[:, 0], rows.weight, size)
        X = rows.X[index]
        y = rows.y[index].T
        latent = model.posterior.predict_in_chunks(X.expand(len(model.member_weights), *X.shape))
        summary = _summarize_predictive(model, model.likelihood, latent, _compute_mean_and_range)
        mean, latent_mean, low, high = summary
        # Exclude a row if its target is an outlier, or if its inputs make its mean one.
        has_outlier_mean = (mean != mean.clamp(*limits)) & (latent_mean.abs() > _MAX_LATENT_MEAN)
        is_included = (y == y.clamp(*limits)) & ~has_outlier_mean
        if use_outputs:
            pairs = zip(model.likelihood.transforms, latent.outputs.mean((0, 1)), strict=True)
            y = torch.stack([g.interpolate_knots(z)[0].clamp(g.low, g.high) for g, z in pairs])
        y = torch.where(is_included, y.clamp(low, high), 0)
        return cls(model, latent, weight, is_included, mean * is_included, y)

    def select_pilot_rows(self) -> Self:
        """Return a small subsample with the same bias, for comparing adjustments."""
        index, weight = _sample_stratified(self.mean[0], self.weight, _PILOT_ROWS)
        mean = self.mean[:, index]
        return replace(
            self,
            latent=self.latent.select_rows(index),
            weight=weight,
            is_included=self.is_included[:, index],
            mean=mean,
            y=mean - self.compute_bias()[:, None],
        )

    def compute_bias(self, likelihood: TransformedT | None = None) -> Tensor:
        """Return the mean prediction less the mean target, (T,), under an adjusted likelihood."""
        mean = self.mean
        if likelihood is not None:
            mean = _summarize_predictive(
                self.model, likelihood, self.latent, TransformedMixture.mean
            )
        return (mean * self.is_included - self.y) @ self.weight

    def solve_amount(
        self, adjust: Adjustment, step: Tensor, tolerance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Find the amount of zero bias by the secant method. Return it, and the remaining bias."""
        amount = torch.zeros_like(step)
        bias = self.compute_bias()
        for _ in range(_MAX_SECANT_STEPS):
            if (bias.abs() <= tolerance).all():
                break
            step = step * (bias.abs() > tolerance)
            amount = amount + step
            previous_bias = bias
            bias = self.compute_bias(adjust(amount[:, None]))
            step = (step * bias / (previous_bias - bias)).nan_to_num().clamp(-1, 1)
        return amount, bias


def match_total(
    model: Model[Any, TransformedT],
    rows: Rows,
    validation: Validation[TransformedT] | None,
    use_outputs: bool = False,
) -> TransformedT:
    """Return a likelihood under which the model's means on ``rows`` add up to their targets.

    Of the adjustments that achieve this, the one with the best held-out score is applied. With
    ``use_outputs``, the latent outputs in the user's units replace the targets, so that only the
    effect of bounds and steps is removed.
    """
    ranges = list(map(_compute_inlier_range, rows.y.T.numpy(force=True)))
    limits = rows.y.new_tensor(ranges).T[..., None]
    sample = _Subsample.from_rows(model, rows, _PILOT_ROWS, limits, use_outputs)
    errors = (sample.mean - sample.y) / (sample.y.abs() @ sample.weight)[:, None]
    # The sample size at which the total's standard error equals the tolerance.
    size = float(((errors / _TOTAL_TOLERANCE).square() @ sample.weight).nan_to_num().max())
    if min(size, len(rows.X)) > _PILOT_ROWS:
        sample = _Subsample.from_rows(model, rows, int(min(size, _MAX_ROWS)), limits, use_outputs)
    tolerance = _TOTAL_TOLERANCE * sample.y.abs() @ sample.weight
    bias = sample.compute_bias()
    if (bias.abs() <= tolerance).all():
        return model.likelihood

    pilot = sample.select_pilot_rows()
    rmse = ((sample.mean - sample.y).square() @ sample.weight).sqrt()
    first_step = -(bias / rmse).nan_to_num()

    def evaluate_adjustment(adjust: Adjustment) -> tuple[float, float, Adjustment, Tensor]:
        """Return minus the bias that remains beyond the tolerance, then the held-out score."""
        amount, remaining = pilot.solve_amount(adjust, first_step, tolerance / 2)
        violation = float(((remaining.abs() - tolerance).relu() / rmse).nan_to_num().sum())
        score = 0.0
        if validation is not None:
            scorer = replace(validation.scorer, likelihood=adjust(amount[:, None]))
            score = float(scorer.score(validation.latent))
        return -violation, score, adjust, amount

    results = map(evaluate_adjustment, _list_adjustments(pilot))
    *_, adjust, amount = max(results, key=lambda result: result[:2])
    amount, remaining = sample.solve_amount(adjust, amount, tolerance)
    return adjust(torch.where(remaining.abs() < bias.abs(), amount, 0)[:, None])


def _list_adjustments(sample: _Subsample) -> list[Adjustment]:
    """List the ways to raise the total, each in units of about one noise std."""
    likelihood = sample.model.likelihood
    row_std = build_predictive(sample.latent, likelihood, sample.model.member_weights).base.std
    std = (row_std.square() @ sample.weight).sqrt()[:, None]
    adjustments: list[Adjustment] = [
        lambda amount: likelihood.offset_parameters(bias=amount),
        lambda amount: likelihood.offset_parameters(offset=amount * std),
        lambda amount: likelihood.offset_parameters(tilt=amount / std),
    ]
    if likelihood.mean_depends_on_variance:
        adjustments.append(likelihood.scale_noise_variance)
    if likelihood.n_components > 1:
        adjustments.append(
            lambda amount: likelihood.offset_parameters(logit=torch.stack([0 * amount, amount]))
        )
    return adjustments


def _compute_inlier_range(y: np.ndarray) -> tuple[float, float]:
    """Return the limits beyond which one of the most extreme targets is treated as an error.

    Long tails widen them, by the ratio of the other targets' range to their central range.
    """
    # Among few distinct values, such as a handful of claims, none is an outlier.
    n_outliers = count_outlier_rows(len(np.unique(y)) // 3)
    inliers = np.unique(np.sort(y)[n_outliers : len(y) - n_outliers])
    full_range = inliers[-1] - inliers[0]
    central_range = np.ptp(np.quantile(inliers, (0.1, 0.9)))
    margin = (
        _OUTLIER_RANGES * full_range * (full_range / central_range) if central_range else np.inf
    )
    return float(inliers[0] - margin), float(inliers[-1] + margin)


def _sample_stratified(key: Tensor, weight: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return up to ``size`` row indices, stratified by ``key``, and weights with a sum of 1."""
    order = key.argsort(stable=True)
    if len(key) <= size:
        return order, weight[order] / weight.sum()
    return order[sample_by_weight(weight[order], size)], weight.new_full((size,), 1 / size)


def _summarize_predictive(
    model: Model[Any, TransformedT],
    likelihood: TransformedT,
    latent: Latent,
    summarize: Callable[[TransformedMixture], Tensor],
) -> Tensor:
    summaries = [
        summarize(build_predictive(latent.select_rows(rows), likelihood, model.member_weights))
        for rows in iter_slices(latent.outputs.shape[-1], model.chunk_rows)
    ]
    return torch.cat(summaries, -1)


def _compute_mean_and_range(predictive: TransformedMixture) -> Tensor:
    """Return the mean, the latent mean, and the range that targets are clipped to: (4, T, n)."""
    latent_mean = predictive.base.mean
    margin = _MAX_ERROR_STDS * predictive.base.std
    low = predictive.transform_latents(latent_mean - margin)
    high = predictive.transform_latents(latent_mean + margin)
    return torch.stack([predictive.mean(), latent_mean, low, high])
