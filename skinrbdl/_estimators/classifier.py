"""The methods that all classifiers share."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Bunch
from sklearn.utils._param_validation import StrOptions

from .._core.tasks.classification import Classification, PretrainedClassification
from .._preprocessing.table import convert_string_dtype
from .._preprocessing.targets import ClassTargets
from .._preprocessing.validation import validate_labels
from .base import BayesianEstimator


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianClassifier(ClassifierMixin, BayesianEstimator):
    class_weight: dict[Any, float] | str | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The class with the largest :meth:`predict_proba`.
        """
        (indices,) = self._summarize_predictive(X, lambda predictive: [predictive.mean().argmax(0)])
        return self.classes_[indices.astype(int)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the class probabilities, averaged over the posterior.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._summarize_predictive(X, lambda predictive: [predictive.mean().clamp(max=1)])[0]

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithm of :meth:`predict_proba`, without underflow.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._summarize_predictive(X, lambda predictive: [predictive.compute_log_mean()])[0]

    def predict_std(self, X: ArrayLike) -> np.ndarray:
        """Return the posterior standard deviation of each class probability.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        std : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._summarize_predictive(X, lambda predictive: [predictive.std()])[0]

    def predict_uncertainty(self, X: ArrayLike) -> Bunch:
        """Split the predictive entropy into class overlap and epistemic uncertainty.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        uncertainty : :class:`~sklearn.utils.Bunch`
            The entropies ``total = aleatoric + epistemic`` in nats, each of shape
            (n_samples,).
        """
        return self._predict_uncertainty(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of :meth:`predict`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        accuracy : float
            The fraction of the rows that are classified correctly.
        """
        return float(super().score(X, convert_string_dtype(y), sample_weight))

    @property
    def classes_(self) -> np.ndarray:
        return cast(ClassTargets, self._fitted.encoder.targets).labels

    def _predict_by_member(self, X: ArrayLike) -> np.ndarray:
        (indices,) = self._summarize_predictive(
            X, lambda predictive: [predictive.predict_member_classes()]
        )
        return self.classes_[indices.astype(int)]

    def _validate_targets(self, y: ArrayLike | None, name: str) -> np.ndarray:
        return validate_labels(y, name)

    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray, classes: ArrayLike | None
    ) -> ClassTargets:
        labels = y if classes is None else validate_labels(classes, "classes")
        return ClassTargets.fit(y, weight, labels, self.class_weight)

    def _create_task(self, targets: ClassTargets) -> Classification:
        task_type = PretrainedClassification if self.freeze_module else Classification
        return task_type(len(targets.labels))
