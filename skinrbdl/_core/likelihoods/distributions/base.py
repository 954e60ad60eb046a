"""The interface that the predictive distributions of both tasks share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Predictive(ABC):
    """A mixture of M weighted members, each a mixture of S equally likely components."""

    member_weights: Tensor

    @abstractmethod
    def compute_component_log_density(self, encoded: Tensor) -> Tensor:
        """Return (M, S, n) for targets (M or 1, 1, ..., n) as the likelihood encodes them."""

    @abstractmethod
    def mean(self) -> Tensor:
        """Return the mean of each target, or the probability of each class, (C, n)."""

    @abstractmethod
    def std(self) -> Tensor:
        """Return the std of each target, or of each class probability, (C, n)."""

    @abstractmethod
    def split_uncertainty(self) -> tuple[Tensor, Tensor]:
        """Return the aleatoric and the epistemic uncertainty."""

    def compute_member_log_density(self, encoded: Tensor) -> Tensor:
        """Return (M, n) for targets (M or 1, ..., n) as the likelihood encodes them."""
        return compute_log_mean_exp(self.compute_component_log_density(encoded[:, None]))

    def log_density(self, y: Tensor) -> Tensor:
        """Return (n,) for ``y`` of shape (T, n)."""
        by_member = self.compute_member_log_density(y[None])
        return (by_member + self.member_weights.log()[:, None]).logsumexp(0)


def compute_log_mean_exp(values: Tensor) -> Tensor:
    """Reduce the component axis of (M, S, ...)."""
    if values.shape[1] == 1:
        return values[:, 0]
    return values.logsumexp(1) - math.log(values.shape[1])
