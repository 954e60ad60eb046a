"""Access to the methods of an estimator that is nested in Pipelines and fitted searches."""

from collections.abc import Callable
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .base import BayesianEstimator

# The methods that take X as their first argument.
_FORWARDED_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_std",
    "predict_uncertainty",
    "predict_interval",
    "predict_quantiles",
    "predict_cdf",
    "sample_y",
    "log_predictive_density",
    "partial_fit",
)


class Unwrapped:
    """A proxy that applies ``transforms`` to X and then calls a method of ``estimator``."""

    def __init__(self, transforms: list[Any], estimator: BayesianEstimator, frozen: bool) -> None:
        self.transforms = transforms
        self.estimator = estimator
        self.frozen = frozen

    def transform(self, X: Any) -> Any:
        for transformer in self.transforms:
            X = transformer.transform(X)
        return X

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _FORWARDED_METHODS:
            raise AttributeError(
                f"{name!r} is not forwarded; access it through the attribute `estimator`."
            )
        if name == "partial_fit" and self.frozen:
            raise AttributeError(
                "partial_fit would modify a model inside a FrozenEstimator. Call it on the model "
                "before it is frozen."
            )
        method = getattr(self.estimator, name)

        def call_method(X: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self.transform(X), *args, **kwargs)
            return self if result is self.estimator else result

        return call_method

    def __dir__(self) -> list[str]:
        available_methods = [name for name in _FORWARDED_METHODS if hasattr(self, name)]
        return [*super().__dir__(), *available_methods]


def unwrap(model: Any) -> Unwrapped:
    """Expose ``predict_std`` and the other prediction methods of a Pipeline or fitted search.

    Parameters
    ----------
    model : estimator
        A fitted skinrbdl estimator, standalone or nested to any depth in Pipelines, refitted
        searches and ``FrozenEstimator``.

    Returns
    -------
    unwrapped : object
        A proxy with every prediction method of the estimator, and SFR's ``partial_fit`` unless
        it is frozen. The methods take untransformed X. The attribute ``estimator`` is the
        innermost estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from skinrbdl import INRLaplaceRegressor, unwrap
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pipeline = make_pipeline(PCA(5), INRLaplaceRegressor(random_state=0)).fit(X, y)
    >>> unwrap(pipeline).predict_interval(X[:3]).shape
    (3, 2)
    """
    transformers = []
    is_frozen = False
    while not isinstance(model, BayesianEstimator):
        if isinstance(model, Unwrapped):
            return model
        if isinstance(model, FrozenEstimator):
            model = model.estimator
            is_frozen = True
        elif isinstance(model, Pipeline):
            transformers += [
                step for _, step in model.steps[:-1] if step not in (None, "passthrough")
            ]
            model = model[-1]
        elif isinstance(model, TransformedTargetRegressor):
            raise TypeError(
                "TransformedTargetRegressor is not needed: skinrbdl's regressors transform a "
                "skewed or bounded target themselves, and predict in the units of y. Use the "
                "regressor directly, with target_range and target_step if they are known."
            )
        elif isinstance(model, (TunedThresholdClassifierCV, FixedThresholdClassifier)):
            raise TypeError(
                f"{type(model).__name__} overrides predict, which unwrap would bypass. For "
                "the probabilities and their uncertainty, unwrap its attribute estimator_."
            )
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "refit"):
            check_is_fitted(model)
            raise ValueError(
                f"{type(model).__name__} has no best_estimator_. Fit it with refit=True."
            )
        else:
            raise TypeError(
                "Expected a skinrbdl estimator, or a Pipeline or fitted search that wraps one; "
                f"got {type(model).__name__}."
            )
    check_is_fitted(model)
    return Unwrapped(transformers, model, is_frozen)
