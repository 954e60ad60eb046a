"""Latent terms: additive Gaussian processes on the latent outputs, behind one interface."""

from collections.abc import Container

from .base import LatentTerm, SelectionContext
from .extrapolation import InputDistanceTerm, NumericDistanceTerm
from .fourier import FourierTerm
from .levels import LevelTerm
from .time import TimeTerm

_TERM_TYPES: tuple[type[LatentTerm], ...] = (
    InputDistanceTerm,
    NumericDistanceTerm,
    TimeTerm,
    LevelTerm,
    FourierTerm,
)
#: The values that the estimators' ``latent_terms`` parameter accepts.
TERM_NAMES = tuple(sorted({term_type.name for term_type in _TERM_TYPES}))


def select_terms(names: Container[str], context: SelectionContext) -> tuple[LatentTerm, ...]:
    """Return those of the named terms that apply to the rows of ``context``."""
    terms = (term_type.select(context) for term_type in _TERM_TYPES if term_type.name in names)
    return tuple(term for term in terms if term is not None)
