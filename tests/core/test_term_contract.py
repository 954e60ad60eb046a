"""The properties that every ``LatentTerm`` class must have."""

import inspect
from typing import NamedTuple

import pytest
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.testing import assert_close

from skinrbdl._core.posteriors.linear_gaussian import DualParameters
from skinrbdl._core.terms import _TERM_TYPES
from skinrbdl._core.terms.base import Inputs, LatentTerm
from skinrbdl._core.terms.distances import FeatureDistance, SubspaceDistance
from skinrbdl._core.terms.extrapolation import InputDistanceTerm, NumericDistanceTerm
from skinrbdl._core.terms.fourier import FourierTerm
from skinrbdl._core.terms.levels import LevelTerm
from skinrbdl._core.terms.time import TimeTerm

from .dense import (
    N_MEMBERS,
    draw_normal,
    get_diagonal,
    make_equal_weights,
    make_generator,
    make_inputs,
    make_likelihood,
    make_selection_context,
    make_transform,
    solve_dense_alpha,
    to_tensor,
)

N_LATENT = 2
# Two features, each observed densely between -1.25 and 1.25, which are centers of grid cells.
X_FIT = torch.linspace(-1.25, 1.25, 200).double()[:, None].expand(-1, 2)
# The outer edge of the last observed cell, which distances are measured from.
EDGE = 1.25 + 10 / 512
# One observed row, then rows beyond each end of each feature, and beyond both features.
X_NEW = to_tensor(
    [[0, 0], [1.5, 0], [2, 0], [3, 0], [12, 0], [-2, 0], [-4, 0], [0, 3], [0, -2], [4, 2]]
)
# (C, features).
RATE = to_tensor([[1, 0.5], [0.2, 3]])
ADDED_KINDS = ["few levels", "number", "many levels"]
# The first row has no added feature, and the others share some of their levels.
ADDED = to_tensor(
    [
        [0, 1, 1, 2, 2, 3, 0, 0, 1, 3],
        [0, 0, 1, 0, -1, 0, 2, 0, 0, 1],
        [0, 1, 2, 2, 0, 0, 1, 3, 1, 4],
    ]
).T


class TermCase(NamedTuple):
    """A term, rows of which only the first has zero variance, and their covariance, (C, n, n).

    ``correlation_tolerance`` covers the Monte Carlo error and the term's own approximation.
    """

    term: LatentTerm
    inputs: Inputs
    covariance: Tensor
    correlation_tolerance: float = 0.03


def compute_walk_covariance(distance, power):
    """Return the covariance of a walk with the variance ``distance ** power``, (..., n, n)."""
    shorter = distance[..., None].minimum(distance[..., None, :])
    longer = distance[..., None].maximum(distance[..., None, :])
    # Brownian motion, and its integral.
    return {1: shorter, 3: shorter.square() * (3 * longer - shorter) / 2}[power]


def make_walk_case(term_type):
    """Each end of each feature starts an independent walk."""
    distances = (torch.stack([X_NEW.T, -X_NEW.T]) - EDGE).relu()
    by_feature = compute_walk_covariance(distances, term_type.power).sum(0)
    term = term_type(FeatureDistance.from_rows(X_FIT, [0, 1]), RATE)
    # Sampling interpolates the walk between knots, which changes a correlation by up to 0.04.
    return TermCase(term, make_inputs(X_NEW), torch.tensordot(RATE, by_feature, 1), 0.06)


def make_subspace_case(term_type):
    """The correlation is the cosine between the rows' directions from the center."""
    distance = SubspaceDistance.from_rows(draw_normal(600, 8, 8))
    offsets = 2 * X_NEW @ draw_normal(2, 64, seed=1)
    X = (distance.center + offsets).view(-1, 8, 8)
    factor = normalize(offsets) * (0.5 * distance.measure_rows(X).T).sqrt()
    covariance = (factor @ factor.T).expand(N_LATENT, -1, -1)
    # Each seed has its own sketch of the directions, which adds to the Monte Carlo error.
    return TermCase(term_type(distance, to_tensor([[0.5]])), make_inputs(X), covariance, 0.06)


def condition_on_noise(term, inputs):
    """Condition on standard normal targets, with a different precision for each output."""
    beta = to_tensor([[1], [4]]).expand(N_MEMBERS, -1, len(inputs))
    y = draw_normal(N_LATENT, len(inputs)).expand_as(beta)
    alpha = y * beta
    if term.has_mean:
        alpha = solve_dense_alpha(
            term.compute_covariance(inputs), y - term.predict(inputs).mean, beta
        )
    duals = DualParameters(alpha, beta)
    return term.condition_on_rows(inputs, duals, make_equal_weights(N_MEMBERS))


def make_learned_case(term_type):
    """The term has been conditioned on half of the rows, so its covariance is not its prior's."""
    inputs = make_inputs(torch.cat([X_NEW, ADDED], 1), ADDED_KINDS)
    likelihood = make_likelihood([make_transform()] * N_LATENT, N_MEMBERS)
    term = term_type.select(make_selection_context(X_FIT))
    term = term.allocate_for_rows(inputs, likelihood, make_generator())
    term = condition_on_noise(term, inputs.select_rows(slice(5)))
    return TermCase(term, inputs, term.compute_covariance(inputs)[0])


CASE_FACTORIES = {
    InputDistanceTerm: make_subspace_case,
    NumericDistanceTerm: make_walk_case,
    TimeTerm: make_walk_case,
    LevelTerm: make_learned_case,
    FourierTerm: make_learned_case,
}


@pytest.fixture(params=_TERM_TYPES, ids=lambda term_type: term_type.__name__, scope="module")
def case(request):
    return CASE_FACTORIES[request.param](request.param)


@pytest.fixture(scope="module")
def draws(case):
    """20,000 draws from 100 seeds, (n_draws, C, n)."""
    shape = (200, N_LATENT)
    return torch.cat([case.term.sample(case.inputs, shape, [seed, 1]) for seed in range(100)])


def predict_variance(term, inputs):
    return term.predict(inputs).variance.expand(N_LATENT, -1)


def list_subclasses(base):
    children = base.__subclasses__()
    return children + [descendant for child in children for descendant in list_subclasses(child)]


def test_every_concrete_term_class_is_selectable_and_has_case():
    concrete = {cls for cls in list_subclasses(LatentTerm) if not inspect.isabstract(cls)}
    assert concrete == set(_TERM_TYPES) == set(CASE_FACTORIES)


def test_predicted_variance_is_diagonal_of_covariance(case):
    variance = predict_variance(case.term, case.inputs)
    assert_close(variance, get_diagonal(case.covariance))
    assert not variance[:, 0].any()
    assert variance[:, 1:].all()
    assert (case.term.predict(case.inputs).mean is not None) == case.term.has_mean


def test_draws_have_zero_mean_and_predicted_variance(case, draws):
    variance = predict_variance(case.term, case.inputs)
    assert (draws.mean(0).abs() <= 0.03 * variance.sqrt()).all()
    assert_close(draws.square().mean(0), variance, rtol=0.04, atol=0)


def test_draws_have_covariance_of_term(case, draws):
    std = get_diagonal(case.covariance)[:, 1:].sqrt()
    z_scores = draws[..., 1:] / std
    actual = torch.einsum("sci,scj->cij", z_scores, z_scores) / len(draws)
    expected = case.covariance[:, 1:, 1:] / (std[:, None] * std[..., None])
    assert_close(actual, expected, rtol=0, atol=case.correlation_tolerance)


def test_draws_of_different_outputs_are_uncorrelated(draws):
    first, second = normalize(draws, dim=0).unbind(1)
    assert (first.T @ second).abs().max() < 0.03


@pytest.mark.parametrize("rows", [[0], [4], [9, 2, 5], [3, 3, 7], list(range(9, -1, -1))], ids=str)
def test_seed_gives_same_functions_at_any_subset_and_order_of_rows(case, rows):
    shape = (7, N_LATENT)
    expected = case.term.sample(case.inputs, shape, [3, 1])[..., rows]
    assert_close(case.term.sample(case.inputs.select_rows(rows), shape, [3, 1]), expected)


@pytest.mark.parametrize("other_seed", [[4, 1], [3, 2]], ids=str)
def test_every_entry_of_seed_changes_draws(case, other_seed):
    shape = (7, N_LATENT)
    first = case.term.sample(case.inputs, shape, [3, 1])
    second = case.term.sample(case.inputs, shape, other_seed)
    assert (first != second)[..., 1:].all()


def test_conditioning_lowers_variance_at_rows_and_leaves_original_unchanged(case):
    before = predict_variance(case.term, case.inputs)
    after = predict_variance(condition_on_noise(case.term, case.inputs), case.inputs)
    assert not after[:, 0].any()
    assert (after < before)[:, 1:].all()
    assert predict_variance(case.term, case.inputs).equal(before)


@pytest.mark.parametrize("term_type", [NumericDistanceTerm, TimeTerm])
def test_walks_are_continuous_across_middle_of_gap(term_type):
    distance = FeatureDistance.from_rows(to_tensor([[-2.5], [2.5]]), [0])
    term = term_type(distance, to_tensor([[1]]))
    inputs = make_inputs(to_tensor([-2.47, -1, -1e-4, 1e-4, 1, 2.47])[:, None])
    draws = term.sample(inputs, (20_000, 1), [0, 1])[:, 0]
    variance = term.predict(inputs).variance[0]
    assert_close(draws.square().mean(0), variance, rtol=0.04, atol=0)
    assert (draws[:, 2] - draws[:, 3]).square().mean() < 1e-6 * variance[2]
    # Near each edge of the gap, only the walk from that edge contributes.
    assert abs(draws.T.corrcoef()[0, -1]) < 0.04


def test_rows_of_unregistered_levels_share_one_draw_with_prior_variance():
    term = make_learned_case(LevelTerm).term
    inputs = make_inputs(to_tensor([[0, 0, -1, 0, 0]] * 2), ADDED_KINDS)
    draws = term.sample(inputs, (20_000, N_LATENT), [0, 1])
    assert draws[..., 0].equal(draws[..., 1])
    assert_close(draws.square().mean(0), predict_variance(term, inputs), rtol=0.04, atol=0)
