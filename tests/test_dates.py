"""Dates, times of day and durations."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor
from skinrbdl._preprocessing.schema import Schema
from skinrbdl._preprocessing.table import Table

from .helpers import (
    assert_valid_predictions,
    compute_coverage,
    make_fast_estimator,
    make_small_estimator,
    stack_predictions,
)

# Varying times of day over two years, across daylight saving transitions, with one missing value.
TIMESTAMPS = pd.Series(pd.date_range("2020-01-01 12:00", periods=500, freq="2111min"))
TIMESTAMPS[3] = None


def parse_column(column, fit_column=None):
    """Return the feature matrix of column under the schema of fit_column (default: column)."""

    def to_table(values):
        return Table.from_input(
            values.to_frame("c") if isinstance(values, pd.Series) else values, False
        )

    schema = Schema.from_table(to_table(column if fit_column is None else fit_column))
    return schema.parse_table(to_table(column)).matrix


def round_trip_csv(column):
    return pd.read_csv(io.StringIO(pd.DataFrame({"c": column, "other": 0}).to_csv()))["c"]


def convert_timestamps(time_zone):
    return TIMESTAMPS.dt.tz_localize("UTC").dt.tz_convert(time_zone)


@pytest.mark.parametrize(
    "column",
    [
        TIMESTAMPS,
        TIMESTAMPS.dt.floor("D"),
        TIMESTAMPS.dt.date,
        convert_timestamps("Europe/Paris"),
        TIMESTAMPS.dt.time,
        TIMESTAMPS - TIMESTAMPS[7],
    ],
    ids=["timestamp", "midnight", "date", "time zone", "time", "duration"],
)
def test_typed_column_and_csv_text_parse_equally(column, library):
    expected = parse_column(column)
    assert np.isnan(expected[3, 0])
    assert len(np.unique(expected[:, 0])) > 400
    for variant in (column, round_trip_csv(column)):
        frame = library(variant.to_frame("c"))
        assert_allclose(parse_column(frame), expected, atol=1e-6)
        assert_allclose(parse_column(frame, fit_column=column), expected, atol=1e-6)
    assert_allclose(parse_column(column.to_numpy()[:, None]), expected, atol=1e-6)


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M UTC",
    ],
)
def test_unambiguous_date_formats_are_parsed(date_format):
    text = TIMESTAMPS.dt.strftime(date_format).fillna("n/a")
    expected = parse_column(TIMESTAMPS)
    assert_array_equal(parse_column(text), expected)
    # A single row can be ambiguous, so it uses the day-month order inferred at fit time.
    assert_array_equal(parse_column(text[1:2], fit_column=text), expected[1:2])


def test_iso_durations_months_and_periods_are_parsed():
    durations = pd.Series(["P1DT2H", "-PT1.5S", "P2W"])
    assert_array_equal(parse_column(durations)[:, 0], [93_600, -1.5, 1_209_600])
    months = pd.Series(pd.period_range("2020-01", periods=30, freq="M"))
    for column in (months, months.astype(str)):
        assert_array_equal(parse_column(column), parse_column(months.dt.start_time))


@pytest.mark.parametrize("time_zone", ["Europe/Paris", "Asia/Kolkata"])
def test_timestamps_are_converted_to_fit_time_zone(time_zone):
    fit_column = convert_timestamps(time_zone)
    for column in (
        convert_timestamps("UTC"),
        round_trip_csv(convert_timestamps("America/New_York")),
        fit_column.dt.tz_localize(None),
    ):
        assert_allclose(parse_column(column, fit_column), parse_column(fit_column), atol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"), [([2021, 2022], "'2021' cannot"), (["03/04/2021"], "month first")]
)
def test_ambiguous_date_is_rejected_at_predict(values, message):
    with pytest.raises(ValueError, match=f"'c' holds dates.*{message}"):
        parse_column(pd.Series(values), fit_column=TIMESTAMPS)


def test_durations_mixed_with_labels_are_categorical():
    assert_array_equal(parse_column(pd.Series(["30 days", "60 days", "never"])), [[0], [1], [2]])


def test_date_features_capture_season_weekday_and_holidays(library):
    day = pd.date_range("2015-01-01", periods=2190)
    is_thanksgiving = (day.month == 11) & (day.day_of_week == 3) & ((day.day - 1) // 7 == 3)
    is_holiday = is_thanksgiving | ((day.month == 7) & (day.day == 4))
    y = 3 * (day.day_of_week > 4) + np.sin(2 * np.pi * day.day_of_year / 365) - 4 * is_holiday
    y = np.asarray(y) + 0.2 * np.random.default_rng(0).normal(size=len(day))
    X = library(pd.DataFrame({"day": day}))
    model = make_small_estimator(INRLaplaceRegressor).fit(X[:1825], y[:1825])
    assert model.score(X[1825:], y[1825:]) > 0.9
    test_errors = np.abs(model.predict(X) - y)[1825:]
    assert test_errors[is_holiday[1825:]].mean() < 2


def test_timestamp_features_capture_hour_of_day():
    elapsed_days = np.sort(np.random.default_rng(0).uniform(0, 90, 900))
    timestamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(elapsed_days, "D")
    X = pd.DataFrame({"when": timestamps})
    is_night = (timestamps.hour < 6) | (timestamps.hour >= 22)
    model = make_small_estimator(INRLaplaceClassifier).fit(X[:700], is_night[:700])
    assert model.score(X[700:], is_night[700:]) > 0.9


def make_random_walk(seed, n_days=400):
    """Return daily dates, and a random walk whose steps and observation noise have std 0.1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=n_days)})
    return X, 0.1 * rng.normal(size=n_days).cumsum() + 0.1 * rng.normal(size=n_days)


def test_forecast_uncertainty_grows_like_random_walk():
    coverages = []
    widths = []
    for seed in range(6):
        X, y = make_random_walk(seed)
        model = make_small_estimator(INRLaplaceRegressor).fit(X[:300], y[:300])
        weekly_stds = [model.predict_std(X[day : day + 7]).mean() for day in (150, 310, 390)]
        assert (np.diff(weekly_stds) > 0).all()
        coverages.append(compute_coverage(model, X[300:], y[300:]))
        widths.append(np.diff(model.predict_interval(X[300:], 0.9)).mean())
    assert np.mean(coverages) > 0.8
    # Six calibrated paths can all lie within their intervals, so bound the width instead. The
    # Kalman filter's forecast variance at horizon h is 0.1² (h + 1.62). The model estimates the
    # rate from about five increments per path and is conservative, hence the factor of 2.
    optimal_width = 2 * norm.ppf(0.95) * 0.1 * np.sqrt(np.arange(1, 101) + 1.62).mean()
    assert np.mean(widths) < 2 * optimal_width


def test_partial_fit_reduces_std_at_newly_observed_dates():
    X, y = make_random_walk(0)
    model = make_small_estimator(SFRRegressor).fit(X[:300], y[:300])
    initial_std = model.predict_std(X[390:]).mean()
    assert model.partial_fit(X[300:], y[300:]).predict_std(X[390:]).mean() < initial_std / 2


def test_extreme_and_missing_dates_give_valid_predictions(representative_class):
    X, y = make_random_walk(0, 100)
    model = make_fast_estimator(representative_class).fit(X, y > np.median(y))
    X_new = pd.DataFrame({"day": ["0001-01-01", "9999-12-31T23:59:59+01:00", None, "2020-02-02"]})
    assert_valid_predictions(model, X_new)
    batch_predictions = stack_predictions(model, X_new)[:, 3:]
    assert_allclose(batch_predictions, stack_predictions(model, X_new[3:]), rtol=1e-4, atol=1e-7)
