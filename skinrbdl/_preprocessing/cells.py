"""One column's values, independent of the dataframe library, and their canonical text."""

import datetime
import numbers
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

#: The canonical text of a null.
MISSING = ""
#: If this fraction of the cells has one format, such as numbers or dates, the rest are errors.
MAJORITY_FRACTION = 0.9
_MISSING_MARKERS = {
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
}


class FactorizedText(NamedTuple):
    """The distinct canonical ``texts``, and each row's index into them, ``inverse`` (n,)."""

    texts: list[str]
    inverse: np.ndarray


@dataclass(frozen=True)
class Cells:
    """A column's values and the metadata of its dtype.

    Attributes
    ----------
    values : (n,) numbers, datetime64, timedelta64 or objects. Timezone-aware dates are in UTC.
    label : the column's name in error messages.
    categorical : whether the dtype is categorical.
    order : the levels of an ordered categorical dtype.
    zone : the time zone's name, for timezone-aware dates.
    local_times : (n,) their wall-clock times.
    """

    values: np.ndarray
    label: str
    categorical: bool = False
    order: list[Any] | None = None
    zone: str | None = None
    local_times: np.ndarray | None = None

    @classmethod
    def from_series(cls, series: nw.Series[Any], label: str) -> Self:
        dtype = series.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            local_times = series.dt.replace_time_zone(None).to_numpy()
            return cls(series.to_numpy(), label, zone=dtype.time_zone, local_times=local_times)
        categorical = dtype in (nw.Categorical, nw.Enum)
        if (categorical or dtype.is_integer()) and series.null_count():
            # A direct conversion would turn Arrow's nulls into a level, and round long integers.
            is_null = series.is_null()
            values = np.full(len(series), None)
            values[~is_null.to_numpy()] = series.filter(~is_null).to_numpy()
        else:
            values = series.to_numpy()
        order = _get_declared_order(series) if categorical else None
        return cls(values, label, categorical, order)

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "fiub" and self.values.ndim == 1

    @cached_property
    def factorized_text(self) -> FactorizedText:
        values = self.values
        if values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[us]")
        cells = values.tolist()
        # Convert each distinct cell only once, unless cells of different types can compare equal,
        # as 1 and True do.
        if not set(map(type, cells)) <= {str, float, type(None)}:
            cells = [to_text(cell, self.label, self.categorical) for cell in cells]
        index_by_text: dict[str, int] = {}
        index_by_cell = {
            cell: index_by_text.setdefault(to_text(cell, self.label), len(index_by_text))
            for cell in dict.fromkeys(cells)
        }
        inverse = np.fromiter(map(index_by_cell.__getitem__, cells), int, len(cells))
        return FactorizedText(list(index_by_text), inverse)

    @cached_property
    def nonmissing_texts(self) -> list[str]:
        """The distinct texts, without the markers of a missing value."""
        return [text for text in self.factorized_text.texts if not is_missing_marker(text)]

    def map_texts(self, parse: Callable[[str], Any]) -> np.ndarray:
        """Call ``parse`` once for each distinct text; return its results, (n, ...) in float64."""
        texts, inverse = self.factorized_text
        return np.asarray(np.array(list(map(parse, texts)), dtype=np.float64)[inverse])

    def has_majority(self, predicate: Callable[[str], object]) -> bool:
        """Return whether ``MAJORITY_FRACTION`` of ``nonmissing_texts`` satisfy ``predicate``."""
        max_mismatches = (1 - MAJORITY_FRACTION) * len(self.nonmissing_texts) + 1e-9
        n_mismatches = 0
        for text in self.nonmissing_texts:
            n_mismatches += not predicate(text)
            if n_mismatches > max_mismatches:
                return False
        return bool(self.nonmissing_texts)

    def make_parse_error(self, text: str, kind: str, hint: str = "Correct the value") -> ValueError:
        return ValueError(
            f"Column {self.label} holds {kind}, but {text!r} cannot be read as one. {hint}, or "
            "give the column a categorical dtype if it is categorical."
        )


def _get_declared_order(series: nw.Series[Any]) -> list[Any] | None:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return list(dtype.categories)
    native = series.to_native()
    if series.implementation.is_pandas() and hasattr(native.dtype, "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    if getattr(getattr(native, "type", None), "ordered", False):
        return list(native.combine_chunks().dictionary.to_pylist())
    return None


def is_missing_marker(text: str) -> bool:
    return text.lower() in _MISSING_MARKERS


def to_text(cell: object, label: str, categorical: bool = False) -> str:
    """Return the canonical text of ``cell``: equal values give equal text in any storage type."""
    if isinstance(cell, str):
        return " ".join(unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").split())
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return MISSING
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return to_text(cell.astype(f"{cell.dtype.kind}8[us]").item(), label)
    if isinstance(cell, numbers.Integral):
        return str(cell)
    if isinstance(cell, numbers.Real | Decimal):
        return MISSING if cell != cell else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, datetime.timedelta):
        return f"PT{cell.total_seconds():f}S"
    if categorical:
        return str(cell)
    if type(cell).__name__ == "Period":
        return to_text(cell.start_time, label)  # type: ignore[attr-defined]
    # scikit-learn's estimator checks match "argument must be a string ... number".
    raise TypeError(
        f"Column {label} holds a {type(cell).__name__}: each argument must be a string, a "
        "number, a date or a duration. Convert the column or drop it."
    )
