"""The interface of a task, as ``fit_model`` uses it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic

from torch import Tensor

from ..calibration.scorer import Validation, ValidationScorer
from ..likelihoods.base import LikelihoodT
from ..likelihoods.latent import Latent
from ..model import Model
from ..networks.members import MemberConfig
from ..training.objectives import Objective
from ..training.split import Rows
from ..utils.generator import TensorGenerator

#: Suits smooth functions of many columns.
PLAIN_CONFIG = MemberConfig(prior_decay=10, weight_decay=0.05, pruning=0.05)
#: Suits thresholds in a few columns.
BINNED_CONFIG = MemberConfig(bin_height=1, prior_decay=10, pruning=0.2, screened=True)


class Task(ABC, Generic[LikelihoodT]):
    """The steps of a fit that depend on the type of the likelihood."""

    #: The default peak learning rate.
    learning_rate: ClassVar[float]
    #: The maximum number of steps, over the square root of the row count.
    steps_per_sqrt_row: ClassVar[float]
    #: The default hidden layer sizes, except on large tables.
    hidden_sizes: ClassVar[tuple[int, ...]]
    #: See ``EarlyStopping``.
    stopping_tolerance: ClassVar[float]
    #: The configurations of members without bins, of members with bins, and of users' modules.
    plain_config: ClassVar[MemberConfig] = PLAIN_CONFIG
    binned_config: ClassVar[MemberConfig] = BINNED_CONFIG
    module_config: ClassVar[MemberConfig] = PLAIN_CONFIG
    #: Whether the network is already trained, possibly on the rows of this fit.
    is_pretrained: ClassVar[bool] = False

    @abstractmethod
    def create_likelihood(
        self, rows: Rows, n_members: int, random: TensorGenerator
    ) -> tuple[LikelihoodT, Objective]:
        """Return the uncalibrated likelihood and its loss, for ``rows`` with unencoded targets."""

    def get_output_scaling(self, likelihood: LikelihoodT) -> tuple[Tensor, Tensor]:
        """Return the shift and the scale, (C, 1), between a module's and the latent outputs."""
        zeros = likelihood.calibration.new_zeros(likelihood.n_latent, 1)
        return zeros, zeros + 1

    def calibrate_outputs(
        self, scorer: ValidationScorer[LikelihoodT], outputs: Tensor, random: TensorGenerator
    ) -> ValidationScorer[LikelihoodT]:
        """Calibrate on the trained networks' held-out ``outputs``, before there is a posterior."""
        return self.calibrate_latent(scorer, Latent(outputs[:, None]))

    @abstractmethod
    def calibrate_latent(
        self, scorer: ValidationScorer[LikelihoodT], latent: Latent
    ) -> ValidationScorer[LikelihoodT]:
        """Calibrate on the ``latent`` distribution of the held-out rows."""

    @abstractmethod
    def finalize_likelihood(
        self,
        model: Model[Any, LikelihoodT],
        rows: Rows,
        validation: Validation[LikelihoodT] | None,
        n_calibration_rows: float,
    ) -> LikelihoodT:
        """Return the model's final likelihood, given its ``rows`` with unencoded targets."""
