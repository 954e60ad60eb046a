"""Feature screening for wide tables, by forward stepwise regression."""

import numpy as np
from scipy.special import chdtri

from .fold_targets import FoldTargets
from .linear_model import compute_residuals, extend_basis, subtract_column_means

# A table with fewer columns is not screened.
_MIN_COLUMNS = 40
# Nor is one with more rows per column.
_MAX_ROWS_PER_COLUMN = 100
# The size of the subsample that each fold screens on.
_MAX_ROWS = 8192
# If selection has not stopped after this many steps, the target is not sparse.
_MAX_STEPS = 64
# The expected number of false positives in one step.
_FALSE_POSITIVE_RATE = 0.5
# The limit on multiplications in one search for an interaction.
_MAX_INTERACTION_OPERATIONS = 2e9
# A residual variance below this counts as an exact fit.
_MIN_NOISE_VARIANCE = 1e-9


def screen_features(
    X: np.ndarray, targets: FoldTargets, generator: np.random.Generator
) -> np.ndarray:
    """Return a mask (n_folds, d) of the columns of ``X`` selected on each fold's training rows.

    All are selected unless the table is wide for its rows and the target depends on few columns.
    """
    n_rows, n_columns = X.shape
    feature_mask = np.ones((len(targets.training_mask), n_columns), bool)
    if n_columns < max(_MIN_COLUMNS, n_rows / _MAX_ROWS_PER_COLUMN):
        return feature_mask
    for fold_index, is_training in enumerate(targets.training_mask):
        rows = generator.permutation(np.flatnonzero(is_training))[:_MAX_ROWS]
        scores = targets.compute_fold_scores(fold_index)
        selected = _select_columns(X[rows], scores[rows], targets.weight[rows])
        if selected is not None:
            feature_mask[fold_index] = np.isin(np.arange(n_columns), selected)
    return feature_mask


def _select_columns(X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> list[int] | None:
    """Add a column, its absolute value or a product of two, while the gain is significant.

    Return the indices of the columns used, or None if selection reaches the step limit.
    """
    n_rows, n_columns = X.shape
    n_scores = y.shape[1]
    weight = weight / weight.sum()
    n_effective_rows = 1 / np.square(weight).sum()
    sqrt_weight = np.sqrt(weight, dtype=np.float32)[:, None]
    X = subtract_column_means(X, weight.astype(np.float32))
    candidates = np.c_[X, np.abs(X)] * sqrt_weight
    squared_norms = np.square(candidates).sum(0)
    min_squared_norms = 1e-3 * squared_norms + 1e-30
    critical_value = _compute_critical_value(candidates.shape[1], n_scores)

    residual = y * sqrt_weight
    basis = np.empty((n_rows, 0), np.float32)
    # The first direction is the intercept.
    direction = sqrt_weight[:, 0]
    selected: list[int] = []
    for step in range(min(_MAX_STEPS, n_rows // 4)):
        basis = extend_basis(basis, direction)
        residual = compute_residuals(basis[:, -1:], residual)
        squared_norms = squared_norms - np.square(basis[:, -1] @ candidates)

        gains = np.square(residual.T @ candidates).sum(0)
        gains = gains / np.maximum(squared_norms, min_squared_norms)
        best = int(gains.argmax())
        degrees_of_freedom = max(n_effective_rows - step - 2, 1)
        noise_variance = (np.square(residual).sum() - gains[best]) / n_scores / degrees_of_freedom
        if gains[best] > critical_value * max(noise_variance, _MIN_NOISE_VARIANCE):
            selected.append(best % n_columns)
            direction = candidates[:, best]
        elif noise_variance > _MIN_NOISE_VARIANCE and (
            pair := _find_interaction(X, residual * sqrt_weight, weight)
        ):
            selected += pair
            direction = X[:, pair].prod(1) * sqrt_weight[:, 0]
        else:
            return selected
    return None


def _find_interaction(
    X: np.ndarray, weighted_residual: np.ndarray, weight: np.ndarray
) -> list[int]:
    """Return the two columns whose product best explains the residual; [] if not significant."""
    n_rows, n_columns = X.shape
    n_scores = weighted_residual.shape[1]
    if n_rows * n_scores * n_columns**2 > _MAX_INTERACTION_OPERATIONS:
        return []
    X = X / (np.sqrt(weight @ np.square(X), dtype=np.float32) + 1e-30)
    gains = sum(np.square((X.T * residual) @ X) for residual in weighted_residual.T)
    # Products have heavy tails, so standardize each by its own variance.
    squared_residual = np.square(weighted_residual)
    row_variances = (squared_residual.mean(1) + squared_residual.mean()) / 2
    variances = (np.square(X).T * row_variances) @ np.square(X)
    statistics = np.triu(gains / (variances + 1e-30), 1)
    if statistics.max() > _compute_critical_value(n_columns**2 // 2, n_scores):
        return list(map(int, np.unravel_index(statistics.argmax(), statistics.shape)))
    return []


def _compute_critical_value(n_tests: int, degrees_of_freedom: int) -> float:
    """Return the Bonferroni-corrected threshold for the maximum of ``n_tests`` χ² statistics."""
    return float(chdtri(degrees_of_freedom, _FALSE_POSITIVE_RATE / n_tests))
