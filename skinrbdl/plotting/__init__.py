"""Displays that visualize predictive uncertainty. They require the ``plot`` extra, matplotlib."""

from ._band import PredictiveBandDisplay
from ._calibration import IntervalCalibrationDisplay
from ._map import UncertaintyMapDisplay
from ._rejection import RejectionCurveDisplay

__all__ = [
    "IntervalCalibrationDisplay",
    "PredictiveBandDisplay",
    "RejectionCurveDisplay",
    "UncertaintyMapDisplay",
]
