"""SWAG over the INR with a full covariance (INR paper, eq. 8 and 9)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from .base import PosteriorContext
from .curvature import Curvature
from .laplace import INRMethod, compute_sample_factor, sketch_factor

_N_ITERATES = 96
_BURN_IN_STEPS = 4
_DEFAULT_LEARNING_RATE = 0.5


@dataclass(frozen=True)
class SWAG(INRMethod):
    """The covariance of a trajectory of gradient steps, preconditioned by Laplace's covariance.

    The INR's curvature spans many orders of magnitude, so plain steps would move along a few
    directions only. Minibatch noise is zero in the directions that the rows do not constrain, so
    the steps get Langevin noise instead.
    """

    n_samples: int
    learning_rate: float | None

    def compute_covariance_factor(
        self, context: PosteriorContext, curvature: Curvature, precision: float
    ) -> Tensor:
        whitener = curvature.compute_covariance_factor(precision)
        iterates = simulate_trajectory(
            curvature.build_score_function(context.likelihood, whitener, precision),
            whitener[..., 0].shape,
            self.learning_rate or _DEFAULT_LEARNING_RATE,
            context.random,
        )
        rank = math.ceil(self.n_samples / len(whitener))
        return whitener @ sketch_factor(compute_sample_factor(iterates), rank, context.random)


def simulate_trajectory(
    compute_score: Callable[[Tensor], Tensor],
    shape: torch.Size,
    learning_rate: float,
    random: TensorGenerator,
) -> Tensor:
    """Return iterates (S, M, D). A standard normal is stationary at any learning rate up to 1."""
    noise = random.draw_normal(1 + _BURN_IN_STEPS + _N_ITERATES, *shape, dtype=torch.float64)
    iterates = [noise[0]]
    # A gradient far longer than a standard normal's comes from a steep region, and would overshoot.
    max_norm = 2 * math.sqrt(shape[1])
    for draw in noise[1:] * math.sqrt(learning_rate * (2 - learning_rate)):
        gradient = compute_score(iterates[-1][None])[0].renorm(2, 0, max_norm)
        iterates.append(iterates[-1] + learning_rate * gradient + draw)
    return torch.stack(iterates[-_N_ITERATES:])
