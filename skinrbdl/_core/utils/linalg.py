"""Linear algebra on stacks of triangular and symmetric matrices.

torch has no product that skips a triangle, so on a CPU these work in bands of rows.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .memory import iter_slices

#: Metadata for a dataclass field of matrices of which only the lower triangles are stored.
TRIANGULAR = {"triangular": True}
#: The optimizer rotates no matrix dimension above this: it would cost more than it saves.
MAX_ROTATED_DIMENSION = 160
_N_BANDS = 5
_MIN_BAND_ROWS = 64


def fill_upper_triangle(lower: Tensor) -> Tensor:
    """Return the symmetric matrices that have the lower triangles of ``lower``."""
    return lower.tril() + lower.tril(-1).mT


def compute_cholesky(matrix: Tensor, shift: float) -> Tensor:
    """Return the Cholesky factor of a positive semi-definite ``matrix`` plus ``shift`` · I."""
    shifted = matrix.clone()
    # The relative term keeps the matrix positive definite where the shift is lost to rounding.
    shifted.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-12).add_(shift)
    factor: Tensor = torch.linalg.cholesky(shifted)
    return factor


def invert_cholesky(matrix: Tensor, shift: float) -> Tensor:
    """Return the lower triangular W with Wᵀ W = (``matrix`` + ``shift`` · I)⁻¹."""
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    lower = compute_cholesky(matrix, shift)
    inverse: Tensor = torch.linalg.solve_triangular(lower, identity, upper=False)
    return inverse.contiguous()


def multiply_lower(lower: Tensor, columns: Tensor) -> Tensor:
    """Return ``lower @ columns`` for lower triangular (M, C, m, m) and (M, C, m, n)."""
    product = torch.empty_like(columns)
    left = lower.flatten(0, 1)
    right = columns.flatten(0, 1)
    out = product.flatten(0, 1)
    for band in _iter_bands(lower):
        torch.bmm(left[:, band, : band.stop], right[:, : band.stop], out=out[:, band])
    return product


def add_outer_products(gram: Tensor, features: Tensor, beta: Tensor) -> None:
    """Add Σ β φ φᵀ to the lower triangle of (M, C, m, m), for φ (M, C, m, n) and β (M, C, n).

    The entries above the diagonal become stale; ``cholesky`` and ``eigh`` do not read them.
    """
    scaled = (features * beta.sqrt()[:, :, None]).flatten(0, 1)
    total = gram.flatten(0, 1)
    for band in _iter_bands(gram):
        total[:, band, : band.stop].baddbmm_(scaled[:, band], scaled[:, : band.stop].mT)


def _iter_bands(matrices: Tensor) -> Iterator[slice]:
    size = matrices.shape[-1]
    n_bands = _N_BANDS if matrices.is_cpu else 1
    return iter_slices(size, max(8 * math.ceil(size / (8 * n_bands)), _MIN_BAND_ROWS))
