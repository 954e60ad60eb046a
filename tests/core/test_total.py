"""``match_total`` on a network whose latent output is its only feature."""

import math
from dataclasses import replace

import pytest
import torch

from skinrbdl._core.calibration.scorer import Validation
from skinrbdl._core.likelihoods.latent import Latent
from skinrbdl._core.model import Model
from skinrbdl._core.posteriors.base import Posterior
from skinrbdl._core.tasks.total import match_total
from skinrbdl._core.training.split import Rows

from .dense import (
    N_MEMBERS,
    StubNetwork,
    draw_normal,
    make_equal_weights,
    make_inputs,
    make_scorer,
    make_transform,
    make_unit_noise,
    to_tensor,
)

N_ROWS = 2000
F = draw_normal(N_ROWS, seed=1)
X = F[:, None]
NOISE = draw_normal(N_ROWS)
# The 0.5% that ``match_total`` allows, as a fraction of the targets' absolute sum.
TOLERANCE = 0.005


class PointPosterior(Posterior):
    """The network's outputs, with no variance."""

    elements_per_row = 1

    def predict_latent(self, X):
        return Latent(self.network.predict_in_chunks(X)[:, None])


def make_model(likelihood):
    posterior = PointPosterior(StubNetwork(torch.clone), 1.0)
    return Model(posterior, likelihood, make_equal_weights(N_MEMBERS), 0)


def make_rows(y, weight=None):
    return Rows(X, y[:, None], torch.ones_like(y) if weight is None else weight)


def predict_matched_mean(model, rows, **options):
    likelihood = match_total(model, rows, None, **options)
    return replace(model, likelihood=likelihood).predict_mean(make_inputs(X))[0]


def test_likelihood_is_unchanged_if_total_already_matches():
    model = make_model(make_unit_noise())
    assert match_total(model, make_rows(F + NOISE - NOISE.mean()), None) is model.likelihood


@pytest.mark.parametrize("support", [{}, {"low": 0.0}, {"low": 0.0, "step": 1.0}], ids=str)
@pytest.mark.parametrize("shift", [-0.4, 0.4])
def test_weighted_total_of_predictions_matches_that_of_targets(shift, support):
    transform = make_transform(**support)
    weight = 1 + 4 * (NOISE > 1).double()
    y = transform(F + NOISE + shift)
    model = make_model(make_unit_noise(transform))
    initial_mean = model.predict_mean(make_inputs(X))[0]
    assert abs((initial_mean - y) @ weight) > 10 * TOLERANCE * (y.abs() @ weight)
    mean = predict_matched_mean(model, make_rows(y, weight))
    assert abs((mean - y) @ weight) <= TOLERANCE * (y.abs() @ weight)


def test_extreme_outlier_is_excluded_from_total():
    y = F + NOISE + 0.4
    expected = y[1:].mean()
    y[0] = 1e6
    mean = predict_matched_mean(make_model(make_unit_noise()), make_rows(y))
    assert abs(mean[1:].mean() - expected) <= TOLERANCE * y[1:].abs().mean()


def test_held_out_score_selects_adjustment_that_explains_bias():
    # Through a convex transform, a noise variance that is too low also lowers the total.
    latents = torch.linspace(-4, 4, 24)
    transform = make_transform(latents.tolist(), latents.exp().tolist())
    likelihood = make_unit_noise(transform).scale_noise_variance(to_tensor(math.log(0.25)))
    y = transform(F + NOISE)
    scorer = make_scorer(likelihood, X, y)
    validation = Validation(scorer, Latent(scorer.held_out.X.mT[:, None]))
    matched = match_total(make_model(likelihood), make_rows(y), validation)
    assert matched.typical_variance == pytest.approx(1, rel=0.15)


def test_use_outputs_matches_total_of_clipped_outputs_and_ignores_targets():
    model = make_model(make_unit_noise(make_transform(low=0.0)))
    mean = predict_matched_mean(model, make_rows((F + NOISE + 2).relu()), use_outputs=True)
    assert float(mean.sum()) == pytest.approx(float(F.relu().sum()), rel=TOLERANCE)
