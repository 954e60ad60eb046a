"""Online learning with partial_fit on R datasets, from the first row, shuffled and sorted."""

import pickle
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

from . import r_tables
from .peers import fit_encoder
from .report import format_table
from .results import run_jobs
from .scoring import compute_gaussian_nll, get_estimator_class, measure_time

# The column that orders each sorted stream, such as a time or a location. None is the target.
SORT_COLUMNS = {
    "CPS1988": "region",
    "car_prices": "Cylinder",
    "hotel_rates": "arrival_date",
    "scorecard": "state_abbr",
    "airfare": "id",
    "gapminder": "year",
    "nycflights": "month",
    "NMES1988": "region",
    "Chile": None,
    "email": None,
    "Benefits": "state",
    "VerbAgg": "id",
}
# The batch size starts at one row and doubles up to this value.
MAX_BATCH_ROWS = 100
# The nominal coverage of the prediction intervals and prediction sets.
COVERAGE_LEVEL = 0.9


def split_into_batches(dataset, train, order):
    """Split the row indices ``train`` into batches, after sorting them if ``order`` is "sorted"."""
    if order == "sorted":
        column = SORT_COLUMNS[dataset.name]
        sort_keys = dataset.y if column is None else dataset.X[column].to_numpy()
        train = train[np.argsort(sort_keys[train], kind="stable")]
    doubling_offsets = 2 ** np.arange(int(np.log2(MAX_BATCH_ROWS)) + 1)
    regular_offsets = range(doubling_offsets[-1] + MAX_BATCH_ROWS, len(train), MAX_BATCH_ROWS)
    return np.split(train, [*doubling_offsets, *regular_offsets])


def is_covered(model, X, y):
    """Return whether each target is in the central interval or prediction set, shape (n_samples,).

    The prediction set is the most probable classes whose total probability is COVERAGE_LEVEL
    or more.
    """
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        is_more_probable = probabilities > probabilities[np.arange(len(y)), y, None]
        return (probabilities * is_more_probable).sum(1) < COVERAGE_LEVEL
    lower, upper = model.predict_interval(X, COVERAGE_LEVEL).T
    return (lower <= y) & (y <= upper)


def evaluate_sfr_stream(dataset, batches, test, seed):
    model = get_estimator_class("SFR", dataset.is_classification)(random_state=seed)
    fit_params = {"classes": np.unique(dataset.y)} if dataset.is_classification else {}
    coverage_masks = []
    update_times = []
    for batch_index, batch in enumerate(batches):
        X, y = dataset.select_rows(batch)
        if batch_index > 0:
            coverage_masks.append(is_covered(model, X, y))
        update_model = partial(model.partial_fit, X, y, **fit_params)
        update_times.append(measure_time(update_model, time.process_time))
    return {
        "stream": -model.log_predictive_density(*dataset.select_rows(test)).mean(),
        "coverage": np.concatenate(coverage_masks).mean(),
        "MB": len(pickle.dumps(model)) / 1e6,
        "stream, s": sum(update_times),
        "a batch, s": np.median(update_times[-5:]),
    }


def evaluate_peer_stream(model, dataset, batches, test):
    """Return the test NLL or log loss of a scikit-learn ``model``, and its total update time.

    The encoder and the target's scaling are fitted on all batches in advance. A regressor's
    predictive distribution is a Gaussian whose variance is its recent prequential squared error.
    """
    X_train, y_train = dataset.select_rows(np.concatenate(batches))
    encoder = fit_encoder(X_train)
    y_mean = y_train.mean()
    y_std = y_train.std()
    fit_params = {"classes": np.unique(dataset.y)} if dataset.is_classification else {}
    residuals = []
    total_time = 0
    for batch_index, batch in enumerate(batches):
        X, y = dataset.select_rows(batch)
        X = encoder.transform(X)
        if not dataset.is_classification:
            y = (y - y_mean) / y_std
            if batch_index > 0:
                residuals.extend(y - model.predict(X))
        update_model = partial(model.partial_fit, X, y, **fit_params)
        total_time += measure_time(update_model, time.process_time)
    X_test, y_test = dataset.select_rows(test)
    X_test = encoder.transform(X_test)
    if dataset.is_classification:
        return log_loss(y_test, model.predict_proba(X_test)), total_time
    mean = y_mean + y_std * model.predict(X_test)
    std = y_std * np.sqrt(np.mean(np.square(residuals[-5 * MAX_BATCH_ROWS :])))
    return compute_gaussian_nll(y_test, mean, std), total_time


def run_job(options, data, order, seed):
    """Evaluate one stream, or one ``fit`` on the same rows if ``order`` is None."""
    dataset = r_tables.load_dataset(data)
    train, test = train_test_split(np.arange(len(dataset.y)), test_size=0.25, random_state=seed)
    if order is None:
        model = get_estimator_class("SFR", dataset.is_classification)(random_state=seed)
        fit_time = measure_time(lambda: model.fit(*dataset.select_rows(train)), time.process_time)
        nll = -model.log_predictive_density(*dataset.select_rows(test)).mean()
        return {"refit": nll, "refit, s": fit_time}
    batches = split_into_batches(dataset, train, order)
    result = evaluate_sfr_stream(dataset, batches, test, seed)
    if dataset.is_classification:
        peers = {"SGD": SGDClassifier("log_loss", alpha=0.01), "MLP": MLPClassifier()}
    else:
        peers = {"SGD": SGDRegressor(), "MLP": MLPRegressor()}
    for name, peer in peers.items():
        peer.set_params(random_state=seed)
        result[name], result[f"{name}, s"] = evaluate_peer_stream(peer, dataset, batches, test)
    return result


def format_stream_label(dataset_name, order):
    if order == "shuffled":
        return f"{dataset_name}, shuffled"
    return f"{dataset_name}, by {SORT_COLUMNS[dataset_name] or 'class'}"


def run(options):
    jobs = [
        {"data": name, "order": order, "seed": seed}
        for name in options.sets or SORT_COLUMNS
        for order in (None, "shuffled", "sorted")
        for seed in range(options.splits or 1)
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("streams", run_job, jobs, options))
    refits = results.groupby("data")[["refit", "refit, s"]].transform("mean")
    results = results.assign(**refits).dropna(subset="order")
    means = results.groupby(["data", "order"], sort=False).mean()
    means.index = [format_stream_label(name, order) for name, order in means.index]
    scores = means[["stream", "refit", "SGD", "MLP"]].map("{:.3g}".format)
    scores.insert(2, "excess", (means["stream"] - means["refit"]).map("{:.2f}".format))
    scores["running coverage"] = means["coverage"].map("{:.0%}".format)
    costs = means[["stream, s", "a batch, s", "refit, s", "SGD, s", "MLP, s", "MB"]]
    return [
        format_table(scores, "NLL or log loss on a random quarter of the rows, after the stream"),
        format_table(costs.map("{:.2f}".format), "Time, and the size of the final pickle"),
    ]
