"""The hyperparameters that may differ between ensemble members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class MemberConfig:
    """A member's input encoding and regularization. The defaults disable both, as in the papers.

    Attributes
    ----------
    bin_height : the rise of a piecewise-linear feature across its bin; 0 disables binning.
    prior_decay : weight decay times the row count, so that it acts as a fixed prior.
    weight_decay : additional decay, which decreases only as the step count grows on large tables.
    pruning : the strength of a group lasso on the columns. Far above 0.2 it zeroes them all.
    screened : whether, in a wide table, it uses only the columns selected on its training fold.
    input_noise : the std of the Gaussian noise added to each feature in training.
    full_noise_rows : the row count above which ``input_noise`` decays as 1 / sqrt(n_rows).
    input_blend : the weight of another row that is added to each row in training.
    """

    bin_height: float = 0.0
    prior_decay: float = 0.0
    weight_decay: float = 0.0
    pruning: float = 0.0
    screened: bool = False
    input_noise: float = 0.0
    full_noise_rows: float = math.inf
    input_blend: float = 0.0

    def scale_input_noise(self, n_rows: int) -> Self:
        """Return a copy with ``input_noise`` scaled for ``n_rows`` training rows."""
        noise_factor = min(self.full_noise_rows / n_rows, 1) ** 0.5
        return replace(self, input_noise=self.input_noise * noise_factor)


def stack_config_field(members: Sequence[MemberConfig], name: str, like: Tensor) -> Tensor:
    """Return the field ``name`` of every member, (M, 1, 1), in the dtype and device of ``like``."""
    return like.new_tensor([getattr(member, name) for member in members])[:, None, None]
