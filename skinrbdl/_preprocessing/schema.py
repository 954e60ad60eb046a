"""Inference of each column's parser, and parsing of a table into numbers and codes."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .cells import Cells
from .columns.base import NUMBER, ColumnParser, Field
from .columns.category import Category, OrderedCategory
from .columns.date import Date
from .columns.duration import Duration
from .columns.empty import Empty
from .columns.number import MAX_MAGNITUDE, Number
from .columns.text import Text
from .table import Table

_ParserTypes = tuple[type[ColumnParser], ...]

# In order of precedence: the first that recognizes a column parses it.
_PARSER_TYPES: _ParserTypes = (Empty, Date, Duration, Number, OrderedCategory, Text, Category)
# For these dtype kinds, inference need not inspect each cell.
_PARSER_TYPES_BY_DTYPE: dict[str, _ParserTypes] = {
    "M": (Empty, Date),
    "m": (Empty, Duration),
    **dict.fromkeys("fiub", (Empty, Number)),
}
# From this many numeric columns, one conversion of all is faster than one for each.
_MIN_BULK_COLUMNS = 17


class ParsedTable(NamedTuple):
    """A table as numbers, codes and tokens.

    Attributes
    ----------
    matrix : (n, n_fields), each column's first field at the column's index, then all the others.
    tokens : a matrix (n, n_buckets) for each text column and type of token.
    added_features : an array (n, n_features) for each of ``Encoder.added_features``.
    """

    matrix: np.ndarray
    tokens: list[csr_array]
    added_features: tuple[np.ndarray, ...] = ()

    def select_rows(self, rows: slice | np.ndarray) -> "ParsedTable":
        return ParsedTable(
            self.matrix[rows],
            [tokens[rows] for tokens in self.tokens],
            tuple(features[rows] for features in self.added_features),
        )


@dataclass(frozen=True)
class Schema:
    """``parsers`` maps a column's index to its parser. Plain numeric columns have no entry."""

    parsers: dict[int, ColumnParser]

    @classmethod
    def from_table(cls, table: Table) -> "Schema":
        array = table.to_numeric_array()
        if array is not None:
            is_empty = np.isnan(np.fmax.reduce(array)) if array.ndim == 2 else []
            return cls({int(index): Empty() for index in np.flatnonzero(is_empty)})
        parsers = [infer_parser(table.get_cells(index)) for index in range(table.shape[1])]
        return cls({index: parser for index, parser in enumerate(parsers) if parser != Number()})

    def list_fields(self, n_columns: int) -> list[Field]:
        """Return the type of each column of ``ParsedTable.matrix``."""
        first_fields = [
            self.parsers[index].fields[0] if index in self.parsers else NUMBER
            for index in range(n_columns)
        ]
        return first_fields + self._extra_fields

    def parse_table(self, table: Table) -> ParsedTable:
        array = None if self.parsers else table.to_numeric_array()
        parsed = self._parse_columns(table.to_dense()) if array is None else ParsedTable(array, [])
        if parsed.matrix.dtype.kind == "f":
            check_magnitude(parsed.matrix, table.get_label)
        return parsed

    def drop_unused_levels(self, used_fields: Container[int]) -> "Schema":
        """Drop the level names of every column whose index is not in ``used_fields``."""
        return Schema(
            {
                index: parser if index in used_fields else parser.drop_levels()
                for index, parser in self.parsers.items()
            }
        )

    @cached_property
    def _extra_fields(self) -> list[Field]:
        return [field for parser in self.parsers.values() for field in parser.fields[1:]]

    def _parse_columns(self, table: Table) -> ParsedTable:
        n_columns = table.shape[1]
        matrix = np.empty((len(table), n_columns + len(self._extra_fields)), order="F")
        converted_columns = self._copy_numeric_columns(table, matrix)
        tokens = []
        next_field = n_columns
        for index in sorted(set(range(n_columns)) - set(converted_columns)):
            parser = self.parsers.get(index, Number())
            cells = table.get_cells(index)
            matrix[:, index], *extra_fields = parser.parse_cells(cells)
            for values in extra_fields:
                matrix[:, next_field] = values
                next_field += 1
            tokens += parser.extract_tokens(cells)
        return ParsedTable(matrix, tokens)

    def _copy_numeric_columns(self, table: Table, matrix: np.ndarray) -> list[int]:
        """Copy numeric columns into ``matrix`` in bulk if that is faster; return their indices."""
        indices = [index for index in range(table.shape[1]) if index not in self.parsers]
        if table.names and len(indices) >= _MIN_BULK_COLUMNS:
            indices = sorted(set(indices) & set(table.numeric_dtype_columns))
        if len(indices) < _MIN_BULK_COLUMNS:
            return []
        array = table.select_columns(indices).to_numeric_array()
        if array is None:
            return []
        matrix[:, indices] = array
        return indices


def infer_parser(cells: Cells) -> ColumnParser:
    parser_types = _PARSER_TYPES
    if not cells.categorical and cells.values.ndim == 1:
        parser_types = _PARSER_TYPES_BY_DTYPE.get(cells.values.dtype.kind, _PARSER_TYPES)
    parsers = (parser_type.infer_from_cells(cells) for parser_type in parser_types)
    return next(parser for parser in parsers if parser is not None)


def parse_numeric_column(table: Table, index: int) -> np.ndarray:
    """Return column ``index``, (n,) in float64; raise ValueError if it is not numeric."""
    cells = table.get_cells(index)
    if not isinstance(infer_parser(cells), Number | Empty):
        raise ValueError(
            f"Column {cells.label} holds categories, text or dates. Choose a numeric column."
        )
    return Schema({}).parse_table(table.select_columns([index])).matrix[:, 0].astype(np.float64)


def check_magnitude(matrix: np.ndarray, get_label: Callable[[int], str]) -> None:
    """Raise ValueError, naming the column, if a value of ``matrix`` exceeds ``MAX_MAGNITUDE``."""
    maximum = float(np.fmax.reduce(matrix, axis=None))
    minimum = float(np.fmin.reduce(matrix, axis=None))
    if max(maximum, -minimum) > MAX_MAGNITUDE:
        index = int(np.argwhere(np.abs(matrix, dtype=float) > MAX_MAGNITUDE)[0, 1])
        raise ValueError(
            f"Column {get_label(index)} contains infinity or a value beyond ±{MAX_MAGNITUDE:g}. "
            "Replace it with NaN if it is unknown, or rescale the column."
        )
