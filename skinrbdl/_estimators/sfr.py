"""The parameters of SFR, and ``partial_fit`` with its warm-up."""

import threading
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils._param_validation import StrOptions

from .._core.posteriors.sfr_fit import SFR
from .._preprocessing.observations import Observations
from .._preprocessing.replay_buffer import ReplayBuffer
from .base import BayesianEstimator
from .fitted import FittedState
from .parameters import AUTO, POSITIVE_INTEGER, Auto, convert_unless_auto

# A fit on at least this many rows with a non-constant target has no warm-up.
_MIN_FINAL_FIT_ROWS = 100
# A label carries less information than a number, so a classifier needs fewer inducing points.
_MAX_CLASSIFIER_POINTS = 112
# The locks are not attributes, since estimators are cloned and pickled.
_LOCKS: WeakKeyDictionary[BayesianEstimator, threading.Lock] = WeakKeyDictionary()


@dataclass(kw_only=True, repr=False, eq=False)
class SFREstimator(BayesianEstimator):
    n_inducing: int | Auto = "auto"
    predictive_mean: str = "network"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_inducing": [AUTO, POSITIVE_INTEGER],
        "predictive_mean": [StrOptions({"network", "gp"})],
    }

    @property
    def inducing_points_(self) -> np.ndarray:
        points = self._fitted.model.posterior.points
        return self._fitted.encoder.decode(points.double().numpy(force=True), self.n_features_in_)

    @property
    def n_kept_rows_(self) -> int:
        buffer = self._fitted.replay_buffer
        return len(buffer.y) if buffer else 0

    def _create_method(self) -> SFR:
        method = SFR(convert_unless_auto(self.n_inducing, int), self.predictive_mean == "network")
        return replace(method, max_points=_MAX_CLASSIFIER_POINTS) if is_classifier(self) else method

    def _add_replay_buffer(
        self, fitted: FittedState, data: Observations, is_stream: bool
    ) -> FittedState:
        data = data.drop_zero_weight_rows()
        is_large = len(data.y) >= _MIN_FINAL_FIT_ROWS and (data.y != data.y[0]).any()
        # A frozen network has nothing to train, and a new fit would discard its updates.
        if (is_large and not is_stream) or data.groups is not None or self.freeze_module:
            return fitted
        generator = np.random.default_rng(fitted.stream.seed)
        buffer = ReplayBuffer.from_observations(data, fitted.encoder.targets, generator)
        return replace(fitted, replay_buffer=buffer)

    def _partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
    ) -> Self:
        with _LOCKS.setdefault(self, threading.Lock()):
            if not self.__sklearn_is_fitted__():
                return self._fit(X, y, sample_weight, classes=classes, is_stream=True)
            data = self._validate_observations(X, y, sample_weight)
            self._fitted = self._update_state(self._fitted, data)
        return self

    def _update_state(self, fitted: FittedState, data: Observations) -> FittedState:
        """Condition on ``data`` or, when the warm-up calls for it, refit on the replay buffer."""
        weighted = data.apply_class_weight(fitted.encoder.targets, "y")
        if not len(weighted.y):
            return fitted
        if fitted.replay_buffer is None:
            return fitted.condition_on_rows(weighted)
        buffer = fitted.replay_buffer.append_rows(
            data.drop_zero_weight_rows(), fitted.encoder.targets
        )
        if buffer.is_refit_due:
            self._validate_params()
            fitted = self._fit_state(buffer.observations, getattr(self, "classes_", None))
            buffer = buffer.record_refit()
        else:
            fitted = fitted.condition_on_rows(weighted)
        # The counts differ in every call, which keeps repeated subsampling unbiased.
        generator = np.random.default_rng([fitted.stream.seed, *buffer.counts])
        return replace(fitted, replay_buffer=buffer.prune_rows(fitted.encoder.targets, generator))
