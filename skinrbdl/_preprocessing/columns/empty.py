"""Columns whose values are all missing in the fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..cells import Cells
from .base import NUMBER, ColumnParser, Field


@dataclass(frozen=True)
class Empty(ColumnParser):
    """Parses every value as missing, since the fit learned nothing from the column."""

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        if cells.is_numeric or cells.values.dtype.kind in "mM":
            return cls() if np.isnan(cells.values).all() else None
        return None if cells.nonmissing_texts else cls()

    @property
    def fields(self) -> list[Field]:
        return [NUMBER]

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        return [np.full(len(cells.values), np.nan)]
