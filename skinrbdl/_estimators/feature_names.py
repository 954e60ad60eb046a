"""Recording the feature names of a fit, and checking later tables against them.

scikit-learn's own check covers only string names, in the libraries that its release supports.
"""

import warnings
from typing import Any

import numpy as np

from .._preprocessing.table import Table

FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_other_names")
_MAX_LISTED_NAMES = 5


def record_feature_names(estimator: Any, table: Table) -> None:
    estimator.n_features_in_ = table.shape[1]
    if table.names and _has_string_names(table.names):
        estimator.feature_names_in_ = np.array(list(map(str, table.names)), dtype=object)
    elif table.names:
        estimator._other_names = _format_names(table.names)


def check_feature_names(estimator: Any, table: Table, name: str) -> None:
    had_names = hasattr(estimator, "feature_names_in_")
    class_name = type(estimator).__name__
    if had_names:
        fitted = estimator.feature_names_in_.tolist()
    else:
        fitted = vars(estimator).get("_other_names")
    given = table.names and _format_names(table.names)
    if fitted and given and fitted != given:
        # pandas gives the columns of an array the default names 0, 1, ..., which match any.
        has_default_names = _format_names(list(range(len(given)))) in (fitted, given)
        if not has_default_names or set(fitted) == set(given):
            raise ValueError(_format_mismatch(fitted, given))
    if had_names != bool(table.names and _has_string_names(table.names)):
        warnings.warn(
            f"{name} does not have valid feature names, but {class_name} was fitted with "
            "feature names"
            if had_names
            else f"{name} has feature names, but {class_name} was fitted without feature names",
            stacklevel=2,
        )
    if table.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"{name} has {table.shape[1]} features, but {class_name} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _has_string_names(names: list[Any]) -> bool:
    return all(isinstance(name, str) for name in names)


def _format_names(names: list[Any]) -> list[str]:
    return [str(tuple(map(str, name)) if isinstance(name, tuple) else name) for name in names]


def _format_mismatch(fitted: list[str], given: list[str]) -> str:
    """Use scikit-learn's wording, which its estimator checks match."""
    lines = ["The feature names should match those that were passed during fit."]
    for title, names in (
        ("Feature names unseen at fit time:", set(given) - set(fitted)),
        ("Feature names seen at fit time, yet now missing:", set(fitted) - set(given)),
    ):
        if names:
            lines += [title, *(f"- {name}" for name in sorted(names)[:_MAX_LISTED_NAMES])]
        if len(names) > _MAX_LISTED_NAMES:
            lines.append("- ...")
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
