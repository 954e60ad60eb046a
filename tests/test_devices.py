"""Failures specific to a GPU. The tests in test_contract.py run on it too."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

from skinrbdl import INRLaplaceRegressor, INRSWAGRegressor, SFRClassifier, SFRRegressor

from .datasets import make_sorted_regression, make_weekday_regression, partial_fit_batches
from .helpers import (
    assert_same_predictions,
    assert_valid_predictions,
    compute_coverage,
    compute_nll,
    make_small_estimator,
    make_table,
)
from .stored.scenarios import make_mixed_table
from .test_storage import load_without_its_gpu

pytestmark = pytest.mark.cuda


def test_gpu_fit_matches_cpu_fit(estimator_class):
    X, y = make_table(estimator_class, 400)
    cpu_model = make_small_estimator(estimator_class, max_iter=20, device="cpu").fit(X, y)
    gpu_model = make_small_estimator(estimator_class, max_iter=20, device="cuda").fit(X, y)
    X_test, y_test = make_table(estimator_class, 1000, seed=1)
    cpu_nll = compute_nll(cpu_model, X_test, y_test)
    assert compute_nll(gpu_model, X_test, y_test) == pytest.approx(cpu_nll, abs=0.1)
    assert_same_predictions(load_without_its_gpu(gpu_model), gpu_model, X_test, tolerance=1e-3)
    assert np.isfinite(compute_nll(pickle.loads(pickle.dumps(gpu_model)), X_test, y_test))


def test_mixed_columns_and_count_target_in_deterministic_mode():
    table, signal = make_mixed_table(300)
    y = np.floor(np.exp(signal))
    sample_weight = 1 + np.arange(300) % 3
    model = make_small_estimator(INRSWAGRegressor, max_iter=20, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        samples = model.fit(table, y, sample_weight).sample_y(table, 20)
    finally:
        torch.use_deterministic_algorithms(False)
    assert model.predict(table) @ sample_weight == pytest.approx(y @ sample_weight, rel=0.05)
    assert (samples == samples.round()).all()


def test_decimal_step_and_bounds_are_exact():
    X, signal = make_table(SFRRegressor, 200)
    y = np.clip(np.round(5 + 2 * signal), 3, 7) / 10
    model = make_small_estimator(
        INRLaplaceRegressor, target_range=(0.3, 0.7), target_step=0.1, max_iter=20, device="cuda"
    ).fit(X, y)
    support = np.arange(3, 8) / 10
    assert set(model.sample_y(X, 50).ravel()) == set(support)
    log_densities = [model.log_predictive_density(X, np.full(len(X), value)) for value in support]
    assert 0.1 * np.exp(log_densities).sum(0) == pytest.approx(1, abs=1e-4)


def test_partial_fit_learns_new_level():
    model = make_small_estimator(SFRRegressor, n_inducing=96, max_iter=40, device="cuda")
    model.fit(*make_weekday_regression(200, 0, ["work", "weekend"]))
    model.partial_fit(*make_weekday_regression(200, 1, ["work", "holiday"]))
    # The coverage has a standard error of 0.03, from 100 training and 300 test rows of the level.
    assert 0.8 < compute_coverage(model, *make_weekday_regression(300, 2, ["holiday"])) < 0.98


def test_term_draws_match_cpu_draws():
    X, y = make_weekday_regression(200, 0, ["work", "weekend"])
    model = make_small_estimator(SFRRegressor, max_iter=10, device="cuda").fit(X, y)
    X, y = make_weekday_regression(40, 1, ["work", "holiday"])
    model.partial_fit(X, y)
    assert model.latent_terms_ == ("extrapolation", "levels")
    rows = X.assign(x=5 * X["x"])
    expected = load_without_its_gpu(model).sample_y(rows, 8)
    np.testing.assert_allclose(model.sample_y(rows, 8), expected, rtol=1e-2, atol=1e-2)


def test_partial_fit_learns_new_input_region():
    model = make_small_estimator(SFRRegressor, n_inducing=96, max_iter=40, device="cuda")
    model.fit(*make_sorted_regression(300, 0, start=0, stop=5))
    partial_fit_batches(model, *make_sorted_regression(600, 1, start=5, stop=15), batch_size=200)
    assert model.inducing_points_[:, 0].max() > 10
    assert model.score(*make_sorted_regression(300, 2, start=0, stop=15)) > 0.9


@pytest.mark.parametrize("n_channels", [1, 2, 4])
def test_sfr_tolerates_nondeterministic_gradient_rounding(n_channels):
    # With more inducing points than weights, only the jitter keeps the kernel positive definite.
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(1, n_channels, 3),
        nn.Tanh(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(n_channels, 2),
    )
    X = np.random.default_rng(0).normal(size=(200, 1, 6, 6))
    y = X.mean((1, 2, 3)) > 0
    model = SFRClassifier(module=module, n_members=1, max_iter=30, device="cuda", random_state=0)
    assert_valid_predictions(model.fit(X[:150], y[:150]).partial_fit(X[150:], y[150:]), X)
    assert_same_predictions(pickle.loads(pickle.dumps(model)), model, X, tolerance=1e-3)


def test_gpu_prediction_chunk_has_at_least_5000_rows():
    X, y = make_table(INRLaplaceRegressor)
    model = INRLaplaceRegressor(max_iter=1, device="cuda").fit(X, y)
    assert model._fitted.model.chunk_rows >= 5000
