"""The regression task: each target's transform, and the noise around its latent value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._preprocessing.statistics import compute_normal_scores
from ..._preprocessing.support import Support, infer_support
from ..calibration.mixture import initialize_mixture
from ..calibration.optimization import fit_calibration
from ..calibration.scorer import Validation, ValidationScorer
from ..calibration.warp import Warp, choose_warps
from ..likelihoods.distributions.student_t import StudentT
from ..likelihoods.latent import Latent
from ..likelihoods.normal_scores import NormalScores
from ..likelihoods.predictive import compute_ensemble_inflation
from ..likelihoods.regression import GAUSSIAN_DF, PARAMETERS, TransformedT
from ..likelihoods.transform import impute_censored_latents, split_bounds
from ..model import Model
from ..training.objectives import Objective, StudentTLoss, fit_noise_level
from ..training.split import Rows
from ..utils.generator import TensorGenerator
from .base import Task
from .total import match_total

# The prior std of each noise parameter.
_PRIOR_STD = {
    "level": 1.5,
    "power": 1.0,
    "floor": 2.0,
    "ceiling": 1.5,
    "tail": 1.5,
    "skew": 0.3,
    "bias": 0.2,
}
# The prior std of each parameter that a second component adds.
_MIXTURE_PRIOR_STD = {
    "offset": 0.5,
    "offset_by_mean": 1.0,
    "logit": 1.0,
    "logit_by_mean": 1.0,
    "logit_by_noise": 1.0,
}
# The prior std of the gain on f, per unit of noise variance.
_GAIN_STD = 0.5
# A noise variance of 1, equal to the targets' variance. Very few rows leave it there.
_INITIAL_PARAMETERS = {
    "level": math.log(0.7),
    "floor": math.log(0.3),
    "ceiling": 4.0,
    "tail": 1.5,
}
# The prior mean of ``power``. Without held-out rows it stays 0, and the noise is constant.
_INITIAL_POWER = 0.7
_MIN_DF = 2.5
_MAX_SKEW = 0.9
_TRAINING_DF = 15.0
# The degrees of freedom in training at a ``Warp.contamination`` of 1.
_CONTAMINATED_DF = 0.5
_VARIANCE_LIMIT = 1.0
# Early stopping and calibration use about this many degrees of freedom of the held-out rows.
_CALIBRATION_DF = 4


@dataclass(frozen=True)
class Regression(Task[TransformedT]):
    """The settings of a regressor's likelihood.

    Attributes
    ----------
    ranges, steps : each target's bounds and discretization step, or None to infer them.
    is_flexible : whether to allow a warp and a second component, with which the noise depends on
        the mean.
    """

    ranges: Sequence[list[float] | None]
    steps: Sequence[float | None]
    is_heteroscedastic: bool
    is_gaussian: bool
    is_flexible: bool

    learning_rate = 0.016
    steps_per_sqrt_row = 30
    hidden_sizes = (32, 32, 32, 32)
    stopping_tolerance = 0.06

    def create_likelihood(
        self, rows: Rows, n_members: int, random: TensorGenerator
    ) -> tuple[TransformedT, Objective]:
        weight = rows.weight.numpy(force=True)
        fits = [
            NormalScores.fit(y, weight, self._infer_support(y, target))
            for target, y in enumerate(rows.y.numpy(force=True).T)
        ]
        if self.is_flexible:
            warps = choose_warps(fits, rows, random)
        else:
            warps = [Warp(fit.create_transform(0, random.device)) for fit in fits]
        n_targets = len(fits)
        df = GAUSSIAN_DF if self.is_gaussian else _TRAINING_DF
        likelihood = TransformedT(
            n_latent=n_targets,
            calibration=rows.y.new_zeros(n_members, len(PARAMETERS), 1, n_targets, 1),
            transforms=tuple(warp.transform for warp in warps),
            is_heteroscedastic=self.is_heteroscedastic,
            log_variance_center=rows.y.new_zeros(n_members, n_targets, 1),
            min_df=GAUSSIAN_DF if self.is_gaussian else _MIN_DF,
            max_skew=0.0 if self.is_gaussian else _MAX_SKEW,
            robust_df=df,
            ensemble_inflation=compute_ensemble_inflation(n_members),
        )
        if likelihood.mean_depends_on_variance:
            likelihood = replace(likelihood, variance_limit=_VARIANCE_LIMIT)
        # A contaminated target is trained with heavier tails, and without β-NLL weights.
        contamination = rows.y.new_tensor([[warp.contamination] for warp in warps])
        target_df = (_CONTAMINATED_DF / contamination.square()).clamp(max=df)
        loss = StudentTLoss(n_targets, StudentT(target_df, torch.float32), 1 - contamination)
        return likelihood.offset_parameters(**_INITIAL_PARAMETERS), loss

    def calibrate_outputs(
        self, scorer: ValidationScorer[TransformedT], outputs: Tensor, random: TensorGenerator
    ) -> ValidationScorer[TransformedT]:
        """Start from the residuals' scale, and add a second component if the BIC favors it."""
        held_out = scorer.held_out
        center = scorer.likelihood.get_log_variance(outputs).mean(2, keepdim=True)
        likelihood = replace(scorer.likelihood, log_variance_center=center)
        likelihood = likelihood.offset_parameters(power=_INITIAL_POWER)
        n_targets = likelihood.n_latent
        bounds = split_bounds(held_out.y, n_targets).transpose(1, 2).flatten(2)
        f = outputs[:, :n_targets].transpose(0, 1).flatten(1)
        _, level = fit_noise_level(bounds - f, held_out.weight.flatten() / held_out.weight.sum())
        latent = Latent(outputs[:, None])
        best = replace(scorer, likelihood=likelihood.scale_noise_variance(level))
        best = self.calibrate_latent(best, latent)
        n_parameters = len(_PRIOR_STD) + len(_MIXTURE_PRIOR_STD)
        if not self.is_flexible or scorer.n_rows <= n_parameters:
            return best
        bic_penalty = n_targets * n_parameters * math.log(scorer.n_rows) / (2 * scorer.n_rows)
        threshold = best.score(latent) + bic_penalty
        pair = replace(likelihood, calibration=likelihood.calibration.repeat(1, 1, 2, 1, 1))
        candidates = initialize_mixture(impute_censored_latents(bounds), f, random.create_child())
        for weight, offset, gain, variance in candidates:
            initial = pair.scale_noise_variance(variance.log()).offset_parameters(
                logit=weight.log(), offset=offset, offset_by_mean=gain - 1
            )
            mixture = self.calibrate_latent(replace(scorer, likelihood=initial), latent)
            score = mixture.score(latent)
            if score > threshold:
                best = mixture
                threshold = score
        return best

    def calibrate_latent(
        self, scorer: ValidationScorer[TransformedT], latent: Latent
    ) -> ValidationScorer[TransformedT]:
        prior_std = self._get_prior_std(scorer.likelihood)
        scorer = fit_calibration(scorer, latent, [prior_std.get(name, 0.0) for name in PARAMETERS])
        n_effective_members = float(1 / scorer.member_weights.square().sum())
        inflation = compute_ensemble_inflation(n_effective_members)
        return replace(scorer, likelihood=replace(scorer.likelihood, ensemble_inflation=inflation))

    def finalize_likelihood(
        self,
        model: Model[Any, TransformedT],
        rows: Rows,
        validation: Validation[TransformedT] | None,
        n_calibration_rows: float,
    ) -> TransformedT:
        noise_df = max(n_calibration_rows - _CALIBRATION_DF, _MIN_DF)
        likelihood = replace(model.likelihood, n_effective_rows=noise_df)
        if validation and likelihood.n_latent > 1:
            correlation = _estimate_noise_correlation(*validation)
            likelihood = replace(likelihood, noise_correlation=correlation)
        model = replace(model, likelihood=likelihood)
        return match_total(model, rows, validation, use_outputs=self.is_pretrained)

    def _infer_support(self, y: np.ndarray, target: int) -> Support:
        return infer_support(y, self.ranges[target], self.steps[target])

    def _get_prior_std(self, likelihood: TransformedT) -> dict[str, float]:
        prior_std = _PRIOR_STD | ({"bias": 0.0} if self.is_gaussian else {})
        if likelihood.n_components > 1:
            return prior_std | _MIXTURE_PRIOR_STD
        # A gain below 1 shrinks overfitted outputs. Noisier targets allow more overfitting.
        return prior_std | {"offset_by_mean": _GAIN_STD * min(likelihood.typical_variance, 1)}


class PretrainedRegression(Regression):
    """Keeps the outputs of a frozen module, which are in the user's units, as the mean."""

    is_pretrained = True

    def get_output_scaling(self, likelihood: TransformedT) -> tuple[Tensor, Tensor]:
        shift, scale = super().get_output_scaling(likelihood)
        for target, transform in enumerate(likelihood.transforms):
            shift[target], scale[target] = transform.interpolate_knots(shift[target])
        return shift, scale

    def _infer_support(self, y: np.ndarray, target: int) -> Support:
        """Omit point masses: they add flat segments, and the module needs a linear transform."""
        return super()._infer_support(y, target)._replace(atoms=())

    def _get_prior_std(self, likelihood: TransformedT) -> dict[str, float]:
        return _PRIOR_STD | {"bias": 0.0}


def _estimate_noise_correlation(scorer: ValidationScorer[TransformedT], latent: Latent) -> Tensor:
    """Return the correlation of the held-out errors' normal scores, shrunk by T pseudo-rows."""
    n_targets = scorer.likelihood.n_latent
    points = impute_censored_latents(split_bounds(scorer.held_out.y, n_targets))
    errors = (points - latent.outputs[:, 0, :n_targets])[scorer.split.fold_members].mean(1)
    by_target = errors.transpose(0, 1).flatten(1).numpy(force=True)
    weight = scorer.row_weights.numpy(force=True)
    scores = np.stack([compute_normal_scores(row, weight) for row in by_target])
    covariance = np.cov(scores, aweights=weight, ddof=0)
    covariance += np.eye(n_targets) * n_targets / scorer.n_rows
    scale = covariance.diagonal() ** -0.5
    return scorer.row_weights.new_tensor(covariance * scale * scale[:, None])
