"""A user's ``torch.nn.Module`` behind the ``Network`` interface, through ``torch.func``."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.func import vmap

from ..utils.generator import TensorGenerator
from ..utils.memory import count_chunk_rows, get_chunk_elements, iter_slices
from .base import Backpropagation, Jacobian, Kernel, Network, TrainingMode
from .isolation import MODULE_LOCK, PrivateGeneratorMode
from .module_functional import FunctionalModule, State, split_member_states
from .module_kernel import LayerwiseKernel
from .module_members import get_bias_name, list_parameter_names, stack_member_tensors
from .module_training import ModuleBackpropagation
from .module_validation import validate_module
from .siren import Siren, SirenConfig

# The size of a caller's chunk. It is large, since each call repeats work on every weight.
_CHUNK_ELEMENTS = 2**25
# The size of the activations of one forward pass, on a CPU.
_FORWARD_ELEMENTS = 2**22
# The size of the weight tangents for one chunk of directions.
_TANGENT_ELEMENTS = 2**26
# Two evaluations of a float32 gradient may differ in their last digit, as cuDNN's do.
_FLOAT32_JITTER = 1e-6


@dataclass(frozen=True)
class ModuleNetwork(Network):
    """M copies of a module, evaluated in the module's dtype.

    Attributes
    ----------
    skeleton : a private copy of the module, with its tensors emptied.
    names : the parameter names in the order of ``shapes``; the first ``n_modulated`` are the
        weights of linear and convolutional layers.
    constants : the buffers, (M, ...), and the fixed parameters, (1, ...), by name.
    activation_elements : the number of elements that the layers output for one row.
    output_shift, output_scale : (C, 1), which standardize the module's outputs for the likelihood.
    """

    skeleton: nn.Module
    names: list[str]
    n_modulated: int
    constants: dict[str, Tensor]
    activation_elements: int
    output_shift: Tensor
    output_scale: Tensor

    @classmethod
    def initialize(
        cls,
        module: nn.Module,
        X: Tensor,
        n_members: int,
        output_scaling: tuple[Tensor, Tensor],
        frozen: bool,
        inr: SirenConfig | None,
        generator: TensorGenerator,
    ) -> "ModuleNetwork":
        """Copy ``module`` as the first member, and reinitialize it for the others."""
        output_shift, output_scale = output_scaling
        n_latent = len(output_shift)
        with MODULE_LOCK:
            skeleton = copy.deepcopy(module).to(X.device).eval()
        with PrivateGeneratorMode(generator.draw_seed(), X.device):
            activation_elements = validate_module(skeleton, X, n_latent)
            modulated_names, other_names = list_parameter_names(skeleton, frozen)
            stacked = stack_member_tensors(skeleton, n_members)
        names = modulated_names + other_names
        shapes = [list(stacked[name].shape[1:]) for name in names]
        weights = torch.cat([stacked.pop(name).flatten() for name in names])
        for tensor in (*skeleton.parameters(), *skeleton.buffers()):
            tensor.data = tensor.new_empty(0)
            tensor.grad = None
        siren = None
        if inr is not None:
            modulated_shapes = shapes[: len(modulated_names)]
            siren = Siren.initialize(inr, modulated_shapes, n_members, weights.dtype, generator)
        network = cls(
            weights,
            shapes,
            n_latent,
            siren,
            skeleton,
            names,
            len(modulated_names),
            stacked,
            activation_elements,
            output_shift,
            output_scale,
        )
        # The check runs on a copy, since it fills caches that training would invalidate.
        replace(network)._check_derivatives(X[[0, -1]])
        return network

    @property
    def kernel_jitter(self) -> float:
        return _FLOAT32_JITTER if self.weights.dtype == torch.float32 else super().kernel_jitter

    def get_modulated_views(self, flat: Tensor) -> list[Tensor]:
        return self.split_weights(flat)[: self.n_modulated]

    def get_running_statistics(self) -> list[Tensor]:
        return [self.constants[name] for name, _ in self.skeleton.named_buffers()]

    def get_chunk_size(self, elements_per_row: int) -> int:
        # ``activation_elements`` is an upper bound on the size of an input row.
        row_elements = self.n_members * elements_per_row + min(self.activation_elements, 2**13)
        return count_chunk_rows(row_elements, _CHUNK_ELEMENTS)

    def compute_outputs(self, X: Tensor, weights: Tensor | None = None) -> Tensor:
        module = self._functional
        states = self._trained_states if weights is None else self._split_states(weights)
        row_slices = list(iter_slices(X.shape[1], self._forward_rows))
        with torch.no_grad(), module.configure_backends():
            member_outputs = [
                torch.cat([module.forward(state, rows[row_slice]) for row_slice in row_slices])
                for state, rows in zip(states, X, strict=True)
            ]
        return module.standardize_outputs(torch.stack(member_outputs).to(X.dtype))

    def bind_backpropagation(
        self, weights: Tensor, training: TrainingMode | None
    ) -> Backpropagation:
        gradient = torch.empty_like(weights)
        return ModuleBackpropagation(
            self._functional,
            self._split_parameters(weights),
            self.constants,
            gradient,
            self.split_weights(gradient),
            self.activation_elements,
            training,
        )

    def bind_jacobian(self, directions: Tensor) -> Jacobian:
        """Propagate chunks of ``directions`` in forward mode through the INR, then the module."""
        module = self._functional
        names = self.names[: self.n_modulated]
        directions = directions.to(self.weights.dtype)
        n_directions = directions.shape[2]
        chunk_directions = min(count_chunk_rows(len(self.weights), _TANGENT_ELEMENTS), n_directions)
        chunk_rows = count_chunk_rows(
            chunk_directions * self.activation_elements, _TANGENT_ELEMENTS // 8
        )

        def compute_jacobian(X: Tensor) -> Tensor:
            jacobian = directions.new_empty(self.n_members, n_directions, X.shape[1], self.n_latent)
            for direction_slice in iter_slices(n_directions, chunk_directions):
                tangents = self.compute_weight_tangents(directions[..., direction_slice])
                for member, state in enumerate(self._trained_states):
                    member_tangents = [tangent[member] for tangent in tangents]
                    for row_slice in iter_slices(X.shape[1], chunk_rows):
                        with module.enable_transforms():
                            jvp = vmap(partial(module.jvp, names, state, X[member, row_slice]))
                            jacobian[member, direction_slice, row_slice] = jvp(*member_tangents)
            return jacobian.permute(0, 3, 1, 2) / self.output_scale[..., None].to(jacobian.dtype)

        return compute_jacobian

    def compute_weight_jvp(self, X: Tensor, tangents: Sequence[Tensor]) -> Tensor:
        module = self._functional
        weight_names = self.names[: self.n_modulated]
        kernel_names = {*weight_names, *map(get_bias_name, weight_names)}
        names = [name for name in self.names if name in kernel_names]
        derivatives = X.new_empty(self.n_members, len(tangents), X.shape[1], self.n_latent)
        for tangent_index, tangent in enumerate(tangents):
            views = self._split_parameters(tangent.to(self.weights.dtype))
            for member, state in enumerate(self._trained_states):
                member_tangents = [views[name][member] for name in names]
                for row_slice in iter_slices(X.shape[1], self._forward_rows):
                    with module.enable_transforms():
                        derivatives[member, tangent_index, row_slice] = module.jvp(
                            names, state, X[member, row_slice], *member_tangents
                        )
        return derivatives.permute(0, 3, 1, 2) / self.output_scale[..., None]

    def bind_kernel(self, Z: Tensor) -> Kernel:
        Z = Z.to(self.weights.dtype)
        names = self.names[: self.n_modulated]
        with self._functional.enable_transforms():
            kernels = [
                LayerwiseKernel(
                    self.skeleton, state, names, Z, self.n_latent, self.activation_elements
                )
                for state in self._trained_states
            ]
        squared_scale = self.output_scale.square()

        def compute_kernel(X: Tensor) -> tuple[Tensor, Tensor]:
            with self._functional.enable_transforms():
                member_results = [
                    kernel(rows.to(Z.dtype)) for kernel, rows in zip(kernels, X, strict=True)
                ]
            cross = torch.stack([result[0] for result in member_results])
            diagonal = torch.stack([result[1] for result in member_results])
            return cross.div_(squared_scale[..., None]), diagonal.div_(squared_scale)

        return compute_kernel

    def _check_derivatives(self, X: Tensor) -> None:
        """Compute the posterior's derivatives on X, (n, ...), so as to fail before training."""
        rows = X.expand(self.n_members, *X.shape)
        try:
            if self.inr:
                self.bind_jacobian(self.inr.theta[..., None])(rows)
            else:
                self.bind_kernel(X)(rows)
        except RuntimeError as error:
            transform = "jvp" if self.inr else "grad"
            alternative = "SFR" if self.inr else "INR"
            raise ValueError(
                f"module must support torch.func's vmap and {transform}, which the posterior "
                f"uses, but it raised: {error}. Remove operations such as .item() and "
                f"data-dependent control flow, or try an {alternative} estimator."
            ) from error

    @property
    def _forward_rows(self) -> int:
        """The number of rows in one forward pass."""
        chunk_elements = get_chunk_elements(self.weights.device, _FORWARD_ELEMENTS)
        return count_chunk_rows(self.activation_elements, chunk_elements)

    @cached_property
    def _functional(self) -> FunctionalModule:
        return FunctionalModule(
            self.skeleton,
            self.weights.dtype,
            self.weights.device,
            self.output_shift,
            self.output_scale,
        )

    @cached_property
    def _trained_states(self) -> list[State]:
        return self._split_states(self.trained_weights)

    def _split_parameters(self, flat: Tensor) -> State:
        return dict(zip(self.names, self.split_weights(flat), strict=True))

    def _split_states(self, weights: Tensor) -> list[State]:
        return split_member_states(self._split_parameters(weights) | self.constants, self.n_members)
