"""Sample weights are repeat counts, and X_val and y_val determine the calibration."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor
from skinrbdl.metrics import log_likelihood_scorer

from .helpers import assert_same_predictions, make_fast_estimator, make_small_estimator, make_table


def test_sample_weight_equals_shuffled_repeated_rows(estimator_class):
    X, y = make_table(estimator_class)
    counts = np.arange(len(y)) % 3
    indices = np.random.default_rng(0).permutation(np.arange(len(y)).repeat(counts))
    repeated = make_fast_estimator(estimator_class).fit(X[indices], y[indices])
    weighted = make_fast_estimator(estimator_class).fit(X, y, counts)
    assert_same_predictions(weighted, repeated, X)


def test_unit_weights_equal_none_and_zero_weight_drops_row():
    X, y = make_table(SFRRegressor)
    sample_weight = np.r_[np.ones(len(y)), 0]
    weighted = make_fast_estimator(SFRRegressor)
    weighted.fit(np.r_[X, [[1e9] * 3]], np.r_[y, 1e9], sample_weight)
    assert_same_predictions(weighted, make_fast_estimator(SFRRegressor).fit(X, y), X)


def test_class_weight_equals_sample_weight(classifier_class):
    X, y = make_table(classifier_class)
    class_weighted = make_fast_estimator(classifier_class, class_weight={0: 4}).fit(X, y)
    sample_weighted = make_fast_estimator(classifier_class).fit(X, y, np.where(y == 0, 4, 1))
    assert_same_predictions(class_weighted, sample_weighted, X)


def test_balanced_class_weight_gives_uniform_probabilities_on_noise(classifier_class):
    X = np.random.default_rng(0).normal(size=(800, 1))
    y = np.arange(800) % 8 == 0
    model = make_small_estimator(classifier_class, class_weight="balanced").fit(X, y)
    # Without class_weight the mean is 0.125. The flow's Monte Carlo error is up to 0.08.
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.12)


def test_weighted_validation_set_determines_noise_scale():
    X, y = make_table(SFRRegressor, 200)
    X_val, y_val = make_table(SFRRegressor, 200, seed=1)
    y_noisy = y_val + np.random.default_rng(0).normal(size=200)

    def compute_mean_std(clean_weight, noisy_weight):
        model = make_small_estimator(SFRRegressor).fit(
            X,
            y,
            X_val=np.r_[X_val, X_val],
            y_val=np.r_[y_val, y_noisy],
            sample_weight_val=np.repeat([clean_weight, noisy_weight], 200),
        )
        return model.predict_std(X).mean()

    assert compute_mean_std(clean_weight=1, noisy_weight=0) < 0.45
    assert compute_mean_std(clean_weight=0, noisy_weight=1) == pytest.approx(1.05, rel=0.25)


def test_validation_set_determines_temperature():
    X, y = make_table(INRLaplaceClassifier, 200)
    X_val, y_val = make_table(INRLaplaceClassifier, 200, seed=1)
    y_noisy = np.where(np.arange(200) % 2, y_val, y_val[::-1])

    def compute_mean_confidence(labels):
        model = make_small_estimator(INRLaplaceClassifier).fit(X, y, X_val=X_val, y_val=labels)
        return model.predict_proba(X).max(1).mean()

    assert compute_mean_confidence(y_val) > compute_mean_confidence(y_noisy) + 0.15


def test_metadata_routing_passes_sample_weight_and_validation_set():
    X, y = make_table(INRLaplaceRegressor)
    X_val, y_val = make_table(INRLaplaceRegressor, 50, seed=1)
    sample_weight = 1.0 + np.arange(len(y)) % 2
    train, test = next(KFold(2).split(X))
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_fast_estimator(INRLaplaceRegressor)
        model.set_fit_request(sample_weight=True, X_val=True, y_val=True)
        pipeline = Pipeline([("scale", scaler), ("model", model)], transform_input=["X_val"])
        scorer = log_likelihood_scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(pipeline, {}, scoring=scorer, cv=[(train, test)], error_score="raise")
        search.fit(X, y, sample_weight=sample_weight, X_val=X_val, y_val=y_val)

    transform = StandardScaler().fit(X[train]).transform
    reference = make_fast_estimator(INRLaplaceRegressor).fit(
        transform(X[train]), y[train], sample_weight[train], X_val=transform(X_val), y_val=y_val
    )
    log_densities = reference.log_predictive_density(transform(X[test]), y[test])
    expected = np.average(log_densities, weights=sample_weight[test])
    assert search.best_score_ == pytest.approx(expected)
