"""Turning a costly function of several variables into a sum of small tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, quietly, scatter
from objbayes.numerics.symbolic import Expr, Operation, Program, constant, variable, variables
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import asinh, exp, expm1, maximum, minimum
from objbayes.numerics.tables import Table, tabulated

# Maps points (d, N) to values (..., N), with NaN where it cannot be computed accurately.
Costly = Callable[[Array], Array]

NO_INTERACTION = 2e-5
_LATTICE_ERROR = 1e-4
_TILE_ERROR = 1e-5
_RIDGES = (1.0, -1.0, 2.0, -2.0, 0.5, -0.5)
_STAGES = (np.arange(1, 13) / 4, np.arange(13, 19) / 4, np.arange(5.0, 23.0))  # in asinh(x)


@dataclass(frozen=True, eq=False)
class Inexact(Operation):
    """The identity, marking an expression that has a measured `error`."""

    error: float = 0.0


def marked_error(expression: Expr) -> float:
    """Add up the errors that are marked in `expression`."""
    return sum(node.op.error for node in ordered([expression]) if isinstance(node.op, Inexact))


@dataclass(frozen=True, eq=False)
class Continued(Operation):
    """Its first argument: a function of the second, extrapolated beyond `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf


def continuations(expression: Expr) -> list[tuple[Expr, float, float]]:
    """Return the argument of each table in `expression`, and the range in which it is computed."""
    nodes = ordered([expression])
    return [(n.args[1], n.op.low, n.op.high) for n in nodes if isinstance(n.op, Continued)]


def trial_points(anchor: Array) -> Array:
    """Return points (d, N) near to and far from `anchor`, at which to test an identity."""
    radius = np.repeat([1.2, 3.0, 9.0], [5, 4, 3])
    return np.asarray(anchor[:, None] + scatter(len(anchor), len(radius)) * radius)


def interaction(
    function: Costly, anchor: Array, first: Sequence[int], second: Sequence[int]
) -> Array:
    """Measure how far `function` is from being additive in two sets of coordinates.

    The result is the largest mixed difference, for each output, or inf if none can be computed.
    """
    trial = trial_points(anchor)
    points = np.tile(anchor[:, None, None], (1, 3, trial.shape[1]))
    points[first, 0], points[second, 1] = trial[first], trial[second]
    points[[*first, *second], 2] = trial[[*first, *second]]
    values = function(np.column_stack([anchor, points.reshape(len(anchor), -1)]))
    moved = (values[..., 1:] - values[..., :1]).reshape(*values.shape[:-1], 3, -1)
    mixed = np.abs(moved[..., 2, :] - moved[..., 0, :] - moved[..., 1, :])
    mixed[..., 5:] /= 30  # far points are noisier
    return np.where(np.isfinite(mixed).sum(-1) >= 2, np.fmax.reduce(mixed, axis=-1), np.inf)


def section(function: Costly, anchor: Array, block: Sequence[int]) -> Costly:
    """Restrict `function` to the coordinates `block`, holding the others at `anchor`."""

    def restricted(x: Array) -> Array:
        points = np.repeat(anchor[:, None], x.shape[1], axis=1)
        points[list(block)] = x
        return function(points)

    return restricted


def additive(function: Costly, anchor: Array, x: Sequence[Expr], cheap: bool = False) -> Expr:
    """Return `function(x)`, up to a constant, as a sum over the blocks of `x` that interact.

    `cheap` allows a few thousand evaluations at once, which replace many lazy tiles by a lattice.
    """
    terms = (term(function, anchor, block, x, cheap) for block in tied_blocks(function, anchor))
    return sum(terms, constant(0))


def tied_blocks(function: Costly, anchor: Array) -> list[list[int]]:
    """Split the coordinates into the smallest blocks over which `function` is a sum."""
    blocks = [{i} for i in range(len(anchor))]
    for i, j in combinations(range(len(anchor)), 2):
        one, other = (next(block for block in blocks if k in block) for k in (i, j))
        if one is not other and interaction(function, anchor, [i], [j]) > NO_INTERACTION:
            one |= other
            blocks.remove(other)
    return [sorted(block) for block in blocks]


def term(
    function: Costly, anchor: Array, block: Sequence[int], x: Sequence[Expr], cheap: bool = False
) -> Expr:
    """Tabulate `function` along the coordinates `block` of `x`, through `anchor`."""
    restricted, used = section(function, anchor, block), [x[i] for i in block]
    if len(block) == 1:
        return _whole_line(restricted, float(anchor[block[0]]), used[0])
    if len(block) == 2 and (along := ridge(restricted, anchor[list(block)], used)):
        return along
    if len(block) == 2 and cheap:
        values = restricted(grids.points(2).reshape(2, -1)).reshape(grids.points(2)[0].shape)
        return interpolated(restricted, values, used, _LATTICE_ERROR)
    return tabulated(restricted, used)


@quietly
def ridge(function: Costly, anchor: Array, x: Sequence[Expr]) -> Expr | None:
    """Recognise a straight line in y plus a function of x - k y, or of x exp(-k y).

    A scale that the two share gives this form, and with it one table that serves in any units.
    """
    trial = trial_points(anchor)[:, :8]
    forms = [(0, False), (0, True), (1, True)]  # which variable is x, and whether it is multiplied
    options = [(i, scaled, k) for i, scaled in forms for k in _RIDGES]
    moved = np.repeat(trial[:, None], len(options), axis=1)
    for n, (i, scaled, k) in enumerate(options):
        moved[i, n] = trial[i] * np.exp(k) if scaled else trial[i] + k
        moved[1 - i, n] += 1
    values = function(np.hstack([trial, moved.reshape(2, -1)])).reshape(-1, trial.shape[1])
    for (i, scaled, k), change in zip(options, values[1:] - values[0], strict=True):
        if len(rises := change[np.isfinite(change)]) > 4 and np.ptp(rises) < 1e-7:
            slope = float(grids.snapped(np.median(rises), 1e-7))
            shift = k * (x[1 - i] - anchor[1 - i])
            across = x[i] * exp(-shift) if scaled else x[i] - shift
            return slope * x[1 - i] + _whole_line(section(function, anchor, [i]), anchor[i], across)
    return None


def interpolated(function: Costly, values: Array, x: Sequence[Expr], tolerance: float) -> Expr:
    """Return a spline through the lattice `values`, or else finer tiles, with its error marked."""
    spline, error = from_lattice(function, values, x)
    if error < tolerance:
        return _marked(spline, error)
    return _marked(tabulated(function, list(x)), _TILE_ERROR)


def _marked(expression: Expr, error: float) -> Expr:
    return Inexact("seamless", lambda x: x, (lambda r, x: 1,), error=error)(expression)


@quietly
def from_lattice(function: Costly, values: Array, x: Sequence[Expr]) -> tuple[Expr, float]:
    """Interpolate the lattice `values` of `function`, and measure the error between the nodes.

    The error is infinite if the function does not go on nearly straight beyond the lattice.
    """
    d = len(x)
    spline = grids.interpolant(values, grids.nodes(d))
    if spline is None:
        return constant(np.nan), np.inf
    inputs = variables("x", d)
    copy = Program([spline(*inputs)], inputs)
    points = np.hstack([5 * scatter(d, 40), 30 * np.eye(d) + 0.3, 0.3 - 30 * np.eye(d)])
    miss = np.abs(copy(*points)[0] - function(points))
    if np.isnan(miss[:40]).mean() > 0.7 or (miss[40:] > 0.5).any():
        return spline(*x), np.inf
    return spline(*x), float(np.nanmax(miss[:40]))


@quietly
def _whole_line(function: Costly, anchor: float, x: Expr) -> Expr:
    """Tabulate a function of one variable where it can be computed, and continue its tails."""
    origin = round(4 * np.arcsinh(anchor)) / 4
    sides = [_outward(function, origin, direction) for direction in (-1, 1)]
    a, values = (np.concatenate([left[::-1], right]) for left, right in zip(*sides, strict=True))
    if len(a) < 6:
        raise AccuracyError("the information can be computed over too short a range")
    at, near = np.sinh(a), np.argsort(np.abs(a - origin))[:12]
    slope, intercept = np.polyfit(at[near], values[near], 1)
    slope = min(round(slope * 12) / 12, slope, key=lambda s: abs(s - slope) > 1e-7)
    trusted = (np.abs(at) < 6) | ((a > a[0] + 0.4) & (a < a[-1] - 0.4))  # the last are noisiest
    misfit = np.abs(values - intercept - slope * at)
    if (
        misfit[near].max() < 1e-7 * (1 + abs(anchor))
        and (misfit < 2e-5 * (1 + 1e-3 * abs(at)))[trusted].all()
    ):
        return float(slope) * x
    table = Table(function, 1)
    kept = _tabulable(table, a, origin)
    a, at, values = a[kept], at[kept], values[kept]
    inside = minimum(maximum(x, at[0] + 1e-9 * abs(at[0])), constant(at[-1] - 1e-9 * abs(at[-1])))
    result = table(inside)
    for side in (-1, 1):
        picked = [len(a) - 1]
        for _ in range(2):  # the last probe, and two more at least a quarter apart
            outward = side * a[::side]
            picked.insert(0, max(np.searchsorted(outward, outward[picked[0]] - 0.24) - 1, 0))
        result = result + _tail(function, a[::side][picked], values[::side][picked], side, x)
    mark = Continued(
        "seamless", lambda value, x: value, (lambda *_: 1,), smooth=True, low=at[0], high=at[-1]
    )
    return mark(result, x)


def _tabulable(table: Table, a: Array, origin: float) -> Array:
    """Drop the outer probes if the function fails here and there between them."""
    x, kept = variable("x"), np.ones(len(a), dtype=bool)
    for side, end in ((-1, a[0]), (1, a[-1])):
        cells = end - side * (np.arange(8) + 0.5) / 16
        failed = cells[np.isnan(Program([table(x)], [x])(np.sinh(cells))[0])]
        if failed.size:
            kept &= (side * a < side * failed[-1]) | (np.abs(a - origin) < 0.6)
    return kept


def _tail(function: Costly, a: Array, values: Array, side: int, x: Expr) -> Expr:
    """Return what the function gains beyond the last of three probes `a`, in asinh(x)."""
    end, last = float(a[-1]), float(np.sinh(a[-1]))
    in_x, in_a = (np.diff(values) / np.abs(np.diff(scale)) for scale in (np.sinh(a), a))
    past = maximum(side * (x - last), constant(0))
    if in_x[1] > max(1.3 * in_x[0], 2.0):  # it outgrows every power
        return float(in_x[1]) * expm1(minimum(past, constant(300)))
    # A tail is straight either in x or, where x is not on a log scale, in asinh(x).
    if abs((in_x[0] - in_x[1]) * in_a[1]) > abs((in_a[0] - in_a[1]) * in_x[1]):
        return side * float(grids.snapped(in_a[1], 1e-4)) * (asinh(last + side * past) - end)
    return _continuation(function, last, side, in_x[1], past)


def _continuation(function: Costly, end: float, side: int, rough: float, past: Expr) -> Expr:
    """Go on `past` the `end`, where the slope is `rough`, and relax to the limiting slope."""
    step = max(0.3, 0.1 * abs(end))
    x = side * end - step * np.arange(4.0)
    slopes = grids.Tail(x, function(side * x[None])).slopes
    slopes = np.where(np.isfinite(slopes).all(), slopes, rough)
    change, before = slopes[0] - slopes[1], slopes[1] - slopes[2]
    if not (abs(change) > 1e-5 and 0.01 < (ratio := change / before) < 0.9):
        return float(grids.snapped(slopes[0], 1e-4)) * past
    slope = float(grids.snapped(slopes[0] + change * ratio / (1 - ratio), abs(change) / 2))
    left = float((slopes[0] - slope) * step * ratio / (1 - ratio))
    return slope * past - left * expm1(float(np.log(ratio) / step) * past)


def _outward(function: Costly, origin: float, direction: int) -> tuple[Array, Array]:
    """Probe away from `origin` until the function fails or has become a sloping line."""
    a, values = np.empty(0), np.empty(0)
    for stage in _STAGES:
        probes = origin + direction * stage
        probes[probes == 0] = 0.01  # a density may be 0 / 0 there
        a, values = np.append(a, probes), np.append(values, function(np.sinh(probes)[None]))
        if not (finite := np.isfinite(values)).all():
            # Close in on the failure, by the width of a table's finest tiles.
            good = int(finite.argmin())
            probes = a[good] - direction * np.array([3, 2, 1]) / 16
            a = np.append(a[:good], probes)
            values = np.append(values[:good], function(np.sinh(probes)[None]))
            count = np.isfinite(np.append(values, np.nan)).argmin()
            count = max(count - 1, good)
            return a[:count], values[:count]
        slopes = np.diff(values[-3:]) / np.diff(np.sinh(a[-3:]))
        if stage is not _STAGES[0] and abs(slopes[1] - slopes[0]) < 1e-8:
            break
    return a, values
