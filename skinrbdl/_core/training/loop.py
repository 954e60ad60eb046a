"""The training loop: all members at once, each stopped on its own held-out rows."""

from functools import partial

import torch
from torch import Tensor
from tqdm import tqdm

from ..networks.base import Network, TrainingMode
from ..networks.members import MemberConfig
from ..utils.generator import TensorGenerator
from .early_stopping import EarlyStopping
from .objectives import Objective
from .optimizer import Soap
from .regularization import Regularizer
from .schedule import Schedule
from .split import Split
from .step_budget import StepBudget

# The weight, in rows, of the configuration's mean loss in each member's validation loss.
_LOSS_POOLING_ROWS = 20
_INR_LEARNING_RATE_FRACTION = 0.1
# Weights that have grown by this factor have diverged.
_MAX_WEIGHT_GROWTH = 1e3
_REGULARIZATION_INTERVAL = 8


def train_members(
    network: Network,
    members: list[MemberConfig],
    objective: Objective,
    stopping_tolerance: float,
    split: Split,
    schedule: Schedule,
    random: TensorGenerator,
    verbose: bool,
) -> int:
    """Train ``network`` in place, restore each member's checkpoint, and return the steps run."""
    weights = network.weights
    inr = network.inr
    factors = torch.ones_like(weights)
    modulated = weights.clone()
    backpropagate = network.bind_backpropagation(modulated, TrainingMode(members, random))
    optimizer = Soap(weights, network.get_matrices)
    inr_optimizer = Soap(inr.theta) if inr else None
    regularizer = Regularizer(network, members, split)
    max_weight = _MAX_WEIGHT_GROWTH * (1 + weights.abs().max())
    row_scale = 1 / (schedule.batch_size * float(split.rows.weight.mean()))

    # A table too small to hold rows out is validated on its training rows.
    held_out = split.held_out or split.gather_batch(split.train)
    n_held_out = held_out.X.shape[1]
    held_out_weight = held_out.weight / held_out.weight.sum(1, keepdim=True)
    config_average = (split.configs[:, None] == split.configs).double()
    config_average /= config_average.sum(1)

    def compute_output_gradient(y: Tensor, row_weight: Tensor, outputs: Tensor) -> Tensor:
        return objective.compute_gradient(outputs, y).mul_(row_weight)

    def compute_validation_loss() -> Tensor:
        outputs = network.predict_in_chunks(held_out.X, modulated)
        loss = objective.compute_validation_loss(outputs, held_out.y, held_out_weight)
        # Early stopping on a small fold biases that fold's loss low, so shrink each member's loss
        # toward the mean of its configuration.
        pooling = _LOSS_POOLING_ROWS / (_LOSS_POOLING_ROWS + n_held_out)
        return loss.lerp(config_average @ loss, pooling)

    state = network.split_weights(weights) + network.get_running_statistics()
    state += [inr.theta] if inr else []
    early_stopping = EarlyStopping(state, compute_validation_loss(), stopping_tolerance)
    budget = StepBudget(schedule, n_held_out)
    batches = split.iter_shuffled_batches(schedule.batch_size, random)
    progress = tqdm(batches, "Training", schedule.max_steps, unit="step") if verbose else batches
    # Inference mode removes a tenth of the fixed cost of the many small operations.
    with torch.inference_mode(not network.needs_autograd), torch.no_grad():
        for step, (X, y, weight) in enumerate(progress, 1):
            learning_rate = schedule.compute_learning_rate(step, budget.n_steps)
            row_weight = (weight[:, None] * row_scale).to(weights.dtype)
            gradient = backpropagate(X, partial(compute_output_gradient, y, row_weight))
            torch.mul(gradient, factors, out=optimizer.gradient)
            # The first INR step is the second step, so that even the first checkpoint includes one.
            if inr_optimizer and (step - 2) % schedule.inr_interval == 0:
                theta = inr_optimizer.weights
                inr_optimizer.gradient.copy_(network.compute_inr_gradient(theta, gradient))
                inr_optimizer.step(_INR_LEARNING_RATE_FRACTION * learning_rate)
                factors = network.compute_factors(theta)
            if step % _REGULARIZATION_INTERVAL == 0:
                regularizer.step(_REGULARIZATION_INTERVAL * learning_rate)
            optimizer.step(learning_rate)
            torch.mul(weights, factors, out=modulated)
            if step < budget.next_check:
                continue
            if not modulated.abs().max() < max_weight:
                raise ValueError(
                    f"Training diverged with learning_rate={schedule.learning_rate:g}. Lower it."
                )
            loss = compute_validation_loss()
            has_checkpoint = early_stopping.record_loss(loss)
            budget.record_loss(float((config_average @ loss).min()), has_checkpoint)
            if step == budget.n_steps:
                break
    early_stopping.restore_checkpoint()
    return step
