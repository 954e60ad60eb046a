"""A sparse GP on the neural tangent kernel (SFR poster, eq. 5 to 9).

In the whitened features φ of the inducing points, the GP is a linear model φ·u with the prior
u ~ N(0, I / δ). The poster's B_u becomes Σ β φ φᵀ, and its eq. 8 becomes
``(k(x, x) − φ·φ) / δ + φᵀ (δI + Σ β φ φᵀ)⁻¹ φ``.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..likelihoods.latent import Latent, make_diagonal_factor
from ..networks.base import Network
from ..utils.generator import RandomStream, create_stable_stream
from ..utils.linalg import TRIANGULAR, fill_upper_triangle, invert_cholesky, multiply_lower
from ..utils.memory import CHUNK_ELEMENTS, round_to_blocks
from .base import Posterior
from .inducing import InducingFeatures
from .linear_gaussian import LinearGaussian

_MIN_BLOCK_ROWS = 64
#: The working memory for each inducing feature of a row.
ELEMENTS_PER_FEATURE = 2


def count_min_block_rows(network: Network) -> int:
    """Return a row count that amortizes a call, as far as the rows' covariance fits one chunk."""
    max_rows = math.isqrt(CHUNK_ELEMENTS // (network.n_members * network.n_latent))
    return max(min(max_rows, _MIN_BLOCK_ROWS), 1)


class Projection(NamedTuple):
    """Rows projected onto the inducing points.

    Attributes
    ----------
    features : (M, C, m, n) φ.
    residual_variance : (M, C, n) k(x, x) − φ·φ.
    outputs : (M, O, n) the network's.
    """

    features: Tensor
    residual_variance: Tensor
    outputs: Tensor

    @property
    def prior_variance(self) -> Tensor:
        """k(x, x), (M, C, n)."""
        return self.residual_variance + self.features.square().sum(2)

    def select_rows(self, rows: slice) -> "Projection":
        return Projection(*(values[..., rows] for values in self))


@dataclass(frozen=True)
class SFRPosterior(Posterior):
    """u ~ N(coefficients, (δI + gram)⁻¹) for each member and latent output.

    Attributes
    ----------
    points : (m, ...) the inducing points.
    jitter : see ``InducingFeatures``.
    gram : (M, C, m, m). Only its lower triangle is valid.
    coefficients : (M, C, m, 1).
    mean_precision : the δ under which rows update the coefficients. The δ with the best variance
        is often so high that the mean could not leave the network's output.
    probes : (M, C, R) from the likelihood.
    network_mean : whether φ·u is added to the network's output or replaces it.
    function_seed, n_functions : determine the basis of ``predict_joint_latent``, which is too
        large to store.
    """

    points: Tensor
    jitter: float
    gram: Tensor = field(metadata=TRIANGULAR)
    coefficients: Tensor
    mean_precision: float
    probes: Tensor
    network_mean: bool
    function_seed: int
    n_functions: int = 32

    def predict_latent(self, X: Tensor) -> Latent:
        projection = self.project_rows(X)
        factor = make_diagonal_factor(self._compute_variance(projection), self.probes)
        return Latent(self.compute_mean(projection)[:, None], factor)

    def predict_latent_mean(self, X: Tensor) -> Tensor:
        cross, _ = self.features.kernel(X)
        outputs = self.network.compute_outputs(X)
        return self._add_gp_mean(outputs, self._kernel_coefficients, cross)[:, None]

    def predict_joint_latent(self, X: Tensor) -> Latent:
        """Take the correlation from function draws, and the scale from the exact variance.

        By Matheron's rule, a draw is a prior draw ∇f·ε whose component in the span of φ is
        replaced by a posterior draw.
        """
        projection = self.project_rows(X)
        weights, corrections = self._function_basis
        draws = self.network.compute_weight_jvp(X, weights) + corrections.mT @ projection.features
        directions = draws / draws.norm(dim=2, keepdim=True).clamp_min(1e-300)
        factor = directions * self._compute_variance(projection).sqrt()[:, :, None]
        return Latent(self.compute_mean(projection)[:, None], factor[:, None])

    @property
    def elements_per_row(self) -> int:
        feature_elements = ELEMENTS_PER_FEATURE * len(self.points)
        return self.network.n_latent * (feature_elements + 4 * self.probes.shape[2])

    @property
    def block_rows(self) -> int:
        """The rows conditioned on at once: their algebra then costs as much as the points'."""
        return max(len(self.points) * 2 // 3, count_min_block_rows(self.network))

    @property
    def projection_rows(self) -> int:
        """The rows that an update projects at once, a multiple of ``block_rows``."""
        return round_to_blocks(self.network.get_chunk_size(self.elements_per_row), self.block_rows)

    def project_rows(self, X: Tensor) -> Projection:
        return Projection(*self.features(X), self.network.compute_outputs(X))

    def compute_mean(self, projection: Projection) -> Tensor:
        """Return the outputs, (M, O, n)."""
        return self._add_gp_mean(projection.outputs, self.coefficients, projection.features)

    def to_linear_gaussian(self, projection: Projection) -> LinearGaussian:
        return LinearGaussian(
            self.coefficients, self.gram, self.mean_precision, projection.features
        )

    def replace_statistics(self, coefficients: Tensor, gram: Tensor) -> Self:
        return replace(self, coefficients=coefficients, gram=gram).set_features(self.features)

    def replace_points(self, points: Tensor) -> Self:
        """Project the posterior onto other inducing points (Bui et al., 2017).

        The earlier rows act as pseudo-observations of the function at the old points.
        """
        features = InducingFeatures.from_points(self.network, points, self.jitter)
        basis_change = features(self._member_points)[0] @ self.features.whitener.mT
        old_gram = fill_upper_triangle(self.gram)
        natural_mean = old_gram @ self.coefficients + self.mean_precision * self.coefficients
        gram = basis_change @ old_gram @ basis_change.mT
        factor = invert_cholesky(gram, self.mean_precision)
        coefficients = factor.mT @ (factor @ (basis_change @ natural_mean))
        posterior = replace(self, points=points, gram=gram, coefficients=coefficients)
        return posterior.set_features(features)

    @cached_property
    def features(self) -> InducingFeatures:
        """Recomputed after loading, since storing them would double a model's size."""
        with torch.inference_mode(False):
            return InducingFeatures.from_points(self.network, self.points, self.jitter)

    def set_features(self, features: InducingFeatures) -> Self:
        """Fill the cache of ``features``."""
        vars(self)["features"] = features
        return self

    def _create_function_stream(self) -> RandomStream:
        return create_stable_stream(self.function_seed)

    @property
    def _member_points(self) -> Tensor:
        return self.points.double().expand(self.network.n_members, *self.points.shape)

    @cached_property
    def _covariance_factor(self) -> Tensor:
        return invert_cholesky(self.gram, self.prior_precision)

    @cached_property
    def _function_basis(self) -> tuple[list[Tensor], Tensor]:
        """R prior draws of the weights, and the coefficients (M, C, m, R) that condition them."""
        stream = self._create_function_stream()
        std = self.prior_precision**-0.5
        weights = [
            self.gram.new_tensor(stream.standard_normal(len(self.network.weights))).float() * std
            for _ in range(self.n_functions)
        ]
        at_points = self.network.compute_weight_jvp(self._member_points, weights)
        prior_draws = self.features.whitener @ at_points.mT
        normals = stream.standard_normal(prior_draws.shape)
        return weights, self._covariance_factor.mT @ self.gram.new_tensor(normals) - prior_draws

    @cached_property
    def _kernel_coefficients(self) -> Tensor:
        return self.features.whitener.mT @ self.coefficients

    def _compute_variance(self, projection: Projection) -> Tensor:
        within_span = multiply_lower(self._covariance_factor, projection.features).square_().sum(2)
        return projection.residual_variance / self.prior_precision + within_span

    def _add_gp_mean(self, outputs: Tensor, coefficients: Tensor, features: Tensor) -> Tensor:
        return add_latent_mean(outputs, (coefficients.mT @ features)[:, :, 0], self.network_mean)


def add_latent_mean(outputs: Tensor, gp_mean: Tensor, network_mean: bool) -> Tensor:
    """Add ``gp_mean``, (M, C, n), to the latent ``outputs`` or, if not ``network_mean``, to 0."""
    result = outputs.clone()
    result[:, : gp_mean.shape[1]] *= network_mean
    result[:, : gp_mean.shape[1]] += gp_mean
    return result
