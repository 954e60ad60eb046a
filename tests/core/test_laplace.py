"""The Gauss-Newton matrix and the Laplace posterior against dense autograd."""

import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.likelihoods import categorical
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._core.posteriors import curvature
from skinrbdl._core.posteriors.curvature import Curvature
from skinrbdl._core.posteriors.laplace import Laplace

from .dense import (
    M,
    compute_dense_curvature,
    compute_dense_inr_jacobian,
    draw_normal,
    expand_to_members,
    get_diagonal,
    make_context,
    make_equal_weights,
)

X_NEW = draw_normal(5, 3, seed=7)


def compute_dense_ggn(context):
    jacobian = compute_dense_inr_jacobian(context.network, context.split.rows.X)
    hessian = compute_dense_curvature(context)
    return torch.einsum("mcnd,mcnek,mekf->mdf", jacobian, hessian, jacobian)


def compute_ggn(context):
    result = Curvature.from_context(context)
    return result.eigenvectors * result.eigenvalues[:, None] @ result.eigenvectors.mT


def compute_dense_covariance(context):
    """Return the covariance of the latent outputs at each row of ``X_NEW``, (M, n, C, C)."""
    precision = compute_dense_ggn(context)
    precision += context.prior_precision * torch.eye(precision.shape[1])
    jacobian = compute_dense_inr_jacobian(context.network, X_NEW).transpose(1, 2)
    return jacobian @ torch.linalg.inv(precision)[:, None] @ jacobian.mT


def predict_laplace_latent(context):
    posterior, _ = Laplace().fit(context)
    return posterior.predict_latent(expand_to_members(X_NEW))


@pytest.mark.parametrize("task", ["regression", "counts", "classification"])
def test_ggn_matches_autograd(task):
    context = make_context(task)
    # An interval's curvature comes from the tail probabilities, which have six digits.
    tolerance = {"rtol": 1e-4, "atol": 1e-4} if task == "counts" else {}
    assert_close(compute_ggn(context), compute_dense_ggn(context), **tolerance)


def test_subsampled_ggn_approximates_full_ggn(monkeypatch):
    context = make_context("classification", n_rows=6000)
    subsampled = compute_ggn(context)
    monkeypatch.setattr(curvature, "_MIN_ROWS", 6000)
    assert 0 < (subsampled - compute_ggn(context)).norm() < 0.05 * subsampled.norm()


def test_predictive_variance_matches_autograd():
    context = make_context("regression")
    latent = predict_laplace_latent(context)
    predictive = build_predictive(latent, context.likelihood, make_equal_weights(M))
    expected = get_diagonal(compute_dense_covariance(context)).mT
    assert_close(predictive.base.epistemic[:, 0, 0], expected, rtol=1e-4, atol=0)


def test_logit_draws_have_dense_covariance(monkeypatch):
    monkeypatch.setattr(categorical, "_N_DRAWS", 40_000)
    context = make_context("classification", precision=30.0)
    draws = predict_laplace_latent(context).covariance_factor[:, 0].permute(0, 3, 1, 2)
    expected = compute_dense_covariance(context)
    assert (draws @ draws.mT / draws.shape[3] - expected).norm() < 0.05 * expected.norm()
