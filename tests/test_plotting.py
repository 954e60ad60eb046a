import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skinrbdl import INRLaplaceRegressor, SFRClassifier, unwrap
from skinrbdl.metrics import interval_coverage
from skinrbdl.plotting import (
    IntervalCalibrationDisplay,
    PredictiveBandDisplay,
    RejectionCurveDisplay,
    UncertaintyMapDisplay,
)

from .helpers import make_fast_estimator, make_small_estimator, make_table

# Invalid as mathtext, and a legend omits labels with a leading underscore by default.
SPECIAL_LABEL = r"_cost in $\nonsense{ or $"


@pytest.fixture(autouse=True)
def agg_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted_regression():
    X, y = make_table(INRLaplaceRegressor)
    pipeline = make_pipeline(StandardScaler(), make_fast_estimator(INRLaplaceRegressor))
    return pipeline.fit(X, y), X, y


def get_upper_edge(band, grid):
    """Return the largest y of the band's polygon at each x in grid, shape (len(grid),)."""
    vertices = band.get_paths()[0].vertices
    return np.array([vertices[vertices[:, 0] == x, 1].max() for x in grid])


def test_calibration_display_plots_observed_coverage(fitted_regression):
    model, X, y = fitted_regression
    display = IntervalCalibrationDisplay.from_estimator(model, X, y, coverages=[0.5, 0.9])
    expected = [
        [level, interval_coverage(y, unwrap(model).predict_interval(X, level))]
        for level in (0.5, 0.9)
    ]
    assert_allclose(display.line_.get_xydata(), expected)
    overlay = IntervalCalibrationDisplay.from_predictions(
        [0], [[[1, 2]]], [0.5], name=SPECIAL_LABEL, ax=display.ax_
    )
    assert_allclose(overlay.line_.get_xydata(), [[0.5, 0]])
    display.figure_.canvas.draw()
    legend_labels = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert legend_labels == ["INRLaplaceRegressor", SPECIAL_LABEL]


def test_rejection_curve_starts_at_error_on_all_rows(fitted_regression):
    model, X, _ = fitted_regression
    residuals = np.resize([1, -3], len(X))
    y = model.predict(X) + residuals
    display = RejectionCurveDisplay.from_estimator(model, X, y[:, None])
    assert_allclose(display.line_.get_xydata()[0], [0, 5])
    X, y = make_table(SFRClassifier, 400)
    classifier = make_small_estimator(SFRClassifier).fit(X[:100], y[:100])
    error_rates = RejectionCurveDisplay.from_estimator(classifier, X, y).line_.get_ydata()
    assert error_rates[0] == pytest.approx(1 - classifier.score(X, y))
    assert error_rates[200] < error_rates[0]


def test_band_display_separates_aleatoric_from_total_uncertainty():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(400, 1))
    y = X * [-1, 3] + [0.1, 0.5] * rng.normal(size=(400, 2))
    model = make_small_estimator(INRLaplaceRegressor, max_iter=15).fit(X, y)
    display = PredictiveBandDisplay.from_estimator(model, X, y, target=1)
    grid = display.x[:, None]
    assert grid.min() < X.min()
    mean = display.line_.get_ydata()
    assert_allclose(mean, model.predict(grid)[:, 1])
    total_edge = get_upper_edge(display.total_band_, display.x)
    assert_allclose(total_edge, model.predict_interval(grid, 0.9545)[:, 1, 1])
    noise_edge = get_upper_edge(display.noise_band_, display.x)
    assert (noise_edge < total_edge).all()
    # Two standard deviations of target 1's noise, to about four standard errors.
    assert np.median(noise_edge - mean) == pytest.approx(2 * 0.5, rel=0.15)


def test_band_from_variances_spans_two_standard_deviations():
    display = PredictiveBandDisplay.from_predictions([0, 1], [0, 5], [1, 1], [3, 3])
    assert get_upper_edge(display.noise_band_, [0, 1]).tolist() == [2, 7]
    assert get_upper_edge(display.total_band_, [0, 1]).tolist() == [4, 9]


def test_count_target_plots_respect_support_and_discrete_nominal_coverage():
    X, signal = make_table(INRLaplaceRegressor, 3000)
    y = np.random.default_rng(0).poisson(np.exp(signal - 1))
    model = make_small_estimator(INRLaplaceRegressor).fit(X[:1000], y[:1000])
    band = PredictiveBandDisplay.from_estimator(model, X)
    assert band.total_band_.get_paths()[0].vertices[:, 1].min() == 0
    curve = IntervalCalibrationDisplay.from_estimator(
        model, X[1000:], y[1000:], coverages=[0.1, 0.5]
    )
    assert curve.nominal[0] > 0.4
    assert_allclose(curve.observed, curve.nominal, atol=0.04)


def test_uncertainty_map_is_not_transposed():
    X, y = make_table(SFRClassifier)
    model = make_small_estimator(SFRClassifier, max_iter=20).fit(X[:, :2], y)
    display = UncertaintyMapDisplay.from_estimator(
        model, X[:, :2], features=(1, 0), kind="total", grid_resolution=5
    )
    expected = model.predict_uncertainty([[display.x1[3], display.x0[1]]]).total[0]
    assert display.surface_.get_array()[3, 1] == pytest.approx(expected)


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_dataframe_column_names_are_literal_axis_labels(convert_frame):
    X, y = make_table(INRLaplaceRegressor)
    town = np.where(y > 1, "Bath", "Hull")
    frame = pd.DataFrame({SPECIAL_LABEL: X[:, 0], "rooms": X[:, 1].astype(int), "town": town})
    frame = convert_frame(frame.set_axis(range(500, 620)))
    model = make_fast_estimator(INRLaplaceRegressor).fit(frame, y)
    band = PredictiveBandDisplay.from_estimator(
        model, frame, pd.Series(y, name=SPECIAL_LABEL), feature=SPECIAL_LABEL
    )
    surface = UncertaintyMapDisplay.from_estimator(
        model, frame, features=("rooms", SPECIAL_LABEL), grid_resolution=5
    )
    for display in (band, surface):
        display.figure_.canvas.draw()
        assert display.ax_.get_ylabel() == SPECIAL_LABEL
    expected_grid = convert_frame(pd.DataFrame({SPECIAL_LABEL: band.x, "rooms": 0, "town": "Hull"}))
    assert_allclose(band.mean, model.predict(expected_grid))
    with pytest.raises(ValueError, match="holds categories"):
        PredictiveBandDisplay.from_estimator(model, frame, feature="town")


def test_grid_preserves_column_that_pipeline_transforms():
    X, y = make_table(INRLaplaceRegressor)
    frame = pd.DataFrame({"x": X[:, 0], "when": pd.date_range("2025", periods=len(y))})
    month_extractor = FunctionTransformer(lambda rows: rows.assign(when=rows["when"].dt.month))
    model = make_pipeline(month_extractor, make_small_estimator(INRLaplaceRegressor, max_iter=40))
    band = PredictiveBandDisplay.from_estimator(model.fit(frame, y), frame, feature="x", margin=0)
    assert band.mean[-1] > band.mean[0] + 2


def test_invalid_argument_error_states_cause(fitted_regression):
    model, X, y = fitted_regression
    with pytest.raises(ValueError, match="kind"):
        UncertaintyMapDisplay.from_estimator(model, X, kind="noise")
    with pytest.raises(ValueError, match="two different"):
        UncertaintyMapDisplay.from_estimator(model, X, features=(0, 0))
    with pytest.raises(ValueError, match=r"shape \(3, 2\)"):
        UncertaintyMapDisplay.from_predictions([0, 1], [0, 1, 2], np.zeros((2, 3)))
    with pytest.raises(ValueError, match="y has shape"):
        RejectionCurveDisplay.from_estimator(model, X, y[1:])
