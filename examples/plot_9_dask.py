"""
Grid search on Dask
===================

joblib's Dask backend distributes a grid search over a cluster, here of two local processes.
For a remote cluster, pass its scheduler's address to ``Client``. This needs the ``dask`` extra.
"""

import matplotlib.pyplot as plt
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from skinrbdl import SFRClassifier
from skinrbdl.metrics import log_likelihood_scorer

# Worker processes import this file, so it needs a main guard.
if __name__ == "__main__":
    precisions = [1, 10, 100, 1000, 10_000]
    search = GridSearchCV(
        SFRClassifier(random_state=0),
        {"prior_precision": precisions},
        scoring=log_likelihood_scorer,
        cv=3,
        n_jobs=-1,
    )
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), parallel_config(backend="dask"):
        search.fit(*load_wine(return_X_y=True))

    results = search.cv_results_
    figure, ax = plt.subplots(layout="constrained")
    ax.errorbar(precisions, -results["mean_test_score"], results["std_test_score"], fmt="o-")
    ax.set(xscale="log", xlabel="prior_precision", ylabel="Log loss")
    plt.show()
