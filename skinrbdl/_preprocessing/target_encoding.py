"""Target encoding, by a mixed model, of levels and tokens that are too many for indicators.

The encoding is cross-fitted: a row's features never come from a fit on its target, nor a member's
from a fit on the member's held-out targets. All the fits share the selected sources and penalties.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .columns.base import Field
from .features import choose_imputed_levels
from .fold_targets import FoldTargets
from .mixed_model import DesignBlock, fit_blocks_jointly, make_fold_weights, select_penalties
from .schema import ParsedTable

# The folds of the cross-fitting, within the training rows of each outer fold.
_N_INNER_FOLDS = 8
# The most tokens of one source that get a coefficient.
_MAX_TOKENS = 2**15
# The most levels, over all sources, that also get an indicator.
_MAX_INDICATORS = 192
# The fewest rows of such a level.
_MIN_INDICATOR_ROWS = 12


@dataclass(frozen=True)
class TargetEncoding:
    """One source's effect on each of C target scores, and the certainty of that effect.

    Attributes
    ----------
    source : an index into the fields of ``ParsedTable.matrix``, followed by its ``tokens``.
    keys : (L,) the sorted codes or tokens that have coefficients.
    lookup_table : (L, C + 1) the coefficients, then the fraction of their prior variance that the
        rows removed.
    imputed_levels : (n_imputations,) the indices into ``keys`` that impute an unknown level.
    indicator_levels : the indices into ``keys`` of frequent levels that also get indicators,
        through which a network can learn their interactions with other columns.
    """

    source: int
    keys: np.ndarray
    lookup_table: np.ndarray
    imputed_levels: np.ndarray
    indicator_levels: np.ndarray

    def encode(self, parsed: ParsedTable, impute_levels: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the indicators and the C + 1 features, each (n_imputations or 1, n, ...)."""
        if self.source >= parsed.matrix.shape[1]:
            block = _build_design_block(parsed, self.source, self.keys)
            features = _compute_features(block, self.lookup_table[:, None]).swapaxes(0, 1)
            return features[..., :0], features
        codes = parsed.matrix[None, :, self.source]
        indices, is_known = _find_keys(codes, self.keys)
        if impute_levels and (is_unknown := ~is_known & ~np.isnan(codes)).any():
            indices = np.where(is_unknown, self.imputed_levels[:, None], indices)
            is_known = is_known | is_unknown
        indicators = (indices[..., None] == self.indicator_levels) & is_known[..., None]
        return indicators, self.lookup_table[indices] * is_known[..., None]


def fit_target_encodings(
    parsed: ParsedTable,
    code_fields: dict[int, Field],
    X: np.ndarray,
    targets: FoldTargets,
    groups: np.ndarray,
    generator: np.random.Generator,
) -> tuple[tuple[TargetEncoding, ...], list[np.ndarray]]:
    """Return the significant encodings, fitted on all rows, and each fold's features, (n, E).

    ``X`` (n, d) holds the ordinary features, and ``code_fields`` the fields that have none, by
    index. Rows with equal ``groups`` (n,) share an inner fold.
    """
    n_rows, n_fields = parsed.matrix.shape
    sources = [*code_fields, *range(n_fields, n_fields + len(parsed.tokens))]
    keys = {source: _select_keys(parsed, source) for source in sources}
    # Where two blocks explain the same effect, such as texts and their words, the one that is
    # fitted first is selected. The one with fewer coefficients generalizes better.
    sources.sort(key=lambda source: len(keys[source]))
    blocks = {
        source: _build_design_block(parsed, source, keys[source])
        for source in sources
        if len(keys[source])
    }
    if not blocks:
        return (), []
    spline = DesignBlock.from_features(X)
    weight = targets.weight / targets.weight.mean()
    inner_folds = generator.permutation(groups.max() + 1)[groups] % _N_INNER_FOLDS
    penalties = select_penalties(spline, blocks, targets.scores, weight, inner_folds)
    blocks = {source: blocks[source] for source in penalties}
    if not blocks:
        return (), []

    def fit_lookup_tables(scores: np.ndarray, weights: np.ndarray) -> dict[int, np.ndarray]:
        """Return each source's lookup tables, (L, K, C + 1), for ``weights`` (n, K, 1)."""
        coefficients = fit_blocks_jointly(spline, blocks, penalties, scores, weights)
        return {
            source: np.dstack(
                [coefficients[source], block.compute_shrinkage(weights, penalties[source])]
            )
            for source, block in blocks.items()
        }

    def compute_fold_features(fold_index: int) -> np.ndarray:
        is_training = targets.training_mask[fold_index]
        # The held-out rows form an extra inner fold, whose fit uses every training row.
        row_folds = np.where(is_training, inner_folds, _N_INNER_FOLDS)
        weights = make_fold_weights(weight * is_training, row_folds, _N_INNER_FOLDS + 1)
        tables = fit_lookup_tables(targets.compute_fold_scores(fold_index), weights)
        return np.hstack(
            [
                _compute_features(blocks[source], table)[np.arange(n_rows), row_folds]
                for source, table in tables.items()
            ]
        )

    level_counts = {
        source: block.matrix.sum(0)
        for source, block in blocks.items()
        if source in code_fields and code_fields[source].n_levels
    }
    indicator_levels = _select_indicator_levels(level_counts)
    # Shrink as strongly as the cross-fitting does, or the final effects would lie outside the
    # range that the networks were trained on.
    final_weight = weight * targets.training_mask.mean() * (1 - 1 / _N_INNER_FOLDS)
    final_tables = fit_lookup_tables(targets.scores, final_weight.astype(np.float32)[:, None, None])
    encodings = tuple(
        TargetEncoding(
            source=source,
            keys=keys[source],
            lookup_table=table[:, 0],
            imputed_levels=choose_imputed_levels(table[:, 0, :-1], generator),
            indicator_levels=indicator_levels.get(source, np.arange(0)),
        )
        for source, table in final_tables.items()
    )
    return encodings, list(map(compute_fold_features, range(len(targets.training_mask))))


def _compute_features(block: DesignBlock, tables: np.ndarray) -> np.ndarray:
    """Map lookup ``tables`` (L, K, C + 1) to features (n, K, C + 1)."""
    effects = block.predict(tables[..., :-1])
    shrinkage = block.squared_matrix @ tables[..., -1]
    return np.dstack([effects, shrinkage])


def _select_indicator_levels(level_counts: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Return, for each source, the indices of its levels that are among the most frequent."""
    sorted_counts = np.sort(np.concatenate([np.zeros(_MAX_INDICATORS + 1), *level_counts.values()]))
    min_count = max(_MIN_INDICATOR_ROWS, sorted_counts[-_MAX_INDICATORS - 1] + 1)
    return {source: np.flatnonzero(counts >= min_count) for source, counts in level_counts.items()}


def _select_keys(parsed: ParsedTable, source: int) -> np.ndarray:
    """Return, sorted, all codes if any of them repeats, or the most frequent repeated tokens."""
    n_fields = parsed.matrix.shape[1]
    if source < n_fields:
        codes = parsed.matrix[:, source]
        keys, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
        return keys.astype(np.int32) if (counts > 1).any() else np.empty(0, np.int32)
    keys, counts = np.unique(parsed.tokens[source - n_fields].indices, return_counts=True)
    n_keys = min(_MAX_TOKENS, (counts > 1).sum())
    most_frequent = np.argsort(-counts, kind="stable")[:n_keys]
    return np.sort(keys[most_frequent]).astype(np.int32)


def _find_keys(queries: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's index into the sorted ``keys``, and whether it is among them."""
    indices = np.searchsorted(keys, queries).clip(max=len(keys) - 1)
    return indices, keys[indices] == queries


def _build_design_block(parsed: ParsedTable, source: int, keys: np.ndarray) -> DesignBlock:
    """Return the sparse block (n, len(keys)) of a source. Other codes and tokens are dropped."""
    n_rows, n_fields = parsed.matrix.shape
    if source < n_fields:
        queries = parsed.matrix[:, source]
        values = np.ones(n_rows, np.float32)
        row_starts = np.arange(n_rows + 1)
    else:
        tokens = parsed.tokens[source - n_fields]
        queries = tokens.indices
        values = tokens.data
        row_starts = tokens.indptr
    indices, is_known = _find_keys(queries, keys)
    row_starts = np.r_[0, is_known.cumsum()][row_starts]
    matrix = csr_array((values[is_known], indices[is_known], row_starts), shape=(n_rows, len(keys)))
    return DesignBlock.from_sparse(matrix)
