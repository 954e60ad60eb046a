"""Scoring a latent distribution on the held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, Self

from torch import Tensor

from ..likelihoods.base import LikelihoodT
from ..likelihoods.latent import Latent
from ..likelihoods.predictive import build_predictive
from ..training.folds import decode_padding
from ..training.split import Batch, Split


@dataclass(frozen=True)
class ValidationScorer(Generic[LikelihoodT]):
    """Scores each held-out row under the mixture of the members that did not train on it.

    Scoring single members would widen each to cover its own error, and the mixture would then
    count the spread between them twice.

    Attributes
    ----------
    config_logits : the log weight of each member configuration.
    """

    split: Split
    held_out: Batch
    likelihood: LikelihoodT
    config_logits: Tensor

    @classmethod
    def from_split(cls, split: Split, held_out: Batch, likelihood: LikelihoodT) -> Self:
        """Start with ``likelihood`` as given, and with equally weighted configurations."""
        logits = held_out.weight.new_zeros(int(split.configs.max()) + 1)
        return cls(split, held_out, likelihood, logits)

    @property
    def member_weights(self) -> Tensor:
        return self.config_logits[self.split.configs].softmax(0)

    @cached_property
    def row_weights(self) -> Tensor:
        """The weights of the held-out rows of all folds, normalized to a sum of 1."""
        weight = self.held_out.weight[self.split.fold_members[:, 0]].flatten()
        return weight / weight.sum()

    @cached_property
    def n_rows(self) -> float:
        """The effective number of held-out rows, where a group counts as one row."""
        weights = self.row_weights
        index = self.split.held_out_index
        if index is not None:
            groups = self.split.folds.groups
            held_out_groups = groups[decode_padding(index[self.split.fold_members[:, 0]])]
            weights = weights.new_zeros(len(groups)).index_add_(
                0, held_out_groups.flatten(), weights
            )
        return float(1 / weights.square().sum())

    def score(self, latent: Latent, added_variances: Sequence[Tensor] = ()) -> Tensor:
        """Return the mean log density of the encoded targets, with minus infinity for NaN."""
        weights = self.member_weights
        folds = self.split.fold_members
        log_weights = (weights[folds] / weights[folds].sum(1, keepdim=True)).log()
        predictive = build_predictive(latent, self.likelihood, weights, added_variances, folds)
        by_member = predictive.compute_member_log_density(self.held_out.y)[folds]
        by_row = (by_member + log_weights[..., None]).logsumexp(1)
        mean: Tensor = self.row_weights @ by_row.flatten()
        return mean.nan_to_num(-math.inf, neginf=-math.inf)


class Validation(NamedTuple, Generic[LikelihoodT]):
    """The calibrated scorer, and the posterior's latent distribution of its held-out rows."""

    scorer: ValidationScorer[LikelihoodT]
    latent: Latent
