"""Bounded, zero-inflated, discrete and bimodal targets: unbiased means and a valid support."""

import copy
import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import lognorm
from torch import nn

from skinrbdl import INRLaplaceRegressor, SFRRegressor

from .datasets import (
    LAPLACE_AND_SFR_REGRESSORS,
    SHORT_MAX_ITER,
    compute_mean_width,
    partial_fit_batches,
)
from .helpers import assert_same_predictions, compute_coverage, compute_nll, make_small_estimator

# For each target type, the map from a real-valued signal to the target.
TARGET_TRANSFORMS = {
    "price": np.exp,
    "proportion": lambda z: np.clip(0.4 + 0.3 * z, 0, 1),
    "count": lambda z: np.floor(np.exp(z)),
    "rating": lambda z: np.clip(np.round(6 + 3 * z), 1, 10) / 2,
    "zero_inflated": lambda z: np.where(np.abs(z) < 0.6, 0, z - 0.6 * np.sign(z)),
}
# For each target type, the expected (target_range_, target_step_).
EXPECTED_SUPPORTS = {
    "price": ((0, None), 0),
    "proportion": ((0, 1), 0),
    "count": ((0, None), 1),
    "rating": ((0.5, 5), 0.5),
    "zero_inflated": ((None, None), 0),
}


def make_sine_regression(n_rows, seed=0, noise_std=0.3):
    """Return the generator, for further draws; X, shape (n_rows, 4); and a noisy signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return rng, X, X[:, 0] + np.sin(2 * X[:, 1]) + noise_std * rng.normal(size=n_rows)


def make_rare_claims(n_claims):
    rng, X, _ = make_sine_regression(300)
    return X, (np.arange(300) < n_claims) * rng.lognormal(5, 1, 300)


def make_mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def test_exposure_weighted_rates_sum_to_claim_count(regressor_class):
    rng, X, _ = make_sine_regression(2000)
    exposure = rng.uniform(0.1, 1, 2000)
    claims = rng.poisson(0.1 * np.exp(0.5 * X[:, 0]) * exposure)
    model = make_small_estimator(regressor_class).fit(X, claims / exposure, sample_weight=exposure)
    assert model.predict(X) @ exposure == pytest.approx(claims.sum(), rel=0.03)


def test_zero_inflated_cost_has_matching_mean_std_tail_and_zero_mass(regressor_class):
    rng, X, _ = make_sine_regression(2000)
    log_median = 7 + 0.3 * X[:, 0]
    y = (rng.random(2000) < 0.07) * rng.lognormal(log_median, 0.8)
    model = make_small_estimator(regressor_class).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)
    assert 0.5 < np.median(model.predict_std(X)) / y.std() < 1.5
    assert model.predict_cdf(X, 0).mean() == pytest.approx(np.mean(y == 0), abs=0.015)
    assert compute_coverage(model, X, y, 0.99) > 0.98
    # The true interval starts at the point mass and covers 99.5%, so the upper bound is on the
    # width. From 140 nonzero rows, the 99.5% quantile has a standard error of 11%.
    true_width = lognorm.isf(0.005 / 0.07, 0.8, scale=np.exp(log_median)).mean()
    assert compute_mean_width(model, X, 0.99) < 1.4 * true_width


def test_lognormal_target_has_nonnegative_intervals_and_unbiased_mean(regressor_class):
    rng, X, _ = make_sine_regression(1500)
    y = rng.lognormal(X[:, 0], 1.2)
    model = make_small_estimator(regressor_class).fit(X, y)
    assert model.predict_interval(X, 0.99).min() >= 0
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)
    assert np.isfinite(model.predict(1e6 * X[:20], return_std=True)).all()


def test_count_samples_are_nonnegative_integers(regressor_class):
    rng, X, _ = make_sine_regression(1000)
    y = rng.negative_binomial(1, 1 / (1 + np.exp(0.5 * X[:, 0] - 0.5)))
    samples = make_small_estimator(regressor_class).fit(X, y).sample_y(X, 50)
    assert samples.min() == 0
    assert (samples == samples.round()).all()
    assert (samples == 0).mean() == pytest.approx((y == 0).mean(), abs=0.03)


def test_outlier_mode_biases_neither_median_nor_mean(regressor_class):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (150, 2))
    X_test = rng.uniform(-1, 1, (500, 2))
    y = np.where(rng.random(150) < 0.2, rng.uniform(500, 2000, 150), 1 + (X**2).sum(1))
    model = regressor_class(random_state=0).fit(X, y)
    assert np.abs(model.predict_quantiles(X_test, 0.5) - 1 - (X_test**2).sum(1)).mean() < 0.5
    assert 1 - model.predict_cdf(X_test, 100).mean() == pytest.approx(np.mean(y > 100), abs=0.06)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


def test_bimodal_noise_has_little_mass_between_modes(regressor_class):
    rng, X, _ = make_sine_regression(1000)
    y = X[:, 0] + rng.choice([-2, 2], 1000) + 0.3 * rng.normal(size=1000)
    model = make_small_estimator(regressor_class).fit(X, y)
    central_mass = model.predict_cdf(X, X[:, 0] + 0.5) - model.predict_cdf(X, X[:, 0] - 0.5)
    # A Gaussian of the same variance has a mass of 0.2 in this interval.
    assert central_mass.mean() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("regressor_class", LAPLACE_AND_SFR_REGRESSORS)
def test_intervals_are_calibrated_on_high_noise_subgroup(regressor_class):
    coverages = []
    for seed in range(8):
        rng, X, signal = make_sine_regression(3300, seed, noise_std=0)
        is_noisy = X[:, 2] > 1.28
        y = signal + np.where(is_noisy, 3, 0.1) * rng.normal(size=3300)
        model = regressor_class(random_state=0).fit(X[:300], y[:300])
        test_indices = np.flatnonzero(is_noisy[300:]) + 300
        coverages.append(compute_coverage(model, X[test_indices], y[test_indices]))
    # The mean has a standard error of 0.017, from 30 noisy training rows for each of 8 seeds.
    assert 0.85 < np.mean(coverages) < 0.95


def make_quadrature(target_type):
    """Return nodes over the support, and weights that convert their densities to probabilities."""
    _, step = EXPECTED_SUPPORTS[target_type]
    if step:
        nodes = np.arange(1, 11) / 2 if target_type == "rating" else np.arange(4000.0)
        return nodes, step
    is_proportion = target_type == "proportion"
    edges = np.logspace(-9, 0 if is_proportion else 5, 4001)
    if target_type == "zero_inflated":
        edges = np.r_[-edges[::-1], edges]
    atoms = np.array([0.0, 1.0] if is_proportion else [0.0])
    midpoints = (edges[1:] + edges[:-1]) / 2
    # The cell that contains 0 gets no weight, since its midpoint is an atom.
    widths = np.diff(edges) * (edges[1:] * edges[:-1] > 0)
    return np.r_[atoms, midpoints], np.r_[np.ones(len(atoms)), widths]


@cache
def fit_target_type(regressor_class, target_type):
    """Return a fitted regressor, which callers must not update, and its X."""
    _, X, signal = make_sine_regression(500, noise_std=0.6)
    model = make_small_estimator(regressor_class, max_iter=SHORT_MAX_ITER)
    return model.fit(X, TARGET_TRANSFORMS[target_type](signal)), X


@pytest.mark.parametrize("target_type", TARGET_TRANSFORMS)
def test_density_matches_moments_cdf_quantiles_and_samples(regressor_class, target_type):
    model, X = fit_target_type(regressor_class, target_type)
    assert (model.target_range_, model.target_step_) == EXPECTED_SUPPORTS[target_type]
    nodes, weights = make_quadrature(target_type)
    levels = np.array([0.02, 0.3, 0.5, 0.9, 0.99])
    for row in X[:2, None]:
        mass = weights * np.exp(model.log_predictive_density(row.repeat(len(nodes), 0), nodes))
        (mean,), (std,) = model.predict(row, return_std=True)
        assert mass.sum() == pytest.approx(1, abs=2e-3)
        assert mass @ nodes == pytest.approx(mean, abs=5e-3 * std)
        assert (mass @ (nodes - mean) ** 2) ** 0.5 == pytest.approx(std, rel=0.02)

        quantiles = model.predict_quantiles(row, levels)[0]
        # At another batch size, the row's variance would differ in its eighth digit.
        cdf = np.concatenate([model.predict_cdf(row, quantile) for quantile in quantiles])
        assert_allclose(mass @ (nodes[:, None] <= quantiles), cdf, atol=8e-3)
        assert (cdf > levels - 1e-9).all()
        assert (mass @ (nodes[:, None] < quantiles) < levels + 8e-3).all()
        samples = model.sample_y(row, 40_000)[0]
        assert_allclose((samples[:, None] <= quantiles).mean(0), cdf, atol=0.01)


@pytest.mark.parametrize("target_type", TARGET_TRANSFORMS)
def test_log_density_is_finite_outside_inferred_support(target_type):
    model, X = fit_target_type(INRLaplaceRegressor, target_type)
    log_density = model.log_predictive_density(X[:5], [-1e100, -0.3, 0.123, 77.7, 1e100])
    assert np.isfinite(log_density).all()
    assert log_density[0] < log_density[1]


def test_support_is_inferred_per_target(regressor_class):
    _, X, signal = make_sine_regression(600, noise_std=0.6)
    y = np.column_stack([transform(signal) for transform in TARGET_TRANSFORMS.values()])
    model = make_small_estimator(regressor_class, max_iter=SHORT_MAX_ITER).fit(X, y)
    supports = zip(model.target_range_, model.target_step_, strict=True)
    assert list(supports) == list(EXPECTED_SUPPORTS.values())
    assert (np.abs((model.predict(X) - y).sum(0)) < 0.02 * np.abs(y).sum(0)).all()
    assert model.predict_cdf(X[:3], 1).shape == (3, 5)
    assert np.isfinite(model.log_predictive_density(X, y)).all()
    assert_same_predictions(pickle.loads(pickle.dumps(model)), model, X[:9])


def test_module_fits_count_target(regressor_class):
    rng, X, log_rate = make_sine_regression(500, noise_std=0)
    y = rng.poisson(np.exp(log_rate))
    model = make_small_estimator(
        regressor_class, module=make_mlp(), n_members=1, max_iter=20, learning_rate=0.03
    ).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.03)
    assert np.corrcoef(model.predict(X), np.exp(log_rate))[0, 1] > 0.8
    assert set(model.sample_y(X[:20], 20).ravel()) <= set(range(10_000))


def test_frozen_module_preserves_output_total_and_lower_bound(regressor_class):
    rng, X, _ = make_sine_regression(500)
    module = nn.Sequential(make_mlp(), nn.Softplus())
    rate = module(torch.tensor(X).float()).detach().numpy()[:, 0]
    model = make_small_estimator(regressor_class, module=module, freeze_module=True)
    model.fit(X, rng.poisson(rate))
    assert model.predict(X).sum() == pytest.approx(rate.sum(), rel=0.02)
    assert model.predict_interval(X).min() == 0


@pytest.fixture(params=TARGET_TRANSFORMS, scope="module")
def updates(request):
    """An initial model, and its copies after rows 150 to 1,000 in one batch and by descending y."""
    _, X, signal = make_sine_regression(2000, noise_std=0.5)
    y = TARGET_TRANSFORMS[request.param](signal)
    initial_model = SFRRegressor(n_members=4, random_state=0).fit(X[:150], y[:150])
    order = np.argsort(-y[150:1000]) + 150
    return SimpleNamespace(
        target_type=request.param,
        X=X,
        y=y,
        initial_model=initial_model,
        batch_model=copy.deepcopy(initial_model).partial_fit(X[150:1000], y[150:1000]),
        sorted_model=partial_fit_batches(copy.deepcopy(initial_model), X[order], y[order], 85),
    )


def test_update_reduces_nll_and_sorted_order_costs_bounded_nll(updates):
    X_test = updates.X[1000:]
    y_test = updates.y[1000:]
    batch_nll = compute_nll(updates.batch_model, X_test, y_test)
    assert batch_nll < compute_nll(updates.initial_model, X_test, y_test)
    # The sorted stream ends on its lowest targets, which the model may take for a rise in noise.
    tolerance = 0.05 if updates.target_type in ("price", "count") else 0.25
    sorted_nll = compute_nll(updates.sorted_model, X_test, y_test)
    assert sorted_nll == pytest.approx(batch_nll, abs=tolerance)


def test_sorted_and_batch_updates_agree_after_further_unsorted_rows(updates):
    X = updates.X
    y = updates.y
    batch_model = copy.deepcopy(updates.batch_model).partial_fit(X[1000:1200], y[1000:1200])
    sorted_model = copy.deepcopy(updates.sorted_model).partial_fit(X[1000:1200], y[1000:1200])
    batch_nll = compute_nll(batch_model, X[1200:], y[1200:])
    assert compute_nll(sorted_model, X[1200:], y[1200:]) == pytest.approx(batch_nll, abs=0.05)
    assert (batch_model.predict(X) - y).sum() == pytest.approx(0, abs=0.1 * np.abs(y).sum())


def test_update_beyond_inferred_bound_removes_bound_and_keeps_point_mass():
    _, X, signal = make_sine_regression(400)
    model = make_small_estimator(SFRRegressor).fit(X, np.maximum(signal, 0))
    initial_predictions = model.predict(X)
    model.partial_fit(X[:1], [-0.2])
    assert model.target_range_ == (None, None)
    assert np.abs(model.predict(X) - initial_predictions).mean() < 0.05
    assert (model.predict_quantiles(X, 0.5) == 0).mean() > 0.4


def test_update_with_off_grid_targets_removes_inferred_step():
    _, X, signal = make_sine_regression(400)
    model = make_small_estimator(SFRRegressor).fit(X, np.round(3 * signal))
    model.partial_fit(X[:50], 3 * signal[:50])
    assert model.target_step_ == 0
    assert model.score(X, 3 * signal) > 0.85


@pytest.mark.parametrize("is_rounded", [False, True])
def test_positive_trend_extrapolates_beyond_largest_target(regressor_class, is_rounded):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (400, 1))
    y = 5 + 2 * X[:, 0] + 0.2 * rng.normal(size=400)
    model = make_small_estimator(regressor_class).fit(X, y.round() if is_rounded else y)
    assert model.target_range_ == (0, None)
    assert model.predict([[12]])[0] > y.max() + 1


def test_explicit_range_and_step_constrain_samples_and_cdf(regressor_class):
    _, X, signal = make_sine_regression(30)
    y = np.clip(np.round(5 + 2 * signal), 0, 10) / 10
    model = make_small_estimator(
        regressor_class, target_range=(0, 1), target_step=0.1, max_iter=SHORT_MAX_ITER
    ).fit(X, y)
    assert model.target_range_ == (0, 1)
    assert model.target_step_ == 0.1
    assert set(model.sample_y(5 * X, 100).ravel()) == set(np.arange(11) / 10)
    assert_array_equal(model.predict_cdf(X[:4], [-np.inf, -0.01, 1, np.inf]), [0, 0, 1, 1])
    assert_array_equal(model.predict_cdf(X, 0.3), model.predict_cdf(X, 0.39))


def test_support_inference_can_be_disabled():
    _, X, signal = make_sine_regression(300)
    model = make_small_estimator(
        INRLaplaceRegressor, target_range=(None, None), target_step=0, max_iter=1
    ).fit(X, TARGET_TRANSFORMS["count"](signal))
    assert model.target_range_ == (None, None)
    assert model.target_step_ == 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"target_range": (1, None)}, r"y holds 0.0, outside target_range=\(1.0, inf\)"),
        ({"target_step": 2}, "not a whole number of target_step=2.0 apart"),
        ({"target_range": (3, 3)}, "low < high"),
        ({"target_range": (0, np.nan)}, "low < high"),
        ({"target_range": (0, 1, 2)}, r"target_range must be 'auto' or \(low, high\)"),
        ({"target_range": [(0, 9), (0, 9)]}, "target_range has 2 entries, but y has 1"),
        ({"target_step": -1}, "target_step must be"),
    ],
    ids=str,
)
def test_invalid_range_or_step_raises_value_error(parameters, message):
    _, X, _ = make_sine_regression(30)
    with pytest.raises(ValueError, match=message):
        INRLaplaceRegressor(**parameters).fit(X, np.arange(30) % 4)


def test_explicit_range_is_enforced_on_all_rows_with_nonzero_weight():
    _, X, _ = make_sine_regression(30)
    y = np.arange(30) % 4
    model = make_small_estimator(SFRRegressor, target_range=(0, 3), max_iter=SHORT_MAX_ITER)
    with pytest.raises(ValueError, match="y_val holds 4"):
        model.fit(X, y, X_val=X, y_val=y + 1)
    model.fit(X, np.r_[-1, y[1:]], sample_weight=np.r_[0, np.ones(29)])
    expected = copy.deepcopy(model)
    with pytest.raises(ValueError, match="y holds 4"):
        model.partial_fit(X, y + 1)
    assert_same_predictions(model, expected, X)


def test_std_is_equivariant_to_target_scale():
    _, X, signal = make_sine_regression(400, noise_std=0.6)
    y = np.maximum(np.exp(signal) - 1, 0)
    scale = 2.0**-40
    model = make_small_estimator(INRLaplaceRegressor, max_iter=SHORT_MAX_ITER)
    expected = model.fit(X, y).predict_std(X)
    assert_allclose(model.fit(X, scale * y).predict_std(X) / scale, expected, rtol=0.02)


def test_mean_follows_input_dependent_mixture_weight(regressor_class):
    rng, X, signal = make_sine_regression(2000, noise_std=0.1)
    outlier_probability = 0.05 + 0.6 / (1 + np.exp(-3 * (X[:, 2] - 1)))
    true_mean = 100 * outlier_probability + (1 - outlier_probability) * signal
    y = np.where(rng.random(2000) < outlier_probability, rng.normal(100, 10, 2000), signal)
    model = regressor_class(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], true_mean[800:]) > 0.4


@pytest.mark.parametrize("n_claims", [2, 5, 20])
def test_predictions_sum_to_total_of_few_nonzero_targets(regressor_class, n_claims):
    X, y = make_rare_claims(n_claims)
    model = make_small_estimator(regressor_class).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_nonzero_probabilities_sum_to_count_of_nonzero_targets(regressor_class):
    X, y = make_rare_claims(10)
    model = make_small_estimator(regressor_class).fit(X, y)
    assert 5 < (1 - model.predict_cdf(X, 0)).sum() < 20


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("regressor_class", LAPLACE_AND_SFR_REGRESSORS)
def test_predictions_sum_to_total_count_with_high_cardinality_column(regressor_class, seed):
    rng, X, _ = make_sine_regression(300, seed)
    nest_ids = rng.integers(100, size=300)
    rate = np.exp(1 + 1.5 * rng.normal(size=100)[nest_ids] + 0.4 * X[:, 0])
    y = rng.poisson(rate * rng.gamma(3, 1 / 3, 300))
    table = pd.DataFrame({"height": X[:, 0], "nest": [f"nest {nest_id}" for nest_id in nest_ids]})
    model = make_small_estimator(regressor_class).fit(table, y)
    assert model.predict(table).sum() == pytest.approx(y.sum(), rel=0.01)
