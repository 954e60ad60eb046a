"""Encoding of targets as (n, T) for the core, and as scores for the linear models here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .statistics import compute_normal_scores
from .support import is_on_step_grid
from .validation import validate_weights

#: Maps row weights (n,) to standardized target scores (n, C) in float32, which linear models
#: can fit. The targets of rows with weight 0 do not affect the scores of the other rows.
ScoreFunction = Callable[[np.ndarray], np.ndarray]

_MAX_CLASSES = 1000
# More targets or classes than this are randomly projected onto this many scores.
_MAX_SCORES = 8


class Targets(ABC):
    @abstractmethod
    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return (n, T)."""

    @abstractmethod
    def make_score_function(self, y: np.ndarray, generator: np.random.Generator) -> ScoreFunction:
        """Return the score function of the encoded targets ``y``, (n, T)."""

    def check_values(self, y: np.ndarray, name: str) -> None:  # noqa: B027
        """Raise ValueError if ``y`` violates a constraint that the user has set."""

    def apply_class_weight(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return ``weight`` (n,) times the class weight of each label in ``y``."""
        return weight


@dataclass(frozen=True)
class NumericTargets(Targets):
    """The user's constraints on each regression target, which every fitted row must satisfy.

    Attributes
    ----------
    ranges : each target's [low, high], or None if it is inferred.
    steps : each target's discretization step, or None if it is inferred.
    origins : a value of each target, from which its steps are counted.
    is_1d : whether y had one axis.
    """

    ranges: list[list[float] | None]
    steps: list[float | None]
    origins: list[float]
    is_1d: bool

    @classmethod
    def fit(
        cls, y: np.ndarray, weight: np.ndarray, target_range: Any, target_step: Any
    ) -> "NumericTargets":
        origins = y.reshape(len(y), -1)[weight > 0].min(0).tolist()
        is_shared_range = isinstance(target_range, str) or all(
            bound is None or isinstance(bound, Real) for bound in target_range
        )
        is_shared_step = np.ndim(target_step) == 0
        ranges = _expand_to_targets(target_range, is_shared_range, len(origins), "target_range")
        steps = _expand_to_targets(target_step, is_shared_step, len(origins), "target_step")
        return cls(
            ranges=list(map(_validate_range, ranges)),
            steps=list(map(_validate_step, steps)),
            origins=origins,
            is_1d=y.ndim == 1,
        )

    def encode(self, y: np.ndarray) -> np.ndarray:
        y = y.reshape(len(y), -1)
        if y.shape[1] != len(self.ranges):
            raise ValueError(
                f"y has {y.shape[1]} targets, but the model was fitted on {len(self.ranges)}."
            )
        return y

    def check_values(self, y: np.ndarray, name: str) -> None:
        constraints = zip(self.encode(y).T, self.ranges, self.steps, self.origins, strict=True)
        for index, (values, bounds, step, origin) in enumerate(constraints):
            label = name if self.is_1d else f"Target {index} of {name}"
            low, high = bounds or (-math.inf, math.inf)
            if len(outside := values[(values < low) | (values > high)]):
                raise ValueError(
                    f"{label} holds {outside[0]}, outside target_range=({low}, {high}). "
                    "Correct or drop those rows, or widen target_range."
                )
            if step and len(off_step := values[~is_on_step_grid(values, step, origin)]):
                raise ValueError(
                    f"{label} holds {origin} and {off_step[0]}, which are not a whole number of "
                    f"target_step={step} apart. Correct those rows, or set target_step=0."
                )

    def make_score_function(self, y: np.ndarray, generator: np.random.Generator) -> ScoreFunction:
        """Use normal scores, which are robust to outliers."""
        projection = _sample_projection(y.shape[1], generator)

        def compute_scores(weight: np.ndarray) -> np.ndarray:
            normal_scores = [compute_normal_scores(values, weight) for values in y.T]
            return _standardize_scores(np.transpose(normal_scores) @ projection, weight)

        return compute_scores

    def restore_shape(self, values: np.ndarray) -> np.ndarray:
        """Drop the target axis of ``values``, (n, T, ...), if y had one axis."""
        return values[:, 0] if self.is_1d else values


@dataclass(frozen=True)
class ClassTargets(Targets):
    """The sorted class ``labels``, and the weight that ``class_weight`` gives to each."""

    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls, y: np.ndarray, weight: np.ndarray, classes: np.ndarray, class_weight: Any
    ) -> "ClassTargets":
        labels = np.unique(classes)
        # Repeat the labels, since scikit-learn warns about targets that are mostly unique.
        check_classification_targets(labels.repeat(3))
        if len(labels) < 2:
            raise ValueError(
                f"y holds only one class, {labels.tolist()[0]!r}: a classifier needs at least 2."
            )
        if len(labels) > _MAX_CLASSES:
            raise ValueError(
                f"y holds {len(labels):,} classes, above the limit of {_MAX_CLASSES:,}. Merge "
                "classes, or use a regressor."
            )
        weights = np.ones(len(labels))
        if class_weight == "balanced":
            codes = cls(labels, weights).encode(y)[:, 0]
            totals = np.bincount(codes, weight, len(labels))
            mean_total = totals.sum() / np.count_nonzero(totals)
            np.divide(mean_total, totals, out=weights, where=totals > 0)
        elif class_weight is not None:
            weights = compute_class_weight(class_weight, classes=labels, y=labels)
            weights = validate_weights(weights, len(labels), "class_weight")
        return cls(labels, weights)

    def encode(self, y: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(y, return_inverse=True)
        code_by_label = {label: code for code, label in enumerate(self.labels.tolist())}
        unknown = [label for label in distinct.tolist() if label not in code_by_label]
        if unknown:
            raise ValueError(
                f"y holds the labels {unknown[:5]}, which are not among the classes "
                f"{list(code_by_label)[:20]}. Every class must be in the first fit, or in its "
                "classes argument."
            )
        codes = np.array([code_by_label[label] for label in distinct.tolist()], dtype=np.int64)
        return codes[inverse, None]

    def make_score_function(self, y: np.ndarray, generator: np.random.Generator) -> ScoreFunction:
        """Use class indicators. Two classes need only one."""
        class_scores = _sample_projection(len(self.labels), generator)
        if len(self.labels) == 2:
            class_scores = class_scores[:, 1:]
        return lambda weight: _standardize_scores(class_scores[y[:, 0]], weight)

    def apply_class_weight(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.asarray(weight * self.weights[self.encode(y)[:, 0]])


def _sample_projection(size: int, generator: np.random.Generator) -> np.ndarray:
    """Return the identity or, for a larger ``size``, (size, _MAX_SCORES) orthonormal columns."""
    if size <= _MAX_SCORES:
        return np.eye(size)
    return np.linalg.qr(generator.normal(size=(size, _MAX_SCORES))).Q


def _standardize_scores(scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Center each column of ``scores`` (n, C), and scale all by their pooled deviation."""
    centered = scores - np.average(scores, 0, weight)
    variance = np.average(np.square(centered).mean(1), weights=weight)
    return np.asarray(centered / max(variance**0.5, 1e-9), np.float32)


def _expand_to_targets(value: Any, is_shared: bool, n_targets: int, name: str) -> list[Any]:
    values = [value] * n_targets if is_shared else list(value)
    if len(values) != n_targets:
        raise ValueError(
            f"{name} has {len(values)} entries, but y has {n_targets} targets. Pass one value "
            "for all targets, or one for each."
        )
    return values


def _validate_range(value: Any) -> list[float] | None:
    match value.tolist() if isinstance(value, np.ndarray) else value:
        case "auto":
            return None
        case [Real() | None as low, Real() | None as high]:
            bounds = [
                -math.inf if low is None else float(low),
                math.inf if high is None else float(high),
            ]
            if bounds[0] < bounds[1]:
                return bounds
    raise ValueError(
        "target_range must be 'auto' or (low, high) with low < high, and None for an unbounded "
        f"side; got {value!r}."
    )


def _validate_step(value: Any) -> float | None:
    if isinstance(value, Real) and 0 <= float(value) < math.inf:
        return float(value)
    if isinstance(value, str) and value == "auto":
        return None
    raise ValueError(f"target_step must be 'auto', 0 or a positive number; got {value!r}.")
