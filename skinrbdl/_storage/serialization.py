"""The stored form of an estimator: a format number, plain containers and NumPy arrays.

Each part is stored as ``{"part": tag, "fields": {...}}``. The tags and the field names are the
format. Classes may be renamed freely; any other change needs a step in ``migrations``, and stored
models as its test.
"""

import copy
import dataclasses
import warnings
from typing import Any

import numpy as np
import torch

from .._core.networks.isolation import MODULE_LOCK
from .._core.utils.devices import is_device_available
from .._core.utils.linalg import TRIANGULAR
from .migrations import FORMAT_VERSION, migrate_tree
from .parts import CURRENT_PARTS, LEGACY_PARTS

# The root of the tree is a plain mapping of the fitted parts.
_ROOT_TAG = "fitted"
_TYPES = CURRENT_PARTS | LEGACY_PARTS | {_ROOT_TAG: dict}
_TAGS = {part_type: tag for tag, part_type in _TYPES.items()}
_CPU = torch.device("cpu")


def serialize_estimator(attributes: dict[str, Any], parts: dict[str, Any] | None) -> dict[str, Any]:
    """Return the pickle state of an estimator's ``attributes`` and its fitted ``parts``."""
    state: dict[str, Any] = attributes | {"format_version": FORMAT_VERSION}
    if isinstance(state["module"], torch.nn.Module):
        state["module"] = _copy_module(state["module"], _CPU)
    if parts is not None:
        fields = {name: _serialize_value(part) for name, part in parts.items()}
        tree = {"part": _ROOT_TAG, "fields": fields}
        state["fitted"] = {"device": str(parts["model"].device), "content": tree}
    return state


def deserialize_estimator(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the attributes, and the fitted parts in the current format or None."""
    attributes = dict(state)
    version = attributes.pop("format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was stored in format {version}, but this release of skinrbdl "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skinrbdl."
        )
    stored = attributes.pop("fitted", None)
    if stored is None:
        return attributes, None
    device = torch.device(stored["device"])
    if not is_device_available(device):
        warnings.warn(
            f"This model was fitted on {device}, which is not available. It will predict on the "
            "CPU.",
            stacklevel=3,
        )
        device = _CPU
    with torch.inference_mode(False):
        return attributes, _deserialize_value(migrate_tree(stored["content"], version), device)


def _serialize_value(value: Any) -> Any:
    if isinstance(value, torch.nn.Module):
        return {"module": _copy_module(value, _CPU)}
    if dataclasses.is_dataclass(value):
        fields = {}
        for field in dataclasses.fields(value):
            serialize = _serialize_triangles if field.metadata == TRIANGULAR else _serialize_value
            fields[field.name] = serialize(getattr(value, field.name))
        return {"part": _TAGS[type(value)], "fields": fields}
    if isinstance(value, torch.Tensor):
        return {"tensor": value.numpy(force=True)}
    if isinstance(value, tuple):
        return {"tuple": list(map(_serialize_value, value))}
    if isinstance(value, dict):
        return {"items": {key: _serialize_value(item) for key, item in value.items()}}
    return value


def _serialize_triangles(matrices: torch.Tensor) -> dict[str, Any]:
    size = matrices.shape[-1]
    return {"triangle": matrices.numpy(force=True)[..., np.tri(size, dtype=bool)], "size": size}


def _deserialize_value(value: Any, device: torch.device) -> Any:
    match value:
        case {"part": tag, "fields": fields}:
            values = {name: _deserialize_value(item, device) for name, item in fields.items()}
            return _TYPES[tag](**values)
        case {"tensor": array}:
            return torch.tensor(np.asarray(array), device=device)
        case {"triangle": array, "size": size}:
            matrices = np.zeros((*array.shape[:-1], size, size), array.dtype)
            matrices[..., np.tri(size, dtype=bool)] = array
            return torch.as_tensor(matrices, device=device)
        case {"module": module}:
            return _copy_module(module, device)
        case {"tuple": items}:
            return tuple(_deserialize_value(item, device) for item in items)
        case {"items": items}:
            return {key: _deserialize_value(item, device) for key, item in items.items()}
    return value


def _copy_module(module: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    with MODULE_LOCK:
        return copy.deepcopy(module).to(device)
