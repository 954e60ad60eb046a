"""
Bayesian optimization
=====================

A surrogate model, fitted on the evaluated points, selects the next point. Expected improvement
needs only the predictive mean and std. Thompson sampling minimizes one posterior function sample.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

from skinrbdl import SFRRegressor


def evaluate_objective(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


grid = np.linspace(0, 1, 300)[:, None]
X = np.random.default_rng(0).random((8, 1))
for _ in range(6):
    model = SFRRegressor(random_state=0).fit(X, evaluate_objective(X))
    mean, std = model.predict(grid, return_std=True)
    z = (evaluate_objective(X).min() - mean) / std
    expected_improvement = std * (z * norm.cdf(z) + norm.pdf(z))
    X = np.r_[X, grid[[expected_improvement.argmax()]]]
y = evaluate_objective(X)
print(f"Best value: {y.min():.2f}. Global minimum: {evaluate_objective(grid).min():.2f}.")

# %%
# With ``noise=False``, each sample is one function from the posterior.

samples = model.sample_y(grid, 10, noise=False)
print("Thompson sampling selects", grid[samples[:, 0].argmin()].round(2))

figure, ax = plt.subplots(layout="constrained")
ax.plot(grid, samples, color="tab:blue", alpha=0.3)
ax.plot(grid, evaluate_objective(grid), "k--", label="objective")
ax.plot(X[:8], y[:8], "ko", label="initial points")
ax.plot(X[8:], y[8:], "o", color="tab:orange", label="selected points")
ax.set(xlabel="x", ylabel="y", ylim=(-10, 18))
ax.legend()
plt.show()
