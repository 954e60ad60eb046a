"""
Uncertainty in gaps of the training data
========================================

Three clusters of points leave two gaps. As with a Gaussian process, the predictive variance
should be close to the noise variance on the clusters, and larger between and beyond them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from skinrbdl import INRLaplaceRegressor
from skinrbdl.plotting import PredictiveBandDisplay

rng = np.random.default_rng(0)
x = np.concatenate([center + rng.uniform(-1, 1, 80) for center in (-3.6, 0, 3.6)])
X = x[:, None]
y = np.sin(1.3 * x) + 0.15 * rng.normal(size=len(x))

model = INRLaplaceRegressor(random_state=0).fit(X, y)
gp = GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel()).fit(X, y)

figure, (model_ax, gp_ax) = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
band = PredictiveBandDisplay.from_estimator(model, X, y, margin=0.15, ax=model_ax)
mean, std = gp.predict(band.x[:, None], return_std=True)
aleatoric = np.full_like(mean, gp.kernel_.k2.noise_level)
epistemic = std**2 - aleatoric
PredictiveBandDisplay.from_predictions(band.x, mean, aleatoric, epistemic, data=(x, y), ax=gp_ax)
model_ax.set(title="INRLaplaceRegressor", xlabel="x", ylim=(-4, 4))
model_ax.get_legend().remove()
gp_ax.set(title="Gaussian process", ylabel="")
plt.show()
