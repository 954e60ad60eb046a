"""
Insurance claims: a zero-inflated, skewed target
================================================

The annual claim cost is zero for most drivers and large for a few. The regressor needs no target
transformation: its means sum to the portfolio's cost, its quantiles are nonnegative, and the
probability of a claim comes from the same predictive distribution. The data is simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skinrbdl import INRLaplaceRegressor

rng = np.random.default_rng(0)
n_drivers = 12_000
X = pd.DataFrame(
    {
        "age": rng.uniform(18, 80, n_drivers),
        "area": rng.choice(["city", "country"], n_drivers),
    }
)


def compute_claim_rate(drivers):
    """Return each driver's expected number of claims per year."""
    base_rate = 0.12 + 0.6 * np.exp((18 - drivers["age"]) / 10)
    return base_rate * np.where(drivers["area"] == "city", 1.5, 1)


claim_counts = rng.poisson(compute_claim_rate(X))
cost = rng.gamma(1.5 * claim_counts, 1000)
train = slice(4000)
test = slice(4000, None)

model = INRLaplaceRegressor(random_state=0).fit(X[train], cost[train])
print(f"{np.mean(cost == 0):.0%} of the costs are 0. Inferred range: {model.target_range_}")
for name, rows in (("training", train), ("test", test)):
    predicted_total = model.predict(X[rows]).sum()
    observed_total = cost[rows].sum()
    print(f"Total {name} cost: {predicted_total:,.0f} predicted, {observed_total:,.0f} observed")

# %%
# The number of claims is a count, so its quantiles are integers.

count_model = INRLaplaceRegressor(random_state=0).fit(X[train], claim_counts[train])
city_drivers = pd.DataFrame({"age": np.linspace(18, 80, 100), "area": "city"})

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
mean_ax, probability_ax, quantile_ax = axes
mean_ax.plot(city_drivers["age"], model.predict(city_drivers), label="Predicted")
mean_ax.plot(city_drivers["age"], 1500 * compute_claim_rate(city_drivers), "k:", label="True")
mean_ax.set(title="Mean cost in the city", xlabel="Age", ylim=0)
mean_ax.legend()
probability_ax.plot(city_drivers["age"], 1 - model.predict_cdf(city_drivers, 0))
probability_ax.plot(city_drivers["age"], 1 - np.exp(-compute_claim_rate(city_drivers)), "k:")
probability_ax.set(title="Probability of a nonzero cost", xlabel="Age", ylim=0)
count_quantiles = count_model.predict_quantiles(city_drivers, [0.5, 0.9, 0.99])
quantile_ax.plot(city_drivers["age"], count_quantiles, label=["50%", "90%", "99%"])
quantile_ax.set(title="Quantiles of the number of claims", xlabel="Age")
quantile_ax.legend()
plt.show()
