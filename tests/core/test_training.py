"""The optimizer, the losses, the folds, early stopping and the step budget."""

import math
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from skinrbdl import INRLaplaceRegressor
from skinrbdl._core import fit as fitting
from skinrbdl._core.likelihoods.distributions.student_t import StudentT
from skinrbdl._core.networks.members import MemberConfig
from skinrbdl._core.training.early_stopping import EarlyStopping
from skinrbdl._core.training.objectives import CrossEntropy, StudentTLoss
from skinrbdl._core.training.optimizer import Soap
from skinrbdl._core.training.regularization import Regularizer
from skinrbdl._core.training.schedule import Schedule
from skinrbdl._core.training.split import Rows
from skinrbdl._core.training.step_budget import StepBudget
from skinrbdl._core.utils.linalg import MAX_ROTATED_DIMENSION

from ..helpers import make_small_estimator, make_table
from .dense import M, draw_normal, make_context, make_fold_split, make_generator, to_tensor

N_ROWS = 4000
SIGNAL = draw_normal(N_ROWS, seed=1)


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
def test_training_changes_inr_factors(schedule):
    X, y = make_table(INRLaplaceRegressor)
    estimator = make_small_estimator(INRLaplaceRegressor, inr_schedule=schedule).fit(X, y)
    siren = estimator._fitted.model.posterior.network.inr
    assert (siren.compute_factors(siren.theta).std(1) > 1e-3).all()


def test_optimizer_without_matrices_matches_adam():
    actual = draw_normal(6)
    expected = draw_normal(6).requires_grad_()
    optimizer = Soap(actual)
    adam = torch.optim.Adam([expected], 0.1, betas=(0.9, 0.99), eps=0)
    for step in range(20):
        expected.grad = draw_normal(6, seed=step)
        optimizer.gradient.copy_(expected.grad)
        optimizer.step(0.1)
        adam.step()
    assert_close(actual, expected.detach())


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_rotation_outperforms_adam_on_ill_conditioned_problem(side):
    inputs = torch.linalg.qr(draw_normal(8, 8)).Q * torch.logspace(0, -3, 8)
    target = draw_normal(1, MAX_ROTATED_DIMENSION + 1, 8, seed=1)

    def reshape_as_target(flat):
        return flat.view(1, -1, 8) if side == "inputs" else flat.view(1, 8, -1).mT

    def get_matrices(flat):
        return [flat.view(1, -1, 8) if side == "inputs" else flat.view(1, 8, -1)]

    def compute_final_error(split_buffer):
        weights = torch.zeros(target.numel()).double()
        optimizer = Soap(weights, split_buffer)
        for step in range(400):
            gradient = (reshape_as_target(weights) - target) @ inputs @ inputs.T
            reshape_as_target(optimizer.gradient).copy_(gradient)
            optimizer.step(0.1 * (1 - step / 400))
        return (reshape_as_target(weights) - target).norm()

    assert compute_final_error(get_matrices) < 0.2 * compute_final_error(None)


def make_student_t_loss(n_targets):
    return StudentTLoss(n_targets, StudentT(to_tensor(15), torch.float32), torch.ones(1, 1))


def test_student_t_gradient_matches_autograd_of_beta_nll():
    y = draw_normal(M, 2, 9)
    outputs = draw_normal(M, 4, 9, seed=1).requires_grad_()
    std = (outputs[:, 2:] / 2).exp()
    loss = -torch.distributions.StudentT(15.0, outputs[:, :2], std).log_prob(y)
    weighted_loss = loss * (std / std.mean(2, keepdim=True)).detach()
    (weighted_gradient,) = torch.autograd.grad(weighted_loss.sum(), outputs, retain_graph=True)
    (gradient,) = torch.autograd.grad(loss.sum(), outputs)
    expected = torch.cat([weighted_gradient[:, :2], gradient[:, 2:]], 1)
    actual = make_student_t_loss(2).compute_gradient(outputs.detach().float(), y)
    assert_close(actual, expected.float())


def test_regression_validation_loss_depends_on_mean_and_not_on_noise_level():
    y = (SIGNAL + 0.5 * draw_normal(N_ROWS)).expand(3, 1, -1)
    means = torch.stack([SIGNAL, SIGNAL, SIGNAL + 0.3 * draw_normal(N_ROWS, seed=4)])
    log_variances = to_tensor([-1.4, -5, -1.4])[:, None].expand_as(means)
    outputs = torch.stack([means, log_variances], 1)
    weight = torch.full((3, N_ROWS), 1 / N_ROWS)
    objective = make_student_t_loss(1)
    # Each call continues the EM iteration of the previous one.
    for _ in range(3):
        losses = objective.compute_validation_loss(outputs, y, weight)
    calibrated, overconfident, inaccurate = losses.tolist()
    assert overconfident == pytest.approx(calibrated, abs=1e-3)
    assert inaccurate > calibrated + 0.1


def test_classification_validation_loss_ignores_overconfidence():
    labels = (make_generator(2).draw_uniform(N_ROWS) < SIGNAL.tanh()).long().view(1, 1, -1)
    logits = torch.stack([-SIGNAL, SIGNAL])[None]
    weight = torch.full((1, N_ROWS), 1 / N_ROWS)
    calibrated, overconfident, inaccurate = (
        float(CrossEntropy().compute_validation_loss(outputs, labels, weight))
        for outputs in (logits, 2 * logits, logits + draw_normal(*logits.shape, seed=4))
    )
    assert overconfident == pytest.approx(calibrated, abs=2e-3)
    assert inaccurate > calibrated + 0.03


def test_unregularized_plain_model_has_no_decay_pruning_or_augmentation(
    estimator_class, monkeypatch
):
    recorded_members = []

    def record_members(network, members, *_):
        recorded_members.extend(members)
        return 1

    monkeypatch.setattr(fitting, "train_members", record_members)
    estimator = make_small_estimator(estimator_class, encoding="plain", regularize=False)
    estimator.fit(*make_table(estimator_class))
    assert recorded_members == [MemberConfig()] * 4


def test_regularizer_shrinks_only_members_whose_config_requests_it():
    context = make_context("regression")
    network = context.network
    old_layers = network.split_weights(network.weights.clone())
    members = [MemberConfig(), MemberConfig(prior_decay=1, pruning=0.1)]
    Regularizer(network, members, context.split).step(1.0)
    for old, new in zip(old_layers, network.split_weights(network.weights), strict=True):
        assert new[0].equal(old[0])
        assert (new[1].abs() < old[1].abs()).all()


@pytest.mark.parametrize(("n_members", "n_configs"), [(1, 1), (5, 1), (7, 2), (10, 2)])
def test_folds_are_disjoint_stratified_and_excluded_from_training(n_members, n_configs):
    rows = Rows(draw_normal(103, 2), torch.arange(103)[:, None] % 2, torch.ones(103))
    split = make_fold_split(rows, n_members, n_configs)
    for padded_indices in zip(split.train, split.held_out_index, strict=True):
        train, held_out = (index[index >= 0] for index in padded_indices)
        assert sorted([*train.tolist(), *held_out.tolist()]) == list(range(103))
        assert abs(rows.y[held_out].sum() - 10) <= 1
    folds = split.held_out_index[split.fold_members]
    assert (folds == folds[:, :1]).all()
    assert folds[:, 0].unique().numel() == folds[:, 0].numel()


@pytest.mark.parametrize("sizes", [[1] * 30 + [200, 7, 7], [9, 4], [3000] * 3, [2] * 6000])
def test_groups_are_not_split_and_padding_has_zero_weight(sizes):
    groups = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    rows = Rows(groups[:, None], draw_normal(len(groups), 1), torch.ones(len(groups)))
    split = make_fold_split(rows, groups=groups)
    train = split.gather_batch(split.train)
    for train_groups, held_out_groups, weight in zip(
        train.X, split.held_out.X, train.weight, strict=True
    ):
        assert not torch.isin(held_out_groups, train_groups).any()
        assert weight.sum() == torch.isin(groups, train_groups).sum()
    assert len(sizes) > 5000 or split.held_out.X.unique().numel() == len(sizes)


def test_epoch_yields_every_training_row_once_per_member():
    rows = Rows(torch.arange(100.0)[:, None].expand(-1, 500), torch.zeros(100, 1), torch.ones(100))
    split = make_fold_split(rows)
    epoch = islice(split.iter_shuffled_batches(8, make_generator()), split.n_train // 8)
    row_indices = torch.cat([batch.X[..., 0] for batch in epoch], 1)
    assert_close(row_indices.sort().values.long(), split.train.sort().values)


def find_restored_checks(losses, tolerance, initial_loss=50.0):
    """Return the index of the check that each member restores, given ``losses``, (M, checks)."""
    state = torch.zeros(len(losses))
    early_stopping = EarlyStopping([state], to_tensor([initial_loss] * len(losses)), tolerance)
    for check, loss in enumerate(to_tensor(losses).T):
        state.fill_(check)
        early_stopping.record_loss(loss)
    early_stopping.restore_checkpoint()
    return state.tolist()


def test_members_restore_their_last_check_within_tolerance():
    losses = [[3, 1, 1.02, 2, 3], [5, 4, 3, 2, 1], [2, 1, np.nan, np.nan, 1.5]]
    assert find_restored_checks(losses, 0.0) == [1, 4, 1]
    assert find_restored_checks(losses, 0.04) == [2, 4, 1]


def test_stopping_tolerance_is_limited_by_improvement():
    assert find_restored_checks([[1, 1.001, 1.02]], 0.04, initial_loss=1.01) == [1]


def test_first_checkpoint_is_kept_while_another_member_improves():
    assert find_restored_checks([list(range(30)), list(range(30, 0, -1))], 0.0) == [0, 29]


def count_budget_steps(compute_loss, min_steps=200, max_steps=3000):
    """Return the step at which training ends, given the validation loss at each step."""
    budget = StepBudget(Schedule(min_steps, max_steps, 64, 0.01, 1), n_held_out=100)
    while True:
        step = budget.next_check
        budget.record_loss(compute_loss(step))
        if step == budget.n_steps:
            return step
        assert step < budget.next_check <= budget.n_steps


@pytest.mark.parametrize("last_improvement", [0, 50, 300, 700, 5000])
def test_budget_is_multiple_of_last_improving_step_within_schedule(last_improvement):
    n_steps = count_budget_steps(lambda step: -0.003 * min(step, last_improvement))
    assert n_steps >= np.clip(1.5 * last_improvement, 200, 3000)
    assert n_steps <= np.clip(3 * last_improvement, 250, 3000)


def test_large_early_improvement_extends_budget_through_plateau():
    assert count_budget_steps(lambda step: -2.0 * (step > 20)) == 600


def test_budget_ends_after_ten_checks_without_checkpoint():
    budget = StepBudget(Schedule(3000, 3000, 64, 0.01, 1), n_held_out=100)
    # The one checkpoint restarts the count.
    for has_checkpoint in [False] * 9 + [True] + [False] * 9:
        budget.record_loss(1.0, has_checkpoint)
    assert budget.n_steps == 3000
    step = budget.next_check
    budget.record_loss(1.0, has_checkpoint=False)
    assert budget.n_steps == step < 3000


def test_large_validation_set_is_checked_several_times():
    assert StepBudget(Schedule(200, 400, 64, 0.01, 1), n_held_out=10_000).next_check <= 50


def test_slow_improvement_accumulates_across_checks():
    assert count_budget_steps(lambda step: -2e-4 * step) == 3000


def test_fixed_step_count_ignores_validation_loss():
    assert count_budget_steps(lambda step: -step, max_steps=200) == 200
    assert count_budget_steps(lambda step: math.nan, min_steps=3000) == 3000


def test_noisy_table_trains_for_fewer_epochs_than_precise_table():
    X = draw_normal(3000, 4).numpy()
    signal = np.sin(2 * X[:, 0]) * X[:, 1]
    noise = draw_normal(3000, seed=1).numpy()
    precise = make_small_estimator(INRLaplaceRegressor).fit(X, signal + 0.01 * noise)
    noisy = make_small_estimator(INRLaplaceRegressor).fit(X, signal + 3 * noise)
    assert noisy.n_iter_ < precise.n_iter_ / 2
