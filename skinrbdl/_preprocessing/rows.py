"""A canonical form of the rows, in which a weight is exactly a repeat count.

A table is called discrete if new rows can be expected to repeat its inputs.
"""

from collections.abc import Container
from itertools import chain

import numpy as np

# A table is discrete if more than this fraction of its weight has inputs that recur.
_MIN_RECURRING_FRACTION = 0.2
# Of the weight of repeated inputs, the fraction that must have conflicting targets.
_MIN_CONFLICTING_FRACTION = 0.1
# Splitting gives about this many rows at most, or twice the merged rows if that is more.
_MAX_SPLIT_ROWS = 2000
# A numeric column with more distinct values than this is continuous, and is no axis of a grid.
_MAX_GRID_VALUES = 10
# The rows fill a grid that has at most this many cells for each row.
_MAX_GRID_CELLS_PER_ROW = 2


def merge_rows(*arrays: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows and merge those equal in all ``arrays``; return their indices and weights."""
    _, indices, inverse = np.unique(_rank_rows(*arrays), return_index=True, return_inverse=True)
    return indices, np.bincount(inverse, weight)


def split_rows_if_discrete(
    X: np.ndarray, indices: np.ndarray, weight: np.ndarray, categorical_columns: Container[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Split the merged rows ``X[indices]`` of a discrete table; return new indices and weights.

    There the repeats are independent observations: a fold that held out every (x, yes) would
    leave only (x, no) to train on.
    """
    max_rows = max(_MAX_SPLIT_ROWS, 2 * len(indices))
    weight_per_copy = max(weight.sum() / max_rows, 1)
    n_copies = np.maximum(np.floor(weight / weight_per_copy), 1).astype(int)
    if n_copies.max() == 1 or not _is_discrete(X, indices, weight, categorical_columns):
        return indices, weight
    return indices.repeat(n_copies), (weight / n_copies).repeat(n_copies)


def is_discrete_table(X: np.ndarray, y: np.ndarray, weight: np.ndarray, n_categorical: int) -> bool:
    """Test unmerged rows. The first ``n_categorical`` columns of ``X`` are the categorical ones."""
    return _is_discrete(X, *merge_rows(X, y, weight=weight), range(n_categorical))


def _is_discrete(
    X: np.ndarray, indices: np.ndarray, weight: np.ndarray, categorical_columns: Container[int]
) -> bool:
    input_ranks = _rank_rows(X)[indices]
    # Merged rows with equal inputs have different targets.
    is_conflicting = np.bincount(input_ranks)[input_ranks] > 1
    conflicting_weight = weight[is_conflicting].sum()
    repeated_weight = weight[is_conflicting | (weight >= 2)].sum()
    if _has_independent_repeats(weight, conflicting_weight, repeated_weight):
        recurring_weight = repeated_weight
    else:
        recurring_weight = conflicting_weight
    if recurring_weight / weight.sum() > _MIN_RECURRING_FRACTION:
        return True
    return _is_dense_grid(X, indices, categorical_columns)


def _has_independent_repeats(
    weight: np.ndarray, conflicting_weight: float, repeated_weight: float
) -> bool:
    """Distinguish repeated observations from duplicates made by joins, resampling or weights.

    Observations of one input sometimes differ in their target, and their counts have a long tail:
    most rows occur once, and a row that has recurred is more likely to recur again.
    """
    n_once = np.count_nonzero(np.isclose(weight, 1))
    n_twice = np.count_nonzero(np.isclose(weight, 2))
    n_three_times = np.count_nonzero(np.isclose(weight, 3))
    n_above_twice = np.count_nonzero(weight > 2)
    has_long_tail = n_once > n_twice > n_three_times and n_once * n_above_twice > n_twice**2
    return bool(has_long_tail and conflicting_weight > _MIN_CONFLICTING_FRACTION * repeated_weight)


def _is_dense_grid(X: np.ndarray, indices: np.ndarray, categorical_columns: Container[int]) -> bool:
    n_cells = 1
    for column_index, column in enumerate(X.reshape(len(X), X[0].size).T):
        n_values = len(np.unique(column[indices]))
        n_cells *= n_values
        is_continuous = n_values > _MAX_GRID_VALUES and column_index not in categorical_columns
        if is_continuous or n_cells > _MAX_GRID_CELLS_PER_ROW * len(indices):
            return False
    return True


def _rank_rows(*arrays: np.ndarray) -> np.ndarray:
    """Return (n,) lexicographic ranks. Each column is read only in the rows that are still tied."""
    n_rows = len(arrays[0])
    ranks = np.zeros(n_rows, dtype=np.int64)
    columns = chain.from_iterable(array.reshape(n_rows, array[0].size).T for array in arrays)
    for column in columns:
        tied = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
        if len(tied) == 0:
            break
        group_keys = ranks[tied] * n_rows
        keys = group_keys + np.unique(column[tied], return_inverse=True)[1]
        sorted_keys = np.sort(keys)
        # A rank counts the preceding rows, so a tied group splits within its own range of ranks.
        ranks[tied] += np.searchsorted(sorted_keys, keys) - np.searchsorted(sorted_keys, group_keys)
    return ranks
