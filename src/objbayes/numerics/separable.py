"""Turning a costly function of several variables into a sum of small tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, quietly, scatter
from objbayes.numerics.continuation import whole_line
from objbayes.numerics.symbolic import Expr, Operation, Program, constant, variables
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import exp
from objbayes.numerics.tables import Costly, tabulated

NO_INTERACTION = 2e-5  # a smaller mixed difference is noise
_LATTICE_ERROR = 1e-4  # a spline that is rougher gives way to tiles
_TILE_ERROR = 1e-5
_RIDGES = (1.0, -1.0, 2.0, -2.0, 0.5, -0.5)  # the values of k that `ridge` tries


@dataclass(frozen=True, eq=False)
class Inexact(Operation):
    """The identity, marking an expression that has a measured `error`."""

    error: float = 0.0


def marked_error(expression: Expr) -> float:
    """Add up the errors that are marked in `expression`."""
    return sum(node.op.error for node in ordered([expression]) if isinstance(node.op, Inexact))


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
        return whole_line(restricted, float(anchor[block[0]]), used[0])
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
            return slope * x[1 - i] + whole_line(section(function, anchor, [i]), anchor[i], across)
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
