"""A costly function of one variable, tabulated where it can be computed and continued beyond."""

from dataclasses import dataclass

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic import Expr, Operation, Program, constant, variable
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import asinh, expm1, maximum, minimum
from objbayes.numerics.tables import Costly, Table

_STAGES = (np.arange(1, 13) / 4, np.arange(13, 19) / 4, np.arange(5.0, 23.0))  # in asinh(x)


@dataclass(frozen=True, eq=False)
class Continued(Operation):
    """Its first argument: a function of the second, extrapolated beyond `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf


def continuations(expression: Expr) -> list[tuple[Expr, float, float]]:
    """Return the argument of each table in `expression`, and the range in which it is computed."""
    nodes = ordered([expression])
    return [(n.args[1], n.op.low, n.op.high) for n in nodes if isinstance(n.op, Continued)]


@quietly
def whole_line(function: Costly, anchor: float, x: Expr) -> Expr:
    """Tabulate a function of one variable where it can be computed, and continue its tails."""
    origin = round(4 * np.arcsinh(anchor)) / 4
    sides = [_outward(function, origin, direction) for direction in (-1, 1)]
    for i in (0, 1):  # the origin itself may be the last point that can be computed
        if not sides[i][0].size and np.isfinite(value := function(np.sinh([[origin]]))).all():
            sides[i] = np.array([origin]), value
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
