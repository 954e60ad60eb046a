"""Builders that create untrained networks from hyperparameters and the training data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..utils.generator import TensorGenerator
from .base import Network
from .embedding import Embedding
from .members import MemberConfig, stack_config_field
from .mlp import StackedMLP
from .module import ModuleNetwork
from .siren import SirenConfig

# A table with more rows is large.
_LARGE_TABLE_ROWS = 20_000
# The default hidden layer sizes for a large table.
_LARGE_TABLE_HIDDEN_SIZES = (48, 48, 48, 48)
# Default hidden layers widen to the number of outputs, up to this width.
_MAX_DEFAULT_WIDTH = 64
# A fit is not small if X has more elements.
_MAX_SMALL_FIT_ELEMENTS = 1_000_000
# A fit is not small if a hidden layer is wider.
_MAX_SMALL_FIT_WIDTH = 128
# The default INR width, summed over the members.
_TOTAL_INR_WIDTH = 160
# The bounds on one member's INR width, before it is divided by the cost factor.
_INR_WIDTH_BOUNDS = (16, 64)
# The lower bound after that division, and the default INR width for a user's module.
_MIN_INR_WIDTH = 8
# The number of embedded features that gives a cost factor of 1.
_UNIT_COST_FEATURES = 200


class NetworkInputs(NamedTuple):
    """The properties of the training data that a builder uses.

    Attributes
    ----------
    X : (n, ...) the encoded rows.
    n_train : the number of training rows of each member.
    n_configs : the number of distinct member configurations.
    feature_mask : (M, d) the features that screening selected for each member, or None for all.
    """

    X: Tensor
    n_train: int
    n_configs: int
    feature_mask: Tensor | None


class NetworkBuilder(ABC):
    #: The upper bound on the default learning rate.
    max_learning_rate: ClassVar[float] = torch.inf
    #: The lower bound on the default number of optimizer steps.
    min_steps: ClassVar[int] = 200

    def is_small_fit(self, X: Tensor) -> bool:
        """Return whether a fit on X takes seconds, so that more threads would gain little."""
        return False

    @abstractmethod
    def build_network(
        self,
        inputs: NetworkInputs,
        members: list[MemberConfig],
        n_outputs: int,
        output_scaling: tuple[Tensor, Tensor],
        inr: SirenConfig | None,
        generator: TensorGenerator,
    ) -> Network:
        """Return a stack of one network per entry of ``members``.

        ``output_scaling`` is the shift and the scale, both (C, 1), that standardize a module's
        outputs into the latent outputs.
        """


@dataclass(frozen=True)
class MLPBuilder(NetworkBuilder):
    hidden_sizes: Sequence[int] | None
    default_sizes: Sequence[int]
    activation: str

    def is_small_fit(self, X: Tensor) -> bool:
        is_narrow = max(self.hidden_sizes or [0]) <= _MAX_SMALL_FIT_WIDTH
        return is_narrow and len(X) <= _LARGE_TABLE_ROWS and X.numel() <= _MAX_SMALL_FIT_ELEMENTS

    def build_network(
        self,
        inputs: NetworkInputs,
        members: list[MemberConfig],
        n_outputs: int,
        output_scaling: tuple[Tensor, Tensor],
        inr: SirenConfig | None,
        generator: TensorGenerator,
    ) -> Network:
        n_latent = len(output_scaling[0])
        hidden_sizes = self.hidden_sizes or self._choose_hidden_sizes(inputs.n_train, n_outputs)
        bin_heights = [member.bin_height for member in members[: inputs.n_configs]]
        embedding = Embedding.fit(inputs.X, bin_heights, _select_columns(inputs, members))
        if inr is not None:
            n_features = embedding.slope.shape[1]
            inr = inr.apply_default_width(_choose_inr_width(len(members), n_latent, n_features))
        return StackedMLP.initialize(
            embedding, hidden_sizes, self.activation, n_outputs, n_latent, inr, generator
        )

    def _choose_hidden_sizes(self, n_train: int, n_outputs: int) -> list[int]:
        sizes = _LARGE_TABLE_HIDDEN_SIZES if n_train > _LARGE_TABLE_ROWS else self.default_sizes
        return [max(size, min(n_outputs, _MAX_DEFAULT_WIDTH)) for size in sizes]


@dataclass(frozen=True)
class ModuleBuilder(NetworkBuilder):
    module: nn.Module
    frozen: bool

    # A module's depth and initial scale are unknown, so it takes smaller steps, and more of them.
    max_learning_rate = 0.008
    min_steps = 800

    def build_network(
        self,
        inputs: NetworkInputs,
        members: list[MemberConfig],
        n_outputs: int,
        output_scaling: tuple[Tensor, Tensor],
        inr: SirenConfig | None,
        generator: TensorGenerator,
    ) -> Network:
        if inr is not None:
            inr = inr.apply_default_width(_MIN_INR_WIDTH)
        return ModuleNetwork.initialize(
            self.module, inputs.X, len(members), output_scaling, self.frozen, inr, generator
        )


def _select_columns(inputs: NetworkInputs, members: list[MemberConfig]) -> Tensor:
    """Return the mask, (M, d), of the columns that each member uses."""
    X = inputs.X
    # Training would leave a constant column's weights at their random initial values. If every
    # column is constant, so is the output, and the columns stay enabled for later online updates.
    is_varying = X.amin(0) < X.amax(0)
    column_mask = (is_varying | ~is_varying.any()).expand(len(members), -1)
    if inputs.feature_mask is None:
        return column_mask
    is_unscreened = stack_config_field(members, "screened", X)[:, 0] == 0
    return column_mask & (inputs.feature_mask | is_unscreened)


def _choose_inr_width(n_members: int, n_latent: int, n_features: int) -> int:
    """Return the default width of the INR's hidden layer.

    The training rows determine every weight of a narrow INR, which leaves no uncertainty between
    them. The cost grows with the width, ``n_members``, ``n_latent`` and ``n_features``.
    """
    cost_factor = max(n_latent**0.5, n_features / _UNIT_COST_FEATURES)
    width = np.clip(_TOTAL_INR_WIDTH / n_members, *_INR_WIDTH_BOUNDS) / cost_factor
    return max(round(width), _MIN_INR_WIDTH)
