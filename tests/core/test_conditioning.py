"""Conditioning and updating an SFR model, against a dense Gaussian process."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.conditioning import Conditioner
from skinrbdl._core.model import Model
from skinrbdl._core.posteriors import linear_gaussian
from skinrbdl._core.posteriors.sfr_fit import SFR
from skinrbdl._core.terms import fourier_model, levels
from skinrbdl._core.terms.base import Inputs
from skinrbdl._core.terms.empirical_bayes import UNINFORMED_VARIANCE_FACTOR
from skinrbdl._core.terms.fourier import FourierTerm
from skinrbdl._core.terms.levels import LevelTerm
from skinrbdl._core.training.split import Rows
from skinrbdl._core.update import StreamState, update_model

from .dense import (
    M,
    compute_dense_fourier_features,
    compute_dense_kernel,
    compute_dense_nystrom,
    compute_dual_parameters,
    condition_dense_gp,
    draw_normal,
    expand_to_members,
    fit_single_gp,
    get_diagonal,
    make_context,
    make_generator,
    make_inputs,
    make_selection_context,
    predict_moments,
    solve_dense_alpha,
    to_tensor,
)

X_NEW = draw_normal(5, 3, seed=7)
MEMBER_WEIGHTS = to_tensor([0.7, 0.3])


def condition_model(model, inputs, y, weight):
    conditioner = Conditioner(model)
    conditioner.condition_on_rows(inputs, expand_to_members(y.T), expand_to_members(weight))
    return conditioner.model


def condition_posterior(posterior, likelihood, rows):
    model = Model(posterior, likelihood, MEMBER_WEIGHTS, 0)
    return condition_model(model, make_inputs(rows.X), rows.y, rows.weight).posterior


@pytest.mark.parametrize("network_mean", [False, True])
def test_regression_in_blocks_equals_conditioning_on_all_rows_at_once(network_mean):
    context = make_context("regression", inr=None)
    network = context.network
    old = context.split.rows
    new = Rows(draw_normal(150, 3, seed=8), draw_normal(150, 2, seed=9), to_tensor([0.5] * 150))
    posterior = fit_single_gp(context, 6, network_mean)
    assert posterior.block_rows < len(new.X)
    posterior = condition_posterior(posterior, context.likelihood, new)

    rows = Rows(*map(torch.cat, zip(old, new, strict=True)))
    outputs, alpha, beta = compute_dual_parameters(context, rows)
    targets = outputs + alpha / beta
    if network_mean:
        targets = alpha / beta * (torch.arange(len(rows.X)) >= len(old.X))
    kernel = compute_dense_nystrom(network, posterior.points, torch.cat([rows.X, X_NEW]))
    kernel[..., -5:, -5:] = compute_dense_kernel(network, X_NEW, X_NEW)
    mean, covariance = condition_dense_gp(kernel / posterior.prior_precision, targets, beta)
    mean += network_mean * network.compute_outputs(expand_to_members(X_NEW))[:, :2]
    expected = (mean, get_diagonal(covariance))
    assert_close(predict_moments(posterior, X_NEW), expected, rtol=1e-5, atol=1e-6)


def test_classification_converges_to_posterior_mode(monkeypatch):
    monkeypatch.setattr(linear_gaussian, "_MAX_ITERATIONS", 500)
    monkeypatch.setattr(linear_gaussian, "_TOLERANCE_NATS", 1e-12)
    context = make_context("classification", inr=None, precision=0.1)
    X = 3 * draw_normal(20, 3, seed=8)
    y = torch.arange(20)[:, None] % 2
    before, _ = SFR(8, network_mean=True).fit(context)
    after = condition_posterior(before, context.likelihood, Rows(X, y, torch.ones(20).double()))
    logits, _ = predict_moments(after, X)
    alpha, _ = context.likelihood.compute_gradient_and_curvature(logits, expand_to_members(y.T))
    likelihood_gradient = before.features(expand_to_members(X))[0] @ alpha[..., None]
    gram = before.gram.tril() + before.gram.tril(-1).mT
    prior_gradient = -(gram + before.mean_precision * torch.eye(8)) @ after.coefficients
    assert (likelihood_gradient + prior_gradient).norm() < 0.02 * likelihood_gradient.norm()


def test_prequential_predictions_condition_on_earlier_rows_only():
    context = make_context("regression", inr=None)
    X, y, weight = context.split.rows
    kernel = compute_dense_kernel(context.network, X, X)
    outputs, variance = linear_gaussian.predict_prequential(
        kernel,
        context.network.compute_outputs(expand_to_members(X)),
        expand_to_members(y.T),
        expand_to_members(weight),
        context.likelihood,
    )
    prior_mean, alpha, beta = compute_dual_parameters(context, context.split.rows)
    for row in range(1, len(X)):
        shift, covariance = condition_dense_gp(kernel, (alpha / beta)[..., :row], beta[..., :row])
        assert_close(outputs[:, :2, row], prior_mean[..., row] + shift[..., 0])
        assert_close(variance[..., row], covariance[..., 0, 0])


def test_sfr_with_level_and_fourier_terms_matches_dense_joint_gp(monkeypatch):
    # Keep both terms' prior variance at its initial value, so that the model stays one GP.
    prior_variance = UNINFORMED_VARIANCE_FACTOR
    for module in (levels, fourier_model):
        monkeypatch.setattr(module, "estimate_prior_variance", lambda *_: prior_variance)
    context = make_context("homoscedastic", inr=None)
    network = context.network
    fit_rows = context.split.rows
    posterior = fit_single_gp(context, 12, network_mean=True)

    # The first 60 rows form one block, and the last 20 are predicted.
    n_rows = 60
    assert n_rows <= posterior.block_rows
    X = 2 * draw_normal(80, 3, seed=8)
    numbers = draw_normal(80, 1, seed=9)
    codes = (torch.arange(80)[:, None] % 6).double()
    inputs = make_inputs(torch.cat([X, numbers, codes], 1), ["number", "many levels"])
    block = inputs.select_rows(slice(n_rows))
    y = 3 * draw_normal(n_rows, 2, seed=10)
    weight = 1 + torch.arange(n_rows).double() % 4
    level_term, fourier_term = (
        term_type.select(make_selection_context(fit_rows.X)).allocate_for_rows(
            block, context.likelihood, make_generator()
        )
        for term_type in (LevelTerm, FourierTerm)
    )
    model = Model(posterior, context.likelihood, MEMBER_WEIGHTS, 0, (level_term, fourier_term))
    model = condition_model(model, block, y, weight)

    # The three prior covariances of the 80 rows.
    nystrom = compute_dense_nystrom(network, posterior.points, torch.cat([fit_rows.X, X]))
    nystrom /= posterior.prior_precision
    _, sfr_kernel = condition_dense_gp(nystrom, 0 * fit_rows.weight, fit_rows.weight)
    level_kernel = prior_variance * ((codes == codes.T) & (codes > 0)).double()
    clamped = X.clamp(fit_rows.X.amin(0) - 0.1, fit_rows.X.amax(0) + 0.1)
    offsets = [X - clamped, torch.cat([numbers, 0 * codes], 1)]
    offsets.append(1e3 * torch.cat([0 * numbers, codes.sign()], 1))
    features = compute_dense_fourier_features(fourier_term.mean_model, clamped, offsets)
    fourier_kernel = prior_variance * features.T @ features
    # The noise variance is the mean of a log-normal factor, whose prior has unit coefficients.
    noise_features = compute_dense_fourier_features(fourier_term.noise_model, clamped, offsets)
    beta = weight / (noise_features.square().sum(0)[:n_rows] / 2).clamp(max=2).exp()

    outputs = network.compute_outputs(expand_to_members(X))
    residuals = y.T - outputs[..., :n_rows]
    joint_kernel = sfr_kernel + level_kernel + fourier_kernel
    joint_mean, _ = condition_dense_gp(joint_kernel, residuals, beta)
    joint_mean += outputs[..., n_rows:]
    # The members share the level effects, so each gets their weighted average.
    alpha = solve_dense_alpha(joint_kernel[..., :n_rows, :n_rows], residuals, beta)
    level_mean = alpha @ level_kernel[:n_rows, n_rows:]
    member_means = joint_mean - level_mean + torch.tensordot(MEMBER_WEIGHTS, level_mean, 1)
    # Each part keeps the variance that it would have if the other two were known.
    variance = get_diagonal(compute_dense_kernel(network, X[n_rows:], X[n_rows:]))
    variance = variance / posterior.prior_precision - get_diagonal(nystrom)[..., -20:]
    for kernel in (sfr_kernel, level_kernel, fourier_kernel):
        variance += get_diagonal(condition_dense_gp(kernel, 0 * beta, beta)[1])

    new_inputs = inputs.select_rows(slice(n_rows, None))
    predictive = model.predict(new_inputs)
    tolerance = {"rtol": 1e-5, "atol": 1e-6}
    expected_mean = torch.tensordot(MEMBER_WEIGHTS, joint_mean, 1)
    assert_close(predictive.mean(), expected_mean, **tolerance)
    assert_close(model.predict_mean(new_inputs), expected_mean, **tolerance)
    assert_close(predictive.base.components.mean[:, 0, 0], member_means, **tolerance)
    assert_close(predictive.base.epistemic[:, 0, 0], variance, **tolerance)


def test_variance_between_imputations_acts_as_noise():
    context = make_context("homoscedastic", inr=None)
    posterior = fit_single_gp(context, 12, network_mean=True)
    X = draw_normal(30, 3, seed=8)
    offset = to_tensor([1.5, 0, 0])
    imputations = torch.stack([X - offset, X + offset])
    y = draw_normal(30, 2, seed=9)
    model = Model(posterior, context.likelihood, MEMBER_WEIGHTS, 0)
    model = condition_model(model, Inputs.from_encoded(imputations), y, torch.ones(30).double())

    network = context.network
    first, second = (network.compute_outputs(expand_to_members(rows)) for rows in imputations)
    # A row has one weight, so the output that varies most determines it.
    noise_variance = 1 + ((first - second) / 2).square().amax(1, keepdim=True)
    fit_rows = context.split.rows
    kernel = compute_dense_nystrom(network, posterior.points, torch.cat([fit_rows.X, X, X_NEW]))
    kernel /= posterior.prior_precision
    _, kernel = condition_dense_gp(kernel, 0 * fit_rows.weight, fit_rows.weight)
    shift, _ = condition_dense_gp(kernel, y.T - (first + second) / 2, 1 / noise_variance)
    expected = network.compute_outputs(expand_to_members(X_NEW)) + shift
    assert_close(predict_moments(model.posterior, X_NEW)[0], expected, rtol=1e-5, atol=1e-6)


def make_stream_problem(noise_std):
    """Return a model with a noise variance of 1, and new targets at the rows of its fit."""
    context = make_context("homoscedastic", n_rows=60, inr=None)
    X = context.split.rows.X
    posterior = fit_single_gp(context, 60, network_mean=False)
    likelihood = replace(context.likelihood, n_effective_rows=500.0)
    model = Model(posterior, likelihood, MEMBER_WEIGHTS, 0)
    inputs = make_inputs(X)
    return model, inputs, model.predict_mean(inputs).T + noise_std * draw_normal(60, 2, seed=8)


def test_update_at_calibrated_noise_equals_plain_conditioning():
    model, inputs, y = make_stream_problem(noise_std=1)
    weight = torch.ones(60).double()
    updated, stream = update_model(model, StreamState(seed=0), inputs, y, weight)
    expected = condition_model(model, inputs, y, weight)
    assert_close(
        predict_moments(updated.posterior, X_NEW), predict_moments(expected.posterior, X_NEW)
    )
    assert updated.likelihood.calibration.equal(model.likelihood.calibration)
    assert updated.likelihood.n_effective_rows == 560
    assert stream.n_rows == 60


def test_noise_increase_in_update_also_discounts_earlier_rows():
    model, inputs, y = make_stream_problem(noise_std=5)
    weight = torch.ones(60).double()
    updated, _ = update_model(model, StreamState(seed=0), inputs, y, weight)
    zeros = torch.zeros(M, 2, 1).double()
    _, beta = updated.likelihood.compute_gradient_and_curvature(zeros, zeros)
    assert_close(1 / beta, torch.full_like(beta, 25), rtol=0.5, atol=0)
    # The old and the new rows then both have the new noise precision.
    unit_noise_gram = condition_model(model, inputs, y, weight).posterior.gram
    assert_close(updated.posterior.gram.tril(), unit_noise_gram.tril() * beta[..., None])
