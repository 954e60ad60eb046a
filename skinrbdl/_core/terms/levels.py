"""The "levels" term: random effects for the levels of a category that updates introduce."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._preprocessing.statistics import compute_effect_posterior
from ..likelihoods.base import Likelihood
from ..posteriors.linear_gaussian import DualParameters
from ..utils.generator import TensorGenerator, create_stable_stream
from .base import Inputs, LatentTerm, SelectionContext, TermPrediction
from .empirical_bayes import UNINFORMED_VARIANCE_FACTOR, estimate_prior_variance


@dataclass(frozen=True)
class RandomEffects:
    """Each level of one column adds its own N(0, ``prior_variance``) to each latent output.

    ``codes``, (n,), number the added levels from 1. A level of the fit has the code 0, and a level
    that no update has registered has -1.

    Attributes
    ----------
    precision, weighted_sum : (C, levels + 1) the sums over a level's rows of their precision, and
        of their precision times their residual.
    """

    precision: Tensor
    weighted_sum: Tensor
    prior_variance: float = 1.0
    uninformed_factor: float = UNINFORMED_VARIANCE_FACTOR

    @classmethod
    def initialize(cls, n_latent: int, device: torch.device) -> Self:
        return cls(*torch.zeros(2, n_latent, 1, dtype=torch.float64, device=device))

    def allocate_levels(self, codes: Tensor) -> Self:
        padding = (0, max(int(codes.max()) + 1 - self.precision.shape[1], 0))
        precision = pad(self.precision, padding)
        return replace(self, precision=precision, weighted_sum=pad(self.weighted_sum, padding))

    def predict_moments(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance, each (C, n)."""
        mean, variance = self._compute_posterior()
        variance = torch.where(codes < 0, self.prior_variance, variance[:, codes.relu()])
        return mean[:, codes.relu()], variance

    def compute_covariance(self, codes: Tensor) -> Tensor:
        """Return (C, n, n). Rows of unregistered levels are treated as independent."""
        _, variance = self.predict_moments(codes)
        is_same_level = (codes[:, None] == codes) & (codes > 0)
        is_same_level.fill_diagonal_(True)
        return variance[..., None] * is_same_level

    def condition_on_rows(self, codes: Tensor, alpha: Tensor, beta: Tensor) -> Self:
        """Return the effects given rows with these dual parameters, each (C, n)."""
        _, variance = self._compute_posterior()
        codes = codes.relu()
        weighted_sum = self.weighted_sum.index_add(1, codes, alpha * (codes > 0))
        added_precision = torch.zeros_like(variance).index_add_(1, codes, beta * (codes > 0))
        weighted_sum = weighted_sum + weighted_sum * variance * added_precision
        precision = self.precision + added_precision
        prior_variance = estimate_prior_variance(precision, weighted_sum.square())
        return replace(
            self, precision=precision, weighted_sum=weighted_sum, prior_variance=prior_variance
        )

    def _compute_posterior(self) -> tuple[Tensor, Tensor]:
        """Return each level's mean and variance, (C, levels + 1). Both are 0 for the code 0."""
        factor = torch.where(self.precision > 0, 1, self.uninformed_factor).double()
        prior_precision = 1 / (self.prior_variance * factor)
        mean, variance = compute_effect_posterior(
            self.precision, self.weighted_sum, prior_precision
        )
        variance[:, 0] = 0
        return mean, variance


@dataclass(frozen=True)
class LevelTerm(LatentTerm):
    """``effects`` maps the index of each added feature that holds level codes to its effects."""

    effects: dict[int, RandomEffects] = field(default_factory=dict)

    name = "levels"

    @classmethod
    def select(cls, context: SelectionContext) -> Self | None:
        return cls() if context.is_table and context.is_updatable else None

    @property
    def is_active(self) -> bool:
        return bool(self.effects)

    def allocate_for_rows(
        self, inputs: Inputs, likelihood: Likelihood, random: TensorGenerator
    ) -> Self:
        effects = dict(self.effects)
        for column, kind in enumerate(inputs.added_kinds):
            if kind != "number":
                current = effects.get(column)
                current = current or RandomEffects.initialize(likelihood.n_latent, random.device)
                effects[column] = current.allocate_levels(inputs.added[:, column].long())
        return replace(self, effects=effects)

    def predict(self, inputs: Inputs) -> TermPrediction:
        moments = [effects.predict_moments(codes) for effects, codes in self._iter_columns(inputs)]
        mean, variance = (torch.stack(values).sum(0) for values in zip(*moments, strict=True))
        return TermPrediction(variance, mean[None])

    def sample(self, inputs: Inputs, shape: tuple[int, int], seed: list[int]) -> Tensor:
        """Draw one effect for each level. The unregistered levels of a column share one."""
        draws = inputs.added.new_zeros(*shape, len(inputs))
        for index, (effects, codes) in enumerate(self._iter_columns(inputs)):
            levels, inverse = codes.unique(return_inverse=True)
            streams = [create_stable_stream([*seed, index, level + 1]) for level in levels.tolist()]
            normals = np.stack([stream.standard_normal(shape) for stream in streams], 2)
            draws += (
                draws.new_tensor(normals)[..., inverse] * effects.predict_moments(codes)[1].sqrt()
            )
        return draws

    def compute_covariance(self, inputs: Inputs) -> Tensor:
        columns = [
            effects.compute_covariance(codes) for effects, codes in self._iter_columns(inputs)
        ]
        return torch.stack(columns).sum(0, keepdim=True)

    def condition_on_rows(
        self, inputs: Inputs, duals: DualParameters, member_weights: Tensor
    ) -> Self:
        """The members share the effects, so their dual parameters are averaged."""
        alpha, beta = (torch.tensordot(member_weights, values, 1) for values in duals)
        updated = [
            effects.condition_on_rows(codes, alpha, beta)
            for effects, codes in self._iter_columns(inputs)
        ]
        return replace(self, effects=dict(zip(self.effects, updated, strict=True)))

    def _iter_columns(self, inputs: Inputs) -> Iterator[tuple[RandomEffects, Tensor]]:
        for column, effects in self.effects.items():
            yield effects, inputs.added[:, column].long()
