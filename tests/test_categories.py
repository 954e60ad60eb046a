"""Categorical columns of any cardinality, their target encoding, and free text."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor

from .helpers import (
    assert_same_predictions,
    compute_coverage,
    compute_nll,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    make_target,
    stack_predictions,
)
from .stored.scenarios import make_mixed_table

# A low-discrepancy sequence: any contiguous slice is close to standard normal.
LEVEL_EFFECTS = norm.ppf(np.arange(1, 4001) * 0.618034 % 1)


def make_shop_table(shop_ids, seed=0, noise=0.3):
    """Return columns shop and x, one row per ID, and y = level effect + 0.3 x + noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(shop_ids))
    X = pd.DataFrame({"shop": [f"s{shop_id}" for shop_id in shop_ids], "x": x})
    return X, LEVEL_EFFECTS[shop_ids] + 0.3 * x + noise * rng.normal(size=len(X))


def test_effects_of_1000_levels_are_learned(library):
    X, y = make_shop_table(np.random.default_rng(0).integers(1000, size=5000))
    model = make_small_estimator(INRLaplaceRegressor, max_iter=2).fit(library(X[:4000]), y[:4000])
    assert model.score(library(X[4000:]), y[4000:]) > 0.8


def test_level_effects_are_learned_for_both_tasks(representative_class):
    X, signal = make_shop_table(np.arange(1200) % 150, noise=0.1)
    y = make_target(representative_class, signal)
    model = make_small_estimator(representative_class).fit(X[:900], y[:900])
    assert model.score(X[900:], y[900:]) > 0.75


@pytest.mark.parametrize(("n_shops", "noise"), [(20, 0.1), (100, 0.1), (1500, 0.3)])
def test_unseen_level_gets_between_level_variance(n_shops, noise):
    train_ids = np.random.default_rng(0).integers(n_shops, size=2000)
    X, y = make_shop_table(train_ids, noise=noise)
    model = make_small_estimator(INRLaplaceRegressor, max_iter=5).fit(X, y)
    X_unseen, y_unseen = make_shop_table(np.arange(2000, 4000), 1, noise)
    between_level_std = LEVEL_EFFECTS[:n_shops].std()
    assert model.predict_std(X_unseen).mean() == pytest.approx(between_level_std, rel=0.2)
    # A std that is 20% too large covers 0.95, and 2,000 rows have a standard error below 0.007.
    assert 0.83 < compute_coverage(model, X_unseen, y_unseen) < 0.97
    # A standard normal has an NLL of 1.42; a mixture of a few narrow modes would have far more.
    assert compute_nll(model, X_unseen, y_unseen) < 1.6
    assert model.predict_std(X).mean() < 0.6


@pytest.mark.parametrize("has_id_column", [False, True])
def test_single_categorical_column_with_duplicate_rows_is_learned(has_id_column):
    shop_ids = np.arange(400) % 20
    X = make_shop_table(shop_ids)[0][["shop"]]
    y = LEVEL_EFFECTS[shop_ids]
    if has_id_column:
        X = X.assign(id=[f"r{index}" for index in range(400)])
    assert make_small_estimator(INRLaplaceRegressor, max_iter=15).fit(X, y).score(X, y) > 0.95


def test_rare_level_effect_is_shrunk_toward_mean():
    shop_ids = np.r_[np.arange(100).repeat(10), 100:600]
    X, y = make_shop_table(shop_ids, noise=1)
    model = make_small_estimator(INRLaplaceRegressor).fit(X, y)
    level_means = pd.Series(y - 0.3 * X["x"]).groupby(shop_ids).mean().to_numpy()
    predictions = model.predict(make_shop_table(np.arange(600))[0].assign(x=0.0))
    frequent_slope = np.polyfit(level_means[:100], predictions[:100], 1)[0]
    rare_slope = np.polyfit(level_means[100:], predictions[100:], 1)[0]
    # The posterior mean of a level with n rows is n / (n + 1) times its sample mean.
    assert frequent_slope == pytest.approx(0.91, abs=0.17)
    assert rare_slope == pytest.approx(0.5, abs=0.17)


def test_frequent_levels_interact_with_numeric_columns():
    shop_ids = np.arange(4000) % 60
    X, _ = make_shop_table(shop_ids)
    effects = LEVEL_EFFECTS[shop_ids]
    y = effects + np.sign(np.sin(50 * effects)) * X["x"].to_numpy()
    model = INRLaplaceRegressor(max_iter=6, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.9


def test_uninformative_categorical_column_is_dropped_and_not_pickled():
    X, y = make_table(INRLaplaceRegressor, 400)
    X = pd.DataFrame(X, columns=list("abc"))
    expected = stack_predictions(make_fast_estimator(INRLaplaceRegressor).fit(X, y), X)
    for n_codes in (50, 200, 10**9):
        codes = np.random.default_rng(1).integers(n_codes, size=400)
        X_coded = X.assign(code=[f"secret{code}" for code in codes])
        model = make_fast_estimator(INRLaplaceRegressor).fit(X_coded, y)
        assert b"secret" not in pickle.dumps(model), f"{n_codes=}"
        assert_array_equal(stack_predictions(model, X_coded), expected, err_msg=f"{n_codes=}")


def test_id_only_table_predicts_marginal_std():
    X = [[f"secret{index}"] for index in range(25)]
    y = np.random.default_rng(0).normal(size=25)
    model = make_small_estimator(INRLaplaceRegressor, n_members=10).fit(X, y)
    assert b"secret" not in pickle.dumps(model)
    assert model.predict_std([["secret3"]])[0] == pytest.approx(y.std(), rel=0.4)


def test_ordered_categorical_interpolates_unseen_levels(library):
    grades = list("qwertyuiopas")

    def make_grade_table(ranks):
        column = pd.Categorical.from_codes(ranks, grades, ordered=True)
        table = library(pd.DataFrame({"grade": column}))
        return table.cast({"grade": pl.Enum(grades)}) if library is pl.from_pandas else table

    train_ranks = np.random.default_rng(0).choice([0, 1, 2, 3, 8, 9, 10, 11], 300)
    y = train_ranks + np.random.default_rng(1).normal(size=300)
    model = make_small_estimator(INRLaplaceRegressor, max_iter=25)
    model.fit(make_grade_table(train_ranks), y)
    assert (np.diff(model.predict(make_grade_table([3, 4, 7, 8]))) > 0).all()
    assert_allclose(model.predict(make_grade_table(np.arange(12))), np.arange(12), atol=1.2)


def test_zero_padded_code_is_categorical_and_matches_its_numeric_form(library):
    levels = np.arange(600) % 60
    X = pd.DataFrame({"zip": [f"{2100 + 400 * level:05}" for level in levels]})
    y = LEVEL_EFFECTS[levels]
    model = make_small_estimator(INRLaplaceRegressor, max_iter=8).fit(library(X), y)
    assert model.score(library(X), y) > 0.95
    expected = stack_predictions(model, library(X))
    for dtype in (int, float):
        assert_array_equal(stack_predictions(model, library(X.astype(dtype))), expected)


def test_number_matching_two_codes_is_rejected():
    X = pd.DataFrame({"code": ["007", "07", "100"] * 10})
    model = make_fast_estimator(INRLaplaceRegressor).fit(X, np.arange(30) % 3)
    with pytest.raises(ValueError, match=r"'code' holds 7.*'007', '07'"):
        model.predict(pd.DataFrame({"code": [7]}))


def test_nullable_int64_codes_keep_full_precision(library):
    codes = pd.array([2**60, 2**60 + 1, None] * 30, dtype="Int64")
    y = np.arange(90) % 3
    model = make_small_estimator(INRLaplaceClassifier, max_iter=30)
    model.fit(pd.DataFrame({"c": pd.Categorical(codes)}), y)
    assert model.score(library(pd.DataFrame({"c": codes})), y) == 1


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
def test_arrow_dictionary_nulls_are_missing_values(null_encoding):
    colors = pa.array(["red", "blue", None] * 30).dictionary_encode(null_encoding)
    numbers = pa.array([1.0, 2.0, None] * 30).dictionary_encode(null_encoding)
    X = pa.table({"c": colors})
    y = np.arange(90) % 3
    assert make_small_estimator(INRLaplaceClassifier, max_iter=30).fit(X, y).score(X, y) == 1
    for estimator_class, target in ((INRLaplaceClassifier, colors), (INRLaplaceRegressor, numbers)):
        for container in (target, pa.chunked_array([target]), pa.table({"y": target})):
            with pytest.raises(ValueError, match="missing value"):
                estimator_class().fit(X, container)
    with pytest.raises(ValueError, match=r"sample_weight.*missing"):
        INRLaplaceClassifier().fit(X, y, pa.chunked_array([numbers]))
    with pytest.raises(ValueError, match=r"groups.*missing"):
        INRLaplaceClassifier().fit(X, y, groups=X["c"])


def make_reviews(n_rows, vocabulary, separator):
    """Return 12-token texts, labeled by whether vocabulary[0] outnumbers vocabulary[1]."""
    tokens = np.random.default_rng(0).choice([*vocabulary[2:], *vocabulary[:2] * 15], (n_rows, 12))
    X = pd.DataFrame({"review": list(map(separator.join, tokens))})
    return X, (tokens == vocabulary[0]).sum(1) > (tokens == vocabulary[1]).sum(1)


@pytest.mark.parametrize(
    ("vocabulary", "separator"),
    [
        (["broken", "lovely", *(f"word{index}" for index in range(300))], " "),
        ([chr(0x4E00 + index) for index in range(300)], ""),
    ],
    ids=["space-separated", "CJK"],
)
def test_free_text_is_learned_and_not_pickled(vocabulary, separator, library):
    X, y = make_reviews(1500, vocabulary, separator)
    model = make_small_estimator(INRLaplaceClassifier, max_iter=5).fit(library(X[:1000]), y[:1000])
    assert model.score(library(X[1000:]), y[1000:]) > 0.88
    pickled = pickle.dumps(model)
    assert X["review"][0].encode() not in pickled
    assert b"broken" not in pickled


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_words", [10, 1000], ids=["shared words", "distinct words"])
def test_words_are_selected_only_if_fewer_than_levels(n_words, seed):
    rng = np.random.default_rng(seed)
    words = rng.integers(n_words, size=(200 if n_words == 10 else 50, 3))
    rows = words[rng.integers(len(words), size=600)]
    X = pd.DataFrame({"name": [" ".join(f"w{word}" for word in row) for row in rows]})
    y = rng.normal(size=n_words)[rows].sum(1) + 0.5 * rng.normal(size=600)
    model = make_fast_estimator(INRLaplaceRegressor, random_state=seed).fit(X, y)
    sources = [encoding.source for encoding in model._fitted.encoder.target_encodings]
    # Source 0 is the text's levels, and source 2 its words.
    assert (2 in sources) == (n_words == 10)
    assert 0 in sources or n_words == 10


def test_word_bigrams_are_learned():
    rng = np.random.default_rng(0)
    phrases = np.array(["not bad and good", "not good and bad"])
    y = rng.integers(2, size=300)
    X = [[f"{phrases[label]} item{rng.integers(999)}"] for label in y]
    model = make_small_estimator(INRLaplaceClassifier).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95


def test_sample_weight_equals_repeated_rows_for_every_column_type(sfr_class):
    X, signal = make_mixed_table(300)
    y = make_target(sfr_class, signal)
    counts = np.arange(300) % 3
    indices = np.random.default_rng(0).permutation(np.arange(300).repeat(counts))
    weighted = make_fast_estimator(sfr_class).fit(X, y, counts)
    repeated = make_fast_estimator(sfr_class).fit(X.take(indices), y[indices])
    assert len(weighted._fitted.encoder.target_encodings) >= 2
    assert_same_predictions(weighted, repeated, X)
    weighted.partial_fit(X, y, sample_weight=counts)
    repeated.partial_fit(X.take(indices), y[indices])
    assert_same_predictions(weighted, repeated, X)


def test_partial_fit_learns_from_every_column_type():
    X, y = make_mixed_table(900)
    X_test = X[700:]
    y_test = y[700:]
    nll_reductions = []
    # partial_fit leaves the level and word effects fixed, so the reduction is small relative to
    # the variation between seeds.
    for seed in range(4):
        model = make_small_estimator(SFRRegressor, n_inducing=128, random_state=seed)
        model.fit(X[:200], y[:200])
        initial_nll = compute_nll(model, X_test, y_test)
        initial_r2 = model.score(X_test, y_test)
        model.partial_fit(X[200:700], y[200:700])
        assert model.score(X_test, y_test) > initial_r2
        nll_reductions.append(initial_nll - compute_nll(model, X_test, y_test))
    assert np.mean(nll_reductions) > 0
    assert model.inducing_points_.shape == (128, 6)
    assert np.isnan(model.inducing_points_).all()
