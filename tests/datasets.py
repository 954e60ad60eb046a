"""Synthetic datasets, cached fits and reference intervals that several test modules use."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from skinrbdl import INRLaplaceRegressor, SFRRegressor

from .helpers import make_small_estimator, make_table

# For tests of equality, shapes or errors, which do not need a converged network.
SHORT_MAX_ITER = 10
# For tests of the likelihood that loop over seeds. For one seed the three INR estimators train
# identical networks, and differ only in the posterior covariance.
LAPLACE_AND_SFR_REGRESSORS = [INRLaplaceRegressor, SFRRegressor]
# The standard deviation of the noise in make_table.
TABLE_NOISE_STD = 0.2


@cache
def fit_cached_estimator(estimator_class, n_rows, **parameters):
    """Fit a small estimator on ``make_table``. Callers must copy the result to update it."""
    model = make_small_estimator(estimator_class, **parameters)
    return model.fit(*make_table(estimator_class, n_rows))


def make_weekday_regression(n_rows, seed, levels, holiday_intercept=-20, holiday_slope=5):
    """Return a DataFrame with a numeric and a categorical column, and y with unit noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    day = rng.choice(levels, n_rows)
    holiday_mean = holiday_intercept + holiday_slope * x
    mean = np.where(day == "holiday", holiday_mean, 5 * x - 5 * (day == "weekend"))
    return pd.DataFrame({"x": x, "day": day}), mean + rng.normal(size=n_rows)


def make_sorted_regression(n_rows, seed, start, stop, noise_std=1):
    """Return X, shape (n_rows, 2), whose first column ascends from ``start`` to ``stop``, and y."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.sort(rng.uniform(start, stop, n_rows)), rng.normal(size=n_rows)]
    mean = 9 * np.sin(X[:, 0]) + 2 * X[:, 0] + 3 * X[:, 1]
    return X, mean + noise_std * rng.normal(size=n_rows)


def partial_fit_batches(model, X, y, batch_size, **parameters):
    for start in range(0, len(y), batch_size):
        row_slice = slice(start, start + batch_size)
        model.partial_fit(X[row_slice], y[row_slice], **parameters)
    return model


def compute_mean_width(model, X, level=0.9):
    return np.diff(model.predict_interval(X, level)).mean()


def compute_student_width(y, level=0.9):
    """Return the width of the exact prediction interval for a Gaussian sample ``y``.

    It ignores X and accounts for the estimated mean and variance, so it is the reference for a
    model that has too few rows to learn from X.
    """
    quantile = student_t.ppf((1 + level) / 2, df=len(y) - 1)
    return 2 * quantile * y.std(ddof=1) * np.sqrt(1 + 1 / len(y))
