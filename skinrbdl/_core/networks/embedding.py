"""The built-in network's input layer: the raw columns and their piecewise-linear encoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..utils.linalg import MAX_ROTATED_DIMENSION

# The maximum number of bins per column.
_MAX_BINS = 12
# A column gets one bin per this many rows.
_ROWS_PER_BIN = 25
# The maximum size of the strided sample from which quantiles are computed.
_MAX_QUANTILE_ROWS = 20_000
# Bins of at most this width are dropped.
_MIN_BIN_WIDTH = 1e-4


class Block(NamedTuple):
    """Members that use the same features. The first layer takes one batched product per block."""

    members: slice
    features: slice

    def select_weights(self, layer: Tensor) -> Tensor:
        """Return this block's view of a first ``layer``, (M, fan_out, F)."""
        return layer[self.members, :, self.features]


class _BlockCoefficients(NamedTuple):
    """One block's slice of an ``Embedding``. ``bounds`` is None if the block has no bins."""

    source: Tensor
    slope: Tensor
    offset: Tensor
    bounds: tuple[Tensor, Tensor] | None


@dataclass(frozen=True)
class Embedding:
    """F features ``clamp(slope * x[source] + offset, low, high)``.

    The one formula gives the piecewise-linear encoding of Gorishniy et al. (2022), then the
    raw columns and, last, the bias constant. Member i has configuration ``i % n_configs``.
    ``slope`` and ``offset`` are zero where a member ignores a feature.

    Attributes
    ----------
    source : (n_configs, F) column indices.
    slope, offset : (M, F, 1).
    low, high : (n_configs, F, 1).
    starts : the index of each configuration's first feature; the earlier ones are padding.
    """

    source: Tensor
    slope: Tensor
    offset: Tensor
    low: Tensor
    high: Tensor
    starts: list[int]

    @classmethod
    def fit(cls, X: Tensor, bin_heights: Sequence[float], column_mask: Tensor) -> "Embedding":
        """Bin X, (n, d), at its quantiles. ``column_mask``, (M, d), is each member's columns.

        A feature rises across its bin by its configuration's entry of ``bin_heights``, where 0
        disables binning.
        """
        sample = X[:: len(X) // _MAX_QUANTILE_ROWS + 1]
        n_configs = len(bin_heights)
        config_coefficients = []
        for config_index, bin_height in enumerate(bin_heights):
            columns = column_mask[config_index::n_configs].any(0).nonzero()[:, 0]
            config_coefficients.append(_compute_coefficients(sample, bin_height, columns))
        feature_counts = [len(coefficients[0]) for coefficients in config_coefficients]
        starts = [max(feature_counts) - count for count in feature_counts]
        source, slope, offset, low, high = (
            _stack_left_padded(vectors) for vectors in zip(*config_coefficients, strict=True)
        )
        config_indices = torch.arange(len(column_mask), device=X.device) % n_configs
        feature_mask = column_mask.gather(1, source[config_indices])
        feature_mask[:, -1] = True
        slope = feature_mask * slope[config_indices]
        offset = feature_mask * offset[config_indices]
        return cls(
            source, slope[..., None], offset[..., None], low[..., None], high[..., None], starts
        )

    @cached_property
    def blocks(self) -> list[Block]:
        return [
            Block(slice(config_index, None, len(self.starts)), slice(start, None))
            for config_index, start in enumerate(self.starts)
        ]

    def merge_blocks(self, block_tensors: list[Tensor]) -> Tensor:
        """Interleave one (block size, ...) tensor per block into one (M, ...) tensor."""
        merged = block_tensors[0].new_empty(len(self.slope), *block_tensors[0].shape[1:])
        for block, tensor in zip(self.blocks, block_tensors, strict=True):
            merged[block.members] = tensor
        return merged

    def __call__(self, X: Tensor, out: list[Tensor]) -> None:
        """Write the features of X, (M, n, d), into ``out``: (block size, features, n) per block."""
        block_coefficients = self._coefficients_by_dtype[X.dtype]
        for block, coefficients, features in zip(self.blocks, block_coefficients, out, strict=True):
            source, slope, offset, bounds = coefficients
            torch.index_select(X[block.members].mT.contiguous(), 1, source, out=features)
            # Four simple operations are faster than addcmul and clamp under broadcasting.
            features.mul_(slope).add_(offset)
            if bounds:
                features.clamp_min_(bounds[0]).clamp_max_(bounds[1])

    @cached_property
    def _coefficients_by_dtype(self) -> dict[torch.dtype, list[_BlockCoefficients]]:
        return {
            dtype: [self._select_coefficients(index, dtype) for index in range(len(self.blocks))]
            for dtype in (torch.float32, torch.float64)
        }

    def _select_coefficients(self, config_index: int, dtype: torch.dtype) -> _BlockCoefficients:
        def convert_dtype(tensor: Tensor) -> Tensor:
            return tensor.to(dtype).contiguous()

        block = self.blocks[config_index]
        low = self.low[config_index, block.features]
        high = self.high[config_index, block.features]
        has_bins = low[:-1].isfinite().any()
        return _BlockCoefficients(
            self.source[config_index, block.features],
            convert_dtype(self.slope[block]),
            convert_dtype(self.offset[block]),
            (convert_dtype(low), convert_dtype(high)) if has_bins else None,
        )


def _stack_left_padded(vectors: Sequence[Tensor]) -> Tensor:
    length = max(map(len, vectors))
    return torch.stack([pad(vector, (length - len(vector), 0)) for vector in vectors])


def _compute_coefficients(X: Tensor, bin_height: float, columns: Tensor) -> list[Tensor]:
    """Return the source, slope, offset, low and high of one configuration's features."""
    if len(columns) == 0:
        # A network needs at least one input, even if it is masked.
        columns = columns.new_zeros(1)
    bin_columns, left, right = _compute_bins(X[:, columns], _MAX_BINS if bin_height else 0)
    source = columns[bin_columns]
    slope = bin_height / (right - left)
    mean = ((X[:, source] - left) * slope).clamp(0, bin_height).mean(0)

    def append_raw_and_bias(bin_values: Tensor, raw: float, bias: float) -> Tensor:
        return torch.cat([bin_values, X.new_full(columns.shape, raw), X.new_full((1,), bias)])

    return [
        torch.cat([source, columns, columns[:1]]),
        append_raw_and_bias(slope, raw=1, bias=0),
        append_raw_and_bias(-left * slope - mean, raw=0, bias=1),
        append_raw_and_bias(-mean, raw=-torch.inf, bias=1),
        append_raw_and_bias(bin_height - mean, raw=torch.inf, bias=1),
    ]


def _compute_bins(X: Tensor, max_bins: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the column index, left edge and right edge of every bin of X, (n, d).

    The edges are quantiles, with the count of each distinct value capped at one bin's rows.
    Without the cap, all the edges of a zero-inflated column would be zero.
    """
    sorted_columns = X.T.contiguous().sort().values
    has_three_values = sorted_columns.diff().count_nonzero(1) > 1
    # With more features, the optimizer would not precondition the first layer.
    remaining_capacity = max(MAX_ROTATED_DIMENSION - 1 - X.shape[1], 0)
    capacity_per_column = remaining_capacity // max(int(has_three_values.sum()), 1)
    n_bins = max(min(max_bins, capacity_per_column, max(len(X) // _ROWS_PER_BIN, 2)), 1)
    first_occurrences = torch.searchsorted(sorted_columns, sorted_columns)
    n_earlier_ties = torch.arange(len(X), device=X.device) - first_occurrences
    capped_ranks = (n_earlier_ties <= len(X) // n_bins).cumsum(1)
    edge_ranks = torch.arange(n_bins + 1, device=X.device) * (capped_ranks[:, -1:] - 1) // n_bins
    edges = sorted_columns.gather(1, torch.searchsorted(capped_ranks, edge_ranks + 1))
    left = edges[:, :-1]
    right = edges[:, 1:]
    bin_mask = right - left > _MIN_BIN_WIDTH
    bin_mask &= bin_mask.sum(1, keepdim=True) > 1
    return bin_mask.nonzero()[:, 0], left[bin_mask], right[bin_mask]
