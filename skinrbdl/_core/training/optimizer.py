"""Adam in the eigenbasis of each layer's gradients (one-sided SOAP; Vyas et al., 2024)."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..utils.linalg import MAX_ROTATED_DIMENSION

# Adam's decay rates of the first and the second moment.
_BETA1 = 0.9
_BETA2 = 0.99
_COVARIANCE_RATE = 0.1
_COVARIANCE_INTERVAL = 10
_BASIS_INTERVAL = 80


class Soap:
    """Updates a flat buffer in place. Members share kernel launches, and no state.

    One side of a layer is rotated: that of its inputs or, if they are too many, that of its
    outputs. Rotating both would double the cost, and helps only on noise-free tables.

    Parameters
    ----------
    weights : the buffer.
    split_buffer : splits a buffer shaped as ``weights`` into tensors (M, ...). Those that are not
        matrices get plain Adam, and so does the whole buffer if this is None.
    """

    def __init__(
        self, weights: Tensor, split_buffer: Callable[[Tensor], list[Tensor]] | None = None
    ) -> None:
        self.weights = weights
        self.gradient = torch.zeros_like(weights)
        tensors = split_buffer(weights) if split_buffer else [weights]
        gradients = split_buffer(self.gradient) if split_buffer else [self.gradient]
        sizes = [tensor.numel() for tensor in tensors]
        state = weights.new_zeros(3, sum(sizes))
        self._scratch, self._first_moment, self._second_moment = state
        self._blocks = list(map(_create_block, tensors, gradients, state.split(sizes, 1)))
        self._rotated = [block for block in self._blocks if isinstance(block, _RotatedBlock)]
        self._n_steps = 0
        self._next_basis_update = 1

    def step(self, learning_rate: float) -> None:
        """Descend along ``self.gradient``, which the caller fills."""
        self._n_steps += 1
        step = self._n_steps
        is_basis_due = step == self._next_basis_update
        if is_basis_due or step % _COVARIANCE_INTERVAL == 0:
            for rotated in self._rotated:
                rotated.update_covariance()
        if is_basis_due:
            # The first bases become stale quickly, and later ones ever more slowly.
            early_interval = min(step, _BASIS_INTERVAL)
            late_interval = min(step // 8, 5 * _BASIS_INTERVAL)
            self._next_basis_update += max(early_interval, late_interval)
            for rotated in self._rotated:
                rotated.update_basis()
        for block in self._blocks:
            block.load_gradient()
        scratch = self._scratch
        self._first_moment.lerp_(scratch, 1 - _BETA1)
        self._second_moment.lerp_(scratch.mul_(scratch), 1 - _BETA2)
        torch.add(self._second_moment, 1e-20, out=scratch).rsqrt_().mul_(self._first_moment)
        bias_correction = (1 - _BETA2**step) ** 0.5 / (1 - _BETA1**step)
        for block in self._blocks:
            block.apply_update(-learning_rate * bias_correction)


def _create_block(weights: Tensor, gradient: Tensor, state: Tensor) -> "_Block":
    if weights.ndim > 2:
        matrices = weights.flatten(2)
        if matrices.shape[2] <= MAX_ROTATED_DIMENSION:
            return _RotatedBlock(matrices, gradient.flatten(2), state)
        if matrices.shape[1] <= MAX_ROTATED_DIMENSION:
            return _RotatedBlock(matrices.mT, gradient.flatten(2).mT, state)
    return _Block(weights, gradient, state)


class _Block:
    """One tensor, with its slice (3, size) of Adam's scratch buffer and two moments."""

    def __init__(self, weights: Tensor, gradient: Tensor, state: Tensor) -> None:
        self.weights = weights
        self.gradient = gradient
        self.scratch, self.first_moment, self.second_moment = (
            row.view(weights.shape) for row in state
        )

    def load_gradient(self) -> None:
        self.scratch.copy_(self.gradient)

    def apply_update(self, step_size: float) -> None:
        self.weights.add_(self.scratch, alpha=step_size)


class _RotatedBlock(_Block):
    """A stack of matrices, whose basis tracks the eigenvectors of E[Gᵀ G] by power iteration."""

    def __init__(self, weights: Tensor, gradient: Tensor, state: Tensor) -> None:
        super().__init__(weights, gradient, state)
        n_members, _, dimension = self.weights.shape
        self.covariance = weights.new_zeros(n_members, dimension, dimension)
        self.basis = torch.diag_embed(weights.new_ones(n_members, dimension))
        self.inverse = self.basis.clone()

    def load_gradient(self) -> None:
        torch.bmm(self.gradient, self.basis, out=self.scratch)

    def apply_update(self, step_size: float) -> None:
        self.weights.baddbmm_(self.scratch, self.inverse, alpha=step_size)

    def update_covariance(self) -> None:
        self.covariance.baddbmm_(self.gradient.mT, self.gradient, beta=1 - _COVARIANCE_RATE)

    def update_basis(self) -> None:
        trace = self.covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
        # The ridge term keeps the basis unchanged in directions that have had no gradient.
        product = (self.covariance / (trace + 1e-30)) @ self.basis + 1e-7 * self.basis
        order = product.square().sum(1, keepdim=True).argsort(dim=2, descending=True, stable=True)
        ordered = product.gather(2, order.expand_as(product))
        # On the CPU, since CUDA factors a stack of small matrices one by one.
        basis = torch.linalg.qr(ordered.cpu()).Q.to(order.device)
        rotation = self.inverse @ basis
        self.first_moment.copy_(self.first_moment @ rotation)
        self.second_moment.copy_(self.second_moment @ rotation.square())
        self.basis = basis.contiguous()
        self.inverse = basis.mT.contiguous()
