"""Metrics on arrays of predictions from any model."""

from itertools import combinations
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, check_scalar, column_or_1d

from .._preprocessing.table import convert_string_dtype
from .._preprocessing.validation import check_nonzero_weight, validate_weights


def compute_weighted_mean(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    """Average ``values``, shape (n_samples, ...), by weight over rows, uniformly over targets."""
    weight = _validate_sample_weight(sample_weight, len(values))
    return float(np.average(values.reshape(len(values), -1).mean(1), weights=weight))


def _validate_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    weight = validate_weights(sample_weight, n_rows, "sample_weight")
    check_nonzero_weight(weight, "sample_weight")
    return weight


def _validate_float_array(values: ArrayLike, name: str) -> np.ndarray:
    return np.asarray(
        check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    )


def _validate_targets(
    y_true: ArrayLike, predictions: np.ndarray, predictions_name: str
) -> np.ndarray:
    """Return ``y_true`` in float64, reshaped to ``predictions.shape[:-1]``."""
    y = _validate_float_array(y_true, "y_true")
    expected_shape = predictions.shape[:-1]
    if y.size != np.prod(expected_shape) or y.shape[:1] != expected_shape[:1]:
        raise ValueError(
            f"{predictions_name} must have the shape of y_true, {y.shape}, and one more axis; "
            f"got shape {predictions.shape}."
        )
    return y.reshape(expected_shape)


def _validate_intervals(y_interval: ArrayLike) -> np.ndarray:
    """Return ``y_interval`` in float64, shape (n_samples, ..., 2), with lower <= upper."""
    intervals = _validate_float_array(y_interval, "y_interval")
    requirement = (
        "y_interval must have shape (n_samples, ..., 2), with a lower and then an upper bound on "
        "its last axis"
    )
    if intervals.ndim < 2 or intervals.shape[-1] != 2:
        raise ValueError(f"{requirement}; got shape {intervals.shape}.")
    is_reversed = intervals[..., 0] > intervals[..., 1]
    if is_reversed.any():
        lower, upper = intervals[is_reversed][0]
        raise ValueError(f"{requirement}; got lower={lower} > upper={upper}.")
    return intervals


def interval_coverage(
    y_true: ArrayLike, y_interval: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the fraction of the targets that lie within their intervals.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true targets.
    y_interval : array-like of shape (n_samples, 2) or (n_samples, n_targets, 2)
        The lower and upper bounds, as returned by ``predict_interval``.
    sample_weight : array-like of shape (n_samples,), default=None
        The sample weights.

    Returns
    -------
    coverage : float
        Best when it equals the nominal coverage. Intervals include their bounds, so on counts
        and other targets with ties, a calibrated model exceeds the nominal coverage.

    Examples
    --------
    >>> from skinrbdl.metrics import interval_coverage
    >>> interval_coverage([1, 5], [[0, 2], [0, 2]])
    0.5
    """
    intervals = _validate_intervals(y_interval)
    y = _validate_targets(y_true, intervals, "y_interval")
    is_covered = (intervals[..., 0] <= y) & (y <= intervals[..., 1])
    return compute_weighted_mean(is_covered, sample_weight)


def interval_width(y_interval: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean width of intervals.

    Parameters
    ----------
    y_interval : array-like of shape (n_samples, 2) or (n_samples, n_targets, 2)
        The lower and upper bounds, as returned by ``predict_interval``.
    sample_weight : array-like of shape (n_samples,), default=None
        The sample weights.

    Returns
    -------
    width : float
        In the units of y. At equal coverage, lower is better.
    """
    return compute_weighted_mean(np.diff(_validate_intervals(y_interval)), sample_weight)


def crps(
    y_true: ArrayLike, y_samples: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the continuous ranked probability score, ``E|X − y| − E|X − X'| / 2``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true targets.
    y_samples : array-like of shape (n_samples, n_draws) or (n_samples, n_targets, n_draws)
        Draws from ``sample_y``, or quantiles at evenly spaced levels.
    sample_weight : array-like of shape (n_samples,), default=None
        The sample weights.

    Returns
    -------
    crps : float
        In the units of y; lower is better. With one draw it is the absolute error.

    Examples
    --------
    >>> from skinrbdl.metrics import crps
    >>> crps([0.0], [[-1.0, 1.0]])
    0.5
    """
    draws = np.sort(_validate_float_array(y_samples, "y_samples"))
    errors = draws - _validate_targets(y_true, draws, "y_samples")[..., None]
    # The CRPS is twice the mean pinball loss of the sorted draws at these quantile levels.
    levels = (np.arange(draws.shape[-1]) + 0.5) / draws.shape[-1]
    return compute_weighted_mean(2 * errors * ((errors > 0) - levels), sample_weight)


def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    n_bins: int = 15,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean absolute difference of confidence and accuracy, over confidence bins.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_proba : array-like of shape (n_samples, n_classes)
        The class probabilities, as returned by ``predict_proba``.
    labels : array-like of shape (n_classes,), default=None
        The label of each column of ``y_proba``, such as ``classes_``. By default, the sorted
        unique values of ``y_true``.
    n_bins : int, default=15
        The number of equal-width bins of the confidence, which is a row's largest probability.
    sample_weight : array-like of shape (n_samples,), default=None
        The sample weights.

    Returns
    -------
    error : float
        Between 0 and 1; lower is better.

    Examples
    --------
    >>> from skinrbdl.metrics import expected_calibration_error
    >>> expected_calibration_error(["a", "b"], [[0.75, 0.25], [0.75, 0.25]])
    0.25
    """
    check_scalar(n_bins, "n_bins", Integral, min_val=1)
    y = column_or_1d(convert_string_dtype(y_true))
    probabilities = check_array(y_proba, input_name="y_proba")
    check_consistent_length(y, probabilities)
    classes = np.unique(y) if labels is None else np.asarray(labels)
    if probabilities.shape[1] != len(classes):
        raise ValueError(
            f"y_proba has {probabilities.shape[1]} columns for {len(classes)} labels. Pass labels "
            "with one entry per column."
        )
    row_sums = probabilities.sum(1)
    if probabilities.min() < 0 or not np.allclose(row_sums, 1, atol=1e-4):
        raise ValueError(
            "y_proba must hold nonnegative probabilities that sum to 1 in each row; got a minimum "
            f"of {probabilities.min():g} and row sums from {row_sums.min():g} to "
            f"{row_sums.max():g}."
        )
    weight = _validate_sample_weight(sample_weight, len(y))
    confidence = probabilities.max(1)
    is_correct = classes[probabilities.argmax(1)] == y
    bin_indices = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    bin_errors = np.bincount(bin_indices, weight * (confidence - is_correct))
    return float(np.abs(bin_errors).sum() / weight.sum())


def rejection_curve(errors: ArrayLike, uncertainty: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean error of the retained rows as the most uncertain rows are rejected.

    Parameters
    ----------
    errors : array-like of shape (n_samples,)
        Each row's error, such as ``y != y_pred`` or ``(y - y_pred) ** 2``.
    uncertainty : array-like of shape (n_samples,)
        Each row's uncertainty. Tied rows are rejected together.

    Returns
    -------
    rejected : ndarray of shape (n_thresholds,)
        The fraction of the rows that is rejected, increasing from 0.
    error : ndarray of shape (n_thresholds,)
        The mean error of the retained rows.

    Examples
    --------
    >>> from skinrbdl.metrics import rejection_curve
    >>> rejection_curve([0, 1], uncertainty=[0.1, 0.9])
    (array([0. , 0.5]), array([0.5, 0. ]))
    """
    row_errors = column_or_1d(_validate_float_array(errors, "errors"))
    uncertainty = column_or_1d(_validate_float_array(uncertainty, "uncertainty"))
    check_consistent_length(row_errors, uncertainty)
    _, threshold_indices, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    retained_counts = counts.cumsum()
    rejected_fractions = 1 - retained_counts / len(row_errors)
    mean_errors = np.bincount(threshold_indices, row_errors).cumsum() / retained_counts
    return rejected_fractions[::-1], mean_errors[::-1]


def normalized_diversity(y_true: ArrayLike, y_members: ArrayLike) -> float:
    """Return the pairwise disagreement rate of ensemble members, divided by their error rate.

    This is the metric of Fort et al. (2019), with both rates averaged over the members.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_members : array-like of shape (n_samples, n_members)
        The label that each member predicts.

    Returns
    -------
    diversity : float
        0 for members that always agree, and 2 for members that never misclassify the same row.

    Examples
    --------
    >>> from skinrbdl.metrics import normalized_diversity
    >>> normalized_diversity([0, 0], [[1, 0], [0, 1]])
    2.0
    """
    y = column_or_1d(convert_string_dtype(y_true))
    member_labels = check_array(y_members, dtype=None, input_name="y_members")
    check_consistent_length(y, member_labels)
    if member_labels.shape[1] < 2:
        raise ValueError(
            "y_members must have columns for at least two members; got shape "
            f"{member_labels.shape}."
        )
    disagreement_rate = np.mean(
        [np.mean(first != second) for first, second in combinations(member_labels.T, 2)]
    )
    if disagreement_rate == 0:
        # The error rate may be 0 too.
        return 0.0
    error_rate = np.mean(member_labels != y[:, None])
    return float(disagreement_rate / error_rate)
