"""Nominal and ordinal categories."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..cells import Cells, to_text
from .base import NUMBER, UNKNOWN, ColumnParser, Field
from .number import BOOLEAN_VALUES, PLAIN_NUMBER


@dataclass(frozen=True)
class Category(ColumnParser):
    """A nominal category, in which missing is a level.

    Attributes
    ----------
    levels : the normalized level names. A level's code is its index.
    min_casefold_letters : a level with fewer distinct letters is case-sensitive, so that codes
        such as "Aa" and "aa" stay distinct.
    """

    levels: list[str]
    min_casefold_letters: int = 3

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        return cls([]).find_levels(cells)

    @property
    def fields(self) -> list[Field]:
        return [Field("code", len(self.levels))]

    def find_levels(self, cells: Cells) -> Self:
        """Return a parser with the same normalization, and the sorted levels of ``cells``."""
        levels = set(map(self._normalize_level, cells.factorized_text.texts))
        return replace(self, levels=sorted(levels))

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        if not self.levels:
            return [np.full(len(cells.values), UNKNOWN)]
        return [cells.map_texts(lambda text: self._find_code(text, cells.label))]

    def drop_levels(self) -> Self:
        return replace(self, levels=[])

    def _normalize_level(self, text: str) -> str:
        """Map "1" and "1.0" to one level, and likewise "Bath" and "BATH"."""
        if PLAIN_NUMBER.fullmatch(text):
            return text.removesuffix(".0")
        folded = text.casefold()
        n_letters = len(set(filter(str.isalpha, folded)))
        return folded if n_letters >= self.min_casefold_letters or folded == "no" else text

    def _find_code(self, text: str, label: str) -> int:
        """Look up a level by its text, and then by its value, since files lose leading zeros."""
        level = self._normalize_level(text)
        if level in self._code_by_level:
            return self._code_by_level[level]
        value = _parse_level_value(level)
        codes = [] if value is None else self._codes_by_value.get(value, [])
        if len(codes) > 1:
            raise ValueError(
                f"Column {label} holds {text}, which matches each of the levels "
                f"{[self.levels[code] for code in codes]}. Load the column as text."
            )
        return codes[0] if codes else UNKNOWN

    @cached_property
    def _code_by_level(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_value(self) -> dict[float | None, list[int]]:
        codes = defaultdict(list)
        for code, level in enumerate(self.levels):
            codes[_parse_level_value(level)].append(code)
        return codes


@dataclass(frozen=True)
class OrderedCategory(Category):
    """A level's rank is a numeric field. Its code models the deviation from adjacent levels."""

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        if cells.order is None:
            return None
        texts = (to_text(level, cells.label, categorical=True) for level in cells.order)
        levels = map(cls([])._normalize_level, texts)
        return cls(list(dict.fromkeys(levels)))

    @property
    def fields(self) -> list[Field]:
        return [Field("code", len(self.levels), ordered=True), NUMBER]

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        (codes,) = super().parse_cells(cells)
        return [codes, np.where(codes == UNKNOWN, np.nan, codes)]

    def drop_levels(self) -> Self:
        return self


def _parse_level_value(level: str) -> float | None:
    if not PLAIN_NUMBER.fullmatch(level):
        return BOOLEAN_VALUES.get(level)
    # Conversion to float would round consecutive long codes to the same value.
    return int(level) if level.isdigit() and len(level) < 100 else float(level)
