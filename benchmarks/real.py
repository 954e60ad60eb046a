"""skinrbdl's estimators against five peers on forty R datasets, by CRPS and log loss."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, mean_pinball_loss

from . import r_tables
from .real_peers import PEERS, QUANTILE_LEVELS, convert_text_columns
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class

METHODS = ("INRLaplace", "SFR")
REGRESSION_ONLY_PEER = "CatBoost quantiles"


def prepare_model_and_dataset(model_name, dataset_name):
    """Return an unfitted model and its dataset, which is preprocessed only for a peer."""
    dataset = r_tables.load_dataset(dataset_name)
    if model_name in PEERS:
        peer = PEERS[model_name](dataset.is_classification)
        return peer, replace(dataset, X=convert_text_columns(dataset.X))
    return get_estimator_class(model_name, dataset.is_classification)(random_state=0), dataset


def run_job(options, data, model, fold):
    estimator, dataset = prepare_model_and_dataset(model, data)
    train, test = r_tables.make_folds(dataset)[fold]
    estimator.fit(*dataset.select_rows(train))
    X, y = dataset.select_rows(test)
    if dataset.is_classification:
        return {"loss": log_loss(y, estimator.predict_proba(X), labels=np.unique(dataset.y))}
    quantiles = estimator.predict_quantiles(X, QUANTILE_LEVELS)
    pinball_losses = [
        mean_pinball_loss(y, quantile, alpha=level)
        for quantile, level in zip(quantiles.T, QUANTILE_LEVELS, strict=True)
    ]
    lower = quantiles[:, 0]
    upper = quantiles[:, -1]
    is_nonnegative = dataset.y.min() >= 0
    return {
        "loss": 2 * np.mean(pinball_losses),
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "above": np.mean(y > upper),
        "impossible": np.mean(lower < 0) if is_nonnegative else np.nan,
        "total": estimator.predict(X).sum() / y.sum() if is_nonnegative else np.nan,
    }


def format_summary_table(ratios, is_classification):
    """Summarize ``ratios``, shape (n_datasets, n_models); ``is_classification`` is a row mask."""
    rows = {
        "regression, geometric mean": ratios[~is_classification].apply(gmean),
        "classification, geometric mean": ratios[is_classification].apply(gmean),
        "the worst table": ratios.max(),
    }
    cells = pd.DataFrame(rows).T.map("{:.3f}".format, na_action="ignore")
    for task, mask in (("regression", ~is_classification), ("classification", is_classification)):
        wins = (ratios[mask] <= 1).sum().where(ratios[mask].notna().any())
        cells.loc[f"{task} tables won, of {mask.sum()}"] = wins.map("{:.0f}".format, "ignore")
    return format_table(cells, "Loss relative to the best peer on each table")


def format_calibration_table(means):
    def format_range(values):
        return f"{values.min():.0%} to {values.max():.0%}"

    labels = {
        "coverage": "coverage of 90% intervals",
        "above": "targets above the 95th percentile",
        "impossible": "negative bounds for a target that is never negative",
        "total": "sum of the predictions over that of the test targets",
    }
    by_model = means.dropna(subset="coverage").groupby("model", sort=False)
    rows = {label: by_model[metric].agg(format_range) for metric, label in labels.items()}
    return format_table(pd.DataFrame(rows).T, "The range over the regression tables")


def run(options):
    jobs = [
        {"data": name, "model": model, "fold": fold}
        for name in options.sets or r_tables.TARGET_TYPES
        for model in options.models or (*METHODS, *PEERS)
        for fold in range(len(r_tables.make_folds(r_tables.load_dataset(name))))
        if model != REGRESSION_ONLY_PEER or r_tables.TARGET_TYPES[name] != "class"
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("real", run_job, jobs, options))
    means = results.groupby(["data", "model"], sort=False).mean()
    order = {"index": results["data"].unique(), "columns": results["model"].unique()}
    losses = means["loss"].unstack().reindex(**order)
    best_peer_losses = losses.filter(PEERS).min(axis=1)
    ratios = losses.div(best_peer_losses, axis=0)
    target_types = losses.index.map(r_tables.TARGET_TYPES)
    cells = ratios.map("{:.3f}".format, na_action="ignore")
    cells = cells.mask(ratios.eq(ratios.min(axis=1), axis=0), "**" + cells + "**")
    cells.insert(0, "best peer's loss", best_peer_losses.map("{:.4g}".format))
    cells.insert(0, "target", target_types)
    return [
        format_summary_table(ratios, target_types == "class"),
        format_calibration_table(means),
        format_table(cells, "Table by table"),
    ]
