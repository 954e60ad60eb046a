"""The generalized Gauss-Newton matrix over the INR's weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ..likelihoods.base import Likelihood
from ..networks.base import Jacobian, Network
from ..training.split import Batch, Split, sample_by_weight
from ..utils.memory import iter_slices
from .base import PosteriorContext

# The sum is estimated from a sample of rows. It has the default size, more rows while all their
# Jacobians fit the lower element count, and fewer if one member's exceed the higher.
_DEFAULT_ROWS = 512
_MAX_ROWS = 4096
_MIN_ROWS = 128
_SMALL_JACOBIAN_ELEMENTS = 2**18
_MAX_JACOBIAN_ELEMENTS = 2**22


def count_curvature_rows(network: Network) -> int:
    """Return the maximum number of rows that the curvature is summed over."""
    row_elements = network.n_latent * network.siren.theta.shape[1]
    n_rows = _SMALL_JACOBIAN_ELEMENTS // (row_elements * network.n_members)
    n_rows = min(max(n_rows, _DEFAULT_ROWS), _MAX_ROWS)
    return max(min(n_rows, _MAX_JACOBIAN_ELEMENTS // row_elements), _MIN_ROWS)


@dataclass(frozen=True)
class Curvature:
    """Σ_n J_nᵀ H_n J_n, diagonalized once so that a prior only shifts its eigenvalues.

    Attributes
    ----------
    eigenvalues : (M, D).
    eigenvectors : (M, D, D), in columns.
    jacobian : computes the Jacobian in the INR's weights.
    typical_kernel : the median of J·J, which is an output's variance under a precision of 1.
    rows : the summed rows with their Jacobian (M, C, D, n) as X, if they were requested.
    outputs : the network's outputs on the summed rows.
    """

    eigenvalues: Tensor
    eigenvectors: Tensor
    jacobian: Jacobian
    typical_kernel: float
    rows: Batch | None
    outputs: Tensor

    @classmethod
    def from_context(cls, context: PosteriorContext, store_rows: bool = False) -> Self:
        network = context.network
        identity = torch.diag_embed(torch.ones_like(network.siren.theta))
        compute_jacobian = network.bind_jacobian(identity)
        total = torch.zeros_like(identity, dtype=torch.float64)
        chunk_rows = network.get_chunk_size(4 * network.n_latent * identity.shape[1])
        kernels = []
        outputs = []
        chunks = []
        for X, y, weight in _iter_chunks(context.split, count_curvature_rows(network), chunk_rows):
            jacobian = compute_jacobian(X)
            outputs.append(network.compute_outputs(X).double())
            factor = context.likelihood.whiten_jacobian(outputs[-1], y, jacobian.double())
            factor = (factor * weight.sqrt()[:, None, None]).transpose(1, 2).flatten(2)
            total.baddbmm_(factor, factor.mT)
            kernels.append(jacobian.square().sum(2))
            if store_rows:
                chunks.append((jacobian, y, weight))
        eigenvalues, eigenvectors = torch.linalg.eigh(total)
        fields = [torch.cat(field, -1) for field in zip(*chunks, strict=True)]
        return cls(
            eigenvalues=eigenvalues.clamp_min(0),
            eigenvectors=eigenvectors,
            jacobian=compute_jacobian,
            typical_kernel=float(torch.cat(kernels, 2).median()) or 1.0,
            rows=Batch(*fields) if store_rows else None,
            outputs=torch.cat(outputs, 2),
        )

    def build_score_function(
        self, likelihood: Likelihood, whitener: Tensor, precision: float, temperature: float = 1.0
    ) -> Callable[[Tensor], Tensor]:
        """Return the gradient of the linearized log posterior in z, (S, M, D), with θ = θ* + L z.

        L is ``whitener``. As in Laplace, θ* is treated as the mode: the gradient that early
        stopping left there is subtracted.
        """
        assert self.rows is not None, "from_context needs store_rows=True"
        jacobian, y, weight = self.rows
        n_latent = likelihood.n_latent
        prior = precision * whitener.mT @ whitener
        design = whitener.mT.to(jacobian.dtype) @ jacobian.transpose(1, 2).flatten(2)
        weight = weight[:, None] / temperature
        gradient_at_mode, _ = likelihood.compute_gradient_and_curvature(self.outputs, y)

        def compute_output_gradient(shift: Tensor) -> Tensor:
            outputs = self.outputs.clone()
            outputs[:, :n_latent] += shift
            gradient, _ = likelihood.compute_gradient_and_curvature(outputs, y)
            return (gradient - gradient_at_mode) * weight

        def compute_score(points: Tensor) -> Tensor:
            z = points.transpose(0, 1)
            shifts = (z.to(design.dtype) @ design).unflatten(2, (n_latent, -1))
            gradients = torch.stack(list(map(compute_output_gradient, shifts.unbind(1))), 1)
            return (gradients.flatten(2).to(design.dtype) @ design.mT - z @ prior).transpose(0, 1)

        return compute_score

    def compute_covariance_factor(self, prior_precision: float) -> Tensor:
        """Return L, (M, D, D), with L Lᵀ = (GGN + ``prior_precision`` · I)⁻¹."""
        return self.eigenvectors * (self.eigenvalues[:, None] + prior_precision).rsqrt()


def _iter_chunks(split: Split, max_rows: int, chunk_rows: int) -> Iterator[Batch]:
    """Yield all the training rows or, above ``max_rows``, a sample in proportion to weight."""
    if split.n_train <= max_rows:
        yield from split.iter_training_chunks(chunk_rows)
        return
    weight = split.rows.weight[split.train] * (split.train >= 0)
    sample_weight = weight.sum(1, keepdim=True) / max_rows
    sample = split.train.gather(1, sample_by_weight(weight, max_rows))
    for rows in iter_slices(max_rows, chunk_rows):
        batch = split.gather_batch(sample[:, rows])
        yield batch._replace(weight=sample_weight.expand_as(batch.weight))
