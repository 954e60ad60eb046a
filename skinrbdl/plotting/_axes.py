"""Axis labels and legends that render user-supplied text literally."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Text properties that disable mathtext and TeX, so that "$" does not start a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display:
    """Base class that sets a display's ``ax_`` and ``figure_``."""

    def _prepare_axes(self, ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
        """Label and return ``ax``, or the axes of a new figure if ``ax`` is None."""
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self.ax_.set_xlabel(xlabel, **PLAIN_TEXT)
        self.ax_.set_ylabel(ylabel, **PLAIN_TEXT)
        return self.ax_


def add_legend(ax: Axes) -> None:
    """Add a legend of every labeled artist, including labels that start with an underscore."""
    artists = [
        artist
        for artist in (*ax.lines, *ax.collections)
        if not str(artist.get_label()).startswith(("_child", "_nolegend_"))
    ]
    if not artists:
        return
    # matplotlib omits labels with a leading underscore, so pass placeholders and replace them.
    legend = ax.legend(artists, ["-"] * len(artists))
    for text, artist in zip(legend.get_texts(), artists, strict=True):
        text.set(text=artist.get_label(), **PLAIN_TEXT)
