"""What all the pictures share. Nothing here changes Matplotlib's global settings."""

from collections.abc import Sequence
from threading import RLock
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from objbayes.errors import ModelError
from objbayes.output.tables import printable

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES = ("-", "--", "-.", ":")
BLUE, ORANGE = COLOURS[:2]
GREY = "#666666"
# Users' names are shown as they are, and never read as mathematics or run by LaTeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# Held while using what Matplotlib shares between threads: pyplot, settings and the formula parser.
SHARED_STATE = RLock()


def pen(index: int) -> dict[str, Any]:
    """Return the colour and dashes of one of several lines."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def _figure(width: float, height: float) -> Figure:
    with SHARED_STATE:
        import matplotlib.pyplot as plt

        return plt.figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None, height: float = 3.8) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure."""
    if ax is None:
        return _figure(6.4, height).add_subplot()
    if not isinstance(ax, Axes):
        raise ModelError(f"ax is {ax!r:.60}. Give one Matplotlib Axes, or leave it out.")
    return ax


def panels(ax: Any, count: int) -> list[Axes]:
    """Return `count` axes: those given, or the panels of a new pyplot figure."""
    if ax is not None:
        if len(given := np.ravel(ax)) != count:
            raise ModelError(f"There are {count} quantities and {len(given)} axes. Give one each.")
        return [axes(one) for one in given]
    if count == 1:
        return [axes(None)]
    columns = 2 if count in (2, 4) else 3
    rows = -(-count // columns)
    figure = _figure(4.6 * columns, 3.3 * rows)
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def shorten(label: str, most: int = 48) -> str:
    """Fit a user's label on one line."""
    label = printable(label)
    return label if len(label) <= most else label[: most - 1] + "…"


def log_axis(ax: Axes, low: float, high: float) -> None:
    """Make the horizontal axis logarithmic, with plain numbers on it."""
    ax.set_xscale("log")
    if high < 1e6 * low and low > 1e-4 and high < 1e6:
        fine = (1, 2, 5) if high > 8 * low else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8)
        steps = (1,) if high > (300 if high < 1e4 else 30) * low else fine
        ax.xaxis.set_major_locator(LogLocator(subs=steps))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())


def name_rows(ax: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    """Label the rows of a picture, the first at the top."""
    ax.set_yticks(places, [shorten(label, 32) for label in labels], **LITERAL)
    ax.set_ylim(max(places) + 0.7, min(places) - 0.7)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def finish(ax: Axes, x: str, y: str = "", title: str = "", **legend: Any) -> Axes:
    """Label the axes, and add a legend of whatever has a label."""
    ax.set_xlabel(shorten(x, 70), **LITERAL)
    ax.set_ylabel(shorten(y), **LITERAL)
    if title:
        ax.set_title(shorten(title, 70), loc="left", fontsize="medium", **LITERAL)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(frameon=False, fontsize="small", **legend).get_texts():
            text.set(**LITERAL)
    return ax
