"""The interface of a likelihood, as calibration, posteriors and terms use it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, TypeVar

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from .distributions.base import Predictive
from .latent import Latent


@dataclass(frozen=True)
class Likelihood(ABC):
    """A log density of encoded targets given outputs (M, O, n), and its predictive distribution.

    Attributes
    ----------
    n_latent : C, the number of classes or targets.
    calibration : (M, K, ...) unconstrained parameters, fitted on held-out rows.
    n_effective_rows : the sample size behind ``calibration``. A small one makes the predictive
        distribution less confident.
    ensemble_inflation : the multiple of the members' excess spread that ``build_predictive`` adds.
    """

    n_latent: int
    calibration: Tensor
    n_effective_rows: float = field(default=math.inf, kw_only=True)
    ensemble_inflation: float = field(default=0.0, kw_only=True)

    #: The dtype that ``Latent.covariance_factor`` needs.
    factor_dtype: ClassVar[torch.dtype]
    #: The least prior variance that leaves a latent output unconstrained.
    latent_variance: ClassVar[float]
    #: Whether it has a noise variance, which updates recalibrate.
    has_noise: ClassVar[bool] = False

    @property
    def n_outputs(self) -> int:
        return self.n_latent

    @property
    def mean_depends_on_variance(self) -> bool:
        """Whether the predictive mean depends on ``Latent.covariance_factor``."""
        return True

    def encode(self, y: Tensor) -> Tensor:
        """Convert targets (n, T) to the form that the other methods take, with the rows first."""
        return y

    def extend_support(self, y: Tensor) -> Self:
        """Return a likelihood under which the targets ``y``, (n, T), are possible."""
        return self

    def update_row_count(self, weight: Tensor) -> Self:
        """Return the likelihood after an update with rows of these weights."""
        return replace(self, n_effective_rows=self.n_effective_rows + float(weight.sum()))

    def list_lower_noise_variants(self) -> list[Self]:
        """Return what calibration may choose once a posterior explains part of the errors."""
        return []

    def offset_calibration(self, offset: Tensor) -> Self:
        return replace(self, calibration=self.calibration + offset)

    @abstractmethod
    def log_density(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the log-concave density that posteriors use, up to a constant.

        Outputs (..., M, O, n) give (..., M, n).
        """

    @abstractmethod
    def compute_gradient_and_curvature(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return that density's gradient α and diagonal curvature β in the latents, (M, C, n)."""

    def compute_stored_curvature(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the β that represents a row while later rows change its outputs."""
        return self.compute_gradient_and_curvature(outputs, y)[1]

    @abstractmethod
    def whiten_jacobian(self, outputs: Tensor, y: Tensor, jacobian: Tensor) -> Tensor:
        """Multiply ``jacobian``, (M, C, R, n), by a factor of the full curvature matrix."""

    def compute_robust_weight(
        self, outputs: Tensor, y: Tensor, output_variance: Tensor | None = None
    ) -> Tensor:
        """Return each row's weight in (0, 1], (M, n), as the likelihood's heavy tails imply it.

        ``output_variance``, (M, C, n), is the error variance of the outputs themselves.
        """
        return torch.ones_like(outputs[:, 0])

    @abstractmethod
    def draw_probes(self, size: int, random: TensorGenerator) -> Tensor:
        """Return the points, (M, size, R), that represent a standard normal of dimension size."""

    def compute_noise_variance(self, outputs: Tensor) -> Tensor:
        """Return the variance of the noise on the latent scale, (..., M, C, n)."""
        return torch.zeros_like(outputs[..., : self.n_latent, :])

    def scale_row_noise(self, log_factor: Tensor) -> Self:
        """Multiply the noise variance of n given rows by exp(``log_factor``), (C, n)."""
        return self

    @abstractmethod
    def add_latent_variance(self, latent: Latent, variance: Tensor) -> Latent:
        """Add independent ``variance``, (M, C, n), to the latent outputs."""

    @abstractmethod
    def limit_latent_variance(self, latent: Latent) -> Latent:
        """Compress latent variances so large that they would decide the predictive mean."""

    @abstractmethod
    def create_predictive(self, latent: Latent, member_weights: Tensor) -> Predictive:
        """Return the distribution of new targets. Callers use ``build_predictive``."""


LikelihoodT = TypeVar("LikelihoodT", bound=Likelihood)
