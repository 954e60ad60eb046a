"""``partial_fit`` on streams: the warm-up, sorted rows and distribution shift."""

import copy
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

from skinrbdl import SFRClassifier, SFRRegressor
from skinrbdl._core import fit
from skinrbdl._preprocessing import added_features

from .datasets import (
    SHORT_MAX_ITER,
    compute_mean_width,
    compute_student_width,
    make_sorted_regression,
    make_weekday_regression,
    partial_fit_batches,
)
from .helpers import (
    SFR,
    assert_same_predictions,
    assert_valid_predictions,
    compute_coverage,
    compute_nll,
    make_small_estimator,
    make_table,
)
from .stored.scenarios import make_mixed_table

# The expected NLL of the true distribution, under Gaussian noise with a standard deviation of 1.
OPTIMAL_NLL = 1.42
# The levels of make_weekday_regression that a first fit observes.
INITIAL_LEVELS = ("work", "weekend")


def make_regressor(**parameters):
    return make_small_estimator(SFRRegressor, n_inducing=96, **parameters)


@cache
def fit_cached_regressor(make_dataset, *args, **kwargs):
    return make_regressor().fit(*make_dataset(*args, **kwargs))


def copy_fitted_regressor(make_dataset, *args, **kwargs):
    """Return a regressor fitted on ``make_dataset(*args, **kwargs)``, which may be updated."""
    return copy.deepcopy(fit_cached_regressor(make_dataset, *args, **kwargs))


def get_first_call_parameters(model):
    return {"classes": [0, 1, 2]} if is_classifier(model) else {}


def assert_calibrated(model, X, y, max_excess_nll=0.35):
    assert compute_nll(model, X, y) < OPTIMAL_NLL + max_excess_nll
    assert 0.82 < compute_coverage(model, X, y) < 0.98


def make_sine_regression(n_rows, seed, noise_std=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 4 * X[:, 0] + 4 * np.sin(X[:, 1]) + noise_std * rng.normal(size=n_rows)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_stream_from_single_row_is_calibrated_at_any_target_scale(scale):
    X, y = make_sine_regression(1000, 0)
    y = scale * y
    model = make_regressor()
    for start, stop in pairwise([0, 1, 2, 3, 5, 10, 30, 100, 300, 500]):
        model.partial_fit(X[start:stop], y[start:stop])
        coverage = compute_coverage(model, X[500:], y[500:])
        assert coverage > 0.6
        if stop >= 100:
            # The coverage has a standard error of 0.03, from 100 training and 500 test rows.
            assert coverage < 0.98
        elif stop > 1:
            # An exact interval from so few rows often covers every test row, so the upper bound
            # is on the width. The last training may have used half of the rows, which can
            # double the t quantile.
            assert compute_mean_width(model, X[500:]) < 3 * compute_student_width(y[:stop])
        else:
            # One target has no sample variance, and gives only an order of magnitude.
            assert compute_mean_width(model, X[500:]) < 1e3 * abs(y[0])
    assert_calibrated(model, X[500:], y[500:], max_excess_nll=np.log(scale) + 0.2)


def test_warm_up_equals_fit_on_buffered_rows_for_every_column_type(library):
    table, y = make_mixed_table(128)
    frame = table.to_pandas().assign(
        zoned=lambda columns: pd.to_datetime(columns["when"]).dt.tz_localize("Europe/Paris"),
        code=pd.Categorical(np.arange(128) % 3),
        flag=y > 0,
        count=np.where(np.arange(128) % 9, np.arange(128), np.nan),
    )
    sample_weight = 1 + np.arange(128) % 2
    model = make_small_estimator(SFRRegressor, max_iter=5)
    for indices in np.split(np.arange(128), [1, 2, 5, 8, 64]):
        X_batch = library(frame.iloc[indices].reset_index(drop=True))
        model.partial_fit(X_batch, y[indices], sample_weight[indices])
        model = pickle.loads(pickle.dumps(model))
    expected = make_small_estimator(SFRRegressor, max_iter=5).fit(library(frame), y, sample_weight)
    assert_same_predictions(model, expected, library(frame))


def test_updates_do_not_retrain_after_warm_up(sfr_class, monkeypatch):
    X, y = make_table(sfr_class, 2400)
    streamed = make_small_estimator(sfr_class, max_iter=SHORT_MAX_ITER)
    partial_fit_batches(streamed, X[:2000], y[:2000], 500, **get_first_call_parameters(streamed))
    assert streamed.n_kept_rows_ == 2000
    assert streamed.partial_fit(X[2000:2100], y[2000:2100]).n_kept_rows_ == 0
    fitted = make_small_estimator(sfr_class).fit(X[:100], y[:100])
    assert fitted.n_kept_rows_ == 0
    monkeypatch.setattr(fit, "train_members", None)
    for model in streamed, fitted:
        assert model.partial_fit(X[2100:], y[2100:]).score(X, y) > 0.8


def test_invalid_batch_and_input_mutation_leave_replay_buffer_unchanged():
    X, y = make_sine_regression(20, 0)
    expected = make_regressor(max_iter=SHORT_MAX_ITER).fit(X.copy(), y)
    model = make_regressor(max_iter=SHORT_MAX_ITER).partial_fit(X[:10], y[:10])
    X[:10] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(X, y)
    model.partial_fit(X[10:], y[10:])
    assert_same_predictions(model, expected, X[10:])


def test_initially_constant_target_is_learned():
    X, y = make_sine_regression(600, 0)
    X[:200, 2] = -9
    y[:200] = 0
    model = make_regressor().fit(X[:200], y[:200])
    partial_fit_batches(model, X[200:], y[200:], batch_size=100)
    assert_calibrated(model, *make_sine_regression(1000, 1), max_excess_nll=0.5)


@pytest.mark.parametrize(
    ("intercept", "slope", "batch_size"), [(-20, 5, 300), (-20, 5, 1), (0, -5, 50), (2000, 5, 20)]
)
def test_new_level_is_learned_without_degrading_initial_levels(intercept, slope, batch_size):
    model = copy_fitted_regressor(make_weekday_regression, 200, 0, INITIAL_LEVELS)
    X, y = make_weekday_regression(300, 1, [*INITIAL_LEVELS, "holiday"], intercept, slope)
    partial_fit_batches(model, X, y, batch_size)
    assert_calibrated(model, *make_weekday_regression(600, 2, INITIAL_LEVELS))
    assert_calibrated(model, *make_weekday_regression(600, 3, ["holiday"], intercept, slope))
    X_known, _ = make_weekday_regression(9, 4, ["holiday"])
    X_unknown, _ = make_weekday_regression(9, 4, ["strike"])
    assert (model.predict_std(X_unknown) > 2 * model.predict_std(X_known)).all()


def make_shop_regression(shop_ids, seed):
    """Return one row per entry of ``shop_ids``. A shop's effect does not depend on ``seed``."""
    effects = np.random.default_rng(9).normal(0, 4, 1000)
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(shop_ids))
    frame = pd.DataFrame({"x": x, "shop": [f"shop{shop_id}" for shop_id in shop_ids]})
    return frame, 3 * x + effects[shop_ids] + rng.normal(size=len(x))


def test_new_levels_are_learned_up_to_limit_and_unknown_beyond_it(monkeypatch):
    monkeypatch.setattr(added_features, "_MAX_EFFECTS", 300)
    model = make_regressor().fit(*make_shop_regression(np.arange(100).repeat(8), 0))
    partial_fit_batches(model, *make_shop_regression(np.arange(100, 400).repeat(8), 1), 200)
    size_at_limit = len(pickle.dumps(model))
    partial_fit_batches(model, *make_shop_regression(np.arange(400, 500).repeat(8), 2), 200)
    assert len(pickle.dumps(model)) == pytest.approx(size_at_limit, abs=100)
    for shop_ids in (np.arange(100), np.arange(100, 400)):
        assert_calibrated(model, *make_shop_regression(shop_ids.repeat(3), 3), max_excess_nll=0.45)
    # The coverage has a standard error of 0.03, from 100 initial levels and 500 test levels.
    assert 0.85 < compute_coverage(model, *make_shop_regression(np.arange(400, 900), 4)) < 0.98


@pytest.mark.parametrize("seed", range(4))
def test_classifier_learns_new_level_and_keeps_level_absent_from_update(seed):
    def make_dataset(n_rows, seed, levels):
        X, y = make_weekday_regression(n_rows, seed, levels, holiday_intercept=0, holiday_slope=-5)
        return X, y > 0

    model = make_small_estimator(SFRClassifier, random_state=seed)
    model.fit(*make_dataset(200, 0, INITIAL_LEVELS))
    model.partial_fit(*make_dataset(300, 1, ["work", "holiday"]))
    for level in (*INITIAL_LEVELS, "holiday"):
        assert model.score(*make_dataset(500, 2, [level])) > 0.88


# A column's initial value, and the function that maps codes in {-1, 0, 1} to its later values.
LATE_COLUMNS = {
    "constant": (2020, lambda codes: 2020 + codes),
    "missing_then_numeric": (np.nan, lambda codes: 1e6 * codes),
    "missing_then_text": (
        None,
        lambda codes: np.array(["cold", "mild", "warm"])[codes.astype(int) + 1],
    ),
    "missing_then_date": (
        None,
        lambda codes: [datetime.date(2020, 6, 15 + int(code)).isoformat() for code in codes],
    ),
}


def make_late_column_regression(n_rows, seed, column_type, is_informative):
    initial_value, encode_column = LATE_COLUMNS[column_type]
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    codes = is_informative * rng.integers(-1, 2, n_rows).astype(float)
    column = encode_column(codes) if is_informative else [initial_value] * n_rows
    return pd.DataFrame({"x": x, "late": column}), 5 * x + 12 * codes + rng.normal(size=n_rows)


@pytest.mark.parametrize("batch_size", [3, 300])
@pytest.mark.parametrize("column_type", LATE_COLUMNS)
def test_initially_uninformative_column_is_learned(column_type, batch_size):
    model = copy_fitted_regressor(
        make_late_column_regression, 200, 0, column_type, is_informative=False
    )
    X, y = make_late_column_regression(300, 1, column_type, is_informative=True)
    model = pickle.loads(pickle.dumps(partial_fit_batches(model, X, y, batch_size)))
    for is_informative in (False, True):
        assert_calibrated(model, *make_late_column_regression(600, 2, column_type, is_informative))


def test_new_missing_values_do_not_degrade_complete_rows():
    X, y = make_sine_regression(1000, 1)
    X[:700, 0] = np.nan
    model = copy_fitted_regressor(make_sine_regression, 300, 0).partial_fit(X, y)
    assert_calibrated(model, *make_sine_regression(1000, 2))
    # The coverage of 700 rows has a standard error of 0.011.
    assert 0.85 < compute_coverage(model, X[:700], y[:700]) < 0.95


@pytest.mark.parametrize("batch_size", [50, 1500])
def test_sorted_stream_extends_input_and_target_range(batch_size):
    model = copy_fitted_regressor(make_sorted_regression, 300, 0, start=0, stop=5)
    partial_fit_batches(model, *make_sorted_regression(1500, 1, start=5, stop=30), batch_size)
    assert model.inducing_points_[:, 0].max() > 15
    assert_calibrated(model, *make_sorted_regression(500, 2, start=0, stop=5))
    assert_calibrated(model, *make_sorted_regression(1000, 3, start=5, stop=30), max_excess_nll=0.5)


def test_higher_noise_in_new_region_does_not_affect_initial_region():
    model = copy_fitted_regressor(make_sorted_regression, 300, 0, start=0, stop=5)
    X, y = make_sorted_regression(1000, 1, start=6, stop=12, noise_std=6)
    partial_fit_batches(model, X, y, batch_size=100)
    assert_calibrated(model, *make_sorted_regression(500, 2, start=0, stop=5))
    X_test, y_test = make_sorted_regression(1000, 3, start=6, stop=12, noise_std=6)
    assert_calibrated(model, X_test, y_test, max_excess_nll=np.log(6) + 0.3)


def make_three_class_blobs():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=10_000)
    return 1.5 * np.eye(3)[y] + rng.normal(size=(len(y), 3)), y


@pytest.fixture(scope="module")
def blobs_refit_nll():
    X, y = make_three_class_blobs()
    model = make_small_estimator(SFRClassifier).fit(X[:7500], y[:7500])
    return compute_nll(model, X[7500:], y[7500:])


@pytest.mark.parametrize("n_initial_rows", [0, 300])
def test_stream_sorted_by_class_approaches_refit_nll(n_initial_rows, blobs_refit_nll):
    X, y = make_three_class_blobs()
    order = np.argsort(y[:7500], kind="stable")
    model = make_small_estimator(SFRClassifier, n_inducing=64)
    if n_initial_rows:
        initial_indices = order[:: 7500 // n_initial_rows]
        model.fit(X[initial_indices], y[initial_indices])
    for indices in np.split(order, 30):
        assert model.partial_fit(X[indices], y[indices], classes=[0, 1, 2]).n_kept_rows_ <= 2048
    assert model.n_kept_rows_ == 0
    assert compute_nll(model, X[7500:], y[7500:]) < blobs_refit_nll + 0.1


@pytest.mark.parametrize(("noise_std", "batch_size"), [(4, 100), (4, 2), (4, 600), (100, 100)])
def test_intervals_adapt_to_increased_noise(noise_std, batch_size):
    model = copy_fitted_regressor(make_sine_regression, 300, 0)
    partial_fit_batches(model, *make_sine_regression(600, 1, noise_std), batch_size)
    X_test, y_test = make_sine_regression(2000, 2, noise_std)
    assert_calibrated(model, X_test, y_test, max_excess_nll=np.log(noise_std) + 0.15)


def test_decreased_noise_narrows_intervals_only_after_it_dominates_stream():
    model = make_regressor().fit(*make_sine_regression(600, 0))
    partial_fit_batches(model, *make_sine_regression(100, 1, noise_std=0.2), batch_size=50)
    # The coverage has a standard error of 0.014, from 600 training and 1,000 test rows.
    assert 0.8 < compute_coverage(model, *make_sine_regression(1000, 2)) < 0.95
    X_test, _ = make_sine_regression(100, 2)
    initial_std = model.predict_std(X_test).mean()
    partial_fit_batches(model, *make_sine_regression(3000, 3, noise_std=0.2), batch_size=300)
    assert model.predict_std(X_test).mean() < 0.6 * initial_std


def test_noise_is_updated_per_target():
    def make_dataset(n_rows, seed, second_noise_std):
        X, first_target = make_sine_regression(n_rows, seed)
        _, second_target = make_sine_regression(n_rows, seed, second_noise_std)
        return X, np.c_[first_target, second_target]

    model = make_regressor().fit(*make_dataset(300, 0, second_noise_std=1))
    model.partial_fit(*make_dataset(600, 1, second_noise_std=5))
    X_test, _ = make_sine_regression(200, 2)
    assert_allclose(np.median(model.predict_std(X_test), 0), [1, 5], rtol=0.3)


def test_target_outliers_do_not_inflate_noise():
    X, y = make_sine_regression(100, 1)
    y[[20, 70]] = [1e9, -1e4]
    model = copy_fitted_regressor(make_sine_regression, 300, 0)
    partial_fit_batches(model, X, y, batch_size=1)
    assert_calibrated(model, *make_sine_regression(1000, 2), max_excess_nll=0.2)


def test_concurrent_updates_lose_no_rows():
    X, y = make_table(SFRRegressor, 80, seed=1)
    unfitted = make_small_estimator(SFRRegressor, max_iter=20)
    fitted = make_small_estimator(SFRRegressor, max_iter=20).fit(*make_table(SFRRegressor, 300))
    expected = copy.deepcopy(fitted).partial_fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for model in unfitted, fitted:
            list(pool.map(model.partial_fit, np.split(X, 20), np.split(y, 20)))
    assert unfitted.n_kept_rows_ == 80
    assert_same_predictions(fitted, expected, X, tolerance=1e-6)


def test_default_model_pickle_is_under_eight_megabytes(sfr_class):
    X, y = make_table(sfr_class, 2000)
    X = np.c_[X, np.random.default_rng(0).normal(size=(2000, 27))]
    model = sfr_class(max_iter=2, random_state=0)
    model.partial_fit(X[:1900], y[:1900], **get_first_call_parameters(model))
    model.partial_fit(X[1900:] + 9, y[1900:])
    assert len(pickle.dumps(model)) < 8e6


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    sfr_class=st.sampled_from(SFR),
    n_initial_rows=st.sampled_from([1, 3, 30, 110]),
    batches=st.lists(
        st.fixed_dictionaries(
            {
                "n_rows": st.sampled_from([1, 2, 30]),
                "offset": st.sampled_from([0, 5, 1e12]),
                "scale": st.sampled_from([0, 1, 1, 1e9]),
                "weight": st.sampled_from([1e-9, 1, 1, 1e9]),
                "level": st.sampled_from(["a", "b", "c", None]),
                "late": st.sampled_from([np.nan, 0, 1e-30, 7]),
            }
        ),
        min_size=1,
        max_size=5,
    ),
)
def test_predictions_are_valid_after_arbitrary_stream(sfr_class, n_initial_rows, batches):
    model = make_small_estimator(sfr_class, max_iter=3, n_members=2)

    def make_batch(n_rows, offset=0, scale=1, weight=1, level="a", late=np.nan):
        X, y = make_table(sfr_class, n_rows, seed=n_rows)
        frame = pd.DataFrame(X + offset).assign(level=level, late=late, fixed=offset)
        if not is_classifier(model):
            y = scale * y
        return frame.rename(columns=str), y, np.full(n_rows, weight)

    X, y, _ = make_batch(n_initial_rows)
    if n_initial_rows > 100:
        model.fit(X, y)
    else:
        model.partial_fit(X, y, **get_first_call_parameters(model))
    X_test, _, _ = make_batch(5)
    for batch in batches:
        X, y, sample_weight = make_batch(**batch)
        model.partial_fit(X, y, sample_weight=sample_weight)
        assert_valid_predictions(model, X)
        assert_valid_predictions(model, X_test)
