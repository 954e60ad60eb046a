"""SWAG and the flow against known posteriors."""

import math

import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.networks.siren import SirenConfig
from skinrbdl._core.posteriors.curvature import Curvature
from skinrbdl._core.posteriors.flow import Flow, RealNVP
from skinrbdl._core.posteriors.laplace import Laplace, compute_sample_factor, sketch_factor
from skinrbdl._core.posteriors.swag import SWAG, simulate_trajectory

from .dense import (
    M,
    compute_dense_inr_jacobian,
    draw_normal,
    expand_to_members,
    make_context,
    make_generator,
    to_tensor,
)


def test_sample_factor_gives_sample_covariance_and_its_sketch_is_unbiased():
    # The variances are 0.01 and 100.
    mixing = to_tensor([[0.1, 0.0], [6.0, 8.0]])
    iterates = 3 + draw_normal(50, 1, 2) @ mixing.T
    expected = iterates[:, 0].T.cov()
    factor = compute_sample_factor(iterates)
    assert_close(factor[0] @ factor[0].T, expected)
    sketches = sketch_factor(factor.expand(5000, -1, -1), 6, make_generator())
    assert_close((sketches @ sketches.mT).mean(0), expected, rtol=0.05, atol=0)


@pytest.mark.parametrize("learning_rate", [0.2, 0.5, 1.0])
def test_trajectory_on_standard_normal_has_unit_variance(learning_rate):
    shape = torch.Size([10, 161])
    iterates = simulate_trajectory(torch.neg, shape, learning_rate, make_generator())
    assert iterates.var(0).mean() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("precision", [1e-4, 1.0, 1e6])
@pytest.mark.parametrize(
    "method", [Laplace(), SWAG(60, None), Flow(60, 1.0)], ids=["laplace", "swag", "flow"]
)
def test_variance_at_default_sizes_matches_exact_posterior(method, precision):
    context = make_context("regression", n_rows=200, precision=precision, inr=SirenConfig([32]))
    X = 2 * draw_normal(100, 3, seed=7)
    exact_factor = Curvature.from_context(context).compute_covariance_factor(precision)
    jacobian = compute_dense_inr_jacobian(context.network, X)
    expected = (jacobian @ exact_factor[:, None]).square().sum(3)
    posterior, _ = method.fit(context)
    actual = posterior.predict_latent(expand_to_members(X)).covariance_factor[:, 0].square().sum(2)
    assert (actual / expected).mean() == pytest.approx(1, abs=0.25)
    assert (actual / expected).min() > 0.25


def test_score_function_matches_autograd():
    context = make_context("classification")
    X, y, weight = context.split.rows
    trained_outputs = context.network.compute_outputs(expand_to_members(X))
    jacobian = compute_dense_inr_jacobian(context.network, X)
    curvature = Curvature.from_context(context, store_rows=True)
    whitener = curvature.compute_covariance_factor(2.0)

    def compute_log_likelihood(offset):
        outputs = trained_outputs + torch.einsum("mcnd,md->mcn", jacobian, offset)
        return (weight * context.likelihood.log_density(outputs, expand_to_members(y.T))).sum()

    compute_gradient = torch.func.grad(compute_log_likelihood)
    z = draw_normal(M, whitener.shape[1])
    offset = torch.einsum("mij,mj->mi", whitener, z)
    gradient = compute_gradient(offset) - compute_gradient(0 * offset) - 2 * offset
    compute_score = curvature.build_score_function(context.likelihood, whitener, 2.0)
    assert_close(compute_score(z[None])[0], torch.einsum("mij,mi->mj", whitener, gradient))


def fit_flow(compute_log_density, size):
    """Fit a flow that starts as N(0, I). Return its draws and its ELBO."""

    def compute_score(points):
        points = points.detach().requires_grad_()
        return torch.autograd.grad(compute_log_density(points).sum(), points)[0]

    flow = RealNVP(1, size, make_generator())
    flow.fit(compute_score, 700, 128, 0.02, make_generator(1))
    base = draw_normal(40_000, 1, size, seed=2)
    samples, log_det = flow(base, flow.weights)
    log_q = torch.distributions.Normal(0, 1).log_prob(base).sum(2) - log_det
    return samples[:, 0], float((compute_log_density(samples) - log_q).mean())


def test_flow_recovers_linear_gaussian_posterior_from_standard_normal():
    X = draw_normal(8, 3) @ to_tensor([[1, 0.8, 0], [0, 0.5, 0.3], [0, 0, 0.4]])
    y = X @ to_tensor([2.0, -3.0, 4.0])
    covariance = torch.linalg.inv(X.T @ X + 0.5 * torch.eye(3))

    def compute_log_density(z):
        return -((z @ X.T - y).square().sum(-1) + 0.5 * z.square().sum(-1)) / 2

    samples, _ = fit_flow(compute_log_density, 3)
    assert_close(samples.mean(0), covariance @ X.T @ y, atol=0.05, rtol=0)
    assert (samples.T.cov() - covariance).norm() < 0.08 * covariance.norm()


def test_flow_has_higher_elbo_than_any_gaussian_on_rosenbrock_density():
    std = 0.3

    def compute_log_density(z):
        residual = (z[..., 1] - z[..., 0].square()) / std
        return -(z[..., 0].square() + residual.square()) / 2 - math.log(2 * math.pi * std)

    # A Gaussian's ELBO is closed-form. With x ~ N(m, v), the best y given x is the
    # regression of x² on x, which leaves a variance of 2v², so only m = 0 and v matter.
    v = torch.linspace(0.01, 1, 1000)
    best_gaussian_elbo = ((1 - v + v.log()) / 2 - v.square() / std**2).max()
    _, elbo = fit_flow(compute_log_density, 2)
    assert best_gaussian_elbo < -0.6
    assert elbo == pytest.approx(0, abs=0.1)
