"""Time and peak memory from 10,000 to 1,000,000 rows of 50 columns."""

import time

import pandas as pd
from sklearn.datasets import make_friedman1

from .isolation import get_peak_rss_gigabytes, run_in_subprocess
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class, measure_time

ROW_COUNTS = (10_000, 100_000, 1_000_000)


def measure_method(method, n_rows):
    X, y = make_friedman1(n_rows, 50, noise=1, random_state=0)
    estimator = get_estimator_class(method, is_classification=False)(random_state=0)
    result = {
        "fit, s": measure_time(lambda: estimator.fit(X, y), time.process_time),
        "peak, GB": get_peak_rss_gigabytes(),
    }
    result["predict, s"] = measure_time(lambda: estimator.predict(X), time.process_time)
    result["peak after predict, GB"] = get_peak_rss_gigabytes()
    X_test, y_test = make_friedman1(5000, 50, noise=1, random_state=1)
    return result | {"NLL": -estimator.log_predictive_density(X_test, y_test).mean()}


def run_job(options, model, rows):
    return run_in_subprocess(measure_method, model, rows)


def run(options):
    jobs = [
        {"model": model, "rows": n_rows}
        for model in options.models or ["INRLaplace", "SFR"]
        for n_rows in ROW_COUNTS
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("scale", run_job, jobs, options, "threading"))
    results.index = results.pop("model") + results.pop("rows").map(", {:,}".format)
    title = "Friedman's first problem with 50 columns; the best possible NLL is 1.42"
    return [format_table(results.map("{:.2f}".format), title, index_header="rows")]
