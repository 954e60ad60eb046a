"""Fit and prediction times on the R datasets, against the quantile forest and CatBoost."""

import pandas as pd
from scipy.stats import gmean

from . import r_tables
from .real import prepare_model_and_dataset
from .real_peers import QUANTILE_LEVELS
from .report import format_duration, format_table
from .scoring import measure_min_time

# Datasets with fewer rows are skipped.
MIN_ROWS = 500


def prepare_first_fold(model_name, dataset_name):
    """Return an unfitted model, X_train, y_train and X_test."""
    model, dataset = prepare_model_and_dataset(model_name, dataset_name)
    train, test = r_tables.make_folds(dataset)[0]
    X, y = dataset.select_rows(train)
    X_test, _ = dataset.select_rows(test)
    return model, X, y, X_test


def time_regressor(model_name, dataset_name):
    model, X, y, X_test = prepare_first_fold(model_name, dataset_name)
    first_row = X_test[:1]
    fit_time = measure_min_time(lambda: model.fit(X, y))
    quantile_time = measure_min_time(lambda: model.predict_quantiles(X_test, QUANTILE_LEVELS))
    interval_time = measure_min_time(lambda: model.predict_quantiles(first_row, [0.05, 0.95]))
    if hasattr(model, "predict_std"):
        std_time = measure_min_time(lambda: model.predict_std(X_test))
    else:
        # A forest's std must be computed from its quantiles.
        std_time = quantile_time
    return {
        "fit": fit_time,
        "19 quantiles of the test rows": quantile_time,
        "the interval of one row": interval_time,
        "predict_std, against those quantiles": std_time,
    }


def time_classifier(model_name, dataset_name):
    model, X, y, X_test = prepare_first_fold(model_name, dataset_name)
    seconds = measure_min_time(lambda: model.fit(X, y).predict_proba(X_test))
    return {"fit and predict_proba": seconds}


def compare_times(time_model, methods, peer, suffix, dataset_names):
    """Yield (label, cells) per method and timed call. Models are interleaved on each dataset."""
    times = pd.DataFrame(
        {
            (dataset_name, model_name): time_model(model_name, dataset_name)
            for dataset_name in dataset_names
            for model_name in (*methods, peer)
        }
    )
    peer_times = times.xs(peer, axis=1, level=1)
    for method in methods:
        for call, method_times in times.xs(method, axis=1, level=1).iterrows():
            speedups = peer_times.loc[call] / method_times
            cells = {
                "ours": format_duration(gmean(method_times)),
                "against": peer,
                "its time": format_duration(gmean(peer_times.loc[call])),
                "speed-up": f"{gmean(speedups):.2f}x",
                "by table": f"{speedups.min():.2f}x to {speedups.max():.1f}x",
            }
            yield f"{method}{suffix}: {call}", cells


def run(options):
    datasets = [r_tables.load_dataset(name) for name in options.sets or r_tables.TARGET_TYPES]
    datasets = [dataset for dataset in datasets if len(dataset.y) >= MIN_ROWS]
    regression_names = [dataset.name for dataset in datasets if not dataset.is_classification]
    classification_names = [dataset.name for dataset in datasets if dataset.is_classification]
    rows = [
        *compare_times(time_regressor, ["INRLaplace"], "forest", "Regressor", regression_names),
        *compare_times(
            time_classifier, ["INRLaplace", "SFR"], "CatBoost", "Classifier", classification_names
        ),
    ]
    title = (
        f"Geometric means over {len(regression_names)} regression "
        f"and {len(classification_names)} classification tables"
    )
    return [format_table(pd.DataFrame(dict(rows)).T, title)]
