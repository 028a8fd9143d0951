"""Pictures of coverage and of p-values."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from objbayes.numerics.arrays import Array
from objbayes.output.plots.style import GREY, finish, log_axis, pen


def coverage_curves(
    ax: Axes, name: str, curves: Mapping[str, Array], level: float, title: str
) -> Axes:
    """Draw each method's (x, coverage, standard error), with bars of two standard errors."""
    ax.axhline(100 * level, color=GREY, linewidth=1)
    for i, (label, (x, coverage, se)) in enumerate(curves.items()):
        style, few = pen(i), len(x) <= 25
        ax.plot(x, 100 * coverage, marker="o" * few, markersize=3, label=label, **style)
        if se.any():
            ax.errorbar(x, 100 * coverage, 200 * se, fmt="none", color=style["color"], lw=1)
    if x.min() > 0 and len(x) > 2 and np.diff(x).max() > 3 * np.diff(x).min():
        log_axis(ax, x.min(), x.max())
    return finish(ax, name, f"coverage of {100 * level:g}% intervals, %", title)


def calibration(ax: Axes, histograms: Mapping[str, Array], replicates: int, title: str) -> Axes:
    """Draw the error in the coverage of one-sided limits at every level.

    `histograms` are of the cdf at the true value. `replicates` is 0 if nothing was simulated.
    """
    p = np.linspace(0, 1, len(next(iter(histograms.values()))) + 1)
    if replicates:
        noise = 200 * np.sqrt(p * (1 - p) / replicates)
        label = "± 2 simulation errors"
        ax.fill_between(100 * p, -noise, noise, color=GREY, alpha=0.15, linewidth=0, label=label)
    ax.axhline(0, color=GREY, linewidth=1)
    for i, (label, shares) in enumerate(histograms.items()):
        ax.plot(100 * p, 100 * (np.append(0, np.cumsum(shares)) - p), label=label, **pen(i))
    return finish(ax, "stated level of the upper limit, %", "actual minus stated, points", title)


def significance(ax: Axes, name: str, x: Array, curves: Mapping[str, Array], level: float) -> Axes:
    """Draw one-sided p-values. The interval lies between their crossings of the two grey lines."""
    for tail in ((1 - level) / 2, (1 + level) / 2):
        ax.axhline(tail, color=GREY, linewidth=0.8)
    for i, (label, p) in enumerate(curves.items()):
        ax.plot(x, p, label=label, **pen(i))
    ax.set_ylim(0, 1)
    if x[0] > 0 and x[-1] > 100 * x[0]:
        log_axis(ax, x[0], x[-1])
    title = f"Significance function, with lines at the {100 * level:g}% limits"
    return finish(ax, name, "p-value against smaller values", title, loc="center right")
