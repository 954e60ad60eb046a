"""The rows that a model stores during its warm-up, and the schedule for refitting on them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .buffered_table import BufferedTable
from .observations import Observations
from .statistics import sample_systematically
from .targets import ClassTargets, Targets

# The capacity in rows is this many cells divided by the size of a row.
_MAX_CELLS = 2**17
# The lower bound on the capacity.
_MIN_CAPACITY = 256
# The upper bound on the capacity.
_MAX_CAPACITY = 2048
# A stratum needs this many rows before its growth can trigger a refit.
_MIN_STRATUM_ROWS = 16


@dataclass(frozen=True)
class ReplayBuffer:
    """Rows stratified by class.

    A regressor has two strata: the targets equal to the first, and the others, which may be rare.

    Attributes
    ----------
    table, y, weight : all rows so far or, above the capacity, a weighted sample of each stratum.
    first_target : the first row's target, with shape (1, ...).
    counts : (n_strata,) the rows received in each stratum.
    counts_at_fit : the value of ``counts`` at the last fit.
    """

    table: BufferedTable
    y: np.ndarray
    weight: np.ndarray
    first_target: np.ndarray
    counts: np.ndarray
    counts_at_fit: np.ndarray

    @classmethod
    def from_observations(
        cls, data: Observations, targets: Targets, generator: np.random.Generator
    ) -> Self | None:
        """Buffer the rows of a first fit; return None if they already complete the warm-up."""
        first_target = data.y[:1].copy()
        counts = _count_strata(data.y, first_target, targets)
        if _is_warm_up_complete(counts, _compute_capacity(data.table.shape), targets):
            return None
        table = BufferedTable.from_table(data.table)
        buffer = cls(table, data.y.copy(), data.weight.copy(), first_target, counts, counts)
        return buffer.prune_rows(targets, generator)

    @property
    def observations(self) -> Observations:
        return Observations(self.table, self.y, self.weight)

    @property
    def is_refit_due(self) -> bool:
        """Whether the rows doubled or reached the capacity, or a stratum's fraction doubled."""
        n_rows = self.counts.sum()
        n_rows_at_fit = self.counts_at_fit.sum()
        next_refit_rows = min(2 * n_rows_at_fit, _compute_capacity(self.table.shape))
        has_doubled = self.counts / n_rows >= 2 * self.counts_at_fit / n_rows_at_fit
        has_doubled &= self.counts >= _MIN_STRATUM_ROWS
        return bool(has_doubled.any() or n_rows_at_fit < next_refit_rows <= n_rows)

    def append_rows(self, data: Observations, targets: Targets) -> Self:
        y = data.y.reshape(-1, *self.y.shape[1:])
        return replace(
            self,
            table=self.table.append_rows(BufferedTable.from_table(data.table)),
            y=np.concatenate([self.y, y]),
            weight=np.concatenate([self.weight, data.weight]),
            counts=self.counts + _count_strata(y, self.first_target, targets),
        )

    def record_refit(self) -> Self:
        return replace(self, counts_at_fit=self.counts)

    def prune_rows(self, targets: Targets, generator: np.random.Generator) -> Self | None:
        """Subsample to the capacity; return None once the warm-up is complete.

        Repeated subsampling is unbiased only if ``generator`` gives new draws in each call.
        """
        capacity = _compute_capacity(self.table.shape)
        if _is_warm_up_complete(self.counts, capacity, targets):
            return None
        if len(self.y) <= capacity:
            return self
        strata = _assign_strata(self.y, self.first_target, targets)
        stratum_sizes = np.bincount(strata)
        # Subsample only the largest strata, all to the largest size that fits the capacity.
        total_rows_by_size = np.minimum(stratum_sizes, np.arange(capacity + 1)[:, None]).sum(1)
        max_size = max(int((total_rows_by_size <= capacity).sum()) - 1, 1)
        weight = self.weight.copy()
        for stratum in np.flatnonzero(stratum_sizes > max_size):
            stratum_weight = weight[strata == stratum]
            indices = sample_systematically(stratum_weight, max_size, generator.random())
            n_draws = np.bincount(indices, minlength=len(stratum_weight))
            weight[strata == stratum] = n_draws * stratum_weight.sum() / max_size
        rows = np.flatnonzero(weight)
        return replace(self, table=self.table[rows], y=self.y[rows], weight=weight[rows])


def _compute_capacity(shape: tuple[int, ...]) -> int:
    return min(max(_MAX_CELLS // math.prod(shape[1:]), _MIN_CAPACITY), _MAX_CAPACITY)


def _is_warm_up_complete(counts: np.ndarray, capacity: int, targets: Targets) -> bool:
    """Return whether the rows reach ``capacity``, and each stratum half of an equal split of it.

    For a regressor, only the stratum of targets that differ from the first is tested.
    """
    min_count = counts.min() if isinstance(targets, ClassTargets) else counts[1]
    return bool(counts.sum() >= capacity and 2 * min_count * len(counts) >= capacity)


def _assign_strata(y: np.ndarray, first_target: np.ndarray, targets: Targets) -> np.ndarray:
    if isinstance(targets, ClassTargets):
        return targets.encode(y)[:, 0]
    return np.asarray(targets.encode(y != first_target).any(1), int)


def _count_strata(y: np.ndarray, first_target: np.ndarray, targets: Targets) -> np.ndarray:
    n_strata = len(targets.labels) if isinstance(targets, ClassTargets) else 2
    return np.bincount(_assign_strata(y, first_target, targets), minlength=n_strata)
