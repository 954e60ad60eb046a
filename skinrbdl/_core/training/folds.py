"""Assigning rows to cross-validation folds, with each group of rows in one fold."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator

_MIN_FOLDS = 5
_MAX_FOLDS = 10
_MIN_ROWS_TO_HOLD_OUT = 4
# More held-out rows than this add little to early stopping and calibration, so they are trained on.
_MAX_FOLD_ROWS = 1024


class Folds(NamedTuple):
    """The row indices of F folds. Shorter lists are padded with ``~row``: that row, with weight 0.

    Attributes
    ----------
    train : (F, n_train).
    held_out : (F, n_held_out), or None if a single fold trains on all the rows.
    groups : (n,) each row's group, numbered from 0.
    features : (F, n, e) each fold's values of the last e features, which are target encodings
        fitted on its training rows; None if there are none.
    final_features : (n, e) their values at prediction, fitted on all the rows.
    feature_mask : (F, d) the features that screening selected in each fold; None for all.
    """

    train: Tensor
    held_out: Tensor | None
    groups: Tensor
    features: Tensor | None = None
    feature_mask: Tensor | None = None
    final_features: Tensor | None = None

    def insert_final_features(self, X: Tensor) -> Tensor:
        """Return the rows ``X`` as prediction encodes them."""
        final = self.final_features
        return X if final is None else torch.cat([X[:, : -final.shape[1]], final], 1)

    @property
    def training_mask(self) -> Tensor:
        """(F, n), True where a fold trains on a row."""
        mask = self.train.new_zeros(len(self.train), len(self.groups), dtype=torch.bool)
        return mask.scatter_(1, decode_padding(self.train), True)


def assign_folds(target: Tensor, groups: Tensor, n_folds: int, random: TensorGenerator) -> Folds:
    """Return up to ``n_folds`` folds, stratified by ``target``. With 0, no row is held out."""
    order = random.draw_permutation(len(target))
    group_sizes = groups.bincount()
    n_groups = len(group_sizes)
    if not n_folds or len(target) < _MIN_ROWS_TO_HOLD_OUT or n_groups < 2:
        return Folds(order[None], None, groups)
    n_partitions = min(max(n_folds, _MIN_FOLDS), _MAX_FOLDS, n_groups)
    # Each group is represented by its first row in the shuffled order.
    indices = torch.arange(len(order), device=order.device)
    first_indices = torch.zeros_like(group_sizes).scatter_reduce(
        0, groups[order], indices, "amin", include_self=False
    )
    sampled_groups = random.draw_permutation(n_groups)[: n_partitions * _MAX_FOLD_ROWS]
    representatives = order[first_indices[sampled_groups]]
    # Round-robin assignment in the order of size and target balances and stratifies the folds.
    sorted_groups = groups[representatives[target[representatives].argsort(stable=True)]]
    sorted_groups = sorted_groups[group_sizes[sorted_groups].argsort(stable=True)]
    group_folds = torch.full_like(group_sizes, -1)
    group_folds[sorted_groups] = indices[: len(sorted_groups)] % n_partitions
    masks = [group_folds[groups[order]] == fold for fold in range(min(n_partitions, n_folds))]
    train = _pad_indices([order[~mask] for mask in masks])
    held_out = _pad_indices([order[mask][:_MAX_FOLD_ROWS] for mask in masks])
    return Folds(train, held_out, groups)


def decode_padding(index: Tensor) -> Tensor:
    """Return the row that each entry of a padded index refers to."""
    return index.maximum(~index)


def _pad_indices(lists: list[Tensor]) -> Tensor:
    indices = torch.arange(max(map(len, lists)), device=lists[0].device)
    return torch.stack(
        [torch.cat([rows, ~rows[indices[len(rows) :] % len(rows)]]) for rows in lists]
    )
