"""Evaluation grids that vary one or two columns of a table and hold the others fixed."""

from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_scalar

from .._preprocessing.schema import Schema, parse_numeric_column
from .._preprocessing.table import Table

# Above the maximum of 1 for an observed value, so that complete rows are preferred.
_MISSING_VALUE_DISTANCE = 2


class FeatureAxis(NamedTuple):
    """A numeric column's index, name, ``values`` (n_samples,) and ``grid`` (resolution,)."""

    column_index: int
    name: str
    values: np.ndarray
    grid: np.ndarray

    @classmethod
    def from_table(
        cls, table: Table, feature: int | str, resolution: int, margin: float
    ) -> "FeatureAxis":
        """Span the range of ``feature``, extended on each side by ``margin`` times its width."""
        check_scalar(margin, "margin", Real, min_val=0)
        column_index = table.find_column(feature)
        values = parse_numeric_column(table, column_index)
        minimum = np.fmin.reduce(values)
        maximum = np.fmax.reduce(values)
        if not minimum < maximum:
            raise ValueError(
                f"Column {table.get_label(column_index)} of X must vary to be a plot axis; got "
                f"the range [{minimum}, {maximum}]."
            )
        name = str(table.names[column_index]) if table.names else f"Feature {column_index}"
        padding = margin * (maximum - minimum)
        grid = np.linspace(minimum - padding, maximum + padding, resolution)
        return cls(column_index, name, values, grid)


def build_grid_rows(table: Table, grid_columns: dict[int, np.ndarray]) -> Any:
    """Return n_points copies of the most central row of ``table``, with some columns replaced.

    ``grid_columns`` maps a column index to its new values, shape (n_points,). Copying an observed
    row preserves every dtype and gives a combination of values that occurs in the data.
    """
    distances = np.zeros(len(table))
    for column_index in range(table.shape[1]):
        if column_index not in grid_columns:
            distances += _compute_center_distances(table.select_columns([column_index]))
    n_points = len(next(iter(grid_columns.values())))
    rows = table[np.full(n_points, distances.argmin())].to_dense().data
    if table.names:
        new_columns = (
            nw.new_series(rows.columns[column_index], values, backend=rows.implementation)
            for column_index, values in grid_columns.items()
        )
        return nw.maybe_reset_index(rows).with_columns(*new_columns).to_native()
    rows = rows.astype(np.float64 if rows.dtype.kind in "fiub" else object)
    for column_index, values in grid_columns.items():
        rows[:, column_index] = values
    return rows


def _compute_center_distances(column: Table) -> np.ndarray:
    """Return each value's distance from the center of ``column``, shape (n_samples,).

    It is 0 at the median or for a category that every row has, and approaches 1 at the extreme
    ranks or for a rare category.
    """
    try:
        schema = Schema.from_table(column)
        values = schema.parse_table(column).matrix[:, 0].astype(np.float64)
    except (TypeError, ValueError):
        # A Pipeline may accept values that Schema cannot parse, such as lists.
        return np.zeros(len(column))
    _, unique_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    frequencies = counts / len(values)
    if schema.list_fields(1)[0].kind == "code":
        distances = 1 - frequencies
    else:
        distances = np.abs(2 * frequencies.cumsum() - frequencies - 1)
    return np.where(np.isnan(values), _MISSING_VALUE_DISTANCE, distances[unique_indices])
