"""The two likelihoods and the target transform against autograd and closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.likelihoods.normal_scores import NormalScores
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._preprocessing.support import infer_support

from .dense import (
    CPU,
    N_MEMBERS,
    M,
    draw_normal,
    expand_to_members,
    make_context,
    make_equal_weights,
    make_generator,
    make_likelihood,
    make_transform,
    make_unit_noise,
    to_tensor,
)


def predict_from_outputs(likelihood, outputs):
    """Return the predictive of equally weighted members' ``outputs``, (M, O, n)."""
    return build_predictive(Latent(outputs[:, None]), likelihood, make_equal_weights(len(outputs)))


@pytest.mark.parametrize("task", ["regression", "counts", "classification"])
def test_gradient_and_curvature_match_autograd(task):
    context = make_context(task, n_rows=4)
    likelihood = context.likelihood
    y = expand_to_members(context.split.rows.y.T)
    outputs = draw_normal(M, likelihood.n_outputs, 4)

    def sum_log_density(values):
        return likelihood.log_density(values, y).sum()

    gradient = torch.autograd.functional.jacobian(sum_log_density, outputs)
    hessian = torch.autograd.functional.hessian(sum_log_density, outputs).view(outputs.numel(), -1)
    curvature = -hessian.diagonal().view_as(outputs)
    expected = (gradient[:, : likelihood.n_latent], curvature[:, : likelihood.n_latent])
    # An interval's probability comes from the tail probabilities, which have six digits.
    tolerance = {"rtol": 1e-5, "atol": 1e-5} if task == "counts" else {}
    assert_close(likelihood.compute_gradient_and_curvature(outputs, y), expected, **tolerance)


@pytest.mark.parametrize("task", ["regression", "counts"])
def test_regression_stores_its_exact_curvature(task):
    context = make_context(task)
    y = expand_to_members(context.split.rows.y.T)
    outputs = draw_normal(M, 4, y.shape[2])
    _, expected = context.likelihood.compute_gradient_and_curvature(outputs, y)
    assert_close(context.likelihood.compute_stored_curvature(outputs, y), expected)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_stores_geometric_mean_of_curvature_and_its_bound(n_classes):
    likelihood = Categorical.initialize(n_classes, N_MEMBERS, make_generator())
    calibration = 0.3 * draw_normal(*likelihood.calibration.shape)
    outputs = 3 * draw_normal(N_MEMBERS, n_classes, 20, seed=1)
    y = torch.zeros(N_MEMBERS, 1, 20, dtype=torch.long)
    inverse_temperature = calibration[:, :1].exp()
    p = (inverse_temperature * outputs + calibration[:, 1:]).softmax(1)
    # The curvature of Jaakkola and Jordan's bound, as the slope of the sigmoid's secant from 0.
    bound = (p - 0.5) / p.logit()
    expected = inverse_temperature**2 * (p * (1 - p) * bound).sqrt() * n_classes / (n_classes - 1)
    actual = likelihood.offset_calibration(calibration).compute_stored_curvature(outputs, y)
    assert_close(actual, expected)


def test_stored_curvature_of_balanced_binary_row_is_exact_eigenvalue():
    likelihood = Categorical.initialize(2, 1, make_generator())
    actual = likelihood.compute_stored_curvature(torch.zeros(1, 2, 1).double(), None)
    # The nonzero eigenvalue of diag(p) − p pᵀ at p = (½, ½).
    assert_close(actual.flatten(), to_tensor([0.5, 0.5]))


def test_robust_weight_turns_gaussian_gradient_into_student_t_gradient():
    df = 15.0
    likelihood = make_likelihood([make_transform()], robust_df=df)
    outputs = draw_normal(M, 2, 50)
    y = 10 * draw_normal(M, 1, 50, seed=1)
    location = outputs[:, :1].clone().requires_grad_()
    std = (0.3 + 0.7 * (0.7 * outputs[:, 1:]).exp()).sqrt()
    log_density = torch.distributions.StudentT(df, location, std).log_prob(y)
    (expected,) = torch.autograd.grad(log_density.sum(), location)
    gradient, _ = likelihood.compute_gradient_and_curvature(outputs, y)
    weight = likelihood.compute_robust_weight(outputs, y)
    # The weight is normalized to 1 at a residual of 0.
    assert_close(weight[:, None] * gradient, expected * df / (df + 1))


def test_robust_weight_includes_output_variance_and_takes_minimum_over_targets():
    likelihood = make_likelihood([make_transform()] * 2, is_heteroscedastic=False, robust_df=15.0)
    outputs = draw_normal(M, 2, 50)
    y = 10 * draw_normal(M, 2, 50, seed=1)
    output_variance = 9 * draw_normal(M, 2, 50, seed=2).square()
    expected = 15 / (15 + (y - outputs).square() / (1 + output_variance))
    assert_close(likelihood.compute_robust_weight(outputs, y, output_variance), expected.amin(1))


def test_robust_weight_of_censored_target_uses_distance_to_its_interval():
    likelihood = make_unit_noise(make_transform(low=0.0), n_members=1, robust_df=15.0)
    y = likelihood.encode(torch.zeros(3, 1).double()).T[None]
    weight = likelihood.compute_robust_weight(to_tensor([[[-50, 0, 15]]]), y)
    assert_close(weight, to_tensor([[1, 1, 1 / 16]]))


def test_robust_weight_excludes_rows_of_secondary_noise_component():
    likelihood = make_unit_noise(n_members=1, n_components=2, robust_df=15.0)
    is_secondary = to_tensor([0, 1]).view(2, 1, 1)
    likelihood = likelihood.offset_parameters(offset=6 * is_secondary, logit=-is_secondary)
    y = to_tensor([[[0, 3, 6]]])
    t = torch.distributions.StudentT(15.0)
    responsibility = (1 + t.log_prob(y[0]) - t.log_prob(y[0] - 6)).sigmoid()
    weight = likelihood.compute_robust_weight(torch.zeros_like(y), y)
    assert_close(weight, responsibility * 15 / (15 + y[0].square()))
    assert weight[0, 2] < 1e-3


def test_classification_rows_have_robust_weight_of_one():
    likelihood = Categorical.initialize(3, M, make_generator())
    y = torch.zeros(M, 1, 9, dtype=torch.long)
    weight = likelihood.compute_robust_weight(50 * draw_normal(M, 3, 9), y)
    assert weight.equal(torch.ones(M, 9).double())


def test_regression_latent_variance_grows_logarithmically_above_limit():
    variance = to_tensor([0, 2e-6, 2 * (math.e - 1), 2 * (math.exp(20) - 1)])
    factor = (variance / 3).sqrt().expand(N_MEMBERS, 1, 1, 3, -1)
    latent = Latent(draw_normal(N_MEMBERS, 1, 1, 4), factor)
    limited = make_unit_noise(variance_limit=2.0).limit_latent_variance(latent)
    expected = to_tensor([0, 2e-6, 2, 40]).expand(N_MEMBERS, 1, 1, -1)
    assert_close(limited.covariance_factor.square().sum(3), expected, rtol=1e-6, atol=0)
    assert limited.outputs.equal(latent.outputs)
    assert make_unit_noise().limit_latent_variance(latent) is latent


def test_logit_std_is_limited_to_logit_range_plus_margin():
    likelihood = Categorical.initialize(3, N_MEMBERS, make_generator())
    probes = likelihood.draw_probes(3, make_generator(1))[:, None, :, :, None]
    # The two rows have logit ranges of 0 and 6.
    logits = to_tensor([[1, 4], [1, 0], [1, -2]]).expand(N_MEMBERS, 1, -1, -1)
    std = to_tensor([[0, 7], [1, 9], [3, 1e6]])
    limited = likelihood.limit_latent_variance(Latent(logits, probes * std[:, None]))
    expected_std = to_tensor([[0, 7], [1, 8], [2, 8]])
    assert_close(limited.covariance_factor, probes * expected_std[:, None])
    assert limited.outputs.equal(logits)


@pytest.mark.parametrize(
    ("n_rows", "expected_variance", "expected_df"),
    [(math.inf, 1, 12), (60, 62 / 58, 10), (12, 1.4, 6), (2.5, 9, 4.875)],
)
def test_few_calibration_rows_widen_noise_and_lower_its_df(n_rows, expected_variance, expected_df):
    likelihood = make_unit_noise(min_df=2.5, n_effective_rows=n_rows)
    likelihood = likelihood.offset_parameters(tail=math.log(9.5))
    outputs = torch.zeros(N_MEMBERS, 1, 1).double()
    predictive = predict_from_outputs(likelihood, outputs)
    assert float(predictive.std().square()) == pytest.approx(expected_variance)
    assert float(predictive.base.components.standard.df[0]) == pytest.approx(expected_df)
    # Posteriors use the calibrated noise, without that factor.
    _, beta = likelihood.compute_gradient_and_curvature(outputs, outputs)
    assert_close(beta, torch.ones_like(beta))


@pytest.mark.parametrize(("n_rows", "expected"), [(math.inf, 1), (28, 0.8), (14, 0.5), (7, 0.2)])
def test_few_calibration_rows_shrink_logits(n_rows, expected):
    likelihood = Categorical.initialize(3, N_MEMBERS, make_generator())
    logits = 3 * draw_normal(N_MEMBERS, 3, 9)
    predictive = predict_from_outputs(replace(likelihood, n_effective_rows=n_rows), logits)
    assert_close(predictive.mean(), (expected * logits).softmax(1).mean(0))


def test_update_adds_row_weights_to_effective_row_count():
    likelihood = make_unit_noise(n_effective_rows=10.0).update_row_count(to_tensor([1, 2.5]))
    assert likelihood.n_effective_rows == 13.5


def test_noise_variance_stays_between_floor_and_ceiling_at_any_log_variance():
    center = torch.full((1, 1, 1), 1.5).double()
    likelihood = make_likelihood([make_transform()], 1, log_variance_center=center)
    # ``make_likelihood`` starts from a ceiling of 50.
    likelihood = likelihood.offset_parameters(ceiling=4 - 50)
    h = to_tensor([-1e30, -1e3, -5, 0, 5, 1e3, 1e30])
    outputs = torch.stack([torch.zeros_like(h), h + 1.5])[None]
    expected = 0.3 + 1 / (1 / (0.7 * (0.7 * h).exp()) + math.exp(-4))
    assert_close(expected[[0, -1]], to_tensor([0.3, 0.3 + math.exp(4)]))
    assert_close(predict_from_outputs(likelihood, outputs).std()[0].square(), expected)
    _, beta = likelihood.compute_gradient_and_curvature(outputs, torch.ones_like(outputs[:, :1]))
    assert_close(beta[0, 0], 1 / expected)


def test_scale_noise_variance_preserves_noise_mean():
    likelihood = make_likelihood([make_transform()], 3).offset_parameters(bias=0.3, tilt=-1.0)
    scaled = likelihood.scale_noise_variance(to_tensor(100).log())
    outputs = draw_normal(3, 2, 9)
    before = predict_from_outputs(likelihood, outputs).base.components
    after = predict_from_outputs(scaled, outputs).base.components
    assert_close(after.mean, before.mean)
    assert_close(after.variance, 100 * before.variance)


def test_scale_row_noise_equals_scaling_noise_variance_row_by_row():
    likelihood = make_likelihood([make_transform()] * 2, N_MEMBERS, robust_df=15.0, min_variance=0)
    likelihood = likelihood.offset_parameters(bias=0.3, tilt=-1.0)
    outputs = draw_normal(N_MEMBERS, 4, 5)
    y = draw_normal(N_MEMBERS, 2, 5, seed=1)
    log_factor = 2 * draw_normal(2, 5, seed=2)

    def evaluate_likelihood(scaled):
        components = predict_from_outputs(scaled, outputs).base.components
        return [
            components.mean,
            components.variance,
            scaled.log_density(outputs, y),
            scaled.compute_robust_weight(outputs, y),
            *scaled.compute_gradient_and_curvature(outputs, y),
        ]

    results = evaluate_likelihood(likelihood.scale_row_noise(log_factor))
    for row in range(5):
        row_results = evaluate_likelihood(likelihood.scale_noise_variance(log_factor[:, row, None]))
        for actual, expected in zip(results, row_results, strict=True):
            assert_close(actual[..., row], expected[..., row])


def test_preimage_of_target_on_knot_is_point():
    latents = draw_normal(9).sort().values
    values = draw_normal(9, seed=1).sort().values
    transform = make_transform(latents.tolist(), values.tolist())
    assert torch.equal(*transform.compute_preimage(values))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    values=st.lists(
        st.sampled_from([0, 0, 1, 2, 3, -1, 0.5, 0.37, 2.91, 40, 1e6]), min_size=1, max_size=9
    ),
    repeats=st.lists(st.sampled_from([1, 1, 2, 5, 40]), min_size=9, max_size=9),
    offset=st.sampled_from([0, 0, -5, 1e9]),
    strength=st.sampled_from([0, 0.5, 1]),
)
def test_any_targets_round_trip_through_their_preimages(values, repeats, offset, strength):
    targets = offset + np.repeat(values, repeats[: len(values)]).astype(float)
    fit = NormalScores.fit(targets, np.ones(len(targets)), infer_support(targets, None, None))
    transform = fit.create_transform(strength, CPU)
    y = torch.tensor(targets)
    assert (transform.latents.diff() > 0).all()
    lower, upper = transform.compute_preimage(y)
    assert (lower <= upper).all()
    assert_close(transform((lower + upper) / 2), y, rtol=1e-9, atol=1e-6)
    assert transform.log_jacobian(y).isfinite().all()
