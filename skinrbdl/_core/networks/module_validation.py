"""Validation of a user's module before training."""

import torch
from torch import Tensor, nn

from .module_members import MODULATED_LAYERS


def validate_module(module: nn.Module, X: Tensor, n_outputs: int) -> int:
    """Check the output of ``module`` on two rows of X; return its activation elements per row."""
    layers = [layer for layer in module.modules() if isinstance(layer, MODULATED_LAYERS)]
    if not layers:
        raise ValueError(
            "module has nothing to modulate: it needs a linear or a convolutional layer, and this "
            f"{type(module).__name__} has none."
        )
    dtype = next(module.parameters()).dtype
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"module must be in float32 or float64; got {dtype}. Pass module.float().")

    output_sizes: list[int] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output: output_sizes.append(output.numel()))
        for layer in layers
    ]
    try:
        with torch.no_grad():
            outputs = module(X[[0, -1]].to(dtype))
    except (RuntimeError, ValueError, IndexError) as error:
        raise ValueError(
            f"module cannot take rows of shape {tuple(X.shape[1:])}: {error}. Reshape X to the "
            "module's input shape."
        ) from error
    for hook in hooks:
        hook.remove()

    actual = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    if actual != (2, n_outputs) and not (n_outputs == 1 and actual == (2,)):
        raise ValueError(
            "module must output one value for each class or target, a tensor of shape (2, "
            f"{n_outputs}) for 2 rows; got {actual}. Change its last layer."
        )
    with torch.no_grad():
        repeated_output = module(X[[0, 0]].to(dtype))[0]
    if not torch.allclose(repeated_output, outputs[0], rtol=1e-3, atol=1e-5):
        raise ValueError(
            "module must be finite, deterministic and row-wise in eval mode, but the output for "
            "X[0] is NaN, random or dependent on the other rows of its batch. Check its dropout "
            "and batch statistics."
        )
    return max(sum(output_sizes) // 2, X[0].numel())
