"""The monotone map from a latent variable to a target in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..._preprocessing.support import STEP_TOLERANCE, is_on_step_grid, round_to_step

#: Represents infinity as the bound of a latent interval.
UNBOUNDED = 1e14
# No observed target maps to a latent value beyond this.
_MAX_LATENT = UNBOUNDED**0.5
# The steps around a row's center that moments sum exactly; they integrate over the others.
_MAX_SUMMED_STEPS = 24
# The limit of an imputed latent value, in stds of the latent scale.
_MAX_IMPUTED_LATENT = 6


class Segments(NamedTuple):
    """A transform as y = level + slope · (z − center) on each of B + 1 segments of z.

    Attributes
    ----------
    breaks : (B, n), increasing.
    level, slope : (B + 1, n).
    rounding_std : (B + 1, n) the std of the rounding error that a segment's line omits.
    """

    breaks: Tensor
    level: Tensor
    slope: Tensor
    rounding_std: Tensor


@dataclass(frozen=True)
class Transform:
    """y = round(clip(g(z))), for a piecewise-linear g that is linear beyond its knots.

    A target at a bound, on a discretization step or on a flat segment of g is censored: it comes
    from an interval of z.

    Attributes
    ----------
    latents, values : (K,) the knots of g, K ≥ 2. Only the latents increase strictly.
    low, high : the bounds, which may be infinite.
    step, origin : y is origin + k · step for an integer k, or continuous if the step is 0.
    """

    latents: Tensor
    values: Tensor
    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    origin: float = 0.0

    @property
    def is_affine(self) -> bool:
        return len(self.breaks) == 0 and not self.step

    def __call__(self, z: Tensor) -> Tensor:
        return self._round_to_step(self.interpolate_knots(z)[0]).clamp(self.low, self.high)

    def interpolate_knots(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return g(z) and g′(z)."""
        segment = torch.searchsorted(self.latents[1:-1], z.contiguous())
        slope = self._slopes[segment]
        return torch.addcmul(self.values[segment], z - self.latents[segment], slope), slope

    def inverse(self, y: Tensor, right: bool = True) -> Tensor:
        """Return the greatest z with g(z) = y or, if not ``right``, the least."""
        segment = torch.searchsorted(self.values[1:-1], y.contiguous(), right=right)
        fraction = (y - self.values[segment]) / self.values.diff()[segment]
        # lerp is exact at both knots, so a target on a knot maps to a point.
        z = self.latents[segment].lerp(self.latents[segment + 1], fraction.clamp(-1e300, 1e300))
        return z.clamp(-_MAX_LATENT, _MAX_LATENT)

    def compute_preimage(self, y: Tensor) -> Tensor:
        """Return the interval of z that gives ``y``, (2, ...). Beyond a bound, ignore the bound."""
        y = self._round_to_step(y)
        lower = self.inverse(y - self.step / 2, right=False).masked_fill(y == self.low, -UNBOUNDED)
        upper = self.inverse(y + self.step / 2).masked_fill(y == self.high, UNBOUNDED)
        return torch.stack([lower, upper])

    def log_jacobian(self, y: Tensor) -> Tensor:
        """Return the log density of ``y`` less the log probability of its preimage."""
        lower, upper = self.compute_preimage(y)
        for_intervals = -math.log(self.step) if self.step else 0.0
        segment = torch.searchsorted(self.values[1:-1], y.contiguous())
        return torch.where(lower == upper, -self._slopes[segment].log(), for_intervals)

    def compute_latent_threshold(self, y: Tensor) -> Tensor:
        """Return the greatest z that gives ``y`` or less."""
        y = self._round_to_step(y - self.step * (0.5 - STEP_TOLERANCE))
        z = self.inverse(y + self.step / 2)
        return z.masked_fill(y < self.low, -UNBOUNDED).masked_fill(y >= self.high, UNBOUNDED)

    def split_segments(self, center: Tensor) -> Segments:
        """Return the linear segments for rows whose z is around ``center``, (n,)."""
        breaks = self.breaks[:, None].expand(-1, len(center))
        first_edge = last_edge = center.new_full((), math.nan)
        if self.step:
            edges = self._compute_step_edges(center)
            breaks = torch.cat([breaks, edges]).sort(0).values
            first_edge = edges[0]
            last_edge = edges[-1]
        if len(breaks):
            padded = torch.cat([breaks[:1] - 1, breaks, breaks[-1:] + 1])
            midpoints = (padded[1:] + padded[:-1]) / 2
        else:
            midpoints = center[None]
        y, slope = self.interpolate_knots(midpoints)
        is_flat = (y <= self.low + self.step / 2) | (y >= self.high - self.step / 2)
        is_flat |= (first_edge < midpoints) & (midpoints < last_edge)
        level = torch.where(is_flat, self(midpoints), y + slope * (center - midpoints))
        rounding_std = (~is_flat).to(y.dtype) * (self.step / 12**0.5)
        return Segments(breaks, level, slope * ~is_flat, rounding_std)

    @cached_property
    def breaks(self) -> Tensor:
        """The latent values at which the slope of clip(g(z)) changes."""
        bounds = self.values.new_tensor([self.low + self.step / 2, self.high - self.step / 2])
        first, last = self.inverse(bounds).tolist()
        knots = self.latents[1:-1]
        changes_slope = ~torch.isclose(self._slopes[1:], self._slopes[:-1], rtol=1e-9, atol=0)
        knots = knots[changes_slope & (first < knots) & (knots < last)]
        return torch.cat([knots, self.inverse(bounds[bounds.isfinite()])]).sort().values

    def extend_support(self, y: Tensor) -> Self:
        """Remove each bound that ``y`` exceeds, and the step if ``y`` lies between steps."""
        result = self
        nearest = self._round_to_step(y)
        if nearest.min() < self.low:
            result = result._remove_lower_bound()
        if nearest.max() > self.high:
            result = result._invert_signs()._remove_lower_bound()._invert_signs()
        return (
            result
            if is_on_step_grid(y, self.step, self.origin).all()
            else replace(result, step=0.0)
        )

    def _compute_step_edges(self, center: Tensor) -> Tensor:
        """Return the latent edges between the steps nearest to ``center``, (count, n)."""
        count = max(round(min((self.high - self.low) / self.step, _MAX_SUMMED_STEPS)), 1)
        first = self(center) - count // 2 * self.step
        first = first.clamp(self.low, self.high - count * self.step)
        offsets = torch.arange(count, dtype=center.dtype, device=center.device)[:, None]
        return self.inverse(first + (offsets + 0.5) * self.step)

    def _remove_lower_bound(self) -> Self:
        unbounded = replace(self, low=-math.inf)
        if self.values[0] != self.low + self.step / 2:
            return unbounded
        # A first knot at the bound marks a point mass. A flat segment keeps it, down to three
        # stds of the latent scale.
        start = (self.latents[:1] - 1).clamp(max=-3)
        value = self.values[:1] - self.step
        return replace(
            unbounded,
            latents=torch.cat([start - 1, start, self.latents]),
            values=torch.cat([value - self._slopes[0], value, self.values]),
        )

    def _invert_signs(self) -> Self:
        """Return the transform from −z to −y."""
        latents = -self.latents.flip(0)
        values = -self.values.flip(0)
        return type(self)(latents, values, -self.high, -self.low, self.step, -self.origin)

    @cached_property
    def _slopes(self) -> Tensor:
        return self.values.diff() / self.latents.diff()

    def _round_to_step(self, y: Tensor) -> Tensor:
        nearest: Tensor = round_to_step(y, self.step, self.origin)
        return nearest


def encode_bounds(transforms: Sequence[Transform], y: Tensor) -> Tensor:
    """Convert targets (T, n) to latent points (T, n), or to lower and upper bounds (2 T, n)."""
    preimages = list(map(Transform.compute_preimage, transforms, y))
    bounds = torch.stack(preimages, 1)
    return bounds[0] if torch.equal(*bounds) else bounds.flatten(0, 1)


def split_bounds(encoded: Tensor, n_targets: int) -> Tensor:
    """Reshape encoded targets (..., T or 2 T, n) to (1 or 2, ..., T, n)."""
    return encoded.unflatten(-2, (-1, n_targets)).movedim(-3, 0)


def impute_censored_latents(bounds: Tensor) -> Tensor:
    """Return a point for each latent interval, (1 or 2, ...), for fits that need points.

    It is the midpoint or, for a half-open interval, the mean of a standard normal within it.
    Outliers are clipped.
    """
    lower = bounds[0]
    upper = bounds[-1]
    z = torch.where(upper > UNBOUNDED / 2, _compute_tail_mean(lower), bounds.mean(0))
    z = torch.where(lower < -UNBOUNDED / 2, -_compute_tail_mean(-upper), z)
    return z.clamp(-_MAX_IMPUTED_LATENT, _MAX_IMPUTED_LATENT)


def _compute_tail_mean(threshold: Tensor) -> Tensor:
    """Return E[Z | Z > ``threshold``] for a standard normal Z."""
    mean: Tensor = (2 / torch.pi) ** 0.5 / torch.special.erfcx(threshold / 2**0.5)
    return mean
