"""Errors name the invalid input, and a failed call leaves the estimator unchanged."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor
from skinrbdl._core import conditioning, fit

from .helpers import (
    ESTIMATORS,
    assert_same_predictions,
    assert_valid_predictions,
    make_fast_estimator,
    make_small_estimator,
    make_table,
)


def replace_first_row(array, value):
    array = array.astype(float)
    array[0] = value
    return array


def test_invalid_input_leaves_fitted_model_unchanged(estimator_class):
    X, y = make_table(estimator_class, 40)
    model = make_fast_estimator(estimator_class).fit(X, y)
    snapshot = copy.deepcopy(model)
    X_wide = pd.DataFrame(np.tile(X, 2), columns=list("abcdef"))
    arguments_by_message = {
        "y contains NaN": {"y": replace_first_row(y, np.nan)},
        "y contains NaN, infinity or another missing": {
            "y": pd.Series([None, *y[1:]], dtype="Float64")
        },
        "Column 0 contains infinity": {"X": replace_first_row(X, np.inf)},
        "'when' holds dates": {"X": X_wide.assign(when="03/04/2024")},
        "groups must hold one label for each": {"groups": [1, 2]},
        "groups has a missing label": {"groups": [None, *range(39)]},
        "groups holds one group": {"groups": ["a"] * 40},
        "0 sample": {"X": X[:0], "y": y[:0]},
        "at least 1 row": {"X": X_wide[:0], "y": y[:0]},
        "X has 40 rows, but y has 39": {"y": y[1:]},
        "sample_weight .* negative": {"sample_weight": replace_first_row(y, -1)},
        "sample_weight has shape": {"sample_weight": np.ones(3)},
        "sample_weight leaves every row": {"sample_weight": np.zeros(40)},
        "X_val and y_val must be given together": {"X_val": X_wide},
        "y_val has 39": {"X_val": X_wide, "y_val": y[1:]},
    }
    for message, arguments in arguments_by_message.items():
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(**{"X": X_wide, "y": y} | arguments)
        assert model.n_features_in_ == 3
        assert not hasattr(model, "feature_names_in_")
    assert_same_predictions(model, snapshot, X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_layer_sizes", (8, 0)),
        ("hidden_layer_sizes", (8.5,)),
        ("hidden_layer_sizes", "wide"),
        ("activation", "sine"),
        ("n_members", 0),
        ("prior_precision", 0),
        ("prior_precision", np.nan),
        ("learning_rate", -1),
        ("max_iter", 0),
        ("device", "gpu"),
        ("module", "resnet"),
        ("freeze_module", True),
    ],
)
def test_invalid_parameter_error_names_parameter(estimator_class, name, value):
    with pytest.raises(ValueError, match=name):
        estimator_class(**{name: value}).fit(*make_table(estimator_class, 20))


def test_every_parameter_has_constraint_and_docstring_entry(estimator_class):
    names = set(estimator_class().get_params())
    assert names == set(estimator_class._parameter_constraints)
    assert all(f"\n{name} : " in estimator_class.__doc__ for name in names)


def test_unavailable_gpu_error_suggests_cpu(estimator_class):
    device = f"cuda:{torch.cuda.device_count()}" if torch.cuda.is_available() else "cuda"
    with pytest.raises(ValueError, match="Use device='cpu'"):
        estimator_class(device=device).fit(*make_table(estimator_class, 20))


def test_auto_device_resolves_to_available_device(representative_class):
    X, y = make_table(representative_class, 20)
    assert_valid_predictions(make_fast_estimator(representative_class, device="auto").fit(X, y), X)


@pytest.mark.parametrize("learning_rate", [1e6, 1e30])
def test_divergence_error_names_learning_rate(estimator_class, learning_rate):
    model = make_small_estimator(estimator_class, learning_rate=learning_rate)
    with pytest.raises(ValueError, match="learning_rate"):
        model.fit(*make_table(estimator_class))


def test_invalid_prediction_argument_error_names_argument():
    X, y = make_table(INRLaplaceRegressor, 20)
    model = make_fast_estimator(INRLaplaceRegressor).fit(X, y)
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="quantiles"):
        model.predict_quantiles(X, [0, 0.5])
    with pytest.raises(ValueError, match="n_samples"):
        model.sample_y(X, 0)
    with pytest.raises(ValueError, match="2 targets"):
        model.log_predictive_density(X, X[:, :2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 20, "one class"),
        (np.linspace(0, 1, 20), "continuous"),
        (np.array(["a", 1] * 10, dtype=object), "mixes text"),
        (pd.Series(["a", "b", None, "a"] * 5), "missing"),
    ],
)
def test_invalid_labels_error_states_cause(y, message):
    with pytest.raises(ValueError, match=message):
        INRLaplaceClassifier().fit(np.eye(20), y)


def wrap_with_interrupt(function):
    def call_and_interrupt(*args):
        function(*args)
        raise KeyboardInterrupt

    return call_and_interrupt


def test_interrupted_fit_leaves_estimator_unchanged(representative_class, monkeypatch):
    X, y = make_table(representative_class, 40)
    fitted = make_fast_estimator(representative_class).fit(X, y)
    unfitted = make_fast_estimator(representative_class)
    snapshot = copy.deepcopy(fitted)
    monkeypatch.setattr(fit, "train_members", wrap_with_interrupt(fit.train_members))
    for model in (fitted, unfitted):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :2], y + 1)
    assert_same_predictions(fitted, snapshot, X)
    assert vars(unfitted) == vars(make_fast_estimator(representative_class))


def test_interrupted_partial_fit_leaves_estimator_unchanged(sfr_class, monkeypatch):
    X, y = make_table(sfr_class)
    model = make_fast_estimator(sfr_class).fit(X, y)
    snapshot = copy.deepcopy(model)
    monkeypatch.setattr(conditioning, "find_mode", wrap_with_interrupt(conditioning.find_mode))
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(2 * X, y)
    assert_same_predictions(model, snapshot, X)


SCALES = st.sampled_from([0, 1e-300, 1e-20, 1, 1, 1e9, 1e100])


@pytest.mark.slow
@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    estimator_class=st.sampled_from(ESTIMATORS),
    n_rows=st.integers(1, 40),
    column_scales=st.lists(SCALES, min_size=1, max_size=4),
    offset=st.sampled_from([0, 1e9]),
    target_scale=SCALES,
    dtype=st.sampled_from(["f8", "f4", "f2", "i8", "u1", "?", "O", "U"]),
    missing_fraction=st.sampled_from([0, 0, 0.3, 1]),
    weight_scale=st.sampled_from([1e-9, 1, 1, 1e9]),
    seed=st.integers(0, 99),
)
def test_random_table_gives_finite_predictions_or_value_error(
    estimator_class,
    n_rows,
    column_scales,
    offset,
    target_scale,
    dtype,
    missing_fraction,
    weight_scale,
    seed,
):
    rng = np.random.default_rng(seed)
    X = offset + rng.standard_t(2, (2 * n_rows, len(column_scales))) * column_scales
    X[rng.random(X.shape) < missing_fraction] = np.nan
    with np.errstate(all="ignore"):
        X = X.astype(dtype)
    model = make_fast_estimator(estimator_class)
    if is_classifier(model):
        y = rng.integers(3, size=n_rows)
    else:
        y = target_scale * rng.standard_t(2, n_rows)
    sample_weight = weight_scale * rng.exponential(size=n_rows)

    def fit_and_check_predictions():
        model.fit(X[:n_rows], y, sample_weight)
        if estimator_class is SFRRegressor:
            model.partial_fit(X[n_rows:], y, sample_weight)
        assert_valid_predictions(model, X)
        assert np.isfinite(model.log_predictive_density(X[n_rows:], y)).all()

    has_one_class = is_classifier(model) and len(set(y)) == 1
    has_infinity = X.dtype.kind == "f" and np.isinf(X).any()
    if has_one_class or has_infinity:
        with pytest.raises(ValueError, match=r"one class|infinity"):
            fit_and_check_predictions()
    else:
        fit_and_check_predictions()
