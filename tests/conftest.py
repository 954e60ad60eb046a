import os

# The suite runs in two worker processes, so limit each to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from .helpers import CLASSIFIERS, ESTIMATORS, REGRESSORS, REPRESENTATIVE_ESTIMATORS, SFR


def pytest_collection_modifyitems(config, items):
    is_simulated = config.pluginmanager.has_plugin("tests.simulated_device")
    has_gpu = is_simulated or torch.cuda.is_available()
    skip_without_gpu = pytest.mark.skipif(not has_gpu, reason="needs a GPU")
    for item in items:
        if item.get_closest_marker("cuda"):
            item.add_marker(skip_without_gpu)


@pytest.fixture(params=ESTIMATORS, scope="module")
def estimator_class(request):
    return request.param


@pytest.fixture(params=REPRESENTATIVE_ESTIMATORS, scope="module")
def representative_class(request):
    """One regressor and one classifier, for code that does not depend on the inference method."""
    return request.param


@pytest.fixture(params=REGRESSORS, scope="module")
def regressor_class(request):
    return request.param


@pytest.fixture(params=CLASSIFIERS, scope="module")
def classifier_class(request):
    return request.param


@pytest.fixture(params=SFR, scope="module")
def sfr_class(request):
    return request.param


@pytest.fixture(
    params=[pd.DataFrame, pl.from_pandas, pa.Table.from_pandas], ids=["pandas", "polars", "arrow"]
)
def library(request):
    """A function that converts a pandas DataFrame to one DataFrame library's table."""
    return request.param
