"""Integration with scikit-learn's meta-estimators and model selection, MAPIE and Dask."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from mapie.conformity_scores import StdConformityScore
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRRegressor, unwrap
from skinrbdl.metrics import interval_coverage, log_likelihood_scorer

from .helpers import CLASSIFIERS, REGRESSORS, make_small_estimator, make_table

pytestmark = pytest.mark.slow


def test_cross_validate_scores_pipeline_by_log_likelihood(estimator_class):
    pipeline = make_pipeline(StandardScaler(), make_small_estimator(estimator_class))
    scores = cross_validate(
        pipeline, *make_table(estimator_class, 200), cv=2, scoring=log_likelihood_scorer
    )
    assert (scores["test_score"] > -0.9).all()


@pytest.mark.parametrize("laplace_class", [INRLaplaceRegressor, INRLaplaceClassifier])
def test_prior_precision_and_inr_layer_sizes_affect_search_score(laplace_class):
    grid = {"model__prior_precision": [0.1, 1000.0], "model__inr_layer_sizes": [(2,), (6, 6)]}
    model = make_small_estimator(laplace_class)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    search = GridSearchCV(pipeline, grid, scoring=log_likelihood_scorer, cv=2)
    search.fit(*make_table(laplace_class))
    assert np.diff(np.sort(search.cv_results_["mean_test_score"])).min() > 1e-6


def test_unwrap_resolves_nested_meta_estimators():
    X, y = make_table(SFRRegressor)
    inner_pipeline = make_pipeline(
        FunctionTransformer(np.negative), "passthrough", make_small_estimator(SFRRegressor)
    )
    search = GridSearchCV(inner_pipeline, {"sfrregressor__prior_precision": [1.0]}, cv=2)
    model = make_pipeline(StandardScaler(), make_pipeline(search)).fit(X, y)
    unwrapped = unwrap(FrozenEstimator(model))
    estimator = search.best_estimator_[-1]
    assert unwrapped.estimator is estimator
    X_transformed = -model[0].transform(X)
    assert_array_equal(
        unwrapped.predict_interval(X, coverage=0.5), estimator.predict_interval(X_transformed, 0.5)
    )
    assert log_likelihood_scorer(model, X, y) == pytest.approx(
        estimator.log_predictive_density(X_transformed, y).mean()
    )
    initial_mean = model.predict(X).mean()
    with pytest.raises(AttributeError, match="FrozenEstimator"):
        unwrapped.partial_fit(X, y + 1)
    unwrap(model).partial_fit(X, y + 1)
    assert model.predict(X).mean() > initial_mean + 0.2
    assert not hasattr(unwrapped, "predict_proba")


def test_unwrap_rejects_unfitted_and_unsupported_wrappers():
    X, y = make_table(SFRRegressor, 30)
    search = GridSearchCV(make_small_estimator(SFRRegressor), {}, refit=False, cv=2)
    with pytest.raises(NotFittedError):
        unwrap(search)
    with pytest.raises(ValueError, match="refit=True"):
        unwrap(search.fit(X, y))
    with pytest.raises(TypeError, match="TransformedTargetRegressor"):
        unwrap(TransformedTargetRegressor(make_small_estimator(SFRRegressor)).fit(X, y))


def test_calibrated_classifier_cv_wraps_classifier(classifier_class):
    model = CalibratedClassifierCV(make_small_estimator(classifier_class), cv=2)
    model.fit(*make_table(classifier_class, 300))
    assert model.score(*make_table(classifier_class, 300, seed=1)) > 0.7


@pytest.mark.parametrize(
    ("stacking_class", "base_classes"),
    [(StackingRegressor, REGRESSORS), (StackingClassifier, CLASSIFIERS)],
)
def test_stacking_combines_all_methods(stacking_class, base_classes):
    estimators = [(cls.__name__, make_small_estimator(cls)) for cls in base_classes]
    model = stacking_class(estimators, cv=2).fit(*make_table(base_classes[0], 200))
    assert model.score(*make_table(base_classes[0], 300, seed=1)) > 0.75


def test_permutation_importance_identifies_uninformative_column(estimator_class):
    model = make_small_estimator(estimator_class).fit(*make_table(estimator_class, 200))
    X, y = make_table(estimator_class, 200, seed=1)
    importance = permutation_importance(
        model, X, y, scoring=log_likelihood_scorer, n_repeats=2, random_state=0
    )
    assert importance.importances_mean[:2].min() > 5 * abs(importance.importances_mean[2])


def test_halving_search_selects_best_learning_rate(estimator_class):
    grid = {"learning_rate": [1e-6, 1e-5, 1e-4, 0.01]}
    search = HalvingGridSearchCV(
        make_small_estimator(estimator_class),
        grid,
        cv=2,
        scoring=log_likelihood_scorer,
        random_state=0,
    )
    assert search.fit(*make_table(estimator_class, 240)).best_params_ == {"learning_rate": 0.01}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_mapie_scales_conformal_intervals_by_predictive_std(regressor_class):
    X, y = make_table(regressor_class, 1200)
    X = pd.DataFrame(X, columns=list("abc")).assign(side=np.where(X[:, 0] > 0, "right", "left"))
    model = make_small_estimator(regressor_class).fit(X[:300], y[:300])
    conformal = SplitConformalRegressor(
        model, confidence_level=0.9, conformity_score=StdConformityScore(), prefit=True
    )
    interval = conformal.conformalize(X[300:700], y[300:700]).predict_interval(X[700:])[1][..., 0]
    assert interval_coverage(y[700:], interval) == pytest.approx(0.9, abs=0.06)
    width_to_std = np.diff(interval)[:, 0] / model.predict_std(X[700:])
    assert_allclose(width_to_std, width_to_std[0], rtol=1e-4)


def test_dask_scores_match_serial_scores_after_worker_crash(tmp_path):
    X, y = make_table(SFRRegressor)
    crash_marker = tmp_path / "worker_crashed"

    def score_or_crash_once(model, X, y):
        if model.prior_precision == 10 and not crash_marker.exists():
            crash_marker.touch()
            time.sleep(0.1)
            os._exit(1)
        return log_likelihood_scorer(model, X, y)

    def compute_scores(scoring, n_jobs):
        grid = {"prior_precision": [1.0, 10.0, 100.0]}
        search = GridSearchCV(
            make_small_estimator(SFRRegressor),
            grid,
            scoring=scoring,
            cv=3,
            n_jobs=n_jobs,
            error_score="raise",
        )
        cv_results = cross_validate(
            make_small_estimator(INRLaplaceClassifier),
            X,
            y > 0,
            cv=2,
            scoring=log_likelihood_scorer,
            n_jobs=n_jobs,
        )
        return np.r_[search.fit(X, y).cv_results_["mean_test_score"], cv_results["test_score"]]

    serial_scores = compute_scores(log_likelihood_scorer, 1)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster),
        parallel_config(backend="dask"),
    ):
        assert_allclose(compute_scores(log_likelihood_scorer, -1), serial_scores, rtol=1e-6)
        assert_allclose(compute_scores(score_or_crash_once, -1), serial_scores, rtol=1e-6)
    assert crash_marker.exists()


def test_transformed_target_regressor_error_says_wrapper_is_unnecessary():
    X, y = make_table(INRLaplaceRegressor, 30)
    model = TransformedTargetRegressor(make_small_estimator(INRLaplaceRegressor)).fit(X, y)
    with pytest.raises(TypeError, match="TransformedTargetRegressor is not needed"):
        unwrap(model)
    with pytest.raises(TypeError, match="TransformedTargetRegressor is not needed"):
        log_likelihood_scorer(make_pipeline(model), X, y)


def test_unwrapped_pipeline_exposes_predict_cdf():
    X, y = make_table(INRLaplaceRegressor, 30)
    model = unwrap(
        make_pipeline(StandardScaler(), make_small_estimator(INRLaplaceRegressor)).fit(X, y)
    )
    assert_allclose(model.predict_cdf(X, model.predict_quantiles(X, 0.3)), 0.3)


def test_unwrap_error_for_tuned_threshold_names_estimator_attribute():
    X, y = make_table(INRLaplaceRegressor)
    model = TunedThresholdClassifierCV(make_small_estimator(INRLaplaceClassifier), cv=2)
    model.fit(X, y > 0)
    with pytest.raises(TypeError, match="unwrap its attribute estimator_"):
        unwrap(model)
    assert_array_equal(unwrap(model.estimator_).predict_proba(X), model.predict_proba(X))


def test_numpy_string_dtype_matches_fixed_width_unicode(classifier_class):
    X, y = make_table(classifier_class)
    X = np.c_[X.round(2), np.where(X[:, 0] > 0, "up", "down")]
    y = np.array(["a", "b", "c"])[y]
    X_text = X.astype("T")
    y_text = y.astype("T")
    reference = make_small_estimator(classifier_class, max_iter=5).fit(X, y)
    model = make_small_estimator(classifier_class, max_iter=5).fit(X_text, y_text)
    assert_array_equal(model.predict(X_text), reference.predict(X))
    assert model.score(X_text, y_text) == reference.score(X, y)
    assert log_likelihood_scorer(model, X_text, y_text) == log_likelihood_scorer(reference, X, y)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X_text, y_text, classes=np.unique(y_text))
