"""The built-in network's closed-form derivatives against dense autograd, in float64."""

import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.networks import siren
from skinrbdl._core.networks.augmentation import make_feature_augmentation
from skinrbdl._core.networks.embedding import _compute_bins
from skinrbdl._core.networks.members import MemberConfig
from skinrbdl._core.networks.siren import Siren, SirenConfig

from .dense import (
    FUNCTIONS,
    M,
    compute_dense_inr_jacobian,
    compute_dense_kernel,
    compute_dense_layers,
    compute_dense_outputs,
    compute_dense_siren,
    draw_normal,
    expand_to_members,
    make_generator,
    make_mlp,
    perturb_siren,
)

X = draw_normal(7, 3, seed=5)
MEMBER_X = expand_to_members(X)


@pytest.fixture(params=FUNCTIONS)
def network(request):
    return make_mlp(n_outputs=4, n_latent=2, activation=request.param)


def compute_weight_gradient(network, cotangent):
    backpropagate = network.bind_backpropagation(network.trained_weights, None)
    return backpropagate(MEMBER_X, lambda _: cotangent)


def test_outputs_and_gradient_match_autograd(network):
    cotangent = draw_normal(M, 4, 7)
    gradient = compute_weight_gradient(network, cotangent)
    for member in range(M):
        layers = [layer.clone().requires_grad_() for layer in compute_dense_layers(network, member)]
        outputs = compute_dense_outputs(network, member, layers, X)
        assert_close(network.compute_outputs(MEMBER_X)[member], outputs.detach())
        expected = torch.autograd.grad(outputs, layers, cotangent[member])
        assert_close([view[member] for view in network.split_weights(gradient)], list(expected))


@pytest.mark.parametrize(
    "n_directions", [2, 5, 12], ids=["forward_mode_2", "forward_mode_5", "reverse_mode_12"]
)
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_jacobian_matches_autograd(activation, n_directions):
    network = make_mlp(n_outputs=4, n_latent=3, activation=activation)
    directions = draw_normal(M, network.inr.theta.shape[1], n_directions)
    expected = (compute_dense_inr_jacobian(network, X) @ directions[:, None]).mT
    assert_close(network.bind_jacobian(directions)(MEMBER_X), expected)


def test_kernel_matches_autograd(network):
    Z = draw_normal(4, 3, seed=6)
    cross, diagonal = network.bind_kernel(Z)(MEMBER_X)
    assert_close(cross, compute_dense_kernel(network, Z, X))
    assert_close(diagonal, compute_dense_kernel(network, X, X).diagonal(dim1=2, dim2=3))


@pytest.mark.parametrize("inr", [SirenConfig((4,)), SirenConfig((3, 2, 3), "relu", 5.0)])
def test_chunked_inr_derivatives_match_autograd(inr, monkeypatch):
    monkeypatch.setattr(siren, "_CHUNK_ELEMENTS", 100)
    network = make_mlp(inr=inr)
    theta = network.inr.theta
    expected_jacobian = compute_dense_inr_jacobian(network, X)
    cotangent = draw_normal(M, 2, 7)
    assert_close(
        network.compute_inr_gradient(theta, compute_weight_gradient(network, cotangent)),
        torch.einsum("mcn,mcnd->md", cotangent, expected_jacobian),
    )
    identity = torch.diag_embed(torch.ones_like(theta))
    assert_close(network.bind_jacobian(identity)(MEMBER_X), expected_jacobian.mT)


def test_low_rank_siren_matches_dense_siren_for_any_weight_shape():
    shapes = [[3, 2, 4, 2], [5, 3], [1, 5], [4]]
    inr = perturb_siren(
        Siren.initialize(SirenConfig((4,)), shapes, 1, torch.float64, make_generator())
    )
    theta = inr.theta[0].clone().requires_grad_()
    expected = 1 + compute_dense_siren(inr, theta) - compute_dense_siren(inr, inr.initial_theta[0])
    assert_close(inr.compute_factors(inr.theta)[0], expected.detach())
    cotangent = draw_normal(1, len(expected))
    (expected_gradient,) = torch.autograd.grad(expected, theta, cotangent[0])
    assert_close(inr.vjp(inr.theta, cotangent)[0], expected_gradient)


def test_optimizer_matrices_cover_exactly_the_weights_with_nonzero_gradient():
    network = make_mlp(hidden=(4, 4, 4, 3))
    gradient = compute_weight_gradient(network, torch.ones(M, 2, 7, dtype=torch.float64))
    coverage_counts = torch.zeros_like(gradient)
    for matrix in network.get_matrices(coverage_counts):
        matrix += 1
    assert_close(coverage_counts, (gradient != 0).double())


def test_input_blend_adds_zero_mean_noise_with_scaled_feature_covariance():
    features = torch.ones(1, 3, 20_000)
    features[0, :2] = torch.tensor([[1, 0], [1, 0.01]]) @ draw_normal(2, 20_000).float() + 5
    original = features.clone()
    make_feature_augmentation(features, [MemberConfig(input_blend=0.5)], make_generator())()
    assert_close(features.mean(2), original.mean(2))
    assert_close((features - original)[0].cov(), 0.25 * original[0].cov())


def test_initial_factors_are_one_and_coordinates_are_distinct_and_normalized(network):
    assert (network.compute_factors(network.inr.initial_theta) == 1).all()
    coordinates = network.inr.coordinates
    assert coordinates.T.unique(dim=0).shape == coordinates.T.shape
    assert coordinates.amin(1).tolist() == [-1] * 3
    assert coordinates.amax(1).tolist() == [1] * 3


def test_zero_inflated_column_gets_bins_among_its_nonzero_values():
    counts = torch.cat([torch.zeros(1900), torch.arange(1.0, 11).repeat(10)])
    table = torch.stack([counts, draw_normal(2000).float()], 1)
    column, left, right = _compute_bins(table, 12)
    assert left[column == 0][0] == 0
    assert right[column == 0][0] <= 2
    assert (column == 0).sum() >= 4
    rows_per_bin = ((left < table[:, 1:]) & (table[:, 1:] <= right))[:, column == 1].sum(0)
    assert set(rows_per_bin.tolist()) <= {166, 167}
