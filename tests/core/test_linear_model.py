"""The shared linear model against dense float64 solutions of the normal equations."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from skinrbdl._preprocessing.linear_model import (
    RidgeRegression,
    compute_residuals,
    extend_basis,
    rotate_to_orthogonal,
)


def make_weighted_regression(n_rows, n_columns):
    """Return correlated, uncentered features, a target, and unequal weights that sum to 1."""
    generator = np.random.default_rng(0)
    X = 3 + generator.normal(size=(n_rows, n_columns)) + generator.normal(size=(n_rows, 1))
    weight = generator.lognormal(size=n_rows)
    return X, 5 + X[:, 0] + generator.normal(size=n_rows), weight / weight.sum()


def predict_dense_ridge(X, y, weight, penalty):
    """Return the fitted values of a ridge regression with an unpenalized intercept."""
    design = np.c_[np.ones(len(X)), X]
    gram = (design.T * weight) @ design + np.diag([0] + [penalty] * X.shape[1])
    return design @ np.linalg.solve(gram, (design.T * weight) @ y)


@pytest.mark.parametrize("xp", [np, torch], ids=["numpy", "torch"])
@pytest.mark.parametrize("shape", [(30, 4), (12, 20), (2, 3)], ids=str)
def test_leave_one_out_residuals_match_dense_refits(shape, xp):
    X, y, weight = make_weighted_regression(*shape)
    # A duplicate column and a constant column make the design singular.
    X = np.c_[X, X[:, 0], np.ones(len(X))]
    penalties = np.array([1e-3, 0.1, 10])
    ridge = RidgeRegression(*map(xp.asarray, (X, weight, penalties)), xp)
    actual = np.asarray(ridge.compute_leave_one_out_residuals(xp.asarray(y)))
    for row in range(len(X)):
        training_weight = weight * (np.arange(len(X)) != row)
        predicted = [predict_dense_ridge(X, y, training_weight, penalty) for penalty in penalties]
        assert_allclose(actual[row], y[row] - np.array(predicted)[:, row], rtol=1e-7)


def test_stepwise_residuals_match_weighted_least_squares():
    X, y, weight = make_weighted_regression(50, 6)
    targets = np.c_[y, y**2]
    sqrt_weight = np.sqrt(weight)[:, None]
    basis = sqrt_weight
    residuals = compute_residuals(basis, targets * sqrt_weight)
    for n_columns, column in enumerate((X * sqrt_weight).T, 1):
        basis = extend_basis(basis, column)
        residuals = compute_residuals(basis[:, -1:], residuals)
        expected = targets - predict_dense_ridge(X[:, :n_columns], targets, weight, 0)
        assert_allclose(residuals / sqrt_weight, expected, atol=1e-9)


def test_zero_column_extends_basis_with_zeros():
    assert not extend_basis(np.eye(3)[:, :1], np.zeros(3))[:, 1].any()


@pytest.mark.parametrize("stride", [1, 3])
def test_orthogonalization_is_a_rotation_that_keeps_dtype(stride):
    X = make_weighted_regression(60, 5)[0].astype(np.float32)
    basis, squared_norms = rotate_to_orthogonal(X, stride)
    assert basis.dtype == np.float32
    assert_allclose(basis[::stride].T @ basis[::stride], np.diag(squared_norms), atol=1e-2)
    assert_allclose(basis @ basis.T, X @ X.T, atol=1e-3)
