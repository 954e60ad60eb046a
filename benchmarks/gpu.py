"""Default estimators on a GPU, against the deep ensemble on that GPU and INR-Laplace on the CPU."""

import pandas as pd
import torch
from sklearn.datasets import make_friedman1

from skinrbdl import INRLaplaceRegressor, SFRRegressor

from .peers import DeepEnsemble
from .report import format_duration, format_table
from .scoring import compute_gaussian_nll, measure_min_time

# The size of both the training set and the test set.
N_ROWS = 100_000
# The size of the untimed first fit, which initializes the device.
N_WARM_UP_ROWS = 100


def measure_model(model, X, y, X_test, y_test):
    model.fit(X[:N_WARM_UP_ROWS], y[:N_WARM_UP_ROWS]).predict(X_test[:1], return_std=True)
    fit_time = measure_min_time(lambda: model.fit(X, y))
    nll = compute_gaussian_nll(y_test, *model.predict(X_test, return_std=True))
    predict_time = measure_min_time(lambda: model.predict(X_test, return_std=True))
    return {
        "fit": format_duration(fit_time),
        "mean and std": format_duration(predict_time),
        "Gaussian NLL": f"{nll:.3f}",
    }


def run(options):
    X, y = make_friedman1(N_ROWS, 10, noise=1, random_state=0)
    X_test, y_test = make_friedman1(N_ROWS, 10, noise=1, random_state=1)
    ensemble = DeepEnsemble(is_classification=False, seed=0)
    ensemble.device = "cuda"
    models = {
        "INRLaplace, GPU": INRLaplaceRegressor(device="cuda", random_state=0),
        "SFR, GPU": SFRRegressor(device="cuda", random_state=0),
        "INRLaplace, CPU": INRLaplaceRegressor(random_state=0),
        "ensemble, GPU": ensemble,
    }
    rows = {name: measure_model(model, X, y, X_test, y_test) for name, model in models.items()}
    title = f"{N_ROWS:,} rows on {torch.cuda.get_device_name()}"
    return [format_table(pd.DataFrame(rows).T, title)]
