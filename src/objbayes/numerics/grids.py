"""A costly function on a regular lattice, continued along straight lines beyond it.

Logarithms of information are smooth in logarithmic coordinates and straight far out. One modest
lattice therefore describes them everywhere, including where they cannot be computed directly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Operation

_SHAPES = {1: (0.5, 36), 2: (0.5, 36), 3: (1.25, 12)}  # the step, and the nodes on each side of 0
_REACH = 18.0
_BASELINE = 1.5  # the distance over which the slope of a tail is measured


def nodes(dimension: int) -> Array:
    """Return the positions of the nodes along each axis."""
    step, half = _SHAPES[dimension]
    return np.asarray(step * (np.arange(-half, half + 1) + 0.13))  # 0 is often a special value


def points(dimension: int) -> Array:
    """Return every node, with shape (dimension, n, ..., n)."""
    return np.array(np.meshgrid(*[nodes(dimension)] * dimension, indexing="ij"))


def snapped(slope: Any, tolerance: float) -> Array:
    """Round a slope to a twelfth if it is within `tolerance`: tails are simple powers."""
    simple = np.round(12 * np.asarray(slope)) / 12
    return np.asarray(np.where(np.abs(slope - simple) < tolerance, simple, slope))


@dataclass(frozen=True)
class Tail:
    """Four `values` at distances `x` along one end of each line, the outermost first."""

    x: Array
    values: Array

    @property
    def slopes(self) -> Array:
        """The outward slopes between the values."""
        return np.asarray(np.diff(self.values, axis=0) / np.diff(self.x, axis=0))

    @property
    def slope(self) -> Array:
        """The slope that each line tends to."""
        return _limit(self.slopes)

    def intercept(self, slope: Any) -> Array:
        """Return a, where the line tends to a + slope * x."""
        return _limit((self.values - slope * self.x)[:3])


def _limit(terms: Array) -> Array:
    """Extrapolate three terms that converge geometrically, the latest first (Aitken)."""
    step = terms[0] - terms[1]
    ratio = np.clip(np.nan_to_num(step / (terms[1] - terms[2])), 0.0, 0.6)
    return np.asarray(terms[0] + step * ratio / (1 - ratio))


def known_run(known: Array) -> Array:
    """Keep the longest unbroken run of True along the last axis."""
    index = np.arange(known.shape[-1])
    length = index - np.maximum.accumulate(np.where(known, -1, index), axis=-1)
    last, longest = length.argmax(-1)[..., None], length.max(-1)[..., None]
    return np.asarray((index <= last) & (index > last - longest))


def tails(values: Array, x: Array, run: Array) -> tuple[Tail, Tail]:
    """Return the lower and upper tails of lines along the last axis; NaN if `run` is too short."""
    inward = round(_BASELINE / (x[1] - x[0])) * np.arange(4).reshape(4, *(1,) * (values.ndim - 1))
    long = run.sum(-1) > inward.max() + 2
    found = []
    for side in (-1, 1):
        end = run.argmax(-1) if side < 0 else len(x) - 1 - run[..., ::-1].argmax(-1)
        index = np.clip(end - side * inward, 0, len(x) - 1)
        picked = np.take_along_axis(values[None], index[..., None], -1)[..., 0]
        found.append(Tail(side * x[index], np.where(long, picked, np.nan)))
    return found[0], found[1]


@quietly
def continued(values: Array, x: Array, bend: float = np.inf) -> Array:
    """Replace what lies beyond the longest finite run of each line by straight continuations.

    A tail whose slope still changes by more than `bend` is left alone.
    """
    run = known_run(np.isfinite(values))
    out = np.where(run, values, np.nan)
    for side, tail in zip((-1, 1), tails(values, x, run), strict=True):
        past = side * x - tail.x[0][..., None]
        line = tail.values[0][..., None] + snapped(tail.slope, 2e-3)[..., None] * past
        straight = np.abs(tail.slopes[0] - tail.slopes[1]) <= bend
        out = np.where((past > 0) & straight[..., None], line, out)
    return out


def _continue_plane(values: Array, x: Array) -> None:
    """Fill a plane of a lattice in place, along lines that cross no bend.

    Bends run out along the axes and the diagonals. A row or column serves once it has passed the
    diagonal; otherwise the way is outwards along a diagonal, within one quadrant.
    """
    if np.isnan(values).any():
        _continue_axes(values, x, 0.003)
        _continue_diagonals(values, x, 0.05)
        _continue_axes(values, x, 0.05)


def _continue_axes(values: Array, x: Array, bend: float) -> None:
    offset = np.arange(len(x)) - len(x) // 2
    crossing = len(x) // 2 + np.sign(offset) * np.abs(offset)[:, None]
    for lines in (values, values.T):
        passed = np.abs(offset) > np.abs(offset)[:, None]
        passed &= np.isnan(lines) & np.take_along_axis(known_run(np.isfinite(lines)), crossing, 1)
        lines[passed] = continued(lines, x, bend)[passed]


def _continue_diagonals(values: Array, x: Array, bend: float) -> None:
    half = len(x) // 2
    shift, column = np.mgrid[-half : half + 1, : half + 1]
    row = np.clip(column + shift, 0, half)
    inside = row == column + shift
    for across, up in product((-1, 1), repeat=2):
        i, j = half + across * row, half + up * column
        lines = np.where(inside, values[i, j], np.nan)
        outer = inside & np.isnan(lines) & np.logical_or.accumulate(np.isfinite(lines), axis=1)
        values[i[outer], j[outer]] = continued(lines, x[half:], bend)[outer]


def interpolant(values: Array, x: Array) -> Operation | None:
    """Return a spline through lattice values, or None if too few of them are finite."""
    from scipy.interpolate import NdBSpline, make_interp_spline

    d, values = values.ndim, values.copy()
    for pair in combinations(range(d), 2):
        planes = np.moveaxis(values, pair, (-2, -1))
        for plane in planes[None] if d == 2 else planes:
            _continue_plane(plane, x)
    missing = np.isnan(values)
    for bend, axis in product((0.003, 0.003, 0.05, np.inf, np.inf), reversed(range(d))):
        lines = np.moveaxis(values, axis, -1)
        values = np.moveaxis(np.where(np.isnan(lines), continued(lines, x, bend), lines), -1, axis)
    if not np.isfinite(values).all():
        return None
    # Continuations along different axes meet in steps, at which a spline would ring.
    for _, axis in product(range(30 * (d > 1)), range(d)):
        lines, free = np.moveaxis(values, axis, 0), np.moveaxis(missing, axis, 0)
        lines[2:-2] -= free[2:-2] * np.diff(lines, 4, axis=0) / 16
    degree = 9 if d < 3 else 5
    for axis in range(d):
        along = make_interp_spline(x, values, degree, axis=axis)
        values = np.moveaxis(along.c, 0, axis)
    spline = NdBSpline((along.t,) * d, values, degree)

    def evaluate(orders: tuple[int, ...], args: Any) -> Array:
        at = stack(args)
        flat = at.reshape(d, -1)
        base = _base(np.nan_to_num(flat), -x[1])
        value, past = spline(base.T, nu=orders), flat - base
        if (out := np.flatnonzero(past.any(0))).size and not any(orders):
            value[out] += _beyond(spline, base[:, out], value[out], past[:, out])
        elif d == 1 and orders[0] > 1:
            value[out] = 0.0
        return np.asarray(value.reshape(at.shape[1:]))

    @cache
    def operation(orders: tuple[int, ...]) -> Operation:
        def slope(axis: int) -> Callable[..., Expr]:
            higher = tuple(n + (i == axis) for i, n in enumerate(orders))
            return lambda r, *args: operation(higher)(*args)

        return Operation("spline", lambda *args: evaluate(orders, args), [*map(slope, range(d))])

    return operation((0,) * d)


def _beyond(spline: Callable[..., Array], base: Array, value: Array, past: Array) -> Array:
    """Return what a spline gains from `value` at points `base` on its edge, on going `past`."""
    d, gain = len(base), np.zeros(len(value))
    if d == 1:
        return np.asarray(snapped(spline(base.T, nu=(1,)), 2e-4) * past[0])
    # Go along the diagonal until one coordinate has arrived, and so on with the others.
    stops = np.sort(np.abs(past), axis=0)[:, None]
    legs = np.diff(np.clip(past, -stops, stops), axis=0, prepend=0)
    gradient = np.array([spline(base.T, nu=step) for step in np.eye(d, dtype=int)])
    for leg in legs:
        used = leg.any(0)
        way, length = np.sign(leg[:, used]), np.abs(leg[:, used]).max(0)
        # The tangent is the more exact, but the spline rings where continuations have met.
        secant = (value[used] - spline((base[:, used] - _BASELINE * way).T)) / _BASELINE
        slope = np.clip((gradient[:, used] * way).sum(0), secant - 0.01, secant + 0.01)
        gain[used] += _rise(slope, length)
    return gain


def _rise(slope: Array, length: Array) -> Array:
    """Follow a slope for a `length`.

    A small excess over a simple power is taken for the slope of log |x|, and dies away. Left as it
    is, it would become a power, and could make a posterior improper.
    """
    excess = slope - np.round(4 * slope) / 4
    excess *= np.clip((0.08 - np.abs(excess)) / 0.03, 0, 1)
    return np.asarray((slope - excess) * length + excess * _REACH * np.log1p(length / _REACH))


def _base(x: Array, reach: float) -> Array:
    """Return the points of the lattice whose tangent planes serve for the points x (d, N).

    Bends run out along the axes and the diagonals. A point near one of those is matched with one
    that is as near to it; any other, with one that is clear of both.
    """
    size = np.abs(x)
    if size.max(initial=0) <= reach:
        return x
    along_diagonal = reach - (np.maximum(size.max(0), reach) - size)
    return np.asarray(np.sign(x) * np.minimum(size, np.maximum(along_diagonal, reach / 2)))
