"""SFR's ``partial_fit`` conditions on new rows without retraining the networks."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import mean_squared_error

from skinrbdl import SFRClassifier, SFRRegressor
from skinrbdl._core.calibration import noise_tracking

from .datasets import fit_cached_estimator, partial_fit_batches
from .helpers import (
    assert_same_predictions,
    assert_valid_predictions,
    compute_nll,
    make_small_estimator,
    make_table,
    make_three_clusters,
)


def copy_fitted_estimator(sfr_class):
    """Return a small estimator fitted on the default ``make_table``, which may be updated."""
    return copy.deepcopy(fit_cached_estimator(sfr_class, 120))


def update_copies(model, X, y):
    """Return three copies of ``model``, updated in one batch, row by row, and in reverse order."""
    return (
        copy.deepcopy(model).partial_fit(X, y),
        partial_fit_batches(copy.deepcopy(model), X, y, batch_size=1),
        partial_fit_batches(copy.deepcopy(model), X[::-1], y[::-1], batch_size=1),
    )


@pytest.mark.parametrize("parameters", [{}, {"predictive_mean": "gp"}], ids=["network", "gp"])
def test_update_at_fixed_noise_is_invariant_to_order_and_batch_size(parameters, monkeypatch):
    # A change of the noise level depends on the order of the rows; the next test covers it.
    monkeypatch.setattr(noise_tracking, "_MIN_GAIN_NATS", np.inf)
    model = fit_cached_estimator(SFRRegressor, 120, **parameters)
    X, y = make_table(SFRRegressor, 100, seed=1)
    batch_model, *sequential_models = update_copies(model, X, y)
    for sequential_model in sequential_models:
        assert_same_predictions(batch_model, sequential_model, 2 * X, tolerance=1e-6)
    assert np.abs(batch_model.predict(X) - model.predict(X)).max() > 0.01


def test_nll_after_noise_change_is_insensitive_to_order_and_batch_size():
    X, y = make_table(SFRRegressor, 2100, seed=1)
    models = update_copies(fit_cached_estimator(SFRRegressor, 120), 1.5 * X[:100], y[:100])
    losses = [compute_nll(model, 1.5 * X[100:], y[100:]) for model in models]
    assert_allclose(losses, losses[0], atol=0.1)


def test_classification_nll_is_insensitive_to_order_and_batch_size():
    X, y = make_table(SFRClassifier, 100, seed=1)
    models = update_copies(fit_cached_estimator(SFRClassifier, 120), X, y)
    losses = [compute_nll(model, *make_table(SFRClassifier, 2000, seed=2)) for model in models]
    assert_allclose(losses, losses[0], rtol=0.1)


def test_update_reduces_epistemic_variance_locally_and_never_raises_it():
    model = SFRRegressor(n_members=1, random_state=0).fit(*make_three_clusters(0))
    X_grid = np.linspace(-8, 8, 161)[:, None]
    X_update = np.linspace(1, 3, 30)[:, None]
    y_update = np.sin(X_update[:, 0]) + np.sin(np.pi / 2 * (X_update[:, 0] - 1))
    initial_grid_variance = model.predict_uncertainty(X_grid).epistemic
    initial_local_variance = model.predict_uncertainty(X_update).epistemic.mean()
    model.partial_fit(X_update, y_update)
    assert (model.predict_uncertainty(X_grid).epistemic <= initial_grid_variance * (1 + 1e-6)).all()
    assert model.predict_uncertainty(X_update).epistemic.mean() < 0.1 * initial_local_variance
    assert model.predict([[2]])[0] == pytest.approx(np.sin(2) + 1, abs=0.15)


def test_update_on_unobserved_half_space_approaches_refit_loss(sfr_class):
    model = sfr_class(random_state=0)
    if is_classifier(model):
        X, y = load_digits(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))
        X = X[order]
        y = y[order]
        is_initial = X[:, 20] <= np.median(X[:, 20])
    else:
        X, y = make_friedman1(1500, 5, noise=0.5, random_state=0)
        is_initial = X[:, 0] < 0.5
    is_train = np.arange(len(y)) < 1000

    def compute_test_loss():
        if is_classifier(model):
            return compute_nll(model, X[~is_train], y[~is_train])
        return mean_squared_error(y[~is_train], model.predict(X[~is_train]))

    model.fit(X[is_train], y[is_train])
    refit_loss = compute_test_loss()
    model.fit(X[is_train & is_initial], y[is_train & is_initial])
    initial_loss = compute_test_loss()
    model.partial_fit(X[is_train & ~is_initial], y[is_train & ~is_initial])
    assert initial_loss - compute_test_loss() > 0.85 * (initial_loss - refit_loss) > 0


@pytest.mark.slow
def test_thousand_updates_reduce_nll_at_constant_pickle_size(sfr_class):
    model = make_small_estimator(sfr_class, n_members=2).fit(*make_table(sfr_class, 200))
    X_test, y_test = make_table(sfr_class, 1000, seed=2)
    initial_nll = compute_nll(model, X_test, y_test)
    X, y = make_table(sfr_class, 2000, seed=1)
    initial_size = len(pickle.dumps(model.partial_fit(X[:2], y[:2])))
    partial_fit_batches(model, X[2:], y[2:], batch_size=2)
    assert len(pickle.dumps(model)) == pytest.approx(initial_size, abs=100)
    assert compute_nll(model, X_test, y_test) < initial_nll


def test_update_does_not_overfit_noisy_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 10))
    signal = X[:, :4].sum(1) / 2
    y = signal + rng.normal(size=2400)
    model = SFRRegressor(random_state=0).fit(X[:150], y[:150])
    initial_error = mean_squared_error(signal[400:], model.predict(X[400:]))
    model.partial_fit(X[150:400], y[150:400])
    assert mean_squared_error(signal[400:], model.predict(X[400:])) < initial_error


def test_update_preserves_network_weights_and_inducing_points(sfr_class):
    model = copy_fitted_estimator(sfr_class)
    weights = model._fitted.model.posterior.network.weights.clone()
    inducing_points = model.inducing_points_
    model.partial_fit(*make_table(sfr_class, seed=1))
    assert model._fitted.model.posterior.network.weights.equal(weights)
    assert_array_equal(model.inducing_points_, inducing_points)


@pytest.mark.parametrize("n_initial_rows", [1, 5, 40])
def test_first_partial_fit_trains_and_creates_distinct_inducing_points(sfr_class, n_initial_rows):
    X, y = make_table(sfr_class, 300)
    model = make_small_estimator(sfr_class, n_inducing=64)
    parameters = {"classes": [0, 1, 2]} if is_classifier(model) else {}
    model.partial_fit(X[:n_initial_rows], y[:n_initial_rows], **parameters)
    assert len(np.unique(model.inducing_points_, axis=0)) == 64
    model = pickle.loads(pickle.dumps(model))
    model.partial_fit(X[n_initial_rows:], y[n_initial_rows:])
    assert_valid_predictions(model, X)
    assert model.score(*make_table(sfr_class, 500, seed=1)) > 0.6


def test_inducing_points_are_in_input_units():
    X, y = make_table(SFRRegressor, 20)
    X = 1000 + 50 * X
    model = make_small_estimator(SFRRegressor, max_iter=1).fit(X, y)
    assert_allclose(np.sort(model.inducing_points_[:20], axis=0), np.sort(X, axis=0), rtol=1e-6)


def test_classes_parameter_follows_scikit_learn_convention():
    X, y = make_table(SFRClassifier)
    with pytest.raises(ValueError, match="classes must be passed"):
        make_small_estimator(SFRClassifier).partial_fit(X, y)
    model = make_small_estimator(SFRClassifier).partial_fit(X[y < 2], y[y < 2], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match=r"labels \[7\]"):
        model.partial_fit(X[:1], [7])
    model.partial_fit(X[y == 2], y[y == 2])
    assert (model.predict(X[y == 2]) == 2).mean() > 0.7


def test_update_sample_weights_are_repeat_counts(sfr_class):
    model = fit_cached_estimator(sfr_class, 120)
    X, y = make_table(sfr_class, 30, seed=1)
    counts = np.arange(30) % 3
    weighted = copy.deepcopy(model).partial_fit(X, y, sample_weight=counts)
    repeated = copy.deepcopy(model).partial_fit(X.repeat(counts, 0), y.repeat(counts))
    assert_same_predictions(weighted, repeated, X)
    zero_weighted = copy.deepcopy(model).partial_fit(X, y, sample_weight=np.zeros(30))
    assert_same_predictions(zero_weighted, model, X)


def test_update_with_extreme_outlier_preserves_score():
    X, y = make_table(SFRRegressor)
    model = copy_fitted_estimator(SFRRegressor).partial_fit(X[:1], [1e9])
    assert model.score(X, y) > 0.9


def test_gp_predictive_mean_generalizes(sfr_class):
    model = fit_cached_estimator(sfr_class, 300, predictive_mean="gp", n_inducing=64)
    assert model.score(*make_table(sfr_class, 500, seed=1)) > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_update_with_shifted_copy_of_targets_moves_mean_about_halfway(seed):
    X, y = make_table(SFRRegressor)
    model = make_small_estimator(SFRRegressor, random_state=seed).fit(X, y)
    initial_mean = model.predict(X).mean()
    assert 0.25 < model.partial_fit(X, y + 1).predict(X).mean() - initial_mean < 0.9
