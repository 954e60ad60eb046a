"""Bayesian neural networks as scikit-learn estimators."""

from ._estimators.public import (
    INRFlowClassifier,
    INRFlowRegressor,
    INRLaplaceClassifier,
    INRLaplaceRegressor,
    INRSWAGClassifier,
    INRSWAGRegressor,
    SFRClassifier,
    SFRRegressor,
)
from ._estimators.unwrapping import unwrap

__version__ = "0.3.0"

__all__ = [
    "INRFlowClassifier",
    "INRFlowRegressor",
    "INRLaplaceClassifier",
    "INRLaplaceRegressor",
    "INRSWAGClassifier",
    "INRSWAGRegressor",
    "SFRClassifier",
    "SFRRegressor",
    "unwrap",
]
