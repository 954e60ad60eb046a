"""``build_predictive``: how posterior, term and ensemble variance combine."""

import math
from dataclasses import replace

import pytest
import torch
from scipy import stats
from torch.testing import assert_close

from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.latent import Latent, make_diagonal_factor
from skinrbdl._core.likelihoods.predictive import build_predictive, compute_ensemble_inflation

from .dense import (
    N_MEMBERS,
    draw_normal,
    make_equal_weights,
    make_generator,
    make_likelihood,
    make_transform,
    make_unit_noise,
    to_tensor,
)


@pytest.mark.parametrize("variance_limit", [math.inf, 1.0])
def test_regression_variance_is_noise_plus_limited_sum_of_latent_variances(variance_limit):
    n_rows = 20
    inflation = compute_ensemble_inflation(N_MEMBERS)
    likelihood = make_likelihood(
        [make_transform()] * 2,
        N_MEMBERS,
        ensemble_inflation=inflation,
        variance_limit=variance_limit,
    )
    weights = draw_normal(N_MEMBERS).softmax(0)
    means = draw_normal(N_MEMBERS, 2, n_rows, seed=1) * torch.linspace(0, 4, n_rows)
    log_variances = draw_normal(N_MEMBERS, 2, n_rows, seed=2)
    factor = draw_normal(N_MEMBERS, 1, 2, 4, n_rows, seed=3)
    # One variance for each shape that a term may return.
    shapes = [(1, n_rows), (2, n_rows), (N_MEMBERS, 2, n_rows)]
    term_variances = [draw_normal(*shape, seed=4).square() for shape in shapes]
    latent = Latent(torch.cat([means, log_variances], 1)[:, None], factor)
    predictive = build_predictive(latent, likelihood, weights, term_variances)

    def compute_member_average(values):
        return torch.einsum("m,mtn->tn", weights, values)

    noise = 0.3 + 0.7 * (0.7 * log_variances).exp()
    spread = compute_member_average(means.square()) - compute_member_average(means).square()
    excess_spread = (spread - compute_member_average(noise)).relu()
    assert 0 < excess_spread.count_nonzero() < excess_spread.numel()
    expected = factor[:, 0].square().sum(2) + sum(term_variances) + inflation * excess_spread
    if variance_limit < math.inf:
        expected = variance_limit * (1 + expected / variance_limit).log()
    assert_close(predictive.base.epistemic[:, 0, 0], expected)
    assert_close(predictive.std().square(), compute_member_average(expected + noise) + spread)


def compute_log_odds_variance(predictive):
    """Return each member's variance of the first two classes' log odds, (M, n)."""
    log_probabilities = predictive.log_probabilities
    return (log_probabilities[:, :, 0] - log_probabilities[:, :, 1]).var(1, correction=0)


def predict_classes(posterior_variance, term_variances, seed=0):
    """Return the predictive of a row whose three logits have a range of 3, so a std limit of 5."""
    random = make_generator(seed)
    likelihood = Categorical.initialize(3, N_MEMBERS, random)
    logits = to_tensor([2, 0, -1]).view(3, 1).expand(N_MEMBERS, 1, -1, -1)
    ones = torch.ones_like(logits[:, 0])
    factor = make_diagonal_factor(posterior_variance * ones, likelihood.draw_probes(3, random))
    variances = [variance * ones for variance in term_variances]
    weights = make_equal_weights(N_MEMBERS)
    return build_predictive(Latent(logits, factor), likelihood, weights, variances)


@pytest.mark.parametrize(
    ("posterior_variance", "term_variances", "expected"),
    [(1, [0.5, 1.5], 3), (20, [20] * 9, 25)],
    ids=["below limit", "only the sum above limit"],
)
def test_logit_variance_is_limited_sum_of_latent_variances(
    posterior_variance, term_variances, expected
):
    # A member has four probes, so only the average over many fits equals the variance.
    predictives = [predict_classes(posterior_variance, term_variances, seed) for seed in range(100)]
    variances = torch.stack(list(map(compute_log_odds_variance, predictives)))
    assert float(variances.mean()) == pytest.approx(2 * expected, rel=0.06)


@pytest.mark.parametrize("n_members", [5, 10, 40])
def test_ensemble_inflation_gives_variance_of_student_t_prediction(n_members):
    # In units of the members' variance with ddof=0, which their plain mixture has.
    scale = math.sqrt((n_members + 1) / (n_members - 1))
    expected = stats.t.var(n_members - 1, scale=scale)
    assert 1 + compute_ensemble_inflation(n_members) == pytest.approx(expected)


def test_ensemble_inflation_is_constant_below_five_members():
    assert {compute_ensemble_inflation(n_members) for n_members in (1, 2, 3, 4, 5)} == {2}


def build_plain_and_inflated(outputs):
    """Return the predictives of three members' ``outputs`` without and with ensemble inflation."""
    plain = make_unit_noise(n_members=3)
    inflated = replace(plain, ensemble_inflation=2.5)
    weights = to_tensor([0.5, 0.3, 0.2])
    return [build_predictive(Latent(outputs), option, weights) for option in (plain, inflated)]


def test_inflation_preserves_mean_and_aleatoric_variance():
    plain, inflated = build_plain_and_inflated(5 * draw_normal(3, 2, 1, 9))
    assert_close(inflated.mean(), plain.mean())
    assert_close(inflated.split_uncertainty()[0], plain.split_uncertainty()[0])


def test_inflation_gives_density_between_distant_members():
    plain, inflated = build_plain_and_inflated(to_tensor([-20, 0, 20]).view(3, 1, 1, 1))
    at_member = to_tensor([[0]])
    between_members = to_tensor([[10]])
    assert plain.log_density(between_members) < plain.log_density(at_member) - 20
    assert inflated.log_density(between_members) > inflated.log_density(at_member) - 1


def test_inflation_ignores_spread_below_noise_variance():
    plain, inflated = build_plain_and_inflated(0.1 * draw_normal(3, 1, 1, 9))
    assert_close(inflated.std(), plain.std())


def test_inflation_ignores_spread_between_samples_of_one_member():
    draws = 5 * draw_normal(3, 4, 1, 9)
    plain, inflated = build_plain_and_inflated(torch.cat([draws, -draws], 1))
    assert_close(inflated.std(), plain.std())


def test_inflation_of_one_fold_uses_only_its_members():
    outputs = 5 * draw_normal(4, 1, 2, 9)
    by_fold = build_predictive(
        Latent(outputs),
        make_likelihood([make_transform()], 4, ensemble_inflation=2.5),
        make_equal_weights(4),
        fold_members=torch.arange(4).view(2, 2),
    )
    last_fold = build_predictive(
        Latent(outputs[2:]),
        make_likelihood([make_transform()], 2, ensemble_inflation=2.5),
        make_equal_weights(2),
    )
    assert_close(by_fold.base.components.variance[2:], last_fold.base.components.variance)
