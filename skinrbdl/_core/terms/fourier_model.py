"""A Bayesian linear model in random Fourier features, which is zero on rows like the fit's."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..posteriors.linear_gaussian import DualParameters, LinearGaussian
from ..utils.generator import TensorGenerator
from ..utils.linalg import TRIANGULAR, fill_upper_triangle, invert_cholesky
from .empirical_bayes import estimate_prior_variance

_MIN_FEATURES = 16
# Columns beyond this count reuse the frequencies of the first ones.
_N_FREQUENCY_ROWS = 64
_INPUT_FREQUENCY = 0.7
# The offsets' frequencies have a log-normal scale, so that trends and details can both be learned.
_OFFSET_FREQUENCY = 1.5
_LOG_FREQUENCY_STD = 1.2
_N_OFFSET_TYPES = 3


class Offsets(NamedTuple):
    """Rows, split into a point like the fit's rows and their offsets from it.

    Attributes
    ----------
    clamped : (n, d) the networks' features, clamped to their range in the fit.
    by_type : three (n, any): the excess over that range, the added numbers, and the added levels.
    """

    clamped: Tensor
    by_type: list[Tensor]


@dataclass(frozen=True)
class FourierModel:
    """Σ_k u_k (sin(a_k + ω_k·e) − sin a_k), summed over the types of offset e.

    Half of the phases a_k depend on the clamped features, which gives interactions. The members
    have their own coefficients u, and share one covariance. See Rahimi and Recht (2007).

    Attributes
    ----------
    frequencies : (2, columns, F), for the clamped features and for the offsets.
    phases : (types, F).
    gram : (1, C, F, F) Σ β φ φᵀ.
    coefficients : (M, C, F, 1).
    prior_variance : that of each coefficient.
    """

    frequencies: Tensor
    phases: Tensor
    gram: Tensor = field(metadata=TRIANGULAR)
    coefficients: Tensor
    prior_variance: float

    @classmethod
    def initialize(
        cls,
        n_features: int,
        n_members: int,
        n_latent: int,
        prior_variance: float,
        random: TensorGenerator,
    ) -> Self:
        """Use ``n_features`` for one latent output, and fewer for several."""
        size = max(round(n_features / n_latent**0.5), _MIN_FEATURES)
        frequencies = random.draw_normal(2, _N_FREQUENCY_ROWS, size)
        frequencies[0] *= _INPUT_FREQUENCY
        frequencies[0, :, ::2] = 0
        frequencies[1] *= _OFFSET_FREQUENCY * (_LOG_FREQUENCY_STD * random.draw_normal(size)).exp()
        phases = math.pi * random.draw_uniform(_N_OFFSET_TYPES, size)
        gram = frequencies.new_zeros(1, n_latent, size, size, dtype=torch.float64)
        coefficients = gram.new_zeros(n_members, n_latent, size, 1)
        return cls(frequencies, phases, gram, coefficients, prior_variance)

    def compute_features(self, offsets: Offsets) -> Tensor:
        """Return φ, (1, C, F, n)."""
        clamped = offsets.clamped
        phases = _project_columns(clamped, self.frequencies[0]) / clamped.shape[1] ** 0.5
        phases = phases + self.phases[:, None]
        shifts = torch.stack([_project_columns(e, self.frequencies[1]) for e in offsets.by_type])
        features = ((phases + shifts).sin() - phases.sin()).sum(0).T / phases.shape[2] ** 0.5
        return features.expand(*self.gram.shape[:2], -1, -1)

    def predict_moments(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean, (M, C, n), and the variance, (C, n)."""
        mean = (self.coefficients.mT @ features)[:, :, 0]
        return mean, self.compute_covariance_factor(features).square().sum(1)

    def compute_covariance_factor(self, features: Tensor) -> Tensor:
        """Return a factor of the covariance between the rows, (C, F, n)."""
        return (self._coefficient_factor @ features)[0]

    def condition_on_rows(self, features: Tensor, duals: DualParameters) -> Self:
        """Return the model given the rows, with its prior variance estimated again."""
        linear = LinearGaussian(self.coefficients, self.gram, 1 / self.prior_variance, features)
        coefficients, gram = linear.condition_on_rows(duals)
        eigenvalues, eigenvectors = torch.linalg.eigh(fill_upper_triangle(gram))
        eigenvalues = eigenvalues.clamp_min(0)[..., None]
        weighted_sums = eigenvectors.mT @ coefficients * (eigenvalues + 1 / self.prior_variance)
        prior_variance = estimate_prior_variance(eigenvalues, weighted_sums.square().mean(0))
        coefficients = eigenvectors @ (weighted_sums / (eigenvalues + 1 / prior_variance))
        return replace(self, gram=gram, coefficients=coefficients, prior_variance=prior_variance)

    def compute_covariance(self, features: Tensor) -> Tensor:
        """Return the covariance between the rows, (1, C, n, n)."""
        factor = self.compute_covariance_factor(features)
        return (factor.mT @ factor)[None]

    @cached_property
    def _coefficient_factor(self) -> Tensor:
        return invert_cholesky(self.gram, 1 / self.prior_variance)


def _project_columns(values: Tensor, frequencies: Tensor) -> Tensor:
    columns = torch.arange(values.shape[1], device=values.device) % len(frequencies)
    return values @ frequencies[columns].double()
