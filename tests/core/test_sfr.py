"""SFR's fit and the relocation of its inducing points, against a dense Gaussian process."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.calibration.scorer import ValidationScorer
from skinrbdl._core.posteriors.relocation import move_inducing_points
from skinrbdl._core.posteriors.sfr_fit import SFR, set_update_precision
from skinrbdl._core.training.split import Rows

from .dense import (
    M,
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
    predict_moments,
    to_tensor,
)

X_NEW = draw_normal(5, 3, seed=7)


def condition_full_gp(context, precision):
    """Return the mean and the covariance at ``X_NEW`` of the zero-mean tangent kernel GP."""
    rows = context.split.rows
    outputs, alpha, beta = compute_dual_parameters(context, rows)
    X = torch.cat([rows.X, X_NEW])
    kernel = compute_dense_kernel(context.network, X, X) / precision
    return condition_dense_gp(kernel, outputs + alpha / beta, beta)


@pytest.mark.parametrize("task", ["regression", "counts", "classification"])
def test_sfr_equals_full_gp_if_every_row_is_inducing_point(task):
    context = make_context(task, inr=None)
    posterior = fit_single_gp(context, 12, network_mean=False)
    mean, covariance = condition_full_gp(context, posterior.prior_precision)
    expected = (mean, get_diagonal(covariance))
    assert_close(predict_moments(posterior, X_NEW), expected, rtol=1e-5, atol=1e-6)


def test_function_draws_have_full_gp_covariance():
    context = make_context("regression", inr=None)
    _, expected = condition_full_gp(context, context.prior_precision)
    posterior, _ = SFR(12, network_mean=True).fit(context)
    latent = replace(posterior, n_functions=3000).predict_joint_latent(expand_to_members(X_NEW))
    factor = latent.covariance_factor[:, 0]
    assert (factor.mT @ factor - expected).norm() < 0.04 * expected.norm()


@pytest.mark.parametrize(("row_weight", "expected_variance"), [(0.1, 100), (1, 100), (50, 2)])
def test_mean_precision_without_held_out_rows_is_relative_to_kernel_and_weights(
    row_weight, expected_variance
):
    context = make_context("regression", inr=None)
    rows = context.split.rows._replace(weight=to_tensor([row_weight] * 12))
    posterior, _ = SFR(12, True).fit(replace(context, split=replace(context.split, rows=rows)))
    typical_kernel = get_diagonal(compute_dense_kernel(context.network, rows.X, rows.X)).median()
    assert float(typical_kernel) / posterior.mean_precision == pytest.approx(expected_variance)
    assert posterior.prior_precision == context.prior_precision
    assert set_update_precision(posterior).mean_precision == posterior.mean_precision / 4


def choose_mean_variances(signal_scale):
    """Return the prior variance of the mean that SFR chooses, and that a dense GP chooses."""
    context = make_context("homoscedastic", n_rows=60, inr=None)
    network = context.network
    X = draw_normal(160, 3, seed=4)
    y = signal_scale * X[:, :2].sin() + draw_normal(160, 2, seed=5)
    ones = torch.ones(160).double()
    held_out = Rows(X, y, ones).gather_batch(expand_to_members(torch.arange(60, 160)))
    split = replace(context.split, rows=Rows(X[:60], y[:60], ones[:60]), held_out=held_out)
    scorer = ValidationScorer.from_split(split, held_out, context.likelihood)
    posterior, _ = SFR(20, network_mean=False).fit(replace(context, split=split, scorer=scorer))

    Z = posterior.points
    typical_kernel = float(get_diagonal(compute_dense_kernel(network, Z, Z)).median())
    kernel = compute_dense_nystrom(network, Z, X) / typical_kernel
    scores = {}
    for variance in (10 ** (power / 2) for power in range(-1, 7)):
        mean, _ = condition_dense_gp(variance * kernel, y[:60].T, ones[:60])
        log_densities = torch.distributions.Normal(mean, 1).log_prob(y[60:].T).sum(1)
        scores[variance] = log_densities.logsumexp(0).mean()
    threshold = max(scores.values()) - 0.15 / 100**0.5
    expected = max(variance for variance, score in scores.items() if score >= threshold)
    return typical_kernel / posterior.mean_precision, expected


def test_mean_precision_is_lowest_that_ties_on_held_out_rows():
    noise_only, expected_noise_only = choose_mean_variances(signal_scale=0)
    precise, expected_precise = choose_mean_variances(signal_scale=10)
    assert noise_only == pytest.approx(expected_noise_only)
    assert precise == pytest.approx(expected_precise)
    assert precise > noise_only


def test_replacing_points_is_exact_while_every_row_remains_inducing_point():
    before = fit_single_gp(make_context("regression", inr=None), 16, network_mean=False)
    after = before.replace_points(torch.cat([draw_normal(4, 3, seed=5), before.points[:12]]))
    assert_close(
        predict_moments(after, X_NEW), predict_moments(before, X_NEW), rtol=1e-5, atol=1e-6
    )


@pytest.fixture(scope="module")
def default_size_posterior():
    """A posterior with the default inducing point count, and more weights than points."""
    context = make_context("homoscedastic", n_rows=100, inr=None, hidden=(32, 32))
    return fit_single_gp(context, None, network_mean=False)


def draw_shifted_rows(n_rows, seed=0):
    return draw_normal(n_rows, 3, seed=seed) + to_tensor([8, -8, 8])


def compute_residual_variance(posterior, X):
    return posterior.project_rows(expand_to_members(X)).residual_variance


def move_points(posterior, X, cusum=0.0, noise_variance=1e-4):
    residual_variance = compute_residual_variance(posterior, X)
    beta = torch.full((M, 2, len(X)), 1 / noise_variance).double()
    return move_inducing_points(posterior, X, residual_variance, beta, cusum, make_generator())


def test_points_move_to_uncovered_rows_and_preserve_earlier_predictions(default_size_posterior):
    before = default_size_posterior
    X = draw_shifted_rows(160)
    after, cusum = move_points(before, X)
    is_moved = (after.points != before.points).any(1)
    assert cusum == 0
    assert is_moved.sum() == len(X) // 4
    assert (after.points[is_moved, None] == X).all(2).any(1).all()

    X_shifted = draw_shifted_rows(50, seed=1)
    initial_residual = compute_residual_variance(before, X_shifted).mean()
    assert compute_residual_variance(after, X_shifted).mean() < 0.02 * initial_residual
    X_train = draw_normal(100, 3, seed=2)
    mean, variance = predict_moments(before, X_train)
    z_scores = (predict_moments(after, X_train)[0] - mean) / variance.sqrt()
    assert z_scores.square().mean().sqrt() < 0.1


def test_points_that_carry_no_information_move_first(default_size_posterior):
    before = default_size_posterior
    after, _ = move_points(before, draw_shifted_rows(80))
    # The first 100 points are the training rows, so they carry all the information.
    assert after.points[:100].equal(before.points[:100])
    assert (after.points != before.points).any(1).sum() == 20


def test_at_most_quarter_of_points_move_at_once(default_size_posterior):
    before = default_size_posterior
    after, _ = move_points(before, draw_shifted_rows(600))
    assert (after.points != before.points).any(1).sum() == len(before.points) // 4


@pytest.mark.parametrize(
    ("X", "noise_variance"),
    [
        pytest.param(draw_normal(200, 3, seed=9), 1e-4, id="covered rows"),
        pytest.param(draw_shifted_rows(8), 1e-4, id="few outliers"),
        pytest.param(draw_shifted_rows(200), 1e4, id="noise above residual variance"),
    ],
)
def test_points_do_not_move_without_run_of_informative_uncovered_rows(
    default_size_posterior, X, noise_variance
):
    after, _ = move_points(default_size_posterior, X, noise_variance=noise_variance)
    assert after is default_size_posterior


def test_cusum_accumulates_uncovered_rows_across_batches(default_size_posterior):
    first_batch, second_batch = draw_shifted_rows(12).split(6)
    posterior, cusum = move_points(default_size_posterior, first_batch)
    assert posterior is default_size_posterior
    # A fifth of the rows may be uncovered by chance.
    assert cusum == pytest.approx(6 * 0.8)
    posterior, cusum = move_points(posterior, second_batch, cusum)
    assert posterior is not default_size_posterior
    assert cusum == 0
