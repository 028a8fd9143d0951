"""Turning a costly function of several variables into a sum of small tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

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
# The values of k that `ridge` tries, by the number of variables:
_RIDGES = {2: (1.0, -1.0, 2.0, -2.0, 0.5, -0.5), 3: (0.0, 1.0, -1.0)}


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
    if len(block) in _RIDGES and (along := ridge(restricted, anchor[list(block)], used, cheap)):
        return along
    if len(block) == 2 and cheap:
        values = restricted(grids.points(2).reshape(2, -1)).reshape(grids.points(2)[0].shape)
        return interpolated(restricted, values, used, _LATTICE_ERROR)
    return tabulated(restricted, used)


@quietly
def ridge(function: Costly, anchor: Array, x: Sequence[Expr], cheap: bool = False) -> Expr | None:
    """Recognise a straight line in y plus a function of each other x as x - k y or x exp(-k y).

    A scale that they share gives this form, and with it a smaller table that serves in any units.
    """
    d, trial = len(x), trial_points(anchor)[:, :8]
    rates = np.array([k for k in product(_RIDGES[d], repeat=d - 1) if any(k)])
    options = [
        (j, np.insert(k, j, 1), np.insert(scaled, j, False))
        for scaled in product((False, True), repeat=d - 1)
        for j in reversed(range(d))
        for k in rates[(rates[:, scaled] != 0).all(1)]
    ]
    moved = [np.where(m, trial.T * np.exp(k), trial.T + k).T for _, k, m in options]
    values = function(np.hstack([trial, *moved])).reshape(-1, trial.shape[1])
    for (j, k, scaled), change in zip(options, values[1:] - values[0], strict=True):
        if len(rises := change[np.isfinite(change)]) > 4 and np.ptp(rises) < 1e-7:
            slope = float(grids.snapped(np.median(rises), 1e-7))
            shifts = [float(rate) * (x[j] - anchor[j]) for rate in k]
            across = [
                v * exp(-s) if m else v - s for v, s, m in zip(x, shifts, scaled, strict=True)
            ]
            rest = [i for i in range(d) if i != j]
            return slope * x[j] + term(function, anchor, rest, across, cheap)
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
