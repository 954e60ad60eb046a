"""Creating, timing and scoring one model on one train/test split."""

import time

import numpy as np
from scipy.stats import norm
from sklearn.metrics import log_loss, root_mean_squared_error

import skinrbdl
from skinrbdl.metrics import interval_coverage

from .peers import PEERS

METHODS = ("INRLaplace", "INRSWAG", "INRFlow", "SFR")


def get_estimator_class(method, is_classification):
    return getattr(skinrbdl, method + ("Classifier" if is_classification else "Regressor"))


def make_model(name, is_classification, seed):
    if name in PEERS:
        return PEERS[name](is_classification, seed)
    return get_estimator_class(name, is_classification)(random_state=seed)


def measure_time(function, clock=time.perf_counter):
    """Return the duration of one call of ``function``, in seconds."""
    start = clock()
    function()
    return clock() - start


def measure_min_time(function):
    """Call ``function`` for 0.5 s, at most 20 times, and return the minimum duration in seconds.

    The same rule times skinrbdl and every peer.
    """
    times = [measure_time(function)]
    while len(times) < 20 and sum(times) < 0.5:
        times.append(measure_time(function))
    return min(times)


def compute_gaussian_nll(y, mean, std):
    return -norm.logpdf(y, mean, std).mean()


def fit_and_score(model, dataset, train, test):
    """Fit ``model`` on the row indices ``train``, and return its scores on ``test``.

    "seconds" is the fit's CPU time, so that single-threaded fits can run in parallel.
    """
    fit_time = measure_time(lambda: model.fit(*dataset.select_rows(train)), time.process_time)
    X, y = dataset.select_rows(test)
    if dataset.is_classification:
        probabilities = model.predict_proba(X)
        return {
            "seconds": fit_time,
            "nll": log_loss(y, probabilities, labels=np.arange(probabilities.shape[1])),
            "accuracy": np.mean(probabilities.argmax(1) == y),
        }

    mean, std = model.predict(X, return_std=True)
    gaussian_nll = compute_gaussian_nll(y, mean, std)
    if hasattr(model, "log_predictive_density"):
        nll = -model.log_predictive_density(X, y).mean()
        interval = model.predict_interval(X)
    else:
        nll = gaussian_nll
        interval = np.transpose(norm.interval(0.9, mean, std))
    return {
        "seconds": fit_time,
        "nll": nll,
        "gaussian_nll": gaussian_nll,
        "rmse": root_mean_squared_error(y, mean),
        "coverage": interval_coverage(y, interval),
    }
