"""Every choice made on held-out rows or prequential errors, on problems with a known answer."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from skinrbdl._core.calibration.noise_tracking import NoiseTracker, PrequentialErrors
from skinrbdl._core.calibration.precision import (
    choose_precision,
    choose_prior_precision,
    make_precision_grid,
)
from skinrbdl._core.calibration.scorer import ValidationScorer
from skinrbdl._core.calibration.warp import choose_warps
from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.likelihoods.normal_scores import NormalScores
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._core.tasks.classification import Classification, PretrainedClassification
from skinrbdl._core.tasks.regression import Regression
from skinrbdl._core.training.split import Rows
from skinrbdl._preprocessing.support import infer_support

from .dense import (
    N_MEMBERS,
    draw_normal,
    make_equal_weights,
    make_fold_split,
    make_generator,
    make_likelihood,
    make_scorer,
    make_transform,
    make_unit_noise,
    to_tensor,
)

N_ROWS = 4000
# Each row's true latent output.
F = draw_normal(N_ROWS, seed=1)
# It is also the only feature, so ``held_out.X.mT`` gives the outputs of an exact network.
X = F[:, None]
NOISE = draw_normal(N_ROWS)
PRECISION_GRID = make_precision_grid(100)


def test_score_is_weighted_mean_log_density_under_fold_mixtures():
    scorer = make_scorer(make_unit_noise(), X, F + NOISE, 1 + torch.arange(N_ROWS).double() % 3)
    outputs = scorer.held_out.X.mT + draw_normal(N_MEMBERS, 1, 1)
    densities = torch.distributions.Normal(outputs, 1).log_prob(scorer.held_out.y).exp()
    log_densities = densities.view(5, 2, -1).mean(1).log()
    weight = scorer.held_out.weight[::2]
    expected = (log_densities * weight).sum() / weight.sum()
    assert_close(scorer.score(Latent(outputs[:, None])), expected, rtol=0, atol=1e-5)


def calibrate_noise(y, transform=None, weight=None):
    """Return the calibrated predictive at f = 0."""
    task = Regression([None], [None], is_heteroscedastic=False, is_gaussian=False, is_flexible=True)
    likelihood = make_unit_noise(transform, min_df=2.5, max_skew=0.9).offset_parameters(tail=1.5)
    scorer = make_scorer(likelihood, X, y, weight)
    scorer = task.calibrate_outputs(scorer, scorer.held_out.X.mT, make_generator())
    latent = Latent(torch.zeros(N_MEMBERS, 1, 1, 1).double())
    return build_predictive(latent, scorer.likelihood, scorer.member_weights)


@pytest.mark.parametrize("std", [1e-3, 0.3, 3.0])
def test_calibration_recovers_noise_std(std):
    predictive = calibrate_noise(F + std * NOISE)
    assert float(predictive.std()) == pytest.approx(std, rel=0.06)
    assert predictive.base.noise_weights.shape[2] == 1


@pytest.mark.parametrize("support", [{"low": 1.0}, {"step": 1.0}], ids=["censored", "discrete"])
def test_calibration_recovers_noise_std_from_intervals(support):
    transform = make_transform(**support)
    predictive = calibrate_noise(transform(F + 0.3 * NOISE), transform)
    assert float(predictive.base.std) == pytest.approx(0.3, rel=0.12)


def test_calibration_uses_row_weights():
    is_noisy = torch.arange(N_ROWS) % 2 == 0
    y = F + torch.where(is_noisy, 1.0, 0.2) * NOISE
    predictive = calibrate_noise(y, weight=torch.where(is_noisy, 1e-4, 1.0).double())
    assert float(predictive.std()) == pytest.approx(0.2, rel=0.1)


def test_calibration_recovers_two_modes_and_their_weights():
    is_upper_mode = torch.arange(N_ROWS) % 4 == 0
    predictive = calibrate_noise(F + 3 * is_upper_mode + 0.2 * NOISE)
    for threshold in (1, 2):
        assert float(predictive.cdf(to_tensor([[threshold]]))) == pytest.approx(0.75, abs=0.02)


def make_logistic_problem():
    """Return the true held-out logits of two classes, and their uncalibrated scorer."""
    labels = (make_generator(2).draw_uniform(N_ROWS) < F.tanh()).long()
    scorer = make_scorer(Categorical.initialize(2, N_MEMBERS, make_generator()), X, labels)
    f = scorer.held_out.X.mT
    return torch.cat([-f, f], 1), scorer


def test_calibration_recovers_temperature_unless_network_is_pretrained():
    logits, scorer = make_logistic_problem()
    trained, pretrained = (
        task.calibrate_outputs(scorer, 3 * logits, make_generator()).likelihood.calibration
        for task in (Classification(2), PretrainedClassification(2))
    )
    assert float(trained[:, 0].exp().mean()) == pytest.approx(1 / 3, rel=0.1)
    assert (pretrained == 0).all()


def test_calibration_assigns_weight_to_better_configuration():
    logits, scorer = make_logistic_problem()
    logits[1::2] = 3 * draw_normal(*logits[1::2].shape, seed=5)
    weights = Classification(2).calibrate_outputs(scorer, logits, make_generator()).member_weights
    assert weights[::2].sum() > 0.9


def select_precision(error_variance, compute_latent_variance):
    """Choose from the grid, for a likelihood whose own noise variance is 1."""
    scorer = make_scorer(make_unit_noise(), X, F + error_variance**0.5 * NOISE)
    outputs = scorer.held_out.X.mT[:, None]

    def score_precision(precision):
        std = torch.full_like(outputs, compute_latent_variance(precision) ** 0.5)
        return scorer.score(Latent(outputs, std[:, :, :, None]))

    return choose_precision(score_precision, PRECISION_GRID, scorer.n_rows)


def test_precision_is_lowest_within_score_tolerance():
    # A variance that is too large by a fraction s costs about s² / 4 nats.
    tied = [value for value in PRECISION_GRID if (5 / value) ** 2 / 4 < 0.15 / N_ROWS**0.5]
    assert select_precision(1, lambda precision: 5 / precision) == min(tied)


def test_precision_supplies_variance_that_noise_lacks():
    assert select_precision(11, lambda precision: 10 / precision) == 1


def test_precision_is_lowest_if_all_scores_are_equal():
    assert select_precision(1, lambda _: 0) == PRECISION_GRID[0]


def test_precision_with_nan_score_is_never_chosen():
    assert select_precision(1, lambda precision: np.nan if precision < 100 else 0) == 100


@pytest.mark.parametrize(
    ("n_members", "is_pretrained", "expected"),
    [(1, False, 0.75), (1, True, 0.01), (2, False, 0.01)],
)
def test_only_single_trained_member_trades_noise_for_posterior_variance(
    n_members, is_pretrained, expected
):
    likelihood = make_unit_noise(n_members=n_members)
    rows = Rows(X, likelihood.encode((F + NOISE)[:, None]), torch.ones(N_ROWS).double())
    split = make_fold_split(rows, n_members, n_configs=1)
    scorer = ValidationScorer.from_split(split, split.held_out, likelihood)
    outputs = scorer.held_out.X.mT[:, None]

    def get_latent(precision):
        return Latent(outputs, torch.full_like(outputs, precision**-0.5)[:, :, :, None])

    # The errors have a variance of 1, which a noise of 0.25 and a posterior of 0.75 also explain.
    grid = [1 / 10, 1 / 0.75, 1 / 0.01]
    assert choose_prior_precision(scorer, get_latent, grid, is_pretrained) == 1 / expected


def choose_transform(y):
    weight = torch.ones(len(y)).double()
    fit = NormalScores.fit(y.numpy(), weight.numpy(), infer_support(y.numpy(), None, None))
    return choose_warps([fit], Rows(X, y[:, None], weight), make_generator())[0].transform


def test_warp_of_log_normal_target_approximates_logarithm():
    y = (F + NOISE).exp()
    assert np.corrcoef(choose_transform(y).inverse(y), y.log())[0, 1] > 0.98


@pytest.mark.parametrize(
    "mean", [F, (2 * F).tanh(), F.exp() - 1], ids=["normal", "bimodal", "skewed"]
)
def test_precise_target_is_not_warped_for_any_marginal_distribution(mean):
    assert choose_transform(mean + 0.02 * NOISE).is_affine


def track_log_variance(errors, batch_size=10):
    """Return each target's log noise variance after each batch of ``errors``, (T, n).

    The fit has estimated a noise variance of 1 from 500 rows.
    """
    n_targets = len(errors)
    likelihood = make_likelihood(
        [make_transform()] * n_targets, N_MEMBERS, is_heteroscedastic=False, n_effective_rows=500
    )
    tracker = NoiseTracker.from_likelihood(likelihood)
    changes = []
    for batch in errors.split(batch_size, 1):
        latent = Latent(batch.new_zeros(N_MEMBERS, 1, *batch.shape))
        mixture = build_predictive(latent, likelihood, make_equal_weights(N_MEMBERS)).base
        counts = torch.ones_like(batch[0])
        tracker, change = tracker.condition_on_errors(
            PrequentialErrors(mixture, batch[None], counts)
        )
        likelihood = likelihood.scale_noise_variance(change)
        changes.append(change)
    return torch.cat(changes, 1).cumsum(1)


def test_tracker_follows_noise_increase_of_one_target_after_change_point():
    errors = draw_normal(2, 400)
    errors[0, 200:] *= 3
    changed, unchanged = track_log_variance(errors)
    assert not changed[:20].any()
    # Twenty rows after the change point, where an average of all rows would give 0.2.
    assert float(changed[21]) == pytest.approx(math.log(9), abs=0.6)
    assert float(changed[-1]) == pytest.approx(math.log(9), abs=0.3)
    assert not unchanged.any()


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("outlier", [10, 1e6])
def test_tracker_ignores_single_outlier(outlier, batch_size):
    errors = draw_normal(1, 40)
    errors[0, 25] = outlier
    assert not track_log_variance(errors, batch_size).any()


def test_tracker_follows_noise_decrease_only_as_average_of_all_rows():
    errors = 0.3 * draw_normal(1, 2000)
    (log_variance,) = track_log_variance(errors, batch_size=50)
    assert log_variance[0] == 0
    expected = math.log((500 + 2000 * 0.3**2) / 2500)
    assert float(log_variance[-1]) == pytest.approx(expected, abs=0.25)
