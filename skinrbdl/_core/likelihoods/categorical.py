"""The classification likelihood: a softmax with a temperature and class offsets."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from .base import Likelihood
from .distributions.categorical import CategoricalMixture
from .latent import Latent, make_diagonal_factor

# For one member. An ensemble needs fewer in total, since most of its spread is between members.
_N_DRAWS = 160
_MIN_PROBES = 4


@dataclass(frozen=True)
class Categorical(Likelihood):
    """``y`` holds class indices. ``calibration`` is the log inverse temperature, then C offsets.

    Attributes
    ----------
    variance_probes : (M, C, R) the Monte Carlo draws that represent added latent variance.
    max_std_margin : a logit's std is limited to the row's range of logits plus this. That allows
        nearly uniform probabilities; with more, Monte Carlo error would decide the class.
    shrinkage_rows : the sample size at which predictions halve the logits.
    """

    variance_probes: Tensor
    max_std_margin: float = 2.0
    shrinkage_rows: float = 14.0

    factor_dtype = torch.float64
    latent_variance = 100.0

    @classmethod
    def initialize(cls, n_classes: int, n_members: int, random: TensorGenerator) -> Self:
        probes = _draw_probes(n_members, n_classes, random)
        return cls(n_classes, probes.new_zeros(n_members, 1 + n_classes, 1), probes)

    def log_density(self, outputs: Tensor, y: Tensor) -> Tensor:
        labels = y.expand_as(outputs[..., :1, :])
        return self._compute_logits(outputs).log_softmax(-2).gather(-2, labels)[..., 0, :]

    def compute_gradient_and_curvature(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        scale = self._inverse_temperature
        probabilities = self._compute_logits(outputs).softmax(1)
        curvature = scale.square() * probabilities * (1 - probabilities)
        return -scale * subtract_one_hot(probabilities, y), curvature

    def compute_stored_curvature(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the geometric mean of the curvature and of Jaakkola and Jordan's (2000) bound.

        A confident row has almost no curvature, so rows of another class would overwrite it,
        whereas the bound would prevent all learning there. The logits are negatively correlated,
        so their diagonal understates the curvature by C / (C − 1).
        """
        probabilities = self._compute_logits(outputs).softmax(1)
        half_logit = probabilities.logit(1e-12).abs().clamp_min(1e-4) / 2
        product = probabilities * (1 - probabilities) * half_logit.tanh() / (4 * half_logit)
        correction = self.n_latent / (self.n_latent - 1)
        return self._inverse_temperature.square() * product.sqrt() * correction

    def whiten_jacobian(self, outputs: Tensor, y: Tensor, jacobian: Tensor) -> Tensor:
        # The curvature diag(p) − p pᵀ is the covariance of a one-hot vector under p.
        probabilities = self._compute_logits(outputs).softmax(1)[:, :, None]
        centered = jacobian - (probabilities * jacobian).sum(1, keepdim=True)
        return centered * (self._inverse_temperature[..., None] * probabilities.sqrt())

    def draw_probes(self, size: int, random: TensorGenerator) -> Tensor:
        """Draw at fit, so that predictions are deterministic. Each is used with both signs."""
        return _draw_probes(len(self.calibration), size, random)

    def add_latent_variance(self, latent: Latent, variance: Tensor) -> Latent:
        factor = make_diagonal_factor(variance, self.variance_probes)
        if latent.covariance_factor is not None:
            factor = latent.covariance_factor + factor
        return Latent(latent.outputs, factor)

    def limit_latent_variance(self, latent: Latent) -> Latent:
        logits, factor = latent
        if factor is None:
            return latent
        logit_range = logits.amax(2, keepdim=True) - logits.amin(2, keepdim=True)
        max_std = logit_range[:, :, None] + self.max_std_margin
        std = factor.square().mean(3, keepdim=True).sqrt()
        return Latent(logits, factor * (max_std / std).clamp(max=1))

    def create_predictive(self, latent: Latent, member_weights: Tensor) -> CategoricalMixture:
        outputs = latent.outputs
        if latent.covariance_factor is not None:
            means = outputs[:, :, None]
            offsets = latent.covariance_factor.transpose(2, 3)
            outputs = torch.cat([means + offsets, means - offsets], 2).flatten(1, 2)
        logits = self._compute_logits(outputs.transpose(0, 1)).transpose(0, 1)
        logits = logits * self.compute_shrinkage(self.n_effective_rows)
        return CategoricalMixture(member_weights, logits.log_softmax(2))

    def compute_shrinkage(self, n_rows: float) -> float:
        """Return a factor that is near 1 unless ``n_rows`` rows could be separable by chance."""
        return 1 / (1 + (self.shrinkage_rows / n_rows) ** 2)

    def _compute_logits(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.calibration[:, 1:], self._inverse_temperature, outputs)

    @property
    def _inverse_temperature(self) -> Tensor:
        return self.calibration[:, :1].exp()


def subtract_one_hot(probabilities: Tensor, y: Tensor) -> Tensor:
    """Subtract the one-hot encoding of ``y`` from ``probabilities`` in place."""
    return probabilities.scatter_add_(1, y, probabilities.new_full(y.shape, -1))


def _draw_probes(n_members: int, size: int, random: TensorGenerator) -> Tensor:
    """Return standard normal draws, (M, size, R), rescaled to a mean square of exactly 1."""
    n_probes = max(math.ceil(_N_DRAWS / (2 * n_members**2)), _MIN_PROBES)
    draws = random.draw_normal(n_members, size, n_probes, dtype=torch.float64)
    return draws / draws.square().mean(2, keepdim=True).sqrt()
