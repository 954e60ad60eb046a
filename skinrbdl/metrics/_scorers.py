"""Scorers for a fitted estimator, which may be nested in Pipelines and searches.

A pickled search refers by name to this module, to ``_Scorer`` and its attributes, to the five
score functions and to ``member_diversity``. Renaming any of them breaks users' stored searches.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._estimators.classifier import BayesianClassifier
from .._estimators.unwrapping import Unwrapped, unwrap
from ._functions import (
    compute_weighted_mean,
    crps,
    expected_calibration_error,
    interval_coverage,
    interval_width,
    normalized_diversity,
)

# The quantile levels that approximate the predictive distribution in the CRPS.
_CRPS_LEVELS = (np.arange(50) + 0.5) / 50


class _Scorer:
    """A callable for ``scoring=`` that accepts ``sample_weight``, also by metadata routing."""

    def __init__(
        self,
        score_function: Callable[[Unwrapped, Any, Any, Any], float],
        weight_request: bool | str | None = None,
    ) -> None:
        self._score = score_function
        self._weight_request = weight_request

    def __call__(
        self, estimator: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        return self._score(unwrap(estimator), X, y, sample_weight)

    def __repr__(self) -> str:
        return f"{self._score.__name__.lstrip('_')}_scorer"

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Return a copy with this ``sample_weight`` request, because the scorers are global."""
        return type(self)(self._score, sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Return True; scikit-learn's multimetric searches call this on each scorer."""
        return True


def _log_likelihood(model: Unwrapped, X: Any, y: Any, sample_weight: Any) -> float:
    return compute_weighted_mean(model.log_predictive_density(X, y), sample_weight)


def _neg_crps(model: Unwrapped, X: Any, y: Any, sample_weight: Any) -> float:
    return -crps(y, model.predict_quantiles(X, _CRPS_LEVELS), sample_weight=sample_weight)


def _interval_coverage(model: Unwrapped, X: Any, y: Any, sample_weight: Any) -> float:
    return interval_coverage(y, model.predict_interval(X), sample_weight=sample_weight)


def _neg_interval_width(model: Unwrapped, X: Any, y: Any, sample_weight: Any) -> float:
    return -interval_width(model.predict_interval(X), sample_weight=sample_weight)


def _neg_calibration_error(model: Unwrapped, X: Any, y: Any, sample_weight: Any) -> float:
    labels = _get_classifier(model).classes_
    return -expected_calibration_error(
        y, model.predict_proba(X), labels=labels, sample_weight=sample_weight
    )


log_likelihood_scorer = _Scorer(_log_likelihood)
neg_crps_scorer = _Scorer(_neg_crps)
interval_coverage_scorer = _Scorer(_interval_coverage)
neg_interval_width_scorer = _Scorer(_neg_interval_width)
neg_calibration_error_scorer = _Scorer(_neg_calibration_error)


def member_diversity(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Return the :func:`normalized_diversity` of a classifier's members.

    It has a scorer's signature, so it can be passed as ``scoring=``.

    Parameters
    ----------
    estimator : estimator
        A fitted skinrbdl classifier, or a Pipeline or search that wraps one.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The input samples.
    y : array-like of shape (n_samples,)
        The true labels.

    Returns
    -------
    diversity : float
        0 for members that always agree.
    """
    model = unwrap(estimator)
    member_labels = _get_classifier(model)._predict_by_member(model.transform(X))
    return normalized_diversity(y, member_labels)


def _get_classifier(model: Unwrapped) -> BayesianClassifier:
    if not isinstance(model.estimator, BayesianClassifier):
        raise TypeError(
            f"This metric needs a classifier as estimator; got {type(model.estimator).__name__}."
        )
    return model.estimator
