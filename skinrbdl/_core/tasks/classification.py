"""The classification task."""

from dataclasses import dataclass, replace
from typing import Any

from ..calibration.optimization import fit_calibration
from ..calibration.scorer import Validation, ValidationScorer
from ..likelihoods.categorical import Categorical
from ..likelihoods.latent import Latent
from ..model import Model
from ..training.objectives import CrossEntropy, Objective
from ..training.split import Rows
from ..utils.generator import TensorGenerator
from .base import BINNED_CONFIG, PLAIN_CONFIG, Task

_LOG_TEMPERATURE_STD = 0.7
# A network overfits the few rows of a rare class, and then underpredicts that class on new rows.
_CLASS_OFFSET_STD = 0.3


@dataclass(frozen=True)
class Classification(Task[Categorical]):
    n_classes: int

    learning_rate = 0.012
    steps_per_sqrt_row = 20
    hidden_sizes = (32, 32)
    stopping_tolerance = 0.04
    # Augmentation smooths decision boundaries. It would blur a precise regression.
    plain_config = replace(PLAIN_CONFIG, input_noise=0.05, input_blend=0.25)
    binned_config = replace(BINNED_CONFIG, bin_height=2, input_noise=0.6, full_noise_rows=400)
    module_config = replace(PLAIN_CONFIG, input_noise=0.2, input_blend=0.4)

    def create_likelihood(
        self, rows: Rows, n_members: int, random: TensorGenerator
    ) -> tuple[Categorical, Objective]:
        likelihood = Categorical.initialize(self.n_classes, n_members, random.create_child())
        return likelihood, CrossEntropy()

    def calibrate_latent(
        self, scorer: ValidationScorer[Categorical], latent: Latent
    ) -> ValidationScorer[Categorical]:
        return fit_calibration(scorer, latent, self._get_prior_std(scorer))

    def finalize_likelihood(
        self,
        model: Model[Any, Categorical],
        rows: Rows,
        validation: Validation[Categorical] | None,
        n_calibration_rows: float,
    ) -> Categorical:
        return replace(model.likelihood, n_effective_rows=n_calibration_rows)

    def _get_prior_std(self, scorer: ValidationScorer[Categorical]) -> list[float]:
        shrinkage = scorer.likelihood.compute_shrinkage(scorer.n_rows)
        return [_LOG_TEMPERATURE_STD * shrinkage, *[_CLASS_OFFSET_STD] * self.n_classes]


class PretrainedClassification(Classification):
    """Keeps the probabilities of a frozen module: no temperature and no offsets."""

    is_pretrained = True

    def _get_prior_std(self, scorer: ValidationScorer[Categorical]) -> list[float]:
        return [0.0] * (1 + self.n_classes)
