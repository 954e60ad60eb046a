import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, metrics
from skinrbdl.model_selection import GapSplit

from .helpers import make_fast_estimator, make_small_estimator, make_table

_rng = np.random.default_rng(0)
Y = _rng.normal(size=30)
DRAWS = _rng.normal(size=(30, 9))
PROBABILITIES = _rng.dirichlet([1, 1, 1], 30)
LABELS = _rng.integers(3, size=30)
COUNTS = np.arange(30) % 3


def test_crps_matches_known_values():
    # The integral of (CDF - step)² over three intervals: 1 / 9 + 4 / 9 + 2 * 1 / 9.
    assert metrics.crps([2], [[4, 0, 1]]) == pytest.approx(7 / 9)
    assert metrics.crps([2, 0], [[5], [-1]]) == pytest.approx(2)
    quantiles = np.tile(norm.ppf((np.arange(500) + 0.5) / 500), (30, 1))
    gaussian_crps = Y * (2 * norm.cdf(Y) - 1) + 2 * norm.pdf(Y) - np.pi**-0.5
    assert metrics.crps(Y, quantiles) == pytest.approx(gaussian_crps.mean(), rel=1e-3)


def test_sorted_crps_matches_pairwise_estimator():
    mean_pair_distance = np.abs(DRAWS[:, None] - DRAWS[:, :, None]).mean()
    expected = np.abs(DRAWS - Y[:, None]).mean() - mean_pair_distance / 2
    assert metrics.crps(Y, DRAWS) == pytest.approx(expected)


def test_interval_metrics_average_over_targets():
    intervals = [[[0, 1], [0, 4]], [[0, 1], [0, 2]]]
    assert metrics.interval_coverage([[1, 5], [0.5, 1]], intervals) == 0.75
    assert metrics.interval_width(intervals) == 2
    assert metrics.interval_coverage([[1], [5]], [[0, 2], [0, 2]]) == 0.5


def test_calibration_error_is_zero_only_for_calibrated_probabilities():
    calibrated = np.random.default_rng(1).dirichlet([1, 1, 1], 50_000)
    y = np.random.default_rng(2).multinomial(1, calibrated).argmax(1)
    overconfident = calibrated**3 / (calibrated**3).sum(1, keepdims=True)
    assert metrics.expected_calibration_error(y, calibrated) < 0.01
    expected = (overconfident.max(1) - calibrated.max(1)).mean()
    assert metrics.expected_calibration_error(y, overconfident) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("metric", "arrays"),
    [
        (metrics.crps, (Y, DRAWS)),
        (metrics.interval_coverage, (Y, np.sort(DRAWS[:, :2]))),
        (metrics.interval_width, (np.sort(DRAWS[:, :2]),)),
        (metrics.expected_calibration_error, (LABELS, PROBABILITIES)),
    ],
)
def test_sample_weight_equals_repeated_rows(metric, arrays):
    expected = metric(*(array.repeat(COUNTS, 0) for array in arrays))
    assert metric(*arrays, sample_weight=COUNTS) == pytest.approx(expected)


def test_rejection_curve_rejects_tied_rows_together():
    errors = [6, 1, 10, 3, 0]
    rejected_fraction, mean_error = metrics.rejection_curve(errors, [0.5, -1, 2, -1, 0.5])
    assert_allclose(rejected_fraction, [0, 0.2, 0.6], atol=1e-12)
    assert_allclose(mean_error, [4, 2.5, 2])


def test_identical_members_have_zero_diversity():
    assert metrics.normalized_diversity([0, 1], [[0, 0], [1, 1]]) == 0
    assert metrics.normalized_diversity([0, 1], [[1, 1], [1, 1]]) == 0


@pytest.mark.parametrize(
    ("call_metric", "message"),
    [
        (lambda: metrics.crps(Y, Y), "one more axis"),
        (lambda: metrics.interval_coverage(Y[1:], np.sort(DRAWS[:, :2])), "shape of y_true"),
        (lambda: metrics.interval_width([[2, 1]]), "lower and then an upper"),
        (lambda: metrics.interval_width([[1, 2]], sample_weight=[0]), "zero"),
        (lambda: metrics.expected_calibration_error(LABELS % 2, PROBABILITIES), "Pass labels"),
        (lambda: metrics.expected_calibration_error(LABELS, 2 * PROBABILITIES), "sum to 1"),
        (lambda: metrics.normalized_diversity([0], [[0]]), "two members"),
    ],
)
def test_invalid_input_error_states_cause(call_metric, message):
    with pytest.raises(ValueError, match=message):
        call_metric()


def test_regression_scorers_in_pipeline_match_gaussian_values():
    rng = np.random.default_rng(0)
    # X is off-center and wide, so the scores change if a scorer skips the StandardScaler.
    X = rng.normal(50, 10, size=(3000, 1))
    y = X[:, 0] / 10 + rng.normal(size=3000)
    scorers = {
        "likelihood": metrics.log_likelihood_scorer,
        "crps": metrics.neg_crps_scorer,
        "coverage": metrics.interval_coverage_scorer,
        "width": metrics.neg_interval_width_scorer,
    }
    estimator = make_fast_estimator(INRLaplaceRegressor)
    search = GridSearchCV(estimator, {}, scoring=scorers, refit="crps", cv=2)
    pipeline = make_pipeline(StandardScaler(), search)
    pipeline.fit(X[:1000], y[:1000], gridsearchcv__sample_weight=np.ones(1000))
    assert all(np.isfinite(search.cv_results_[f"mean_test_{name}"]) for name in scorers)

    scores = {name: scorer(pipeline, X[1000:], y[1000:]) for name, scorer in scorers.items()}
    # The values for standard normal noise, to about three standard errors.
    assert scores["likelihood"] == pytest.approx(-norm.entropy(), abs=0.06)
    assert scores["crps"] == pytest.approx(-(np.pi**-0.5), rel=0.06)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.035)
    assert scores["width"] == pytest.approx(-2 * norm.ppf(0.95), rel=0.08)

    samples = search.best_estimator_.sample_y(pipeline[0].transform(X[:120]), 2000)
    sampled_crps = metrics.crps(y[:120], samples)
    assert scorers["crps"](pipeline, X[:120], y[:120]) == pytest.approx(-sampled_crps, rel=0.02)
    with pytest.raises(TypeError, match="needs a classifier"):
        metrics.member_diversity(pipeline, X, y)


def test_classification_scorers_in_pipeline_use_string_labels():
    X, y = make_table(INRLaplaceClassifier, 300)
    y = np.array(["c", "a", "b"])[y]
    pipeline = make_pipeline(StandardScaler(), make_small_estimator(INRLaplaceClassifier))
    pipeline.fit(X[:150], y[:150])
    assert 0 < metrics.member_diversity(pipeline, X[150:], y[150:]) < 2
    # This row is far inside class "b", so its confidence is near 1 and the error is 1 - accuracy.
    X_repeated = np.tile([1.5, 0.8, 0], (4, 1))
    for labels, expected in (("bbbb", 0), ("bbbc", -0.25), ("aacc", -1)):
        score = metrics.neg_calibration_error_scorer(pipeline, X_repeated, list(labels))
        assert score == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("n_rows", "start", "stop"), [(9, 3, 6), (10, 3, 6), (11, 3, 7), (308, 102, 205)]
)
def test_gap_split_holds_out_middle_third_of_every_column(n_rows, start, stop):
    row_indices = np.arange(n_rows)
    # An ascending column with ties, and a descending column.
    X = np.c_[row_indices // 4, -row_indices]
    expected_tests = [range(start, stop), range(n_rows - stop, n_rows - start)]
    splits = list(GapSplit().split(X))
    assert len(splits) == GapSplit().get_n_splits(X) == 2
    for (train, test), expected in zip(splits, expected_tests, strict=True):
        assert_array_equal(test, expected)
        assert sorted([*train, *test]) == list(range(n_rows))


def test_gap_split_breaks_ties_by_row_order():
    ((_, test),) = GapSplit().split((np.arange(60) % 2)[:, None])
    # The last ten zeros and the first ten ones.
    assert test.tolist() == [*range(1, 20, 2), *range(40, 60, 2)]


def test_gap_split_selects_dataframe_columns_and_skips_missing_values():
    X, y = make_table(INRLaplaceRegressor, 60)
    frame = pd.DataFrame(X, columns=list("abc")).assign(town="Bath")
    frame.loc[:9, "b"] = np.nan
    ((_, test),) = GapSplit(["b"], test_size=0.2).split(frame)
    assert len(test) == 10
    assert test.min() > 9
    model = make_fast_estimator(INRLaplaceRegressor)
    assert np.isfinite(cross_val_score(model, frame, y, cv=GapSplit(["a", 2]))).all()
    with pytest.raises(ValueError, match="'town' holds categories"):
        list(GapSplit().split(frame))
    with pytest.raises(ValueError, match="no column 'z'"):
        list(GapSplit(["z"]).split(frame))


@pytest.mark.parametrize(
    "name",
    [
        "log_likelihood",
        "neg_crps",
        "interval_coverage",
        "neg_interval_width",
        "neg_calibration_error",
    ],
)
def test_scorer_keeps_names_that_pickled_searches_refer_to(name):
    scorer = getattr(metrics, f"{name}_scorer")
    pickled = pickle.dumps(scorer, protocol=0).decode()
    assert "skinrbdl.metrics._scorers\n_Scorer\n" in pickled
    assert f"skinrbdl.metrics._scorers\n_{name}\n" in pickled
    assert vars(scorer).keys() == {"_score", "_weight_request"}
