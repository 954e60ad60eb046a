"""Constraints and conversions that the estimators' parameters share."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from sklearn.utils._param_validation import Interval, StrOptions

from .._core.terms import TERM_NAMES

Auto = Literal["auto"]
ValueT = TypeVar("ValueT")

AUTO = StrOptions({"auto"})
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
POSITIVE_REAL = Interval(Real, 0, None, closed="neither")


def convert_unless_auto(value: Any, convert: Callable[[Any], ValueT]) -> ValueT | None:
    """Return None for "auto", and otherwise a plain Python value instead of a NumPy scalar."""
    return None if isinstance(value, str) else convert(value)


def validate_layer_sizes(value: Any, name: str) -> list[int] | None:
    """Return the widths that the parameter ``name`` gives, or None for "auto"."""
    if isinstance(value, str):
        return None
    sizes = [value] if isinstance(value, Integral) else list(value)
    if not sizes or not all(isinstance(size, Integral) and int(size) >= 1 for size in sizes):
        raise ValueError(f"{name} must hold one or more positive integers, not {value!r}.")
    return [int(size) for size in sizes]


def validate_term_names(latent_terms: Any) -> tuple[str, ...]:
    """Return the names of the terms that ``latent_terms`` allows."""
    if isinstance(latent_terms, str):
        return TERM_NAMES
    for name in latent_terms:
        if not isinstance(name, str) or name not in TERM_NAMES:
            raise ValueError(
                f"latent_terms must be 'auto' or a tuple of names from {TERM_NAMES}, but it "
                f"contains {name!r}."
            )
    return tuple(latent_terms)
