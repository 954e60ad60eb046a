"""Converting trained networks into sparse GPs, and choosing their prior precisions."""

import sys
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..calibration.precision import choose_precision, choose_prior_precision, make_precision_grid
from ..likelihoods.latent import Latent, make_diagonal_factor
from ..networks.base import Network
from ..utils.linalg import add_outer_products
from ..utils.memory import MemoryEstimate, iter_slices
from .base import InferenceMethod, PosteriorContext
from .inducing import InducingFeatures, choose_points, count_default_points
from .sfr import ELEMENTS_PER_FEATURE, SFRPosterior, add_latent_mean, count_min_block_rows

# The candidate prior variances of a typical output, for the mean.
_MEAN_VARIANCES = [10.0 ** (power / 2) for power in range(-1, 7)]
# That prior variance if no rows are held out.
_DEFAULT_MEAN_VARIANCE = 100.0
# The network's error is larger on later rows than on those that chose that variance.
_UPDATE_VARIANCE_FACTOR = 4.0
# The (m, m) matrices in memory at once: the whitener, B_u, its eigenvectors and its factors,
# before and after an update.
_MAX_MATRIX_COUNT = 12


@dataclass(frozen=True)
class SFR(InferenceMethod):
    """``max_points`` limits the number of inducing points if ``n_inducing`` is None."""

    n_inducing: int | None
    network_mean: bool
    max_points: int = sys.maxsize

    def estimate_memory(
        self, network: Network, n_rows: int, n_held_out: int
    ) -> list[MemoryEstimate]:
        n_points = self._count_points(network, n_rows)
        matrices = MemoryEstimate(
            8 * _MAX_MATRIX_COUNT * network.n_members * network.n_latent * n_points**2,
            f"the covariances of {n_points:,} inducing points for {network.n_members} members and "
            f"{network.n_latent} outputs",
            "Lower n_inducing or n_members.",
        )
        return [matrices, *network.estimate_kernel_memory(n_points + count_min_block_rows(network))]

    def fit(self, context: PosteriorContext) -> tuple[SFRPosterior, Latent | None]:
        network = context.network
        X = context.split.rows.X
        n_points = self._count_points(network, len(X))
        points = choose_points(X, n_points, context.random)
        features = InducingFeatures.from_points(network, points, network.kernel_jitter)
        chunk_rows = network.get_chunk_size(ELEMENTS_PER_FEATURE * network.n_latent * n_points)
        chunk_rows = max(chunk_rows, count_min_block_rows(network))
        gram, natural_mean = self._sum_dual_parameters(context, features, chunk_rows)
        eigenvalues, eigenvectors = torch.linalg.eigh(gram)
        probes = context.likelihood.draw_probes(network.n_latent, context.random)
        spectrum = _Spectrum(
            features=features,
            eigenvectors=eigenvectors,
            eigenvalues=eigenvalues.clamp_min(0)[..., None],
            natural_mean=eigenvectors.mT @ natural_mean,
            probes=probes,
            chunk_rows=chunk_rows,
            network_mean=self.network_mean,
        )
        precision, mean_precision, held_out = spectrum.choose_precisions(context)
        coefficients = eigenvectors @ spectrum.compute_coefficients([mean_precision])
        posterior = SFRPosterior(
            network=network,
            prior_precision=precision,
            points=points,
            jitter=network.kernel_jitter,
            gram=gram,
            # The network's output already accounts for its training rows.
            coefficients=coefficients * (not self.network_mean),
            mean_precision=mean_precision,
            probes=probes,
            network_mean=self.network_mean,
            function_seed=context.random.create_child().draw_seed(),
        )
        return posterior.set_features(features), held_out

    def _count_points(self, network: Network, n_rows: int) -> int:
        default = min(count_default_points(network.n_latent, n_rows), self.max_points)
        return self.n_inducing or default

    def _sum_dual_parameters(
        self, context: PosteriorContext, features: InducingFeatures, chunk_rows: int
    ) -> tuple[Tensor, Tensor]:
        """Return Σ β φ φᵀ and Σ φ (α + β (f − prior mean)) over the training rows.

        The poster's eq. 7 omits β f, which is valid only at an exact optimum under δ.
        """
        likelihood = context.likelihood
        gram = torch.zeros_like(features.whitener)
        natural_mean = torch.zeros_like(gram[..., :1])
        for X, y, weight in context.split.iter_training_chunks(chunk_rows):
            phi, _ = features(X)
            outputs = context.network.compute_outputs(X.double())
            alpha, _ = likelihood.compute_gradient_and_curvature(outputs, y)
            beta = likelihood.compute_stored_curvature(outputs, y)
            target = alpha * likelihood.compute_robust_weight(outputs, y)[:, None]
            if not self.network_mean:
                target += beta * outputs[:, : likelihood.n_latent]
            natural_mean += phi @ (weight[:, None] * target)[..., None]
            add_outer_products(gram, phi, weight[:, None] * beta)
        return gram, natural_mean


def set_update_precision(posterior: SFRPosterior) -> SFRPosterior:
    """Return the posterior with the lower ``mean_precision`` under which later rows update it."""
    mean_precision = posterior.mean_precision / _UPDATE_VARIANCE_FACTOR
    return replace(posterior, mean_precision=mean_precision).set_features(posterior.features)


@dataclass(frozen=True)
class _Spectrum:
    """The GP in the eigenbasis of B_u, where a prior precision only shifts a diagonal."""

    features: InducingFeatures
    eigenvectors: Tensor
    eigenvalues: Tensor
    natural_mean: Tensor
    probes: Tensor
    chunk_rows: int
    network_mean: bool

    def compute_coefficients(self, precisions: list[float]) -> Tensor:
        """Return the posterior mean in the eigenbasis, (M, C, m, len(precisions))."""
        return self.natural_mean / (self.eigenvalues + self.eigenvalues.new_tensor(precisions))

    def choose_precisions(self, context: PosteriorContext) -> tuple[float, float, Latent | None]:
        """Return δ for the variance, δ for the mean, and the held-out latent distribution.

        The mean gets the widest prior under which conditioning on the training rows does not
        overfit: wide for precise data, and narrow for noisy data.
        """
        scorer = context.scorer
        typical_kernel = self.features.typical_kernel
        # A weight repeats a row's noise too, so large weights must not let the mean fit it.
        weight = context.split.rows.weight
        mean_scale = typical_kernel * max(float(weight.square().sum() / weight.sum()), 1)
        if scorer is None:
            precision = context.prior_precision or typical_kernel
            return precision, mean_scale / _DEFAULT_MEAN_VARIANCE, None
        grid = make_precision_grid(typical_kernel)
        grid = [context.prior_precision] if context.prior_precision else grid
        min_variance = context.likelihood.latent_variance
        mean_grid = [mean_scale / value for value in _MEAN_VARIANCES if value >= min_variance]
        gp_means, variances = self._compute_moments(scorer.held_out.X, mean_grid, grid)
        outputs = context.network.predict_in_chunks(scorer.held_out.X)

        def compute_mean(precision: float) -> Tensor:
            gp_mean = gp_means[:, :, mean_grid.index(precision)]
            return add_latent_mean(outputs, gp_mean, self.network_mean)[:, None]

        mean_precision = choose_precision(
            lambda value: scorer.score(Latent(compute_mean(value))), mean_grid, scorer.n_rows
        )
        mean = outputs[:, None] if self.network_mean else compute_mean(mean_precision)

        def build_latent(precision: float) -> Latent:
            variance = variances[:, :, grid.index(precision)]
            return Latent(mean, make_diagonal_factor(variance, self.probes))

        precision = choose_prior_precision(scorer, build_latent, grid, context.is_pretrained)
        return precision, mean_precision, build_latent(precision)

    def _compute_moments(
        self, X: Tensor, mean_grid: list[float], grid: list[float]
    ) -> tuple[Tensor, Tensor]:
        """Return the GP's mean and its variance for each δ of their grids, (M, C, δ, n)."""
        precisions = self.eigenvalues.new_tensor(grid)
        coefficients = self.compute_coefficients(mean_grid)
        means = []
        variances = []
        for rows in iter_slices(X.shape[1], self.chunk_rows):
            phi, residual_variance = self.features(X[:, rows])
            phi = self.eigenvectors.mT @ phi
            means.append(coefficients.mT @ phi)
            within_span = (1 / (self.eigenvalues + precisions)).mT @ phi.square_()
            variances.append(within_span + residual_variance[:, :, None] / precisions[:, None])
        return torch.cat(means, 3), torch.cat(variances, 3)
