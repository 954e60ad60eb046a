"""The predictive distribution of a regressor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...utils.generator import RandomStream
from ...utils.memory import count_chunk_rows, get_chunk_elements, iter_slices
from ..latent import FunctionSampler
from ..transform import UNBOUNDED, Transform, encode_bounds, split_bounds
from .base import Predictive
from .mixture import SkewTMixture

_CHUNK_ELEMENTS = 2**17


@dataclass(frozen=True)
class TransformedMixture(Predictive):
    """Each target is its own transform of a latent variable that follows ``base``."""

    base: SkewTMixture
    transforms: Sequence[Transform]
    noise_correlation: Tensor | None = None

    def mean(self) -> Tensor:
        return self._center + self._unit * self._moments[0]

    def std(self) -> Tensor:
        return self._unit * self._moments[1].sqrt()

    def split_uncertainty(self) -> tuple[Tensor, Tensor]:
        """Apply the law of total variance, with two quadrature nodes for each posterior."""
        base = self.base
        nodes = [self._integrate_components(base.condition_on_function(z)) for z in (-1, 1)]
        means, variances = map(torch.stack, zip(*nodes, strict=True))
        function_means = (means * base.noise_weights).sum(-3, keepdim=True)
        overall_mean = base.compute_average(means).mean(0)
        aleatoric = base.compute_average(variances + (means - function_means).square()).mean(0)
        epistemic = base.compute_average((function_means - overall_mean).square()).mean(0)
        # Rescale the two approximations, so that they add up to the exact variance.
        scale = self._unit.square() * (self._moments[1] / (aleatoric + epistemic)).nan_to_num(0, 0)
        return scale * aleatoric, scale * epistemic

    def compute_component_log_density(self, encoded: Tensor) -> Tensor:
        return self.base.log_probability(split_bounds(encoded[:, 0], len(self.transforms)))

    def log_density(self, y: Tensor) -> Tensor:
        latent_log_density = super().log_density(encode_bounds(self.transforms, y))
        return latent_log_density + self._map_targets(Transform.log_jacobian, y).sum(0)

    def cdf(self, y: Tensor) -> Tensor:
        """Return P(Y ≤ y), (T, n), for ``y`` of that shape."""
        z = self._map_targets(Transform.compute_latent_threshold, y)
        within_bounds = self.base.compute_cdf_derivatives(z)[0].clamp(0, 1)
        return torch.where(z.abs() < UNBOUNDED, within_bounds, (z > 0).to(z.dtype))

    def quantiles(self, levels: np.ndarray) -> Tensor:
        """Return (T, n, Q)."""
        level_tensor = self.member_weights.new_tensor(levels)
        chunks = self._iter_row_slices(len(levels) * self._elements_per_row)
        z = torch.cat([self.base.select_rows(rows).quantiles(level_tensor) for rows in chunks], 2)
        return self.transform_latents(z.permute(1, 2, 0))

    def sample(
        self, sample_functions: FunctionSampler, n_draws: int, noise: RandomStream | None
    ) -> Tensor:
        """Return draws (T, n, n_draws): observations or, if ``noise`` is None, functions' means."""
        draws = []
        for rows in self._iter_row_slices(n_draws * len(self.transforms)):
            chunk = replace(self, base=self.base.select_rows(rows))
            functions = sample_functions(rows)
            mixture = chunk.base.select_members(functions.members, functions.samples)
            z_scores = functions.z_scores[:, None, None]
            if noise is None:
                means, _ = chunk._integrate_components(mixture.condition_on_function(z_scores))
                means = (means * mixture.noise_weights).sum((1, 2))
                draws.append((chunk._center + chunk._unit * means).permute(1, 2, 0))
            else:
                latents = mixture.sample_observations(z_scores, self.noise_correlation, noise)
                draws.append(self.transform_latents(latents.permute(1, 2, 0)))
        return torch.cat(draws, 1)

    def transform_latents(self, z: Tensor) -> Tensor:
        """Convert latent values (T, ...) to targets."""
        return self._map_targets(Transform.__call__, z)

    @cached_property
    def _center(self) -> Tensor:
        """A target near each mean, (T, n). Moments are taken around it to keep their digits."""
        return self.transform_latents(self.base.mean)

    @cached_property
    def _unit(self) -> Tensor:
        """Each target's scale, (T, 1). In this unit its square neither overflows nor underflows."""
        spans = [transform.values[-1:] - transform.values[0] for transform in self.transforms]
        return torch.stack(spans)

    @cached_property
    def _segments(self) -> list[Tensor]:
        """The fields of ``Segments``, relative to the center and the unit: (B, 1, 1, 1, T, n)."""
        by_target = map(Transform.split_segments, self.transforms, self.base.mean)
        by_field = zip(*by_target, strict=True)
        # A target with fewer segments is padded with empty ones at infinity.
        breaks, level, slope, rounding_std = (
            pad_sequence(list(field), padding_value=padding)[:, None, None, None]
            for field, padding in zip(by_field, (UNBOUNDED, 0, 0, 0), strict=True)
        )
        unit = self._unit
        return [breaks, (level - self._center) / unit, slope / unit, (rounding_std / unit).square()]

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        """The mixture's mean and variance, relative to the center and the unit."""
        means, variances = self._integrate_components(self.base)
        mean = self.base.compute_average(means)
        return mean, self.base.compute_average(variances + (means - mean).square())

    def _integrate_components(self, base: SkewTMixture) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance of each component, relative to center and unit."""
        breaks, level, slope, rounding_variance = self._segments
        means = []
        second_moments = []
        for rows in self._iter_row_slices(len(level) * self._elements_per_row):
            components = base.components.select_rows(rows)
            mass, first, second = components.compute_partial_moments(breaks[..., rows])
            # On each segment, y = a + b · (z − mode).
            b = slope[..., rows]
            a = torch.addcmul(level[..., rows], b, components.mode - self.base.mean[:, rows])
            first = first.mul_(b)
            mean = torch.addcmul(first, a, mass)
            square = first.add_(mean).mul_(a).addcmul_(second, b.square())
            means.append(mean.sum(0))
            second_moments.append(square.addcmul_(mass, rounding_variance[..., rows]).sum(0))
        mean = torch.cat(means, -1)
        return mean, (torch.cat(second_moments, -1) - mean.square()).clamp_min(0)

    @property
    def _elements_per_row(self) -> int:
        return self.base.epistemic.shape[:-1].numel()

    def _iter_row_slices(self, elements_per_row: int) -> Iterator[slice]:
        # About a dozen arrays of a chunk's size exist at once.
        chunk_elements = get_chunk_elements(self.member_weights.device, 8 * _CHUNK_ELEMENTS) // 8
        n_rows = self.base.epistemic.shape[-1]
        return iter_slices(n_rows, count_chunk_rows(elements_per_row, chunk_elements))

    def _map_targets(self, method: Callable[[Transform, Tensor], Tensor], values: Tensor) -> Tensor:
        return torch.stack(list(map(method, self.transforms, values)))
