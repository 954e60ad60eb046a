"""A user's module against the built-in network's closed forms, and against dense autograd."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call, jacrev
from torch.testing import assert_close

from skinrbdl._core.networks import module as module_network
from skinrbdl._core.networks import module_kernel, module_training
from skinrbdl._core.networks.base import TrainingMode
from skinrbdl._core.networks.members import MemberConfig
from skinrbdl._core.networks.module import ModuleNetwork

from .dense import INR, M, draw_normal, expand_to_members, make_generator, make_mlp, perturb_siren


def make_module_network(module, X):
    output_scaling = torch.zeros(2, 1).double(), torch.ones(2, 1).double()
    return ModuleNetwork.initialize(
        module.double(), X, M, output_scaling, False, INR, make_generator()
    )


def test_mlp_module_matches_stacked_mlp():
    X = draw_normal(7, 3)
    Z = draw_normal(4, 3, seed=1)
    stacked_mlp = make_mlp(binned=(False, False))
    module = nn.Sequential(nn.Linear(3, 5), nn.SiLU(), nn.Linear(5, 4), nn.SiLU(), nn.Linear(4, 2))
    layers = stacked_mlp.split_weights(stacked_mlp.weights)
    parameters = [layer[..., :-1] for layer in layers] + [layer[..., -1] for layer in layers]
    weights = torch.cat([parameter.flatten() for parameter in parameters])
    wrapped_module = replace(make_module_network(module, X), weights=weights, inr=stacked_mlp.inr)
    assert wrapped_module.shapes[:3] == stacked_mlp.inr.weight_shapes

    member_X = expand_to_members(X)
    theta = stacked_mlp.inr.theta
    cotangent = draw_normal(M, 2, 7)
    directions = draw_normal(M, theta.shape[1], 5)

    def evaluate_network(network):
        backpropagate = network.bind_backpropagation(network.trained_weights, None)
        gradient = backpropagate(member_X, lambda _: cotangent)
        return {
            "outputs": network.compute_outputs(member_X),
            "jacobian": network.bind_jacobian(directions)(member_X),
            "kernel": network.bind_kernel(Z)(member_X),
            "inr_gradient": network.compute_inr_gradient(theta, gradient),
        }

    assert_close(evaluate_network(wrapped_module), evaluate_network(stacked_mlp))


class MixedLayerModule(nn.Module):
    """Covers every kernel path: grouped, strided and reused layers, sequences, in-place ops."""

    def __init__(self):
        super().__init__()
        self.grouped_conv = nn.Conv2d(2, 4, 3, padding=1, groups=2)
        self.norm = nn.BatchNorm2d(4)
        self.strided_conv = nn.Conv2d(4, 30, 3, stride=2, padding=1, bias=False)
        self.sequence_linear = nn.Linear(30, 40)
        self.conv1d = nn.Conv1d(4, 1, 5, stride=5)
        self.reused_linear = nn.Linear(8, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        x = self.norm(self.grouped_conv(x.mul_(2))).relu_()
        x = self.sequence_linear(self.strided_conv(x).relu_().flatten(2).permute(2, 0, 1)).tanh()
        x = self.conv1d(x.transpose(0, 1))[:, 0]
        x = nn.functional.dropout(self.reused_linear(x), 0.5, self.training)
        return self.head(self.reused_linear(x))


def compute_dense_jacobian(module, state, names, X):
    """Return the Jacobian of the outputs with respect to ``names``, (C, n, weights)."""

    def compute_outputs(parameters):
        return functional_call(module.eval(), state | parameters, X.clone()).T

    jacobians = jacrev(compute_outputs)({name: state[name] for name in names})
    return torch.cat([jacobian.flatten(2) for jacobian in jacobians.values()], 2)


@pytest.mark.parametrize("small_blocks", [False, True])
def test_convolutional_module_matches_autograd_and_finite_differences(small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(module_kernel, "_BLOCK_ELEMENTS", 8000)
        monkeypatch.setattr(module_kernel, "_PRODUCT_ELEMENTS", 50)
        monkeypatch.setattr(module_network, "_TANGENT_ELEMENTS", 12_000)
    X = draw_normal(5, 2, 4, 4)
    Z = draw_normal(3, 2, 4, 4, seed=1)
    member_X = expand_to_members(X)
    module = MixedLayerModule()
    network = make_module_network(module, X)
    network = replace(network, inr=perturb_siren(network.inr))
    assert network.inr.widths[0] == 5

    cross, diagonal = network.bind_kernel(Z)(member_X)
    kernel_names = [name for name in network.names if "norm" not in name]
    for member, state in enumerate(network._trained_states):
        compute_jacobian = partial(compute_dense_jacobian, module, state, kernel_names)
        assert_close(cross[member], compute_jacobian(Z) @ compute_jacobian(X).mT)
        assert_close(diagonal[member], compute_jacobian(X).square().sum(2))

    theta = network.inr.theta
    directions = draw_normal(M, theta.shape[1], 3)

    def compute_perturbed_outputs(step):
        outputs = []
        for direction in directions.unbind(2):
            weights = network.compute_modulated_weights(theta + step * direction)
            outputs.append(network.compute_outputs(member_X, weights))
        return torch.stack(outputs, 2)

    expected = (compute_perturbed_outputs(1e-7) - compute_perturbed_outputs(-1e-7)) / 2e-7
    assert_close(network.bind_jacobian(directions)(member_X), expected, rtol=1e-4, atol=1e-6)


def test_vmap_and_member_loop_give_equal_gradients_and_running_statistics(monkeypatch):
    X = draw_normal(M, 9, 2, 4, 4)
    cotangent = draw_normal(M, 2, 9)
    module = nn.Sequential(
        nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten(), nn.Linear(12, 2)
    )

    def run_training_step(max_vmap_elements, expected_call_count):
        monkeypatch.setattr(module_training, "_MAX_VMAP_ELEMENTS", max_vmap_elements)
        network = make_module_network(module, X[0])
        calls = []
        network.skeleton.register_forward_pre_hook(lambda *_: calls.append(1))
        training = TrainingMode([MemberConfig()] * M, make_generator())
        gradient = network.bind_backpropagation(network.weights, training)(X, lambda _: cotangent)
        assert len(calls) == expected_call_count
        return gradient, network.constants

    loop_gradient, loop_constants = run_training_step(0, expected_call_count=M)
    vmap_gradient, vmap_constants = run_training_step(2**17, expected_call_count=1)
    assert_close(loop_gradient, vmap_gradient)
    assert_close(loop_constants, vmap_constants)
    assert vmap_constants["1.running_mean"].all()
