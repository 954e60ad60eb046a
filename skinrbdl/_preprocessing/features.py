"""Conversion of a parsed matrix of numbers and codes to the network's input features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .columns.base import Field
from .statistics import compute_quantiles, compute_robust_scale

_N_IMPUTATIONS = 8
# The most levels of a category that is one-hot encoded.
_MAX_ONE_HOT_LEVELS = 32
# The budget of indicators over all categories.
_MAX_INDICATORS = 128
# This many indicators cost no more than a target encoding, and are exempt from the budget.
_MAX_EXEMPT_LEVELS = 3
# The size of the subsample that determines the center and scale of an array.
_SCALING_SUBSAMPLE_ELEMENTS = 2**24


class Features(ABC):
    @abstractmethod
    def encode(self, matrix: np.ndarray) -> np.ndarray:
        """Return (K, n, ...) in float64: K equally likely imputations of each row."""

    @abstractmethod
    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Convert features (n, ...) back to rows in the user's units."""


@dataclass(frozen=True)
class TableFeatures(Features):
    """Scaled numbers, then missing-value indicators, then one-hot encoded categories.

    The network has no trained indicator for an unknown level, or for a missing value in a field
    that was complete. A single fill value would hide the uncertainty, so such a row is imputed
    several times, with values spread across the field.

    Attributes
    ----------
    numeric_fields : the indices of the numeric fields.
    center, scale : their medians and robust scales.
    incomplete_fields : the indices of the numeric fields that had missing values.
    indicator_codes : by index of each one-hot encoded field, the consecutive codes it indicates.
    fill_values : (n_imputations, n_fields).
    constant_features : the indices into ``numeric_fields`` of the fields that had one value.
    linear_range, max_scaled : the parameters of ``scale_deviations``.
    """

    numeric_fields: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    incomplete_fields: np.ndarray
    indicator_codes: dict[int, np.ndarray]
    fill_values: np.ndarray
    constant_features: np.ndarray
    linear_range: float = 3.0
    max_scaled: float = 1e12

    @classmethod
    def fit(
        cls,
        matrix: np.ndarray,
        rows: np.ndarray,
        weight: np.ndarray,
        fields: list[Field],
        groups: np.ndarray,
        scores: np.ndarray,
        generator: np.random.Generator,
    ) -> "TableFeatures":
        """Fit on ``matrix[rows]``, whose rows have this ``weight``, ``groups`` and ``scores``."""
        indicator_codes = _select_one_hot_fields(matrix, rows, fields, groups)
        fill_values = np.zeros((_N_IMPUTATIONS, matrix.shape[1]))
        numeric_fields = []
        centers = []
        scales = []
        incomplete_fields = []
        is_constant = []
        for index, field in enumerate(fields):
            if index in indicator_codes:
                codes = matrix[rows, index].astype(int)
                level_means = _compute_level_means(codes, field.n_levels, scores, weight)
                fill_values[:, index] = choose_imputed_levels(level_means, generator)
            if field.kind == "code":
                continue
            values = matrix[rows, index].astype(np.float64)
            is_present = ~np.isnan(values)
            values = values[is_present]
            present_weight = weight[is_present]
            center = 0.0
            if len(values):
                levels = np.r_[0.5, _sample_imputation_quantiles(generator)]
                center, *fill_values[:, index] = compute_quantiles(values, present_weight, levels)
            scale = compute_robust_scale(values - center, present_weight)
            numeric_fields.append(index)
            centers.append(center)
            # In a constant field, a small relative change must give a small feature.
            scales.append(scale or max(abs(center), 1.0))
            is_constant.append(len(values) > 0 and (values == center).all())
            if not is_present.all():
                incomplete_fields.append(index)
        return cls(
            numeric_fields=np.array(numeric_fields, dtype=int),
            center=np.array(centers),
            scale=np.array(scales),
            incomplete_fields=np.array(incomplete_fields, dtype=int),
            indicator_codes=indicator_codes,
            fill_values=fill_values,
            constant_features=np.flatnonzero(is_constant),
        )

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        imputations = matrix[None].astype(np.float64, copy=False)
        is_missing = np.isnan(imputations)
        is_all_numeric = len(self.numeric_fields) == matrix.shape[1]
        if is_all_numeric and not len(self.incomplete_fields) and not is_missing.any():
            return self._scale_numbers(imputations)
        needs_imputation = np.zeros_like(is_missing)
        needs_imputation[..., self.numeric_fields] = is_missing[..., self.numeric_fields]
        needs_imputation[..., self.incomplete_fields] = False
        for index, codes in self.indicator_codes.items():
            needs_imputation[..., index] = imputations[..., index] < codes[0]
        if needs_imputation.any():
            imputations = np.where(needs_imputation, self.fill_values[:, None], imputations)
        blocks = [
            np.nan_to_num(self._scale_numbers(imputations[..., self.numeric_fields])),
            np.isnan(imputations[..., self.incomplete_fields]),
        ]
        for index, codes in self.indicator_codes.items():
            blocks.append(_encode_one_hot(imputations[..., index], codes))
        features = np.concatenate(blocks, -1)
        # A network needs at least one input, even if every column is an ID.
        return features if features.shape[2] else np.zeros((1, len(matrix), 1))

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Return (n, n_fields), with NaN in the categorical fields."""
        matrix = np.full((len(encoded), self.fill_values.shape[1]), np.nan)
        numeric_features = encoded[:, : len(self.numeric_fields)]
        standardized = self.linear_range * np.sinh(numeric_features / self.linear_range)
        matrix[:, self.numeric_fields] = self.center + self.scale * standardized
        return matrix

    def _scale_numbers(self, values: np.ndarray) -> np.ndarray:
        deviations = values - self.center
        return scale_deviations(deviations, self.scale, self.linear_range, self.max_scaled)


@dataclass(frozen=True)
class ArrayFeatures(Features):
    """Features for a user's module: rows keep their ``shape``, with one center and scale."""

    shape: list[int]
    center: float
    scale: float

    @classmethod
    def fit(
        cls, array: np.ndarray, rows: np.ndarray, weight: np.ndarray, standardize: bool
    ) -> "ArrayFeatures":
        """Fit on ``array[rows]``, whose rows have this ``weight``."""
        shape = list(array.shape[1:])
        if not standardize:
            return cls(shape, 0.0, 1.0)
        stride = len(rows) * array[0].size // _SCALING_SUBSAMPLE_ELEMENTS + 1
        rows = rows[::stride]
        weight = weight[::stride]
        subsample = array[rows].reshape(len(rows), -1).astype(np.float64)
        center = float(np.average(subsample.mean(1), weights=weight))
        variance = float(np.average(np.square(subsample - center).mean(1), weights=weight))
        return cls(shape, center, variance**0.5 or 1.0)

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        if list(matrix.shape[1:]) != self.shape:
            raise ValueError(
                f"X has rows of shape {matrix.shape[1:]}, but the model was fitted on "
                f"{tuple(self.shape)}."
            )
        if np.isnan(matrix).any():
            raise ValueError(
                "X contains NaN, which is not supported with module. Impute it first, or use the "
                "built-in network."
            )
        return (matrix[None].astype(np.float64) - self.center) / self.scale

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        return encoded * self.scale + self.center


def scale_deviations(
    deviations: np.ndarray, scale: np.ndarray, linear_range: float, max_scaled: float
) -> np.ndarray:
    """Return r · asinh(deviations / (r · scale)), with r = ``linear_range``.

    This is nearly linear within r scales and logarithmic beyond, so it compresses outliers while
    uncertainty still grows with distance. Deviations are clipped at ``max_scaled`` scales.
    """
    limit = max_scaled * scale
    clipped = np.minimum(np.maximum(deviations, -limit), limit)
    return np.asarray(linear_range * np.arcsinh(clipped / (linear_range * scale)))


def choose_imputed_levels(effects: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return the indices of levels spread along the first principal axis of ``effects``, (L, C)."""
    centered = effects - effects.mean(0)
    principal_axis = np.linalg.eigh(centered.T @ centered).eigenvectors[:, -1]
    order = np.argsort(centered @ principal_axis)
    ranks = (_sample_imputation_quantiles(generator) * len(order)).astype(int)
    return np.asarray(order[ranks])


def _sample_imputation_quantiles(generator: np.random.Generator) -> np.ndarray:
    """Return evenly spaced quantile levels, shuffled to decorrelate the fields' imputations."""
    return generator.permutation((np.arange(_N_IMPUTATIONS) + 0.5) / _N_IMPUTATIONS)


def _compute_level_means(
    codes: np.ndarray, n_levels: int, scores: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return each level's weighted mean of ``scores``, (n_levels, C)."""
    totals = [np.bincount(codes, weight * score, n_levels) for score in scores.T]
    return np.asarray(np.transpose(totals) / np.bincount(codes, weight, n_levels)[:, None])


def _encode_one_hot(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return (..., len(codes)). NaN, a level that an update added, gives the mean indicator."""
    indicators: np.ndarray = values[..., None] == codes
    is_added = np.isnan(values)
    if is_added.any():
        return np.where(is_added[..., None], 1 / len(codes), indicators)
    return indicators


def _select_one_hot_fields(
    matrix: np.ndarray, rows: np.ndarray, fields: list[Field], groups: np.ndarray
) -> dict[int, np.ndarray]:
    """Return ``indicator_codes``, taking the fields with the fewest levels first.

    A field qualifies only if one of its levels occurs in more than one group.
    """
    remaining_budget = _MAX_INDICATORS
    indicator_codes = {}
    for index, field in sorted(enumerate(fields), key=lambda item: item[1].n_levels):
        max_levels = min(_MAX_ONE_HOT_LEVELS, max(remaining_budget, _MAX_EXEMPT_LEVELS))
        if field.ordered or not 0 < field.n_levels <= max_levels:
            continue
        group_level_pairs = groups * field.n_levels + matrix[rows, index]
        if len(np.unique(group_level_pairs)) > field.n_levels:
            indicator_codes[index] = np.arange(field.n_levels)
            remaining_budget -= field.n_levels
    return dict(sorted(indicator_codes.items()))
