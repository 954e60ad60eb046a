"""A RealNVP over the INR, fitted by the ELBO (INR paper, eq. 10)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from zuko.transforms import (
    ComposedTransform,
    CouplingTransform,
    DependentTransform,
    MonotonicAffineTransform,
)

from ..training.optimizer import Soap
from ..utils.generator import TensorGenerator
from .base import PosteriorContext
from .curvature import Curvature
from .laplace import INRMethod, compute_sample_factor, sketch_factor

_N_COUPLINGS = 4
_HIDDEN_UNITS = 16
_LEARNING_RATE = 0.005
_N_STEPS = 24
_DRAWS_PER_STEP = 8
_MIN_DRAWS = 64


class RealNVP:
    """One flow for each member, built from zuko's couplings and initialized to the identity.

    zuko's built-in flows draw their weights from torch's global generator, so the
    conditioners are stored here, in one flat buffer.
    """

    def __init__(self, n_members: int, size: int, random: TensorGenerator) -> None:
        indices = torch.arange(size, device=random.device)
        self.masks = [indices % 2 == layer % 2 for layer in range(_N_COUPLINGS)]
        tensors = []
        for n_fixed in (int(mask.sum()) for mask in self.masks):
            hidden = random.draw_normal(n_members, n_fixed + 1, _HIDDEN_UNITS, dtype=torch.float64)
            last = hidden.new_zeros(n_members, _HIDDEN_UNITS + 1, 2 * (size - n_fixed))
            tensors += [hidden / math.sqrt(n_fixed + 1), last]
        self.shapes = [tensor.shape for tensor in tensors]
        self.weights = torch.cat([tensor.flatten() for tensor in tensors])

    def __call__(self, base: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Map base draws (S, M, D) to samples, and return the log determinants (S, M)."""
        chunks = weights.split([shape.numel() for shape in self.shapes])
        layers = [chunk.view(shape) for chunk, shape in zip(chunks, self.shapes, strict=True)]
        couplings = [
            CouplingTransform(partial(_build_affine_transform, hidden, last), mask)
            for hidden, last, mask in zip(layers[::2], layers[1::2], self.masks, strict=True)
        ]
        samples, log_det = ComposedTransform(*couplings).call_and_ladj(base.transpose(0, 1))
        return samples.transpose(0, 1), log_det.T

    def fit(
        self,
        compute_score: Callable[[Tensor], Tensor],
        n_steps: int,
        n_draws: int,
        learning_rate: float,
        random: TensorGenerator,
    ) -> None:
        """Maximize E[log p(z)] + entropy, given the gradient of log p at (S, M, D)."""
        optimizer = Soap(self.weights)
        for step in range(n_steps):
            base = random.draw_normal(
                n_draws, self.shapes[0][0], len(self.masks[0]), dtype=torch.float64
            )
            weights = self.weights.detach().requires_grad_()
            with torch.enable_grad():
                samples, log_det = self(base, weights)
                # A scalar with the ELBO's gradient: passing cotangents would import SymPy.
                loss = -(compute_score(samples.detach()) * samples).sum() - log_det.sum()
            optimizer.gradient.copy_(torch.autograd.grad(loss, weights)[0])
            optimizer.step(learning_rate * (1 - step / n_steps))


def _build_affine_transform(hidden: Tensor, last: Tensor, fixed: Tensor) -> DependentTransform:
    units = torch.nn.functional.silu(torch.baddbmm(hidden[:, -1:], fixed, hidden[:, :-1]))
    # The scale factor limits the change of the output when every weight takes a noisy step.
    shift, scale = torch.baddbmm(
        last[:, -1:], units, last[:, :-1], alpha=_HIDDEN_UNITS**-0.5
    ).chunk(2, -1)
    return DependentTransform(MonotonicAffineTransform(shift, scale), 1)


@dataclass(frozen=True)
class Flow(INRMethod):
    """The flow acts on coordinates whitened by Laplace, so it starts as the Laplace posterior."""

    n_samples: int
    kl_weight: float

    def compute_covariance_factor(
        self, context: PosteriorContext, curvature: Curvature, precision: float
    ) -> Tensor:
        n_members, size = curvature.eigenvalues.shape
        random = context.random
        # Weighting the KL term by κ tempers the likelihood by 1 / κ.
        whitener = curvature.compute_covariance_factor(precision * self.kl_weight) * math.sqrt(
            self.kl_weight
        )
        compute_score = curvature.build_score_function(
            context.likelihood, whitener, precision, self.kl_weight
        )
        flow = RealNVP(n_members, size, random)
        flow.fit(compute_score, _N_STEPS, _DRAWS_PER_STEP, _LEARNING_RATE, random)
        rank = math.ceil(self.n_samples / n_members)
        base = random.draw_normal(max(rank + 1, _MIN_DRAWS), n_members, size, dtype=torch.float64)
        return whitener @ sketch_factor(
            compute_sample_factor(flow(base, flow.weights)[0]), rank, random
        )
