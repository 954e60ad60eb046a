"""The predictive distribution along one feature."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length, column_or_1d

from .._estimators.unwrapping import unwrap
from .._preprocessing.table import Table
from ._axes import Display, add_legend
from ._grid import FeatureAxis, build_grid_rows

# The probability mass of a Gaussian within its mean ± 2 std.
_COVERAGE = 0.9545


class PredictiveBandDisplay(Display):
    """The mean and a 95% interval along a feature, separating noise from epistemic uncertainty.

    The outer band is the interval. The inner band is its aleatoric component: the interval
    shrunk toward the mean by the ratio of the aleatoric std to the total std.

    Parameters
    ----------
    x, mean : array-like of shape (n_points,)
        The feature values, and the predictive mean at each.
    aleatoric, epistemic : array-like of shape (n_points,)
        The variances, as returned by ``predict_uncertainty``.
    interval : array-like of shape (n_points, 2), default=None
        The bounds, as returned by ``predict_interval``. By default, the mean ± 2 std.
    data : tuple of two arrays, default=None
        Observed values of the feature and the target, drawn as a scatter plot.
    xlabel, ylabel : str, default="x" and "y"
        The axis labels.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The mean.
    noise_band_, total_band_ : matplotlib PolyCollection
        The inner and the outer band.
    ax_, figure_ : matplotlib Axes and Figure
        The axes and the figure that contain the plot.
    """

    def __init__(
        self,
        x: ArrayLike,
        mean: ArrayLike,
        aleatoric: ArrayLike,
        epistemic: ArrayLike,
        *,
        interval: ArrayLike | None = None,
        data: tuple[ArrayLike, ArrayLike] | None = None,
        xlabel: str = "x",
        ylabel: str = "y",
    ) -> None:
        check_consistent_length(x, mean, aleatoric, epistemic, interval)
        order = np.argsort(column_or_1d(x))
        self.x = column_or_1d(x)[order]
        self.mean = column_or_1d(mean)[order]
        self.aleatoric = column_or_1d(aleatoric)[order]
        self.epistemic = column_or_1d(epistemic)[order]
        std = (self.aleatoric + self.epistemic) ** 0.5
        if interval is None:
            self.interval = np.c_[self.mean - 2 * std, self.mean + 2 * std]
        else:
            self.interval = np.asarray(interval, dtype=np.float64)[order]
        self.data = data
        self.xlabel = xlabel
        self.ylabel = ylabel

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the bands.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.

        Returns
        -------
        display : PredictiveBandDisplay
            This display.
        """
        ax = self._prepare_axes(ax, self.xlabel, self.ylabel)
        (self.line_,) = ax.plot(self.x, self.mean, color="#08306b", label="Mean")
        total_variance = self.aleatoric + self.epistemic
        aleatoric_fraction = np.divide(
            self.aleatoric, total_variance, out=np.ones(len(self.x)), where=total_variance > 0
        )
        noise_bounds = self.mean + aleatoric_fraction**0.5 * (self.interval.T - self.mean)
        self.total_band_ = ax.fill_between(
            self.x, *self.interval.T, color="#fdd0a2", linewidth=0, label="95% interval"
        )
        self.noise_band_ = ax.fill_between(
            self.x, *noise_bounds, color="#6baed6", linewidth=0, label="Noise alone"
        )
        if self.data is not None:
            ax.scatter(*self.data, s=5, color="0.15", linewidths=0, label="Data")
        add_legend(ax)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        feature: int | str = 0,
        target: int = 0,
        margin: float = 0.25,
        grid_resolution: int = 300,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted regressor's predictive distribution along one feature.

        The other features are fixed at their values in the most central row of ``X``.

        Parameters
        ----------
        estimator : estimator
            A skinrbdl regressor, or a Pipeline or search that wraps one.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The samples that define the feature's range.
        y : array-like, default=None
            The targets of ``X``, drawn as a scatter plot.
        feature : int or str, default=0
            A numeric column, by index or name.
        target : int, default=0
            The index of the target to draw, for a multi-output regressor.
        margin : float, default=0.25
            The extension of the grid beyond each bound of the range, as a fraction of the range.
        grid_resolution : int, default=300
            The number of grid points.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.

        Returns
        -------
        display : PredictiveBandDisplay
            The display, after plotting.
        """
        model = unwrap(estimator)
        table = Table.from_input(X, allow_nd=False)
        if is_classifier(model.estimator):
            raise TypeError(
                f"estimator must be a regressor; got {type(model.estimator).__name__}. For a "
                "classifier, use UncertaintyMapDisplay."
            )
        axis = FeatureAxis.from_table(table, feature, grid_resolution, margin)
        X_grid = build_grid_rows(table, {axis.column_index: axis.grid})
        uncertainty = model.predict_uncertainty(X_grid)

        def select_target(values: Any) -> np.ndarray:
            return np.asarray(values, dtype=np.float64).reshape(len(values), -1)[:, target]

        intervals = model.predict_interval(X_grid, _COVERAGE).reshape(len(axis.grid), -1, 2)
        target_name = getattr(y, "name", None)
        return cls.from_predictions(
            axis.grid,
            select_target(model.predict(X_grid)),
            select_target(uncertainty.aleatoric),
            select_target(uncertainty.epistemic),
            interval=intervals[:, target],
            data=None if y is None else (axis.values, select_target(y)),
            xlabel=axis.name,
            ylabel=target_name if isinstance(target_name, str) else "y",
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        mean: ArrayLike,
        aleatoric: ArrayLike,
        epistemic: ArrayLike,
        *,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Draw any model's mean and variances.

        Parameters
        ----------
        x, mean, aleatoric, epistemic : array-like of shape (n_points,)
            The feature values, and the predictive mean and the two variances at each.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **options : dict
            ``interval``, ``data``, ``xlabel`` and ``ylabel``, passed to the constructor.

        Returns
        -------
        display : PredictiveBandDisplay
            The display, after plotting.
        """
        return cls(x, mean, aleatoric, epistemic, **options).plot(ax)
