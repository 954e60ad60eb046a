"""Fitted models that together contain every stored part, with rows that exercise those parts."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
from torch import manual_seed, nn

from skinrbdl import (
    INRFlowClassifier,
    INRLaplaceClassifier,
    INRLaplaceRegressor,
    INRSWAGRegressor,
    SFRClassifier,
    SFRRegressor,
)

SMALL = {"n_members": 2, "hidden_layer_sizes": (8,), "random_state": 0}


def make_signal(row_count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * random.normal(size=row_count)


def make_test_rows(X, with_missing=True):
    """Return 12 rows: 6 in range, 4 beyond either end of a column, and 2 with a missing value."""
    rows = X[:12].copy()
    rows[6:10, 0] = -30, -6, 6, 30
    rows[9, 1] = 8
    if with_missing:
        rows[10:, 1] = np.nan
    return rows


def make_mixed_table(row_count=200):
    """Return an Arrow table with one column of each type, and a signal that depends on it."""
    random = np.random.default_rng(0)
    day = random.integers(800, size=row_count)
    shop = random.integers(40, size=row_count)
    words = random.choice(["good", "bad", "red", "blue", "old", "new"], (row_count, 4))
    columns = {
        "when": np.datetime64("2020-01-01") + day,
        "took": random.integers(86_400, size=row_count).astype("m8[s]"),
        "shop": [f"{number:03}" for number in shop],
        "review": list(map(" ".join, words)),
        "grade": pa.DictionaryArray.from_arrays(day % 3, ["low", "mid", "high"], ordered=True),
        "empty": [None] * row_count,
    }
    return pa.table(columns), day / 400 + np.sin(shop) + (words == "good").sum(1) - 1.5


def make_mixed_rows(X):
    """Return X as objects, with a category appended and missing values in its third column."""
    rows = np.c_[X.astype(object), np.where(X[:, 0] > 0, "right", "left")]
    rows[::7, 2] = np.nan
    return rows


def to_labels(signal):
    return np.digitize(signal, [-0.5, 0.5])


def iter_default_sizes():
    X, signal = make_signal(150)
    # SFR stores a Gram matrix for each member and output, so it gets two members.
    for model, y in (
        (INRLaplaceRegressor(random_state=0), np.exp(signal)),
        (INRLaplaceClassifier(random_state=0), to_labels(signal)),
        (SFRRegressor(n_members=2, random_state=0), signal),
        (SFRClassifier(n_members=2, random_state=0), signal > 0),
    ):
        yield "default", model.fit(X, y), make_test_rows(X), y[:12]


def iter_noise_models():
    X, signal = make_signal(500)
    random = np.random.default_rng(1)
    y = np.c_[signal, np.maximum(np.exp(signal) - 1, 0), random.poisson(np.exp(signal / 2))]
    for model in INRSWAGRegressor(**SMALL), SFRRegressor(n_inducing=8, **SMALL):
        yield "targets", model.fit(X, y), make_test_rows(X), y[:12]
    y = X[:, 0] + random.choice([-2, 2], 500) + 0.3 * random.normal(size=500)
    yield "bimodal", INRLaplaceRegressor(**SMALL).fit(X, y), make_test_rows(X), y[:12]


def iter_mixed_tables():
    table, signal = make_mixed_table(400)
    rows = np.array([list(row.values()) for row in table[:12].to_pylist()], dtype=object)
    rows[6:10, 0] = "2019-01-01", "2022-06-01", "2023-01-01", "2030-01-01"
    rows[9:, 2] = "new shop"
    for model, y in (
        (INRLaplaceRegressor(**SMALL), signal),
        (INRFlowClassifier(**SMALL), to_labels(signal)),
    ):
        model.fit(table, y)
        del model.feature_names_in_
        yield "dates", model, rows, y[:12]


def iter_modules():
    X, signal = make_signal(100)
    for model, y, n_outputs in (
        (SFRRegressor(n_inducing=8, **SMALL), signal, 1),
        (INRLaplaceClassifier(**SMALL), to_labels(signal), 3),
    ):
        manual_seed(0)
        model.set_params(module=nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, n_outputs)))
        yield "distance", model.fit(X, y), make_test_rows(X, with_missing=False), y[:12]


def iter_streams():
    """Yield a regressor that updates have given a new level, a new region and more noise."""
    X, y = make_signal(300)
    X[200:250, 0] += 5
    y[150:] += np.random.default_rng(1).normal(size=150)
    rows = np.c_[X.astype(object), np.where(X[:, 1] > 0, "right", "left")]
    rows[250:, 3] = "middle"
    model = SFRRegressor(n_inducing=8, **SMALL).fit(rows[:150], y[:150])
    for start in (150, 200, 250):
        model.partial_fit(rows[start : start + 50], y[start : start + 50])
    index = np.r_[0:3, 200:204, 250:255]
    rows = rows[index]
    rows[[2, 6, 10], 1] = np.nan
    rows[5, 0] = 20
    rows[11, 3] = "unseen"
    yield "updated", model, rows, y[index]


def iter_warm_ups():
    """Yield a model in its warm-up whose constant column and empty column have begun to vary."""
    X, y = make_signal(100)
    is_late = np.arange(100) >= 80
    rows = np.c_[make_mixed_rows(X), 2020 + is_late, np.where(is_late, X[:, 1], np.nan)]
    model = SFRRegressor(n_inducing=8, latent_terms=("levels",), **SMALL).fit(rows[:70], y[:70])
    yield "warm-up", model.partial_fit(rows[70:], y[70:]), rows[-8:], y[-8:]


def iter_migrated_models():
    """Yield models of earlier formats, which keep their legacy parts when stored again."""
    for name in ("format_2/INRSWAGClassifier-table", "format_3/SFRRegressor-table"):
        record = pickle.loads((Path(__file__).parent / f"{name}.pickle").read_bytes())
        yield "migrated", record["model"], record["X"], record["y"]


def iter_scenarios():
    """Yield (name, fitted model, test rows, their targets)."""
    yield from iter_default_sizes()
    yield from iter_noise_models()
    yield from iter_mixed_tables()
    yield from iter_modules()
    yield from iter_streams()
    yield from iter_warm_ups()
    yield from iter_migrated_models()


def compute_outputs(model, X, y):
    """Return the result of each prediction method, by name."""
    uncertainty = model.predict_uncertainty(X)
    outputs = {
        "std": model.predict_std(X),
        "aleatoric": uncertainty.aleatoric,
        "epistemic": uncertainty.epistemic,
        "log_density": model.log_predictive_density(X, y),
    }
    if hasattr(model, "predict_proba"):
        return outputs | {"probabilities": model.predict_proba(X)}
    return outputs | {
        "mean": model.predict(X),
        "quantiles": model.predict_quantiles(X, [0.01, 0.25, 0.5, 0.9]),
        "cdf": model.predict_cdf(X, y),
        "draws": model.sample_y(X, 6, random_state=1),
        "functions": model.sample_y(X, 6, random_state=1, noise=False),
    }
