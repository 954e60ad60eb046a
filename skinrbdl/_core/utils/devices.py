"""Resolving the ``device`` parameter, and controlling the dtypes used on a device."""

import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def resolve_device(name: str | torch.device) -> torch.device:
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:<index>' or 'auto', not {name!r}.")
    device = torch.device(name)
    if not is_device_available(device):
        raise ValueError(
            f"device={name!r} was requested, but PyTorch sees {torch.cuda.device_count()} CUDA "
            "devices. Use device='cpu' or 'auto', or install a CUDA build of PyTorch."
        )
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else device


def is_device_available(device: torch.device) -> bool:
    return device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()


def disable_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Keep the package's dtypes inside a user's ``torch.autocast`` block."""
    if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
