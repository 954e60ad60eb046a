"""Decoupled weight decay, and the group lasso on the input columns."""

import torch

from ..networks.base import Network
from ..networks.members import MemberConfig, stack_config_field
from .split import Split

_MAX_PRIOR_DECAY = 0.3
# Above this row count, ``weight_decay`` is proportional to one over its square root.
_FULL_DECAY_ROWS = 6_400
# Below this ratio, ``pruning`` is proportional to its square.
_FULL_PRUNING_COLUMNS_PER_ROW = 1 / 16


class Regularizer:
    """Applies each member's weight decay and pruning to the network in place."""

    def __init__(self, network: Network, members: list[MemberConfig], split: Split) -> None:
        prior_decay = stack_config_field(members, "prior_decay", network.weights)
        weight_decay = stack_config_field(members, "weight_decay", network.weights)
        decay = (prior_decay / split.n_train).clamp(max=_MAX_PRIOR_DECAY)
        decay += weight_decay * min(_FULL_DECAY_ROWS / split.n_train, 1) ** 0.5
        self._network = network
        self._decay = torch.empty_like(network.weights)
        for view in network.split_weights(self._decay):
            view.view(len(view), -1).copy_(decay[:, 0])
        columns_per_row = split.rows.X.shape[1] / split.n_train
        self._pruning = stack_config_field(members, "pruning", network.weights)
        self._pruning *= min(columns_per_row / _FULL_PRUNING_COLUMNS_PER_ROW, 1) ** 2

    def step(self, step_size: float) -> None:
        self._network.weights.mul_((-step_size * self._decay).exp_())
        self._network.prune_inputs(step_size * self._pruning)
