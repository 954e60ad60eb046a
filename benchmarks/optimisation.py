"""Bayesian optimization of standard test functions, against a Matérn Gaussian process."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from skinrbdl import SFRRegressor

from .report import format_table
from .results import run_jobs

# Random points that are evaluated before the first fit.
N_INITIAL_POINTS = 8
# Each step evaluates the candidate with the highest expected improvement.
N_STEPS = 22
# Uniform candidates per step. A quarter as many again are sampled near the best point.
N_CANDIDATES = 1000


def evaluate_branin(points):
    x = 15 * points[:, 0] - 5
    y = 15 * points[:, 1]
    residual = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return residual**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def evaluate_six_hump_camel(points):
    x = 6 * points[:, 0] - 3
    y = 4 * points[:, 1] - 2
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def evaluate_hartmann(points, precisions, centers):
    """``precisions`` and ``centers`` have shape (4, n_features); ``centers`` is scaled by 1e4."""
    offsets = points[:, None] - 1e-4 * np.array(centers)
    squared_distances = (np.array(precisions) * offsets**2).sum(2)
    return -np.exp(-squared_distances) @ [1, 1.2, 3, 3.2]


def evaluate_styblinski_tang(points):
    x = 10 * points - 5
    return (x**4 - 16 * x**2 + 5 * x).sum(1) / 2


evaluate_hartmann_3 = partial(
    evaluate_hartmann,
    precisions=[[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    centers=[[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
evaluate_hartmann_6 = partial(
    evaluate_hartmann,
    precisions=[
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    centers=[
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)
# Each value is (function on the unit cube, n_features, global minimum).
OBJECTIVES = {
    "Branin": (evaluate_branin, 2, 0.397887),
    "six-hump camel": (evaluate_six_hump_camel, 2, -1.031628),
    "Hartmann 3": (evaluate_hartmann_3, 3, -3.86278),
    "Styblinski-Tang 4": (evaluate_styblinski_tang, 4, -156.66466),
    "Hartmann 6": (evaluate_hartmann_6, 6, -3.32237),
}
SURROGATE_FACTORIES = {
    "SFR": lambda n_features, seed: SFRRegressor(random_state=seed),
    "Matérn GP": lambda n_features, seed: GaussianProcessRegressor(
        ConstantKernel() * Matern(np.ones(n_features), (1e-2, 1e2), nu=2.5),
        alpha=1e-6,
        normalize_y=True,
        n_restarts_optimizer=3,
        random_state=seed,
    ),
}


def compute_expected_improvement(surrogate, candidates, best_value):
    mean, std = surrogate.predict(candidates, return_std=True)
    z = (best_value - mean) / np.maximum(std, 1e-12)
    return std * (z * norm.cdf(z) + norm.pdf(z))


def run_job(options, data, model, split):
    evaluate_objective, n_features, minimum = OBJECTIVES[data]
    rng = np.random.default_rng(split)
    X = rng.random((N_INITIAL_POINTS, n_features))
    warnings.simplefilter("ignore", ConvergenceWarning)
    for _ in range(N_STEPS):
        y = evaluate_objective(X)
        local_candidates = X[y.argmin()] + 0.05 * rng.normal(size=(N_CANDIDATES // 4, n_features))
        candidates = np.r_[rng.random((N_CANDIDATES, n_features)), local_candidates.clip(0, 1)]
        surrogate = SURROGATE_FACTORIES[model](n_features, split).fit(X, y)
        improvement = compute_expected_improvement(surrogate, candidates, y.min())
        X = np.r_[X, candidates[[improvement.argmax()]]]
    return {"regret": evaluate_objective(X).min() - minimum}


def run(options):
    n_seeds = options.splits or 5
    jobs = [
        {"data": name, "model": model, "split": seed}
        for name in options.sets or OBJECTIVES
        for model in options.models or SURROGATE_FACTORIES
        for seed in range(n_seeds)
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("optimisation", run_job, jobs, options))
    medians = results.groupby(["data", "model"], sort=False)["regret"].median().unstack(sort=False)
    title = (
        f"Median regret over {n_seeds} seeds, "
        f"after {N_INITIAL_POINTS} random points and {N_STEPS} steps"
    )
    return [format_table(medians.map("{:.3g}".format), title)]
