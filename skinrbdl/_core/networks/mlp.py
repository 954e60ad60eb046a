"""The built-in network: M MLPs in batched products, with closed-form derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from ..utils.memory import MemoryEstimate, check_memory_limit, count_chunk_rows, get_chunk_elements
from .activations import ACTIVATIONS
from .augmentation import make_feature_augmentation
from .base import Backpropagation, Jacobian, Kernel, Network, OutputGradient, TrainingMode
from .embedding import Embedding
from .mlp_jacobian import make_jacobian
from .mlp_kernel import KernelFactors, compute_cross_kernel, compute_kernel_factors
from .mlp_pass import MLPPass
from .siren import Siren, SirenConfig

# The initial std of the first layer's biases.
_FIRST_BIAS_STD = 0.5
# The initial std of a later hidden layer's weights, times sqrt(fan_in).
_HIDDEN_GAIN = 1.3
# Below this, reading the weights costs more than the products.
_MIN_CHUNK_ROWS = 16
# Buffers of the weights' size: weights, factors, gradient, best checkpoint and optimizer state.
_N_TRAINING_BUFFERS = 12
_REDUCE_MLP_HINT = "Use smaller hidden_layer_sizes, fewer columns or a lower n_members."


@dataclass(frozen=True)
class StackedMLP(Network):
    """Each layer is one (M, fan_out, fan_in + 1) tensor, with the bias last."""

    embedding: Embedding
    activation: str

    needs_autograd = False

    @classmethod
    def initialize(
        cls,
        embedding: Embedding,
        hidden_sizes: Sequence[int],
        activation: str,
        n_outputs: int,
        n_latent: int,
        inr: SirenConfig | None,
        generator: TensorGenerator,
    ) -> "StackedMLP":
        n_members, n_features, _ = embedding.slope.shape
        fan_outs = [*map(int, hidden_sizes), n_outputs]
        fan_ins = [n_features - 1, *fan_outs[:-1]]
        weight_shapes = [list(shape) for shape in zip(fan_outs, fan_ins, strict=True)]
        shapes = [[fan_out, fan_in + 1] for fan_out, fan_in in weight_shapes]
        n_weights = n_members * sum(n_rows * n_columns for n_rows, n_columns in shapes)
        check_memory_limit(_estimate_buffer_memory(n_weights))
        weights = embedding.slope.new_zeros(n_weights)
        siren = None
        if inr is not None:
            siren = Siren.initialize(inr, weight_shapes, n_members, weights.dtype, generator)
        network = cls(weights, shapes, n_latent, siren, embedding, activation)

        # The last layer stays zero, so training starts from the center of the targets.
        first_layer, *hidden_layers, _ = network.split_weights(weights)
        first_layer[..., -1] = _FIRST_BIAS_STD * generator.draw_normal(*first_layer.shape[:2])
        feature_mask = (embedding.slope[:, :-1].mT != 0).float()
        _initialize_weights(first_layer, feature_mask, 1, generator)
        for layer in hidden_layers:
            _initialize_weights(layer, torch.ones_like(layer[:, :1, :-1]), _HIDDEN_GAIN, generator)
        return network

    def get_modulated_views(self, flat: Tensor) -> list[Tensor]:
        return [layer[..., :-1] for layer in self.split_weights(flat)]

    def get_matrices(self, flat: Tensor) -> list[Tensor]:
        """Omit the first layer's padding, and stack consecutive later layers of equal shape."""
        first_layer, *later_layers = self.split_weights(flat)
        matrices = [block.select_weights(first_layer) for block in self.embedding.blocks]
        start = first_layer.numel()
        for shape, layers in groupby(later_layers, key=lambda layer: layer.shape[1:]):
            stop = start + sum(layer.numel() for layer in layers)
            matrices.append(flat[start:stop].view(-1, *shape))
            start = stop
        return matrices

    def get_chunk_size(self, elements_per_row: int) -> int:
        row_elements = self._n_units + self.n_members * elements_per_row
        n_rows = count_chunk_rows(row_elements, get_chunk_elements(self.weights.device))
        return max(n_rows, _MIN_CHUNK_ROWS)

    def estimate_training_memory(self, batch_size: int) -> list[MemoryEstimate]:
        n_bytes = 8 * self._n_units * batch_size
        return [
            _estimate_buffer_memory(len(self.weights)),
            MemoryEstimate(n_bytes, f"a batch of {batch_size:,} rows", "Lower batch_size."),
        ]

    def estimate_jacobian_memory(self) -> list[MemoryEstimate]:
        n_weights = len(self.weights)
        n_bytes = 10 * n_weights * self.siren.theta.shape[1]
        description = f"the Jacobian of {n_weights:,} weights with respect to the INR's weights"
        hint = f"{_REDUCE_MLP_HINT} Smaller inr_layer_sizes help too."
        return [MemoryEstimate(n_bytes, description, hint)]

    def estimate_kernel_memory(self, n_points: int) -> list[MemoryEstimate]:
        n_hidden_units = self.n_members * sum(fan_out for fan_out, _ in self.shapes[:-1])
        n_bytes = 8 * n_points * (3 * self._n_units + 3 * self.n_latent * n_hidden_units)
        description = f"the gradients at {n_points:,} inducing points and rows"
        hint = f"{_REDUCE_MLP_HINT} A lower n_inducing helps too."
        return [MemoryEstimate(n_bytes, description, hint)]

    def prune_inputs(self, threshold: Tensor) -> None:
        """Take the proximal step of a group lasso on the first layer's columns."""
        first_weights = self.get_modulated_views(self.weights)[0]
        column_rms = first_weights.square().mean(1, keepdim=True).sqrt()
        first_weights.mul_((1 - threshold / (column_rms + 1e-12)).clamp_min(0))

    def compute_outputs(self, X: Tensor, weights: Tensor | None = None) -> Tensor:
        if weights is None:
            layers = self._trained_layers[X.dtype]
        else:
            layers = self.split_weights(weights.to(X.dtype))
        return self._allocate_pass(layers, X.shape[1]).embed_rows(X).forward()

    def bind_backpropagation(
        self, weights: Tensor, training: TrainingMode | None
    ) -> Backpropagation:
        layers = self.split_weights(weights)
        blocks = self.embedding.blocks
        gradient = torch.zeros_like(weights)
        first_gradient, *later_gradients = self.split_weights(gradient)
        gradient_views = [block.select_weights(first_gradient) for block in blocks]
        gradient_views += later_gradients

        @cache
        def prepare_pass(n_rows: int) -> tuple[MLPPass, list[Callable[[], None]]]:
            mlp_pass = self._allocate_pass(layers, n_rows)
            if training is None:
                return mlp_pass, []
            members, generator = training
            return mlp_pass, [
                make_feature_augmentation(features, members[block.members], generator)
                for features, block in zip(mlp_pass.features, blocks, strict=True)
            ]

        def compute_gradient(X: Tensor, output_gradient: OutputGradient) -> Tensor:
            mlp_pass, augmentations = prepare_pass(X.shape[1])
            mlp_pass.embed_rows(X)
            for augment_features in augmentations:
                augment_features()
            mlp_pass.backward(output_gradient(mlp_pass.forward()), gradient_views)
            return gradient

        return compute_gradient

    def bind_jacobian(self, directions: Tensor) -> Jacobian:
        tangents = self.compute_weight_tangents(directions)
        tangents[-1] = tangents[-1][:, :, : self.n_latent]
        compute_jacobian = make_jacobian(tangents, self.embedding)
        return lambda X: compute_jacobian(self._run_forward(X.to(directions.dtype)))

    def compute_weight_jvp(self, X: Tensor, tangents: Sequence[Tensor]) -> Tensor:
        block_factors = self._compute_kernel_factors(X)
        derivatives = []
        for tangent in tangents:
            first_layer, *later_layers = self.split_weights(tangent.to(X.dtype))
            block_derivatives = []
            for block, factors in zip(self.embedding.blocks, block_factors, strict=True):
                layer_tangents = [block.select_weights(first_layer)]
                layer_tangents += [layer[block.members] for layer in later_layers]
                block_derivatives.append(factors.jvp(layer_tangents))
            derivatives.append(self.embedding.merge_blocks(block_derivatives))
        return torch.stack(derivatives, 2)

    def bind_kernel(self, Z: Tensor) -> Kernel:
        inducing_factors = self._compute_kernel_factors(Z.double().expand(self.n_members, -1, -1))

        def compute_kernel(X: Tensor) -> tuple[Tensor, Tensor]:
            row_factors = self._compute_kernel_factors(X.double())
            cross = compute_cross_kernel(self.embedding, inducing_factors, row_factors)
            diagonals = [factors.compute_diagonal() for factors in row_factors]
            return cross, self.embedding.merge_blocks(diagonals)

        return compute_kernel

    @cached_property
    def _n_units(self) -> int:
        """The number of layer inputs and outputs, summed over the layers and the members."""
        return self.n_members * sum(map(sum, self.shapes))

    @cached_property
    def _trained_layers(self) -> dict[torch.dtype, list[Tensor]]:
        dtypes = torch.float32, torch.float64
        return {dtype: self.split_weights(self.trained_weights.to(dtype)) for dtype in dtypes}

    def _allocate_pass(self, layers: list[Tensor], n_rows: int) -> MLPPass:
        return MLPPass(self.embedding, ACTIVATIONS[self.activation], layers, n_rows)

    def _run_forward(self, X: Tensor) -> MLPPass:
        """Return a completed forward pass over X, at the trained weights."""
        mlp_pass = self._allocate_pass(self._trained_layers[X.dtype], X.shape[1])
        mlp_pass.embed_rows(X).forward()
        return mlp_pass

    def _compute_kernel_factors(self, X: Tensor) -> list[KernelFactors]:
        return compute_kernel_factors(self._run_forward(X), self.n_latent)


def _initialize_weights(
    layer: Tensor, input_mask: Tensor, gain: float, generator: TensorGenerator
) -> None:
    """Draw N(0, gain² / active inputs) weights where ``input_mask``, (M, 1, fan_in), is 1."""
    std = input_mask * input_mask.sum(2, keepdim=True).clamp_min(1).rsqrt() * gain
    layer[..., :-1] = std * generator.draw_normal(*layer[..., :-1].shape)


def _estimate_buffer_memory(n_weights: int) -> MemoryEstimate:
    n_bytes = 4 * _N_TRAINING_BUFFERS * n_weights
    return MemoryEstimate(n_bytes, f"training {n_weights:,} weights", _REDUCE_MLP_HINT)
