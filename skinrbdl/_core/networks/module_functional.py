"""A user's module as a pure function of its parameters and buffers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.func import functional_call, jvp

from .isolation import configure_backends, enable_func_transforms
from .recurrence import is_recurrent

# A module's parameters and buffers, by name.
State = dict[str, Tensor]


@dataclass(frozen=True)
class FunctionalModule:
    """Evaluates ``skeleton`` on one member's ``State``.

    Attributes
    ----------
    skeleton : the module, with its tensors emptied.
    dtype, device : those of the weights.
    output_shift, output_scale : (C, 1), which standardize the module's outputs.
    """

    skeleton: nn.Module
    dtype: torch.dtype
    device: torch.device
    output_shift: Tensor
    output_scale: Tensor

    def forward(self, state: State, rows: Tensor) -> Tensor:
        """Return the module's raw outputs, (n, C), for ``rows``, (n, ...)."""
        # The copy protects the caller's rows from a module whose first operation is in place.
        rows = rows.to(self.dtype, copy=True)
        outputs: Tensor = functional_call(self.skeleton, state, (rows,))
        return outputs.reshape(len(rows), self.output_scale.shape[0])

    def jvp(self, names: list[str], state: State, rows: Tensor, *tangents: Tensor) -> Tensor:
        """Return the derivative of ``forward``, (n, C), along one tangent per name in ``names``."""

        def compute_outputs(*parameters: Tensor) -> Tensor:
            return self.forward(state | dict(zip(names, parameters, strict=True)), rows)

        return jvp(compute_outputs, tuple(state[name] for name in names), tangents)[1]

    def standardize_outputs(self, outputs: Tensor) -> Tensor:
        """Map raw ``outputs``, (M, n, C), to the latent outputs, (M, C, n)."""
        return ((outputs.mT - self.output_shift) / self.output_scale).to(outputs.dtype).contiguous()

    def configure_backends(self, exact: bool = True) -> AbstractContextManager[None]:
        """Return the context that every call of the module requires."""
        return configure_backends(self._is_recurrent, self.device, exact)

    @contextmanager
    def enable_transforms(self, exact: bool = True) -> Iterator[None]:
        """Extend ``configure_backends`` for calls under ``vmap``, ``jvp`` or ``jacrev``."""
        with self.configure_backends(exact), enable_func_transforms(self._is_recurrent):
            yield

    @cached_property
    def _is_recurrent(self) -> bool:
        return is_recurrent(self.skeleton)


def split_member_states(stacked: State, n_members: int) -> list[State]:
    """Return each member's views of ``stacked``, whose tensors are (M, ...) or shared (1, ...)."""
    # ``data`` gives each view a separate version counter: batch normalization writes to one
    # member's statistics while autograd still holds another's.
    return [
        {name: tensor[member % len(tensor)].data for name, tensor in stacked.items()}
        for member in range(n_members)
    ]
