"""Features that updates add, for new levels and for columns that were constant or empty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .cells import Cells, is_missing_marker
from .columns.base import UNKNOWN, ColumnParser
from .columns.category import Category
from .columns.empty import Empty
from .features import TableFeatures, scale_deviations
from .schema import Schema, check_magnitude, infer_parser
from .statistics import compute_robust_scale
from .table import Table

#: A scaled number, or the codes of the new levels of a low- or high-cardinality category.
AddedFeatureKind = Literal["number", "few levels", "many levels"]

# The limit on new levels times latent outputs, over all columns.
_MAX_EFFECTS = 2**14
# A constant that was once stored in float32 differs from itself by less than this fraction.
_RELATIVE_TOLERANCE = 1e-6


class AddedFeatures(ABC):
    @property
    @abstractmethod
    def kinds(self) -> list[AddedFeatureKind]:
        """The kind of each feature."""

    @abstractmethod
    def encode(self, table: Table, matrix: np.ndarray) -> np.ndarray:
        """Return (n, len(kinds)), given the parsed ``matrix``; 0 for rows like the first fit's."""


@dataclass(frozen=True)
class NewLevels(AddedFeatures):
    """Codes from 1 for the levels that updates have added, and -1 for one that is still unknown.

    ``encode`` sets the added levels to NaN in ``matrix``, so that they are no longer imputed.

    Attributes
    ----------
    column_index : the column's index in the table.
    category : the parser of the added levels.
    has_few_levels : whether the column is one-hot encoded, or was empty in the first fit.
    """

    column_index: int
    category: Category
    has_few_levels: bool

    @property
    def kinds(self) -> list[AddedFeatureKind]:
        return ["few levels" if self.has_few_levels else "many levels"]

    def encode(self, table: Table, matrix: np.ndarray) -> np.ndarray:
        codes = np.zeros(len(matrix))
        fit_codes = matrix[:, self.column_index]
        is_new = (fit_codes == UNKNOWN) | np.isnan(fit_codes)
        if is_new.any():
            cells = _select_cells(table, self.column_index, is_new)
            (new_codes,) = self.category.parse_cells(cells)
            # In a column that was empty, a missing value matches the first fit and gets code 0.
            is_still_missing = np.isnan(fit_codes[is_new]) & (
                cells.map_texts(is_missing_marker) > 0
            )
            fallback_codes = np.where(is_still_missing, 0, -1)
            codes[is_new] = np.where(new_codes == UNKNOWN, fallback_codes, new_codes + 1)
            fit_codes[codes > 0] = np.nan
        return codes[:, None]

    def add_levels(self, table: Table, matrix: np.ndarray, max_new_levels: int) -> "NewLevels":
        """Append up to ``max_new_levels`` of the unknown levels in ``table``."""
        is_unknown = self.encode(table, matrix)[:, 0] < 0
        if not is_unknown.any():
            return self
        cells = _select_cells(table, self.column_index, is_unknown)
        new_levels = self.category.find_levels(cells).levels[:max_new_levels]
        if not new_levels:
            return self
        category = replace(self.category, levels=self.category.levels + new_levels)
        return replace(self, category=category)


@dataclass(frozen=True)
class VaryingFields(AddedFeatures):
    """Numeric fields that were constant in the first fit, scaled on the first batch that varies.

    Attributes
    ----------
    fields : their indices in the parsed matrix.
    center, scale : their constant values and robust scales.
    linear_range, max_scaled : the parameters of ``scale_deviations``.
    relative_tolerance : deviations below this fraction of ``center`` are rounding errors.
    """

    fields: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    linear_range: float = TableFeatures.linear_range
    max_scaled: float = TableFeatures.max_scaled
    relative_tolerance: float = _RELATIVE_TOLERANCE

    @property
    def kinds(self) -> list[AddedFeatureKind]:
        return ["number"] * len(self.fields)

    def encode(self, table: Table, matrix: np.ndarray) -> np.ndarray:
        values = matrix[:, self.fields]
        deviations = _compute_deviations(values, self.center, self.relative_tolerance)
        return scale_deviations(deviations, self.scale, self.linear_range, self.max_scaled)


@dataclass(frozen=True)
class PopulatedColumn(AddedFeatures):
    """A presence indicator and a value, for an empty column that now holds numbers or times.

    Attributes
    ----------
    column_index : the column's index in the table.
    parser : the parser whose first field is the value.
    center, scale : the median and the robust scale, which is 0 until a second value occurs.
    linear_range, max_scaled, relative_tolerance : as in ``VaryingFields``.
    """

    column_index: int
    parser: ColumnParser
    center: float
    scale: float
    linear_range: float = TableFeatures.linear_range
    max_scaled: float = TableFeatures.max_scaled
    relative_tolerance: float = _RELATIVE_TOLERANCE

    @property
    def kinds(self) -> list[AddedFeatureKind]:
        return ["number", "number"]

    def encode(self, table: Table, matrix: np.ndarray) -> np.ndarray:
        values = _parse_first_field(self.parser, table.get_cells(self.column_index))
        deviations = _compute_deviations(values, self.center, self.relative_tolerance)
        deviations *= self.scale > 0
        scale = np.array(self.scale or 1.0)
        scaled = scale_deviations(deviations, scale, self.linear_range, self.max_scaled)
        return np.c_[~np.isnan(values), scaled]

    def fit_scale(self, table: Table) -> "PopulatedColumn":
        """Estimate ``scale`` from ``table``, unless it is already known."""
        if self.scale:
            return self
        values = _parse_first_field(self.parser, table.get_cells(self.column_index))
        deviations = _compute_deviations(values, self.center, self.relative_tolerance)
        return replace(self, scale=_compute_unweighted_scale(deviations))


def extend_added_features(
    existing: tuple[AddedFeatures, ...],
    table: Table,
    schema: Schema,
    features: TableFeatures,
    n_latent: int,
    adds_levels: bool,
) -> tuple[AddedFeatures, ...]:
    """Return ``existing``, updated for ``table`` and in order, then the new ones that it needs."""
    matrix = schema.parse_table(table).matrix
    result = list(existing)
    result_index_by_column = {
        added.column_index: index
        for index, added in enumerate(result)
        if isinstance(added, NewLevels | PopulatedColumn)
    }
    for column_index, parser in schema.parsers.items():
        result_index = result_index_by_column.get(column_index)
        if result_index is None:
            added = _create_column_features(table, column_index, parser, features)
        else:
            added = result[result_index]
        if isinstance(added, NewLevels) and adds_levels:
            max_new_levels = _MAX_EFFECTS // n_latent - _count_new_levels(result)
            added = added.add_levels(table, matrix, max_new_levels)
            if not added.category.levels:
                continue
        elif isinstance(added, PopulatedColumn):
            added = added.fit_scale(table)
        else:
            continue
        if result_index is None:
            result.append(added)
        else:
            result[result_index] = added
    if (varying_fields := _find_varying_fields(result, matrix, features)) is not None:
        result.append(varying_fields)
    return tuple(result)


def _create_column_features(
    table: Table, column_index: int, fit_parser: ColumnParser, features: TableFeatures
) -> AddedFeatures | None:
    """Return unfitted features for a category or a formerly empty column; otherwise None."""
    if isinstance(fit_parser, Category) and fit_parser.levels:
        category = Category([], fit_parser.min_casefold_letters)
        return NewLevels(column_index, category, column_index in features.indicator_codes)
    if not isinstance(fit_parser, Empty):
        return None
    cells = table.get_cells(column_index)
    parser = infer_parser(cells)
    if isinstance(parser, Empty):
        return None
    if isinstance(parser, Category):
        return NewLevels(column_index, Category([]), has_few_levels=True)
    center = float(np.nanmedian(_parse_first_field(parser, cells)))
    return PopulatedColumn(column_index, parser, center, scale=0.0)


def _count_new_levels(existing: list[AddedFeatures]) -> int:
    return sum(len(added.category.levels) for added in existing if isinstance(added, NewLevels))


def _find_varying_fields(
    existing: list[AddedFeatures], matrix: np.ndarray, features: TableFeatures
) -> VaryingFields | None:
    """Return features for the constant fields that vary in ``matrix`` for the first time."""
    covered_fields = [
        field for added in existing if isinstance(added, VaryingFields) for field in added.fields
    ]
    candidates = features.constant_features
    candidates = candidates[~np.isin(features.numeric_fields[candidates], covered_fields)]
    fields = features.numeric_fields[candidates]
    center = features.center[candidates]
    deviations = _compute_deviations(matrix[:, fields], center, _RELATIVE_TOLERANCE)
    is_varying = deviations.any(0)
    if not is_varying.any():
        return None
    scale = np.array(list(map(_compute_unweighted_scale, deviations[:, is_varying].T)))
    return VaryingFields(fields[is_varying], center[is_varying], scale)


def _select_cells(table: Table, column_index: int, row_mask: np.ndarray) -> Cells:
    cells = table.get_cells(column_index)
    return replace(cells, values=cells.values[row_mask], local_times=None)


def _parse_first_field(parser: ColumnParser, cells: Cells) -> np.ndarray:
    values = parser.parse_cells(cells)[0].astype(np.float64)
    check_magnitude(values[:, None], lambda _: cells.label)
    return values


def _compute_deviations(
    values: np.ndarray, center: np.ndarray | float, relative_tolerance: float
) -> np.ndarray:
    """Return ``values - center``, with 0 for NaN and for deviations within the tolerance."""
    deviations = values - center
    return np.where(np.abs(deviations) > relative_tolerance * np.abs(center), deviations, 0)


def _compute_unweighted_scale(deviations: np.ndarray) -> float:
    return compute_robust_scale(deviations, np.ones(len(deviations)))
