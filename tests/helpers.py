import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import skinrbdl

METHODS = ["INRLaplace", "INRSWAG", "INRFlow", "SFR"]
REGRESSORS = [getattr(skinrbdl, f"{method}Regressor") for method in METHODS]
CLASSIFIERS = [getattr(skinrbdl, f"{method}Classifier") for method in METHODS]
ESTIMATORS = REGRESSORS + CLASSIFIERS
SFR = [skinrbdl.SFRRegressor, skinrbdl.SFRClassifier]
# Both tasks, a function-space and a weight-space posterior, and one estimator with partial_fit.
REPRESENTATIVE_ESTIMATORS = [skinrbdl.SFRRegressor, skinrbdl.INRLaplaceClassifier]
_SKIP_WITHOUT_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
# For tests that depend on CUDA kernels, which the simulated device does not run.
REAL_DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, _SKIP_WITHOUT_GPU])]


def make_small_estimator(estimator_class, **parameters):
    """Return a seeded estimator that runs the default code paths with small networks."""
    defaults = {"n_members": 4, "hidden_layer_sizes": (16, 16), "random_state": 0}
    method_sizes = {"n_inducing": 32, "inr_layer_sizes": (3,), "n_samples": 16}
    supported_names = estimator_class().get_params()
    defaults |= {name: size for name, size in method_sizes.items() if name in supported_names}
    return estimator_class(**defaults | parameters)


def make_fast_estimator(estimator_class, **parameters):
    """Return a small estimator with max_iter=3, for tests of equality or errors, not accuracy."""
    return make_small_estimator(estimator_class, **{"max_iter": 3} | parameters)


def make_target(estimator_class, signal):
    """Return signal for a regressor, and signal binned into three classes for a classifier."""
    if is_classifier(estimator_class()):
        return np.digitize(signal, [-0.5, 0.5])
    return signal


def make_table(estimator_class, n_rows=120, seed=0):
    """Return X, shape (n_rows, 3), and y from x0 + sin(2 x1) plus noise of std 0.2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + 0.2 * rng.normal(size=n_rows)
    return X, make_target(estimator_class, signal)


def make_three_clusters(seed, rows_per_cluster=80, noise=0.1):
    """Return X, shape (3 * rows_per_cluster, 1), within 0.8 of -4, 0 and 4, and a noisy sine."""
    rng = np.random.default_rng(seed)
    x = np.concatenate([center + rng.uniform(-0.8, 0.8, rows_per_cluster) for center in (-4, 0, 4)])
    return x[:, None], np.sin(x) + noise * rng.normal(size=len(x))


def stack_predictions(model, X):
    """Return the predictive mean (or class probabilities) and std, shape (2, n_samples, ...)."""
    mean = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.stack([mean, model.predict_std(X)])


def assert_same_predictions(first, second, X, tolerance=0.0):
    assert_allclose(stack_predictions(first, X), stack_predictions(second, X), tolerance, tolerance)


def assert_valid_predictions(model, X):
    mean, std = stack_predictions(model, X)
    assert np.isfinite(mean).all()
    assert np.isfinite(std).all()
    assert (std >= 0).all() if is_classifier(model) else (std > 0).all()


def compute_nll(model, X, y):
    return -model.log_predictive_density(X, y).mean()


def compute_coverage(model, X, y, level=0.9):
    lower, upper = model.predict_interval(X, level).T
    return np.mean((lower <= y) & (y <= upper))
