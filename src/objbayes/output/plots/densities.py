"""Pictures of posterior densities."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from objbayes.numerics.arrays import Array, quietly
from objbayes.output.plots.style import BLUE, GREY, finish, log_axis, pen
from objbayes.output.tables import significant


class Curve(Protocol):
    """A distribution, as SciPy spells it."""

    def pdf(self, x: Any) -> Any: ...
    def ppf(self, p: Any) -> Any: ...


def _window(curves: Sequence[Curve], marks: Sequence[float] = ()) -> tuple[Array, str]:
    """Choose points that show the bulk of every curve, on a "linear", "log" or "discrete" axis."""
    p = np.linspace(0.002, 0.998, 250)
    q = np.array([curve.ppf(p) for curve in curves])
    atoms = np.unique(q[np.isfinite(q)])
    if not (atoms % 1).any() and np.abs(atoms).max() < 1e12:  # counts, with a tail cut short
        last = min(atoms[-1], 2 * q[:, -7].max() - atoms[0] + 5)
        return np.arange(atoms[0], last + 1, (last - atoms[0]) // 300 + 1), "discrete"
    if 2 * len(np.unique(q[0])) < len(p) and np.isclose(curves[0].pdf(atoms).sum(), 1, atol=0.1):
        return atoms, "discrete"
    bulk = np.append(q[:, 6:-6], marks)
    low, high = np.quantile(bulk[np.isfinite(bulk)], [0, 1])
    logarithmic = bool(low > 0 and atoms[0] > 0 and high > 15 * np.median(q) and high > 30 * low)
    to, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    low, high, first, last = to([low, high, atoms[0], atoms[-1]])
    if logarithmic:  # a tail may run over hundreds of decades, which would hide the rest
        centre = np.log(np.median(atoms))
        low, high = max(low, centre - 10), min(high, centre + 10)
    margin = 0.3 * (high - low)
    grid = back(
        np.linspace(max(min(first, low), low - margin), min(max(last, high), high + margin), 300)
    )
    return np.union1d(grid, atoms[(atoms > grid[0]) & (atoms < grid[-1])]), (
        "log" if logarithmic else "linear"
    )


def _frame(ax: Axes, x: Array, axis: str, heights: Sequence[Array]) -> str:
    """Scale the axes so that a pole does not flatten the rest, and name the vertical one."""
    if axis == "log":
        log_axis(ax, x[0], x[-1])
    along = np.log(x) if axis == "log" else x
    inner = np.abs(2 * along - along[0] - along[-1]) <= 0.96 * np.ptp(along)
    both = np.nan_to_num(heights, posinf=0.0)
    cap = np.inf if axis == "discrete" else 1.5 * both[:, inner].max()
    ax.set_ylim(0, 1.4 * min(both.max(), cap))
    return {"log": "density of the logarithm", "discrete": "probability"}.get(axis, "density")


@quietly
def posterior(
    ax: Axes,
    name: str,
    curve: Curve,
    interval: tuple[float, float],
    level: float,
    rule: str,
    log_prior: Callable[[Array], Array] | None = None,
) -> Axes:
    """Draw a density with `interval` shaded, and the shape of its prior behind it."""
    x, axis = _window([curve], interval)
    if axis != "discrete":
        x = np.union1d(x, np.clip(interval, x[0], x[-1]))
    stretch = x if axis == "log" else 1.0
    height, inside = curve.pdf(x) * stretch, (x >= interval[0]) & (x <= interval[1])
    ends = [f"{end:g}" for end in interval] if axis == "discrete" else significant(interval, 4)
    label = f"{100 * level:g}% interval ({', '.join(ends)})"
    if axis == "discrete":
        width = (0.8 if len(x) < 60 else 1) * np.diff(x).min(initial=max(np.ptp(x), 1))
        ax.bar(x[inside], height[inside], width, color=BLUE, label=label)
        ax.bar(x[~inside], height[~inside], width, color=BLUE, alpha=0.3)
    else:
        ax.plot(x, height, color=BLUE, label="posterior")
        ax.fill_between(x, height, where=inside, color=BLUE, alpha=0.2, linewidth=0, label=label)
    vertical = _frame(ax, x, axis, [height])
    if log_prior is not None and axis != "discrete":
        shape = log_prior(x) + np.log(stretch)
        shape = 0.15 * ax.get_ylim()[1] * np.exp(shape - np.interp(curve.ppf(0.5), x, shape))
        if np.isfinite(shape).any():
            ax.plot(x, shape, "--", color=GREY, linewidth=1, label="prior, rescaled")
    return finish(ax, name, vertical, f"{rule} prior", loc="best")


@quietly
def overlay(ax: Axes, name: str, curves: Mapping[str, Curve]) -> Axes:
    """Draw the posteriors of one quantity under several priors."""
    x, axis = _window(list(curves.values()))
    heights = [curve.pdf(x) * (x if axis == "log" else 1.0) for curve in curves.values()]
    for i, (label, height) in enumerate(zip(curves, heights, strict=True)):
        ax.plot(x, height, marker="o" * (axis == "discrete"), label=label, **pen(i))
    return finish(ax, name, _frame(ax, x, axis, heights), "Posterior under each prior")


def regions(ax: Axes, names: Sequence[str], outlines: Mapping[float, Array], rule: str) -> Axes:
    """Shade the region of each probability. Rows of NaN separate its closed curves."""
    for i, (level, outline) in enumerate(sorted(outlines.items(), reverse=True)):
        loops = np.split(outline, np.flatnonzero(np.isnan(outline[:, 0])))
        loops = [loop[np.isfinite(loop).all(1)] for loop in loops]
        path = Path.make_compound_path(*(Path(loop) for loop in loops if len(loop)))
        fill = to_rgba(BLUE, 0.15 + 0.3 * i / len(outlines))
        ax.add_patch(PathPatch(path, fc=fill, ec=BLUE, lw=0.8, label=f"{100 * level:g}%"))
    ax.autoscale_view()
    return finish(ax, names[0], names[1], f"Highest-density regions, {rule} prior")
