"""Activations and their derivatives, written into preallocated buffers."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_aten = torch.ops.aten


class Activation(NamedTuple):
    """An elementwise map from the pre-activation z to the activation a.

    ``forward(z, a)`` writes a. ``backward(g, z, a)`` multiplies the gradient g by da/dz in place.
    """

    forward: Callable[[Tensor, Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor], Tensor]


ACTIVATIONS = {
    "silu": Activation(
        lambda z, a: _aten.silu.out(z, out=a),
        lambda g, z, a: _aten.silu_backward.grad_input(g, z, grad_input=g),
    ),
    "gelu": Activation(
        lambda z, a: a.copy_(torch.nn.functional.gelu(z)),
        lambda g, z, a: g.copy_(_aten.gelu_backward(g, z)),
    ),
    "relu": Activation(
        lambda z, a: torch.clamp_min(z, 0, out=a),
        lambda g, z, a: _aten.threshold_backward.grad_input(g, z, 0, grad_input=g),
    ),
    "tanh": Activation(
        lambda z, a: torch.tanh(z, out=a),
        lambda g, z, a: _aten.tanh_backward.grad_input(g, a, grad_input=g),
    ),
}
