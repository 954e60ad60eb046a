"""The time of every estimator method, and ratios to the peers measured in the same run."""

import math
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.model_selection import GridSearchCV
from torch.utils.flop_counter import FlopCounterMode

from skinrbdl import INRLaplaceRegressor, SFRClassifier
from skinrbdl.metrics import log_likelihood_scorer

from . import datasets
from .peers import LaplaceTorch, to_tensor
from .report import format_duration, format_table
from .scoring import METHODS, get_estimator_class, make_model, measure_min_time, measure_time
from .training_loop import capture_training_loop


def report_fit_times(datasets_by_name, is_classification):
    """Return a table of fit times on the first split of each dataset of one task."""
    rows = {}
    for name, dataset in datasets_by_name.items():
        if dataset.is_classification != is_classification:
            continue
        train, _ = datasets.make_random_splits(dataset)[0]
        X, y = dataset.select_rows(train)
        rows[name] = {
            model: measure_min_time(partial(make_model(model, is_classification, 0).fit, X, y))
            for model in ("INRLaplace", "SFR", "ensemble")
        }
    times = pd.DataFrame(rows).T
    means = np.exp(np.log(times).mean())
    times.loc["geometric mean"] = means
    cells = times.map("{:.2f}".format)
    cells.loc["against INRLaplace"] = (means / means["INRLaplace"]).map("{:.2f}x".format)
    task = "classification" if is_classification else "regression"
    return format_table(cells, f"Seconds per fit, {task}")


def format_comparison(seconds, peer_name, peer_seconds):
    """Return one row of the table that compares skinrbdl's times with the peers'."""
    return {
        "ours": format_duration(seconds),
        "against": peer_name,
        "its time": format_duration(peer_seconds),
        "ratio": f"{peer_seconds / seconds:.1f}x",
    }


def compare_regression_times(dataset):
    X = dataset.X
    y = dataset.y
    peer = LaplaceTorch(is_classification=False, seed=0).fit(X, y)
    single_model = INRLaplaceRegressor(hidden_layer_sizes=(50, 50, 20), n_members=1, random_state=0)
    single_model.fit(X, y)
    default_model = INRLaplaceRegressor(random_state=0).fit(X, y)
    peer_time = measure_min_time(lambda: peer.predict(X, return_std=True))
    single_time = measure_min_time(lambda: single_model.predict_std(X))
    default_time = measure_min_time(lambda: default_model.predict_std(X))
    encoded_row = to_tensor(peer.encoder.transform(X[:1]))
    peer_row_time = measure_min_time(lambda: peer.laplace(encoded_row))
    row_time = measure_min_time(lambda: single_model.predict_std(X[:1]))
    return {
        "predict_std, 8,192 rows, one member of (50, 50, 20)": format_comparison(
            single_time, "laplace-torch", peer_time
        ),
        "predict_std, 8,192 rows, default members": format_comparison(
            default_time, "laplace-torch", peer_time
        ),
        "predict_std, one row, one member": format_comparison(
            row_time, "laplace-torch", peer_row_time
        ),
    }


def compare_sfr_times(dataset):
    from laplace import Laplace

    permutation = np.random.default_rng(0).permutation(len(dataset.y))
    X_new, y_new = dataset.select_rows(permutation[:1000])
    X, y = dataset.select_rows(permutation[1000:])
    peer = LaplaceTorch(is_classification=True, seed=0).fit(X, y)
    peer.laplace = Laplace(peer.network, "classification", "all", "gp", n_subset=256)
    peer.laplace.fit(peer.loader)
    single_model = SFRClassifier(
        hidden_layer_sizes=(50, 50), n_members=1, n_inducing=256, random_state=0
    ).fit(X, y)
    peer_time = measure_min_time(lambda: peer.predict_proba(X_new))
    predict_time = measure_min_time(lambda: single_model.predict_proba(X_new))

    default_model = SFRClassifier(random_state=0)
    fit_time = measure_min_time(lambda: default_model.fit(X, y))
    # partial_fit mutates the model, so each batch is timed once.
    update_times = [
        measure_time(partial(default_model.partial_fit, X_new[batch], y_new[batch]))
        for batch in np.split(np.arange(500), 5)
    ]
    return {
        "SFR predict_proba, 1,000 rows, one member of (50, 50), 256 points": format_comparison(
            predict_time, "laplace-torch's GP", peer_time
        ),
        "SFR partial_fit, 100 rows": format_comparison(
            np.median(update_times), "its own fit", fit_time
        ),
    }


def compare_grid_search_times(dataset):
    def time_grid_search(n_jobs):
        grid = {"prior_precision": [0.1, 1, 10, 100], "inr_layer_sizes": [(4,), (6,), (8,)]}
        search = GridSearchCV(
            INRLaplaceRegressor(random_state=0), grid, scoring=log_likelihood_scorer, n_jobs=n_jobs
        )
        return measure_min_time(lambda: search.fit(dataset.X, dataset.y))

    serial_time = time_grid_search(n_jobs=1)
    parallel_time = time_grid_search(n_jobs=2)
    return {
        "GridSearchCV, 61 fits, n_jobs=2": format_comparison(parallel_time, "n_jobs=1", serial_time)
    }


def time_estimator_calls(method, is_classification):
    """Return the formatted time of each call of one estimator, by label."""
    if is_classification:
        features, targets = make_blobs(3000, 10, centers=3, cluster_std=8, random_state=0)
    else:
        features, targets = make_friedman1(3000, noise=1, random_state=0)
    frame = make_frame_with_text(features)
    X = frame[:2000]
    X_new = frame[2000:]
    y, y_new = np.split(targets, [2000])
    model = get_estimator_class(method, is_classification)(random_state=0)
    calls = {
        "fit": partial(model.fit, X, y),
        **{
            name: partial(getattr(model, name), X_new)
            for name in ("predict", "predict_proba", "predict_std", "predict_uncertainty")
            if hasattr(model, name)
        },
        "predict_std, one row": partial(model.predict_std, X_new[:1]),
        "log_predictive_density": partial(model.log_predictive_density, X_new, y_new),
        "pickle and load": lambda: pickle.loads(pickle.dumps(model)),
    }
    if not is_classification:
        calls["predict_interval"] = partial(model.predict_interval, X_new)
        calls["predict_cdf"] = partial(model.predict_cdf, X_new, y_new)
        calls["sample_y, 100 draws"] = partial(model.sample_y, X_new, 100)
    if method == "SFR":
        calls["partial_fit, 100 rows"] = partial(model.partial_fit, X_new[:100], y_new[:100])
    return {label: format_duration(measure_min_time(call)) for label, call in calls.items()}


def report_call_times(is_classification):
    columns = {method: time_estimator_calls(method, is_classification) for method in METHODS}
    task = "Classifiers" if is_classification else "Regressors"
    title = f"{task}: a fit on a DataFrame of 2,000 × 10 with text, then calls on 1,000 rows"
    return format_table(pd.DataFrame(columns), title)


def make_frame_with_text(X):
    """Return ``X`` as a DataFrame whose column "x4" is binned into six text categories."""
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(x4=pd.cut(frame["x4"], 6).astype(str))


def time_inr_laplace(X, y, is_classification):
    model = get_estimator_class("INRLaplace", is_classification)(random_state=0)
    times = {"fit": measure_min_time(lambda: model.fit(X, y))}
    times["predict_std, 100 rows"] = measure_min_time(lambda: model.predict_std(X[:100]))
    torch.set_num_threads(2)
    times["fit, two threads"] = measure_min_time(lambda: model.fit(X, y))
    torch.set_num_threads(1)
    return {label: format_duration(seconds) for label, seconds in times.items()}


def report_times_by_shape():
    rows = {}
    for n_rows, n_features in ((100, 5), (5000, 10), (5000, 500)):
        X, y = make_friedman1(n_rows, n_features, noise=1, random_state=0)
        rows[f"{n_rows:,} × {n_features}"] = time_inr_laplace(X, y, is_classification=False)
    X, y = make_friedman1(5000, 500, noise=1, random_state=0)
    rows["5,000 × 500, a DataFrame with text"] = time_inr_laplace(
        make_frame_with_text(X), y, is_classification=False
    )
    for n_classes in (2, 20, 200):
        X, y = make_blobs(5000, 20, centers=n_classes, cluster_std=6, random_state=0)
        rows[f"5,000 × 20, {n_classes} classes"] = time_inr_laplace(X, y, is_classification=True)
    return format_table(pd.DataFrame(rows).T, "INR-Laplace by the table's shape")


def report_flop_utilization():
    """Return a table of the training loop's FLOP/s as a fraction of a large matrix product's."""
    matrix = torch.randn(1024, 1024)
    peak_rate = 2 * 1024**3 / measure_min_time(lambda: matrix @ matrix)
    X, y = make_friedman1(5000, 10, noise=1, random_state=0)
    rates = {}
    for width in (32, 64, 128):
        rates[f"4 × {width} units"] = {
            f"batch of {batch_size}": measure_flop_rate(X, y, (width,) * 4, batch_size)
            for batch_size in (64, 128, 512)
        }
    cells = (pd.DataFrame(rates).T / peak_rate).map("{:.0%}".format)
    title = "The training loop's FLOP/s relative to a large matrix product, on 5,000 × 10"
    return format_table(cells, title)


def measure_flop_rate(X, y, hidden_layer_sizes, batch_size):
    """Return the FLOP/s of the built-in network's training loop, including the optimizer."""
    estimator = INRLaplaceRegressor(
        hidden_layer_sizes=hidden_layer_sizes,
        batch_size=batch_size,
        max_iter=math.ceil(150 * batch_size / len(X)),
        random_state=0,
    )
    run_training_loop = capture_training_loop(estimator, X, y)
    # FlopCounterMode has no formula for the in-place baddbmm_.
    with FlopCounterMode(
        display=False, custom_mapping={torch.ops.aten.baddbmm_: count_baddbmm_flops}
    ) as counter:
        run_training_loop()
    return counter.get_total_flops() / measure_time(run_training_loop)


def count_baddbmm_flops(output_shape, left_shape, right_shape, **_):
    return 2 * math.prod(output_shape) * left_shape[-1]


def report_import_times():
    def time_import(modules):
        command = [sys.executable, "-c", f"import {modules}"]
        return format_duration(measure_min_time(lambda: subprocess.run(command, check=True)))

    return (
        f"``import skinrbdl`` takes {time_import('skinrbdl')}; torch and scikit-learn "
        f"alone take {time_import('torch, sklearn.preprocessing')}."
    )


def run(options):
    datasets_by_name = datasets.load_directory(options.data)
    comparisons = {
        **compare_regression_times(datasets_by_name["kin8nm"]),
        **compare_sfr_times(datasets_by_name["satellite"]),
        **compare_grid_search_times(datasets_by_name["energy"]),
    }
    comparison_title = "On kin8nm, satellite (SFR) and energy (the search)"
    return [
        report_fit_times(datasets_by_name, is_classification=False),
        report_fit_times(datasets_by_name, is_classification=True),
        format_table(pd.DataFrame(comparisons).T, comparison_title),
        report_call_times(is_classification=False),
        report_call_times(is_classification=True),
        report_times_by_shape(),
        report_flop_utilization(),
        report_import_times(),
    ]
