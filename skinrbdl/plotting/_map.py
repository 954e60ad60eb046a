"""Uncertainty over two features."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._estimators.unwrapping import unwrap
from .._preprocessing.table import Table
from ._axes import PLAIN_TEXT, Display
from ._grid import FeatureAxis, build_grid_rows


class UncertaintyMapDisplay(Display):
    """A heatmap of uncertainty over two features.

    Parameters
    ----------
    x0, x1 : array-like of shape (n_x0,) and (n_x1,)
        The grid coordinates along each feature.
    uncertainty : array-like of shape (n_x1, n_x0)
        The uncertainty at each grid point.
    xlabel, ylabel, name : str
        The labels of the axes and of the colorbar.

    Attributes
    ----------
    surface_ : matplotlib QuadMesh
        The heatmap.
    ax_, figure_ : matplotlib Axes and Figure
        The axes and the figure that contain the plot.
    """

    def __init__(
        self,
        x0: ArrayLike,
        x1: ArrayLike,
        uncertainty: ArrayLike,
        *,
        xlabel: str = "x0",
        ylabel: str = "x1",
        name: str = "Uncertainty",
    ) -> None:
        self.x0 = np.ravel(x0)
        self.x1 = np.ravel(x1)
        self.uncertainty = np.asarray(uncertainty)
        if self.uncertainty.shape != (len(self.x1), len(self.x0)):
            raise ValueError(
                f"uncertainty must have shape {len(self.x1), len(self.x0)}; got shape "
                f"{self.uncertainty.shape}."
            )
        self.xlabel = xlabel
        self.ylabel = ylabel
        self.name = name

    def plot(self, ax: Axes | None = None, *, colorbar: bool = True, **mesh_kwargs: Any) -> Self:
        """Draw the heatmap.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        colorbar : bool, default=True
            Whether to add a colorbar.
        **mesh_kwargs : dict
            Passed to matplotlib's ``pcolormesh``.

        Returns
        -------
        display : UncertaintyMapDisplay
            This display.
        """
        ax = self._prepare_axes(ax, self.xlabel, self.ylabel)
        style: dict[str, Any] = {"cmap": "Oranges", "shading": "gouraud"}
        self.surface_ = ax.pcolormesh(self.x0, self.x1, self.uncertainty, **style | mesh_kwargs)
        if colorbar:
            ax.figure.colorbar(self.surface_, ax=ax).set_label(self.name, **PLAIN_TEXT)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        features: tuple[int | str, int | str] = (0, 1),
        kind: str = "epistemic",
        target: int = 0,
        margin: float = 0.25,
        grid_resolution: int = 80,
        ax: Axes | None = None,
        **plot_kwargs: Any,
    ) -> Self:
        """Draw a classifier's entropy or a regressor's std over two features.

        The other features are fixed at their values in the most central row of ``X``.

        Parameters
        ----------
        estimator : estimator
            A skinrbdl estimator, or a Pipeline or search that wraps one.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The samples that define the features' ranges.
        features : tuple of two int or str, default=(0, 1)
            Numeric columns, by index or name.
        kind : {"epistemic", "aleatoric", "total"}, default="epistemic"
            The component of ``predict_uncertainty`` to draw.
        target : int, default=0
            The index of the target to draw, for a multi-output regressor.
        margin : float, default=0.25
            The extension of the grid beyond each bound of the range, as a fraction of the range.
        grid_resolution : int, default=80
            The number of grid points along each feature.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **plot_kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : UncertaintyMapDisplay
            The display, after plotting.
        """
        if kind not in ("epistemic", "aleatoric", "total"):
            raise ValueError(f"kind must be 'epistemic', 'aleatoric' or 'total'; got {kind!r}.")
        model = unwrap(estimator)
        table = Table.from_input(X, allow_nd=False)
        if len({table.find_column(feature) for feature in features}) != 2:
            raise ValueError(f"features must name two different columns; got {features!r}.")
        x0_feature, x1_feature = features
        x0_axis = FeatureAxis.from_table(table, x0_feature, grid_resolution, margin)
        x1_axis = FeatureAxis.from_table(table, x1_feature, grid_resolution, margin)
        x0, x1 = np.meshgrid(x0_axis.grid, x1_axis.grid)
        grid_columns = {x0_axis.column_index: x0.ravel(), x1_axis.column_index: x1.ravel()}
        uncertainty = model.predict_uncertainty(build_grid_rows(table, grid_columns))[kind]
        if is_classifier(model.estimator):
            quantity_name = "entropy (nats)"
        else:
            quantity_name = "std"
            uncertainty = uncertainty.reshape(x0.size, -1)[:, target] ** 0.5
        display = cls(
            x0_axis.grid,
            x1_axis.grid,
            uncertainty.reshape(x0.shape),
            xlabel=x0_axis.name,
            ylabel=x1_axis.name,
            name=f"{kind.capitalize()} {quantity_name}",
        )
        return display.plot(ax, **plot_kwargs)

    @classmethod
    def from_predictions(
        cls,
        x0: ArrayLike,
        x1: ArrayLike,
        uncertainty: ArrayLike,
        *,
        ax: Axes | None = None,
        **plot_kwargs: Any,
    ) -> Self:
        """Draw any model's uncertainty on a grid.

        Parameters
        ----------
        x0, x1 : array-like of shape (n_x0,) and (n_x1,)
            The grid coordinates along each feature.
        uncertainty : array-like of shape (n_x1, n_x0)
            The uncertainty at each grid point.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **plot_kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : UncertaintyMapDisplay
            The display, after plotting.
        """
        return cls(x0, x1, uncertainty).plot(ax, **plot_kwargs)
