"""The predictive distribution matches the noise, and its variance grows away from the data."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import is_classifier

from skinrbdl import INRFlowRegressor, INRLaplaceClassifier, INRLaplaceRegressor, INRSWAGRegressor

from .datasets import LAPLACE_AND_SFR_REGRESSORS, compute_mean_width, compute_student_width
from .helpers import SFR, compute_nll, make_small_estimator, make_table, make_three_clusters


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("parameters", [{}, {"n_members": 1}], ids=["default", "single_member"])
@pytest.mark.parametrize("regressor_class", LAPLACE_AND_SFR_REGRESSORS)
def test_std_grows_between_and_beyond_three_clusters(regressor_class, parameters, seed):
    X, y = make_three_clusters(seed)
    model = regressor_class(random_state=seed, **parameters).fit(X, y)
    training_std = model.predict_std(X).mean()
    assert training_std == pytest.approx(0.1, rel=0.3)
    assert model.predict_std([[-2], [2]]).min() > 2 * training_std
    assert model.predict_std([[-7], [7]]).min() > 4 * training_std


@cache
def fit_point_estimate(estimator_class):
    model = estimator_class(n_members=1, prior_precision=1e20, random_state=0)
    return model.fit(*make_table(estimator_class, 300))


def test_single_member_posterior_adds_variance_without_raising_nll(estimator_class):
    model = estimator_class(n_members=1, random_state=0).fit(*make_table(estimator_class, 300))
    X_test, y_test = make_table(estimator_class, 1000, seed=1)
    uncertainty = model.predict_uncertainty(X_test)
    assert uncertainty.epistemic.mean() > 1e-3 * uncertainty.total.mean()

    # With zero posterior covariance, the three INR methods give the same model.
    laplace_class = INRLaplaceClassifier if is_classifier(model) else INRLaplaceRegressor
    baseline = fit_point_estimate(estimator_class if estimator_class in SFR else laplace_class)
    assert compute_nll(model, X_test, y_test) < compute_nll(baseline, X_test, y_test) + 0.05


def make_linear_regression(sample_noise, n_rows, seed):
    """Return X, shape (n_rows, 1), and ``y = x + sample_noise(rng, x)``."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 1))
    return X, X[:, 0] + sample_noise(rng, X[:, 0])


def test_std_matches_heteroscedastic_noise():
    X, y = make_linear_regression(lambda rng, x: rng.normal(0, 0.3 + 0.25 * x), 1500, 0)
    std = INRLaplaceRegressor(random_state=0).fit(X, y).predict_std([[-0.8], [0], [0.8]])
    assert_allclose(std, [0.1, 0.3, 0.5], rtol=0.25)


@pytest.mark.parametrize(
    "sample_noise",
    [
        lambda rng, x: 0.1 * rng.standard_t(2.5, len(x)),
        lambda rng, x: 0.2 * rng.exponential(size=len(x)),
    ],
    ids=["heavy_tailed", "skewed"],
)
def test_nll_on_non_gaussian_noise_is_below_best_gaussian(sample_noise):
    model = INRLaplaceRegressor(random_state=0).fit(*make_linear_regression(sample_noise, 800, 0))
    X, y = make_linear_regression(sample_noise, 3000, 1)
    residuals = y - X[:, 0]
    gaussian_nll = -norm.logpdf(residuals, residuals.mean(), residuals.std()).mean()
    assert compute_nll(model, X, y) < gaussian_nll - 0.1


def test_interval_width_matches_gaussian_noise():
    X, y = make_linear_regression(lambda rng, x: rng.normal(0, 0.2, len(x)), 1500, 0)
    model = INRLaplaceRegressor(random_state=0).fit(X, y)
    true_width = 2 * 0.2 * norm.ppf(0.99)
    assert compute_mean_width(model, X[:200], 0.98) == pytest.approx(true_width, rel=0.1)


@pytest.mark.parametrize(
    ("regressor_class", "n_rows"),
    [
        *product(LAPLACE_AND_SFR_REGRESSORS, [3, 8, 15, 30]),
        (INRSWAGRegressor, 8),
        (INRFlowRegressor, 8),
    ],
)
def test_intervals_are_calibrated_on_few_rows(regressor_class, n_rows):
    X_test, y_test = make_table(regressor_class, 300, seed=9)
    coverages = []
    widths = []
    marginal_widths = []
    for seed in range(3):
        X, y = make_table(regressor_class, n_rows, seed)
        model = make_small_estimator(regressor_class, n_members=10).fit(X, y)
        mean, std = model.predict(X_test, return_std=True)
        coverages.append(np.mean(np.abs(y_test - mean) < 2 * std))
        widths.append(compute_mean_width(model, X_test))
        marginal_widths.append(compute_student_width(y))
    assert np.mean(coverages) > 0.75
    # An exact interval from so few rows often covers every test row, so the upper bound is on the
    # width. The factor allows for the uncertainty about how y depends on X.
    assert np.mean(widths) < 1.5 * np.mean(marginal_widths)


def test_binned_members_get_more_weight_on_piecewise_constant_target():
    rng = np.random.default_rng(0)
    X_piecewise = rng.uniform(size=(600, 2))
    X_smooth = rng.normal(size=(300, 8))
    y_piecewise = (np.floor(8 * X_piecewise) % 2).sum(1) + 0.2 * rng.normal(size=600)
    y_smooth = X_smooth.sum(1) ** 2 + rng.normal(size=300)
    piecewise_model = INRLaplaceRegressor(random_state=0).fit(X_piecewise, y_piecewise)
    smooth_model = INRLaplaceRegressor(random_state=0).fit(X_smooth, y_smooth)
    # The members at odd indices use the binned encoding.
    smooth_binned_weight = smooth_model.member_weights_[1::2].sum()
    assert smooth_binned_weight < 0.4
    assert piecewise_model.member_weights_[1::2].sum() > smooth_binned_weight + 0.15


def test_function_samples_extrapolate_independently_per_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X.sum(1) + 0.1 * rng.normal(size=400)
    model = make_small_estimator(INRLaplaceRegressor).fit(X, y)
    samples = model.sample_y([[12, 0], [12.5, 0], [0, 12]], 2000, noise=False)
    correlation = np.corrcoef(samples)
    assert correlation[0, 1] > 0.9
    assert abs(correlation[0, 2]) < 0.5
