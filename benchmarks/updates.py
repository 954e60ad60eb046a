"""SFR fitted on half of the input space and updated with the other half, against a refit."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import mean_squared_error
from sklearn.preprocessing import scale

from . import datasets
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class, measure_time

DATASET_NAMES = ("vehicle", "digits", "satellite", "energy", "concrete", "kin8nm", "power")


def run_job(options, data, split):
    dataset = datasets.load_directory(options.data)[data]
    train, test = datasets.make_random_splits(dataset)[split]
    X, y = dataset.select_rows(train)
    X_test, y_test = dataset.select_rows(test)
    first_component = PCA(1, svd_solver="full").fit_transform(scale(X))[:, 0]
    is_initial = first_component < np.median(first_component)
    model = get_estimator_class("SFR", dataset.is_classification)(random_state=split)

    def compute_test_loss():
        if dataset.is_classification:
            return -model.log_predictive_density(X_test, y_test).mean()
        return mean_squared_error(y_test, model.predict(X_test))

    # fit ends the model's warm-up phase. The zero-weight rows declare the other half's classes.
    model.fit(X, y, sample_weight=is_initial)
    result = {"before": compute_test_loss()}
    result["update, s"] = measure_time(lambda: model.partial_fit(X[~is_initial], y[~is_initial]))
    result["updated"] = compute_test_loss()
    result["refit, s"] = measure_time(lambda: model.fit(X, y))
    return result | {"refitted": compute_test_loss()}


def run(options):
    datasets_by_name = datasets.load_directory(options.data)
    # A small dataset has a small test set, so it needs more splits.
    jobs = [
        {"data": name, "split": split}
        for name in options.sets or DATASET_NAMES
        for split in range(options.splits or (10 if len(datasets_by_name[name].y) < 1500 else 3))
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("updates", run_job, jobs, options))
    means = results.groupby("data", sort=False).mean()
    cells = means[["before", "updated", "refitted"]].map("{:.3g}".format)
    gain_fraction = (means["before"] - means["updated"]) / (means["before"] - means["refitted"])
    cells["gain recovered"] = gain_fraction.map("{:.0%}".format)
    cells = cells.join(means[["update, s", "refit, s"]].map("{:.2f}".format))
    cells["splits"] = pd.DataFrame(jobs).groupby("data").size()
    return [format_table(cells, "Mean log loss or squared error")]
