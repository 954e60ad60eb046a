"""Recurrent layers as primitive operations, which support ``jvp`` and ``vmap`` on any device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# Maps each recurrent layer function of torch to its ATen operator.
_LAYER_OPS = {
    getattr(torch, name): getattr(torch.ops.aten, name)
    for name in ("rnn_tanh", "rnn_relu", "gru", "lstm")
}
# Maps each cell function to the operator of the corresponding layer.
_CELL_OPS = {getattr(torch, f"{layer.__name__}_cell"): op for layer, op in _LAYER_OPS.items()}


def is_recurrent(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in module.modules())


class UnfusedRecurrence(TorchFunctionMode):
    """Runs the recurrent layers through torch's decompositions.

    The default kernels add in place on a CPU, and are fused on a GPU even without cuDNN.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _LAYER_OPS:
            return _run_decomposed_layer(_LAYER_OPS[func], *args)
        if func in _CELL_OPS:
            return _run_decomposed_cell(_CELL_OPS[func], *args)
        return func(*args, **kwargs or {})


def _run_decomposed_layer(op: Any, *args: Any) -> Any:
    # A packed sequence inserts its batch sizes, which shifts the later arguments by one.
    is_packed = not isinstance(args[3], bool)
    n_layers, dropout, training = args[4 + is_packed : 7 + is_packed]
    if training and dropout and n_layers > 1:
        raise NotImplementedError(
            "torch's recurrent decompositions omit the dropout between layers; got "
            f"dropout={dropout} and num_layers={n_layers} in training mode."
        )
    overload = op.data if is_packed else op.input
    outputs, *final_states = overload.decompose(*args)
    # torch 2.11 returns an LSTM's final states with an extra axis.
    return outputs, *(state.flatten(1, -2) for state in final_states)


def _run_decomposed_cell(
    op: Any, x: Tensor, state: Tensor | tuple[Tensor, ...], *parameters: Tensor | None
) -> Any:
    """Run a cell as a single layer over a sequence of length 1."""
    weights = [parameter for parameter in parameters if parameter is not None]
    has_biases = len(weights) > 2
    initial_state = state[None] if isinstance(state, Tensor) else [tensor[None] for tensor in state]
    # num_layers, dropout, train, bidirectional and batch_first.
    options = 1, 0.0, False, False, False
    _, *final_states = _run_decomposed_layer(
        op, x[None], initial_state, weights, has_biases, *options
    )
    if isinstance(state, Tensor):
        return final_states[0][0]
    return tuple(tensor[0] for tensor in final_states)
