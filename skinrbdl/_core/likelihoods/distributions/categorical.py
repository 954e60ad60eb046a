"""The predictive distribution of a classifier."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .base import Predictive, compute_log_mean_exp


@dataclass(frozen=True)
class CategoricalMixture(Predictive):
    """A mixture of categorical distributions with ``log_probabilities`` (M, S, C, n)."""

    log_probabilities: Tensor

    def compute_log_mean(self) -> Tensor:
        """Return (C, n) log probabilities, finite even where ``mean`` underflows."""
        members = compute_log_mean_exp(self.log_probabilities)
        return (members + self.member_weights.log()[:, None, None]).logsumexp(0)

    def mean(self) -> Tensor:
        return self._compute_average(self._probabilities)

    def predict_member_classes(self) -> Tensor:
        """Return each member's most probable class, (M, n)."""
        return self._probabilities.mean(1).argmax(1)

    def std(self) -> Tensor:
        return self._compute_average((self._probabilities - self.mean()).square()).sqrt()

    def split_uncertainty(self) -> tuple[Tensor, Tensor]:
        """Split the entropy into the expected entropy and the mutual information."""
        aleatoric = self._compute_average(-(self._probabilities * self.log_probabilities).sum(2))
        total = torch.special.entr(self.mean()).sum(0)
        return aleatoric, (total - aleatoric).clamp_min(0)

    def compute_component_log_density(self, encoded: Tensor) -> Tensor:
        index = encoded.expand(*self.log_probabilities.shape[:2], 1, -1)
        return self.log_probabilities.gather(2, index)[:, :, 0]

    def _compute_average(self, values: Tensor) -> Tensor:
        """Average (M, S, ...) over the components."""
        means = values.mean(1)
        return (self.member_weights @ means.flatten(1)).view(means.shape[1:])

    @cached_property
    def _probabilities(self) -> Tensor:
        return self.log_probabilities.exp()
