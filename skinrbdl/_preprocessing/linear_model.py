"""Dense weighted least squares and ridge regression, on an orthogonal basis of the design.

A basis and its targets have rows that are scaled by the square roots of their weights.

``xp`` is the arrays' module. The core passes torch, because NumPy's BLAS threads can be limited
only for the whole process, and so would ignore the thread limit of a small fit.
"""

from typing import Any

import numpy as np

from .statistics import ArrayT


class RidgeRegression:
    """Minimizes Σ w (y − b − xᵀu)² + λ ‖u‖² on ``X`` (n, d), for each λ of ``penalties`` (P,).

    ``weight`` (n,) is positive and sums to 1.
    """

    def __init__(self, X: ArrayT, weight: ArrayT, penalties: ArrayT, xp: Any = np) -> None:
        self.weight: Any = weight
        self._sqrt_weight = weight[:, None] ** 0.5
        scaled = subtract_column_means(X, weight) * self._sqrt_weight
        self._basis, squared_norms = rotate_to_orthogonal(scaled, xp=xp)
        self._gains = 1 / (squared_norms + penalties[:, None])
        self._leverage = (self._gains @ self._basis.T**2 + weight).T.clip(max=1 - 1e-9)

    def compute_leave_one_out_residuals(self, y: ArrayT) -> ArrayT:
        """Return ``y`` (n,) less each row's prediction from the other rows, shape (n, P)."""
        scaled = subtract_column_means(y[:, None], self.weight) * self._sqrt_weight
        residuals = compute_residuals(self._basis, scaled, self._gains)
        return residuals / (1 - self._leverage) / self._sqrt_weight


def subtract_column_means(X: ArrayT, weight: ArrayT) -> ArrayT:
    """Subtract the column means from ``X`` (n, d), for ``weight`` (n,) that sums to 1."""
    return X - weight @ X


def compute_residuals(basis: ArrayT, y: ArrayT, gains: Any = 1) -> ArrayT:
    """Return ``y``, (n,) or (n, C), less its fitted values on an orthogonal ``basis`` (n, d).

    ``gains`` is 1 / (squared column norm + λ), and broadcasts against the coefficients (C, d).
    """
    return y - ((y.T @ basis * gains) @ basis.T).T


def extend_basis(basis: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Append ``column`` (n,) to the orthonormal ``basis`` (n, d), by Gram-Schmidt."""
    direction = compute_residuals(basis, column)
    return np.column_stack([basis, direction / (np.linalg.norm(direction) + 1e-30)])


def rotate_to_orthogonal(X: ArrayT, stride: int = 1, xp: Any = np) -> tuple[ArrayT, ArrayT]:
    """Rotate ``X`` (n, d), which leaves a ridge fit unchanged, to have orthogonal columns.

    Also return their squared norms, (d,). Both hold exactly on the rows ``X[::stride]``.
    """
    subsample = xp.asarray(X[::stride], dtype=xp.float64, device=X.device)
    squared_norms, rotation = xp.linalg.eigh(subsample.T @ subsample)
    return X @ xp.asarray(rotation, dtype=X.dtype, device=X.device), squared_norms.clip(min=0)
