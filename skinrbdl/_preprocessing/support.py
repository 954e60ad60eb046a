"""The support of a numeric target, as given by the user or inferred from the rows."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

#: As a fraction of the step. Absorbs the error of a decimal step that was stored in float32.
STEP_TOLERANCE = 1e-3
# A constraint is inferred only if this many rows would have violated it, had it not held.
_MIN_EVIDENCE_ROWS = 10
# The most steps that a rating scale has, and the most steps from zero to its bound.
_MAX_RATING_STEPS = 10
# A point mass has at least this multiple of the count of its neighbors.
_MIN_ATOM_RATIO = 3
# The least fraction of the rows in a point mass between the bounds.
_MIN_INTERIOR_ATOM_FRACTION = 0.1
# The number of distinct values, on each side, that a candidate point mass is compared with.
_N_NEIGHBORS = 3


class Support(NamedTuple):
    """The values origin + k · step in [low, high], or that whole interval if ``step`` is 0.

    ``atoms`` are the point masses, at a bound or between the bounds.
    """

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    origin: float = 0.0
    atoms: tuple[float, ...] = ()


def infer_support(y: np.ndarray, bounds: list[float] | None, step: float | None) -> Support:
    """Return the support of one target ``y`` (n,), inferring ``bounds`` or ``step`` if None.

    Rows are unweighted, since duplicates of a row are no evidence of a point mass.
    """
    values, counts = np.unique(y, return_counts=True)
    if step is None:
        step = _infer_step(values, len(y))
    origin = 0.0 if is_on_step_grid(values[:1], step, 0.0).all() else float(values[0])
    has_low_atom = _is_boundary_atom(values, counts, step)
    has_high_atom = _is_boundary_atom(values[::-1], counts[::-1], step)

    if bounds is None:
        bounds = _infer_sign_bounds(values, len(y))
        if has_low_atom:
            bounds[0] = values[0]
        if has_high_atom:
            bounds[1] = values[-1]
    low, high = map(float, bounds)
    if step:
        # Round each bound inward to a step.
        margin = step * (0.5 - STEP_TOLERANCE)
        low, high = map(float, round_to_step(np.array([low + margin, high - margin]), step, origin))

    atoms = [] if step else _find_interior_atoms(values, counts)
    if has_low_atom:
        atoms.append(values[0])
    if has_high_atom:
        atoms.append(values[-1])
    return Support(low, high, step, origin, tuple(map(float, atoms)))


def round_to_step(y: Any, step: float, origin: float) -> Any:
    """Round an array or tensor to origin + k · step, in decimal: 0.3, and not 3 × 0.1."""
    if not step:
        return y
    numerator, denominator = map(float, Fraction(str(step)).as_integer_ratio())
    # CUDA divides by a Python scalar through its reciprocal, which is off by one ulp.
    divisor = y.new_full((), denominator) if hasattr(y, "new_full") else denominator
    return ((y - origin) / step).round() * numerator / divisor + origin


def is_on_step_grid(y: Any, step: float, origin: float) -> Any:
    """Return whether each element of ``y`` is origin + k · step, within ``STEP_TOLERANCE``."""
    return abs(round_to_step(y, step, origin) - y) <= STEP_TOLERANCE * step


def _infer_step(values: np.ndarray, n_rows: int) -> float:
    """Return the spacing of integers or of a rating scale if ``values`` repeat; otherwise 0."""
    n_repeats = n_rows - len(values)
    if len(values) < 2 or n_repeats < max(_MIN_EVIDENCE_ROWS, n_rows / 10):
        return 0.0
    if (values == values.round()).all() and np.abs(values).max() < 2**53:
        return float(np.gcd.reduce(values.astype(np.int64)))
    step = float(f"{np.diff(values).min():.6g}")
    has_few_steps = np.ptp(values) <= (2 * _MAX_RATING_STEPS + STEP_TOLERANCE) * step
    return step if has_few_steps and is_on_step_grid(values, step, values[0]).all() else 0.0


def _infer_sign_bounds(values: np.ndarray, n_rows: int) -> list[float]:
    """Return [low, high], with a bound at 0 if enough rows all have one sign."""
    has_evidence = n_rows >= _MIN_EVIDENCE_ROWS and len(values) > 1
    low = 0.0 if has_evidence and values[0] >= 0 else -math.inf
    high = 0.0 if has_evidence and values[-1] <= 0 else math.inf
    return [low, high]


def _is_boundary_atom(values: np.ndarray, counts: np.ndarray, step: float) -> bool:
    """Return whether ``values[0]`` is a bound, and not only the sample's extreme.

    Without a bound, the counts would continue geometrically past it.
    """
    if len(values) < 2:
        return False
    count = int(counts[0])
    neighbor_count = int(counts[1 : 1 + _N_NEIGHBORS].max())
    # A trend through many steps has as many rows on its last step as on any other.
    is_candidate = (
        count >= _MIN_ATOM_RATIO * neighbor_count or abs(values[0]) <= _MAX_RATING_STEPS * step
    )
    extrapolated_count = count * count / counts[1]
    return bool(is_candidate and extrapolated_count >= _MIN_EVIDENCE_ROWS)


def _find_interior_atoms(values: np.ndarray, counts: np.ndarray) -> list[float]:
    min_count = max(_MIN_INTERIOR_ATOM_FRACTION * counts.sum(), _MIN_EVIDENCE_ROWS)
    atoms = []
    for index in 1 + np.flatnonzero(counts[1:-1] >= min_count):
        window = counts[max(index - _N_NEIGHBORS, 0) : index + _N_NEIGHBORS + 1]
        second_largest = np.sort(window)[-2]
        if counts[index] >= _MIN_ATOM_RATIO * second_largest:
            atoms.append(values[index])
    return atoms
