"""A regressor's predictive distribution against SciPy and against quadrature."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from torch.testing import assert_close

from skinrbdl._core.likelihoods.distributions.student_t import StudentT
from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.likelihoods.predictive import build_predictive
from skinrbdl._core.likelihoods.transform import UNBOUNDED

from .dense import N_MEMBERS, M, draw_normal, make_likelihood, make_transform, to_tensor

CONVEX_KNOTS = {"latents": (-2, -0.5, 0.3, 1, 2.5), "values": (-1, 0.5, 2, 6, 30)}
TRANSFORMS = {
    "affine": make_transform(),
    "convex": make_transform(**CONVEX_KNOTS),
    "two bounds": make_transform(**CONVEX_KNOTS, low=0.0, high=10.0),
    "counts": make_transform(**CONVEX_KNOTS, low=0.0, step=1.0),
    "ratings": make_transform(**CONVEX_KNOTS, low=0.5, high=5.0, step=0.5),
    "fine steps": make_transform((0, 1), (0, 40), step=1.0, origin=0.25),
    "interior point mass": make_transform((-2, -0.5, 0.5, 2), (-3, 0, 0, 5)),
}
N_ROWS = 3


def make_student_t(df, dtype=torch.float64):
    return StudentT(to_tensor(df), dtype)


@pytest.mark.parametrize("df", [2.5, 4, 15, 300, 1e7])
def test_tail_probability_matches_scipy_at_any_distance(df):
    x = np.r_[0, np.logspace(-3, 6 if df < 20 else 1.3, 200)]
    distribution = make_student_t(df)
    points = to_tensor(x)
    actual = distribution.compute_mills_ratio(points).log() + distribution.log_density(points)
    assert_allclose(actual, stats.t.logsf(x, df), rtol=0, atol=1e-6)


def make_intervals():
    """Return bounds, (2, 400), from a width of 1e-9 to half-open."""
    lower = 4 * draw_normal(400)
    width = torch.logspace(-9, 1.5, 400).double()
    bounds = torch.stack([lower, lower + width])
    bounds[0, ::7] = -UNBOUNDED
    bounds[1, 3::7] = UNBOUNDED
    return bounds


@pytest.mark.parametrize("df", [2.5, 15])
def test_interval_probability_matches_scipy(df):
    bounds = make_intervals()
    side = np.where(bounds.sum(0) > 0, -1, 1)
    expected = np.abs(np.diff(stats.t.cdf(side * bounds.numpy(), df), axis=0)[0])
    assert_allclose(make_student_t(df).log_probability(bounds), np.log(expected), rtol=0, atol=1e-5)


@pytest.mark.parametrize("df", [0.5, 15, 1e7])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 3e-3), (torch.float32, 2e-2)])
def test_scores_match_autograd(df, dtype, tolerance):
    # Farther in a Gaussian's tail, an interval is treated as its nearest point.
    bounds = (make_intervals() / (2 if df > 100 else 1)).to(dtype)
    location = torch.zeros(400).double().requires_grad_()
    log_scale = torch.zeros(400).double().requires_grad_()
    standardized = (bounds.double() - location) / log_scale.exp()
    log_probability = make_student_t(df).log_probability(standardized)
    log_probability = log_probability - log_scale * (bounds[0] == bounds[1])
    expected = torch.autograd.grad(log_probability.sum(), (location, log_scale))
    actual = [score.double() for score in make_student_t(df, dtype).compute_scores(bounds)]
    assert_close(actual, list(expected), rtol=tolerance, atol=tolerance)


def make_predictive(transforms, scale=1.0):
    """Return ten members of two samples, with two skewed noise components."""
    n_targets = len(transforms)
    likelihood = make_likelihood(
        transforms, N_MEMBERS, 2, min_df=4.0, max_skew=0.9, ensemble_inflation=2.5
    )
    likelihood = likelihood.offset_calibration(0.3 * draw_normal(*likelihood.calibration.shape))
    likelihood = likelihood.scale_noise_variance(2 * to_tensor(scale).log())
    member_offsets = 0.3 * scale * draw_normal(N_MEMBERS, 2, 2 * n_targets, N_ROWS, seed=1)
    outputs = draw_normal(2 * n_targets, N_ROWS) + member_offsets
    factor = 0.2 * scale * draw_normal(N_MEMBERS, 2, n_targets, 3, N_ROWS, seed=2)
    weights = draw_normal(N_MEMBERS, seed=3).softmax(0)
    return build_predictive(Latent(outputs, factor), likelihood, weights)


def compute_dense_cdf(mixture, z):
    """Return the first target's CDF at the latent values ``z``, (points, n), from SciPy's t."""
    components = mixture.components
    mode, scale, skew, df = (
        values.numpy()[..., 0, :]
        for values in (components.mode, components.scale, components.skew, components.standard.df)
    )
    offset = z.numpy()[:, None, None, None] - mode
    side_scale = 1 + np.sign(offset) * skew
    tail = side_scale * stats.t.cdf(-np.abs(offset) / scale / side_scale, df)
    by_component = torch.tensor(np.where(offset > 0, 1 - tail, tail))
    return mixture.compute_average(by_component[..., None, :])[:, 0]


@pytest.mark.parametrize("scale", [1.0, 0.01])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_moments_match_quadrature(name, scale):
    transform = TRANSFORMS[name]
    predictive = make_predictive([transform], scale)
    mixture = predictive.base
    z = mixture.mean[0] + torch.linspace(-7, 7, 6001).double().sinh()[:, None] * mixture.std[0] / 2
    # The grid includes the edges of the steps, so that no cell contains a discontinuity.
    steps = torch.arange(-400, 400).double() + 0.5
    edges = transform.inverse(steps * transform.step + transform.origin)
    z = torch.cat([z, edges[:, None].expand(-1, N_ROWS)]).sort(0).values
    mass = compute_dense_cdf(mixture, z).diff(dim=0)
    y = transform((z[1:] + z[:-1]) / 2)
    mean = (mass * y).sum(0)
    std = (mass * (y - mean).square()).sum(0).sqrt()
    assert ((predictive.mean()[0] - mean).abs() <= 1e-3 * std + 1e-9).all()
    assert_close(predictive.std()[0], std, rtol=3e-3, atol=1e-5)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_quantile_is_least_value_whose_cdf_attains_its_level(name):
    transform = TRANSFORMS[name]
    predictive = make_predictive([transform])
    levels = np.array([1e-9, 0.05, 0.5, 0.999])
    for level, values in zip(levels, predictive.quantiles(levels).unbind(2), strict=True):
        decrement = transform.step / 2 or 1e-6 * (1 + values.abs())
        assert (predictive.cdf(values) >= level * (1 - 1e-8)).all()
        assert (predictive.cdf(values - decrement) < level).all()


def test_moments_of_one_target_do_not_depend_on_other_transforms():
    transforms = list(TRANSFORMS.values())
    mixed = make_predictive(transforms)
    for target, transform in enumerate(transforms):
        uniform = make_predictive([transform] * len(transforms))
        assert_close(mixed.mean()[target], uniform.mean()[target])
        assert_close(mixed.std()[target], uniform.std()[target])


def test_epistemic_variance_matches_closed_form_for_affine_transform():
    predictive = make_predictive([TRANSFORMS["affine"]])
    mixture = predictive.base
    function_means = (mixture.components.mean * mixture.noise_weights).sum(2, keepdim=True)
    expected = mixture.compute_average(mixture.epistemic + (function_means - mixture.mean).square())
    assert_close(predictive.split_uncertainty()[1], expected, rtol=0.02, atol=0)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_aleatoric_and_epistemic_variance_are_positive_and_sum_to_total(name):
    predictive = make_predictive([TRANSFORMS[name]])
    aleatoric, epistemic = predictive.split_uncertainty()
    assert min(aleatoric.min(), epistemic.min()) > 0
    assert_close(aleatoric + epistemic, predictive.std().square())


@pytest.mark.parametrize("step", [0.0, 1.0])
def test_noise_factor_scores_equal_log_density_under_scaled_noise(step):
    likelihood = make_likelihood([make_transform(step=step)], min_df=4.0)
    latent = Latent(draw_normal(M, 1, 2, 9), draw_normal(M, 1, 1, 3, 9))
    weights = draw_normal(M).softmax(0)
    y = draw_normal(1, 9, seed=1).round()
    log_factors = to_tensor([-2, 0, 3])
    bounds = likelihood.encode(y.T).T[:, None]
    mixture = build_predictive(latent, likelihood, weights).base
    actual = mixture.score_noise_factors(bounds, log_factors.exp()[:, None, None])
    expected = [
        build_predictive(latent, scaled_likelihood, weights).log_density(y)
        for scaled_likelihood in map(likelihood.scale_noise_variance, log_factors)
    ]
    assert_close(actual[:, 0], torch.stack(expected))
