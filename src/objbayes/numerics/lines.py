"""Adaptive interpolation of many one-dimensional log densities at once.

Starting from a survey's grid, nodes are added where the interpolated log density is in doubt: at
kinks, edges, other modes and heavy tails.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import Curves, Nodes, log_stretch, merge, stretch, unstretch
from objbayes.numerics.survey import COARSE, Grid, Integrand, Survey, allowed_error, survey

_REACH = 120.0  # in t: about 1e26 scales from the centre
_MOST_NODES = 3000
_STRIDES = np.array([[1.2], [2.7], [4.5]])


@dataclass(frozen=True)
class Accuracy:
    """How well to integrate: relative error, and how far (in logs) to follow the tails down."""

    tolerance: float
    depth: float = 20.0
    steepest: float = np.inf  # largest change of the log density across one piece
    reach: float = _REACH
    grid: Grid = COARSE  # the first nodes of `trace_lines`


def evaluate(integrand: Integrand, found: Survey, line: Array, t: Array, notes: Array) -> Nodes:
    """Compute nodes at `t` on the lines `line`."""
    x = found.centre[line] + found.scale[line] * stretch(t)
    values = integrand(line, x[None], notes[:, None])[:, 0]
    values[0] += log_stretch(t)
    return Nodes(line, t, values)


def visit(integrand: Integrand, found: Survey, nodes: Nodes, x: Array, width: Array) -> Nodes:
    """Add nodes at `x`, of shape (Q, all lines), to those lines that `nodes` holds.

    One that is far nearer than its `width` to another is left out, as the pair would turn noise
    into a steep slope.
    """
    lines, grid = np.unique(nodes.line), found.grid
    t = unstretch((x[:, lines] - found.centre[lines]) / found.scale[lines])
    room = 0.1 * np.fmin(width[:, lines] / found.scale[lines] / np.cosh(t / 2), grid.step) + 1e-9
    order = np.argsort(t, axis=0)
    t, room = (np.take_along_axis(a, order, axis=0) for a in (np.clip(t, -_REACH, _REACH), room))
    nearest = np.clip(np.rint(t / grid.step) * grid.step, grid.t[0], grid.t[-1])
    fresh = (np.diff(t, axis=0, prepend=-np.inf) > room) & (np.abs(t - nearest) > room)
    line = np.broadcast_to(lines, t.shape)[fresh]
    if not line.size:
        return nodes
    notes = found.sum.values[1:, np.searchsorted(grid.t[:-1], t[fresh]), line]
    return merge([nodes, evaluate(integrand, found, line, t[fresh], notes)])


def refine(
    integrand: Integrand,
    found: Survey,
    nodes: Nodes,
    allowance: Array,
    accuracy: Accuracy,
    until: tuple[type[Exception], ...] = (),
) -> Curves:
    """Add nodes until every line is good to `accuracy`, or the integrand raises one of `until`."""
    finished: list[Nodes] = []
    least, spent = np.full(len(found.centre), np.inf), np.zeros(len(found.centre))
    for remaining in range(45, -1, -1):
        curves = Curves(nodes, found.centre, found.scale, 2 * accuracy.depth)
        tolerance = allowed_error(curves.log_mass, allowance[curves.lines], accuracy.tolerance)
        split, alive = _doubtful(curves, tolerance, accuracy), _unfinished_tails(curves, accuracy)
        if not (remaining and (split.any() or alive.any())):
            break
        # Give up on a line whose error has stopped falling as nodes are added: it is noise.
        count = curves.last - curves.first
        error = np.add.reduceat(curves.error, curves.first) / curves.total
        gained = curves.lines[better := ~(error > 0.3 * least[curves.lines])]
        least[gained], spent[gained] = error[better], count[better]
        local = np.add.reduceat(split, curves.first, dtype=int) < 0.12 * count  # as at a spike
        hungry = (local | (count < 2.5 * spent[curves.lines] + 120)) & (count < _MOST_NODES)
        splits, stale = _splits(curves, split & hungry[curves.owner])
        growth = _extensions(curves, accuracy, alive & hungry)
        line, t, notes = (
            np.concatenate(pair, axis=-1) for pair in zip(splits, growth, strict=True)
        )
        if not line.size:
            break
        busy = np.zeros(len(found.centre), dtype=bool)
        busy[line] = True
        if stale.size:
            nodes = nodes[np.setdiff1d(np.arange(len(nodes.t)), stale)]
        if not (keep := busy[nodes.line]).all():
            finished.append(nodes[~keep])
            nodes = nodes[keep]
        try:
            nodes = merge([nodes, evaluate(integrand, found, line, t, notes)])
        except until:
            break
    if finished:
        return Curves(merge([*finished, nodes]), found.centre, found.scale, 2 * accuracy.depth)
    return curves


def _doubtful(curves: Curves, tolerance: Array, accuracy: Accuracy) -> Array:
    """Say which pieces need a node within them."""
    nodes, height, owner = curves.nodes, curves.height, curves.owner
    budget = tolerance * curves.total
    failing = np.add.reduceat(curves.error, curves.first) > budget
    fair = budget / np.maximum(np.add.reduceat(curves.live, curves.first, dtype=int), 1)
    split = failing[owner] & (curves.error > fair[owner])
    if len(nodes.values) > 1:  # nothing is gained below the noise of the nodes themselves
        noise = np.fmax(nodes.values[1], np.append(nodes.values[1, 1:], 0))
        split &= ~(curves.error < 0.3 * noise * curves.mass)
    else:  # a faint bump that the nodes do not resolve may be the skirt of a spike
        split |= curves.inner & (curves.misfit > 0.02) & (curves.ceiling > -accuracy.depth)
    split |= (curves.drop > accuracy.steepest) & (curves.ceiling > -accuracy.depth)

    # A local maximum that is not resolved may be the foot of another mode.
    rise, fall = height[1:-1] - height[:-2], height[1:-1] - height[2:]
    steeper = np.maximum(rise, fall)
    summit = (rise > 0) & (fall > 0) & (steeper > 0.5) & (steeper < np.inf)
    summit &= curves.joined[:-2] & curves.joined[1:-1] & (height[1:-1] + steeper > -accuracy.depth)
    split[:-2] |= summit
    split[1:-1] |= summit

    # Approach a region that cannot be computed for as long as the tail there matters.
    blocked = (curves.ends != [curves.first, curves.last]) & (curves.end_height > -accuracy.depth)
    gap = (curves.ends - np.array([[1], [0]]))[blocked]
    split[gap] |= curves.width[gap] > np.where(curves.tail_mass > budget, 1e-3, 0.5)[blocked]

    x = curves.centre[owner] + curves.scale[owner] * stretch(nodes.t)
    split[:-1] &= x[1:] - x[:-1] > 2e-15 * np.abs(x[1:])
    return np.asarray(split & (curves.width > 1e-13))


def _splits(curves: Curves, split: Array) -> tuple[tuple[Array, Array, Array], Array]:
    """Place new nodes (lines, t and notes) in the pieces to `split`, and name old ones to drop.

    An inner integral of 0 beside a positive one is done again with its neighbour's hints, because
    the first attempt may have missed a narrow window.
    """
    nodes, piece = curves.nodes, np.flatnonzero(split)
    edge = piece[curves.edge[piece]]
    stale, first = np.unique(edge + curves.live[edge], return_index=True)
    missed = (curves.height[stale] == -np.inf) & (len(nodes.values) > 1)
    stale, again = stale[missed], edge[first[missed]]
    share = np.repeat([0.5, 0.25, 0.75], [len(piece), len(edge), len(edge)])
    piece = np.concatenate([piece, edge, edge])
    t = np.append(nodes.t[piece] + share * curves.width[piece], nodes.t[stale])
    piece = np.append(piece, again)
    left, right = nodes.values[1:, piece], nodes.values[1:, piece + 1]
    notes = np.where(
        curves.inner[piece], 0.5 * (left + right), np.where(curves.live[piece], left, right)
    )
    return (nodes.line[piece], t, notes), stale


def _unfinished_tails(curves: Curves, accuracy: Accuracy) -> Array:
    """Say which ends, of shape (2, lines), are not yet negligible and may be followed further."""
    ends = np.array([curves.first, curves.last])
    height = curves.height[ends]
    rising = (height > curves.height[ends + np.array([[1], [-1]])]) & (height > -2 * accuracy.depth)
    reachable = np.abs(curves.t[ends]) < accuracy.reach
    return np.asarray(((height > -accuracy.depth) | rising) & reachable)


def _extensions(curves: Curves, accuracy: Accuracy, wanted: Array) -> tuple[Array, Array, Array]:
    """Choose new nodes beyond the ends that are `wanted`."""
    nodes = curves.nodes
    side, line = np.nonzero(wanted)
    end = np.array([curves.first, curves.last])[side, line]
    inside = end + 1 - 2 * side
    spacing = nodes.t[end] - nodes.t[inside]
    length = np.clip(np.abs(spacing), 0.45, 1 + np.abs(nodes.t[end]) / 8)
    step = np.copysign(length, spacing) * _STRIDES
    trend = (nodes.values[1:, end] - nodes.values[1:, inside]) / spacing
    notes = nodes.values[1:, None, end] + trend[:, None] * step * (np.abs(spacing) > 0.2)
    # Stop where the present slope says that the tail will have become negligible.
    height = curves.height[end]
    before = height + (step - step[0]) / spacing * (height - curves.height[inside])
    keep = ~(before < -accuracy.depth) | (_STRIDES[0] == _STRIDES)
    return (
        np.broadcast_to(nodes.line[end], step.shape)[keep],
        (nodes.t[end] + step)[keep],
        notes[:, keep],
    )


@quietly
def trace_lines(
    function: Callable[[Array, Array], Array], centre: Array, scale: Array, accuracy: Accuracy
) -> Curves:
    """Interpolate the log densities `function(lines, x)`, given rough centres and scales."""

    def integrand(lines: Array, x: Array, notes: Array) -> Array:
        return np.array(np.broadcast_to(function(lines, x), x.shape))[None]

    count = len(centre)
    allowance = np.full(count, -np.inf)
    found = survey(integrand, centre, scale, np.empty((0, count)), allowance, grid=accuracy.grid)
    return refine(integrand, found, found.nodes(np.arange(count)), allowance, accuracy)
