"""The problems on which ``mechanisms`` measures each part of the model.

Each protocol maps a case name to a ``Problem``. Splits and seeds differ from the reported ones of
the other suites, except that the gap splits have no alternative.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch

from . import datasets, r_tables
from .streams import SORT_COLUMNS

FEW_ROWS = 12
MAX_TEST_ROWS = 1000
MAX_STREAM_ROWS = 2600
# The batches that follow a first fit on a quarter of a stream.
N_STREAM_BATCHES = 6
DATE_COLUMNS = {"hotel_rates": "arrival_date", "BirthsSSA": "date"}
UCI_DATASETS = ("yacht", "energy", "concrete", "boston", "wine", "vehicle", "cancer", "glass")
SHIFTED_DATASETS = ("digits", "vehicle", "cancer")
SEEDS = range(6)


@dataclass(frozen=True)
class Problem:
    """``batches`` holds row indices: the first go to ``fit``, and the others to ``partial_fit``."""

    dataset: datasets.Dataset
    batches: list[np.ndarray]
    test: np.ndarray
    parameters: dict = field(default_factory=dict)


def split_randomly(dataset, max_rows=None):
    order = np.random.default_rng(1).permutation(len(dataset.y))[:max_rows]
    train, test = np.split(order, [len(order) * 3 // 4])
    return Problem(dataset, [train], test[:MAX_TEST_ROWS])


def split_in_order(X, y, n_train, is_classification=False):
    dataset = datasets.Dataset("generated", X, y, is_classification)
    train, test = np.split(np.arange(len(y)), [n_train])
    return Problem(dataset, [train], test)


def make_real(options, name):
    return split_randomly(r_tables.load_dataset(name))


def make_few_rows(options, name):
    problem = make_real(options, name)
    y = problem.dataset.y
    train = problem.batches[0]
    if not problem.dataset.is_classification:
        return replace(problem, batches=[train[:FEW_ROWS]])
    # Include one row of each class, so that every test label is known.
    first_of_class = train[np.unique(y[train], return_index=True)[1]]
    return replace(problem, batches=[np.union1d(train[:FEW_ROWS], first_of_class)])


def make_pure_noise(options, case):
    is_classification, n_rows, seed = case
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 300, 4))
    y = np.arange(len(X)) % 2 if is_classification else rng.normal(size=len(X))
    return split_in_order(X, y, n_rows, is_classification)


def make_gap(options, case):
    name, index = case
    dataset = datasets.load_directory(options.data)[name]
    train, test = datasets.make_splits(dataset, "gap")[index]
    return Problem(dataset, [train], test)


def make_beyond_range(options, name):
    """Test on the tenth of the rows with the largest standardized feature."""
    dataset = datasets.load_directory(options.data)[name]
    order = np.abs((dataset.X - dataset.X.mean(0)) / dataset.X.std(0)).max(1).argsort(stable=True)
    train, test = np.split(order, [len(order) * 9 // 10])
    if dataset.is_classification:
        test = test[np.isin(dataset.y[test], dataset.y[train])]
    return Problem(dataset, [train], test)


def make_later_rows(options, case):
    """``case`` is a dated table, or the seed of a random walk."""
    if case in DATE_COLUMNS:
        dataset = r_tables.load_dataset(case)
        order = dataset.X[DATE_COLUMNS[case]].to_numpy().argsort(kind="stable")
        train, test, _ = np.split(order, [len(order) * 70 // 100, len(order) * 85 // 100])
        return Problem(dataset, [train], test)
    rng = np.random.default_rng(case)
    X = pd.DataFrame({"day": pd.date_range("2021", periods=300), "x": rng.normal(size=300)})
    y = X["x"].to_numpy() + 0.3 * rng.normal(size=300).cumsum() + 0.3 * rng.normal(size=300)
    return split_in_order(X, y, 240)


def make_missing_values(options, name):
    """Remove one value from each test row."""
    problem = split_randomly(datasets.load_directory(options.data)[name])
    X = problem.dataset.X.copy()
    X[problem.test, np.arange(len(problem.test)) % X.shape[1]] = np.nan
    return replace(problem, dataset=replace(problem.dataset, X=X))


def make_unseen_levels(options, seed):
    rng = np.random.default_rng(seed)
    site = np.r_[rng.integers(50, size=1000), 50 + np.arange(500)]
    x = rng.normal(size=len(site))
    y = x + rng.normal(size=550)[site] + 0.1 * rng.normal(size=len(site))
    return split_in_order(pd.DataFrame({"x": x, "site": [f"site{i}" for i in site]}), y, 1000)


def make_shifted_inputs(options, name):
    """Train a module on standardized rows, and add standard normal noise to the test rows."""
    problem = split_randomly(datasets.load_directory(options.data)[name])
    X = problem.dataset.X
    X = (X - X.mean(0)) / X.std(0).clip(min=1e-9)
    X[problem.test] += np.random.default_rng(0).normal(size=X[problem.test].shape)
    torch.manual_seed(0)
    layers = torch.nn.Linear(X.shape[1], 32), torch.nn.Linear(32, problem.dataset.y.max() + 1)
    parameters = {
        "module": torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1]),
        "n_members": 1,
    }
    return replace(problem, dataset=replace(problem.dataset, X=X), parameters=parameters)


def make_sorted_stream(options, name):
    problem = split_randomly(r_tables.load_dataset(name), MAX_STREAM_ROWS)
    X, y = problem.dataset.select_rows(problem.batches[0])
    n_first = len(y) // 4
    column = SORT_COLUMNS[name]
    if column is None:
        # The first fit needs every class, so only the later rows are sorted by class.
        order = np.r_[:n_first, n_first + y[n_first:].argsort(kind="stable")]
    else:
        order = X[column].to_numpy().argsort(kind="stable")
    first, later = np.split(problem.batches[0][order], [n_first])
    return replace(problem, batches=[first, *np.array_split(later, N_STREAM_BATCHES)])


def make_corrupted_stream(options, case):
    """After 2,000 rows, the noise std triples, or 1% of the next targets are mistyped."""
    corruption, seed = case
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3300, 3))
    noise = rng.normal(size=len(X))
    if corruption == "noise":
        noise[2000:] *= 3
    else:
        noise[2000:2300:100] = 1e4
    problem = split_in_order(X, 4 * X[:, 0] + 4 * np.sin(X[:, 1]) + noise, 2300)
    batches = np.split(problem.batches[0], [500, 2000, 2100, 2200])
    return replace(problem, batches=batches)


def list_protocols(options):
    """Return each protocol's problem constructor and its cases."""
    uci = datasets.load_directory(options.data)
    gaps = [[name, i] for name in datasets.GAP_DATASETS for i in range(uci[name].X.shape[1])]
    noise = [[task, n, seed] for task in (False, True) for n in (6, 12) for seed in SEEDS]
    return {
        "real tables": (make_real, list(r_tables.TARGET_TYPES)),
        "few rows": (make_few_rows, list(r_tables.TARGET_TYPES)),
        "pure noise": (make_pure_noise, noise),
        "gap splits": (make_gap, gaps),
        "beyond the range": (make_beyond_range, UCI_DATASETS),
        "later rows": (make_later_rows, [*DATE_COLUMNS, *SEEDS]),
        "missing values": (make_missing_values, UCI_DATASETS),
        "unseen levels": (make_unseen_levels, SEEDS),
        "shifted inputs": (make_shifted_inputs, SHIFTED_DATASETS),
        "sorted streams": (make_sorted_stream, list(SORT_COLUMNS)),
        "noise increase": (make_corrupted_stream, [["noise", seed] for seed in SEEDS[:3]]),
        "mistyped targets": (make_corrupted_stream, [["typos", seed] for seed in SEEDS[:3]]),
    }
