"""The interfaces of a posterior, and of the inference method that fits it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor

from ..calibration.scorer import ValidationScorer
from ..likelihoods.base import Likelihood
from ..likelihoods.latent import Latent, concatenate_latents
from ..networks.base import Network
from ..training.split import Split
from ..utils.generator import TensorGenerator
from ..utils.memory import MemoryEstimate, iter_slices


@dataclass(frozen=True)
class Posterior(ABC):
    """A fitted distribution over the functions of each member. ``X`` is (M, n, ...) in float64."""

    network: Network
    prior_precision: float

    @abstractmethod
    def predict_latent(self, X: Tensor) -> Latent:
        """Return the distribution of the outputs at each row."""

    def predict_latent_mean(self, X: Tensor) -> Tensor:
        """Return ``predict_latent(X).outputs``. Subclasses skip the covariance."""
        return self.predict_latent(X).outputs

    def predict_joint_latent(self, X: Tensor) -> Latent:
        """Return ``predict_latent(X)`` with a factor of the covariance between the rows too."""
        return self.predict_latent(X)

    @property
    @abstractmethod
    def elements_per_row(self) -> int:
        """The working memory of ``predict_latent`` for one row and one member."""

    def predict_in_chunks(self, X: Tensor) -> Latent:
        """Return ``predict_latent(X)`` for any number of rows, in any dtype."""
        chunks = iter_slices(X.shape[1], self.network.get_chunk_size(self.elements_per_row))
        return concatenate_latents([self.predict_latent(X[:, rows].double()) for rows in chunks])


PosteriorT = TypeVar("PosteriorT", bound=Posterior)


@dataclass(frozen=True)
class PosteriorContext:
    """A trained network, its rows and its first calibration.

    Attributes
    ----------
    scorer : None if no rows are held out.
    prior_precision : None if the method is to choose it.
    """

    network: Network
    likelihood: Likelihood
    split: Split
    scorer: ValidationScorer[Any] | None
    prior_precision: float | None
    random: TensorGenerator
    is_pretrained: bool = False


class InferenceMethod(ABC):
    """The settings of one algorithm that fits a posterior."""

    @abstractmethod
    def estimate_memory(
        self, network: Network, n_rows: int, n_held_out: int
    ) -> list[MemoryEstimate]:
        """Return the memory that ``fit`` and updates will use. It is checked before training."""

    @abstractmethod
    def fit(self, context: PosteriorContext) -> tuple[Posterior, Latent | None]:
        """Return the posterior given the training rows, and its latent of the held-out rows."""
