"""The built-in network's derivative along R directions of its weights, in reverse or forward mode.

Both modes take each layer's weight tangents, (M, R, fan_out, fan_in), with the last layer's
truncated to the C latent outputs. They return a function that maps a completed forward pass to
the derivatives, (M, C, R, n).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..utils.memory import count_chunk_rows, iter_slices
from .embedding import Embedding
from .mlp_pass import MLPPass

# Below this number of directions, forward mode is faster.
_MIN_REVERSE_MODE_DIRECTIONS = 12
# The size of an intermediate product that stays in the CPU cache.
_CACHE_ELEMENTS = 2**18
# The lower bound on the rows of such a product.
_MIN_CHUNK_ROWS = 64


def make_jacobian(tangents: list[Tensor], embedding: Embedding) -> Callable[[MLPPass], Tensor]:
    """Return the faster mode for the shape and the device of ``tangents``."""
    _, n_directions, n_latent, _ = tangents[-1].shape
    # On a GPU, reverse mode's many small products cost more than the arithmetic that they save.
    if tangents[-1].is_cpu and n_directions >= max(n_latent, _MIN_REVERSE_MODE_DIRECTIONS):
        return _make_reverse_mode(tangents, embedding)
    return _make_forward_mode(tangents, embedding)


def _make_reverse_mode(tangents: list[Tensor], embedding: Embedding) -> Callable[[MLPPass], Tensor]:
    """Compute Σ_l a_lᵀ T_l g_l from each layer's inputs a, tangents T and latent gradients g."""
    _, n_directions, n_latent, _ = tangents[-1].shape
    # Each is (M, fan_in, fan_out * R).
    *hidden_matrices, last_matrix = (
        tangent.permute(0, 3, 2, 1).flatten(2).contiguous() for tangent in tangents
    )
    # Indexed by block, then member in the block, then hidden layer.
    member_matrices = []
    for block in embedding.blocks:
        later_matrices = [matrix[block.members] for matrix in hidden_matrices[1:]]
        member_matrices.append(list(zip(hidden_matrices[0][block], *later_matrices, strict=True)))
    max_columns = max(matrix.shape[2] for matrix in hidden_matrices)
    chunk_rows = max(count_chunk_rows(max_columns, _CACHE_ELEMENTS), _MIN_CHUNK_ROWS)

    def compute_jacobian(mlp_pass: MLPPass) -> Tensor:
        *hidden_inputs, last_input = mlp_pass.inputs
        gradients = mlp_pass.compute_latent_gradients(n_latent)
        jacobian = torch.bmm(last_input[:, :-1].mT, last_matrix).unflatten(2, (-1, n_directions))
        for member in range(len(jacobian)):
            index_in_block, block_index = divmod(member, len(member_matrices))
            matrices = member_matrices[block_index][index_in_block]
            features = mlp_pass.features[block_index][index_in_block]
            inputs = [features, *(a[member] for a in hidden_inputs)]
            for row_slice in iter_slices(last_input.shape[2], chunk_rows):
                chunk = jacobian[member, row_slice]
                for matrix, a, g in zip(matrices, inputs, gradients, strict=True):
                    output_tangents = torch.mm(a[:-1, row_slice].T, matrix)
                    chunk.baddbmm_(
                        g[member, :, row_slice].transpose(0, 1),
                        output_tangents.view(output_tangents.shape[0], -1, n_directions),
                    )
        return jacobian.permute(0, 2, 3, 1)

    return compute_jacobian


def _make_forward_mode(tangents: list[Tensor], embedding: Embedding) -> Callable[[MLPPass], Tensor]:
    """Propagate each direction's tangent from the first layer to the last."""
    n_members, n_directions, _, _ = tangents[0].shape
    # Each is (M, fan_out * R, fan_in).
    first_matrix, *later_matrices = (tangent.transpose(1, 2).flatten(1, 2) for tangent in tangents)

    def compute_jacobian(mlp_pass: MLPPass) -> Tensor:
        output_tangents = embedding.merge_blocks(
            [
                block.select_weights(first_matrix) @ features[:, :-1]
                for block, features in zip(embedding.blocks, mlp_pass.features, strict=True)
            ]
        )
        shape = n_members, -1, n_directions, output_tangents.shape[2]
        for depth, matrix in enumerate(later_matrices):
            derivative = mlp_pass.compute_activation_derivative(depth)[:, :, None]
            input_tangents = output_tangents.view(shape).mul_(derivative).flatten(2)
            output_tangents = matrix @ mlp_pass.activations[depth]
            output_tangents = output_tangents.view(n_members, -1, input_tangents.shape[2])
            weights = mlp_pass.layers[depth + 1][:, : output_tangents.shape[1], :-1]
            output_tangents.baddbmm_(weights, input_tangents)
        return output_tangents.view(shape)

    return compute_jacobian
