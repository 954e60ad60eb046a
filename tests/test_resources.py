"""Memory limits, process-wide state and thread limits."""

import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_validate

from skinrbdl import INRLaplaceRegressor

from .helpers import make_small_estimator, make_table, stack_predictions

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads memory usage from /proc")


def get_peak_rss():
    """Return the peak RSS in bytes from VmHWM, since a child process inherits ``ru_maxrss``."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def run_python(code):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[1]
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@linux_only
def test_oversized_configurations_are_rejected_under_address_space_limit():
    output = run_python(
        """
import resource
import numpy as np
from skinrbdl import *

X = np.random.default_rng(0).normal(size=(3000, 3))
y = np.arange(3000) % 2
mapped_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + 2**30,) * 2)
large_inr = {"inr_layer_sizes": (300, 300)}
cases = [
    (INRLaplaceRegressor(**large_inr), y),
    (INRSWAGRegressor(**large_inr), y),
    (INRFlowClassifier(**large_inr), y),
    (SFRRegressor(n_inducing=50_000), y),
    (SFRClassifier(hidden_layer_sizes=(50_000, 50_000)), y),
    (SFRClassifier(hidden_layer_sizes=(1000,), batch_size=3000, n_members=200, n_inducing=8), y),
    (INRLaplaceClassifier(), np.arange(3000)),
]
for model, target in cases:
    try:
        model.fit(X, target)
    except ValueError as error:
        print(error)
"""
    )
    expected_hints = [
        *["inr_layer_sizes"] * 3,
        "n_inducing",
        "hidden_layer_sizes",
        "batch_size",
        "Merge classes",
    ]
    for message, hint in zip(output.splitlines(), expected_hints, strict=True):
        assert "above the limit of" in message
        assert hint in message


@linux_only
@pytest.mark.parametrize(
    ("constructor", "n_rows", "n_classes"),
    [
        ("INRFlowRegressor(inr_layer_sizes=160, hidden_layer_sizes=8)", 1000, 0),
        ("INRLaplaceRegressor(hidden_layer_sizes=(200, 200))", 300, 0),
        ("INRSWAGClassifier(n_members=4)", 2000, 200),
        ("SFRRegressor(n_inducing=700)", 300, 0),
        ("SFRClassifier(hidden_layer_sizes=1000)", 300, 3),
    ],
)
def test_memory_estimate_bounds_peak_rss(constructor, n_rows, n_classes):
    output = run_python(
        f"""
import numpy as np
from skinrbdl import *
from skinrbdl._core import fit
from tests.test_resources import get_peak_rss

X = np.random.default_rng(0).normal(size=({n_rows}, 8))
y = np.arange(len(X)) % {n_classes} if {n_classes} else X[:, 0]
INRLaplaceRegressor(max_iter=1).fit(X[:50], X[:50, 0])
fit.check_memory_limit = lambda *estimates: print(sum(item.n_bytes for item in estimates))
initial_rss = get_peak_rss()
model = {constructor}.set_params(max_iter=1).fit(X, y)
model.predict_std(X[:100])
if hasattr(model, "partial_fit"):
    model.partial_fit(X + 9, y)
print(get_peak_rss() - initial_rss)
"""
    )
    estimated_bytes, used_bytes = map(float, output.split())
    assert estimated_bytes / 4 < used_bytes < estimated_bytes


@linux_only
def test_prediction_working_memory_is_independent_of_row_count():
    output = run_python(
        """
import numpy as np
from skinrbdl import *
from tests.test_resources import get_peak_rss

X = np.random.default_rng(0).normal(size=(1_000_000, 2))
parameters = {"n_members": 2, "hidden_layer_sizes": (8,), "random_state": 0}
labels = np.arange(200) % 100
for model, y, n_rows in [
    (INRLaplaceRegressor(**parameters), X[:200, 0], 1_000_000),
    (SFRRegressor(n_inducing=32, **parameters), X[:200, 0], 1_000_000),
    (INRSWAGRegressor(n_samples=16, **parameters), X[:200, 0], 1_000_000),
    (INRFlowClassifier(**parameters), labels, 20_000),
    (INRLaplaceClassifier(**parameters), labels, 10_000),
]:
    model.fit(X[:200], y).predict_std(X[: n_rows // 10])
    initial_rss = get_peak_rss()
    result = model.predict_std(X[:n_rows])
    print(get_peak_rss() - initial_rss - 2 * result.nbytes)
"""
    )
    assert max(map(int, output.split())) < 64 * 2**20


def serialize_process_state():
    return pickle.dumps(
        (
            random.getstate(),
            np.random.get_state(),
            torch.get_rng_state().numpy(),
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
            np.geterr(),
        )
    )


def test_import_preserves_process_state():
    run_python(
        """
import random, numpy as np, torch
def get_state():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
    )
initial_state = get_state()
import skinrbdl, skinrbdl.metrics
assert get_state() == initial_state
"""
    )


@pytest.mark.parametrize("has_custom_module", [False, True])
def test_fit_and_predict_preserve_process_state(estimator_class, has_custom_module):
    X, y = make_table(estimator_class, 40)
    layers = (
        torch.nn.Linear(3, 8),
        torch.nn.Dropout(),
        torch.nn.Linear(8, 3 if y.dtype == int else 1),
    )
    model = make_small_estimator(
        estimator_class,
        n_members=2,
        max_iter=10,
        module=torch.nn.Sequential(*layers) if has_custom_module else None,
    )
    initial_state = serialize_process_state()
    stack_predictions(model.fit(X, y), X)
    with pytest.raises(ValueError, match="learning_rate"):
        model.set_params(learning_rate=1e30).fit(X, y)
    assert serialize_process_state() == initial_state


def test_predictions_are_independent_of_torch_global_settings(estimator_class):
    X, y = make_table(estimator_class, 40)
    expected = stack_predictions(make_small_estimator(estimator_class).fit(X, y), X)
    torch.set_default_dtype(torch.float64)
    try:
        # A tensor created without a device argument is allocated on "meta" and raises a device
        # mismatch, as a CPU tensor would in a model on a GPU.
        with torch.inference_mode(), torch.device("meta"):
            actual = stack_predictions(make_small_estimator(estimator_class).fit(X, y), X)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_array_equal(actual, expected)


def test_concurrent_fits_match_serial_fits(estimator_class):
    def fit_and_predict(seed):
        X, y = make_table(estimator_class, 60, seed)
        model = make_small_estimator(estimator_class, random_state=seed).fit(X, y)
        return stack_predictions(model, X)

    with ThreadPoolExecutor(2) as pool:
        concurrent_predictions = list(pool.map(fit_and_predict, [0, 1]))
    assert_array_equal(concurrent_predictions, [fit_and_predict(0), fit_and_predict(1)])


def test_small_fit_is_independent_of_thread_count():
    code = """
import os
os.environ["OMP_NUM_THREADS"] = "{}"
import torch
from tests.helpers import ESTIMATORS, compute_nll, make_table
thread_count = torch.get_num_threads()
for cls in ESTIMATORS[::3]:
    X, y = make_table(cls)
    print(compute_nll(cls(random_state=0).fit(X, y), X, y))
assert torch.get_num_threads() == thread_count
"""
    one_thread_nlls = np.array(run_python(code.format(1)).split(), float)
    two_thread_nlls = np.array(run_python(code.format(2)).split(), float)
    assert_allclose(one_thread_nlls, two_thread_nlls, rtol=1e-6)


def test_seeded_fit_matches_in_workers_with_same_thread_count():
    X, y = make_table(INRLaplaceRegressor)
    model = make_small_estimator(INRLaplaceRegressor)
    with parallel_config("loky", inner_max_num_threads=torch.get_num_threads()):
        serial_scores = cross_validate(model, X, y, cv=2, n_jobs=1)["test_score"]
        parallel_scores = cross_validate(model, X, y, cv=2, n_jobs=2)["test_score"]
    assert_array_equal(serial_scores, parallel_scores)


def test_workers_respect_thread_limit():
    with parallel_config("loky", inner_max_num_threads=1):
        result = cross_validate(
            make_small_estimator(INRLaplaceRegressor),
            *make_table(INRLaplaceRegressor),
            cv=2,
            n_jobs=2,
            scoring=lambda *_: torch.get_num_threads(),
        )
    assert result["test_score"].tolist() == [1, 1]
