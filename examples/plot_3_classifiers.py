"""
The four classifiers
====================

Each panel shows a classifier's decision boundary and epistemic entropy (the mutual information).
The entropy is low on the training data, and high in a widening region where the boundary is
extrapolated. Far from the boundary all networks agree, even far from the data, so a classifier's
uncertainty is not a general outlier detector.

The crosses are SFR's inducing points: half are training rows, and half are spread over the
input space to represent rows that ``partial_fit`` adds later.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from skinrbdl import INRFlowClassifier, INRLaplaceClassifier, INRSWAGClassifier, SFRClassifier
from skinrbdl.plotting import UncertaintyMapDisplay

X, y = make_moons(300, noise=0.15, random_state=0)
sfr = SFRClassifier(n_inducing=40)
models = [INRLaplaceClassifier(), INRSWAGClassifier(), INRFlowClassifier(), sfr]

figure, axes = plt.subplots(2, 2, figsize=(9, 7), sharex=True, sharey=True, layout="constrained")
for model, ax in zip(models, axes.flat, strict=True):
    model.set_params(random_state=0).fit(X, y)
    display = UncertaintyMapDisplay.from_estimator(
        model, X, margin=0.5, ax=ax, colorbar=False, vmin=0, vmax=0.6
    )
    DecisionBoundaryDisplay.from_estimator(
        model, X, plot_method="contour", levels=[0.5], colors="k", eps=2, ax=ax
    )
    ax.scatter(*X[y == 0].T, s=8, color="tab:blue")
    ax.scatter(*X[y == 1].T, s=8, color="tab:green")
    ax.set(title=type(model).__name__, xlim=display.x0[[0, -1]], ylim=display.x1[[0, -1]])
    ax.label_outer()
ax.scatter(*sfr.inducing_points_.T, marker="x", color="k", s=30)
figure.colorbar(display.surface_, ax=axes, label=display.name, shrink=0.6)
plt.show()
