"""Validation of targets, sample weights and groups. ``name`` is the parameter's, for errors."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, column_or_1d

from .cells import MISSING, Cells, to_text
from .columns.number import MAX_MAGNITUDE, Number
from .table import Table, convert_string_dtype, to_narwhals

_MAX_WEIGHT = 1e12


def validate_weights(sample_weight: Any, n_rows: int, name: str) -> np.ndarray:
    """Return (n_rows,) nonnegative weights in float64; None gives ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    _check_no_nulls(sample_weight, name)
    weight: np.ndarray = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name=name
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weight.shape}; expected shape ({n_rows},).")
    if weight.min() < 0 or weight.max() > _MAX_WEIGHT:
        raise ValueError(
            f"{name} holds repeat counts, which cannot be negative or above {_MAX_WEIGHT:g}; got "
            f"values from {weight.min():g} to {weight.max():g}. Use 0 to exclude a row."
        )
    return weight


def check_nonzero_weight(weight: np.ndarray, name: str) -> None:
    if not weight.any():
        raise ValueError(
            f"{name} leaves every row with a weight of zero. At least one must be positive."
        )


def check_row_count(y: np.ndarray, n_rows: int, name: str) -> None:
    if len(y) != n_rows:
        raise ValueError(
            f"Inconsistent numbers of samples: X has {n_rows} rows, but {name} has {len(y)}."
        )


def validate_numeric_targets(y: Any, name: str, allow_infinite: bool = False) -> np.ndarray:
    """Return regression targets in float64, in the shape of ``y``."""
    array = _to_target_array(y, name)
    if array.dtype.kind in "mM":
        raise TypeError(
            f"{name} holds dates or times (dtype {array.dtype}). Convert them to numbers, such as "
            "days since a reference date."
        )
    (values,) = Number().parse_cells(Cells(array.ravel(), name))
    values = values.astype(np.float64).reshape(array.shape)
    if allow_infinite:
        values = values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if not np.isfinite(values).all():
        raise _make_missing_value_error(name)
    if (magnitude := np.abs(values).max()) > MAX_MAGNITUDE:
        raise ValueError(
            f"{name} contains a value beyond ±{MAX_MAGNITUDE:g}, of magnitude {magnitude:g}. "
            "Rescale it."
        )
    return values


def validate_labels(y: Any, name: str) -> np.ndarray:
    """Return (n,) class labels of one type, none of them missing."""
    labels: np.ndarray = column_or_1d(_to_target_array(y, name), warn=True)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise _make_missing_value_error(name)
    if labels.dtype != object:
        return labels
    distinct = set(labels.tolist())
    non_strings = [label for label in distinct if not isinstance(label, str)]
    if any(to_text(label, name) == MISSING for label in non_strings):
        raise _make_missing_value_error(name)
    if 0 < len(non_strings) < len(distinct):
        raise ValueError(
            f"{name} mixes text with other labels, such as {non_strings[0]!r}. Convert it to one "
            "type."
        )
    return np.array(labels.tolist()) if non_strings else labels


def validate_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return (n_rows,) integer group codes, whose numbering does not depend on the row order."""
    series = to_narwhals(groups)
    if hasattr(series, "to_frame"):
        column = series.to_frame()
    elif np.ndim(groups) == 1:
        array = groups if isinstance(groups, np.ndarray) else np.array(groups, object)
        column = array[:, None]
    else:
        column = groups
    if np.shape(to_narwhals(column)) != (n_rows, 1):
        raise ValueError(
            f"groups must hold one label for each of the {n_rows} rows; got shape "
            f"{np.shape(series)}."
        )
    cells = Table.from_input(column, allow_nd=False, name="groups").get_cells(0)
    texts, inverse = cells.factorized_text
    if MISSING in texts:
        raise ValueError("groups has a missing label. Assign those rows to a separate group.")
    ranks = np.argsort(np.argsort(np.array(texts, dtype=object)))
    return np.asarray(ranks[inverse])


def _to_target_array(y: Any, name: str) -> np.ndarray:
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    _check_no_nulls(y, name)
    y = convert_string_dtype(y)
    array: np.ndarray = check_array(
        np.asarray(y) if hasattr(y, "iloc") else y,
        ensure_2d=False,
        dtype=None,
        ensure_all_finite=False,
        input_name=name,
    )
    return array


def _check_no_nulls(values: Any, name: str) -> None:
    """Check the container itself, since conversion to NumPy can turn its nulls into values."""
    wrapped = None if hasattr(values, "iloc") else to_narwhals(values)
    columns = wrapped.iter_columns() if isinstance(wrapped, nw.DataFrame) else [wrapped]
    has_nulls = any(isinstance(column, nw.Series) and column.is_null().any() for column in columns)
    if has_nulls or (isinstance(values, np.ma.MaskedArray) and values.mask.any()):
        raise _make_missing_value_error(name)


def _make_missing_value_error(name: str) -> ValueError:
    return ValueError(f"{name} contains NaN, infinity or another missing value. Drop those rows.")
