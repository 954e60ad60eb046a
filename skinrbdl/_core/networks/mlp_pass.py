"""The forward and backward pass of stacked MLPs over one batch, without autograd."""

from functools import cached_property

import torch
from torch import Tensor

from .activations import Activation
from .embedding import Embedding


class MLPPass:
    """The buffers of a pass over n rows, which training reuses at every step.

    Attributes
    ----------
    layers : each layer's weights, (M, fan_out, fan_in + 1), with the bias last.
    features : the first layer's inputs, (block size, features, n) per block.
    inputs : each later layer's inputs, (M, fan_in + 1, n), with the bias constant last.
    activations : the views of ``inputs`` without the bias constant.
    preactivations : each layer's outputs before the activation, (M, fan_out, n).
    """

    def __init__(
        self, embedding: Embedding, activation: Activation, layers: list[Tensor], n_rows: int
    ) -> None:
        self.embedding = embedding
        self.activation = activation
        self.layers = layers
        self.preactivations = [w.new_empty(w.shape[0], w.shape[1], n_rows) for w in layers]
        self.inputs = [w.new_ones(w.shape[0], w.shape[2], n_rows) for w in layers[1:]]
        self.activations = [layer_input[:, :-1] for layer_input in self.inputs]
        self._block_weights = [block.select_weights(layers[0]) for block in embedding.blocks]
        self._block_outputs = [self.preactivations[0][block.members] for block in embedding.blocks]
        self.features = [w.new_empty(w.shape[0], w.shape[2], n_rows) for w in self._block_weights]

    def embed_rows(self, X: Tensor) -> "MLPPass":
        """Fill ``features`` from X, (M, n, d)."""
        self.embedding(X, self.features)
        return self

    def forward(self) -> Tensor:
        """Propagate ``features`` through the layers, and return the output buffer, (M, O, n)."""
        for weights, features, outputs in zip(
            self._block_weights, self.features, self._block_outputs, strict=True
        ):
            torch.bmm(weights, features, out=outputs)
        for depth, layer_input in enumerate(self.inputs):
            self.activation.forward(self.preactivations[depth], self.activations[depth])
            torch.bmm(self.layers[depth + 1], layer_input, out=self.preactivations[depth + 1])
        return self.preactivations[-1]

    def backward(self, gradient: Tensor, out: list[Tensor]) -> None:
        """Backpropagate the outputs' ``gradient``, (M, O, n), to the weights.

        ``out`` receives one gradient per block of the first layer, then one per later layer.
        """
        n_blocks = len(self.features)
        for depth in reversed(range(len(self.inputs))):
            transposed_weights, transposed_input, scratch = self._backward_buffers[depth]
            torch.bmm(gradient, transposed_input, out=out[n_blocks + depth])
            gradient = torch.bmm(transposed_weights, gradient, out=scratch)
            self.activation.backward(gradient, self.preactivations[depth], self.activations[depth])
        for block_index, block in enumerate(self.embedding.blocks):
            torch.bmm(gradient[block.members], self.features[block_index].mT, out=out[block_index])

    def compute_activation_derivative(self, depth: int) -> Tensor:
        """Return the activation's derivative in the hidden layer ``depth``, (M, fan_out, n)."""
        preactivation = self.preactivations[depth]
        ones = torch.ones_like(preactivation)
        return self.activation.backward(ones, preactivation, self.activations[depth])

    def compute_latent_gradients(self, n_latent: int) -> list[Tensor]:
        """Return ∂f_c/∂z for each hidden layer's pre-activations z, (M, C, n, fan_out)."""
        gradients: list[Tensor] = []
        for depth in reversed(range(len(self.inputs))):
            next_layer = self.layers[depth + 1]
            derivative = self.compute_activation_derivative(depth).mT.contiguous()[:, None]
            if gradients:
                gradient = torch.bmm(gradients[0].flatten(1, 2), next_layer[..., :-1])
                gradients.insert(0, gradient.unflatten(1, (n_latent, -1)).mul_(derivative))
            else:
                gradients.append(next_layer[:, :n_latent, None, :-1] * derivative)
        return gradients

    @cached_property
    def _backward_buffers(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each later layer's transposed weights and input, and a buffer for the input gradient."""
        return [
            (layer[..., :-1].mT, layer_input.mT, torch.empty_like(preactivation))
            for layer, layer_input, preactivation in zip(
                self.layers[1:], self.inputs, self.preactivations, strict=False
            )
        ]
