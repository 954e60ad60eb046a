"""
Calibrated intervals on a real dataset
======================================

Predict a person's annual number of doctor visits. The data is from the RAND Health Insurance
Experiment, as statsmodels ships it (public domain). The target is not Gaussian: it is a
zero-inflated count, with a third of its values at zero and a long tail. ``make demo`` runs this
file.
"""

import time

import numpy as np
from sklearn.model_selection import train_test_split
from statsmodels.datasets import randhie

from skinrbdl import INRLaplaceRegressor
from skinrbdl.metrics import interval_coverage
from skinrbdl.plotting import IntervalCalibrationDisplay

X = randhie.load_pandas().data
visits = X.pop("mdvis").to_numpy()
X_train, X_test, y_train, y_test = train_test_split(X, visits, random_state=0)
print(f"{np.mean(visits == 0):.0%} of the rows have no visit, and the maximum is {visits.max()}")

start = time.perf_counter()
model = INRLaplaceRegressor(random_state=0).fit(X_train, y_train)
print(f"Fitted {len(y_train):,} rows in {time.perf_counter() - start:.1f} s")
print(f"Inferred range: {model.target_range_}. Discretization step: {model.target_step_:g}")

# %%
# Each row has a full predictive distribution. Its interval bounds are nonnegative integers.

mean = model.predict(X_test)
lower, upper = model.predict_interval(X_test, coverage=0.9).T
zero_probability = model.predict_cdf(X_test, 0)
print("\nvisits   mean   90% interval   P(visits = 0)")
for row in range(5):
    interval = f"{lower[row]:.0f} to {upper[row]:.0f}"
    print(f"{y_test[row]:6}{mean[row]:7.1f}{interval:>15}{zero_probability[row]:16.0%}")

# %%
# Evaluate the calibration on the test set. An interval of integers includes both bounds, so its
# empirical coverage exceeds the nominal 90%.

print(f"\nMean visits: {mean.mean():.2f} predicted, {y_test.mean():.2f} observed", end=" ")
print(f"(and {y_train.mean():.2f} in the training rows)")
print(f"No visit: {zero_probability.mean():.0%} predicted, {np.mean(y_test == 0):.0%} observed")
print(f"90% intervals cover {interval_coverage(y_test, np.c_[lower, upper]):.0%} of the targets")

display = IntervalCalibrationDisplay.from_estimator(model, X_test, y_test)
