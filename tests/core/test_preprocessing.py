"""The support that "auto" infers from a target, and the merging of duplicate rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skinrbdl._preprocessing.rows import merge_rows
from skinrbdl._preprocessing.support import infer_support

Z = np.random.default_rng(0).normal(size=1000)
CELL_VALUES = st.sampled_from([0.0, -0.0, 1.0, 2.5, np.nan])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        pytest.param(Z, (-np.inf, np.inf, 0), id="unbounded"),
        pytest.param(np.exp(Z), (0, np.inf, 0), id="positive"),
        pytest.param(-np.exp(Z), (-np.inf, 0, 0), id="negative"),
        pytest.param(np.exp(Z[:5]), (-np.inf, np.inf, 0), id="positive by chance"),
        pytest.param(np.minimum(90 + 10 * Z, 100), (0, 100, 0), id="right-censored"),
        pytest.param(np.maximum(Z + 8, 7.25), (7.25, np.inf, 0), id="left-censored"),
        pytest.param(np.floor(np.exp(Z)), (0, np.inf, 1), id="counts"),
        pytest.param(np.ceil(np.exp(Z)), (1, np.inf, 1), id="counts from 1"),
        pytest.param(1.0 * (Z > 2), (0, np.inf, 1), id="rare events"),
        pytest.param(np.clip(np.round(3 + Z), 1, 5), (1, 5, 1), id="ratings"),
        pytest.param(np.round(500 + 9 * Z) * 100, (0, np.inf, 100), id="multiples of 100"),
        pytest.param(np.arange(1000) // 20 + 50.0, (0, np.inf, 1), id="discrete trend"),
        pytest.param(np.arange(100.0), (0, np.inf, 0), id="distinct integers"),
        pytest.param(np.arange(1000) // 20 / 1000 + 0.95, (0, np.inf, 0), id="fine grid"),
        pytest.param(np.full(50, 3.0), (-np.inf, np.inf, 0), id="constant"),
    ],
)
def test_bounds_and_step_are_inferred(y, expected):
    assert infer_support(y, None, None)[:3] == expected


def test_given_bounds_are_rounded_inward_to_step_grid():
    assert infer_support(np.array([0.5, 1.5, 3.5]), [0, 10], 1.0)[:3] == (0.5, 9.5, 1)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(CELL_VALUES, CELL_VALUES, CELL_VALUES, st.integers(0, 1)), min_size=1))
def test_merge_rows_matches_numpy_unique(table):
    table = np.array(table)
    index, weight = merge_rows(table[:, :3], table[:, 3:], weight=np.ones(len(table)))
    expected, counts = np.unique(np.nan_to_num(table, nan=9), axis=0, return_counts=True)
    assert_array_equal(np.nan_to_num(table[index], nan=9), expected)
    assert_array_equal(weight, counts)
