"""The interface of a latent term: select, condition, predict and sample."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from torch import Tensor

from ..._preprocessing.added_features import AddedFeatureKind
from ..calibration.noise_tracking import PrequentialErrors
from ..calibration.scorer import Validation
from ..likelihoods.base import Likelihood
from ..networks.base import Network
from ..posteriors.linear_gaussian import DualParameters
from ..utils.generator import TensorGenerator


@dataclass(frozen=True)
class Inputs:
    """Encoded rows, as the networks and the terms read them.

    Attributes
    ----------
    imputations : (K, 1, n, ...) K equally likely imputations of the networks' features. The second
        axis has length M only while a fit conditions on each member's held-out rows.
    added : (n, p) the features that updates have added. They are 0 in rows like those of the fit.
    added_kinds : the type of each of them.
    """

    imputations: Tensor
    added: Tensor
    added_kinds: Sequence[AddedFeatureKind] = ()

    @classmethod
    def from_encoded(cls, X: Tensor, added_kinds: Sequence[AddedFeatureKind] = ()) -> Self:
        """Split ``X``, (K, n, ...), whose last columns are the added features."""
        if not added_kinds:
            return cls(X[:, None], X.new_empty(X.shape[1], 0))
        n_added = len(added_kinds)
        return cls(X[:, None, :, :-n_added], X[0, :, -n_added:], added_kinds)

    def __len__(self) -> int:
        return len(self.added)

    @cached_property
    def mean_imputation(self) -> Tensor:
        """(1 or M, n, ...)."""
        return self.imputations.mean(0)

    @property
    def first_imputation(self) -> Tensor:
        """(n, ...). Unlike the mean, it contains only imputed values that some training row had."""
        return self.imputations[0, 0]

    def select_rows(self, rows: slice) -> Self:
        return replace(self, imputations=self.imputations[:, :, rows], added=self.added[rows])


class SelectionContext(NamedTuple):
    """What a fit provides for the selection of terms.

    Attributes
    ----------
    X : (n, ...) the training rows.
    numeric_features, time_features : the indices of those features in a table.
    is_table : whether X holds a table's features, as opposed to the input of a user's module.
    is_updatable : whether the model has ``partial_fit``.
    validation : None if no rows are known that the network was not trained on.
    """

    network: Network
    X: Tensor
    numeric_features: list[int]
    time_features: list[int]
    is_table: bool
    is_updatable: bool
    validation: Validation[Any] | None


class TermPrediction(NamedTuple):
    """A term's distribution at n rows. None represents zero.

    Attributes
    ----------
    variance : (1 or C, n), the same for every member.
    mean : (1 or M, C, n).
    log_noise : (C, n) the log of a factor on the noise variance.
    """

    variance: Tensor
    mean: Tensor | None = None
    log_noise: Tensor | None = None


@dataclass(frozen=True)
class LatentTerm(ABC):
    """A Gaussian process that is added to every member's latent outputs."""

    #: Its entry in the ``latent_terms`` parameter. Several classes may share one.
    name: ClassVar[str]
    #: Whether conditioning changes its mean. If not, the mean stays zero.
    has_mean: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def select(cls, context: SelectionContext) -> Self | None:
        """Return the term with its hyperparameters, or None if it does not apply."""

    @property
    def is_active(self) -> bool:
        """False while the term is zero everywhere. Prediction then skips it."""
        return True

    def allocate_for_rows(
        self, inputs: Inputs, likelihood: Likelihood, random: TensorGenerator
    ) -> Self:
        """Create the coefficients that ``inputs`` are the first rows to need."""
        return self

    @abstractmethod
    def predict(self, inputs: Inputs) -> TermPrediction:
        """Return the marginal distribution at each row."""

    @abstractmethod
    def sample(self, inputs: Inputs, shape: tuple[int, int], seed: list[int]) -> Tensor:
        """Return function draws less their mean, (n_draws, C, n), for ``shape`` (n_draws, C).

        A ``seed`` gives the same functions at any rows.
        """

    def compute_covariance(self, inputs: Inputs) -> Tensor:
        """Return the covariance, (1 or M, C, n, n), along which these rows can change the mean.

        Only a term with ``has_mean`` implements this.
        """
        raise NotImplementedError

    @abstractmethod
    def condition_on_rows(
        self, inputs: Inputs, duals: DualParameters, member_weights: Tensor
    ) -> Self:
        """Return the term given the rows, whose ``duals`` are at the mode of the whole model."""

    def condition_on_errors(self, inputs: Inputs, errors: PrequentialErrors) -> tuple[Self, Tensor]:
        """Update ``log_noise``. Also return the ``errors.counts`` of the rows it does not cover."""
        return self, errors.counts
