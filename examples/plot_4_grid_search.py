"""
Grid search over the prior and the INR
======================================

R² does not depend on the predictive std, so the search is scored by log-likelihood. A fitted
``GridSearchCV`` does not forward ``predict_std``; call it through :func:`~skinrbdl.unwrap`.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV

from skinrbdl import INRLaplaceRegressor, unwrap
from skinrbdl.metrics import log_likelihood_scorer
from skinrbdl.model_selection import GapSplit

X, y = make_friedman1(300, 5, noise=0.5, random_state=0)
precisions = [0.01, 1, 100, 10_000, 1e6]
inr_layer_sizes = [(2,), (8,), (64,)]

# %%
# The prior has most effect away from the training data, so each split tests on a gap in one
# feature. With ``n_members=1``, the posterior is the only source of epistemic uncertainty.

search = GridSearchCV(
    INRLaplaceRegressor(n_members=1, random_state=0),
    {"inr_layer_sizes": inr_layer_sizes, "prior_precision": precisions},
    scoring=log_likelihood_scorer,
    cv=GapSplit([0, 1, 2]),
).fit(X, y)

figure, ax = plt.subplots(layout="constrained")
score_grid = search.cv_results_["mean_test_score"].reshape(len(inr_layer_sizes), -1)
for layer_sizes, scores in zip(inr_layer_sizes, score_grid, strict=True):
    ax.semilogx(precisions, scores, "o-", label=str(layer_sizes))
ax.set(xlabel="prior_precision", ylabel="Log-likelihood in the gaps")
ax.legend(title="inr_layer_sizes")
plt.show()

# %%
# The best estimator's std, on three training rows and on those rows shifted out of range:

print(search.best_params_)
print(unwrap(search).predict_std(X[:3]).round(2))
print(unwrap(search).predict_std(X[:3] + 1).round(2))
