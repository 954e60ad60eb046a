"""Sparse and wide tables, column names, and columns that are constant or empty at fit time."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor

from .helpers import (
    assert_same_predictions,
    compute_nll,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    stack_predictions,
)


def test_sparse_matrix_matches_dense_array(sfr_class):
    X, y = make_table(sfr_class)
    X[X < 0] = 0
    sample_weight = np.arange(len(y)) % 3

    def fit_and_predict(matrix):
        model = make_fast_estimator(sfr_class).fit(matrix, y, sample_weight)
        return stack_predictions(model.partial_fit(matrix, y), matrix)

    expected = fit_and_predict(X)
    for container in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
        assert_array_equal(fit_and_predict(container(X)), expected, err_msg=container.__name__)


def test_pipeline_accepts_sparse_one_hot_encoder_output():
    shop = np.arange(600) % 50
    X = pd.DataFrame({"shop": shop})
    y = np.sin(shop) + 0.1 * np.random.default_rng(0).normal(size=600)
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]))
    assert sparse.issparse(encoder.fit_transform(X))
    pipeline = make_pipeline(encoder, make_small_estimator(INRLaplaceRegressor))
    assert pipeline.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("shape", [(20, 2**20), (200_000, 1000)])
def test_oversized_sparse_matrix_is_rejected(shape):
    with pytest.raises(ValueError, match=r"sparse matrix.*limit.*TruncatedSVD"):
        INRLaplaceRegressor().fit(sparse.csr_array(shape), np.arange(shape[0]))


@pytest.mark.parametrize(
    ("compute_signal", "min_r2"),
    [
        (lambda X: X[:, :3].sum(1), 0.9),
        (lambda X: X[:, 0] ** 2 + X[:, 1], 0.85),
        (lambda X: X[:, 0] * X[:, 1] + X[:, 2], 0.85),
    ],
    ids=["linear", "quadratic", "interaction"],
)
def test_screening_finds_informative_columns_among_1000(compute_signal, min_r2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(750, 1000))
    y = compute_signal(X) + 0.3 * rng.normal(size=750)
    model = make_small_estimator(INRLaplaceRegressor, max_iter=20).fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > min_r2


def test_classifier_on_wide_noise_table_has_chance_level_nll():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1000))
    y = rng.integers(2, size=400)
    model = make_small_estimator(INRLaplaceClassifier).fit(X[:100], y[:100])
    assert compute_nll(model, X[100:], y[100:]) < np.log(2) + 0.05


@pytest.mark.parametrize(
    ("fit_value", "predict_value"),
    [(np.nan, 170.0), (None, "text"), (None, pd.Timestamp("2024")), (0.0, 170.0), ("a", "b")],
)
def test_column_constant_at_fit_is_ignored(representative_class, fit_value, predict_value):
    X, y = make_table(representative_class, 60)
    X = pd.DataFrame(X, columns=list("abc")).assign(extra=fit_value)
    model = make_fast_estimator(representative_class).fit(X, y)
    X_changed = X.assign(extra=predict_value)
    assert_array_equal(stack_predictions(model, X_changed), stack_predictions(model, X))


def test_array_column_all_nan_at_fit_is_ignored():
    X, y = make_table(SFRRegressor, 60)
    X[:, 1] = np.nan
    model = make_fast_estimator(SFRRegressor).fit(X, y)
    X_filled = np.nan_to_num(X, nan=170)
    assert_array_equal(stack_predictions(model, X_filled), stack_predictions(model, X))


@pytest.fixture(scope="module")
def array_model():
    return make_fast_estimator(SFRRegressor).fit(*make_table(SFRRegressor, 30))


@pytest.mark.parametrize(
    "names", [[0, 1, 2], [10, 20, 30], ["a", 1, 2], pd.MultiIndex.from_product([["x"], [3, 1, 2]])]
)
def test_reordered_non_string_column_names_are_rejected(names, array_model):
    X, y = make_table(SFRRegressor, 30)
    frame = pd.DataFrame(X, columns=names)
    model = make_fast_estimator(SFRRegressor).fit(frame, y)
    assert_same_predictions(model, array_model, frame)
    for method in (
        model.predict,
        lambda X: model.partial_fit(X, y),
        lambda X: model.fit(frame, y, X_val=X, y_val=y),
    ):
        with pytest.raises(ValueError, match="same order"):
            method(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "convert_frame",
    [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas],
    ids=["pandas", "polars", "arrow table", "arrow record batch"],
)
def test_column_names_are_validated_for_every_table_type(convert_frame):
    X, y = make_table(INRLaplaceClassifier, 30)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make_fast_estimator(INRLaplaceClassifier).fit(convert_frame(frame), y)
    assert model.feature_names_in_.tolist() == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert_frame(frame.iloc[:, ::-1]))
    with pytest.raises(ValueError, match="unseen at fit time:\n- d"):
        model.predict(convert_frame(frame.rename(columns={"a": "d"})))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(pd.DataFrame(X))
