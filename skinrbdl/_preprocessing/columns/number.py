"""Numbers and booleans, with a numeric dtype or as text."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..cells import MAJORITY_FRACTION, Cells, is_missing_marker
from .base import NUMBER, ColumnParser, Field

#: Squares of larger numbers overflow.
MAX_MAGNITUDE = 1e150
BOOLEAN_VALUES = {"true": 1, "false": 0}
PLAIN_NUMBER = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII
)
_FORMATTED_NUMBER = re.compile(r"[(+-]?[$€£¥]? ?-?\d[\d.,' ]* ?[%$€£¥]?\)?")
_LEADING_ZERO = re.compile(r"0\d+")


@dataclass(frozen=True)
class Number(ColumnParser):
    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        if cells.categorical:
            return None
        if cells.is_numeric or all(t.lower() in BOOLEAN_VALUES for t in cells.nonmissing_texts):
            return cls()
        if _is_zero_padded(cells.nonmissing_texts):
            return None
        n_nonmissing = cells.map_texts(lambda text: not is_missing_marker(text)).sum()
        n_number_like = cells.map_texts(_is_number_like).sum()
        return cls() if n_number_like >= MAJORITY_FRACTION * n_nonmissing else None

    @property
    def fields(self) -> list[Field]:
        return [NUMBER]

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        def parse_text(text: str) -> float:
            if PLAIN_NUMBER.fullmatch(text):
                return float(text)
            if is_missing_marker(text):
                return np.nan
            if text.lower() in BOOLEAN_VALUES:
                return BOOLEAN_VALUES[text.lower()]
            hint = "Correct the value, load the file with its decimal and thousands separators"
            raise cells.make_parse_error(text, "numbers", hint)

        return [cells.values if cells.is_numeric else cells.map_texts(parse_text)]


def _is_number_like(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text) or _FORMATTED_NUMBER.fullmatch(text))


def _is_zero_padded(texts: list[str]) -> bool:
    """Return whether ``texts`` are codes padded to a width; "05" together with "5" is not."""
    width = min((len(text) for text in texts if _LEADING_ZERO.fullmatch(text)), default=0)
    return width > 0 and not any(
        len(text) < width or "." in text for text in texts if PLAIN_NUMBER.fullmatch(text)
    )
