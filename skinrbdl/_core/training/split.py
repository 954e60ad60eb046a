"""The training rows and the held-out rows of each member."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..._preprocessing.statistics import sample_systematically
from ..utils.generator import TensorGenerator
from ..utils.memory import count_chunk_rows, get_chunk_elements, iter_slices
from .folds import Folds, decode_padding

_MAX_VALIDATION_ROWS = 10_240
_GATHER_ELEMENTS = 2**17


class Batch(NamedTuple):
    """Separate rows for each member: X (M, n, ...), y (M, T, n) and weight (M, n)."""

    X: Tensor
    y: Tensor
    weight: Tensor

    def select_rows(self, rows: slice) -> "Batch":
        return Batch(self.X[:, rows], self.y[..., rows], self.weight[:, rows])


class Rows(NamedTuple):
    """An encoded table: X (n, ...), y (n, T) and weight (n,)."""

    X: Tensor
    y: Tensor
    weight: Tensor

    def gather_batch(self, index: Tensor) -> Batch:
        """Gather the rows that the padded ``index``, (..., M, n), lists for each member."""
        flat = decode_padding(index).reshape(-1)
        X, y, weight = (
            values.index_select(0, flat).view(*index.shape, *values.shape[1:]) for values in self
        )
        return Batch(X, y.mT, weight * (index >= 0))


@dataclass(frozen=True)
class Split:
    """The assignment of folds to members.

    Attributes
    ----------
    member_folds : (M,) each member's fold.
    fold_members : (n_folds, members per fold) the members that share their held-out rows.
    configs : (M,) each member's configuration, numbered from 0.
    train : (M, n_train) padded indices into ``rows``.
    held_out : the rows that validate each member, or None if the rows are too few.
    held_out_index : (M, n_held_out) their padded indices, unless they are not part of ``rows``.
    """

    rows: Rows
    folds: Folds
    member_folds: Tensor
    fold_members: Tensor
    configs: Tensor
    train: Tensor
    held_out: Batch | None = None
    held_out_index: Tensor | None = None

    @property
    def n_train(self) -> int:
        return self.train.shape[1]

    @property
    def feature_mask(self) -> Tensor | None:
        """(M, d) the features that screening selected for each member; None for all."""
        mask = self.folds.feature_mask
        return None if mask is None else mask[self.member_folds]

    def gather_batch(self, index: Tensor) -> Batch:
        """Gather rows, (..., M, n), with the out-of-fold target encodings of each member."""
        batch = self.rows.gather_batch(index)
        encodings = self.folds.features
        if encodings is not None:
            n_encodings = encodings.shape[2]
            batch.X[..., -n_encodings:] = encodings[
                self.member_folds[:, None], decode_padding(index)
            ]
        return batch

    def truncate_held_out(self, n_rows: int) -> "Split":
        """Keep the first ``n_rows`` of each member's held-out rows, which are in random order."""
        if self.held_out is None:
            return self
        index = self.held_out_index
        return replace(
            self,
            held_out=self.held_out.select_rows(slice(n_rows)),
            held_out_index=None if index is None else index[:, :n_rows],
        )

    def iter_training_chunks(self, size: int) -> Iterator[Batch]:
        for rows in iter_slices(self.n_train, size):
            yield self.gather_batch(self.train[:, rows])

    def iter_shuffled_batches(self, size: int, random: TensorGenerator) -> Iterator[Batch]:
        """Yield full batches indefinitely, with a new order in each epoch."""
        n_batches = self.n_train // size
        # Each gather has a fixed cost, so small batches are gathered together.
        chunk_elements = get_chunk_elements(self.train.device, _GATHER_ELEMENTS)
        batch_elements = len(self.train) * size * self.rows.X[0].numel()
        batches_per_gather = count_chunk_rows(batch_elements, chunk_elements)
        while True:
            order = self.train[:, random.draw_permutation(self.n_train)[: n_batches * size]]
            for index in order.view(-1, n_batches, size).transpose(0, 1).split(batches_per_gather):
                yield from map(Batch, *self.gather_batch(index))


def sample_by_weight(weight: Tensor, size: int) -> Tensor:
    """Return (..., size) indices by systematic sampling along the last axis of ``weight``."""
    index = sample_systematically(weight.numpy(force=True), size)
    return torch.as_tensor(index, device=weight.device)


def make_split(
    rows: Rows,
    folds: Folds,
    validation: Rows | None,
    n_members: int,
    n_configs: int,
    random: TensorGenerator,
) -> Split:
    """Give each fold one member of every configuration, or give every member ``validation``."""
    members = torch.arange(n_members, device=random.device)
    if folds.held_out is None:
        fold_members = members[None]
    else:
        # If the last fold is incomplete, its last member is repeated.
        fold_members = (members[::n_configs, None] + members[:n_configs]).clamp(max=n_members - 1)
    member_folds = members // fold_members.shape[1] % len(folds.train)
    configs = members % n_configs
    split = Split(rows, folds, member_folds, fold_members, configs, folds.train[member_folds])
    if folds.held_out is not None:
        index = folds.held_out[member_folds]
        return replace(split, held_out=split.gather_batch(index), held_out_index=index)
    if validation is not None:
        index = random.draw_permutation(len(validation.X))[:_MAX_VALIDATION_ROWS]
        return replace(split, held_out=validation.gather_batch(index.expand(n_members, -1)))
    return split
