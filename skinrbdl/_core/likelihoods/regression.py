"""The regression likelihood: a latent variable with skewed t noise, and a monotone map to y."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from .base import Likelihood
from .distributions.mixture import SkewTMixture
from .distributions.skew_t import SkewT
from .distributions.student_t import StudentT
from .distributions.transformed import TransformedMixture
from .latent import Latent
from .transform import Transform, encode_bounds, split_bounds

#: A Student-t with this many degrees of freedom equals a Gaussian to seven digits.
GAUSSIAN_DF = 1e7
# Factors on the noise variance.
_LOWER_NOISE_FACTORS = (0.6, 0.25)
MIN_VARIANCE = 1e-10
# Beyond this many stds, a Gaussian's score on an interval is that of the nearest point.
_MAX_INTERVAL_DISTANCE = 11
#: The parameters along axis 1 of ``calibration``. Their order is part of the stored format.
PARAMETERS = (
    "level",
    "power",
    "floor",
    "tail",
    "skew",
    "skew_by_mean",
    "skew_by_noise",
    "bias",
    "tilt",
    "ceiling",
    "offset",
    "offset_by_mean",
    "logit",
    "logit_by_mean",
    "logit_by_noise",
)


class _Components(NamedTuple):
    """The mixture weights, means and variances of the noise components, each (..., M, J, T, n)."""

    weights: Tensor
    mean: Tensor
    variance: Tensor


@dataclass(frozen=True)
class TransformedT(Likelihood):
    """y = transform(f + noise) for each of T targets, where f is a latent output.

    The noise is a mixture of J skewed t distributions, so ``calibration`` is (M, K, J, T, 1). If
    ``is_heteroscedastic``, the network has T more outputs: log variances v. They fit the training
    residuals, which are too small, so with h = v − ``log_variance_center`` a component has::

        variance = exp(floor) + 1 / (exp(−level − power · h) + exp(−ceiling))
        df       = min_df + exp(tail)
        skew     = max_skew · tanh(skew + skew_by_mean · f + skew_by_noise · h)
        mean     = f + bias · √variance + tilt · variance + offset + offset_by_mean · f
        weight   ∝ exp(logit + logit_by_mean · f + logit_by_noise · h)

    The floor and the ceiling bound the variance far from the data, where v is arbitrary.

    A t is a Gaussian scale mixture. Posteriors therefore use the Gaussian of the component that
    is most informative about f, and weight each row by ``compute_robust_weight``.

    ``n_effective_rows`` is the degrees of freedom of the estimated noise level. As in a t-test, a
    small value widens the predictive distribution and makes its tails heavier.

    Attributes
    ----------
    log_variance_center : (M, T, 1) the mean of v on the held-out rows.
    robust_df : the degrees of freedom that ``compute_robust_weight`` assumes.
    noise_correlation : (T, T) that of the targets' normal scores in draws; None for one target.
    variance_limit : above this, the latent variance grows only logarithmically. Heavily censored
        rows do not constrain f, and through a convex transform their variance would set the mean.
    row_log_noise : (T, n) set by ``scale_row_noise`` for the rows of one call; None in a model.
    """

    transforms: tuple[Transform, ...]
    is_heteroscedastic: bool
    log_variance_center: Tensor
    min_df: float
    max_skew: float
    robust_df: float
    min_variance: float = MIN_VARIANCE
    noise_correlation: Tensor | None = None
    variance_limit: float = math.inf
    row_log_noise: Tensor | None = None

    factor_dtype = torch.float32
    latent_variance = 0.3
    has_noise = True

    @property
    def n_outputs(self) -> int:
        return self.n_latent * (1 + self.is_heteroscedastic)

    @property
    def n_components(self) -> int:
        return self.calibration.shape[2]

    @property
    def typical_variance(self) -> float:
        """The noise variance of the most precise target, at f = h = 0."""
        return float(self._compute_typical_components().variance.min())

    @cached_property
    def mean_depends_on_variance(self) -> bool:
        return not all(transform.is_affine for transform in self.transforms)

    def encode(self, y: Tensor) -> Tensor:
        return encode_bounds(self.transforms, y.T).T.contiguous()

    def extend_support(self, y: Tensor) -> Self:
        return replace(self, transforms=tuple(map(Transform.extend_support, self.transforms, y.T)))

    def offset_parameters(self, **offsets: Tensor | float) -> Self:
        """Add to the named ``PARAMETERS``. Each offset broadcasts to (M, J, T, 1)."""
        offset = torch.zeros_like(self.calibration)
        for name, value in offsets.items():
            offset[:, PARAMETERS.index(name)] = value
        return self.offset_calibration(offset)

    def list_lower_noise_variants(self) -> list[Self]:
        log_factors = self.calibration.new_tensor(_LOWER_NOISE_FACTORS).log()
        return [self.scale_noise_variance(log_factor) for log_factor in log_factors]

    def scale_noise_variance(self, log_factor: Tensor) -> Self:
        """Multiply the noise variance by exp(``log_factor``), and keep the noise mean."""
        return self.offset_parameters(
            level=log_factor,
            floor=log_factor,
            ceiling=log_factor,
            bias=self._parameters["bias"] * (-log_factor / 2).expm1(),
            tilt=self._parameters["tilt"] * (-log_factor).expm1(),
        )

    def scale_row_noise(self, log_factor: Tensor) -> Self:
        return replace(self, row_log_noise=log_factor)

    def get_log_variance(self, outputs: Tensor) -> Tensor:
        """Return the network's log variances v, or zeros if it has none."""
        last = outputs[..., -self.n_latent :, :]
        return last if self.is_heteroscedastic else torch.zeros_like(last)

    def log_density(self, outputs: Tensor, y: Tensor) -> Tensor:
        bounds = self._select_main_component(self._standardize_bounds(outputs, y)[0])
        result = -bounds[0].square() / 2
        if len(bounds) > 1:
            is_point = bounds[0] == bounds[1]
            result = torch.where(is_point, result, self._gaussian.log_probability(bounds))
        return result.sum(-2)

    def compute_gradient_and_curvature(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        bounds, std = self._standardize_bounds(outputs, y)
        bounds = self._select_main_component(bounds)
        slope = self._select_main_component(self._gain / std)
        if len(bounds) == 1:
            return bounds[0] * slope, slope.square()
        location_score, scale_score = self._gaussian.compute_scores(bounds)
        # One minus the variance of the Gaussian truncated to the interval.
        information = (location_score.square() - scale_score).clamp(0, 1)
        is_point = (bounds[0] == bounds[1]) | (location_score.abs() > _MAX_INTERVAL_DISTANCE)
        gradient = torch.where(is_point, _find_nearest_to_zero(bounds), location_score)
        return gradient * slope, information.masked_fill(is_point, 1) * slope.square()

    def whiten_jacobian(self, outputs: Tensor, y: Tensor, jacobian: Tensor) -> Tensor:
        return jacobian * self.compute_gradient_and_curvature(outputs, y)[1].sqrt()[:, :, None]

    def compute_robust_weight(
        self, outputs: Tensor, y: Tensor, output_variance: Tensor | None = None
    ) -> Tensor:
        bounds, std = self._standardize_bounds(outputs, y)
        squared_error = _find_nearest_to_zero(bounds).square()
        if output_variance is not None:
            squared_error = squared_error / (1 + output_variance[:, None] / std.square())
        weight = 1 / (1 + squared_error / self.robust_df)
        if self.n_components > 1:
            log_prior = self._compute_components(*self._split_outputs(outputs)).weights.log()
            log_likelihood = StudentT(std.new_tensor(self.robust_df)).log_probability(bounds)
            log_likelihood = log_likelihood - std.log() * (bounds[0] == bounds[-1])
            weight = weight * (log_prior + log_likelihood).softmax(1)
        return self._select_main_component(weight).amin(1)

    def draw_probes(self, size: int, random: TensorGenerator) -> Tensor:
        """Return the identity, since the predictive uses the variance in closed form."""
        return torch.diag_embed(self.calibration.new_ones(len(self.calibration), size))

    def compute_noise_variance(self, outputs: Tensor) -> Tensor:
        weights, mean, variance = self._predict_components(*self._split_outputs(outputs))
        if self.n_components == 1:
            return variance[..., 0, :, :]
        offsets = mean - (weights * mean).sum(-3, keepdim=True)
        return (weights * (variance + offsets.square())).sum(-3)

    def add_latent_variance(self, latent: Latent, variance: Tensor) -> Latent:
        """Return a factor of one column, since the predictive needs only marginal variances."""
        return _replace_variance(latent, _compute_variance(latent) + variance[:, None])

    def limit_latent_variance(self, latent: Latent) -> Latent:
        if self.variance_limit == math.inf or latent.covariance_factor is None:
            return latent
        ratio = _compute_variance(latent) / self.variance_limit
        return _replace_variance(latent, self.variance_limit * ratio.log1p())

    def create_predictive(self, latent: Latent, member_weights: Tensor) -> TransformedMixture:
        parameters = self._parameters
        f, h = self._split_outputs(latent.outputs.transpose(0, 1))
        weights, mean, noise = self._predict_components(f, h)
        epistemic = _compute_variance(latent).transpose(0, 1)[:, :, None] * self._gain.square()
        variance = noise + epistemic
        raw_skew = parameters["skew"] + parameters["skew_by_mean"] * f
        raw_skew = raw_skew + parameters["skew_by_noise"] * h
        # Epistemic uncertainty is symmetric, so the skew vanishes where it dominates.
        skew = self.max_skew * raw_skew.tanh() * noise / variance
        weights, epistemic, mean, variance, skew = (
            values.transpose(0, 1)
            for values in torch.broadcast_tensors(weights, epistemic, mean, variance, skew)
        )
        components = SkewT(mean, variance, skew, self._standard_t)
        base = SkewTMixture(member_weights, weights, components, epistemic)
        return TransformedMixture(member_weights, base, self.transforms, self.noise_correlation)

    @cached_property
    def _parameters(self) -> dict[str, Tensor]:
        return dict(zip(PARAMETERS, self.calibration.unbind(1), strict=True))

    @cached_property
    def _standard_t(self) -> StudentT:
        tail = self._parameters["tail"][:, None].exp()
        df = 1 / (1 / (self.min_df + tail) + 1 / self.n_effective_rows)
        return StudentT(df.maximum(self.min_df + tail / 4))

    @cached_property
    def _gaussian(self) -> StudentT:
        return StudentT(self.calibration.new_tensor(GAUSSIAN_DF))

    @cached_property
    def _gain(self) -> Tensor:
        """The derivative of each component's mean in f, (M, J, T, 1)."""
        return 1 + self._parameters["offset_by_mean"]

    def _select_main_component(self, values: Tensor) -> Tensor:
        """Reduce (..., M, J, T, n) to the component that is most informative about f."""
        if self.n_components == 1:
            return values[..., 0, :, :]
        weights, _, variance = self._compute_typical_components()
        main = (weights * self._gain.square() / variance).argmax(1, keepdim=True)
        return values.gather(-3, main.expand_as(values[..., :1, :, :]))[..., 0, :, :]

    def _split_outputs(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return f and h, each (..., M, 1, T, n)."""
        h = self.get_log_variance(outputs) - self.log_variance_center
        return outputs[..., None, : self.n_latent, :], h[..., None, :, :]

    def _compute_components(self, f: Tensor, h: Tensor) -> _Components:
        """Evaluate the formulas of the class docstring."""
        parameters = self._parameters
        log_variance = torch.addcmul(parameters["level"], parameters["power"], h)
        variance = torch.logaddexp(-log_variance, -parameters["ceiling"]).neg().exp()
        variance = variance + (parameters["floor"].exp() + self.min_variance)
        mean = torch.addcmul(parameters["offset"], self._gain, f)
        mean = torch.addcmul(
            mean + parameters["bias"] * variance.sqrt(), parameters["tilt"], variance
        )
        if self.n_components == 1:
            return _Components(torch.ones_like(mean), mean, variance)
        logits = parameters["logit_by_mean"] * f + parameters["logit_by_noise"] * h
        return _Components((parameters["logit"] + logits).softmax(-3), mean, variance)

    def _compute_typical_components(self) -> _Components:
        zeros = torch.zeros_like(self._gain[:, :1])
        return self._compute_components(zeros, zeros)

    def _predict_components(self, f: Tensor, h: Tensor) -> _Components:
        """Return the components for a new observation, whose noise level is only estimated."""
        weights, mean, variance = self._compute_components(f, h)
        factor = 1 + 4 / (self.n_effective_rows - 2)
        return _Components(weights, mean, self._apply_row_noise(variance) * factor)

    def _apply_row_noise(self, variance: Tensor) -> Tensor:
        return variance if self.row_log_noise is None else variance * self.row_log_noise.exp()

    def _standardize_bounds(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bounds in each component's std, (1 or 2, ..., M, J, T, n), and that std."""
        _, mean, variance = self._compute_components(*self._split_outputs(outputs))
        bounds = split_bounds(y.expand(*outputs.shape[:-2], -1, -1), self.n_latent)
        std = self._apply_row_noise(variance).sqrt()
        return (bounds[..., None, :, :] - mean) / std, std


def _find_nearest_to_zero(bounds: Tensor) -> Tensor:
    """Return the point of each interval that is nearest to 0."""
    return bounds[0].relu().minimum(bounds[-1])


def _compute_variance(latent: Latent) -> Tensor:
    """Return the marginal variance, which broadcasts to (M, S, T, n)."""
    if latent.covariance_factor is None:
        return latent.outputs.new_zeros(1, 1, 1, 1)
    return latent.covariance_factor.double().square().sum(3)


def _replace_variance(latent: Latent, variance: Tensor) -> Latent:
    return Latent(latent.outputs, variance.sqrt()[:, :, :, None])
