"""Error against the fraction of rows rejected by uncertainty."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._estimators.unwrapping import unwrap
from ..metrics import rejection_curve
from ._axes import Display, add_legend


class RejectionCurveDisplay(Display):
    """The mean error of the retained rows as the most uncertain rows are rejected.

    The faster the curve decreases, the better the uncertainty ranks the errors.

    Parameters
    ----------
    rejected, error : array-like of shape (n_thresholds,)
        The outputs of :func:`~skinrbdl.metrics.rejection_curve`.
    name : str, default=None
        The legend label.
    error_name : str, default="Mean error"
        The name of the error metric, used in the y-axis label.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_, figure_ : matplotlib Axes and Figure
        The axes and the figure that contain the plot.
    """

    def __init__(
        self,
        rejected: ArrayLike,
        error: ArrayLike,
        *,
        name: str | None = None,
        error_name: str = "Mean error",
    ) -> None:
        self.rejected = np.asarray(rejected)
        self.error = np.asarray(error)
        self.name = name
        self.error_name = error_name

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
        display : RejectionCurveDisplay
            This display.
        """
        ax = self._prepare_axes(ax, "Share of rows rejected", f"{self.error_name} on the rest")
        line_kwargs.setdefault("label", self.name)
        (self.line_,) = ax.plot(self.rejected, self.error, **line_kwargs)
        add_legend(ax)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw a fitted model's error rate or squared error, rejecting by total uncertainty.

        Parameters
        ----------
        estimator : estimator
            A skinrbdl estimator, or a Pipeline or search that wraps one.
        X, y : array-like
            Held-out samples and their targets. Multiple targets are averaged.
        name : str, default=None
            The legend label. If None, the estimator's class name.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **line_kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : RejectionCurveDisplay
            The display, after plotting.
        """
        model = unwrap(estimator)
        y_pred = model.predict(X)
        uncertainty = model.predict_uncertainty(X).total
        if np.shape(y)[:1] != y_pred.shape[:1]:
            raise ValueError(f"X has {len(y_pred)} rows, but y has shape {np.shape(y)}.")
        y_true = np.asarray(y).reshape(y_pred.shape)
        if is_classifier(model.estimator):
            errors = y_true != y_pred
            error_name = "Error rate"
        else:
            errors = (y_true - y_pred) ** 2
            error_name = "Squared error"
        errors = errors.reshape(len(errors), -1).mean(1)
        uncertainty = uncertainty.reshape(len(uncertainty), -1).mean(1)
        name = type(model.estimator).__name__ if name is None else name
        return cls.from_predictions(
            errors, uncertainty, name=name, error_name=error_name, ax=ax, **line_kwargs
        )

    @classmethod
    def from_predictions(
        cls,
        errors: ArrayLike,
        uncertainty: ArrayLike,
        *,
        name: str | None = None,
        error_name: str = "Mean error",
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the curve of any model's errors and uncertainties.

        Parameters
        ----------
        errors, uncertainty : array-like of shape (n_samples,)
            Each row's error and uncertainty.
        name : str, default=None
            The legend label.
        error_name : str, default="Mean error"
            The name of the error metric, used in the y-axis label.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new figure is created.
        **line_kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : RejectionCurveDisplay
            The display, after plotting.
        """
        rejected, error = rejection_curve(errors, uncertainty)
        return cls(rejected, error, name=name, error_name=error_name).plot(ax, **line_kwargs)
