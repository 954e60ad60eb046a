"""Creation of the ensemble members' tensors from a user's module.

A parameter is fixed if the user has set its ``requires_grad`` to False.
"""

import torch
from torch import Tensor, nn

MODULATED_LAYERS = (nn.Linear, nn.modules.conv._ConvNd)


def list_parameter_names(module: nn.Module, frozen: bool) -> tuple[list[str], list[str]]:
    """Return the names of the modulated weights, and those of the other active parameters.

    A parameter is active unless it is fixed. If ``frozen``, every parameter is active.
    """
    weight_ids = {
        id(parameter)
        for layer in module.modules()
        if isinstance(layer, MODULATED_LAYERS)
        for name, parameter in layer.named_parameters(recurse=False)
        if name == "weight"
    }
    active = {
        name: parameter
        for name, parameter in module.named_parameters()
        if frozen or parameter.requires_grad
    }
    modulated_names = [name for name, parameter in active.items() if id(parameter) in weight_ids]
    if not modulated_names:
        raise ValueError(
            "module has nothing to modulate: none of its linear or convolutional layers has an "
            "unparametrized weight with requires_grad=True. To use it without training, set "
            "freeze_module=True."
        )
    return modulated_names, [name for name in active if name not in modulated_names]


def get_bias_name(weight_name: str) -> str:
    return weight_name.removesuffix("weight") + "bias"


def stack_member_tensors(module: nn.Module, n_members: int) -> dict[str, Tensor]:
    """Return each parameter and buffer as (M, ...), or as (1, ...) if it is a fixed parameter.

    The first member copies ``module``, which is then reinitialized in place for each other member.
    """
    states = [_copy_tensors(module, include_fixed=True)]
    for _ in range(n_members - 1):
        _reset_parameters(module)
        states.append(_copy_tensors(module))
    return {
        name: torch.stack([state[name] for state in states if name in state]) for name in states[0]
    }


def find_fixed_submodules(module: nn.Module) -> list[nn.Module]:
    """Return the maximal submodules that have parameters, all of them fixed."""
    parameters = list(module.parameters())
    if parameters and not any(parameter.requires_grad for parameter in parameters):
        return [module]
    return [submodule for child in module.children() for submodule in find_fixed_submodules(child)]


def _copy_tensors(module: nn.Module, include_fixed: bool = False) -> dict[str, Tensor]:
    """Return detached copies of the parameters and buffers, by name."""
    tensors: dict[str, Tensor] = {
        name: parameter
        for name, parameter in module.named_parameters()
        if include_fixed or parameter.requires_grad
    }
    tensors.update(module.named_buffers())
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def _reset_parameters(module: nn.Module) -> None:
    """Draw new values for the parameters that are not fixed."""
    previous = _copy_tensors(module)
    fixed_layers = {
        layer for submodule in find_fixed_submodules(module) for layer in submodule.modules()
    }
    for layer in module.modules():
        if hasattr(layer, "reset_parameters") and layer not in fixed_layers:
            layer.reset_parameters()  # type: ignore[operator]
    # No reset_parameters covers attention's projections or a bare nn.Parameter. A permutation
    # randomizes them and preserves their scale.
    for name, parameter in module.named_parameters():
        if parameter.requires_grad and parameter.ndim > 1 and parameter.equal(previous[name]):
            permutation = torch.randperm(parameter.numel(), device=parameter.device)
            parameter.data = parameter.data.flatten()[permutation].view(parameter.shape)
