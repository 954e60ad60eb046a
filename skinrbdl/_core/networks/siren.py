"""The implicit neural representation (INR): a small MLP from weight coordinates to factors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from ..utils.memory import (
    MemoryEstimate,
    check_memory_limit,
    count_chunk_rows,
    get_chunk_elements,
    iter_slices,
)
from .low_rank_siren import LowRankSiren

REDUCE_INR_HINT = "Use smaller inr_layer_sizes or a lower n_members."
# The factor on the last layer's initialization bound.
_LAST_LAYER_SCALE = 0.1
# The size of one layer's activations for a chunk of coordinates, on a CPU.
_CHUNK_ELEMENTS = 2**17


class SirenConfig(NamedTuple):
    """The INR's architecture. If ``layer_sizes`` is empty, the network builder chooses it."""

    layer_sizes: Sequence[int]
    activation: str = "sine"
    omega: float = 30.0

    def apply_default_width(self, width: int) -> "SirenConfig":
        """Return a copy in which empty ``layer_sizes`` become one hidden layer of ``width``."""
        return self._replace(layer_sizes=self.layer_sizes or [width])


@dataclass(frozen=True)
class Siren:
    """One INR per member, shared by all the member's layers: ξ = 1 + f_θ(c) − f_θ₀(c).

    The paper does not specify the initial ξ. Subtracting the initial output makes it exactly 1,
    which preserves a pretrained network's outputs and leaves the Jacobian ∂ξ/∂θ unchanged.

    Attributes
    ----------
    theta, initial_theta : (M, D), the concatenated (fan_out, fan_in + 1) layers, biases last.
    widths : the layer widths, from the K coordinates to the single output.
    weight_shapes : the shapes of the modulated tensors, output axis first; P weights in total.
    omega : the frequency factor of the first layer; that of the later layers is 1.
    """

    theta: Tensor
    initial_theta: Tensor
    widths: list[int]
    weight_shapes: list[list[int]]
    activation: str
    omega: float

    @classmethod
    def initialize(
        cls,
        config: SirenConfig,
        weight_shapes: list[list[int]],
        n_members: int,
        dtype: torch.dtype,
        generator: TensorGenerator,
    ) -> "Siren":
        """Initialize as in Sitzmann et al. (2020), with the last layer scaled down."""
        widths = [1 + max(map(len, weight_shapes)), *map(int, config.layer_sizes), 1]
        layer_sizes = [(fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths)]
        n_weights = sum(layer_sizes)
        n_bytes = 8 * n_members * n_weights**2
        description = f"{n_members} INRs of {n_weights:,} weights"
        check_memory_limit(MemoryEstimate(n_bytes, description, REDUCE_INR_HINT))
        bounds = [1 / widths[0], *(math.sqrt(6 / width) for width in widths[1:-1])]
        bounds[-1] *= _LAST_LAYER_SCALE
        layers = [
            bound * generator.draw_uniform(n_members, size)
            for bound, size in zip(bounds, layer_sizes, strict=True)
        ]
        theta = torch.cat(layers, 1).to(dtype)
        return cls(theta, theta.clone(), widths, weight_shapes, config.activation, config.omega)

    @cached_property
    def coordinates(self) -> Tensor:
        """(K, P): each weight's layer, output, input and kernel position, scaled to [-1, 1]."""

        def make_axis(length: int) -> Tensor:
            indices = torch.arange(length, device=self.theta.device).to(self.theta.dtype)
            return (2 * indices - (length - 1)) / max(length - 1, 1)

        depths = make_axis(len(self.weight_shapes))
        grids = []
        for depth, shape in zip(depths, self.weight_shapes, strict=True):
            padded_shape = shape + [1] * (self.widths[0] - 1 - len(shape))
            grid = torch.meshgrid(depth[None], *map(make_axis, padded_shape), indexing="ij")
            grids.append(torch.stack(grid).flatten(1))
        return torch.cat(grids, 1)

    def compute_factors(self, theta: Tensor) -> Tensor:
        """Return ξ, (M, P)."""
        return self._compute_outputs(theta).sub_(self._initial_outputs).add_(1)

    def vjp(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """Map a ``gradient`` with respect to ξ, (M, P), to one with respect to θ, (M, D)."""
        if self._low_rank:
            first_layer, last_layer = self._split_layers(theta)
            first_gradient, last_gradient = self._low_rank.vjp(
                self.omega * first_layer, last_layer, gradient
            )
            return torch.cat([self.omega * first_gradient.flatten(1), last_gradient], 1)
        theta_gradient = torch.zeros_like(theta)
        layer_gradients = self._split_layers(theta_gradient)
        for weight_slice in self._iter_weight_slices(max(self.widths)):
            factors = self._backward(theta, weight_slice, gradient[:, None, weight_slice])
            for view, (inputs, output_gradient) in zip(layer_gradients, factors, strict=True):
                view[..., :-1] += output_gradient @ inputs.mT
                view[..., -1] += output_gradient.sum(-1)
        return theta_gradient

    def jvp(self, directions: Tensor) -> Tensor:
        """Return the derivatives of ξ, (M, R, P), along ``directions`` of θ, (M, D, R)."""
        n_members, n_weights, n_directions = directions.shape
        tangents = directions.new_empty(n_members, n_directions, self.coordinates.shape[1])
        # The Gauss-Newton matrix passes the identity, whose product would take most of the time.
        is_identity = n_directions == n_weights and directions.equal(
            torch.diag_embed(directions.new_ones(n_members, n_weights))
        )
        for weight_slice in self._iter_weight_slices(n_weights // 8 + 1):
            ones = self.theta.new_ones(n_members, 1, self.coordinates[0, weight_slice].numel())
            layer_jacobians = [
                (gradient[:, :, None] * torch.cat([inputs, ones], 1)[:, None]).flatten(1, 2)
                for inputs, gradient in self._backward(self.theta, weight_slice, ones)
            ]
            jacobian = torch.cat(layer_jacobians, 1).to(tangents.dtype)
            tangents[..., weight_slice] = jacobian if is_identity else directions.mT @ jacobian
        return tangents

    @cached_property
    def _initial_outputs(self) -> Tensor:
        return self._compute_outputs(self.initial_theta)

    @cached_property
    def _low_rank(self) -> LowRankSiren | None:
        """The faster implementation for one hidden sine layer, or None for other architectures."""
        if self.activation != "sine" or len(self.widths[1:-1]) != 1:
            return None
        segments = self.coordinates.split([math.prod(shape) for shape in self.weight_shapes], 1)
        grids = [
            segment.unflatten(1, (shape[0], -1))
            for segment, shape in zip(segments, self.weight_shapes, strict=True)
        ]
        return LowRankSiren(grids)

    def _compute_outputs(self, theta: Tensor) -> Tensor:
        """Return f_θ(c), (M, P)."""
        if self._low_rank:
            first_layer, last_layer = self._split_layers(theta)
            return self._low_rank.compute_outputs(self.omega * first_layer, last_layer)
        outputs = theta.new_empty(len(theta), self.coordinates.shape[1])
        for weight_slice in self._iter_weight_slices(max(self.widths)):
            outputs[:, weight_slice] = self._forward(theta, weight_slice)[1][-1][:, 0]
        return outputs

    def _iter_weight_slices(self, elements_per_weight: int) -> Iterator[slice]:
        chunk_elements = get_chunk_elements(self.theta.device, _CHUNK_ELEMENTS)
        chunk_size = count_chunk_rows(len(self.theta) * elements_per_weight, chunk_elements)
        return iter_slices(self.coordinates.shape[1], chunk_size)

    def _split_layers(self, theta: Tensor) -> list[Tensor]:
        """Return one (M, fan_out, fan_in + 1) view of ``theta`` per layer."""
        shapes = [(fan_out, fan_in + 1) for fan_in, fan_out in pairwise(self.widths)]
        segments = theta.split([n_rows * n_columns for n_rows, n_columns in shapes], 1)
        return [
            segment.unflatten(1, shape) for segment, shape in zip(segments, shapes, strict=True)
        ]

    def _forward(self, theta: Tensor, weight_slice: slice) -> tuple[list[Tensor], list[Tensor]]:
        """Return each layer's inputs and pre-activations, for the weights in ``weight_slice``."""
        first_layer, *later_layers = self._split_layers(theta)
        inputs = [self.coordinates[:, weight_slice].expand(len(theta), -1, -1)]
        first_layer = self.omega * first_layer
        preactivations = [torch.baddbmm(first_layer[..., -1:], first_layer[..., :-1], inputs[0])]
        activation = torch.sin if self.activation == "sine" else torch.relu
        for layer in later_layers:
            inputs.append(activation(preactivations[-1]))
            preactivations.append(torch.baddbmm(layer[..., -1:], layer[..., :-1], inputs[-1]))
        return inputs, preactivations

    def _backward(
        self, theta: Tensor, weight_slice: slice, gradient: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's inputs, and ``gradient`` backpropagated to its linear outputs."""
        inputs, preactivations = self._forward(theta, weight_slice)
        gradients = [gradient]
        later_layers = self._split_layers(theta)[1:]
        for layer, z in zip(reversed(later_layers), reversed(preactivations[:-1]), strict=True):
            derivative = z.cos_() if self.activation == "sine" else z.gt_(0)
            gradients.insert(0, derivative.mul_(layer[..., :-1].mT @ gradients[0]))
        gradients[0].mul_(self.omega)
        return list(zip(inputs, gradients, strict=True))
