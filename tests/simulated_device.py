"""A pytest plugin that simulates a GPU: ``pytest -p tests.simulated_device -m cuda``.

Its tensors report a non-CPU device, but are stored in host memory and run CPU kernels. Like CUDA,
it rejects cross-device operations and a float ``cumsum`` in deterministic mode, and its convolution
weight gradients are nondeterministic in the last bit. It models neither speed nor cuDNN.

A backend cannot be unloaded, so the plugin needs a separate process. It uses private torch APIs.
"""

from collections import Counter
from functools import partial

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
CPU = torch.device("cpu")
#: The numbers of kernel launches and of host-device synchronizations.
COUNTS = Counter()

aten = torch.ops.aten
_CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_SET_STORAGE = aten.set_.source_Storage_storage_offset
_TRANSFER_OPS = {aten.copy_.default, aten._to_copy.default}
# These accept CPU index tensors for a device tensor.
_HOST_INDEX_OPS = {aten.index, aten.index_put_, aten._index_put_impl_}
_SYNCHRONIZING_OPS = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten._linalg_check_errors}
_ALLOCATION_OPS = {aten.empty, aten.empty_strided, aten.resize_}
_rounding_rng = np.random.default_rng(0)


def _is_simulated(value):
    return isinstance(value, torch.Tensor) and value.is_simulated


def _set_storage(tensor, storage, template):
    """Make tensor a view of storage with the offset, shape and strides of template."""
    return _SET_STORAGE.redispatch(
        _CPU_KEYS, tensor, storage, template.storage_offset(), template.shape, template.stride()
    )


def _make_device_storage(host_tensor):
    host = host_tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), DEVICE, host.nbytes())
    # This reference also prevents the host memory from being freed.
    storage.host = host
    return storage


def _make_host_view(tensor):
    empty = torch.empty(0, dtype=tensor.dtype, device=CPU)
    return _set_storage(empty, tensor.untyped_storage().host, tensor)


def _check_operation(op, args, tensors):
    """Raise RuntimeError where CUDA would."""
    indices = args[1] if op.overloadpacket in _HOST_INDEX_OPS else ()
    index_ids = {id(index) for index in indices}
    has_host_operand = any(
        tensor.is_cpu and tensor.ndim and id(tensor) not in index_ids for tensor in tensors
    )
    if has_host_operand and op not in _TRANSFER_OPS:
        raise RuntimeError(f"{op} got tensors on two devices")
    if op.overloadpacket is aten.cumsum and args[0].is_floating_point():
        raise RuntimeError("CUDA has no deterministic cumsum of floats")


def _count_operation(op, tensors):
    is_host_transfer = op in _TRANSFER_OPS and any(tensor.is_cpu for tensor in tensors)
    if is_host_transfer or op.overloadpacket in _SYNCHRONIZING_OPS:
        COUNTS["synchronisations"] += 1
    elif op.overloadpacket not in _ALLOCATION_OPS:
        COUNTS["launches"] += 1


def _wrap_scalar(value, schema_argument):
    """Convert a Python scalar that the dispatcher unwrapped back to a 0-d tensor."""
    if type(value) in (bool, int, float) and str(schema_argument.type) == "Tensor":
        dtype = torch.float64 if type(value) is float else None
        return torch.tensor(value, dtype=dtype, device=CPU)
    return value


def _run_on_host(op, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    _check_operation(op, args, tensors)
    _count_operation(op, tensors)
    host_views = {id(tensor): _make_host_view(tensor) for tensor in filter(_is_simulated, tensors)}

    def to_host(value):
        return CPU if isinstance(value, torch.device) else host_views.get(id(value), value)

    args, kwargs = tree_map(to_host, (args, kwargs))
    kernel = torch.zeros if op is aten._efficientzerotensor.default else op
    result = kernel(*map(_wrap_scalar, args, op._schema.arguments), **kwargs)
    if op is aten.convolution_backward.default and (gradient := result[1]) is not None:
        ulp_errors = torch.as_tensor(_rounding_rng.integers(-1, 2, gradient.shape), device=CPU)
        gradient += gradient * ulp_errors * torch.finfo(gradient.dtype).eps

    inputs_by_host_id = {id(to_host(tensor)): tensor for tensor in tensors}
    for tensor in filter(_is_simulated, tensors):
        host_view = host_views[id(tensor)]
        if (host_view.shape, host_view.stride()) != (tensor.shape, tensor.stride()):
            _set_storage(tensor, _make_device_storage(host_view), host_view)

    def to_device(value):
        if not isinstance(value, torch.Tensor) or id(value) in inputs_by_host_id:
            return inputs_by_host_id.get(id(value), value)
        empty = torch._C._acc.create_empty_tensor((0,), value.dtype)
        return _set_storage(empty, _make_device_storage(value), value)

    return tree_map(to_device, result)


def _register_kernels():
    """Register every op that has a CPU kernel, since a fallback fails under a dispatch mode."""
    library = torch.library.Library("aten", "IMPL")
    # These only change metadata, so their CPU kernels apply unchanged.
    view_ops = [op.default for op in (aten.as_strided, aten.view, aten._reshape_alias, aten.unfold)]
    view_ops += [_SET_STORAGE, aten.set_.source_Tensor]
    op_names = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    # These have only a default kernel, which needs features that this backend lacks.
    op_names += ["aten::copy_", "aten::convolution", "aten::convolution_backward"]
    for qualified_name in op_names:
        namespace, _, name = qualified_name.partition("::")
        packet, _, overload = name.partition(".")
        if namespace != "aten":
            continue
        op = getattr(getattr(aten, packet), overload or "default")
        kernel = partial(op.redispatch, _CPU_KEYS) if op in view_ops else partial(_run_on_host, op)
        library.impl(op, kernel, "PrivateUse1")
    return library


_LIBRARY = _register_kernels()


def pytest_configure():
    """Resolve ``device="cuda"`` to the simulated device."""
    from skinrbdl._core.networks import isolation
    from skinrbdl._estimators import base
    from skinrbdl._storage import serialization as storage

    resolve_device = base.resolve_device
    is_device_available = storage.is_device_available
    original_deepcopy = torch.Tensor.__deepcopy__

    def copy_tensor(tensor, memo):
        # A deep copy needs an allocator, which this backend lacks.
        return tensor.clone() if tensor.is_simulated else original_deepcopy(tensor, memo)

    base.resolve_device = lambda name: DEVICE if name == "cuda" else resolve_device(name)
    storage.is_device_available = lambda device: device == DEVICE or is_device_available(device)
    isolation._create_generator = lambda _: torch.Generator()
    torch.Tensor.__deepcopy__ = copy_tensor
