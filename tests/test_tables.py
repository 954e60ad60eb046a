"""DataFrames with mixed dtypes, missing values and serialization artifacts."""

import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor

from .helpers import (
    assert_same_predictions,
    assert_valid_predictions,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    make_target,
    stack_predictions,
)


def make_housing_frame(estimator_class=INRLaplaceRegressor, n_rows=200):
    """Return six columns of different dtypes, five of them with missing values, and y."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(3),
            "rooms": pd.array(rng.integers(1, 6, n_rows), dtype="Int64"),
            "garden": rng.random(n_rows) < 0.5,
            "lift": pd.array(rng.random(n_rows) < 0.5, dtype="boolean"),
            "town": pd.array(rng.choice(["Åre", "Bath", "St Ives"], n_rows), dtype="string"),
            "grade": pd.Categorical(rng.choice(["a", "b"], n_rows)),
        }
    )
    signal = 0.5 * frame["size"] + 1.5 * (frame["town"] == "Bath").astype(float) - frame["garden"]
    for offset, column in enumerate(["size", "rooms", "lift", "town", "grade"]):
        frame.loc[offset::25, column] = None
    return frame, make_target(estimator_class, signal.to_numpy() + 0.1 * rng.normal(size=n_rows))


@pytest.fixture(scope="module")
def housing_model():
    """A fast classifier fitted on the housing frame. Tests must not modify it."""
    return make_fast_estimator(INRLaplaceClassifier).fit(*make_housing_frame(INRLaplaceClassifier))


def test_mixed_dtype_frame_needs_no_preprocessing(estimator_class):
    frame, y = make_housing_frame(estimator_class)
    original = frame.copy()
    model = make_small_estimator(estimator_class, max_iter=30).fit(frame, y)
    assert model.score(frame, y) > 0.8
    assert list(model.feature_names_in_) == list(frame)
    pd.testing.assert_frame_equal(frame, original)

    unseen_values = {"town": ["Hull", "Bath", None], "garden": [None, True, False], "size": np.nan}
    assert_valid_predictions(model, frame.head(3).assign(**unseen_values))
    assert_valid_predictions(model, pl.from_pandas(frame))


def round_trip_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), **options)


FRAME_CONVERSIONS = {
    "polars": pl.from_pandas,
    "arrow table": pa.Table.from_pandas,
    "arrow record batch": pa.RecordBatch.from_pandas,
    "csv": round_trip_csv,
    "csv as strings": lambda frame: round_trip_csv(frame, dtype=str),
    "csv with empty strings": lambda frame: round_trip_csv(frame, keep_default_na=False),
    "csv with arrow dtypes": lambda frame: round_trip_csv(frame, dtype_backend="pyarrow"),
    "polars csv": lambda frame: pl.read_csv(io.StringIO(frame.to_csv(index=False))),
    "object dtype": lambda frame: frame.astype(object),
    "array": lambda frame: frame.to_numpy(),
    "nested list": lambda frame: frame.to_numpy().tolist(),
    "reversed index": lambda frame: frame.set_axis(range(len(frame), 0, -1)),
    "whitespace and NFD": lambda frame: frame.assign(
        town=" " + frame["town"].str.normalize("NFD") + "\xa0"
    ),
    "mixed case": lambda frame: frame.assign(
        town=frame["town"].mask(frame.index % 3 == 0, frame["town"].str.upper())
    ),
    "missing value marker": lambda frame: frame.assign(
        size=frame["size"].map(str).where(frame["size"].notna(), " ? ")
    ),
    "decimal": lambda frame: frame.assign(size=frame["size"].map(str).map(Decimal)),
}


@pytest.mark.parametrize("conversion", FRAME_CONVERSIONS)
def test_predictions_do_not_depend_on_table_representation(conversion, housing_model):
    frame, y = make_housing_frame(INRLaplaceClassifier)
    converted = FRAME_CONVERSIONS[conversion](frame)
    model = make_fast_estimator(INRLaplaceClassifier).fit(converted, y)
    expected = stack_predictions(housing_model, frame)
    assert_allclose(stack_predictions(model, converted), expected, rtol=1e-5)


def test_numeric_frame_matches_array():
    X, y = make_table(INRLaplaceClassifier)
    expected = stack_predictions(make_fast_estimator(INRLaplaceClassifier).fit(X, y), X)
    for frame, labels in (
        (pd.DataFrame(X), pd.Series(y, dtype="Int64")),
        (pl.DataFrame(X), pl.Series(y)),
    ):
        model = make_fast_estimator(INRLaplaceClassifier).fit(frame, labels)
        assert_array_equal(stack_predictions(model, frame), expected)


def test_masked_array_entries_are_missing_values():
    X, y = make_table(INRLaplaceRegressor)
    model = make_fast_estimator(INRLaplaceRegressor).fit(np.ma.masked_greater(X, 1), y)
    reference = make_fast_estimator(INRLaplaceRegressor).fit(np.where(X > 1, np.nan, X), y)
    assert_same_predictions(model, reference, X)
    with pytest.raises(ValueError, match="missing value"):
        model.fit(X, np.ma.masked_greater(y, 1))


def test_qcut_intervals_are_categorical():
    X, y = make_table(INRLaplaceRegressor)
    frame = pd.DataFrame({"band": pd.qcut(X[:, 0], 5)})
    model = make_small_estimator(INRLaplaceRegressor, max_iter=40).fit(frame, y)
    assert model.score(frame, y) > 0.4


def test_integer_categories_match_floats_at_predict():
    codes = np.arange(120) % 3 * 10
    model = make_small_estimator(INRLaplaceRegressor, max_iter=40)
    model.fit(pd.DataFrame({"code": pd.Categorical(codes)}), codes == 10)
    predictions = model.predict(pd.DataFrame({"code": [0.0, 10.0, np.nan]}))
    assert_allclose(predictions[:2], [0, 1], atol=0.1)


def test_codes_differing_only_in_case_are_distinct():
    genotype = np.array(["AA", "Aa", "aa"] * 40, dtype=object)[:, None]
    model = make_small_estimator(INRLaplaceClassifier, max_iter=30).fit(genotype, genotype[:, 0])
    assert model.score(genotype, genotype[:, 0]) == 1


@pytest.mark.parametrize(
    ("values", "error_type", "message"),
    [
        (["1,5", "2,25"], ValueError, "'1,5' cannot be read"),
        (["1,200.50", "900"], ValueError, "'1,200.50' cannot be read"),
        (["$5", "$7"], ValueError, "cannot be read"),
        (["12%", "7%"], ValueError, "cannot be read"),
        ([*map(str, range(19)), "l2"], ValueError, "'l2' cannot be read"),
        (["03/04/2021", "05/04/2021"], ValueError, "day or the month first"),
        (["13/04/2021", "04/13/2021"], ValueError, "has the day first"),
        (["31/12/21", "30/12/21"], ValueError, "YYYY-MM-DD"),
        ([f"2021-02-{day}" for day in range(10, 30)], ValueError, "'2021-02-29' cannot be read"),
        ([*(f"10:{minute}" for minute in range(10, 29)), "noon"], ValueError, "'noon' cannot"),
        ([[1], [2]], TypeError, "list"),
        ([1, np.inf], ValueError, "infinity"),
    ],
)
def test_invalid_column_error_names_column(values, error_type, message):
    frame, y = make_housing_frame(n_rows=20)
    frame["price"] = list(values) * (20 // len(values))
    with pytest.raises(error_type, match=f"'price'.*{message}"):
        INRLaplaceRegressor().fit(frame, y)


def test_text_in_numeric_column_and_reordered_columns_are_rejected_at_predict(housing_model):
    frame, _ = make_housing_frame()
    with pytest.raises(ValueError, match=r"'size'.*'big'"):
        housing_model.predict(frame.assign(size="big"))
    with pytest.raises(ValueError, match="same order"):
        housing_model.predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize("n_members", [1, 4])
def test_unseen_missing_value_or_category_adds_column_variance(n_members):
    frame, y = make_housing_frame()
    is_complete = frame.notna().all(axis=1)
    frame = frame[is_complete]
    y = y[is_complete]
    model = make_small_estimator(INRLaplaceRegressor, n_members=n_members).fit(frame, y)
    missing_size = frame.assign(size=np.nan)
    unseen_town = frame.assign(town="Hull")
    for X_new, effect_std in ((missing_size, 0.5), (unseen_town, 1.5 * np.sqrt(2 / 9))):
        mean, std = model.predict(X_new, return_std=True)
        assert np.mean(np.abs(y - mean) < 2 * std) > 0.85
        # The town effect takes two values, both within 2 std, so a calibrated model covers every
        # row: bound the std instead. Bessel's correction for three levels is a factor of 1.22.
        assert std.mean() < 1.35 * np.hypot(effect_std, 0.1)
    batch_predictions = stack_predictions(model, pd.concat([frame, unseen_town]))[:, : len(frame)]
    assert_allclose(batch_predictions, stack_predictions(model, frame), rtol=1e-4, atol=1e-7)


def test_informative_missingness_is_learned(representative_class):
    X, _ = make_table(representative_class, 200)
    X[::2, 2] = np.nan
    X[:, 1] = np.nan
    y = np.isnan(X[:, 2]).astype(int)
    assert make_small_estimator(representative_class, max_iter=30).fit(X, y).score(X, y) > 0.95


def test_id_column_does_not_inflate_pickle(representative_class):
    X, y = make_table(representative_class, 50_000)
    frame = pd.DataFrame(X, columns=list("abc"))
    frame["id"] = [f"row-{index}" for index in range(len(X))]
    model = make_small_estimator(representative_class, n_members=1, max_iter=2, batch_size=256)
    assert model.fit(frame, y).score(frame[:500], y[:500]) > 0.7
    assert len(pickle.dumps(model)) < 200_000


def test_categories_of_zero_weight_rows_are_ignored(housing_model):
    frame, y = make_housing_frame(INRLaplaceClassifier)
    extended_frame = pd.concat([frame, frame.head(1).assign(town="Hull")])
    sample_weight = np.r_[np.ones(len(y)), 0]
    model = make_fast_estimator(INRLaplaceClassifier)
    model.fit(extended_frame, np.r_[y, 0], sample_weight)
    assert_same_predictions(model, housing_model, extended_frame)


def test_pandas_transform_output_config_is_supported():
    frame, y = make_housing_frame()
    with config_context(transform_output="pandas"):
        assert_valid_predictions(make_fast_estimator(INRLaplaceRegressor).fit(frame, y), frame)


def test_wide_frame_block_parsing_matches_per_column_parsing():
    frame, y = make_housing_frame(n_rows=60)
    numeric_block = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 20))).add_prefix("x")
    frame = pd.concat([numeric_block.mask(numeric_block > 2), frame], axis=1)
    frame["count"] = np.arange(60)
    frame.insert(3, "code", pd.Categorical(np.arange(60) % 3))
    model = make_fast_estimator(INRLaplaceRegressor).fit(frame, y)
    expected = stack_predictions(model, frame.astype(object))
    recast = frame.assign(code=np.arange(60) % 3, rooms=frame["rooms"].astype(float))
    for X_new in (recast, recast.convert_dtypes(), pl.from_pandas(recast)):
        assert_array_equal(stack_predictions(model, X_new), expected)
