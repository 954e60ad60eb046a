"""Fitting of the encoder, and encoding of the training rows, in two stages.

``prepare_table`` or ``prepare_array`` merges, encodes and groups the rows. The caller assigns the
groups to folds, and ``Preparation.fit_fold_features`` then adds what depends on the folds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .columns.base import Field
from .columns.empty import Empty
from .encoder import Encoder, iter_row_chunks
from .features import ArrayFeatures, Features, TableFeatures
from .fold_targets import FoldTargets
from .near_duplicates import group_near_duplicates
from .observations import Observations
from .rows import is_discrete_table, merge_rows, split_rows_if_discrete
from .schema import ParsedTable, Schema
from .screening import screen_features
from .target_encoding import fit_target_encodings
from .targets import ScoreFunction, Targets

# The number of rows on which a candidate ID field is tested for integer values.
_ID_TEST_ROWS = 100


class PreparedData(NamedTuple):
    """The encoder, and the training rows in canonical order with duplicates merged.

    Attributes
    ----------
    X : (n, ...) features. Its last E features are those of ``fold_features[0]``.
    y : (n, T) encoded targets.
    weight : (n,).
    groups : (n,) codes from 0. Rows of one group must stay in one fold.
    numeric_features, time_features : the indices of the features that hold numbers and times.
    fold_features : (n_folds, n, E) each fold's cross-fitted target encodings, or None.
    final_features : (n, E) their values at prediction time, fitted on all rows, or None.
    feature_mask : (n_folds, d) the features that pass each fold's screening; None for all.
    """

    encoder: Encoder
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray
    numeric_features: list[int]
    time_features: list[int]
    fold_features: np.ndarray | None = None
    final_features: np.ndarray | None = None
    feature_mask: np.ndarray | None = None


@dataclass(frozen=True)
class Preparation:
    """The result of the first stage. ``data.y`` and ``data.groups`` determine the folds."""

    data: PreparedData

    def fit_fold_features(self, training_mask: np.ndarray) -> PreparedData:
        """Complete ``data``. ``training_mask`` (n_folds, n) is True where a fold trains."""
        return self.data


@dataclass(frozen=True)
class _TablePreparation(Preparation):
    """Adds feature screening and target encoding.

    Attributes
    ----------
    parsed, rows : the parsed input, and the indices into it of the rows of ``data``.
    one_hot_fields : the indices of the one-hot encoded fields.
    code_fields : by index, the other fields of codes, which are candidates for target encoding.
    compute_scores, scores : as in ``FoldTargets``.
    """

    parsed: ParsedTable
    rows: np.ndarray
    one_hot_fields: list[int]
    code_fields: dict[int, Field]
    compute_scores: ScoreFunction
    scores: np.ndarray
    generator: np.random.Generator

    def fit_fold_features(self, training_mask: np.ndarray) -> PreparedData:
        data = self.data
        screening_generator, encoding_generator = self.generator.spawn(2)
        targets = FoldTargets(self.compute_scores, self.scores, data.weight, training_mask)
        feature_mask = screen_features(data.X, targets, screening_generator)
        if not self.code_fields:
            return data._replace(feature_mask=feature_mask)

        parsed = self.parsed.select_rows(self.rows)
        encodings, fold_features = fit_target_encodings(
            parsed, self.code_fields, data.X, targets, data.groups, encoding_generator
        )
        used_fields = {*self.one_hot_fields, *(encoding.source for encoding in encodings)}
        schema = data.encoder.schema.drop_unused_levels(used_fields)
        encoder = replace(data.encoder, schema=schema, target_encodings=encodings)
        if not encodings:
            return data._replace(encoder=encoder, feature_mask=feature_mask)

        encoded = [encoding.encode(parsed, impute_levels=False) for encoding in encodings]
        indicators = np.hstack([block[0] for block, _ in encoded])
        final_features = np.hstack([block[0] for _, block in encoded])
        # Members that use the mask read the target encodings but not their indicators, which
        # would use up the members' budget of bins.
        indicator_mask = np.zeros((len(training_mask), indicators.shape[1]), bool)
        encoding_mask = np.ones((len(training_mask), final_features.shape[1]), bool)
        return data._replace(
            encoder=encoder,
            X=np.hstack([data.X, indicators, fold_features[0]]),
            fold_features=np.stack(fold_features),
            final_features=final_features,
            feature_mask=np.hstack([feature_mask, indicator_mask, encoding_mask]),
        )


def prepare_table(
    data: Observations, targets: Targets, generator: np.random.Generator
) -> Preparation:
    """Run the first stage for the built-in network."""
    # One stream for each step, so that its draws do not depend on the other steps.
    score_generator, feature_generator, group_generator, fold_generator = generator.spawn(4)
    table = data.table.to_dense()
    schema = Schema.from_table(table)
    parsed = schema.parse_table(table)
    matrix = parsed.matrix
    fields = schema.list_fields(table.shape[1])
    rows, y, weight, groups = _merge_observations(matrix, data, targets, fields)
    compute_scores = targets.make_score_function(y, score_generator)
    scores = compute_scores(weight)
    features = TableFeatures.fit(matrix, rows, weight, fields, groups, scores, feature_generator)
    X = _encode_rows(features, matrix, rows, np.float32)
    one_hot_fields = list(features.indicator_codes)

    if data.groups is None:
        # An ID would hide that two rows are duplicates.
        id_features = [
            index
            for index, field_index in enumerate(features.numeric_fields)
            if _is_id_field(matrix[:, field_index], rows)
        ]
        input_fields = [*one_hot_fields, *np.delete(features.numeric_fields, id_features)]

        def is_discrete() -> bool:
            inputs = matrix[np.ix_(rows, np.array(input_fields, dtype=int))]
            return is_discrete_table(inputs, y, weight, len(one_hot_fields))

        X_without_ids = np.delete(X, id_features, 1) if id_features else X
        groups = _infer_groups(X_without_ids, scores, is_discrete, group_generator)

    kinds = [fields[index].kind for index in features.numeric_fields]
    numeric_features = [index for index, kind in enumerate(kinds) if kind == "number"]
    time_features = [index for index, kind in enumerate(kinds) if kind == "time"]
    code_fields = {
        index: field
        for index, field in enumerate(fields)
        if field.kind == "code" and index not in features.indicator_codes
    }
    encoder = Encoder(schema, features, targets)
    return _TablePreparation(
        data=PreparedData(encoder, X, y, weight, groups, numeric_features, time_features),
        parsed=parsed,
        rows=rows,
        one_hot_fields=one_hot_fields,
        code_fields=code_fields,
        compute_scores=compute_scores,
        scores=scores,
        generator=fold_generator,
    )


def prepare_array(
    data: Observations, targets: Targets, generator: np.random.Generator, frozen: bool
) -> Preparation:
    """Run the first stage for a user's module, which is pretrained if ``frozen``."""
    score_generator, group_generator = generator.spawn(2)
    table = data.table.to_dense()
    for index, parser in Schema.from_table(table).parsers.items():
        if not isinstance(parser, Empty):
            raise ValueError(
                f"X must be numeric with module, but column {table.get_label(index)} holds "
                "categories, text or dates. Encode it first, or use the built-in network."
            )
    schema = Schema({})
    array = schema.parse_table(table).matrix
    rows, y, weight, groups = _merge_observations(array, data, targets, fields=[])
    features = ArrayFeatures.fit(array, rows, weight, standardize=not frozen)
    # A frozen module may be in float64, and must get its inputs without rounding.
    X = _encode_rows(features, array, rows, np.float64 if frozen else np.float32)
    if data.groups is None:
        scores = targets.make_score_function(y, score_generator)(weight)
        groups = _infer_groups(
            X, scores, lambda: is_discrete_table(X, y, weight, n_categorical=0), group_generator
        )
    encoder = Encoder(schema, features, targets)
    return Preparation(
        PreparedData(encoder, X, y, weight, groups, numeric_features=[], time_features=[])
    )


def _merge_observations(
    matrix: np.ndarray, data: Observations, targets: Targets, fields: list[Field]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices, encoded targets, weights and groups of the rows in canonical form."""
    y = targets.encode(data.y)
    keys = [matrix, y] if data.groups is None else [matrix, y, data.groups]
    rows, weight = merge_rows(*keys, weight=data.weight)
    code_fields = [index for index, field in enumerate(fields) if field.kind == "code"]
    rows, weight = split_rows_if_discrete(matrix, rows, weight, code_fields)
    if data.groups is None:
        groups = np.arange(len(rows))
    else:
        groups = np.unique(data.groups[rows], return_inverse=True)[1]
    return rows, y[rows], weight, groups


def _encode_rows(
    features: Features, matrix: np.ndarray, rows: np.ndarray, dtype: type
) -> np.ndarray:
    """Encode ``matrix[rows]`` in chunks, which bounds the size of the float64 temporaries."""
    chunks = iter_row_chunks(len(rows), matrix[0].size)
    return np.concatenate(
        [features.encode(matrix[rows[chunk]])[0].astype(dtype) for chunk in chunks]
    )


def _is_id_field(values: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether ``values[rows]`` are integers that never repeat."""
    is_integer = not (values[rows[:_ID_TEST_ROWS]].astype(float) % 1).any()
    return is_integer and len(np.unique(values[rows])) == len(rows)


def _infer_groups(
    X: np.ndarray,
    scores: np.ndarray,
    is_discrete: Callable[[], bool],
    generator: np.random.Generator,
) -> np.ndarray:
    """Group near duplicates, except in a discrete table, where new rows are duplicates too."""
    groups = group_near_duplicates(X, scores, generator)
    has_duplicates = groups.max() + 1 < len(X)
    return np.arange(len(X)) if has_duplicates and is_discrete() else groups
