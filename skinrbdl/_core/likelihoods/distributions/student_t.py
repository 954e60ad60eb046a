"""The standard Student-t distribution, with a CDF that torch can differentiate."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

# An interval with a smaller fraction of its tail's mass is lost in the difference of two tails.
_NARROW_INTERVAL_TOLERANCE = 1e-3
# The square of this distance fits float32.
_MAX_DISTANCE = 1e18
# This probability fits float32.
_MIN_PROBABILITY = 1e-30


@dataclass(frozen=True)
class StudentT:
    """A standard t whose ``df`` is a float64 tensor that broadcasts against every argument.

    ``bounds`` are points, (1, ...), or intervals, (2, ...). An interval of zero width is a point.

    Attributes
    ----------
    dtype : that of every argument. Tail probabilities have three digits in float32, and six in
        float64.
    """

    df: Tensor
    dtype: torch.dtype = torch.float64

    def log_density(self, x: Tensor) -> Tensor:
        df, exponent, log_normalizer = self._constants
        return torch.addcmul(log_normalizer, exponent, (x * x / df).log1p(), value=-1)

    def compute_mills_ratio(self, distance: Tensor) -> Tensor:
        """Return P(X > x) / f(x) for any x = ``distance`` ≥ 0.

        It is (ν + x²) / (c + x) times a smooth function of 1 / (c + x), here a polynomial.
        """
        shift, center, total, *coefficients = self._polynomial
        inverse = (distance + shift).reciprocal()
        variable = inverse - center
        for coefficient in coefficients:
            total = torch.addcmul(coefficient, total, variable)
        return total * inverse * torch.addcmul(self._constants[0], distance, distance)

    def log_probability(self, bounds: Tensor, side_scale: Tensor | None = None) -> Tensor:
        """Return the log density of points, and the log probability of intervals.

        ``side_scale``, shaped as ``bounds``, scales the half of the distribution of each bound.
        """
        x = bounds if side_scale is None else bounds / side_scale
        x = x.clamp(-_MAX_DISTANCE, _MAX_DISTANCE)
        log_density = self.log_density(x)
        if len(bounds) == 1:
            return log_density[0]
        ratio = self.compute_mills_ratio(x.abs())
        log_tails = log_density + (ratio if side_scale is None else ratio * side_scale).log()
        lower, upper = bounds
        lower_tail, upper_tail = log_tails
        is_one_sided = lower * upper > 0
        # The interval's mass over that of the larger tail or, if it contains 0, over 1.
        fraction = torch.where(
            is_one_sided, -(-(lower_tail - upper_tail).abs()).expm1(), 1 - log_tails.exp().sum(0)
        )
        from_tails = fraction.clamp_min(_NARROW_INTERVAL_TOLERANCE).log()
        from_tails = from_tails + lower_tail.maximum(upper_tail) * is_one_sided
        width = upper - lower
        from_density = log_density.mean(0) + torch.where(width > 0, width, 1).log()
        return torch.where(fraction < _NARROW_INTERVAL_TOLERANCE, from_density, from_tails)

    def compute_scores(self, bounds: Tensor) -> tuple[Tensor, Tensor]:
        """Return the derivatives of ``log_probability`` in the location and in the log scale."""
        if len(bounds) == 1:
            return self._compute_point_scores(bounds[0])
        x = bounds.clamp(-_MAX_DISTANCE, _MAX_DISTANCE)
        density = self.log_density(x).exp_()
        side = x.sign()
        lower_tail, upper_tail = self.compute_mills_ratio(x.abs()).mul_(density).mul_(side)
        probability = (lower_tail - upper_tail).sub_(side[0] - side[1], alpha=0.5)
        # A narrow interval, or one far in a tail, is treated as its point nearest to 0.
        threshold = lower_tail.abs_().mul_(_NARROW_INTERVAL_TOLERANCE).clamp_min_(_MIN_PROBABILITY)
        is_point = probability < threshold
        location_score, scale_score = self._compute_point_scores(x[0].relu().clamp_max_(x[1]))
        ratios = density.div_(probability)
        return (
            torch.where(is_point, location_score, torch.sub(*ratios)),
            torch.where(is_point, scale_score, torch.sub(*ratios.mul_(x))),
        )

    @cached_property
    def log_normalizer(self) -> Tensor:
        """The log density at 0."""
        df = self.df
        return ((df + 1) / 2).lgamma() - (df / 2).lgamma() - (math.pi * df).log() / 2

    def compute_location_score(self, x: Tensor) -> Tensor:
        """Return minus the derivative of the log density at ``x``."""
        df, exponent, _ = self._constants
        return (x + x).div_(torch.addcmul(df, x, x)).mul_(exponent)

    def _compute_point_scores(self, x: Tensor) -> tuple[Tensor, Tensor]:
        location_score = self.compute_location_score(x)
        return location_score, (location_score * x).sub_(1)

    @cached_property
    def _constants(self) -> list[Tensor]:
        """ν, (ν + 1) / 2 and the log normalizer, in ``dtype``."""
        constants = (self.df, (self.df + 1) / 2, self.log_normalizer)
        return [constant.to(self.dtype) for constant in constants]

    @cached_property
    def _polynomial(self) -> list[Tensor]:
        """c, the midpoint of the range of 1 / (c + x), and the coefficients, highest power first.

        The polynomial interpolates (c + x) / ν ∫ e^-w (x² + ν (1 − e^(−2w/ν)))^-½ dw.
        """
        degree = 15 if self.dtype == torch.float64 else 6
        u, w, weights, inverse_vandermonde = map(self.df.new_tensor, _build_interpolation(degree))
        # The function's length scale is √ν, until the tails are those of a Gaussian.
        shift = self.df.detach().clamp(max=9).sqrt()
        df = self.df[..., None, None]
        scaled = (u / shift[..., None, None]).square()
        squares = (1 - u).square() - scaled * (df * (-2 * w / df).expm1())
        coefficients = (squares.rsqrt() @ weights @ inverse_vandermonde / df[..., 0]).unbind(-1)
        rescaled = (
            value * (2 * shift) ** (degree - power) for power, value in enumerate(coefficients)
        )
        return [value.to(self.dtype) for value in (shift, 0.5 / shift, *rescaled)]


@cache
def _build_interpolation(degree: int) -> tuple[np.ndarray, ...]:
    """Return Chebyshev nodes of c / (c + x), a trapezoid rule in log w, and the inverse design."""
    nodes = np.polynomial.chebyshev.chebpts2(degree + 1)
    log_w, spacing = np.linspace(-48, 3.5, 130, retstep=True)
    w = np.exp(log_w)
    inverse_vandermonde = np.linalg.inv(np.vander(nodes)).T
    return (nodes[:, None] + 1) / 2, w, spacing * w * np.exp(-w), inverse_vandermonde
