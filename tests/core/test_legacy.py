"""The posterior and the likelihood that only migrated models contain."""

import torch
from torch.testing import assert_close

from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._storage.legacy.likelihood import LegacyTransformedT
from skinrbdl._storage.legacy.posteriors import SampledPosterior

from .dense import (
    M,
    compute_dense_layers,
    compute_dense_outputs,
    draw_normal,
    expand_to_members,
    make_likelihood,
    make_mlp,
    make_transform,
    to_tensor,
)

WEIGHTS = to_tensor([0.5, 0.3, 0.2])


def predict_legacy_std(log_variances, noise_inflation):
    """Return the std, (n,), given three members' log variances, (3, n), limited to [-2, 2]."""
    likelihood = make_likelihood(
        [make_transform()],
        3,
        likelihood_type=LegacyTransformedT,
        log_variance_range=to_tensor([-2, 2]).view(2, 1, 1, 1).expand(-1, 3, -1, -1),
        noise_inflation=noise_inflation,
    )
    outputs = torch.stack([torch.zeros_like(log_variances), log_variances], 1)
    latent = likelihood.adjust_log_variance(Latent(outputs[:, None]), WEIGHTS)
    return build_predictive(latent, likelihood, WEIGHTS).std()[0]


def test_noise_is_inflated_only_where_members_disagree_on_it():
    log_variances = to_tensor([[0, -1], [0, 0], [0, 1]])
    plain = predict_legacy_std(log_variances, noise_inflation=0)
    inflated = predict_legacy_std(log_variances, noise_inflation=1)
    assert_close(inflated[0], plain[0])
    assert inflated[1] > 1.1 * plain[1]


def test_log_variance_is_clamped_to_its_held_out_range():
    std = predict_legacy_std(to_tensor([-9, -2, 1, 2, 9]).expand(3, -1), noise_inflation=1)
    assert_close(std.square(), 0.3 + 0.7 * (0.7 * to_tensor([-2, -2, 1, 2, 2])).exp())


def test_sampled_posterior_evaluates_network_at_every_sample():
    network = make_mlp(n_outputs=4, n_latent=2)
    X = draw_normal(4, 3)
    samples = network.inr.theta + 0.1 * draw_normal(3, *network.inr.theta.shape)
    outputs = SampledPosterior(network, 1.0, samples).predict_latent(expand_to_members(X)).outputs
    trained_outputs = network.compute_outputs(expand_to_members(X))
    for member in range(M):
        for sample, theta in enumerate(samples[:, member]):
            layers = compute_dense_layers(network, member, theta)
            expected = compute_dense_outputs(network, member, layers, X)
            assert_close(outputs[member, sample, :2], expected[:2])
            assert_close(outputs[member, sample, 2:], trained_outputs[member, 2:])
