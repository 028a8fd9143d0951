"""Adaptive integration of many one-dimensional log densities at once.

`survey` finds each line's mass with a trapezoid grid, which already integrates a smooth,
light-tailed line. `refine` takes any line on from there, adding nodes where the interpolated
log density is in doubt: at kinks, edges, other modes and heavy tails.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import Curves, Nodes, log_stretch, merge, stretch, unstretch

# integrand(lines (L,), x (K, L), notes (q, K or 1, L)) returns (1 + q, K, L): the log density, then
# its notes. Notes are passed back at nearby points; the first is a relative error.
Integrand = Callable[[Array, Array, Array], Array]

_STEP = 0.45
_T = _STEP * np.arange(-12.0, 13.0)
_X, _LOG_JACOBIAN = stretch(_T)[:, None], log_stretch(_T)[:, None]
_PHASE = 0.8 * np.pi * _T / _STEP
_MOMENTS = np.array([_T**0, _T, _T**2, np.cos(_PHASE), np.sin(_PHASE), abs(_T) > _T[-2]])
_REACH = 120.0  # in t: about 1e26 scales from the centre
_MOST_NODES = 3000
_LOOSEST = 1e-3
_NEGLIGIBLE = 25.0  # a line this far (in logs) below its allowance is not worth locating


@dataclass(frozen=True)
class Accuracy:
    """How well to integrate: relative error, and how far (in logs) to follow the tails down."""

    tolerance: float
    depth: float = 20.0
    steepest: float = np.inf  # largest change of the log density across one piece
    reach: float = _REACH


@dataclass
class Survey:
    """A grid over each line's mass, with the trapezoid rule's result and error."""

    centre: Array
    scale: Array
    values: Array
    log_mass: Array
    error: Array

    def nodes(self, lines: Array) -> Nodes:
        """Return the grids of `lines`, to be refined."""
        values = self.values[:, :, lines].transpose(0, 2, 1).reshape(len(self.values), -1)
        return Nodes(np.repeat(lines, len(_T)), np.tile(_T, len(lines)), values)


def allowed_error(log_mass: Array, allowance: Array, tolerance: float) -> Array:
    """Turn the log of an absolute `allowance` into a relative error of at least `tolerance`."""
    return np.asarray(np.fmax(np.fmin(np.exp(allowance - log_mass), _LOOSEST), tolerance))


def survey(
    integrand: Integrand,
    centre: Array,
    scale: Array,
    notes: Array,
    allowance: Array,
    tolerance: float,
    smooth: bool,
) -> Survey:
    """Move and resize a grid on each line, from a first guess, until it spans the mass."""
    count = len(centre)
    active, nudges = np.arange(count), np.zeros(count)
    found = None
    for _ in range(60):
        values = integrand(active, centre + scale * _X, notes[:, None])
        values[0] += _LOG_JACOBIAN
        height = np.fmax(values[0], -np.inf)
        top = height.max(0)
        share = np.exp(height - top)
        total, mean, second, real, imaginary, ends = _MOMENTS @ share
        log_mass = np.where(top > -np.inf, top + np.log(_STEP * total * scale), top)
        # A smooth function's spectrum decays exponentially, so its value at 0.4 of the sampling
        # frequency, squared, bounds the aliasing. With a kink the value itself must serve.
        ripple = (real * real + imaginary * imaginary) / (total * total)
        error = (ripple if smooth else np.sqrt(ripple)) + 2 * ends / total
        error[ends > 1e-5 * total] = 1.0
        if len(values) > 1:
            error += np.where(share > 0, share * values[1], 0.0).sum(0) / total
        if found is None:
            found = Survey(centre.copy(), scale.copy(), values, log_mass, error)
        else:
            found.centre[active], found.scale[active] = centre, scale
            found.values[:, :, active] = values
            found.log_mass[active], found.error[active] = log_mass, error

        rough = np.flatnonzero(~(error <= allowed_error(log_mass, allowance[active], tolerance)))
        if not rough.size:
            break
        active, centre, scale = active[rough], centre[rough], scale[rough]
        mean = mean[rough] / total[rough]
        spread = np.sqrt(np.maximum(second[rough] / total[rough] - mean * mean, 0))
        density = height[:, rough] - _LOG_JACOBIAN
        best = density.argmax(0)
        shift, factor, bound = _aim(density, best, mean, spread)
        settled = (spread > 0.3) & np.isfinite(bound)
        nudges[active] += np.where(top[rough] > -np.inf, settled, 0.25)
        moving = (nudges[active] <= 2) & ~(settled & (abs(mean) < 1) & (abs(spread - 1.1) < 0.4))
        negligible = bound + np.log(scale) < allowance[active] - _NEGLIGIBLE
        found.error[active[negligible]] = 0.0
        moving &= ~negligible & (scale * factor > 1e-15 * np.abs(centre))
        notes = values[1:, best, rough][:, moving]
        active, centre, scale = (
            active[moving],
            (centre + scale * shift)[moving],
            (scale * factor)[moving],
        )
        if not active.size:
            break
    assert found is not None
    return found


def _aim(density: Array, best: Array, mean: Array, spread: Array) -> tuple[Array, Array, Array]:
    """Choose the next grid's centre and scale, in units of this one's, and bound the peak."""
    x, column = _X[:, 0], np.arange(len(best))
    middle = np.clip(best, 1, len(x) - 2)
    top = density[best, column]
    left, right = x[middle] - x[middle - 1], x[middle + 1] - x[middle]
    rise = (density[middle, column] - density[middle - 1, column]) / left
    fall = (density[middle, column] - density[middle + 1, column]) / right
    curvature = 2 * (rise + fall) / (left + right)
    # Too coarse: zoom in on the best node as a parabola suggests, but keep its neighbours.
    shift = x[best]
    factor = np.fmax(np.fmin(curvature**-0.5, right), (left + right) / 24)
    # Resolved: match the moments.
    resolved = spread > 0.3
    shift = np.where(resolved, stretch(mean), shift)
    factor = np.where(resolved, (stretch(mean + spread) - stretch(mean - spread)) / 1.9, factor)
    # Still rising at an end, or nothing seen: widen.
    outside, empty = middle != best, top == -np.inf
    vertex = x[middle] - left / 2 + rise / curvature
    ahead = np.where(curvature > 0, np.fmin(abs(vertex - x[best]), 1e3) / 8, 8.0)
    shift = np.where(empty, 0.0, np.where(outside, x[best], shift))
    factor = np.where(empty, 30.0, np.where(outside, np.fmax(ahead, 1.0), factor))
    bound = np.where(outside, np.inf, top + np.fmin(np.maximum(rise, fall) * (left + right), 1e300))
    return shift, factor, bound


def evaluate(integrand: Integrand, found: Survey, line: Array, t: Array, notes: Array) -> Nodes:
    """Compute nodes at `t` on the lines `line`."""
    x = found.centre[line] + found.scale[line] * stretch(t)
    values = integrand(line, x[None], notes[:, None])[:, 0]
    values[0] += log_stretch(t)
    return Nodes(line, t, values)


def visit(integrand: Integrand, found: Survey, nodes: Nodes, x: Array) -> Nodes:
    """Add nodes at `x`, of shape (Q, all lines), to those lines that `nodes` holds."""
    lines = np.unique(nodes.line)
    t = unstretch((x[:, lines] - found.centre[lines]) / found.scale[lines])
    # Rounding to a shifted lattice keeps these nodes apart from each other and from the grid.
    t = np.sort(np.clip((np.floor(t * 2.0**24) + 0.5) / 2.0**24, -_REACH, _REACH), axis=0)
    fresh = np.diff(t, axis=0, prepend=-np.inf) > 0
    line = np.broadcast_to(lines, t.shape)[fresh]
    if not line.size:
        return nodes
    notes = found.values[1:, np.searchsorted(_T[:-1], t[fresh]), line]
    return merge([nodes, evaluate(integrand, found, line, t[fresh], notes)])


def refine(
    integrand: Integrand, found: Survey, nodes: Nodes, allowance: Array, accuracy: Accuracy
) -> Curves:
    """Add nodes until every line in `nodes` is interpolated and followed to `accuracy`."""
    finished: list[Nodes] = []
    least, spent = np.full(len(found.centre), np.inf), np.zeros(len(found.centre))
    for remaining in range(45, -1, -1):
        curves = Curves(nodes, found.centre, found.scale, 2 * accuracy.depth)
        tolerance = allowed_error(curves.log_mass, allowance[curves.lines], accuracy.tolerance)
        # Give up on a line whose error has stopped falling as nodes are added: it is noise.
        count = curves.last - curves.first
        error = np.add.reduceat(curves.error, curves.first) / curves.total
        gained = curves.lines[better := ~(error > 0.3 * least[curves.lines])]
        least[gained], spent[gained] = error[better], count[better]
        hungry = count < np.minimum(2.5 * spent[curves.lines] + 120, _MOST_NODES)
        splits = _splits(curves, tolerance, accuracy, hungry)
        growth = _extensions(curves, accuracy, hungry)
        line, t, notes = (
            np.concatenate(pair, axis=-1) for pair in zip(splits, growth, strict=True)
        )
        if not line.size or not remaining:
            break
        busy = np.zeros(len(found.centre), dtype=bool)
        busy[line] = True
        if not (keep := busy[nodes.line]).all():
            finished.append(nodes[~keep])
            nodes = nodes[keep]
        nodes = merge([nodes, evaluate(integrand, found, line, t, notes)])
    if finished:
        return Curves(merge([*finished, nodes]), found.centre, found.scale, 2 * accuracy.depth)
    return curves


def _splits(
    curves: Curves, tolerance: Array, accuracy: Accuracy, hungry: Array
) -> tuple[Array, Array, Array]:
    """Choose new nodes between old ones."""
    nodes, height, owner = curves.nodes, curves.height, curves.owner
    budget = tolerance * curves.total
    failing = np.add.reduceat(curves.error, curves.first) > budget
    fair = budget / np.maximum(np.add.reduceat(curves.live, curves.first, dtype=int), 1)
    split = failing[owner] & (curves.error > fair[owner])
    if len(nodes.values) > 1:  # nothing is gained below the noise of the nodes themselves
        noise = np.fmax(nodes.values[1], np.append(nodes.values[1, 1:], 0))
        split &= ~(curves.error < 0.3 * noise * curves.mass)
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
    piece = np.flatnonzero(split & hungry[owner] & (curves.width > 1e-13))
    edge = piece[curves.edge[piece]]
    share = np.repeat([0.5, 0.25, 0.75], [len(piece), len(edge), len(edge)])
    piece = np.concatenate([piece, edge, edge])
    left, right = nodes.values[1:, piece], nodes.values[1:, piece + 1]
    notes = np.where(
        curves.inner[piece], 0.5 * (left + right), np.where(curves.live[piece], left, right)
    )
    return nodes.line[piece], nodes.t[piece] + share * curves.width[piece], notes


def _extensions(curves: Curves, accuracy: Accuracy, hungry: Array) -> tuple[Array, Array, Array]:
    """Choose new nodes beyond the ends of lines whose tails are not yet negligible."""
    nodes = curves.nodes
    ends = np.array([curves.first, curves.last])
    height = curves.height[ends]
    rising = (height > curves.height[ends + np.array([[1], [-1]])]) & (height > -2 * accuracy.depth)
    wanted = (
        ((height > -accuracy.depth) | rising) & (np.abs(nodes.t[ends]) < accuracy.reach) & hungry
    )
    side, line = np.nonzero(wanted)
    end = ends[side, line]
    inside = end + 1 - 2 * side
    spacing = nodes.t[end] - nodes.t[inside]
    length = np.clip(np.abs(spacing), _STEP, 1 + np.abs(nodes.t[end]) / 8)
    step = np.copysign(length, spacing) * np.array([[1.3], [3.0], [5.0]])
    trend = (nodes.values[1:, end] - nodes.values[1:, inside]) / spacing
    notes = nodes.values[1:, None, end] + trend[:, None] * step * (np.abs(spacing) > 0.2)
    return (
        np.tile(nodes.line[end], 3),
        (nodes.t[end] + step).ravel(),
        notes.reshape(len(notes), step.size),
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
    found = survey(integrand, centre, scale, np.empty((0, count)), allowance, 0.0, smooth=False)
    return refine(integrand, found, found.nodes(np.arange(count)), allowance, accuracy)
