"""Stored models load completely: in a new process, in later releases and without a GPU."""

import lzma
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skinrbdl import SFRRegressor
from skinrbdl._storage.migrations import FORMAT_VERSION, format_1
from skinrbdl._storage.parts import CURRENT_PARTS, LEGACY_PARTS

from .helpers import (
    ESTIMATORS,
    assert_same_predictions,
    compute_nll,
    make_fast_estimator,
    make_table,
    make_target,
    stack_predictions,
)
from .stored.scenarios import compute_outputs, make_mixed_rows, make_mixed_table

STORED_DIRECTORY = Path(__file__).parent / "stored"
#: Records of the mean, the std and the log density.
BASIC_FIXTURES = sorted(STORED_DIRECTORY.glob("format_*/*.pickle"))
#: Records of every prediction method.
FULL_FIXTURES = sorted(STORED_DIRECTORY.glob("format_*/*.pickle.xz"))

LOAD_AND_UPDATE_PROGRAM = """
import pickle, sys, joblib
from tests.helpers import stack_predictions

results = []
for fits in (pickle.load(open(sys.argv[1], "rb")), joblib.load(sys.argv[2], mmap_mode="r")):
    for model, X, y in fits:
        if hasattr(model, "partial_fit"):
            model.partial_fit(X[:9], y[9:18])
        results.append(stack_predictions(model, X))
pickle.dump(results, open(sys.argv[1], "wb"))
"""


def format_fixture_id(path):
    return f"{path.parent.name}/{path.name}"


def load_full_fixture(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


def test_new_process_predicts_and_updates_identically(tmp_path):
    fits = []
    for estimator_class in ESTIMATORS:
        X, y = make_table(estimator_class, 60)
        X = make_mixed_rows(X)
        fits.append((make_fast_estimator(estimator_class).fit(X, y), X, y))
    pickle_path = tmp_path / "models.pickle"
    joblib_path = tmp_path / "models.joblib"
    pickle_path.write_bytes(pickle.dumps(fits))
    joblib.dump(fits, joblib_path)
    command = [sys.executable, "-c", LOAD_AND_UPDATE_PROGRAM, pickle_path, joblib_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])

    for model, X, y in fits:
        if hasattr(model, "partial_fit"):
            model.partial_fit(X[:9], y[9:18])
    for (model, X, _), actual in zip(2 * fits, pickle.loads(pickle_path.read_bytes()), strict=True):
        assert_array_equal(actual, stack_predictions(model, X))


def test_pickle_refers_only_to_public_class_and_numpy(estimator_class):
    table, signal = make_mixed_table()
    model = make_fast_estimator(estimator_class).fit(table, make_target(estimator_class, signal))
    stored = pickle.dumps(model, protocol=3)
    names = {name for opcode, name, _ in pickletools.genops(stored) if opcode.name == "GLOBAL"}
    expected = {f"skinrbdl {estimator_class.__name__}"}
    assert {name for name in names if not name.startswith("numpy")} == expected


def test_fixtures_of_current_format_contain_every_part():
    paths = (STORED_DIRECTORY / f"format_{FORMAT_VERSION}").iterdir()
    stored = b"".join(lzma.decompress(path.read_bytes()) for path in paths)
    tags = CURRENT_PARTS | LEGACY_PARTS
    assert [tag for tag in tags if bytes([len(tag)]) + tag.encode() not in stored] == []


@pytest.mark.parametrize("path", BASIC_FIXTURES, ids=format_fixture_id)
def test_stored_model_reproduces_moments_and_density(path):
    record = pickle.loads(path.read_bytes())
    model = record["model"]
    X = record["X"]
    y = record["y"]
    assert_allclose(stack_predictions(model, X), record["predictions"], rtol=1e-3, atol=1e-5)
    assert_allclose(model.log_predictive_density(X, y), record["log_density"], rtol=1e-3, atol=1e-4)
    assert model.get_params()["n_members"] == 2
    assert model.get_params()["latent_terms"] == "auto"
    if hasattr(model, "partial_fit"):
        assert compute_nll(model.partial_fit(X, y), X, y) < -record["log_density"].mean()


@pytest.mark.parametrize("path", FULL_FIXTURES, ids=format_fixture_id)
def test_stored_model_reproduces_every_prediction_method(path):
    record = load_full_fixture(path)
    X = record["X"]
    y = record["y"]
    # A migrated model must also survive being stored in the current format.
    model = pickle.loads(pickle.dumps(record["model"]))
    for name, actual in compute_outputs(model, X, y).items():
        assert_allclose(actual, record["outputs"][name], rtol=1e-3, atol=1e-5, err_msg=name)
    if hasattr(model, "partial_fit"):
        assert compute_nll(model.partial_fit(X, y), X, y) < -record["outputs"]["log_density"].mean()


@pytest.mark.parametrize(
    "name",
    [
        "INRLaplaceClassifier-default",
        "SFRClassifier-default",
        "SFRRegressor-distance",
        "SFRRegressor-updated",
    ],
)
def test_prediction_uses_no_generator_whose_stream_numpy_may_change(name, monkeypatch):
    record = load_full_fixture(STORED_DIRECTORY / f"format_{FORMAT_VERSION}/{name}.pickle.xz")
    monkeypatch.setattr(np.random, "default_rng", None)
    for name, actual in compute_outputs(record["model"], record["X"], record["y"]).items():
        assert_allclose(actual, record["outputs"][name], rtol=1e-3, atol=1e-5, err_msg=name)


def test_migrated_sfr_model_learns_new_level():
    record = load_full_fixture(STORED_DIRECTORY / "format_3/SFRRegressor-updated.pickle.xz")
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = 8 + X[:, 0] + np.sin(2 * X[:, 1])
    rows = np.c_[X.astype(object), ["added"] * 200]
    assert record["model"].partial_fit(rows[:100], y[:100]).score(rows[100:], y[100:]) > 0.7


def test_sfr_migration_keeps_small_variance_of_noise_free_fit():
    points = np.linspace(0, 1, 80)
    kernel = np.exp(-((points[:, None] - points) ** 2))
    # As in format 1: the inverse Cholesky factor, rotated into the eigenbasis of the features.
    factor = torch.linalg.cholesky(torch.tensor(kernel + 1e-11 * np.eye(80)))
    inverse = torch.linalg.solve_triangular(factor, torch.eye(80).double(), upper=False).numpy()
    features = inverse @ kernel
    whitener = (np.linalg.eigh(features @ features.T).eigenvectors.T @ inverse)[None, None]
    stored = {"whitener": whitener, "gram": 0 * whitener, "coefficients": whitener[..., :1]}
    fields = {name: {"tensor": array} for name, array in stored.items()}
    lower = format_1.migrate_fields("sfr", fields)["whitener"]["tensor"]
    # Loading recomputes this factor, so the migration must produce the same one.
    assert_allclose(lower[0, 0] @ kernel, features, atol=1e-6)
    expected = np.square(whitener @ kernel).sum(2)
    assert_allclose(np.square(lower @ kernel).sum(2), expected, rtol=0, atol=1e-10)


def test_newer_format_is_rejected():
    state = SFRRegressor().__getstate__() | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade skinrbdl"):
        SFRRegressor().__setstate__(state)


def load_without_its_gpu(model):
    state = model.__getstate__()
    state["fitted"]["device"] = f"cuda:{torch.cuda.device_count()}"
    loaded = type(model)()
    with pytest.warns(UserWarning, match="predict on the CPU"):
        loaded.__setstate__(state)
    return loaded


def test_model_from_unavailable_gpu_loads_on_cpu(estimator_class):
    X, y = make_table(estimator_class, 40)
    model = make_fast_estimator(estimator_class).fit(X, y)
    assert_same_predictions(load_without_its_gpu(model), model, X)
