"""Observed against nominal coverage of prediction intervals."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._estimators.unwrapping import unwrap
from ..metrics import interval_coverage
from ._axes import Display, add_legend


class IntervalCalibrationDisplay(Display):
    """The observed coverage of central prediction intervals against their nominal coverage.

    A curve below the diagonal indicates overconfidence.

    Parameters
    ----------
    nominal, observed : array-like of shape (n_levels,)
        The nominal and the observed coverage at each level.
    name : str, default=None
        The legend label.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_, figure_ : matplotlib Axes and Figure
        The axes and the figure that contain the plot.
    """

    def __init__(self, nominal: ArrayLike, observed: ArrayLike, *, name: str | None = None) -> None:
        self.nominal = np.asarray(nominal)
        self.observed = np.asarray(observed)
        self.name = name

    def plot(self, ax: Axes | None = None, **line_kwargs: Any) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **line_kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : IntervalCalibrationDisplay
            This display.
        """
        ax = self._prepare_axes(ax, "Nominal coverage", "Observed coverage")
        ax.plot([0, 1], [0, 1], "k:", linewidth=1)
        style: dict[str, Any] = {"marker": "o", "markersize": 4, "label": self.name}
        (self.line_,) = ax.plot(self.nominal, self.observed, **style | line_kwargs)
        add_legend(ax)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        coverages: ArrayLike = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99),
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw a fitted regressor's calibration curve.

        An interval with a bound on a discretization step or on a bound of the target's range has
        more probability mass than requested. The plotted nominal coverage is therefore the
        interval's mean predictive probability.

        Parameters
        ----------
        estimator : estimator
            A skinrbdl regressor, or a Pipeline or search that wraps one.
        X, y : array-like
            Held-out samples and their targets.
        coverages : array-like of shape (n_levels,), default=0.1 to 0.99
            The nominal coverages.
        name : str, default=None
            The legend label. If None, the estimator's class name.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **line_kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : IntervalCalibrationDisplay
            The display, after plotting.
        """
        model = unwrap(estimator)
        intervals = np.stack(
            [model.predict_interval(X, level) for level in np.ravel(coverages)], -2
        )
        half_step = np.asarray(model.estimator.target_step_) / 2
        nominal = []
        for bounds in np.moveaxis(intervals, -2, 0):
            upper_cdf = model.predict_cdf(X, bounds[..., 1])
            # Evaluate below the lower bound, so that the interval includes a point mass on it.
            lower_cdf = model.predict_cdf(X, np.nextafter(bounds[..., 0] - half_step, -np.inf))
            nominal.append(np.mean(upper_cdf - lower_cdf))
        name = type(model.estimator).__name__ if name is None else name
        return cls.from_predictions(y, intervals, nominal, name=name, ax=ax, **line_kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_intervals: ArrayLike,
        coverages: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the calibration curve of any model's intervals.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true targets.
        y_intervals : array-like of shape (n_samples, [n_targets,] n_levels, 2)
            The lower and upper bounds of the interval at each level.
        coverages : array-like of shape (n_levels,)
            The nominal coverages.
        name : str, default=None
            The legend label.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **line_kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : IntervalCalibrationDisplay
            The display, after plotting.
        """
        intervals = np.asarray(y_intervals)
        nominal = np.ravel(coverages)
        if intervals.ndim < 3 or intervals.shape[-2] != len(nominal):
            raise ValueError(
                f"y_intervals must have shape (n_samples, {len(nominal)}, 2); got shape "
                f"{intervals.shape}."
            )
        observed = [interval_coverage(y_true, bounds) for bounds in np.moveaxis(intervals, -2, 0)]
        return cls(nominal, observed, name=name).plot(ax, **line_kwargs)
