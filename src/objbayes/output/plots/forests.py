"""Pictures of many estimates at once."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from objbayes.numerics.arrays import Array
from objbayes.output.plots.style import BLUE, GREY, LITERAL, ORANGE, finish, name_rows, shorten

MOST_NAMED = 60
_MOST_AS_SHAPES = 500


def height(rows: int) -> float:
    """Return the height in inches that suits a picture with `rows` rows."""
    return 1.6 + 0.27 * min(rows, MOST_NAMED)


def _bars(ax: Axes, y: Array, values: Array, colour: str, marker: str, label: str | None) -> None:
    low, middle, high = values
    size = 4 if len(y) <= MOST_NAMED else 1
    ax.hlines(y, low, high, color=colour, linewidth=size / 3)
    ax.plot(middle, y, marker, color=colour, markersize=size, label=label)


def _as_pixels(ax: Axes, rows: int) -> None:
    """Keep a picture of very many rows small when it is saved in a vector format."""
    for artist in (*ax.lines, *ax.collections):
        artist.set_rasterized(rows > _MOST_AS_SHAPES)


def intervals(
    ax: Axes, labels: Sequence[str], values: Array, name: str, aim: float | None = None
) -> Axes:
    """Draw rows of (low, middle, high), given with shape (3, rows), and a line at `aim`."""
    if aim is not None:
        ax.axvline(aim, color=GREY, linewidth=1)
    y = np.arange(len(labels))
    _bars(ax, y, values, BLUE, "o", None)
    step = len(y) // MOST_NAMED + 1
    name_rows(ax, y[::step].tolist(), labels[::step])
    ax.set_ylim(len(y) - 0.3, -0.7)
    return finish(ax, name)


def forest(
    ax: Axes,
    labels: Sequence[str],
    observed: Array,
    posterior: Array,
    summaries: Mapping[str, Sequence[float]],
    name: str,
) -> Axes:
    """Draw each unit alone and pooled, as (low, middle, high), above the overall `summaries`."""
    count = len(labels)
    if count > MOST_NAMED:  # too many to name, so their order carries the information
        order = np.argsort(posterior[1])
        observed, posterior, labels = observed[:, order], posterior[:, order], []
    y = np.linspace(0, min(count, MOST_NAMED) - 1, count)
    gap = 0.16 if labels else 0.0
    _bars(ax, y - gap, observed, GREY if labels else "#cccccc", "s", "its own data alone")
    _bars(ax, y + gap, posterior, BLUE, "o", "posterior")
    below = y[-1] + (1.5 + np.arange(len(summaries))) * (1 if labels else 4)
    if summaries:
        _bars(ax, below, np.array(list(summaries.values())).T, ORANGE, "D", None)
        ax.axvline(next(iter(summaries.values()))[1], color=ORANGE, linewidth=0.7, linestyle=":")
    name_rows(ax, [*y[: len(labels)], *below] or [0], [*labels, *summaries] or [""])
    ax.set_ylim(max([y[-1], *below]) + 0.7, -0.7)
    _as_pixels(ax, count)
    return finish(ax, name, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)


def shrinkage(ax: Axes, labels: Sequence[str], observed: Array, pooled: Array, name: str) -> Axes:
    """Join each unit's own estimate to its posterior median."""
    links = [[(x, 1), (y, 0)] for x, y in zip(observed, pooled, strict=True)]
    faint = np.clip(30 / len(links), 0.01, 1)
    ax.add_collection(LineCollection(links, color=GREY, linewidth=0.7, alpha=faint, zorder=1))
    ax.plot(observed, np.ones_like(observed), "s", color=GREY, markersize=4)
    ax.plot(pooled, np.zeros_like(pooled), "o", color=BLUE, markersize=4)
    last, room = -np.inf, 0.03 * (np.nanmax(observed) - np.nanmin(observed))
    for i in np.argsort(observed):  # names are left out where they would overlap
        if observed[i] - last > room:
            last = observed[i]
            style = {"rotation": 90, "ha": "center", "fontsize": "x-small", **LITERAL}
            ax.text(last, 1.05, shorten(labels[i], 14), va="bottom", **style)
    ax.set_yticks([0, 1], ["posterior\nmedian", "its own\nestimate"])
    ax.set_ylim(-0.1, 1.15 + 0.045 * min(max(map(len, labels)), 14))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    _as_pixels(ax, len(labels))
    return finish(ax, name, title="Shrinkage")
