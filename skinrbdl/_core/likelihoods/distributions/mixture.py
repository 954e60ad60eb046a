"""The predictive distribution of a regressor's latent targets."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.special import ndtr, ndtri

from ...utils.generator import RandomStream
from .skew_t import SkewT
from .student_t import StudentT

_MAX_ITERATIONS = 200
# In scales of the narrowest component. The last step of Halley's method cubes this error.
_QUANTILE_TOLERANCE = 3e-4
# A periodic bisection step breaks any cycle of Halley's method.
_BISECTION_INTERVAL = 6


@dataclass(frozen=True)
class SkewTMixture:
    """A mixture over M members, S posterior samples and J noise components.

    Every tensor is (M, S, J, T, n). Given the member and the sample, targets are independent.

    Attributes
    ----------
    member_weights : (M,).
    noise_weights : the mixture weights of the J components.
    epistemic : the part of the components' variance that is not noise.
    """

    member_weights: Tensor
    noise_weights: Tensor
    components: SkewT
    epistemic: Tensor

    def select_rows(self, index: slice | Tensor) -> Self:
        return replace(
            self,
            noise_weights=self.noise_weights[..., index],
            components=self.components.select_rows(index),
            epistemic=self.epistemic[..., index],
        )

    def select_members(self, members: Tensor, samples: Tensor) -> Self:
        """Return the equally weighted mixture of the given (member, sample) pairs."""

        def gather_pairs(values: Tensor) -> Tensor:
            return values[members, samples][:, None]

        components = SkewT(
            gather_pairs(self.components.mean),
            gather_pairs(self.components.variance),
            gather_pairs(self.components.skew),
            StudentT(self.components.standard.df[members]),
        )
        weights = self.member_weights.new_full((len(members),), 1 / len(members))
        noise_weights = gather_pairs(self.noise_weights)
        return type(self)(weights, noise_weights, components, gather_pairs(self.epistemic))

    def condition_on_function(self, z_scores: Tensor | float) -> Self:
        """Return the noise around the function that is ``z_scores`` epistemic stds off the mean."""
        mean = self.components.mean + z_scores * self.epistemic.sqrt()
        noise = replace(self.components, mean=mean, variance=self._noise_variance)
        return replace(self, components=noise, epistemic=torch.zeros_like(mean))

    def compute_average(self, values: Tensor) -> Tensor:
        """Reduce (..., M, S, J, T, n) to (..., T, n) with the mixture weights."""
        return (values * self._weights).sum((-5, -4, -3))

    @cached_property
    def mean(self) -> Tensor:
        return self.compute_average(self.components.mean)

    @cached_property
    def std(self) -> Tensor:
        offsets = self.components.mean - self.mean
        return self.compute_average(self.components.variance + offsets.square()).sqrt()

    def log_probability(self, bounds: Tensor) -> Tensor:
        """Return (M, S, n) for points (1, M or 1, T, n) or intervals (2, M or 1, T, n)."""
        result = self.components.log_probability(bounds[:, :, None, None])
        if result.shape[2] > 1:
            result = (result + self.noise_weights.log()).logsumexp(2, keepdim=True)
        return result.sum((2, 3))

    def score_noise_factors(self, bounds: Tensor, factors: Tensor) -> Tensor:
        """Return the log probability of ``bounds`` (1 or 2, T, n) under scaled noise, (G, T, n).

        ``factors``, (G, T, n or 1), multiply the noise variance.
        """
        noise = self._noise_variance * factors[:, None, None, None]
        scaled = replace(self.components, variance=noise + self.epistemic)
        by_component = scaled.log_probability(bounds[:, None, None, None, None])
        return (by_component + self._weights.log()).logsumexp((1, 2, 3))

    def compute_cdf_derivatives(self, z: Tensor) -> list[Tensor]:
        """Return the CDF and its first two derivatives at ``z``, (..., T, n)."""
        by_component = self.components.compute_cdf_derivatives(z[..., None, None, None, :, :])
        return list(map(self.compute_average, by_component))

    def quantiles(self, levels: Tensor) -> Tensor:
        """Return (Q, T, n), by Halley's method on the probit of the CDF."""
        levels = levels[:, None, None]
        target = ndtri(levels)
        result = self.mean + self.std * target
        z = result.clone()
        # Cantelli's inequality brackets a quantile of any distribution with a variance.
        sqrt_odds = (levels / (1 - levels)).sqrt()
        low = self.mean - self.std / sqrt_odds
        high = self.mean + self.std * sqrt_odds
        narrowest = self.components.scale * (1 - self.components.skew.abs())
        tolerance = _QUANTILE_TOLERANCE * narrowest.amin((0, 1, 2))
        converged = torch.zeros_like(z, dtype=torch.bool)
        # Only the rows with an unconverged quantile stay active.
        active = self
        rows = torch.arange(z.shape[2], device=z.device)
        for iteration in range(1, _MAX_ITERATIONS):
            cdf, density, density_slope = active.compute_cdf_derivatives(z)
            is_below = cdf < levels
            low = torch.where(is_below, z, low)
            high = torch.where(is_below, high, z)
            probit = ndtri(cdf)
            probit_slope = (probit.square() / 2).exp() * density * (2 * torch.pi) ** 0.5
            newton_step = (target - probit) / probit_slope
            correction = newton_step * (density_slope / density + probit * probit_slope) / 2
            proposal = z + newton_step / (1 + correction.clamp(-0.5, 1))
            is_close = newton_step.abs() <= tolerance
            is_valid = (
                (low <= proposal) & (proposal <= high) & (iteration % _BISECTION_INTERVAL > 0)
            )
            proposal = torch.where(is_valid | is_close, proposal, (low + high) / 2)
            z = torch.where(converged, z, proposal)
            converged = converged | is_close | (high - low <= _QUANTILE_TOLERANCE**4 * active.std)
            result[..., rows] = z
            (remaining,) = (~converged).flatten(0, 1).any(0).nonzero(as_tuple=True)
            if len(remaining) == 0:
                break
            if len(remaining) < len(rows):
                active = active.select_rows(remaining)
                state = (rows, z, low, high, tolerance, converged)
                rows, z, low, high, tolerance, converged = (
                    values[..., remaining] for values in state
                )
        return result

    def sample_observations(
        self, z_scores: Tensor, correlation: Tensor | None, random: RandomStream
    ) -> Tensor:
        """Return one noisy observation for each member, (M, T, n).

        ``z_scores``, (M, 1, 1, T, n), give the function, and ``correlation`` is that of the
        targets' noise. Function and noise are added as normal scores, and the sum is mapped to
        the component's quantile. A row's draws thus follow its predictive distribution exactly.
        """
        to_tensor = self.member_weights.new_tensor
        noise = to_tensor(random.standard_normal(z_scores.shape))
        if correlation is not None:
            noise = torch.linalg.cholesky(correlation) @ noise
        # CUDA refuses cumsum in deterministic mode.
        cumulative = torch.stack(list(accumulate(self.noise_weights.unbind(2))), 2)
        uniform = to_tensor(random.random(z_scores.shape))
        component = (uniform > cumulative[:, :, :-1]).sum(2, keepdim=True)

        def gather_component(values: Tensor) -> Tensor:
            return values.expand_as(self.epistemic).gather(2, component)

        skew = gather_component(self.components.skew)
        df = gather_component(self.components.standard.df)
        epistemic_fraction = gather_component(self.epistemic / self.components.variance)
        normal = epistemic_fraction.sqrt() * z_scores
        normal += (1 - epistemic_fraction).clamp_min(0).sqrt() * noise
        side = torch.where(ndtr(normal) > (1 - skew) / 2, 1.0, -1.0)
        tail = ndtr(-side * normal) / (1 + side * skew)
        distance = -to_tensor(stdtrit(df.numpy(force=True), tail.numpy(force=True)))
        offset = gather_component(self.components.scale) * (side + skew) * distance
        return (gather_component(self.components.mode) + offset)[:, 0, 0]

    @property
    def _noise_variance(self) -> Tensor:
        return (self.components.variance - self.epistemic).abs()

    @cached_property
    def _weights(self) -> Tensor:
        sample_weights = self.member_weights / self.noise_weights.shape[1]
        return sample_weights[:, None, None, None, None] * self.noise_weights
