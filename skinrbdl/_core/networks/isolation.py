"""Isolation of a user's module from torch's process-wide generators and backend flags."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from .recurrence import UnfusedRecurrence

# torch.func swaps a module's parameters in place, and the backend flags are process-wide:
# neither is thread-safe.
MODULE_LOCK = threading.RLock()


class PrivateGeneratorMode(TorchDispatchMode):
    """Makes each random operation in the current thread draw from a private generator."""

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__()
        self.has_drawn = False
        self.generators = {
            target_device.type: _create_generator(target_device).manual_seed(seed)
            for target_device in (torch.device("cpu"), device)
        }

    def __torch_dispatch__(
        self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in op.tags or kwargs.get("generator"):
            return op(*args, **kwargs)
        self.has_drawn = True
        has_tensor_input = args and isinstance(args[0], Tensor)
        input_device = args[0].device if has_tensor_input else torch.device("cpu")
        generator = self.generators[(kwargs.get("device") or input_device).type]
        if op is torch.ops.aten.native_dropout.default and args[2]:
            keep_probability = 1 - args[1]
            mask = torch.empty_like(args[0]).bernoulli_(keep_probability, generator=generator)
            return args[0] * mask / keep_probability, mask.bool()
        if overload := _find_generator_overload(op):
            return overload(*args, **kwargs | {"generator": generator})
        if input_device.type != "cuda":
            return op(*args, **kwargs)
        # Fused attention takes no generator, so the private state is swapped into the GPU's
        # default generator for this one call.
        default_generator = torch.cuda.default_generators[input_device.index]
        saved_state = default_generator.get_state()
        default_generator.set_state(generator.get_state())
        try:
            return op(*args, **kwargs)
        finally:
            generator.set_state(default_generator.get_state())
            default_generator.set_state(saved_state)


def _create_generator(device: torch.device) -> torch.Generator:
    return torch.Generator(device)


@cache
def _find_generator_overload(op: Any) -> Any:
    """Return the overload of ``op`` that takes the same arguments and a generator, or None."""

    def get_signature(overload: Any) -> dict[str, str]:
        return {argument.name: str(argument.type) for argument in overload._schema.arguments}

    expected_signature = get_signature(op) | {"generator": "Optional[Generator]"}
    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        if get_signature(overload) == expected_signature:
            return overload
    return None


@contextmanager
def configure_backends(recurrent: bool, device: torch.device, exact: bool = True) -> Iterator[None]:
    """Hold ``MODULE_LOCK`` and set the backend flags for a module on ``device``.

    ``recurrent`` disables the fused recurrent kernels. They have no ``jvp`` and no backward pass
    in eval mode, and cuDNN's moves the weights out of the flat buffer.

    ``exact`` disables cuDNN's nondeterministic algorithms and TF32. TF32 has three significant
    digits, so a row's output would depend on its batch.
    """
    cudnn = torch.backends.cudnn
    flags: list[tuple[Any, str, Any]] = []
    if recurrent:
        flags.append((torch.backends.mkldnn if device.type == "cpu" else cudnn, "enabled", False))
    if exact and device.type != "cpu":
        flags.append((cudnn.conv, "fp32_precision", "ieee"))  # type: ignore[attr-defined]
        flags.append((cudnn, "deterministic", True))
    with MODULE_LOCK, ExitStack() as stack:
        for backend, name, value in flags:
            stack.callback(setattr, backend, name, getattr(backend, name))
            setattr(backend, name, value)
        yield


@contextmanager
def enable_func_transforms(recurrent: bool) -> Iterator[None]:
    """Unfuse attention and, if ``recurrent``, recurrent layers, for ``jvp`` and ``vmap``.

    ``UnfusedRecurrence`` intercepts every torch call in Python, which would slow the training
    step of a small non-recurrent module by about 15%.
    """
    with MODULE_LOCK, sdpa_kernel(SDPBackend.MATH), ExitStack() as stack:
        mha = torch.backends.mha
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        if recurrent:
            stack.enter_context(UnfusedRecurrence())
        yield
