"""
A raw DataFrame
===============

Categories, dates, booleans and missing values need no encoding.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skinrbdl import INRLaplaceRegressor
from skinrbdl.plotting import PredictiveBandDisplay

rng = np.random.default_rng(0)
n_rows = 600
X = pd.DataFrame(
    {
        "area": rng.lognormal(4.2, 0.35, n_rows).round(),
        "district": rng.choice(["centre", "harbour", "suburb"], n_rows),
        "balcony": rng.random(n_rows) < 0.4,
        "listed": pd.Timestamp("2025") + pd.to_timedelta(rng.integers(365, size=n_rows), "D"),
    }
)
rent_per_area = X["district"].map({"centre": 16, "harbour": 14, "suburb": 12})
median_rent = X["area"] * rent_per_area + 80 * X["balcony"]
y = (median_rent * rng.lognormal(0, 0.08, n_rows)).rename("rent")
X.loc[::20, "area"] = np.nan

model = INRLaplaceRegressor(random_state=0).fit(X, y)

# %%
# A missing ``area`` or an unseen ``district`` category widens the interval.

X_new = pd.DataFrame(
    {
        "area": [70, None, 70],
        "district": ["centre", "centre", "airport"],
        "balcony": True,
        "listed": pd.Timestamp("2025-06"),
    }
)
X_new[["lower", "upper"]] = model.predict_interval(X_new).round()
print(X_new)

# %%
# The predictive band along ``area``, with the other columns fixed at typical values:

is_central = X["district"] == "centre"
PredictiveBandDisplay.from_estimator(
    model, X[is_central], y[is_central], feature="area", margin=0.1
)
plt.show()
