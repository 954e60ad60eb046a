"""A copy of a table as one NumPy array, which can be stored, concatenated and parsed again."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .cells import MISSING, Cells, to_text
from .table import Table


@dataclass
class BufferedTable(Table):
    """Numbers are stored as numbers, and all other cells as their canonical text.

    Attributes
    ----------
    labels : the columns' names in error messages; empty to use their indices.
    dtype_metadata : by column index, the fields of ``Cells`` that come from the dtype.
    """

    data: np.ndarray
    labels: list[str]
    dtype_metadata: dict[int, dict[str, Any]]

    names = None

    @classmethod
    def from_table(cls, table: Table) -> Self:
        labels = list(map(table.get_label, range(table.shape[1]))) if table.names else []
        if (array := table.to_numeric_array()) is not None:
            return cls(array.copy(), labels, {})
        data = np.empty(table.shape, object)
        dtype_metadata = {}
        for index in range(table.shape[1]):
            cells = table.get_cells(index)
            data[:, index] = _serialize_cells(cells)
            if cells.categorical or cells.zone:
                order = cells.order and [
                    to_text(level, cells.label, categorical=True) for level in cells.order
                ]
                dtype_metadata[index] = {
                    "categorical": cells.categorical,
                    "order": order,
                    "zone": cells.zone,
                }
        return cls(data, labels, dtype_metadata)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, data=self.data[rows])

    def append_rows(self, other: Self) -> Self:
        """Return a new table with the rows of ``other`` at the end."""
        data = np.concatenate([self.data, other.data])
        return replace(self, data=data, dtype_metadata=self.dtype_metadata | other.dtype_metadata)

    def get_label(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index)

    def get_cells(self, index: int) -> Cells:
        values = self.data[:, index]
        if values.dtype == object and set(map(type, values)) <= {int, float}:
            values = np.array(values.tolist())
        return Cells(values, self.get_label(index), **self.dtype_metadata.get(index, {}))


def _serialize_cells(cells: Cells) -> np.ndarray:
    """Return (n,) numbers or texts. Timezone-aware dates become local times with a UTC offset."""
    if cells.is_numeric:
        return cells.values
    values = cells.values if cells.local_times is None else cells.local_times
    texts, inverse = replace(cells, values=values).factorized_text
    row_texts = np.array(texts, object)[inverse]
    if cells.local_times is not None:
        offset_minutes = (cells.local_times - cells.values) / np.timedelta64(1, "m")
        row_texts[:] = list(map(_append_utc_offset, row_texts, offset_minutes))
    return row_texts


def _append_utc_offset(text: str, offset_minutes: float) -> str:
    if text == MISSING:
        return text
    if "T" not in text:
        text += "T00:00"
    sign = "-" if offset_minutes < 0 else "+"
    hours, minutes = divmod(abs(round(offset_minutes)), 60)
    return f"{text}{sign}{hours:02}:{minutes:02}"
