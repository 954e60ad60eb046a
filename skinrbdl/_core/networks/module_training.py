"""Backpropagation through the members of a user's module, with autograd."""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.func import vmap

from .augmentation import make_batch_augmentation
from .base import OutputGradient, TrainingMode
from .isolation import PrivateGeneratorMode
from .module_functional import FunctionalModule, State, split_member_states
from .module_members import find_fixed_submodules

# With more activations in its batch, one member saturates a CPU, where vmap's kernels are slower.
_MAX_VMAP_ELEMENTS = 2**17


class ModuleBackpropagation:
    """A ``Backpropagation`` that runs the members under ``vmap`` if it can, and else in a loop.

    Parameters
    ----------
    parameters : (M, ...) views of the flat weights, by name.
    constants : the buffers, (M, ...), and the fixed parameters, (1, ...).
    gradient : the flat buffer that each call fills and returns.
    gradient_views : its views, in the order of ``parameters``.
    activation_elements : the number of activations for one row.
    """

    def __init__(
        self,
        module: FunctionalModule,
        parameters: State,
        constants: State,
        gradient: Tensor,
        gradient_views: list[Tensor],
        activation_elements: int,
        training: TrainingMode | None,
    ) -> None:
        n_members = len(gradient_views[0])
        self.module = module
        self.gradient = gradient
        self.activation_elements = activation_elements
        self.fixed_submodules = find_fixed_submodules(module.skeleton)
        self.is_training = training is not None
        self.is_first_step = True
        self.use_vmap = n_members > 1
        seed = training.generator.draw_seed() if training else 0
        self.generator_mode = PrivateGeneratorMode(seed, gradient.device)
        self.augment_batch = make_batch_augmentation(*training) if training else None

        # Under vmap, each parameter is one autograd leaf for all the members.
        leaves = {name: view.data.requires_grad_() for name, view in parameters.items()}
        shared = {name: tensor[0] for name, tensor in constants.items() if len(tensor) == 1}
        self.stacked_state = constants | shared | leaves
        self.in_dims = {name: None if name in shared else 0 for name in self.stacked_state}
        self.stacked_leaves = list(leaves.values())
        self.stacked_gradients = gradient_views

        # In the loop, it is one leaf per member.
        self.member_states = split_member_states(parameters | constants, n_members)
        self.member_leaves = [
            state[name].requires_grad_() for state in self.member_states for name in parameters
        ]
        self.member_gradients = [
            view[member] for member in range(n_members) for view in gradient_views
        ]

    def __call__(self, X: Tensor, output_gradient: OutputGradient) -> Tensor:
        if self.augment_batch:
            X = self.augment_batch(X)
        # The dispatch mode slows every operation, and most modules draw no random numbers.
        may_draw = self.is_first_step or self.generator_mode.has_drawn
        self.is_first_step = False
        with (
            self.module.configure_backends(exact=False),
            self.generator_mode if may_draw else nullcontext(),
            torch.enable_grad(),
        ):
            self.module.skeleton.train(self.is_training)
            for submodule in self.fixed_submodules:
                submodule.eval()
            outputs, leaves, gradient_views = self._forward(X)
            outputs = self.module.standardize_outputs(outputs)
            self.module.skeleton.eval()
        cotangent = output_gradient(outputs.detach())
        leaf_gradients = torch.autograd.grad(outputs, leaves, cotangent, materialize_grads=True)
        for view, leaf_gradient in zip(gradient_views, leaf_gradients, strict=True):
            view.copy_(leaf_gradient)
        return self.gradient

    def _forward(self, X: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Return the raw outputs, (M, n, C), their graph's leaves and a gradient view per leaf."""
        if X.is_cpu and X.shape[1] * self.activation_elements > _MAX_VMAP_ELEMENTS:
            self.use_vmap = False
        if self.use_vmap:
            try:
                with self.module.enable_transforms(exact=False):
                    forward = vmap(self.module.forward, (self.in_dims, 0), randomness="different")
                    outputs = forward(self.stacked_state, X)
                return outputs, self.stacked_leaves, self.stacked_gradients
            except RuntimeError:
                self.use_vmap = False
        outputs = torch.stack(list(map(self.module.forward, self.member_states, X)))
        return outputs, self.member_leaves, self.member_gradients
