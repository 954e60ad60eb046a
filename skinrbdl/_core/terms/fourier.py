"""The "extrapolation" term's mean and noise, which updates learn outside the fit's rows.

A tangent kernel is almost linear far from the network's rows, and constant in a column that the
network does not read. This term is neither.
"""

from dataclasses import dataclass, replace
from typing import Self, get_args

import torch
from torch import Tensor

from ..._preprocessing.added_features import AddedFeatureKind
from ..calibration.noise_tracking import PrequentialErrors
from ..likelihoods.base import Likelihood
from ..posteriors.linear_gaussian import DualParameters
from ..utils.cusum import CUSUM_THRESHOLD, update_cusum
from ..utils.generator import TensorGenerator, create_stable_stream
from .base import Inputs, LatentTerm, SelectionContext, TermPrediction
from .empirical_bayes import UNINFORMED_VARIANCE_FACTOR
from .fourier_model import FourierModel, Offsets

# The margin around each feature's range in the fit, in scales of the feature.
_RANGE_MARGIN = 0.1
# A row that exceeds the range by more than one scale counts as this many in the CUSUM test.
_FAR_ROW_COUNT = 4
_N_MEAN_FEATURES = 256
_N_NOISE_FEATURES = 96
# A row's Fisher information on the log variance. Heavy tails lower it from the Gaussian's 0.5.
_FISHER_INFORMATION = 0.4
_N_SCORING_STEPS = 3
_MAX_SCORING_STEP = 6.0
_FINITE_DIFFERENCE = 0.05


@dataclass(frozen=True)
class FourierTerm(LatentTerm):
    """Smooth functions of a row's offsets from the fit's rows. They start when a stream needs them.

    Attributes
    ----------
    feature_range : (2, d) the range of the features in the fit, or None for no limit.
    cusum : the CUSUM statistic of rows outside that range, until the term is active.
    mean_model, noise_model : the functions for the latent outputs and for the log noise variance.
    code_spacing : the offset between consecutive level codes. At this distance their phases are
        independent at every frequency.
    max_noise_correction, max_log_noise : limits of the log noise factor; see ``predict``.
    """

    feature_range: Tensor | None
    cusum: float = 0.0
    mean_model: FourierModel | None = None
    noise_model: FourierModel | None = None
    code_spacing: float = 1e3
    max_noise_correction: float = 2.0
    max_log_noise: float = 40.0

    name = "extrapolation"

    @classmethod
    def select(cls, context: SelectionContext) -> Self | None:
        if not (context.is_table and context.is_updatable):
            return None
        X = context.X
        return cls(torch.stack([X.amin(0) - _RANGE_MARGIN, X.amax(0) + _RANGE_MARGIN]))

    @property
    def is_active(self) -> bool:
        return self.mean_model is not None

    def allocate_for_rows(
        self, inputs: Inputs, likelihood: Likelihood, random: TensorGenerator
    ) -> Self:
        """Activate the term at a run of rows outside the range, or at any added feature."""
        if self.is_active or (self.feature_range is None and not inputs.added_kinds):
            return self
        excess, *added = self._compute_offsets(inputs).by_type
        distance = excess.abs().amax(1)
        cusum = update_cusum(self.cusum, torch.where(distance > 1, _FAR_ROW_COUNT, distance > 0))
        if cusum <= CUSUM_THRESHOLD and not torch.cat(added).any():
            return replace(self, cusum=cusum)
        n_members = len(likelihood.calibration)
        # A prior narrower than SFR's would leave the new rows to SFR, at the old rows' expense.
        variance = UNINFORMED_VARIANCE_FACTOR * max(likelihood.latent_variance, 1)
        mean_model = FourierModel.initialize(
            _N_MEAN_FEATURES, n_members, likelihood.n_latent, variance, random
        )
        noise_model = None
        if likelihood.has_noise:
            noise_model = FourierModel.initialize(
                _N_NOISE_FEATURES, 1, likelihood.n_latent, 1.0, random
            )
        return replace(self, mean_model=mean_model, noise_model=noise_model)

    def predict(self, inputs: Inputs) -> TermPrediction:
        offsets = self._compute_offsets(inputs)
        model = self._active_model
        mean, variance = model.predict_moments(model.compute_features(offsets))
        if self.noise_model is None:
            return TermPrediction(variance, mean)
        features = self.noise_model.compute_features(offsets)
        log_mean, log_variance = self.noise_model.predict_moments(features)
        # The mean of a log-normal factor, so that an uncertain noise level errs on the high side.
        log_noise = log_mean[0] + (log_variance / 2).clamp(max=self.max_noise_correction)
        return TermPrediction(
            variance, mean, log_noise.clamp(-self.max_log_noise, self.max_log_noise)
        )

    def sample(self, inputs: Inputs, shape: tuple[int, int], seed: list[int]) -> Tensor:
        factor = self._active_model.compute_covariance_factor(self._compute_features(inputs))
        n_draws, n_latent = shape
        normals = create_stable_stream(seed).standard_normal((n_latent, n_draws, factor.shape[1]))
        return (factor.new_tensor(normals) @ factor).transpose(0, 1)

    def compute_covariance(self, inputs: Inputs) -> Tensor:
        return self._active_model.compute_covariance(self._compute_features(inputs))

    def condition_on_rows(
        self, inputs: Inputs, duals: DualParameters, member_weights: Tensor
    ) -> Self:
        features = self._compute_features(inputs)
        if not features.any():
            return self
        # The members share one covariance, so their curvatures are averaged.
        duals = duals._replace(beta=torch.tensordot(member_weights, duals.beta, 1)[None])
        return replace(self, mean_model=self._active_model.condition_on_rows(features, duals))

    def condition_on_errors(self, inputs: Inputs, errors: PrequentialErrors) -> tuple[Self, Tensor]:
        if self.noise_model is None:
            return self, errors.counts
        features = self.noise_model.compute_features(self._compute_offsets(inputs))
        has_offset = features[0, 0].any(0)
        if not has_offset.any():
            return self, errors.counts
        duals = _fit_log_noise(self.noise_model.compute_covariance(features), errors)
        noise_model = self.noise_model.condition_on_rows(features, duals)
        return replace(self, noise_model=noise_model), errors.counts * ~has_offset

    @property
    def _active_model(self) -> FourierModel:
        assert self.mean_model is not None, "callers skip an inactive term"
        return self.mean_model

    def _compute_features(self, inputs: Inputs) -> Tensor:
        return self._active_model.compute_features(self._compute_offsets(inputs))

    def _compute_offsets(self, inputs: Inputs) -> Offsets:
        X = inputs.mean_imputation[0]
        clamped = X if self.feature_range is None else X.clamp(*self.feature_range)
        numbers, few_levels, many_levels = (
            inputs.added * X.new_tensor([kind == selected for kind in inputs.added_kinds])
            for selected in get_args(AddedFeatureKind)
        )
        # Each of a few levels gets its own function, and many levels share one.
        codes = few_levels.relu() + (many_levels > 0)
        return Offsets(clamped, [X - clamped, numbers, self.code_spacing * codes])


def _fit_log_noise(covariance: Tensor, errors: PrequentialErrors) -> DualParameters:
    """Find the mode of the log noise variance by Fisher scoring, and return its dual parameters.

    ``covariance``, (1, C, n, n), is that of the log variance, whose mean ``errors`` include.
    """
    mixture, bounds, counts = errors
    noise_fraction = 1 - mixture.compute_average(mixture.epistemic / mixture.components.variance)
    information = _FISHER_INFORMATION * noise_fraction.square().clamp_min(1e-12)
    system = covariance + torch.diag_embed(1 / (information * counts))
    differences = counts.new_tensor([-_FINITE_DIFFERENCE, _FINITE_DIFFERENCE])[:, None, None]
    change = torch.zeros_like(information)
    for _ in range(_N_SCORING_STEPS):
        below, above = mixture.score_noise_factors(bounds, (change + differences).exp())
        step = ((above - below) / (2 * _FINITE_DIFFERENCE * information)).nan_to_num(0)
        target = change + step.clamp(-_MAX_SCORING_STEP, _MAX_SCORING_STEP)
        alpha = torch.linalg.solve(system, target[None, ..., None])
        change = (covariance @ alpha)[0, ..., 0]
    return DualParameters(alpha[..., 0], (information * counts)[None])
