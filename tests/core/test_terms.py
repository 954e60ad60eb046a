"""Each latent term's estimates and distances, against dense linear models and known values."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from torch.testing import assert_close

from skinrbdl._core.calibration.noise_tracking import PrequentialErrors
from skinrbdl._core.calibration.scorer import Validation
from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._core.posteriors.linear_gaussian import DualParameters
from skinrbdl._core.terms.distances import FeatureDistance, SubspaceDistance
from skinrbdl._core.terms.empirical_bayes import estimate_prior_variance
from skinrbdl._core.terms.extrapolation import InputDistanceTerm, NumericDistanceTerm
from skinrbdl._core.terms.fourier import FourierTerm
from skinrbdl._core.terms.fourier_model import FourierModel, Offsets
from skinrbdl._core.terms.levels import RandomEffects
from skinrbdl._core.terms.time import TimeTerm

from .dense import (
    CPU,
    N_MEMBERS,
    M,
    StubNetwork,
    compute_dense_fourier_features,
    draw_normal,
    make_equal_weights,
    make_generator,
    make_inputs,
    make_scorer,
    make_selection_context,
    make_unit_noise,
    solve_dense_alpha,
    to_tensor,
)

# The default grid of a ``FeatureDistance`` has 512 steps between -10 and 10.
CELL_WIDTH = 20 / 512


def solve_dense_ridge(design, y, beta, prior_variance):
    """Return the mean and the variance at the rows, for a design (F, n) and targets (..., n)."""
    precision = design * beta @ design.T + torch.eye(len(design)) / prior_variance
    covariance = design.T @ torch.linalg.solve(precision, design)
    return y * beta @ covariance, covariance.diagonal()


@pytest.mark.parametrize("variance", [0.01, 1, 1e4])
def test_prior_variance_is_recovered(variance):
    precision = torch.full((2000,), 200.0).double()
    estimates = draw_normal(2000) * (variance + 1 / precision).sqrt()
    actual = estimate_prior_variance(precision, (precision * estimates).square())
    assert actual == pytest.approx(variance, rel=0.35)


def test_random_effects_in_batches_equal_ridge_on_indicators():
    codes = make_generator().draw_integers(40, 600)
    y = draw_normal(2, 600) + 3 * draw_normal(2, 40, seed=2)[:, codes]
    beta = 1 + draw_normal(600, seed=1).square()
    effects = RandomEffects.initialize(2, CPU)
    for rows in torch.arange(600).split(50):
        effects = effects.allocate_levels(codes[rows])
        batch_beta = beta[rows].expand(2, -1)
        residuals = y[:, rows] - effects.predict_moments(codes[rows])[0]
        alpha = solve_dense_alpha(effects.compute_covariance(codes[rows]), residuals, batch_beta)
        effects = effects.condition_on_rows(codes[rows], alpha, batch_beta)
    indicators = (codes == torch.arange(1, 40)[:, None]).double()
    mean, variance = solve_dense_ridge(indicators, y, beta, effects.prior_variance)
    assert_close(effects.predict_moments(codes), (mean, variance.expand(2, -1)))
    assert effects.prior_variance == pytest.approx(9, rel=0.5)
    _, unregistered_variance = effects.predict_moments(torch.tensor([-1]))
    assert unregistered_variance.tolist() == [[effects.prior_variance]] * 2


def test_fourier_model_in_batches_equals_ridge_on_its_features():
    model = FourierModel.initialize(256, M, 1, 16.0, make_generator())
    X = draw_normal(600, 3)
    excess = draw_normal(600, 3, seed=1) * (torch.arange(600) % 4 > 0)[:, None]
    offsets = [excess, X[:, :0], X[:, :0]]
    features = model.compute_features(Offsets(X, offsets))
    assert_close(features[0, 0], compute_dense_fourier_features(model, X, offsets))
    assert not features[..., ::4].any()
    y = excess[:, 0].sin() + 0.3 * draw_normal(M, 1, 600)
    beta = torch.full((1, 1, 600), 10.0).double()
    for rows in torch.arange(600).split(200):
        batch_features = features[..., rows]
        residuals = y[..., rows] - model.predict_moments(batch_features)[0]
        covariance = model.compute_covariance(batch_features)
        alpha = solve_dense_alpha(covariance, residuals, beta[..., rows])
        model = model.condition_on_rows(batch_features, DualParameters(alpha, beta[..., rows]))
    mean, variance = solve_dense_ridge(features[0, 0], y, beta[0, 0], model.prior_variance)
    assert_close(model.predict_moments(features), (mean, variance[None]), rtol=1e-6, atol=1e-7)


def allocate_fourier_term(values, likelihood=None, term=None):
    """Allocate for rows of one feature, whose range in the fit was [-1, 1]."""
    term = term or FourierTerm.select(make_selection_context(to_tensor([[-1], [1]])))
    inputs = make_inputs(to_tensor(values)[:, None])
    return term.allocate_for_rows(inputs, likelihood or make_unit_noise(), make_generator())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param([1.05] * 100, False, id="within margin"),
        pytest.param([1.5, 0, 0, 0, 0, 0] * 50, False, id="a sixth of rows outside"),
        pytest.param([1e6] * 2, False, id="two far rows"),
        pytest.param([-3] * 3, True, id="three far rows"),
        pytest.param([1.5] * 9, False, id="nine near rows"),
        pytest.param([1.5] * 11, True, id="eleven near rows"),
    ],
)
def test_fourier_term_activates_at_run_of_rows_outside_range(values, expected):
    assert allocate_fourier_term(values).is_active == expected
    term = None
    for value in values:
        term = allocate_fourier_term([value], term=term)
    assert term.is_active == expected


def test_fourier_term_of_classifier_has_no_noise_model():
    term = allocate_fourier_term([3] * 3, Categorical.initialize(3, N_MEMBERS, make_generator()))
    assert term.is_active
    assert term.predict(make_inputs(to_tensor([[3]]))).log_noise is None


def test_fourier_noise_model_learns_noise_level_on_both_sides_of_range():
    likelihood = make_unit_noise()
    term = allocate_fourier_term([3] * 3)
    region = torch.arange(900) % 3
    X = to_tensor([-3, 0, 3])[region, None] + 0.5 * make_generator(1).draw_uniform(900, 1)
    errors = to_tensor([0.3, 2, 4])[region] * draw_normal(900)
    latent = Latent(torch.zeros(N_MEMBERS, 1, 1, 150).double())
    for rows in torch.arange(900).split(150):
        inputs = make_inputs(X[rows])
        row_likelihood = likelihood.scale_row_noise(term.predict(inputs).log_noise)
        mixture = build_predictive(latent, row_likelihood, make_equal_weights(N_MEMBERS)).base
        batch = PrequentialErrors(mixture, errors[None, None, rows], torch.ones(150).double())
        term, remaining_counts = term.condition_on_errors(inputs, batch)
        # The rows within the range are left to the global noise level.
        assert remaining_counts.equal((region[rows] == 1).double())
    (log_noise,) = term.predict(make_inputs(X)).log_noise
    assert not log_noise[region == 1].any()
    assert float(log_noise[region == 0].mean()) == pytest.approx(math.log(0.3**2), abs=0.3)
    assert float(log_noise[region == 2].mean()) == pytest.approx(math.log(4**2), abs=0.3)


def compute_dense_distance(observed, X):
    """Return each feature's distance to its nearest observed value, (d, n)."""
    return (X[:, None] - observed).abs().amin(1).T


def test_feature_distance_is_within_one_cell_of_nearest_observed_value():
    observed = 2 * draw_normal(30, 4)
    X = 8 * draw_normal(500, 4, seed=1)
    distance = FeatureDistance.from_rows(observed, [0, 2, 3])
    error = compute_dense_distance(observed, X)[[0, 2, 3]] - distance.measure_rows(X)
    assert error.min() > -1e-9
    assert error.max() <= CELL_WIDTH
    assert not distance.measure_rows(observed).any()


def test_adding_rows_extends_feature_grid_and_leaves_original_unchanged():
    observed = draw_normal(30, 2)
    added = to_tensor([[25, -17], [5, 6]])
    X = 15 * draw_normal(500, 2, seed=1)
    original = FeatureDistance.from_rows(observed, [0, 1])
    is_observed = original.is_observed.clone()
    extended = original.add_rows(added[1:]).add_rows(added[:1])
    expected = compute_dense_distance(torch.cat([observed, added]), X)
    assert_close(extended.measure_rows(X), expected, rtol=0, atol=CELL_WIDTH)
    assert original.is_observed.equal(is_observed)


def test_outlier_date_keeps_variance_in_unobserved_interval():
    distance = FeatureDistance(torch.tensor([0]), torch.zeros(1, 501, dtype=torch.bool))
    distance = distance.add_rows(torch.linspace(0, 1, 99)[:, None]).add_rows(torch.tensor([[9.0]]))
    inputs = make_inputs(torch.tensor([[-2], [0.5], [4], [9], [12]]))
    variance = TimeTerm(distance, torch.ones(1, 1)).predict(inputs).variance
    assert_allclose(variance, [[2, 0, 3, 0, 3]], atol=0.03)


def test_subspace_distance_is_mahalanobis_distance_under_dense_covariance():
    axes = torch.linalg.qr(draw_normal(60, 48)).Q.T
    X = draw_normal(9, 6, 10, seed=1)
    variances = draw_normal(49, seed=2).exp()
    center = draw_normal(60, seed=3)
    covariance = axes.T * variances[:-1] @ axes + variances[-1] * (torch.eye(60) - axes.T @ axes)
    offsets = X.flatten(1) - center
    squares = (offsets * torch.linalg.solve(covariance, offsets.T).T).sum(1)
    distance = SubspaceDistance(center, axes, variances, float(squares.median()))
    variance = InputDistanceTerm(distance, to_tensor([[3]])).predict(make_inputs(X)).variance
    assert_close(variance[0], 3 * (squares / squares.median() - 1).relu())


def draw_images(n_rows, seed):
    """Return 8 × 8 inputs near a subspace of ten dimensions."""
    signal = draw_normal(n_rows, 10, seed=seed) @ draw_normal(10, 64, seed=100)
    return (5 + signal + 0.3 * draw_normal(n_rows, 64, seed=seed + 1)).view(-1, 8, 8)


def test_subspace_distance_fits_probabilistic_pca():
    X = draw_images(900, seed=0)
    distance = SubspaceDistance.from_rows(X)
    # Every third row is reserved for the threshold.
    rows = X.flatten(1).numpy()
    pca = PCA(48, svd_solver="full").fit(np.delete(rows, slice(None, None, 3), 0))
    offsets = rows - pca.mean_
    squares = np.einsum("ni,ij,nj->n", offsets, pca.get_precision(), offsets)
    expected = (squares / np.quantile(squares[::3], 0.95) - 1).clip(0)
    assert_allclose(distance.measure_rows(X)[0], expected, atol=1e-7)


def test_subspace_distance_is_zero_for_new_inliers_and_large_for_noisy_inputs():
    distance = SubspaceDistance.from_rows(draw_images(900, seed=0))
    X = draw_images(1000, seed=2)
    assert float((distance.measure_rows(X) > 0).double().mean()) == pytest.approx(0.05, abs=0.03)
    assert distance.measure_rows(X + draw_normal(1000, 8, 8, seed=4)).min() > 1


def test_subspace_threshold_follows_many_shifted_rows_and_not_one_outlier():
    distance = SubspaceDistance.from_rows(draw_images(900, seed=0))
    X = draw_images(1000, seed=2) + draw_normal(1000, 8, 8, seed=4)
    assert 1 < distance.add_rows(1e3 * X[:1]).threshold / distance.threshold < 1.05
    assert distance.add_rows(X).measure_rows(X).count_nonzero() == 50


@pytest.mark.parametrize(("true_rate", "expected"), [(0, 0.018), (0.5, 0.6)])
def test_input_distance_rate_is_highest_that_ties_on_held_out_rows(true_rate, expected):
    # The scales have heavy tails, so some held-out rows are far beyond the threshold.
    X = (draw_images(3000, seed=0) - 5) * draw_normal(3000, 1, 1, seed=5).mul(2.5).exp()
    (distance,) = SubspaceDistance.from_rows(X).measure_rows(X)
    y = (1 + true_rate * distance).sqrt() * draw_normal(3000, seed=6)
    rates = 0.3 * to_tensor([2, 0.6, 0.2, 0.06, 0.02, 2e-3, 1e-9])
    std = (1 + rates[:, None] * distance).sqrt()
    scores = torch.distributions.Normal(0, std).log_prob(y).mean(1)
    is_tied = scores >= scores.max() - 0.15 / 3000**0.5
    assert float(rates[is_tied].max()) == pytest.approx(expected)

    scorer = make_scorer(make_unit_noise(), X, y)
    validation = Validation(scorer, Latent(torch.zeros_like(scorer.held_out.y)[:, None]))
    context = make_selection_context(X, is_table=False, validation=validation)
    assert float(InputDistanceTerm.select(context).rate) == pytest.approx(expected)


def test_numeric_rate_is_third_of_squared_slope_of_linear_function():
    slopes = to_tensor([[3, 0, -0.5, 7, 1], [0, 2, 1, 7, 1]])
    X = draw_normal(3000, 5)
    X[:, 3] = 1
    network = StubNetwork(lambda rows: rows @ slopes.T, n_latent=2)
    context = make_selection_context(X, network, numeric_features=[0, 1, 2, 3])
    # A constant feature has no measurable slope.
    expected = to_tensor([[9, 0, 0.25, 0], [0, 4, 1, 0]]) / 3
    assert_close(NumericDistanceTerm.select(context).rate, expected)


def test_squared_slope_of_nonlinear_function_is_ratio_of_variances():
    X = draw_normal(3000, 2)
    network = StubNetwork(lambda rows: (2 * rows[..., :1]).sin() + rows[..., 1:].abs())
    term = NumericDistanceTerm.select(make_selection_context(X, network, numeric_features=[0, 1]))
    # The variances of sin(2 x) and of |x|, for a standard normal x.
    expected = to_tensor([[(1 - math.exp(-8)) / 2, 1 - 2 / math.pi]])
    assert_close(3 * term.rate, expected, rtol=0.1, atol=0)


@pytest.mark.parametrize("last_date", [2, 25], ids=["regular", "outlier"])
def test_drift_variance_equals_squared_trend_change_over_fifth_of_span(last_date):
    X = draw_normal(1001, 3)
    X[:, 1] = torch.linspace(-2, 2, 1001).double()
    X[-1, 1] = last_date
    X[:, 2] = 1
    slopes = to_tensor([[5, 3, 1], [5, -0.5, 1]])
    network = StubNetwork(lambda rows: rows @ slopes.T, n_latent=2)
    rate = TimeTerm.select(make_selection_context(X, network, time_features=[1, 2])).rate
    # The span excludes 1% of the dates on each side.
    horizon = 0.98 * 4 / 5
    assert_close(rate[:, 0] * horizon, (slopes[:, 1] * horizon).square(), rtol=1e-6, atol=0)
    assert not rate[:, 1].any()
