"""The built-in network's neural tangent kernel, from per-layer factors of the weight Jacobian.

With a_l the inputs of layer l and g_l a latent output's gradient with respect to that layer's
pre-activations, the Jacobian is g_l a_lᵀ and the kernel is Σ_l (a_l·a'_l)(g_l·g'_l). The Jacobian
is never materialized.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..utils.memory import count_chunk_rows, get_chunk_elements, iter_slices
from .embedding import Embedding
from .mlp_pass import MLPPass

# The size of a chunk of the kernel matrix that stays in the CPU cache.
_CACHE_ELEMENTS = 2**17


class KernelFactors(NamedTuple):
    """The factors of one block's M members on n rows.

    Attributes
    ----------
    inputs : each layer's a, (M, fan_in + 1, n).
    gradients : each hidden layer's g, (M, C, n, fan_out). The last layer's are unit vectors.
    """

    inputs: list[Tensor]
    gradients: list[Tensor]

    def select_members(self, members: slice) -> "KernelFactors":
        return KernelFactors(
            [a[members] for a in self.inputs], [g[members] for g in self.gradients]
        )

    def write_kernel(self, other: "KernelFactors", out: Tensor) -> None:
        """Write the kernel between these rows and ``other``'s into ``out``, (M, C, n, n')."""
        input_gram = torch.bmm(self.inputs[-1].mT, other.inputs[-1])
        gradient_gram = torch.empty_like(out)
        out.copy_(input_gram[:, None])
        for depth, gradient in enumerate(self.gradients):
            torch.bmm(self.inputs[depth].mT, other.inputs[depth], out=input_gram)
            torch.matmul(gradient, other.gradients[depth].mT, out=gradient_gram)
            out.addcmul_(gradient_gram, input_gram[:, None])

    def compute_diagonal(self) -> Tensor:
        """Return k(x, x), (M, C, n)."""
        squared_norms = [a.square().sum(1, keepdim=True) for a in self.inputs]
        diagonal = squared_norms.pop()
        for squared_norm, gradient in zip(squared_norms, self.gradients, strict=True):
            diagonal = diagonal + squared_norm * gradient.square().sum(3)
        return diagonal

    def jvp(self, layer_tangents: list[Tensor]) -> Tensor:
        """Return the derivative, (M, C, n), along ``layer_tangents``, (M, fan_out, fan_in + 1)."""
        n_latent = self.gradients[0].shape[1]
        derivative = layer_tangents[-1][:, :n_latent] @ self.inputs[-1]
        for tangent, a, g in zip(layer_tangents, self.inputs, self.gradients, strict=False):
            derivative += ((a.mT @ tangent.mT)[:, None] * g).sum(3)
        return derivative


def compute_kernel_factors(mlp_pass: MLPPass, n_latent: int) -> list[KernelFactors]:
    """Return the factors of each block, from a completed forward pass."""
    gradients = mlp_pass.compute_latent_gradients(n_latent)
    return [
        KernelFactors(
            [features, *(a[block.members] for a in mlp_pass.inputs)],
            [g[block.members] for g in gradients],
        )
        for features, block in zip(mlp_pass.features, mlp_pass.embedding.blocks, strict=True)
    ]


def compute_cross_kernel(
    embedding: Embedding, inducing_factors: list[KernelFactors], row_factors: list[KernelFactors]
) -> Tensor:
    """Return k(Z, X), (M, C, m, n), from each block's factors on Z and on X."""
    inducing_gradient = inducing_factors[0].gradients[0]
    _, n_latent, n_points, _ = inducing_gradient.shape
    n_rows = row_factors[0].inputs[0].shape[2]
    cross = inducing_gradient.new_empty(len(embedding.slope), n_latent, n_points, n_rows)
    # A few members at a time, so that the sum over the layers stays in the cache.
    chunk_elements = get_chunk_elements(cross.device, _CACHE_ELEMENTS)
    members_per_chunk = count_chunk_rows(cross[0].numel(), chunk_elements)
    for block, left, right in zip(embedding.blocks, inducing_factors, row_factors, strict=True):
        block_cross = cross[block.members]
        for members in iter_slices(len(block_cross), members_per_chunk):
            left.select_members(members).write_kernel(
                right.select_members(members), out=block_cross[members]
            )
    return cross
