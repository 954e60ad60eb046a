"""Rows of one group, and near-duplicate rows, are assigned to the same fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import norm
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from skinrbdl import INRLaplaceRegressor
from skinrbdl._preprocessing.near_duplicates import group_near_duplicates
from skinrbdl._preprocessing.rows import split_rows_if_discrete

from .helpers import (
    assert_same_predictions,
    compute_coverage,
    compute_nll,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    make_target,
)


def make_patient_visits(n_patients, n_visits=8, seed=0):
    """Return X, y and groups; a patient's rows have similar features and one random intercept."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_patients).repeat(n_visits)
    X = rng.normal(size=(n_patients, 4))[groups] + 0.05 * rng.normal(size=(len(groups), 4))
    y = X[:, 0] + rng.normal(size=n_patients)[groups] + 0.2 * rng.normal(size=len(X))
    return X, y, groups


def test_intervals_are_calibrated_on_unseen_groups(regressor_class):
    X, y, groups = make_patient_visits(400)
    model = make_small_estimator(regressor_class).fit(X[:800], y[:800], groups=groups[:800])
    # The coverage of 90% intervals calibrated on 100 groups is about Beta(90, 10), whose 99th
    # percentile is 0.96. The 300 test groups add sampling error.
    assert 0.85 < compute_coverage(model, X[800:], y[800:]) < 0.97


def test_probabilities_are_calibrated_on_unseen_groups(classifier_class):
    X, signal, groups = make_patient_visits(400)
    y = make_target(classifier_class, signal)
    model = make_small_estimator(classifier_class).fit(X[:800], y[:800], groups=groups[:800])
    # Predicting the class frequencies gives 1.08, and a fit without groups about 1.4.
    assert compute_nll(model, X[800:], y[800:]) < 1.08


@pytest.mark.parametrize("n_patients", [25, 100])
def test_column_equal_to_groups_is_ignored(n_patients):
    X, y, groups = make_patient_visits(n_patients)
    X = pd.DataFrame(X, columns=list("abcd"))
    X_with_groups = X.assign(patient=pd.Categorical(groups))
    model = make_fast_estimator(INRLaplaceRegressor).fit(X_with_groups, y, groups=groups)
    reference = make_fast_estimator(INRLaplaceRegressor).fit(X, y, groups=groups)
    assert_array_equal(model.predict_std(X_with_groups), reference.predict_std(X))


def test_sample_weight_equals_repeated_rows_for_any_group_label_type(library):
    X, y, groups = make_patient_visits(30, 4)
    counts = np.arange(len(y)) % 3
    indices = np.random.default_rng(0).permutation(np.arange(len(y)).repeat(counts))
    labels = library(pd.DataFrame({"g": groups[indices].astype(str)}))["g"]
    repeated = make_fast_estimator(INRLaplaceRegressor).fit(X[indices], y[indices], groups=labels)
    weighted = make_fast_estimator(INRLaplaceRegressor).fit(X, y, counts, groups=list(groups))
    assert_same_predictions(weighted, repeated, X)


def test_metadata_routing_passes_groups():
    X, y, groups = make_patient_visits(20)
    with config_context(enable_metadata_routing=True):
        estimator = make_fast_estimator(INRLaplaceRegressor).set_fit_request(groups=True)
        search = GridSearchCV(make_pipeline(estimator), {}, cv=GroupKFold(2))
        search.fit(X, y, groups=groups)
    reference = make_fast_estimator(INRLaplaceRegressor).fit(X, y, groups=groups)
    assert_same_predictions(search.best_estimator_[0], reference, X)


@pytest.mark.parametrize(
    "perturb_rows",
    [
        lambda X, rng: X.assign(id=[f"r{index}" for index in range(len(X))]),
        lambda X, rng: X.assign(id=rng.permutation(len(X))),
        lambda X, rng: X + 1e-6 * rng.normal(size=X.shape),
        lambda X, rng: X + 1e-2 * rng.normal(size=X.shape),
    ],
    ids=["string ID", "integer ID", "jitter 1e-6", "jitter 1e-2"],
)
def test_near_duplicates_do_not_leak_across_folds(perturb_rows):
    X, y = make_table(INRLaplaceRegressor, 1100)
    indices = np.r_[np.arange(100).repeat(5), 100:1100]
    X = perturb_rows(pd.DataFrame(X[indices], columns=list("abc")), np.random.default_rng(0))
    y = y[indices]
    # Leakage shows only in a model that can memorize rows, so keep the default size and schedule.
    model = INRLaplaceRegressor(random_state=0).fit(X[:500], y[:500])
    assert compute_coverage(model, X[500:], y[500:]) > 0.82
    # Intervals fitted on 100 distinct rows over-cover, so bound their width instead. The test RMSE
    # is about 1.5 times the noise std of 0.2, and the marginal std of y is 6 times.
    noise_width = 2 * norm.ppf(0.95) * 0.2
    assert np.diff(model.predict_interval(X[500:], 0.9)).mean() < 2.5 * noise_width


@pytest.mark.parametrize("n_columns", [1, 2, 50])
def test_near_duplicates_are_grouped_but_dense_distinct_rows_are_not(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, n_columns))
    y = (X[:, :1] > 0).astype(float)
    assert np.bincount(group_near_duplicates(X, y, rng)).max() <= 5
    indices = np.arange(5000) // 5
    labels = group_near_duplicates(
        X[indices] + 1e-7 * rng.normal(size=X.shape), y[indices], rng
    ).reshape(-1, 5)
    assert (labels == labels[:, :1]).all(1).mean() > 0.95


@pytest.mark.parametrize(
    ("draw_counts", "is_independent"),
    [
        (lambda rng, n_rows: rng.zipf(2.5, n_rows).clip(max=30), True),
        (lambda rng, n_rows: np.full(n_rows, 3), False),
        (lambda rng, n_rows: np.where(rng.random(n_rows) < 0.3, 2, 1), False),
        (lambda rng, n_rows: np.where(rng.random(n_rows) < 0.1, 9, 1), False),
    ],
    ids=["long tail", "join", "doubled minority", "oversampled minority"],
)
@pytest.mark.parametrize("n_conflicts", [0, 50])
def test_duplicates_are_independent_only_with_long_tailed_counts_and_conflicting_targets(
    draw_counts, is_independent, n_conflicts
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    sample_weight = draw_counts(rng, 1000).astype(float)
    # Rows with equal features and different targets.
    X[:n_conflicts] = X[n_conflicts : 2 * n_conflicts]
    indices, _ = split_rows_if_discrete(X, np.arange(1000), sample_weight, [])
    assert (len(indices) > 1000) == (is_independent and n_conflicts > 0)
