"""The Laplace approximation over the INR, and the base that SWAG and the flow share with it.

The network is linearized in the INR's weights. Without that, draws wide enough to matter between
the rows would ruin the fit on the rows (Immer et al., 2021).
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..calibration.precision import choose_prior_precision, make_precision_grid
from ..likelihoods.latent import Latent
from ..networks.base import Jacobian, Network
from ..networks.siren import REDUCE_INR_HINT
from ..utils.generator import TensorGenerator
from ..utils.memory import MemoryEstimate, iter_slices
from .base import InferenceMethod, Posterior, PosteriorContext
from .curvature import Curvature, count_curvature_rows

# The rank of the covariance sketches, summed over the members. Prediction time grows with it, and
# the mixture averages out the error of each sketch.
_TOTAL_SKETCH_RANK = 48
_MIN_SKETCH_RANK = 4


@dataclass(frozen=True)
class LinearizedPosterior(Posterior):
    """``directions``, (M, D, R), is a factor of the covariance times the likelihood's probes."""

    directions: Tensor

    def predict_latent(self, X: Tensor) -> Latent:
        return Latent(self.predict_latent_mean(X), self._jacobian(X)[:, None])

    def predict_latent_mean(self, X: Tensor) -> Tensor:
        return self.network.compute_outputs(X)[:, None]

    @property
    def elements_per_row(self) -> int:
        return 4 * self.network.n_latent * self.directions.shape[2]

    @cached_property
    def _jacobian(self) -> Jacobian:
        return self.network.bind_jacobian(self.directions)


class INRMethod(InferenceMethod):
    """A posterior centered on the trained INR. Subclasses determine only its covariance."""

    #: Whether ``compute_covariance_factor`` reads ``Curvature.rows``.
    reads_rows = True

    @abstractmethod
    def compute_covariance_factor(
        self, context: PosteriorContext, curvature: Curvature, precision: float
    ) -> Tensor:
        """Return L, (M, D, R), where L Lᵀ is the covariance or an unbiased estimate of it."""

    def estimate_memory(
        self, network: Network, n_rows: int, n_held_out: int
    ) -> list[MemoryEstimate]:
        n_members, size = network.siren.theta.shape
        matrix_bytes = 8 * (4 + self.reads_rows) * size**2
        stored_rows = min(n_rows, count_curvature_rows(network)) * self.reads_rows
        jacobian_bytes = 4 * size * network.n_latent * (2 * n_held_out + 4 * stored_rows)
        estimate = MemoryEstimate(
            n_members * (matrix_bytes + jacobian_bytes),
            f"the posteriors of {n_members} INRs of {size:,} weights",
            REDUCE_INR_HINT,
        )
        return [estimate, *network.estimate_jacobian_memory()]

    def fit(self, context: PosteriorContext) -> tuple[Posterior, Latent | None]:
        network = context.network
        scorer = context.scorer
        curvature = Curvature.from_context(context, store_rows=self.reads_rows)
        seed = context.random.draw_seed()

        def compute_directions(method: INRMethod, precision: float) -> Tensor:
            # Every precision gets the same draws, so passing the chosen one gives the same model.
            random = TensorGenerator(seed, context.random.device)
            seeded_context = replace(context, random=random)
            factor = method.compute_covariance_factor(seeded_context, curvature, precision)
            return factor @ context.likelihood.draw_probes(factor.shape[2], random)

        precision = context.prior_precision or curvature.typical_kernel
        if scorer and not context.prior_precision:
            # Every method's covariance is close to Laplace's, which is the fastest to compute.
            grid = make_precision_grid(curvature.typical_kernel)
            candidates = [compute_directions(Laplace(), value) for value in grid]
            get_latent = _precompute_latents(candidates, network, curvature, scorer.held_out.X)
            precision = choose_prior_precision(
                scorer, lambda value: get_latent(grid.index(value)), grid, context.is_pretrained
            )
        directions = compute_directions(self, precision).to(context.likelihood.factor_dtype)
        posterior = LinearizedPosterior(network, precision, directions)
        return posterior, posterior.predict_in_chunks(scorer.held_out.X) if scorer else None


class Laplace(INRMethod):
    """The Gaussian with the generalized Gauss-Newton curvature (INR paper, eq. 4 to 7)."""

    reads_rows = False

    def compute_covariance_factor(
        self, context: PosteriorContext, curvature: Curvature, precision: float
    ) -> Tensor:
        rank = max(_TOTAL_SKETCH_RANK // context.network.n_members, _MIN_SKETCH_RANK)
        return sketch_factor(curvature.compute_covariance_factor(precision), rank, context.random)


def _precompute_latents(
    candidates: list[Tensor], network: Network, curvature: Curvature, X: Tensor
) -> Callable[[int], Latent]:
    """Differentiate once for all ``candidates``, each (M, D, R). Return a lookup by their index."""
    stacked = torch.stack(candidates, 2).to(network.weights.dtype)
    size = stacked.shape[1]
    n_directions = stacked[0, 0].numel()
    # With more directions than the INR has weights, the full Jacobian is cheaper.
    is_full = n_directions > size
    compute_jacobian = curvature.jacobian if is_full else network.bind_jacobian(stacked.flatten(2))
    chunk_rows = network.get_chunk_size(4 * network.n_latent * min(size, n_directions))
    chunks = [compute_jacobian(X[:, rows]) for rows in iter_slices(X.shape[1], chunk_rows)]
    jacobian = torch.cat(chunks, 3)
    outputs = network.predict_in_chunks(X)[:, None]

    def get_latent(index: int) -> Latent:
        if is_full:
            return Latent(outputs, (stacked[:, None, :, index].mT @ jacobian)[:, None])
        return Latent(outputs, jacobian.chunk(len(candidates), 2)[index][:, None])

    return get_latent


def compute_sample_factor(draws: Tensor) -> Tensor:
    """Return a factor, (M, D, S), of the sample covariance of ``draws``, (S, M, D)."""
    return (draws - draws.mean(0)).permute(1, 2, 0) / (len(draws) - 1) ** 0.5


def sketch_factor(factor: Tensor, rank: int, random: TensorGenerator) -> Tensor:
    """Project ``factor`` onto ``rank`` random columns. The covariance is kept in expectation."""
    n_members, _, size = factor.shape
    if size <= rank:
        return factor
    basis = torch.linalg.qr(random.draw_normal(n_members, size, rank, dtype=factor.dtype)).Q
    return factor @ basis * math.sqrt(size / rank)
