"""
Updating without retraining
===========================

SFR is fitted on the left half of a curve. ``partial_fit`` then conditions on the right half in
two batches: the mean is updated and the variance decreases, while the network's weights are fixed.
"""

import time

import matplotlib.pyplot as plt
import numpy as np

from skinrbdl import SFRRegressor
from skinrbdl.plotting import PredictiveBandDisplay

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(-4, 3, 350))
X = x[:, None]
y = np.sin(1.5 * x) + 0.1 * rng.normal(size=len(x))
grid = np.linspace(-4.5, 3.5, 300)[:, None]

model = SFRRegressor(random_state=0)
figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, (start, stop) in zip(axes, [(0, 220), (220, 280), (280, 350)], strict=True):
    start_time = time.perf_counter()
    if start == 0:
        model.fit(X[start:stop], y[start:stop])
    else:
        model.partial_fit(X[start:stop], y[start:stop])
    seconds = time.perf_counter() - start_time
    title = f"{'Update with' if start else 'Fit on'} {stop - start} rows: {seconds:.2f} s"
    uncertainty = model.predict_uncertainty(grid)
    PredictiveBandDisplay.from_predictions(
        grid,
        model.predict(grid),
        uncertainty.aleatoric,
        uncertainty.epistemic,
        data=(x[:stop], y[:stop]),
        ax=ax,
    )
    ax.set(title=title, ylim=(-3, 3))
    ax.label_outer()
    ax.get_legend().remove()
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()
