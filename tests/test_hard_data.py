"""Ill-conditioned features, targets and labels that cause failures in similar packages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor

from .helpers import (
    REPRESENTATIVE_ESTIMATORS,
    assert_valid_predictions,
    compute_nll,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    make_target,
    stack_predictions,
)

# The entropy of Gaussian noise with std 0.2: the lowest expected NLL per target.
NOISE_ENTROPY = np.log(0.2) + 1.42


def test_column_vector_target_matches_1d_target(regressor_class):
    X, y = make_table(regressor_class)
    model_1d = make_fast_estimator(regressor_class).fit(X, y)
    model_2d = make_fast_estimator(regressor_class).fit(X, y[:, None])
    assert_array_equal(stack_predictions(model_2d, X), stack_predictions(model_1d, X)[..., None])
    assert_array_equal(
        model_1d.log_predictive_density(X, y[:, None]), model_2d.log_predictive_density(X, y)
    )


def test_multioutput_predictions_keep_target_scales(regressor_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    scales = np.array([1e-3, 1, 1e3])
    y = (X + 0.2 * rng.normal(size=X.shape)) * scales
    model = make_small_estimator(regressor_class, max_iter=30).fit(X, y)
    for n_rows in (1, 3, 4):
        assert stack_predictions(model, X[:n_rows]).shape == (2, n_rows, 3)
        assert model.predict_interval(X[:n_rows]).shape == (n_rows, 3, 2)
        assert model.sample_y(X[:n_rows], 5).shape == (n_rows, 3, 5)
    assert_allclose(model.predict_std(X).mean(0), 0.2 * scales, rtol=0.3)
    assert_allclose(model.sample_y(X, 200).std(2).mean(0), 0.2 * scales, rtol=0.3)
    assert_allclose(np.diff(model.predict_interval(X))[..., 0].mean(0), 0.66 * scales, rtol=0.3)
    assert compute_nll(model, X, y) == pytest.approx(3 * NOISE_ENTROPY, abs=0.4)


LINEAR_GRID = np.linspace(-1, 1, 60)[:, None]


@pytest.mark.parametrize(
    ("X", "max_iter"),
    [
        # The noise variance approaches 0 only at convergence.
        pytest.param(LINEAR_GRID, "auto", id="noiseless"),
        pytest.param(np.tile(LINEAR_GRID, 4), 30, id="duplicate columns"),
        pytest.param(LINEAR_GRID[::12].repeat(100, 0), 8, id="five rows repeated"),
    ],
)
def test_singular_problem_gives_valid_predictions(estimator_class, X, max_iter):
    y = make_target(estimator_class, 2 * X[:, 0])
    model = estimator_class(n_members=2, max_iter=max_iter, random_state=0).fit(X, y)
    assert_valid_predictions(model, X)
    assert model.score(X, y) > 0.9


def test_large_offsets_preserve_precision(regressor_class):
    X = np.arange(200.0)[:, None]
    y = np.sin(X[:, 0] / 20) + 0.05 * np.random.default_rng(0).normal(size=200)

    def compute_training_nll(X, y):
        return compute_nll(make_small_estimator(regressor_class, max_iter=30).fit(X, y), X, y)

    expected = compute_training_nll(X, y)
    # The comparison needs a model that has learned the sine: ignoring X gives an NLL of about 1.
    assert expected < 0
    assert compute_training_nll(1.7e9 + X, 1e9 + y) == pytest.approx(expected, abs=0.1)


def test_tiny_scale_column_is_learned_and_constant_column_is_ignored(estimator_class):
    X, y = make_table(estimator_class, 200)
    X[:, 0] *= 1e-20
    X[:, 2] = 14.62
    model = make_small_estimator(estimator_class, max_iter=40).fit(X, y)
    assert model.score(X, y) > 0.8
    expected = stack_predictions(model, X)
    X[:, 2] = 14.63
    assert_allclose(stack_predictions(model, X), expected, atol=0.02)


def test_constant_target_is_predicted_with_small_std(regressor_class):
    X, _ = make_table(regressor_class)
    model = make_small_estimator(regressor_class).fit(X, np.full(len(X), 7.5))
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, 7.5, atol=1e-6)
    assert ((std > 0) & (std < 1e-2)).all()


def test_duplicated_integer_targets_do_not_collapse_variance(regressor_class):
    def make_ratings(n_rows, seed):
        X, y = make_table(regressor_class, n_rows, seed)
        return X, np.round(0.6 * y)

    X, y = make_ratings(200, 0)
    model = make_small_estimator(regressor_class).fit(X.repeat(4, 0), y.repeat(4))
    # A density that is constant within each discretization step of 1 has a nonnegative NLL.
    assert 0 < compute_nll(model, *make_ratings(500, 1)) < 0.8


def test_contingency_table_gives_empirical_frequencies(classifier_class):
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    positive_rates = np.array([0.1, 0.7, 0.95, 0.4])
    counts = np.round(250 * np.r_[1 - positive_rates, positive_rates]).astype(int)
    X = np.tile(cells, (2, 1)).repeat(counts, 0)
    y = np.repeat([0, 1], 4).repeat(counts)
    model = make_small_estimator(classifier_class).fit(X, y)
    assert_allclose(model.predict_proba(cells)[:, 1], positive_rates, atol=0.06)


def test_repeated_parity_table_is_learned():
    X = np.array(list(np.ndindex(2, 2, 2, 2))).repeat(20, 0)
    y = X.sum(1) % 2
    assert compute_nll(INRLaplaceClassifier(random_state=0).fit(X, y), X, y) < 0.1


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [3, 70]], ids=str)
def test_labels_keep_values_and_dtype(classifier_class, labels):
    X, _ = make_table(classifier_class, 60)
    y = np.array(labels)[(X[:, 0] < 0).astype(int)]
    model = make_small_estimator(classifier_class, max_iter=15).fit(X, y)
    assert model.classes_.tolist() == labels
    assert model.predict(X).dtype == y.dtype
    assert model.predict_proba([[-2, 0, 0]])[0, 1] > 0.6


@pytest.mark.parametrize("n_rows", [2, 5, 10])
def test_fit_accepts_very_few_rows(estimator_class, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    # The automatic schedule does not depend on the inference method, so run it once per task.
    max_iter = "auto" if estimator_class in REPRESENTATIVE_ESTIMATORS else 3
    model = estimator_class(max_iter=max_iter, random_state=0).fit(X, np.arange(n_rows) % 2)
    assert_valid_predictions(model, X)


@pytest.mark.parametrize("class_counts", [(50, 50, 1), (199, 1)], ids=str)
def test_singleton_class_is_retained(classifier_class, class_counts):
    y = np.arange(len(class_counts)).repeat(class_counts)
    X = np.random.default_rng(0).normal(3 * y[:, None], size=(len(y), 2))
    model = make_small_estimator(classifier_class).fit(X, y)
    assert len(model.classes_) == len(class_counts)
    assert np.isfinite(model.log_predictive_density(X, y)).all()
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("n_members", [1, 2, 3, 11])
@pytest.mark.parametrize("encoding", ["mixed", "plain", "binned"])
def test_any_ensemble_size_fits_with_any_encoding(n_members, encoding):
    X, y = make_table(SFRRegressor, 10)
    model = make_fast_estimator(SFRRegressor, n_members=n_members, encoding=encoding).fit(X, y)
    assert len(model.member_weights_) == n_members
    assert_valid_predictions(model, X)


def test_fit_is_robust_to_feature_and_target_outliers():
    X, y = make_table(INRLaplaceRegressor, 300)
    X_test, y_test = make_table(INRLaplaceRegressor, 500, seed=1)
    clean_nll = compute_nll(make_small_estimator(INRLaplaceRegressor).fit(X, y), X_test, y_test)
    X[:3, 0] = [1e6, -1e9, 9999]
    y[3:6] = [1e6, -999, 50]
    model = make_small_estimator(INRLaplaceRegressor).fit(X, y)
    assert model.score(X_test, y_test) > 0.9
    assert compute_nll(model, X_test, y_test) < clean_nll + 0.3


def test_lognormal_features_and_target_give_near_optimal_nll():
    log_X, log_y = make_table(INRLaplaceRegressor, 1500)
    X = np.exp(1.5 * log_X)
    y = np.exp(log_y)
    model = INRLaplaceRegressor(max_iter=10, random_state=0).fit(X[:1000], y[:1000])
    optimal_nll = NOISE_ENTROPY + log_y[1000:].mean()
    assert compute_nll(model, X[1000:], y[1000:]) < optimal_nll + 0.3


def test_fit_is_robust_to_195_uninformative_columns():
    X, y = make_friedman1(1200, 200, noise=1, random_state=0)
    model = INRLaplaceRegressor(max_iter=10, random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.85


def test_fit_is_robust_to_300_correlated_columns():
    rng = np.random.default_rng(0)
    factors, y = make_table(INRLaplaceClassifier, 900)
    X = factors @ rng.normal(size=(3, 300)) + 0.3 * rng.normal(size=(900, 300))
    model = INRLaplaceClassifier(max_iter=8, random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.8


def test_extreme_extrapolation_gives_finite_predictions(estimator_class):
    X, y = make_table(estimator_class)
    assert_valid_predictions(make_fast_estimator(estimator_class).fit(1e-200 * X, y), 1e140 * X)
