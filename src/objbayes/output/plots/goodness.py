"""Pictures of a fit against the data."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from objbayes.numerics.arrays import Array
from objbayes.output.plots.style import BLUE, finish, log_axis

_PERCENTAGES = np.array([0.1, 1, 5, 10, 25, 50, 75, 90, 99, 99.9])
_MOST_POINTS = 2000


@dataclass(frozen=True)
class Band:
    """The fitted quantiles at probabilities `p`, with an interval for each."""

    p: Array
    low: Array
    middle: Array
    high: Array
    label: str


def plotting_positions(low: Array, high: Array, weights: Array) -> tuple[Array, Array]:
    """Return values and their empirical probabilities, for data that lie in (low, high].

    This is Turnbull's estimate, which is Kaplan and Meier's under right censoring. An exact value,
    with low == high, is placed halfway up its jump.
    """
    exact = low == high
    atoms = np.unique(high)
    last = np.searchsorted(atoms, high) + 1
    first = np.where(exact, last - 1, np.searchsorted(atoms, low, side="right"))
    size, shares = len(atoms), weights / weights.sum()
    mass = np.full(size, 1 / size)
    for _ in range(max(2 * 10**7 // len(low), 20) if len(low) > 10**4 else 2000):
        total = np.append(0, np.cumsum(mass))
        ratio = shares / (total[last] - total[first])
        gain = np.cumsum(np.bincount(first, ratio, size + 1) - np.bincount(last, ratio, size + 1))
        mass, before = mass * gain[:-1], mass
        if np.abs(mass - before).max() < 1e-7 / size:
            break
    seen = np.isin(atoms, high[exact])
    p = np.cumsum(mass) - np.where(seen, mass / 2, 0)
    shown = np.isfinite(atoms) & (seen | (mass > 0.01 * shares.min())) & (p < 1 - 1e-9)
    return atoms[shown], p[shown]


def _points(ax: Axes, x: Array, y: Array) -> None:
    """Draw the data. Of very many, the middle ones are thinned and both tails are kept."""
    keep = np.ones(len(x), bool)
    keep[200:-200] = False
    keep[:: len(x) // _MOST_POINTS + 1] = True
    ax.plot(x[keep], y[keep], "o", color="black", markersize=3, label="data")


def probability(ax: Axes, band: Band, data: tuple[Array, Array], name: str, axis: str) -> Axes:
    """Draw a probability plot, on paper that makes the fitted distribution a straight line.

    `axis` is "linear" or "log"; or "discrete", which has normal paper.
    """
    paper = np.log(band.middle) if axis == "log" else band.middle
    paper = ndtri(band.p) if axis == "discrete" else paper

    def height(p: Array) -> Array:
        return np.asarray(np.interp(ndtri(p), ndtri(band.p), paper))

    ax.fill_betweenx(paper, band.low, band.high, color=BLUE, alpha=0.2, lw=0, label=band.label)
    ax.plot(band.middle, paper, color=BLUE, label="fit")
    _points(ax, data[0], height(data[1]))
    ticks: list[float] = []
    for p in _PERCENTAGES[(100 * band.p[0] <= _PERCENTAGES) & (100 * band.p[-1] >= _PERCENTAGES)]:
        if not ticks or np.ptp(height(np.array([p, ticks[-1]]) / 100)) > 0.05 * np.ptp(paper):
            ticks.append(p)
    ax.set_yticks(height(np.array(ticks) / 100), [f"{p:g}" for p in ticks])
    if axis == "log":
        log_axis(ax, band.low.min(), band.high.max())
    ax.grid(alpha=0.25)
    return finish(ax, name, "per cent below", "Probability plot", loc="upper left")


def return_levels(ax: Axes, band: Band, data: tuple[Array, Array], name: str) -> Axes:
    """Draw the level that is exceeded once in each period, on average."""
    periods = 1 / (1 - band.p)
    ax.fill_between(periods, band.low, band.high, color=BLUE, alpha=0.2, lw=0, label=band.label)
    ax.plot(periods, band.middle, color=BLUE, label="fit")
    _points(ax, 1 / (1 - data[1]), data[0])
    log_axis(ax, 1, periods[-1])
    ax.grid(alpha=0.25)
    return finish(ax, "return period", name, "Return levels", loc="upper left")
