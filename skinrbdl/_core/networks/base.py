"""The network interface that training and the posteriors use."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from ..utils.memory import MemoryEstimate, iter_slices
from .members import MemberConfig
from .siren import Siren

# Maps the outputs, (M, O, n), to the gradient of a loss with respect to them.
OutputGradient = Callable[[Tensor], Tensor]
# Maps X and an OutputGradient to the loss's gradient with respect to the modulated weights.
# The next call overwrites the returned buffer.
Backpropagation = Callable[[Tensor, OutputGradient], Tensor]
# Maps X to the latent outputs' derivatives along R directions, (M, C, R, n).
Jacobian = Callable[[Tensor], Tensor]
# Maps X to k(Z, X), (M, C, m, n), and k(x, x), (M, C, n).
Kernel = Callable[[Tensor], tuple[Tensor, Tensor]]


class TrainingMode(NamedTuple):
    """Enables dropout, batch statistics and each member's data augmentation."""

    members: list[MemberConfig]
    generator: TensorGenerator


@dataclass(frozen=True)
class Network(ABC):
    """M networks of one architecture. ``X`` is (M, n, ...), one batch per member.

    Attributes
    ----------
    weights : all parameters in one flat buffer, a concatenation of (M, *shape) tensors.
    shapes : the shape of each parameter tensor in one member.
    n_latent : C, the number of leading outputs that the posterior covers.
    inr : the INR that generates the factors ξ, or None for an unmodulated network.
    """

    weights: Tensor
    shapes: list[list[int]]
    n_latent: int
    inr: Siren | None

    needs_autograd: ClassVar[bool] = True

    @abstractmethod
    def compute_outputs(self, X: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return (M, O, n) in the dtype of X. ``weights`` defaults to ``trained_weights``."""

    @abstractmethod
    def bind_backpropagation(
        self, weights: Tensor, training: TrainingMode | None
    ) -> Backpropagation:
        """Bind backpropagation to the flat buffer ``weights``, which each call reads again."""

    @abstractmethod
    def bind_jacobian(self, directions: Tensor) -> Jacobian:
        """Bind the latent outputs' Jacobian to ``directions``, (M, D, R), of the INR's weights."""

    @abstractmethod
    def bind_kernel(self, Z: Tensor) -> Kernel:
        """Bind each latent output's neural tangent kernel to the inducing points Z, (m, ...)."""

    @abstractmethod
    def get_modulated_views(self, flat: Tensor) -> list[Tensor]:
        """Return the views of the buffer ``flat`` that the INR's factors multiply."""

    @abstractmethod
    def get_chunk_size(self, elements_per_row: int) -> int:
        """Return the rows per chunk, if the caller allocates ``elements_per_row`` per member."""

    def predict_in_chunks(self, X: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the outputs, (M, O, n) in float64, computed one chunk of rows at a time."""
        row_slices = iter_slices(X.shape[1], self.get_chunk_size(0))
        chunks = [self.compute_outputs(X[:, row_slice], weights) for row_slice in row_slices]
        return torch.cat(chunks, 2).double()

    @abstractmethod
    def compute_weight_jvp(self, X: Tensor, tangents: Sequence[Tensor]) -> Tensor:
        """Return the derivatives, (M, C, R, n), along R flat tangents of the kernel's weights."""

    @property
    def kernel_jitter(self) -> float:
        """The relative diagonal jitter that keeps a rounded kernel matrix positive definite."""
        return 1e-11

    def estimate_training_memory(self, batch_size: int) -> list[MemoryEstimate]:
        """Return the peak memory of training.

        The three ``estimate_*`` methods default to no estimate, so a user's module has no limit.
        """
        return []

    def estimate_jacobian_memory(self) -> list[MemoryEstimate]:
        return []

    def estimate_kernel_memory(self, n_points: int) -> list[MemoryEstimate]:
        return []

    def get_matrices(self, flat: Tensor) -> list[Tensor]:
        """Return the views of the buffer ``flat`` that the optimizer preconditions separately."""
        return self.split_weights(flat)

    def get_running_statistics(self) -> list[Tensor]:
        """Return the tensors, (M, ...), that training updates besides the weights."""
        return []

    def prune_inputs(self, threshold: Tensor) -> None:  # noqa: B027
        """Soft-threshold each input's weights as a group, by ``threshold``, (M, 1, 1)."""

    @cached_property
    def n_members(self) -> int:
        return len(self.weights) // sum(map(math.prod, self.shapes))

    def split_weights(self, flat: Tensor) -> list[Tensor]:
        """Return one (M, *shape) view of the buffer ``flat`` per entry of ``shapes``."""
        sizes = [self.n_members * math.prod(shape) for shape in self.shapes]
        return [
            segment.view(self.n_members, *shape)
            for segment, shape in zip(flat.split(sizes), self.shapes, strict=True)
        ]

    @property
    def siren(self) -> Siren:
        assert self.inr is not None, "siren requires a network with an INR, but inr is None"
        return self.inr

    def compute_factors(self, theta: Tensor) -> Tensor:
        """Return ξ in the layout of ``weights``, with 1 for the unmodulated parameters."""
        flat = torch.ones_like(self.weights)
        views = self.get_modulated_views(flat)
        segments = self.siren.compute_factors(theta).split([view[0].numel() for view in views], 1)
        for view, segment in zip(views, segments, strict=True):
            view.copy_(segment.view(view.shape))
        return flat

    def compute_modulated_weights(self, theta: Tensor) -> Tensor:
        """Return w ∘ ξ in the layout of ``weights``."""
        return self.compute_factors(theta).mul_(self.weights)

    def compute_inr_gradient(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """Map a flat ``gradient`` with respect to w ∘ ξ to one with respect to θ, (M, D)."""
        views = self.get_modulated_views(gradient * self.weights)
        return self.siren.vjp(theta, torch.cat([view.flatten(1) for view in views], 1))

    def compute_weight_tangents(self, directions: Tensor) -> list[Tensor]:
        """Return w ∘ ∂ξ/∂θ along ``directions``, (M, D, R): (M, R, ...) per modulated tensor."""
        views = self.get_modulated_views(self.weights)
        segments = self.siren.jvp(directions).split([view[0].numel() for view in views], 2)
        return [
            segment.unflatten(2, view.shape[1:]).mul_(view[:, None])
            for segment, view in zip(segments, views, strict=True)
        ]

    @cached_property
    def trained_weights(self) -> Tensor:
        """w ∘ ξ. It is cached, so it must not be read before training has ended."""
        return self.weights if self.inr is None else self.compute_modulated_weights(self.inr.theta)
