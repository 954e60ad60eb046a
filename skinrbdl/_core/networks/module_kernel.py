"""The neural tangent kernel of a user's module, accumulated over layers and blocks of rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev, vmap

from ..utils.memory import count_chunk_rows, get_chunk_elements, iter_slices
from .module_functional import State
from .module_members import get_bias_name

# The size of the gradients for one block of rows.
_BLOCK_ELEMENTS = 2**26
# The size of a float64 operand or product, on a CPU.
_PRODUCT_ELEMENTS = 2**22
# The gradients at Z are cached between calls if those of this many members fit in one block.
_N_CACHED_MEMBERS = 10


class _Gradients(NamedTuple):
    """The gradients of one output with respect to the weights, for a block of n rows.

    Attributes
    ----------
    dense : (n, weights) per small tensor.
    factored : per large layer, the inputs, (n, positions, fan_in), and the output gradients,
        (n, positions, fan_out), whose product is the weight gradient.
    """

    dense: list[Tensor]
    factored: list[tuple[Tensor, Tensor]]


class LayerwiseKernel:
    """k_c(z, x) = ∇f_c(z) · ∇f_c(x) over ``weight_names`` and their layers' biases.

    A layer with inputs a and output gradients g at T positions adds Σ_tt' (a_t·a'_t')(g_t·g'_t').
    That factored form suits linear layers and late convolutions. Early convolutions have few
    weights and many positions, so their gradients are materialized. Products are in float64.
    """

    def __init__(
        self,
        module: nn.Module,
        state: State,
        weight_names: list[str],
        Z: Tensor,
        n_latent: int,
        activation_elements: int,
    ) -> None:
        self.module = module
        self.state = state
        self.Z = Z
        self.n_latent = n_latent
        self.layers = {name: module.get_submodule(name.rpartition(".")[0]) for name in weight_names}
        self.perturbations = self._create_perturbations()
        self.dense_parameters = {
            name: state[name]
            for name in (*weight_names, *map(get_bias_name, weight_names))
            if name in state and name not in self.perturbations
        }
        gradient_elements = self._count_gradient_elements()
        inducing_elements = gradient_elements * len(Z)
        # As many outputs as fit in a block use one forward pass: a fixed backbone may be slow.
        self.block_outputs = min(count_chunk_rows(inducing_elements, _BLOCK_ELEMENTS), n_latent)
        self.block_rows = count_chunk_rows(gradient_elements * self.block_outputs, _BLOCK_ELEMENTS)
        backward_elements = (gradient_elements + activation_elements) * self.block_outputs
        forward_elements = 7 * activation_elements
        self.vmap_rows = count_chunk_rows(backward_elements + forward_elements, _BLOCK_ELEMENTS)
        self.use_cache = inducing_elements * n_latent <= _BLOCK_ELEMENTS // _N_CACHED_MEMBERS
        self.cached_gradients: list[_Gradients] = []

    def __call__(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return k(Z, X), (C, m, n), and k(x, x), (C, n)."""
        cross = X.new_zeros(self.n_latent, len(self.Z), len(X), dtype=torch.float64)
        diagonal = torch.zeros_like(cross[:, 0])
        is_symmetric = X.equal(self.Z)
        for output_slice in iter_slices(self.n_latent, self.block_outputs):
            for point_slice in iter_slices(len(self.Z), self.block_rows):
                point_gradients = self._compute_inducing_gradients(point_slice, output_slice)
                for row_slice in iter_slices(len(X), self.block_rows):
                    if is_symmetric and row_slice == point_slice:
                        # One evaluation for both sides keeps a diagonal block of k(Z, Z)
                        # symmetric and positive semi-definite.
                        row_gradients = point_gradients
                    else:
                        row_gradients = self._compute_gradients(X[row_slice], output_slice)
                    for output, (left, right) in enumerate(
                        zip(point_gradients, row_gradients, strict=True), output_slice.start
                    ):
                        _add_inner_products(cross[output, point_slice, row_slice], left, right)
                        if point_slice.start == 0:
                            _add_squared_norms(diagonal[output, row_slice], right)
        return cross, diagonal

    def _create_perturbations(self) -> State:
        """Return a zero in the shape of the output of each layer that is cheaper in factored form.

        It is added to that output, so the gradient with respect to it is the output gradient.
        """
        zeros_per_call: dict[str, list[Tensor]] = defaultdict(list)

        def record_call(name: str, layer: nn.Module, args: tuple[Tensor], output: Tensor) -> None:
            zeros_per_call[name].append(torch.zeros_like(output))

        with self._register_hooks(list(self.layers), record_call), torch.no_grad():
            functional_call(self.module, self.state, (self.Z[:1].clone(),))
        parameter_ids = [
            id(parameter) for _, parameter in self.module.named_parameters(remove_duplicate=False)
        ]
        perturbations = {}
        for name, zeros in zeros_per_call.items():
            layer = self.layers[name]
            weight = self.state[name]
            n_positions = zeros[0].numel() // len(weight)
            is_cheaper = n_positions**2 * (len(weight) + weight[0].numel()) < weight.numel()
            is_used_once = len(zeros) == 1 and parameter_ids.count(id(layer.weight)) == 1
            if is_cheaper and is_used_once and _can_factorize(layer):
                perturbations[name] = zeros[0]
        return perturbations

    def _count_gradient_elements(self) -> int:
        """Return the size of the ``_Gradients`` of one output on one row."""
        n_elements = sum(parameter.numel() for parameter in self.dense_parameters.values())
        for name, perturbation in self.perturbations.items():
            weight = self.state[name]
            n_positions = perturbation.numel() // len(weight)
            n_elements += perturbation.numel() + n_positions * weight[0].numel()
        return n_elements

    def _compute_inducing_gradients(
        self, point_slice: slice, output_slice: slice
    ) -> list[_Gradients]:
        # ``use_cache`` implies that the two slices cover all the points and outputs.
        if self.cached_gradients:
            return self.cached_gradients
        gradients = self._compute_gradients(self.Z[point_slice], output_slice)
        if self.use_cache:
            self.cached_gradients = gradients
        return gradients

    @torch.no_grad()
    def _compute_gradients(self, X: Tensor, output_slice: slice) -> list[_Gradients]:
        """Return the gradients on X, (n, ...), of each output in ``output_slice``."""

        def compute_row_outputs(
            dense_parameters: State, perturbations: State, row: Tensor
        ) -> tuple[Tensor, State]:
            layer_inputs = {}

            def add_perturbation(
                name: str, layer: nn.Module, args: tuple[Tensor], output: Tensor
            ) -> Tensor:
                layer_inputs[name] = args[0].clone()
                return output + perturbations[name]

            with self._register_hooks(list(perturbations), add_perturbation):
                state = self.state | dense_parameters
                outputs = functional_call(self.module, state, (row[None].clone(),))
            return outputs.reshape(-1)[output_slice], layer_inputs

        row_jacobian = jacrev(compute_row_outputs, argnums=(0, 1), has_aux=True)
        batch_jacobian = vmap(row_jacobian, in_dims=(None, None, 0), chunk_size=self.vmap_rows)
        jacobians, layer_inputs = batch_jacobian(self.dense_parameters, self.perturbations, X)
        dense_gradients, output_gradients = jacobians
        factors = [
            _flatten_positions(self.layers[name], layer_inputs[name], output_gradients[name])
            for name in self.perturbations
        ]
        n_outputs = len(range(self.n_latent)[output_slice])
        return [
            _Gradients(
                [gradient[:, output].flatten(1) for gradient in dense_gradients.values()],
                [(a, g[:, output]) for a, g in factors],
            )
            for output in range(n_outputs)
        ]

    @contextmanager
    def _register_hooks(
        self, names: list[str], hook: Callable[..., Tensor | None]
    ) -> Iterator[None]:
        """Call ``hook(name, layer, args, output)`` after each layer in ``names``."""
        handles = [
            self.layers[name].register_forward_hook(partial(hook, name), prepend=True)
            for name in names
        ]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()


def _can_factorize(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d:
        return (
            layer.groups == 1
            and layer.padding_mode == "zeros"
            and not isinstance(layer.padding, str)
        )
    return type(layer) is nn.Linear


def _flatten_positions(
    layer: nn.Module, inputs: Tensor, gradients: Tensor
) -> tuple[Tensor, Tensor]:
    """Return ``inputs`` as (n, positions, fan_in), ``gradients`` as (n, C, positions, fan_out)."""
    n_rows = len(inputs)
    if isinstance(layer, nn.Conv2d):
        images = inputs.reshape(-1, *inputs.shape[-3:])
        assert not isinstance(layer.padding, str)
        window = layer.kernel_size, layer.dilation, layer.padding, layer.stride
        inputs = nn.functional.unfold(images, *window).mT
        gradients = gradients.flatten(-2).mT
    return (
        inputs.reshape(n_rows, -1, inputs.shape[-1]),
        gradients.reshape(*gradients.shape[:2], -1, gradients.shape[-1]),
    )


def _add_inner_products(out: Tensor, left: _Gradients, right: _Gradients) -> None:
    """Add the inner products between the m rows of ``left`` and the n of ``right`` to (m, n)."""
    chunk_elements = get_chunk_elements(out.device, _PRODUCT_ELEMENTS)
    chunk_weights = count_chunk_rows(max(out.shape), chunk_elements)
    for left_dense, right_dense in zip(left.dense, right.dense, strict=True):
        for weight_slice in iter_slices(left_dense.shape[1], chunk_weights):
            out += left_dense[:, weight_slice].double() @ right_dense[:, weight_slice].double().T
    for (left_a, left_g), (right_a, right_g) in zip(left.factored, right.factored, strict=True):
        n_positions = left_a.shape[1]
        right_a = right_a.flatten(0, 1).double().T
        right_g = right_g.flatten(0, 1).double().T
        chunk_rows = count_chunk_rows(n_positions * right_a.shape[1], chunk_elements)
        for row_slice in iter_slices(len(left_a), chunk_rows):
            products = left_a[row_slice].double() @ right_a
            products.mul_(left_g[row_slice].double() @ right_g)
            out[row_slice] += products.sum(1).unflatten(1, (-1, n_positions)).sum(2)


def _add_squared_norms(out: Tensor, gradients: _Gradients) -> None:
    """Add the squared norm of each row's gradient to ``out``, (n,)."""
    for dense in gradients.dense:
        out += torch.linalg.vector_norm(dense, dim=1, dtype=torch.float64).square()
    for a, g in gradients.factored:
        a = a.double()
        g = g.double()
        out += ((a @ a.mT) * (g @ g.mT)).sum((1, 2))
