"""One interface to arrays, sparse matrices and DataFrames."""

from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .cells import Cells

# The widest sparse matrix that is converted to a dense one.
_MAX_SPARSE_COLUMNS = 20_000
# The largest, zeros included.
_MAX_SPARSE_CELLS = 100_000_000


def to_narwhals(data: Any) -> Any:
    """Wrap a DataFrame or a Series with narwhals; return any other ``data`` unchanged."""
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.Table.from_batches([data])
    elif pyarrow and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    if nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data):
        return nw.from_native(data, eager_only=True, allow_series=True)
    return data


def convert_string_dtype(data: Any) -> Any:
    """Convert NumPy's StringDType, which scikit-learn does not support, to the object dtype."""
    return data.astype(object) if isinstance(data, np.ndarray) and data.dtype.kind == "T" else data


class Table:
    """Input with a validated shape, not yet converted or copied. Only a DataFrame has ``names``."""

    def __init__(self, data: Any, names: list[Any] | None = None) -> None:
        self.data = data
        self.names = names

    @classmethod
    def from_input(cls, X: Any, allow_nd: bool, name: str = "X") -> "Table":
        if type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size:
            return cls(X)
        if isinstance(frame := to_narwhals(X), nw.DataFrame):
            if 0 in frame.shape:
                raise ValueError(
                    f"{name} has shape {frame.shape}: at least 1 row and 1 column are required."
                )
            return cls(frame, frame.columns)
        if isinstance(X, np.ma.MaskedArray):
            values = X.data if X.dtype.kind in "fiub" else X.data.astype(object)
            X = np.where(X.mask, np.nan, values)
        array = check_array(
            X.tocsr() if sparse.issparse(X) else convert_string_dtype(X),
            accept_sparse=True,
            dtype=None,
            ensure_all_finite=False,
            allow_nd=allow_nd,
            input_name=name,
        )
        if array.dtype.kind == "U" and isinstance(X, list | tuple):
            # In a list that also holds strings, NumPy would convert NaN to the string "nan".
            array = np.array(X, dtype=object)
        return cls(array)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        return Table(self.data[rows], self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @cached_property
    def numeric_dtype_columns(self) -> list[int]:
        """The indices of a DataFrame's float and integer columns."""
        dtypes = self.data.schema.dtypes() if self.names else []
        return [i for i, dtype in enumerate(dtypes) if dtype.is_float() or dtype.is_integer()]

    def get_label(self, index: int) -> str:
        """Return the name of column ``index`` in error messages."""
        return repr(self.names[index]) if self.names else str(index)

    def find_column(self, feature: int | str) -> int:
        """Return the nonnegative index of a column that is given by index or by name."""
        if isinstance(feature, str) and self.names and feature in self.names:
            return self.names.index(feature)
        if not isinstance(feature, str) and -self.shape[1] <= feature < self.shape[1]:
            return int(feature % self.shape[1])
        raise ValueError(f"X has no column {feature!r}.")

    def get_cells(self, index: int) -> Cells:
        label = self.get_label(index)
        if not self.names:
            return Cells(self.select_columns([index]).to_dense().data[:, 0], label)
        if self.data.implementation.is_pandas():
            # Bypass narwhals, whose dtype inference on the cells dominates a short call's time.
            series = self.data.to_native()[self.names[index]]
            if isinstance(getattr(series, "dtype", None), np.dtype):
                return Cells(series.to_numpy(), label)
        return Cells.from_series(self.data[:, index], label)

    def select_columns(self, indices: list[int]) -> "Table":
        return Table(self.data[:, indices], self.names and [self.names[i] for i in indices])

    def to_dense(self, name: str = "X") -> "Table":
        """Convert a sparse matrix to a dense one; raise ValueError above the size limits."""
        if not sparse.issparse(self.data):
            return self
        n_rows, n_columns = self.shape
        if n_columns > _MAX_SPARSE_COLUMNS or n_rows * n_columns > _MAX_SPARSE_CELLS:
            raise ValueError(
                f"{name} is a sparse matrix of {n_rows:,} rows and {n_columns:,} columns, above "
                f"the limit of {_MAX_SPARSE_COLUMNS:,} columns and {_MAX_SPARSE_CELLS:,} cells, "
                "zeros included. Pass categorical and text columns without an encoder, or "
                "reduce the columns with TruncatedSVD."
            )
        return Table(self.data.toarray())

    def to_numeric_array(self) -> np.ndarray | None:
        """Return the table as one numeric array, or None if some column needs parsing."""
        if self.names is None:
            return self.to_dense().data if self.data.dtype.kind in "fiub" else None
        if len(self.numeric_dtype_columns) == self.shape[1]:
            array: np.ndarray = self.data.to_numpy()
            return array if array.dtype.kind in "fiu" else None
        return None
