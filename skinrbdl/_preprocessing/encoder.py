"""The fitted conversion of a table to network inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from .added_features import AddedFeatureKind, AddedFeatures, extend_added_features
from .features import Features, TableFeatures
from .observations import Observations
from .rows import merge_rows
from .schema import ParsedTable, Schema
from .table import Table
from .target_encoding import TargetEncoding
from .targets import Targets

#: The size of the chunks in which a table is parsed and encoded.
ENCODING_CHUNK_ELEMENTS = 2**19


@dataclass(frozen=True)
class Encoder:
    """A network reads ``features``, the indicators of ``target_encodings``, then their values.

    ``added_features`` come last. Updates add them, and only latent terms read them.
    """

    schema: Schema
    features: Features
    targets: Targets
    target_encodings: tuple[TargetEncoding, ...] = ()
    added_features: tuple[AddedFeatures, ...] = ()

    @property
    def added_feature_kinds(self) -> list[AddedFeatureKind]:
        return [kind for added in self.added_features for kind in added.kinds]

    def extend_features(self, table: Table, n_latent: int, adds_levels: bool) -> Self:
        """Return an encoder that also covers the new levels and varying columns of ``table``."""
        if not isinstance(self.features, TableFeatures):
            return self
        added_features = extend_added_features(
            self.added_features, table, self.schema, self.features, n_latent, adds_levels
        )
        return replace(self, added_features=added_features)

    def parse_table(self, table: Table) -> ParsedTable:
        parsed = self.schema.parse_table(table)
        added_features = tuple(added.encode(table, parsed.matrix) for added in self.added_features)
        return parsed._replace(added_features=added_features)

    def encode(
        self, parsed: ParsedTable, impute_levels: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return K imputations of each row, (K, n, ...), and (n,) whether they differ."""
        X = self.features.encode(parsed.matrix)
        n_rows = X.shape[1]
        if self.target_encodings or parsed.added_features:
            encoded = [encoding.encode(parsed, impute_levels) for encoding in self.target_encodings]
            blocks = [X]
            blocks += [indicators for indicators, _ in encoded]
            blocks += [features for _, features in encoded]
            blocks += [features[None] for features in parsed.added_features]
            shape = (max(map(len, blocks)), n_rows)
            blocks = [np.broadcast_to(block, (*shape, block.shape[2])) for block in blocks]
            X = np.concatenate(blocks, 2)
        differences = (X[1:] != X[0]).reshape(len(X) - 1, n_rows, X[0, 0].size)
        return X, differences.any((0, 2))

    def decode(self, X: np.ndarray, n_columns: int) -> np.ndarray:
        """Return (n, n_columns) in the user's units, with NaN in the non-numeric columns."""
        matrix = self.features.decode(X)[:, :n_columns]
        matrix[:, list(self.schema.parsers)] = np.nan
        return matrix

    def encode_validation_rows(
        self, data: Observations, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return X, y and weight. An imputed row divides its weight among its imputations.

        An unknown level of a target-encoded column is not imputed: as in training, its features
        are those of the prior.
        """
        X_chunks = []
        y_chunks = []
        weight_chunks = []
        for parsed, y, weight in self.iter_merged_chunks(data, generator):
            X, is_imputed = self.encode(parsed, impute_levels=False)
            n_imputations = np.where(is_imputed, len(X), 1)
            imputations, rows = np.nonzero(np.arange(len(X))[:, None] < n_imputations)
            X_chunks.append(X[imputations, rows])
            y_chunks.append(y[rows])
            weight_chunks.append((weight / n_imputations)[rows])
        return np.concatenate(X_chunks), np.concatenate(y_chunks), np.concatenate(weight_chunks)

    def iter_merged_chunks(
        self, data: Observations, generator: np.random.Generator
    ) -> Iterator[tuple[ParsedTable, np.ndarray, np.ndarray]]:
        """Yield chunks of parsed rows, encoded targets and weights, with duplicates merged.

        The rows are shuffled by ``generator``, independently of their order in ``data``.
        """
        parsed = self.parse_table(data.table)
        y = self.targets.encode(data.y)
        # Texts whose levels were dropped differ only in their tokens.
        token_hashes = map(_hash_token_rows, parsed.tokens)
        rows, weight = merge_rows(
            parsed.matrix, y, *parsed.added_features, *token_hashes, weight=data.weight
        )
        # Sorted rows would bias the first chunks of an update.
        order = generator.permutation(len(rows))
        rows = rows[order]
        weight = weight[order]
        for chunk in iter_row_chunks(len(rows), parsed.matrix[0].size):
            yield parsed.select_rows(rows[chunk]), y[rows[chunk]], weight[chunk]


def iter_row_chunks(n_rows: int, elements_per_row: int) -> Iterator[slice]:
    """Yield slices of at least one row, and otherwise of at most ``ENCODING_CHUNK_ELEMENTS``."""
    yield from gen_batches(n_rows, max(ENCODING_CHUNK_ELEMENTS // elements_per_row, 1))


def _hash_token_rows(tokens: csr_array) -> np.ndarray:
    """Return (n,) floats that are equal for rows with equal tokens."""
    values = tokens.data * np.cos(tokens.indices)
    return np.asarray(csr_array((values, tokens.indices, tokens.indptr), tokens.shape).sum(1))
