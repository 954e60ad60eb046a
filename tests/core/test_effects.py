"""The mixed model against dense algebra, target leakage, and the shared weighted statistics."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skinrbdl._preprocessing import target_encoding
from skinrbdl._preprocessing.columns.base import Field
from skinrbdl._preprocessing.fold_targets import FoldTargets
from skinrbdl._preprocessing.mixed_model import (
    DesignBlock,
    fit_blocks_jointly,
    make_fold_weights,
    select_penalties,
)
from skinrbdl._preprocessing.schema import ParsedTable
from skinrbdl._preprocessing.screening import screen_features
from skinrbdl._preprocessing.statistics import (
    compute_effect_posterior,
    compute_midrank_levels,
    compute_normal_scores,
    sample_systematically,
)
from skinrbdl._preprocessing.targets import NumericTargets

N_ROWS = 2000


def make_crossed_effects():
    """Return features, the codes of two crossed categories, targets and weights."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(N_ROWS, 3)).astype(np.float32)
    codes = generator.integers([300, 60], size=(N_ROWS, 2))
    y = np.sin(codes).sum(1) + np.abs(X[:, 0]) + 0.5 * generator.normal(size=N_ROWS)
    return X, codes, y[:, None], generator.uniform(0.5, 1.5, N_ROWS)


def encode_one_hot(codes):
    return sparse.csr_array(codes[:, None] == np.arange(codes.max() + 1), dtype=np.float32)


def compute_fold_features(X, codes, field_indices, targets):
    fields = dict.fromkeys(field_indices, Field("code"))
    _, fold_features = target_encoding.fit_target_encodings(
        ParsedTable(codes, []), fields, X, targets, np.arange(N_ROWS), np.random.default_rng(0)
    )
    return fold_features


def test_joint_fit_matches_dense_ridge_solution():
    X, codes, y, weight = make_crossed_effects()
    tokens = sparse.random_array((N_ROWS, 500), density=0.02, rng=0, dtype=np.float32).tocsr()
    y = (y + tokens @ np.cos(np.arange(500))[:, None]).astype(np.float32)
    spline = DesignBlock.from_features(X)
    matrices = [*map(encode_one_hot, codes.T), tokens]
    blocks = dict(enumerate(map(DesignBlock.from_sparse, matrices)))
    penalties = {0: 1.0, 1: 0.25, 2: 1.0}
    weights = make_fold_weights(weight, np.arange(N_ROWS) % 3, 3)
    coefficients = fit_blocks_jointly(spline, blocks, penalties, y, weights)

    dense_blocks = [spline.matrix, *(matrix.toarray() for matrix in matrices)]
    sizes = [block.shape[1] for block in dense_blocks]
    Z = np.hstack(dense_blocks).astype(float)
    ridge = np.diag(np.repeat([sizes[0] ** 0.5, *penalties.values()], sizes))
    for fold_index in range(3):
        weighted_transpose = (Z * weights[:, fold_index]).T
        solution = np.linalg.solve(weighted_transpose @ Z + ridge, weighted_transpose @ y)
        expected_blocks = np.split(solution, np.cumsum(sizes))
        for key, actual in coefficients.items():
            expected = expected_blocks[key + 1]
            assert (actual[:, fold_index] - expected).std() < 0.12 * expected.std()


def test_penalty_is_variance_ratio_and_uninformative_block_is_dropped():
    X, codes, y, _ = make_crossed_effects()
    columns = [*codes.T, np.arange(N_ROWS) % 99]
    blocks = dict(enumerate(DesignBlock.from_sparse(encode_one_hot(column)) for column in columns))
    penalties = select_penalties(
        DesignBlock.from_features(X), blocks, y.astype("f4"), np.ones(N_ROWS), np.arange(N_ROWS) % 8
    )
    assert list(penalties) == [0, 1]
    assert penalties[0] == pytest.approx(0.5**2 / 0.5, rel=1)


def test_held_out_targets_do_not_leak_into_fold_features(monkeypatch):
    X, codes, y, weight = make_crossed_effects()
    monkeypatch.setattr(target_encoding, "select_penalties", lambda *_: {0: 1.0, 1: 1.0})
    training_mask = np.arange(N_ROWS) % 5 != np.arange(2)[:, None]
    X_wide = np.c_[X, np.random.default_rng(1).normal(size=(N_ROWS, 500))].astype(np.float32)

    def compute_features_and_mask(y):
        generator = np.random.default_rng(0)
        numeric_targets = NumericTargets.fit(y, weight, "auto", "auto")
        compute_scores = numeric_targets.make_score_function(y, generator)
        targets = FoldTargets(compute_scores, compute_scores(weight), weight, training_mask)
        features = compute_fold_features(X, codes, [0, 1], targets)
        return features, screen_features(X_wide, targets, generator)

    features, mask = compute_features_and_mask(y)
    # Replace the targets that fold 0 holds out, and fold 1 trains on.
    perturbed_y = np.where(training_mask[0, :, None], y, 9 * X_wide[:, 9:10])
    perturbed_features, perturbed_mask = compute_features_and_mask(perturbed_y)
    assert_allclose(perturbed_features[0], features[0], atol=1e-5)
    assert_array_equal(perturbed_mask[0], mask[0])
    assert np.abs(perturbed_features[1] - features[1]).max() > 0.1
    assert perturbed_mask[1, 9]


def test_row_target_does_not_leak_into_its_features(monkeypatch):
    X, codes, y, weight = make_crossed_effects()
    monkeypatch.setattr(target_encoding, "select_penalties", lambda *_: {0: 1.0})

    def compute_features(y):
        scores = y.astype(np.float32)
        targets = FoldTargets(lambda _: scores, scores, weight, np.ones((1, N_ROWS), bool))
        return compute_fold_features(X, codes, [0], targets)[0]

    perturbed_y = y.copy()
    perturbed_y[0] += 50
    change = np.abs(compute_features(perturbed_y) - compute_features(y)).max(1)
    assert change[0] < 1e-5 < 1 < change.max()


def test_weighted_midrank_levels_equal_those_of_repeated_rows():
    values = np.array([3.0, 1.0, 3.0, 2.0, 7.0])
    counts = np.array([1, 2, 3, 1, 4])
    expected = (stats.rankdata(values.repeat(counts)) - 0.5) / counts.sum()
    assert_allclose(compute_midrank_levels(values, counts).repeat(counts), expected)


def test_normal_scores_are_finite_for_zero_weight_extremes():
    scores = compute_normal_scores(np.arange(6.0), np.array([0, 1, 1, 1, 1, 0]))
    assert_allclose(scores, stats.norm.ppf(np.array([1, 1, 3, 5, 7, 7]) / 8))


@pytest.mark.parametrize("offset", [0.01, 0.5, 0.99])
def test_systematic_sample_counts_are_within_one_of_expectation(offset):
    weight = np.random.default_rng(0).exponential(size=(2, 3, 20))
    indices = sample_systematically(weight, 50, offset)
    assert indices.shape == (2, 3, 50)
    counts = (indices[..., None] == np.arange(20)).sum(2)
    assert np.abs(counts - 50 * weight / weight.sum(2, keepdims=True)).max() < 1


@pytest.mark.parametrize("convert", [np.array, torch.tensor], ids=["numpy", "torch"])
def test_effect_posterior_matches_conjugate_formula(convert):
    mean, variance = compute_effect_posterior(convert([0.0, 6.0]), convert([0.0, 4.0]), 2.0)
    assert mean.tolist() == [0, 0.5]
    assert variance.tolist() == [0.5, 0.125]
