"""Recalibrating a regressor's noise level in a stream, from prequential errors."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..likelihoods.base import Likelihood
from ..likelihoods.distributions.mixture import SkewTMixture
from ..likelihoods.transform import UNBOUNDED

# The candidate log variances, relative to that of the fit. They are densest around 0.
_LOG_VARIANCE_GRID = 2 * (torch.arange(-18, 34, dtype=torch.float64) / 10).sinh()
# The prior probability of a change point at each row.
_CHANGE_POINT_RATE = 1e-3
# The limit on one row's evidence for a level, so that a single outlier changes nothing.
_MAX_ROW_NATS = 5.0
# The evidence needed to change the level. While the level is constant, updates are exact.
_MIN_GAIN_NATS = 3.0
_MAX_PRIOR_ROWS = 1000
# The limit on the log variance increase that a target at a bound supports. An unexpected one
# would support infinite noise.
_MAX_CENSORED_INCREASE = 0.7


class PrequentialErrors(NamedTuple):
    """Targets, and their distribution given only the rows before each.

    Attributes
    ----------
    bounds : (1 or 2, T, n) the latent points or intervals.
    counts : (n,) the effective number of observations in each row.
    """

    mixture: SkewTMixture
    bounds: Tensor
    counts: Tensor


@dataclass(frozen=True)
class NoiseTracker:
    """Two estimates of each target's log noise variance, of which the higher is used.

    One assumes a constant level, and the other allows a change point at any row. An increase is
    thus followed at once, whereas a period of low noise does not narrow the intervals of the
    rows before it.

    Attributes
    ----------
    grid : (G, 1) the candidate log variances.
    constant_scores, change_point_scores : (G, T) their unnormalized log probabilities.
    current_index : (T,) the index into ``grid`` of the level in use.
    """

    grid: Tensor
    constant_scores: Tensor
    change_point_scores: Tensor
    current_index: Tensor

    @classmethod
    def from_likelihood(cls, likelihood: Likelihood) -> Self:
        """Start from the fit's held-out rows, taken as Gaussian errors at a log variance of 0."""
        grid = _LOG_VARIANCE_GRID.to(likelihood.calibration.device)[:, None]
        divergence = ((grid + (-grid).exp() - 1) / 2).clamp(max=_MAX_ROW_NATS)
        n_rows = min(likelihood.n_effective_rows, _MAX_PRIOR_ROWS)
        scores = (-n_rows * divergence).repeat(1, likelihood.n_latent)
        return cls(grid, scores, scores.log_softmax(0), scores.argmax(0))

    def condition_on_errors(self, errors: PrequentialErrors) -> tuple[Self, Tensor]:
        """Return the updated tracker, and the change of each log variance, (T, 1)."""
        mixture, bounds, counts = errors
        offsets = self.grid - self.grid[self.current_index, 0]
        is_censored = (bounds.abs() > UNBOUNDED / 2).any(0)
        max_offset = torch.where(is_censored, _MAX_CENSORED_INCREASE, torch.inf)
        scores = mixture.score_noise_factors(bounds, offsets[..., None].clamp(max=max_offset).exp())
        evidence = (scores - scores.amax(0)).nan_to_num(0).clamp_min(-_MAX_ROW_NATS) @ counts

        change_probability = -(-_CHANGE_POINT_RATE * counts.sum()).expm1()
        uniform = torch.ones_like(evidence) / len(self.grid)
        prior = self.change_point_scores.exp().lerp(uniform, change_probability)
        constant_scores = self.constant_scores + evidence
        change_point_scores = (prior.log() + evidence).log_softmax(0)
        index = self._choose_index(constant_scores).maximum(self._choose_index(change_point_scores))
        tracker = replace(
            self,
            constant_scores=constant_scores,
            change_point_scores=change_point_scores,
            current_index=index,
        )
        return tracker, offsets.gather(0, index[None]).T

    def _choose_index(self, scores: Tensor) -> Tensor:
        best_score, best_index = scores.max(0)
        gain = best_score - scores.gather(0, self.current_index[None])[0]
        return torch.where(gain > _MIN_GAIN_NATS, best_index, self.current_index)
