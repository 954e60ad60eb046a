"""The posteriors: prior precision, small samples, extrapolation and function samples."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import lognorm
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from torch import nn

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRClassifier, SFRRegressor

from .datasets import (
    LAPLACE_AND_SFR_REGRESSORS,
    SHORT_MAX_ITER,
    compute_mean_width,
    compute_student_width,
    fit_cached_estimator,
)
from .helpers import (
    assert_same_predictions,
    compute_coverage,
    make_small_estimator,
    make_table,
    make_three_clusters,
)


def test_prior_precision_changes_epistemic_uncertainty_but_not_score(estimator_class):
    X, y = make_table(estimator_class, 300, seed=1)
    auto = fit_cached_estimator(estimator_class, 300)
    wide = fit_cached_estimator(estimator_class, 300, prior_precision=1e-4)
    narrow = fit_cached_estimator(estimator_class, 300, prior_precision=1e6)
    for model in (wide, narrow):
        assert model.score(X, y) > auto.score(X, y) - 0.1
    wide_epistemic = wide.predict_uncertainty(X).epistemic
    narrow_epistemic = narrow.predict_uncertainty(X).epistemic
    assert wide_epistemic.mean() > 1.2 * narrow_epistemic.mean()


@pytest.mark.parametrize("prior_precision", ["auto", 1e-4])
def test_wide_prior_preserves_mean_of_target_with_structural_zeros(prior_precision):
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, (2000, 6))
    median = (X[:, 0] > -0.5) * np.exp(0.3 * np.tanh(X[:, 1]))
    y = median * np.exp(0.7 * rng.normal(size=2000))
    model = INRLaplaceRegressor(prior_precision=prior_precision, random_state=0)
    model.fit(X[:800], y[:800])
    assert model.predict(X[800:]).sum() == pytest.approx(y[800:].sum(), rel=0.15)
    assert model.score(X[800:], y[800:]) > 0.15
    assert compute_coverage(model, X[800:], y[800:]) > 0.87
    # An interval of any width covers the structural zeros, so the upper bound is on the width.
    # From 550 nonzero rows, the 95% quantile has a standard error of 5%.
    true_width = median[800:].mean() * np.ptp(lognorm.interval(0.9, 0.7))
    assert compute_mean_width(model, X[800:]) < 1.3 * true_width


def test_refit_with_fitted_prior_precision_reproduces_model(estimator_class):
    X, y = make_table(estimator_class)
    model = fit_cached_estimator(estimator_class, len(X), max_iter=SHORT_MAX_ITER)
    refitted = clone(model).set_params(prior_precision=model.prior_precision_).fit(X, y)
    assert_same_predictions(refitted, model, 2 * X, tolerance=1e-6)


def test_large_sample_weights_preserve_score(estimator_class):
    X, y = make_table(estimator_class, 300)
    unweighted = fit_cached_estimator(estimator_class, len(X))
    weighted = make_small_estimator(estimator_class).fit(X, y, sample_weight=1e9)
    X_test, y_test = make_table(estimator_class, 300, seed=1)
    assert weighted.score(X_test, y_test) > unweighted.score(X_test, y_test) - 0.05


def test_single_member_std_grows_between_clusters_of_linear_target(regressor_class):
    X, _ = make_three_clusters(0)
    y = 0.5 * X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=len(X))
    model = regressor_class(n_members=1, random_state=0).fit(X, y)
    assert model.predict_std([[-2], [2]]).min() > 2 * model.predict_std(X).mean()


def test_partial_fit_reduces_std_only_in_newly_observed_interval():
    model = make_small_estimator(SFRRegressor).fit(*make_three_clusters(0))
    assert model.predict_std([[2]])[0] > 0.15
    X_update = np.linspace(1, 3, 60)[:, None]
    model.partial_fit(X_update, np.sin(X_update[:, 0]))
    unobserved_std, observed_std = model.predict_std([[-2], [2]])
    assert observed_std < 0.15 < unobserved_std


def evaluate_pure_noise_intervals(regressor_class, n_rows):
    """Return the mean coverage over 12 seeds, and the mean width relative to the exact width."""
    coverages = []
    widths = []
    exact_widths = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows + 300, 4))
        y = rng.normal(size=n_rows + 300)
        model = make_small_estimator(regressor_class, n_members=10).fit(X[:n_rows], y[:n_rows])
        low, high = model.predict_interval(X[n_rows:]).T
        coverages.append(np.mean((low <= y[n_rows:]) & (y[n_rows:] <= high)))
        widths.append(np.mean(high - low))
        exact_widths.append(compute_student_width(y[:n_rows]))
    return np.mean(coverages), np.mean(widths) / np.mean(exact_widths)


@pytest.mark.slow
@pytest.mark.parametrize("regressor_class", LAPLACE_AND_SFR_REGRESSORS)
@pytest.mark.parametrize("n_rows", [3, 4, 9, 14])
def test_intervals_are_calibrated_on_few_rows_of_pure_noise(regressor_class, n_rows):
    coverage, relative_width = evaluate_pure_noise_intervals(regressor_class, n_rows)
    assert coverage > 0.83
    # An exact interval from so few rows often covers every test row, so the upper bound is on the
    # width. The factor allows for the uncertainty about whether y depends on X.
    # On 4 rows, the fewest that are split into folds, the width is about 1.7 times the exact one.
    assert relative_width < (2 if n_rows == 4 else 1.5)


def test_std_is_small_on_nine_noiseless_rows(regressor_class):
    X = np.linspace(0, 1, 9)[:, None]
    y = 2 - X[:, 0] + 0.3 * np.cos(7 * X[:, 0])
    assert regressor_class(random_state=0).fit(X, y).predict_std(X).mean() < 0.5 * y.std()


@pytest.mark.parametrize("n_rows", [6, 14])
def test_log_loss_on_few_rows_of_pure_noise_is_below_logistic_regression(n_rows):
    losses = []
    baseline_losses = []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(n_rows + 200, 4))
        y = np.arange(len(X)) % 2
        model = INRLaplaceClassifier(random_state=0).fit(X[:n_rows], y[:n_rows])
        baseline = LogisticRegression().fit(X[:n_rows], y[:n_rows])
        losses.append(log_loss(y[n_rows:], model.predict_proba(X[n_rows:])))
        baseline_losses.append(log_loss(y[n_rows:], baseline.predict_proba(X[n_rows:])))
    assert np.mean(losses) < np.mean(baseline_losses)


@pytest.mark.parametrize("classifier_class", [INRLaplaceClassifier, SFRClassifier])
def test_balanced_class_weight_recalls_minority_class(classifier_class):
    y = np.arange(4000) % 32 == 0
    recalls = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(4000, 8)) + 0.7 * np.outer(y, np.arange(8) < 5)
        model = make_small_estimator(classifier_class, class_weight="balanced")
        model.fit(X[:800], y[:800])
        recalls.append(model.predict(X[800:][y[800:]]).mean())
    assert np.mean(recalls) > 0.6


def test_classifier_confidence_is_low_far_from_training_data(classifier_class):
    X, y = make_moons(300, noise=0.15, random_state=0)
    model = make_small_estimator(classifier_class).fit(X, y)
    angles = np.linspace(0, 2 * np.pi, 200)
    assert model.predict_proba(1000 * np.c_[np.cos(angles), np.sin(angles)]).max() < 0.9
    assert np.median(model.predict_proba(X).max(1)) > 0.95


@pytest.mark.parametrize("n_members", [1, 4])
def test_function_samples_depend_on_seed_but_not_on_batch(regressor_class, n_members):
    X, y = make_table(regressor_class, 100)
    model = make_small_estimator(regressor_class, n_members=n_members, max_iter=SHORT_MAX_ITER)
    model.fit(X, np.exp(y))
    X_query = np.r_[2 * X[:20], [[np.nan, 0, 0]]]
    samples = model.sample_y(X_query, 50, noise=False)
    for indices in ([3], [20, 7, 3]):
        subset_samples = model.sample_y(X_query[indices], 50, noise=False)
        assert_allclose(subset_samples, samples[indices], rtol=1e-4)
    tiled_samples = model.sample_y(np.tile(X_query, (150, 1)), 50, noise=False)
    assert_allclose(tiled_samples[-21:], samples, rtol=1e-4)
    assert not np.allclose(model.sample_y(X_query, 50, random_state=1, noise=False), samples)


def test_samples_are_correlated_function_plus_independent_noise(regressor_class):
    model = fit_cached_estimator(regressor_class, 100, noise_distribution="gaussian", max_iter=50)
    X_pair = np.array([[2.0, 2, 2], [2.001, 2, 2]])
    uncertainty = model.predict_uncertainty(X_pair)
    function_samples = model.sample_y(X_pair, 20_000, noise=False)
    noise_samples = model.sample_y(X_pair, 20_000, noise=True) - function_samples
    std = np.sqrt(uncertainty.total[0])
    assert_allclose(function_samples.mean(1), model.predict(X_pair), atol=0.03 * std)
    assert_allclose(np.cov(function_samples), uncertainty.epistemic[0], rtol=0.06)
    assert_allclose(np.cov(noise_samples) / uncertainty.aleatoric, np.eye(2), atol=0.06)


def test_sfr_function_samples_of_module_decorrelate_with_distance():
    torch.manual_seed(0)
    X, y = make_table(SFRRegressor, 60)
    module = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    model = make_small_estimator(SFRRegressor, module=module, n_members=1, max_iter=50).fit(X, y)
    samples = model.sample_y([[3, 3, 3], [3.01, 3, 3], [-3, 3, -3]], 999, noise=False)
    correlation = np.corrcoef(samples)
    assert correlation[0, 1] > 0.99
    assert abs(correlation[0, 2]) < 0.8


@pytest.mark.parametrize("sign", [1, -1])
def test_interval_for_sum_of_correlated_targets_is_calibrated(sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    noise = rng.normal(size=(1500, 2))
    Y = X[:, :2] + noise[:, :1] * [1, sign] + 0.5 * noise[:, 1:] * [0, 1]
    model = make_small_estimator(INRLaplaceRegressor).fit(X[:500], Y[:500])
    samples = model.sample_y(X[500:], 300)
    low, high = np.quantile(samples.sum(1), [0.05, 0.95], axis=1)
    target_sum = Y[500:].sum(1)
    assert 0.85 < np.mean((low <= target_sum) & (target_sum <= high)) < 0.97
    assert_allclose(samples.std(2).mean(0), model.predict_std(X[500:]).mean(0), rtol=0.05)
    assert_array_equal(model.sample_y(X[:3], 4), model.sample_y(X[:3], 4))
