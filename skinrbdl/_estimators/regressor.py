"""The methods that all regressors share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Bunch, check_random_state, check_scalar
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from .._core.likelihoods.distributions.transformed import TransformedMixture
from .._core.likelihoods.transform import Transform
from .._core.model import Model
from .._core.tasks.regression import PretrainedRegression, Regression
from .._core.terms.base import Inputs
from .._preprocessing.targets import NumericTargets
from .._preprocessing.validation import check_row_count, validate_numeric_targets
from .base import BayesianEstimator
from .parameters import AUTO, Auto


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianRegressor(MultiOutputMixin, RegressorMixin, BayesianEstimator):
    target_range: Sequence[Any] | Auto = "auto"
    target_step: float | Sequence[float | Auto] | Auto = "auto"
    noise: str = "auto"
    noise_distribution: str = "skew_t"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "target_range": [AUTO, "array-like"],
        "target_step": [AUTO, Real, "array-like"],
        "noise": [StrOptions({"auto", "constant", "input_dependent"})],
        "noise_distribution": [StrOptions({"skew_t", "gaussian"})],
    }

    def predict(
        self, X: ArrayLike, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the mean of the predictive distribution.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return :meth:`predict_std` too. Pipelines pass this on.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The mean, in the shape of y.
        std : ndarray of the same shape
            Only with ``return_std=True``.
        """
        if not return_std:
            return self._evaluate_model(X, lambda model, inputs: [model.predict_mean(inputs)])[0]
        mean, std = self._summarize_predictive(
            X, lambda predictive: [predictive.mean(), predictive.std()]
        )
        return mean, std

    def predict_std(self, X: ArrayLike) -> np.ndarray:
        """Return the standard deviation of a new observation, noise included.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        std : ndarray of shape (n_samples,) or (n_samples, n_targets)
            In the units and shape of y.
        """
        return self._summarize_predictive(X, lambda predictive: [predictive.std()])[0]

    def predict_uncertainty(self, X: ArrayLike) -> Bunch:
        """Split the predictive variance into noise and epistemic uncertainty.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        uncertainty : :class:`~sklearn.utils.Bunch`
            The variances ``total = aleatoric + epistemic``, each in the shape of y.
        """
        return self._predict_uncertainty(X)

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike) -> np.ndarray:
        """Return quantiles of a new observation.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels strictly between 0 and 1.

        Returns
        -------
        values : ndarray of shape (n_samples, n_quantiles)
            Several targets give (n_samples, n_targets, n_quantiles). A single float
            gives no last axis.
        """
        levels = np.asarray(quantiles, dtype=np.float64)
        if levels.ndim > 1 or levels.size == 0 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(
                f"quantiles must be one or more levels strictly between 0 and 1, not {quantiles!r}."
            )
        (values,) = self._summarize_predictive(
            X, lambda predictive: [predictive.quantiles(levels.ravel())]
        )
        return values if levels.ndim else values[..., 0]

    def predict_cdf(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the probability that a new observation is at most y.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        y : float or array-like of shape (n_samples,) or (n_samples, n_targets)
            One threshold for all the rows and targets, or one for each. It may be infinite.

        Returns
        -------
        probabilities : ndarray of shape (n_samples,) or (n_samples, n_targets)
            P(Y ≤ y), for each target on its own.
        """
        table = self._validate_prediction_table(X)
        if np.ndim(y) == 0:
            y = np.full((len(table), len(self._transforms)), y)
        thresholds = validate_numeric_targets(y, "y", allow_infinite=True)
        check_row_count(thresholds, len(table), "y")
        thresholds = self._targets.encode(thresholds)
        return self._targets.restore_shape(
            self._evaluate_at_targets(table, thresholds, TransformedMixture.cdf)
        )

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Return the central interval that holds a new observation with some probability.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            That probability, strictly between 0 and 1.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2)
            The lower and upper limits. Several targets give (n_samples, n_targets, 2).
        """
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | None = 0,
        *,
        noise: bool = True,
    ) -> np.ndarray:
        """Draw functions from the posterior, and new observations around them.

        Each draw is one function across all the rows, so a sum or a maximum over rows has the
        correct variance. The same seed and ``n_samples`` give the same functions at any rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            The rows.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState instance or None, default=0
            Seeds the draws.
        noise : bool, default=True
            Whether to add noise, which is independent between rows and correlated between
            targets. Without it, a draw is the mean of y under its function.

        Returns
        -------
        draws : ndarray of shape (n_rows, n_samples)
            Several targets give (n_rows, n_targets, n_samples).
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        check_scalar(noise, "noise", (bool, np.bool_))
        seed, noise_seed = check_random_state(random_state).randint(2**31 - 1, size=2).tolist()
        check_is_fitted(self)
        noise_stream = self._fitted.model.create_stream(noise_seed) if noise else None

        def sample_chunk(model: Model[Any, Any], inputs: Inputs) -> list[torch.Tensor]:
            predictive, sample_functions = model.predict_joint(inputs, n_samples, seed)
            return [predictive.sample(sample_functions, n_samples, noise_stream)]

        return self._evaluate_model(X, sample_chunk)[0]

    @property
    def target_range_(self) -> tuple[float | None, ...] | list[tuple[float | None, ...]]:
        ranges = [
            tuple(x if math.isfinite(x) else None for x in (transform.low, transform.high))
            for transform in self._transforms
        ]
        return ranges[0] if self._targets.is_1d else ranges

    @property
    def target_step_(self) -> float | list[float]:
        steps = [transform.step for transform in self._transforms]
        return steps[0] if self._targets.is_1d else steps

    @property
    def _transforms(self) -> tuple[Transform, ...]:
        return tuple(self._fitted.model.likelihood.transforms)

    @property
    def _targets(self) -> NumericTargets:
        return cast(NumericTargets, self._fitted.encoder.targets)

    def _evaluate_model(
        self, X: Any, evaluate: Callable[[Any, Inputs], Sequence[torch.Tensor]]
    ) -> list[np.ndarray]:
        """Return the results in the shape of y."""
        results = super()._evaluate_model(X, evaluate)
        return list(map(self._targets.restore_shape, results))

    def _validate_targets(self, y: ArrayLike | None, name: str) -> np.ndarray:
        return validate_numeric_targets(y, name)

    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray, classes: ArrayLike | None
    ) -> NumericTargets:
        return NumericTargets.fit(y, weight, self.target_range, self.target_step)

    def _create_task(self, targets: NumericTargets) -> Regression:
        if self.module is not None and self.noise == "input_dependent":
            raise ValueError(
                "noise='input_dependent' needs the built-in network, since a module outputs one "
                "value for each target. Use noise='constant'."
            )
        is_constant = self.noise == "constant"
        is_gaussian = self.noise_distribution == "gaussian"
        task_type = PretrainedRegression if self.freeze_module else Regression
        return task_type(
            ranges=targets.ranges,
            steps=targets.steps,
            is_heteroscedastic=self.module is None and not is_constant,
            is_gaussian=is_gaussian,
            is_flexible=not (is_constant or is_gaussian or self.freeze_module),
        )
