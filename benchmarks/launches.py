"""Kernel launches and host synchronizations, counted on the tests' simulated GPU."""

import pandas as pd
from sklearn.datasets import make_friedman1

from tests import simulated_device

from .report import format_table
from .scoring import get_estimator_class

N_ROWS = 10_000


def count_device_operations(function, *arguments):
    simulated_device.COUNTS.clear()
    function(*arguments)
    return dict(simulated_device.COUNTS)


def run(options):
    simulated_device.pytest_configure()
    X, y = make_friedman1(N_ROWS, 10, noise=1, random_state=0)
    counts = {}
    for method in ("INRLaplace", "SFR"):
        for is_classification in (False, True):
            estimator_class = get_estimator_class(method, is_classification)
            model = estimator_class(max_iter=5, device="cuda", random_state=0)
            target = y > 14 if is_classification else y
            model.fit(X[:1000], target[:1000]).predict_std(X[:1])
            counts[estimator_class.__name__] = count_device_operations(model.predict_std, X)
    cells = pd.DataFrame(counts).T.map("{:,}".format)
    return [format_table(cells, f"predict_std on {N_ROWS:,} rows")]
