"""Uncertainty metrics that scikit-learn lacks, and scorers for them.

Log loss, the Brier score and the pinball loss are in :mod:`sklearn.metrics`.
"""

from ._functions import (
    crps,
    expected_calibration_error,
    interval_coverage,
    interval_width,
    normalized_diversity,
    rejection_curve,
)
from ._scorers import (
    interval_coverage_scorer,
    log_likelihood_scorer,
    member_diversity,
    neg_calibration_error_scorer,
    neg_crps_scorer,
    neg_interval_width_scorer,
)

__all__ = [
    "crps",
    "expected_calibration_error",
    "interval_coverage",
    "interval_coverage_scorer",
    "interval_width",
    "log_likelihood_scorer",
    "member_diversity",
    "neg_calibration_error_scorer",
    "neg_crps_scorer",
    "neg_interval_width_scorer",
    "normalized_diversity",
    "rejection_curve",
]
