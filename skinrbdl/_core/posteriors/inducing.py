"""Inducing points, and the Nyström features of a tangent kernel on them."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ..networks.base import Kernel, Network
from ..utils.generator import TensorGenerator
from ..utils.linalg import invert_cholesky, multiply_lower
from ..utils.threads import limit_to_one_thread

# The default counts for one output. At the maximum, ten members store 6.4 MB.
_MIN_POINTS = 248
_MAX_POINTS = 400
# Above this row count the points decrease, so that rows · points² stays constant.
_CONSTANT_COST_ROWS = 12_000
# The std of a perturbed point, in mean absolute deviations, which are robust to an outlier.
_PERTURBATION_STD = 0.7


def count_default_points(n_latent: int, n_rows: int) -> int:
    """Return more points for more rows, within limits on the time and on the stored size.

    The time is rows · outputs · points², and the size is outputs · points². The minimum leaves
    capacity for later rows.
    """
    max_points = _MAX_POINTS * min(_CONSTANT_COST_ROWS / n_rows, 1) ** 0.5
    count = max(min(_MIN_POINTS + n_rows / 2, max_points), _MIN_POINTS)
    return 8 * round(count / n_latent**0.5 / 8)


def choose_points(
    X: Tensor, n_points: int, random: TensorGenerator, perturbed_fraction: float = 0.5
) -> Tensor:
    """Draw rows of ``X``, and perturb a fraction of them. If all rows fit, each is a point.

    Perturbed points cover regions that only later rows reach, and fill the set if rows are few.
    """
    n_exact = len(X) if len(X) <= n_points else n_points - round(perturbed_fraction * n_points)
    order = random.draw_permutation(len(X))
    points = X[order[torch.arange(n_points, device=X.device) % len(X)]]
    deviation = (points - points.mean(0)).abs().mean()
    noise = random.draw_normal(n_points - n_exact, *X.shape[1:], dtype=X.dtype)
    points[n_exact:] += _PERTURBATION_STD * torch.where(deviation > 0, deviation, 1) * noise
    return points


@dataclass(frozen=True)
class InducingFeatures:
    """φ(x) = W k(Z, x) with W K_zz Wᵀ = I, so that φ·φ' is the Nyström kernel.

    Attributes
    ----------
    kernel : bound to the inducing points Z.
    whitener : W, lower triangular (M, C, m, m) in float64. Each latent output has its own kernel.
    typical_kernel : the median of k(z, z).
    """

    kernel: Kernel
    whitener: Tensor
    typical_kernel: float

    @classmethod
    def from_points(cls, network: Network, points: Tensor, jitter: float) -> Self:
        """``jitter`` is the fraction of its diagonal that is added to K_zz."""
        # A loaded model recomputes this, and one thread makes it round as the fit did.
        with nullcontext() if network.needs_autograd else limit_to_one_thread():
            kernel = network.bind_kernel(points)
            gram, diagonal = kernel(points.expand(network.n_members, *points.shape))
            gram.diagonal(dim1=2, dim2=3).add_(jitter * diagonal)
            return cls(kernel, invert_cholesky(gram, 1e-30), float(diagonal.median()) or 1.0)

    def __call__(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return φ, (M, C, m, n), and the residual variance k(x, x) − φ·φ, (M, C, n)."""
        cross, diagonal = self.kernel(X)
        features = multiply_lower(self.whitener, cross)
        return features, (diagonal - torch.mul(features, features, out=cross).sum(2)).clamp_min(0)
