"""The prediction methods of all eight estimators describe one distribution, on every device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.stats import entropy, norm
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from skinrbdl import INRLaplaceRegressor
from skinrbdl.metrics import interval_coverage

from .datasets import SHORT_MAX_ITER, TABLE_NOISE_STD, fit_cached_estimator
from .helpers import (
    assert_same_predictions,
    compute_nll,
    make_small_estimator,
    make_table,
    stack_predictions,
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)], scope="module")
def device_parameters(request):
    # A training step is 100 times slower on the simulated device.
    return {"device": "cuda", "max_iter": 70} if request.param == "cuda" else {}


@pytest.fixture(scope="module")
def model(estimator_class, device_parameters):
    return fit_cached_estimator(estimator_class, 300, **device_parameters)


@pytest.fixture(scope="module")
def regressor(regressor_class, device_parameters):
    X, y = make_table(regressor_class, 400)
    y_skewed = y + 0.4 * np.random.default_rng(1).exponential(size=len(y))
    return make_small_estimator(regressor_class, **device_parameters).fit(X, 50 + 10 * y_skewed)


@pytest.fixture(scope="module")
def classifier(classifier_class, device_parameters):
    return fit_cached_estimator(classifier_class, 300, **device_parameters)


@pytest.fixture
def X_query():
    return np.random.default_rng(2).normal(size=(40, 3))


def test_held_out_score_and_nll(model):
    X, y = make_table(type(model), 1000, seed=1)
    assert model.score(X, y) > 0.8
    assert compute_nll(model, X, y) < 0.45


def test_prediction_is_independent_of_batch(model, X_query):
    expected = stack_predictions(model, X_query)
    row_by_row = np.concatenate([stack_predictions(model, row[None]) for row in X_query], axis=1)
    assert_allclose(row_by_row, expected, rtol=1e-5, atol=1e-9)
    reversed_rows = stack_predictions(model, X_query[::-1])
    assert_allclose(reversed_rows[:, ::-1], expected, rtol=1e-5, atol=1e-9)
    assert_array_equal(stack_predictions(model, X_query), expected)
    tiled = stack_predictions(model, np.tile(X_query, (100, 1)))
    assert_allclose(tiled[:, -len(X_query) :], expected, rtol=1e-5, atol=1e-9)


def test_uncertainty_components_are_positive(model, X_query):
    uncertainty = model.predict_uncertainty(X_query)
    assert (uncertainty.aleatoric > 0).all()
    assert (uncertainty.epistemic > 0).all()


def test_aleatoric_uncertainty_matches_generating_noise(estimator_class):
    # This needs a converged network, which the shortened GPU fits do not give.
    model = fit_cached_estimator(estimator_class, 300)
    X, _ = make_table(estimator_class, 1000, seed=1)
    aleatoric = model.predict_uncertainty(X).aleatoric.mean()
    if is_classifier(model):
        # make_table thresholds the noisy signal at -0.5 and 0.5.
        signal = X[:, :1] + np.sin(2 * X[:, 1:2])
        cdf = norm.cdf([-np.inf, -0.5, 0.5, np.inf], signal, TABLE_NOISE_STD)
        # Calibration attributes the error in the class boundaries to noise, which adds entropy.
        assert 0.7 < aleatoric / entropy(np.diff(cdf), axis=1).mean() < 1.75
    else:
        assert np.sqrt(aleatoric) == pytest.approx(TABLE_NOISE_STD, rel=0.3)


def test_fitted_attributes(model):
    assert model.prior_precision_ > 0
    assert model.member_weights_.shape == (4,)
    assert model.member_weights_.sum() == pytest.approx(1)


def test_density_is_normalized_and_matches_moments_quantiles_and_samples(regressor, X_query):
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    for row in (X_query[:1], X_query[1:2], 4 * X_query[2:3]):
        (mean,), (std,) = regressor.predict(row, return_std=True)
        # The grid is dense near the mean and extends far into the tails.
        grid = mean + 0.1 * std * np.sinh(np.linspace(-16, 16, 6001))
        density = np.exp(regressor.log_predictive_density(row.repeat(len(grid), 0), grid))
        assert trapezoid(density, grid) == pytest.approx(1, abs=1e-4)
        # The density beyond a bound integrates to the point mass at that bound.
        errors = grid.clip(*regressor.target_range_) - mean
        assert trapezoid(density * errors, grid) == pytest.approx(0, abs=1e-3 * std)
        assert trapezoid(density * errors**2, grid) == pytest.approx(std**2, rel=5e-3)

        quantiles = regressor.predict_quantiles(row, levels)[0]
        cdf = cumulative_trapezoid(density, grid, initial=0)
        assert_allclose(np.interp(quantiles, grid, cdf), levels, atol=2e-4)
        samples = regressor.sample_y(row, 40_000)[0]
        assert_allclose((samples[:, None] < quantiles).mean(0), levels, atol=0.01)


def test_regressor_methods_are_consistent(regressor, X_query):
    mean, std = regressor.predict(X_query, return_std=True)
    assert_allclose(mean, regressor.predict(X_query), rtol=1e-8)
    assert_array_equal(std, regressor.predict_std(X_query))
    uncertainty = regressor.predict_uncertainty(X_query)
    assert_allclose(uncertainty.total, std**2)
    assert_allclose(uncertainty.aleatoric + uncertainty.epistemic, std**2)
    assert_allclose(
        regressor.predict_interval(X_query, 0.8), regressor.predict_quantiles(X_query, [0.1, 0.9])
    )
    assert regressor.predict_quantiles(X_query, 0.5).shape == (40,)
    assert_array_equal(regressor.sample_y(X_query, 3), regressor.sample_y(X_query, 3))
    assert regressor.sample_y(X_query, 3).shape == (40, 3)


def test_classifier_methods_are_consistent(classifier, X_query):
    probabilities = classifier.predict_proba(X_query)
    assert_allclose(probabilities.sum(1), 1)
    assert_allclose(np.exp(classifier.predict_log_proba(X_query)), probabilities)
    assert_array_equal(classifier.predict(X_query), probabilities.argmax(1))
    uncertainty = classifier.predict_uncertainty(X_query)
    assert_allclose(uncertainty.total, entropy(probabilities, axis=1))
    assert_allclose(uncertainty.aleatoric + uncertainty.epistemic, entropy(probabilities, axis=1))
    labels = np.arange(40) % 3
    assert_allclose(
        classifier.log_predictive_density(X_query, labels), np.log(probabilities[range(40), labels])
    )
    assert (classifier.predict_std(X_query) ** 2 <= probabilities * (1 - probabilities)).all()


def test_default_intervals_have_nominal_coverage(regressor_class, device_parameters):
    model = regressor_class(random_state=0, **device_parameters)
    model.fit(*make_table(regressor_class, 400))
    X, y = make_table(regressor_class, 1000, seed=1)
    assert interval_coverage(y, model.predict_interval(X)) == pytest.approx(0.9, abs=0.05)


def test_explicit_prior_precision_controls_epistemic_uncertainty(
    estimator_class, device_parameters, X_query
):
    X, y = make_table(estimator_class)
    parameters = {"n_members": 1, "max_iter": 40} | device_parameters
    model = make_small_estimator(estimator_class, **parameters)
    wide = clone(model).set_params(prior_precision=30.0).fit(X, y)
    narrow = clone(model).set_params(prior_precision=1e6).fit(X, y)
    assert wide.prior_precision_ == 30.0
    assert narrow.prior_precision_ == 1e6
    # At a larger scale, the variance for unobserved feature values would add to the posterior's.
    wide_epistemic = wide.predict_uncertainty(1.5 * X_query).epistemic
    narrow_epistemic = narrow.predict_uncertainty(1.5 * X_query).epistemic
    assert wide_epistemic.mean() > 3 * narrow_epistemic.mean()


def test_refit_equals_fresh_fit(estimator_class, X_query):
    X, y = make_table(estimator_class)
    model = make_small_estimator(estimator_class, max_iter=SHORT_MAX_ITER)
    model.fit(X[:40, :2], y[:40] + 1).fit(X, y)
    expected = fit_cached_estimator(estimator_class, len(X), max_iter=SHORT_MAX_ITER)
    assert_same_predictions(model, expected, X_query)


def test_paper_configuration_has_homoscedastic_gaussian_noise(X_query):
    X, y = make_table(INRLaplaceRegressor)
    model = INRLaplaceRegressor(
        hidden_layer_sizes=(50, 50, 20),
        activation="relu",
        n_members=1,
        regularize=False,
        noise="constant",
        noise_distribution="gaussian",
        inr_layer_sizes=(5, 5, 5),
        inr_schedule="joint",
        random_state=0,
    ).fit(X, y)
    assert model.score(X, y) > 0.9
    assert np.ptp(model.predict_uncertainty(X_query).aleatoric) < 1e-12
    expected = norm.logpdf(y, *model.predict(X, return_std=True))
    assert_allclose(model.log_predictive_density(X, y), expected, atol=1e-4)


def test_unfitted_estimator_raises_not_fitted_error(estimator_class, X_query):
    with pytest.raises(NotFittedError):
        estimator_class().predict_std(X_query)
    with pytest.raises(NotFittedError):
        estimator_class().log_predictive_density(X_query, np.zeros(40))


def test_fit_prints_nothing_by_default(estimator_class, capsys):
    make_small_estimator(estimator_class, max_iter=1).fit(*make_table(estimator_class, 30))
    assert capsys.readouterr() == ("", "")


def test_verbose_fit_prints_progress(capsys):
    model = make_small_estimator(INRLaplaceRegressor, max_iter=1, verbose=True)
    model.fit(*make_table(INRLaplaceRegressor, 30))
    assert "Training" in capsys.readouterr().err
