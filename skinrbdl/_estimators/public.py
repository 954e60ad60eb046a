"""The eight estimators: four methods times two tasks."""

from dataclasses import dataclass
from typing import Self, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from .classifier import BayesianClassifier
from .docstrings import Estimator, add_docstring_sections
from .methods import FlowEstimator, LaplaceEstimator, SWAGEstimator
from .regressor import BayesianRegressor
from .sfr import SFREstimator


@dataclass_transform(kw_only_default=True, eq_default=False)
def _make_public(cls: Estimator) -> Estimator:
    """Collect the parameters of both bases, and make pickles refer to the public import path."""
    dataclass(cls, kw_only=True, repr=False, eq=False)
    cls.__module__ = "skinrbdl"
    return add_docstring_sections(cls)


@_make_public
class INRLaplaceRegressor(BayesianRegressor, LaplaceEstimator):
    """Bayesian neural network regressor: Laplace over an INR.

    The default choice. It is an ensemble of ten small networks, and predicts a full
    distribution for each row. Every weight is multiplied by a factor from a tiny second network,
    the INR. Laplace's approximation, a Gaussian over the INR's weights, says how uncertain those
    factors are. See :ref:`methods`.
    """


@_make_public
class INRLaplaceClassifier(BayesianClassifier, LaplaceEstimator):
    """Bayesian neural network classifier: Laplace over an INR.

    The default choice: the model of :class:`INRLaplaceRegressor`, whose class
    probabilities are averaged over the uncertain weights. See :ref:`methods`.
    """


@_make_public
class INRSWAGRegressor(BayesianRegressor, SWAGEstimator):
    """Bayesian neural network regressor: SWAG over an INR.

    Like :class:`INRLaplaceRegressor`, but the uncertainty of the INR's weights is the
    covariance of the points that noisy gradient steps visit. See :ref:`methods`.
    """


@_make_public
class INRSWAGClassifier(BayesianClassifier, SWAGEstimator):
    """Bayesian neural network classifier: SWAG over an INR.

    The model of :class:`INRSWAGRegressor`, for classes. See :ref:`methods`.
    """


@_make_public
class INRFlowRegressor(BayesianRegressor, FlowEstimator):
    """Bayesian neural network regressor: a normalizing flow over an INR.

    Like :class:`INRLaplaceRegressor`, but the uncertainty of the INR's weights is learned by
    an invertible network, a RealNVP. See :ref:`methods`.
    """


@_make_public
class INRFlowClassifier(BayesianClassifier, FlowEstimator):
    """Bayesian neural network classifier: a normalizing flow over an INR.

    The model of :class:`INRFlowRegressor`, for classes. See :ref:`methods`.
    """


@_make_public
class SFRRegressor(BayesianRegressor, SFREstimator):
    """Neural network regressor converted to a sparse Gaussian process.

    After training, the rows are summarized at a few hundred inputs, the inducing points.
    :meth:`partial_fit` adds new rows to that summary, without retraining the networks.
    See :ref:`methods` and :ref:`updates`.
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update with new rows. A stream may start with one row.

        During its warm-up a model is periodically refitted. After 2,048 rows, or after a
        :meth:`fit` on 100 or more, the networks no longer change. See :ref:`updates`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight)


@_make_public
class SFRClassifier(BayesianClassifier, SFREstimator):
    """Neural network classifier converted to a sparse Gaussian process.

    The model of :class:`SFRRegressor`, for classes. See :ref:`methods` and :ref:`updates`.
    """

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update with new rows. A stream may start with one row, and be sorted by class.

        During its warm-up a model is periodically refitted. After 2,048 rows with enough of
        every class, or after a :meth:`fit` on 100 or more, the networks no longer change. See
        :ref:`updates`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever occur. Needed on a first call only.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self : object
            The updated estimator.
        """
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(np.unique(classes).tolist(), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as in the first fit, {self.classes_!r}."
            )
        return self._partial_fit(X, y, sample_weight, classes)
