"""The base of all eight estimators: shared parameters, input validation and pickling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from .._core.fit import FitConfig, fit_model
from .._core.networks.activations import ACTIVATIONS
from .._core.networks.builders import MLPBuilder, ModuleBuilder, NetworkBuilder
from .._core.networks.members import MemberConfig
from .._core.networks.siren import SirenConfig
from .._core.posteriors.base import InferenceMethod
from .._core.tasks.base import Task
from .._core.terms.base import Inputs
from .._core.update import StreamState
from .._core.utils.devices import resolve_device
from .._core.utils.generator import TensorGenerator
from .._preprocessing.observations import Observations
from .._preprocessing.preparation import prepare_array, prepare_table
from .._preprocessing.table import Table
from .._preprocessing.targets import Targets
from .._preprocessing.validation import (
    check_nonzero_weight,
    check_row_count,
    validate_groups,
    validate_weights,
)
from .._storage.serialization import deserialize_estimator, serialize_estimator
from .feature_names import FEATURE_ATTRIBUTES, check_feature_names, record_feature_names
from .fit_data import encode_fit_data
from .fitted import FittedState
from .parameters import (
    AUTO,
    POSITIVE_INTEGER,
    POSITIVE_REAL,
    Auto,
    convert_unless_auto,
    validate_layer_sizes,
    validate_term_names,
)

_MAX_MEMBERS = 1000


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianEstimator(BaseEstimator, ABC):
    """A public estimator combines a task's subclass of this with an inference method's.

    Parameters are dataclass fields, so that each is declared once and every estimator
    still has the explicit signature that scikit-learn reads.
    """

    hidden_layer_sizes: Sequence[int] | int | Auto = "auto"
    activation: str = "silu"
    encoding: str = "mixed"
    regularize: bool = True
    module: torch.nn.Module | None = None
    freeze_module: bool = False
    n_members: int = 10
    prior_precision: float | Auto = "auto"
    latent_terms: Sequence[str] | Auto = "auto"
    max_iter: int | Auto = "auto"
    batch_size: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    device: str | torch.device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False

    if TYPE_CHECKING:
        _fitted: FittedState = field(init=False)
        n_features_in_: int = field(init=False)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": [AUTO, "array-like", POSITIVE_INTEGER],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "encoding": [StrOptions({"mixed", "plain", "binned"})],
        "regularize": ["boolean"],
        "module": [torch.nn.Module, None],
        "freeze_module": ["boolean"],
        "n_members": [Interval(Integral, 1, _MAX_MEMBERS, closed="both")],
        "prior_precision": [AUTO, Interval(Real, 1e-12, 1e30, closed="both")],
        "latent_terms": [AUTO, "array-like"],
        "max_iter": [AUTO, POSITIVE_INTEGER],
        "batch_size": [AUTO, POSITIVE_INTEGER],
        "learning_rate": [AUTO, POSITIVE_REAL],
        "device": [str, torch.device],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._parameter_constraints = {
            name: constraints
            for base in reversed(cls.__mro__)
            for name, constraints in vars(base).get("_parameter_constraints", {}).items()
        }

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the networks and fit their posteriors.

        A fit that fails or is interrupted leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Numbers, categories, dates and text, with or without missing values; see
            :ref:`tables`. With ``module``, a numeric array of any shape that the module takes.
        y : array-like of shape (n_samples,)
            The targets. A regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts: a weight of 2 equals a repeated row.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site. Rows of one group stay in one
            fold, so that the uncertainty is that of rows from new groups.
        X_val, y_val : array-like, default=None
            Validation rows for the early stopping and the calibration of every member, in place
            of random folds. They are not trained on.
        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            The weights of those rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val), groups=groups)

    def log_predictive_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the log density, or log probability, of each row's target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            In nats, for y in its own units. Several targets have one joint density. A
            target at a bound of its range has a log probability. So has a discrete target,
            whose probability is divided by the step. See :ref:`targets`.
        """
        table = self._validate_prediction_table(X)
        y = self._fitted.encoder.targets.encode(self._validate_matching_targets(y, len(table), "y"))
        return self._evaluate_at_targets(table, y, lambda predictive, y: predictive.log_density(y))

    @property
    def latent_terms_(self) -> tuple[str, ...]:
        return tuple(sorted({term.name for term in self._fitted.model.active_terms}))

    @property
    def prior_precision_(self) -> float:
        return float(self._fitted.model.posterior.prior_precision)

    @property
    def member_weights_(self) -> np.ndarray:
        return self._fitted.model.member_weights.numpy(force=True).copy()

    @property
    def n_iter_(self) -> int:
        return self._fitted.model.n_epochs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.module is None
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        fitted = attributes.pop("_fitted", None)
        return serialize_estimator(attributes, fitted and vars(fitted))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, parts = deserialize_estimator(state)
        self.__dict__.update(attributes)
        if parts is not None:
            self._fitted = FittedState(**parts)

    @abstractmethod
    def _validate_targets(self, y: ArrayLike | None, name: str) -> np.ndarray: ...

    @abstractmethod
    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray, classes: ArrayLike | None
    ) -> Targets: ...

    @abstractmethod
    def _create_task(self, targets: Any) -> Task[Any]: ...

    @abstractmethod
    def _create_method(self) -> InferenceMethod: ...

    def _get_inr_config(self) -> tuple[SirenConfig | None, bool]:
        """Return the INR's configuration, and whether it is trained jointly."""
        return None, False

    def _add_replay_buffer(
        self, fitted: FittedState, data: Observations, is_stream: bool
    ) -> FittedState:
        """Add the rows that ``partial_fit`` will train on again, if there are any."""
        return fitted

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: tuple[Any, Any, Any] = (None, None, None),
        classes: ArrayLike | None = None,
        groups: Any = None,
        is_stream: bool = False,
    ) -> Self:
        self._validate_params()
        # Fitting a copy and replacing the attributes in one step makes the fit atomic.
        copy = object.__new__(type(self))
        stale = ("_fitted", *FEATURE_ATTRIBUTES)
        copy.__dict__ = {name: value for name, value in vars(self).items() if name not in stale}
        data, validation_data = copy._validate_fit_input(X, y, sample_weight, validation, groups)
        copy._fitted = copy._fit_state(data, classes, validation_data)
        if validation_data is None:
            copy._fitted = copy._add_replay_buffer(copy._fitted, data, is_stream)
        self.__dict__ = copy.__dict__
        return self

    def _validate_fit_input(
        self, X: Any, y: Any, sample_weight: Any, validation: tuple[Any, Any, Any], groups: Any
    ) -> tuple[Observations, Observations | None]:
        """Record the feature names. Return the training rows and the validation rows."""
        names = ("X_val", "y_val", "sample_weight_val")
        given = [name for name, value in zip(names, validation, strict=True) if value is not None]
        if given and given[:2] != ["X_val", "y_val"]:
            raise ValueError(
                "X_val and y_val must be given together, and sample_weight_val only with them; "
                f"got only {' and '.join(given)}."
            )
        table = Table.from_input(X, allow_nd=self.module is not None)
        record_feature_names(self, table)
        y = self._validate_matching_targets(y, len(table), "y")
        weight = validate_weights(sample_weight, len(table), "sample_weight")
        check_nonzero_weight(weight, "sample_weight")
        groups = None if groups is None else validate_groups(groups, len(table))
        validation_data = self._validate_observations(*validation, "_val") if given else None
        return Observations(table, y, weight, groups), validation_data

    @torch.inference_mode(False)
    @torch.no_grad()
    def _fit_state(
        self, data: Observations, classes: ArrayLike | None, validation: Observations | None = None
    ) -> FittedState:
        """Fit the encoder, and pass the encoded rows to ``fit_model``."""
        device = resolve_device(self.device)
        if self.freeze_module and self.module is None:
            raise ValueError("freeze_module=True needs a trained network as module, not None.")
        targets = self._fit_targets(data.y, data.weight, classes)
        data = data.apply_class_weight(targets, "y")
        check_nonzero_weight(data.weight, "class_weight")
        if validation is not None:
            validation = validation.apply_class_weight(targets, "y_val")
            check_nonzero_weight(validation.weight, "sample_weight_val")
        elif data.groups is not None and np.ptp(data.groups) == 0:
            raise ValueError("groups holds one group only, and holding one out needs at least 2.")

        config = self._create_fit_config(targets)
        random = TensorGenerator(check_random_state(self.random_state).randint(2**31 - 1), device)
        if self.module is None:
            prepare = partial(prepare_table, data, targets)
        else:
            prepare = partial(prepare_array, data, targets, frozen=self.freeze_module)
        encoder, fit_data = encode_fit_data(prepare, validation, config.n_folds, random)
        stream = StreamState(random.create_child().draw_seed())
        return FittedState(encoder, fit_model(config, fit_data, random), stream)

    def _create_fit_config(self, targets: Targets) -> FitConfig:
        task = self._create_task(targets)
        builder: NetworkBuilder
        if self.module is None:
            sizes = validate_layer_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
            builder = MLPBuilder(sizes, task.hidden_sizes, self.activation)
            configs = {
                "plain": [task.plain_config],
                "binned": [task.binned_config],
                "mixed": [task.plain_config, task.binned_config],
            }[self.encoding]
        else:
            builder = ModuleBuilder(self.module, self.freeze_module)
            configs = [task.module_config]
        if not self.regularize:
            configs = [MemberConfig(config.bin_height) for config in configs]
        inr, trains_inr_jointly = self._get_inr_config()
        return FitConfig(
            task=task,
            builder=builder,
            configs=configs,
            inr=inr,
            trains_inr_jointly=trains_inr_jointly,
            method=self._create_method(),
            term_names=validate_term_names(self.latent_terms),
            n_members=1 if self.freeze_module else int(self.n_members),
            n_epochs=convert_unless_auto(self.max_iter, int),
            batch_size=convert_unless_auto(self.batch_size, int),
            learning_rate=convert_unless_auto(self.learning_rate, float),
            prior_precision=convert_unless_auto(self.prior_precision, float),
            verbose=bool(self.verbose),
        )

    def _validate_observations(self, X: Any, y: Any, weight: Any, suffix: str = "") -> Observations:
        """Validate rows that must match those of the fit. ``suffix`` ends the names in errors."""
        table = self._validate_matching_table(X, f"X{suffix}")
        y = self._validate_matching_targets(y, len(table), f"y{suffix}")
        weight = validate_weights(weight, len(table), f"sample_weight{suffix}")
        return Observations(table, y, weight)

    def _validate_matching_targets(self, y: Any, n_rows: int, name: str) -> np.ndarray:
        y = self._validate_targets(y, name)
        check_row_count(y, n_rows, name)
        return np.asarray(y)

    def _validate_matching_table(self, X: Any, name: str) -> Table:
        table = Table.from_input(X, allow_nd=self.module is not None, name=name)
        check_feature_names(self, table, name)
        return table

    def _validate_prediction_table(self, X: Any) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._validate_matching_table(X, "X")

    def _evaluate_model(
        self, X: Any, evaluate: Callable[[Any, Inputs], Sequence[torch.Tensor]]
    ) -> list[np.ndarray]:
        """Return ``evaluate(model, inputs)`` for all the rows of ``X``, with the rows first."""
        table = self._validate_prediction_table(X)
        # Another thread's update may replace the attribute during this call.
        fitted = self._fitted
        return fitted.map_chunks(table, lambda inputs, _: evaluate(fitted.model, inputs))

    def _summarize_predictive(
        self, X: Any, summarize: Callable[[Any], Sequence[torch.Tensor]]
    ) -> list[np.ndarray]:
        """Return summaries of the predictive distribution, with the rows first."""
        return self._evaluate_model(X, lambda model, inputs: summarize(model.predict(inputs)))

    def _evaluate_at_targets(
        self, table: Table, y: np.ndarray, evaluate: Callable[[Any, torch.Tensor], torch.Tensor]
    ) -> np.ndarray:
        """Return a function of the predictive distribution and of the targets ``y``, (n, T)."""
        fitted = self._fitted

        def evaluate_chunk(inputs: Inputs, rows: np.ndarray) -> list[torch.Tensor]:
            targets = torch.tensor(y[rows].T, device=fitted.model.device)
            return [evaluate(fitted.model.predict(inputs), targets)]

        return fitted.map_chunks(table, evaluate_chunk)[0]

    def _predict_uncertainty(self, X: Any) -> Bunch:
        aleatoric, epistemic = self._summarize_predictive(
            X, lambda predictive: predictive.split_uncertainty()
        )
        return Bunch(total=aleatoric + epistemic, aleatoric=aleatoric, epistemic=epistemic)
