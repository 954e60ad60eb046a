"""A linear mixed model, fitted under K weightings of the rows at once.

The target is Σ_b Z_b u_b plus noise, with u_b ~ N(0, σ² / λ_b) for each design block Z_b. One block
is a spline basis of the ordinary features; each of the others has a coefficient for every level or
token of one column. In shapes, n counts rows, L a block's coefficients and C the target scores.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .linear_model import rotate_to_orthogonal
from .statistics import compute_effect_posterior

_N_BACKFITTING_SWEEPS = 2
# Conjugate gradient iterations for the spline block alone.
_SPLINE_ITERATIONS = 2
# For a block of tokens alone.
_TOKEN_ITERATIONS = 6
# For all the blocks jointly.
_JOINT_ITERATIONS = 12
# Hinge features are added only while the spline block has fewer features than this.
_MAX_SPLINE_FEATURES = 128
# And only while it has this many rows for each feature.
_MIN_ROWS_PER_FEATURE = 20
# The most hinges for one feature.
_MAX_KNOTS = 8
# The size of the subsample that determines the knots and the orthogonalization.
_MAX_SUBSAMPLE_ROWS = 20_000
# The candidates for λ, in descending order, in units of the mean row weight.
_PENALTIES = [4.0**power for power in range(4, -4, -1)]
# A block must lower the cross-validated error by this many standard errors.
_MIN_Z_SCORE = 2.2
# Or by this multiple of the mean error per row, since a gain on a few rows, such as holidays,
# cannot reach that z-score.
_MIN_GAIN_IN_ROWS = 30


@dataclass(frozen=True)
class DesignBlock:
    """One block Z of the design matrix.

    Attributes
    ----------
    matrix : (n, L), dense or sparse.
    n_iterations : the conjugate gradient iterations that solve for this block alone.
    """

    matrix: Any
    n_iterations: int

    @classmethod
    def from_sparse(cls, matrix: csr_array) -> "DesignBlock":
        # With at most one entry per row, the normal equations are diagonal.
        is_diagonal = np.diff(matrix.indptr).max() <= 1
        return cls(matrix, 1 if is_diagonal else _TOKEN_ITERATIONS)

    @classmethod
    def from_features(cls, X: np.ndarray) -> "DesignBlock":
        """Build a linear spline basis: an intercept, ``X`` (n, d), and hinges at its quantiles."""
        stride = len(X) // _MAX_SUBSAMPLE_ROWS + 1
        subsample = X[::stride]
        n_distinct = 1 + (np.diff(np.sort(subsample, 0), axis=0) != 0).sum(0)
        nonbinary_columns = np.flatnonzero(n_distinct > 2)
        max_hinges = min(_MAX_SPLINE_FEATURES, len(X) // _MIN_ROWS_PER_FEATURE) - X.shape[1]
        n_knots = int(np.clip(max_hinges // max(len(nonbinary_columns), 1), 0, _MAX_KNOTS))
        levels = np.arange(1, n_knots + 1) / (n_knots + 1)
        hinges = [
            np.maximum(X[:, column] - np.float32(knot), 0)
            for column in nonbinary_columns
            for knot in np.unique(np.quantile(subsample[:, column], levels))
        ]
        matrix = np.column_stack([np.zeros(len(X), np.float32), X, *hinges])
        matrix -= matrix.mean(0)
        matrix[:, 0] = 1
        if matrix.shape[1] <= 4 * _MAX_SPLINE_FEATURES:
            # Orthogonal columns make the normal equations nearly diagonal.
            matrix, _ = rotate_to_orthogonal(matrix, stride)
        return cls(matrix, _SPLINE_ITERATIONS)

    @property
    def spline_penalty(self) -> float:
        """The fixed λ of a spline block."""
        return float(self.matrix.shape[1] ** 0.5)

    @cached_property
    def squared_matrix(self) -> Any:
        """The elementwise square of Z."""
        return self.matrix * self.matrix

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        """Return Z u, (n, K, C), for ``coefficients`` (L, K, C)."""
        return _multiply_stack(self.matrix, coefficients)

    def compute_precision(self, weights: np.ndarray) -> np.ndarray:
        """Return the diagonal of Zᵀ W Z, (L, K, 1), for ``weights`` (n, K, 1)."""
        return _multiply_stack(self.squared_matrix.T, weights)

    def compute_shrinkage(self, weights: np.ndarray, penalty: float) -> np.ndarray:
        """Return the fraction of each coefficient's prior variance that rows remove, (L, K, 1)."""
        precision = self.compute_precision(weights)
        # The fraction equals the posterior mean of an effect whose residuals are all 1.
        return compute_effect_posterior(precision, precision, penalty)[0]

    def fit(self, target: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
        """Return this block's ridge coefficients, (L, K, C), for ``target`` (n, K, C)."""
        return _solve_ridge([self], [penalty], target, weights, self.n_iterations)[0]


def fit_blocks_jointly(
    spline: DesignBlock,
    blocks: dict[int, DesignBlock],
    penalties: dict[int, float],
    target: np.ndarray,
    weights: np.ndarray,
) -> dict[int, np.ndarray]:
    """Return the coefficients (L, K, C) of ``blocks``, for target (n, C) and weights (n, K, 1)."""
    _, *coefficients = _solve_ridge(
        [spline, *blocks.values()],
        [spline.spline_penalty, *(penalties[key] for key in blocks)],
        target[:, None],
        weights,
        _JOINT_ITERATIONS,
    )
    return dict(zip(blocks, coefficients, strict=True))


def select_penalties(
    spline: DesignBlock,
    blocks: dict[int, DesignBlock],
    target: np.ndarray,
    weight: np.ndarray,
    row_folds: np.ndarray,
) -> dict[int, float]:
    """Return λ for each of ``blocks`` that significantly lowers the cross-validated error.

    ``target`` is (n, C), ``weight`` (n,) has mean 1, and ``row_folds`` (n,) is each row's fold.
    """
    rows = np.arange(len(row_folds))
    weights = make_fold_weights(weight, row_folds, row_folds.max() + 1)

    def compute_held_out_errors(residual: np.ndarray) -> np.ndarray:
        return np.asarray(weight * np.square(residual[rows, row_folds]).sum(1, float))

    def select_penalty(block: DesignBlock, residual: np.ndarray) -> tuple[float, np.ndarray] | None:
        """Return the best λ and its coefficients, or None if the gain is not significant."""
        baseline_errors = compute_held_out_errors(residual)
        large_gain = _MIN_GAIN_IN_ROWS * baseline_errors.mean()
        best = None
        best_gain = 0.0
        for penalty in _PENALTIES:
            coefficients = block.fit(residual, weights, penalty)
            errors = compute_held_out_errors(residual - block.predict(coefficients))
            gains = baseline_errors - errors
            if gains.sum() < best_gain:
                break
            best_gain = gains.sum()
            min_gain = min(_MIN_Z_SCORE * np.linalg.norm(gains), large_gain)
            # Once a block is significant, a smaller λ only needs a lower error.
            if best is not None or best_gain > min_gain:
                best = (penalty, coefficients)
        return best

    # Backfitting: fit each block in turn to the residual of the others.
    residual = target[:, None].repeat(weights.shape[1], 1)
    spline_prediction = np.zeros_like(residual)
    penalties: dict[int, float] = {}
    coefficients: dict[int, np.ndarray] = {}
    for _ in range(_N_BACKFITTING_SWEEPS):
        residual += spline_prediction
        spline_prediction = spline.predict(spline.fit(residual, weights, spline.spline_penalty))
        residual -= spline_prediction
        for key, block in blocks.items():
            if key in coefficients:
                residual += block.predict(coefficients.pop(key))
            if (selection := select_penalty(block, residual)) is not None:
                penalties[key], coefficients[key] = selection
                residual -= block.predict(coefficients[key])
        if not coefficients:
            break
    return {key: penalties[key] for key in sorted(coefficients)}


def make_fold_weights(weight: np.ndarray, row_folds: np.ndarray, n_folds: int) -> np.ndarray:
    """Return (n, n_folds, 1) in float32: ``weight``, with 0 in column k for the rows of fold k."""
    is_training = row_folds[:, None] != np.arange(n_folds)
    return np.asarray((weight[:, None] * is_training)[..., None], np.float32)


def _solve_ridge(
    blocks: list[DesignBlock],
    penalties: list[float],
    target: np.ndarray,
    weights: np.ndarray,
    n_iterations: int,
) -> list[np.ndarray]:
    """Solve (Zᵀ W Z + Λ) u = Zᵀ W y by conjugate gradients with a Jacobi preconditioner."""
    sizes = [block.matrix.shape[1] for block in blocks]
    boundaries = np.cumsum(sizes[:-1], dtype=int)
    penalty = np.repeat(penalties, sizes).astype(np.float32)[:, None, None]

    def multiply_design(vector: np.ndarray) -> np.ndarray:
        """Return Z u."""
        return reduce(np.add, map(DesignBlock.predict, blocks, np.split(vector, boundaries)))

    def multiply_weighted_transpose(values: np.ndarray) -> np.ndarray:
        """Return Zᵀ W y."""
        weighted = weights * values
        return np.concatenate([_multiply_stack(block.matrix.T, weighted) for block in blocks])

    precision = np.concatenate([block.compute_precision(weights) for block in blocks])
    residual = multiply_weighted_transpose(target)
    # The one-way posterior solves the diagonal of the system, and so is exact if that is all.
    direction, preconditioner = compute_effect_posterior(precision, residual, penalty)
    if n_iterations == 1:
        return np.split(direction, boundaries)
    solution = np.zeros_like(direction)
    squared_norm = _compute_inner_products(residual, direction)
    for _ in range(n_iterations):
        product = multiply_weighted_transpose(multiply_design(direction)) + penalty * direction
        step_size = squared_norm / (_compute_inner_products(direction, product) + 1e-30)
        solution += step_size * direction
        residual -= step_size * product
        preconditioned = preconditioner * residual
        previous_squared_norm = squared_norm
        squared_norm = _compute_inner_products(residual, preconditioned)
        direction = preconditioned + squared_norm / (previous_squared_norm + 1e-30) * direction
    return np.split(solution, boundaries)


def _multiply_stack(matrix: Any, stack: np.ndarray) -> np.ndarray:
    """Return ``matrix`` (a, b) times ``stack`` (b, ...), with shape (a, ...)."""
    product: np.ndarray = matrix @ stack.reshape(len(stack), -1)
    return product.reshape(-1, *stack.shape[1:])


def _compute_inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("lkc,lkc->kc", left, right))
