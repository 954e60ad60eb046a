"""Hansen's (1994) skewed t distribution, parameterized by its mean and variance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from .student_t import StudentT


@dataclass(frozen=True)
class SkewT:
    """A Student-t whose halves are scaled by 1 ∓ ``skew`` around its mode.

    The tensors have one shape, with the rows last. Arguments may have more leading axes.
    """

    mean: Tensor
    variance: Tensor
    skew: Tensor
    standard: StudentT

    def select_rows(self, index: slice | Tensor) -> Self:
        return replace(
            self,
            mean=self.mean[..., index],
            variance=self.variance[..., index],
            skew=self.skew[..., index],
        )

    def log_probability(self, bounds: Tensor) -> Tensor:
        """Return the log density of points (1, ...), or log probability of intervals (2, ...)."""
        x = (bounds - self.mode) / self.scale
        result = self.standard.log_probability(x, 1 + x.sign() * self.skew)
        return result - self.scale.log() * (x[0] == x[-1])

    def compute_cdf_derivatives(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the CDF, the density and the density's derivative at ``z``."""
        side, side_scale, distance = self._standardize_by_side(z)
        density = self.standard.log_density(distance).exp_()
        tail = self.standard.compute_mills_ratio(distance).mul_(density).mul_(side_scale)
        score = self.standard.compute_location_score(distance).mul_(side)
        score = score.div_(side_scale.mul_(-self.scale))
        density = density.div_(self.scale)
        return side.relu().addcmul_(side, tail, value=-1), density, score.mul_(density)

    def compute_partial_moments(self, breaks: Tensor) -> list[Tensor]:
        """Return ∫ (z − mode)^p f(z) dz for p = 0, 1, 2, on the B + 1 segments between B breaks.

        Each is a difference of tail integrals, so that a segment far in a tail keeps its digits.
        """
        df = self.standard.df
        side, side_scale, x = self._standardize_by_side(breaks)
        is_above_mode = side.relu()
        side = side.neg_()
        density = self.standard.log_density(x).exp_().mul_(side_scale)
        tail = self.standard.compute_mills_ratio(x).mul_(density)
        moment = density.mul_(x.square() + df)
        scale = side_scale.mul_(self.scale)
        # The integrals from minus infinity to each break, less the full moment above the mode.
        integrals = (
            side * tail,
            moment * scale / (1 - df),
            torch.addcmul(df * tail, x, moment).mul_(scale.square()).mul_(side).div_(df - 2),
        )
        zero = torch.zeros_like(self.mean[None])
        offset = self.mean - self.mode
        full_moments = (zero + 1, offset, self.variance + offset.square())
        contains_mode = is_above_mode.diff(dim=0, prepend=zero, append=zero + 1)
        return [
            integral.diff(dim=0, prepend=zero, append=zero).addcmul_(contains_mode, full_moment)
            for integral, full_moment in zip(integrals, full_moments, strict=True)
        ]

    @cached_property
    def scale(self) -> Tensor:
        df = self.standard.df
        unit_variance = (1 + 3 * self.skew.square()) * (df / (df - 2)) - self._unit_mean.square()
        return (self.variance / unit_variance).sqrt()

    @cached_property
    def mode(self) -> Tensor:
        return self.mean - self.scale * self._unit_mean

    @cached_property
    def _unit_mean(self) -> Tensor:
        """The mean at a mode of 0 and a scale of 1."""
        df = self.standard.df
        return self.skew * (4 * self.standard.log_normalizer.exp() * df / (df - 1))

    def _standardize_by_side(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the side of the mode that ``z`` is on (±1), that side's scale, and |z| in it."""
        offset = z - self.mode
        side = offset.new_ones(()).copysign(offset)
        side_scale = (side * self.skew).add_(1)
        return side, side_scale, offset.abs_().div_(self.scale).div_(side_scale)
