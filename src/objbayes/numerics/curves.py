"""One-dimensional densities, interpolated on the log scale, many at once.

Each *line* has its own nodes in t, where x = centre + scale * stretch(t). The stretch is a sinh,
so a polynomial tail is a straight line. A log density of -inf is zero density; NaN means that it
cannot be computed there, and a tail that runs into NaN is extrapolated.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, quietly

ORDER = 7
_ORDERS = np.arange(ORDER + 1)[:, None]


@cache
def _gauss(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes[:, None] + 1) / 2, weights / 2


_GAUSS, _WEIGHTS = _gauss(5)
_GAUSS_AND_END = np.append(_GAUSS, 1.0)[:, None, None]


def stretch(t: Any) -> Any:
    """Map t to a standardised x: linear near 0 and exponential beyond."""
    return 2 * np.sinh(0.5 * t)


def unstretch(x: Any) -> Any:
    """Invert `stretch`."""
    return 2 * np.arcsinh(0.5 * x)


def log_stretch(t: Any) -> Any:
    """Return the logarithm of the derivative of `stretch`."""
    return np.log(np.cosh(0.5 * t))


@dataclass(frozen=True)
class Nodes:
    """Nodes sorted by line and then by t.

    Row 0 of `values` is the log density in t. Row 1, if there is one, is the density's relative
    error, and later rows are hints that the integrand keeps for itself.
    """

    line: Array
    t: Array
    values: Array

    def __getitem__(self, index: Array) -> "Nodes":
        return Nodes(self.line[index], self.t[index], self.values[:, index])


def merge(parts: list[Nodes]) -> Nodes:
    """Join sets of nodes, restoring their order."""
    line, t = np.concatenate([p.line for p in parts]), np.concatenate([p.t for p in parts])
    order = np.lexsort((t, line))
    return Nodes(line, t, np.concatenate([p.values for p in parts], axis=1))[order]


class Curves:
    """Piecewise polynomial log densities through `nodes`, with their masses and errors.

    Piece i runs from node i to node i + 1. Nodes more than `depth` below their line's peak count
    as zero density. Masses and errors are relative to exp(peak) of the line.
    """

    def __init__(self, nodes: Nodes, centre: Array, scale: Array, depth: float) -> None:
        t, index = nodes.t, np.arange(len(nodes.t))
        self.nodes, self.t, self._placement = nodes, t, (centre, scale, depth)
        joined = np.append(nodes.line[1:] == nodes.line[:-1], False)
        self.last = np.flatnonzero(~joined)
        self.first = np.append(0, self.last[:-1] + 1)
        self.lines = nodes.line[self.first]
        self.centre, self.scale = centre[self.lines], scale[self.lines]
        self.owner = np.repeat(np.arange(len(self.first)), self.last - self.first + 1)
        self.peak = np.fmax.reduceat(nodes.values[0], self.first)
        self.height = height = nodes.values[0] - self.peak[self.owner]
        self.width = np.append(t[1:] - t[:-1], 0.0) * joined
        self.joined, self.live = joined, height > -depth
        following = np.append(self.live[1:], False)
        self.inner = joined & self.live & following
        self.edge = joined & (self.live != following)
        self._interpolate(index)
        self._extrapolate(index)
        self.total = np.add.reduceat(self.mass, self.first) + self.tail_mass.sum(0)
        self.log_mass = self.peak + np.log(self.total * self.scale)

    def subset(self, keep: Array) -> "Curves":
        """Return the lines for which `keep` is true."""
        return Curves(self.nodes[keep[self.owner]], *self._placement)

    def _interpolate(self, index: Array) -> None:
        """Fit Newton's form through the nodes nearest each piece, within its run of live nodes."""
        t, inner, count = self.t, self.inner, len(index)
        height = np.where(self.live, self.height, 0.0)
        differences = np.zeros((ORDER + 1, count))
        differences[0] = row = height
        for k in range(1, min(ORDER + 1, count)):
            differences[k, :-k] = row = (row[1:] - row[:-1]) / (t[k:] - t[:-k])
        low = np.maximum.accumulate(index * np.append(True, ~inner[:-1]))
        high = np.minimum.accumulate(np.where(inner, count, index)[::-1])[::-1]
        start = np.maximum(np.minimum(index - _ORDERS // 2, high - _ORDERS), low)
        usable = (high - low >= _ORDERS) & inner
        self.coefficients = np.where(usable, differences.take(start + _ORDERS * count), 0.0)
        added = start[:ORDER].copy()
        added[1:] += _ORDERS[1:ORDER] * (start[1:ORDER] == start[: ORDER - 1])
        self.knots = t.take(added, mode="clip")

        following = np.append(self.height[1:], np.nan)
        self.ceiling = np.fmax(self.height, following)
        # Where the density vanishes somewhere within a piece, half the piece is counted.
        counted = self.edge & ~np.isnan(self.height) & ~np.isnan(following)
        self.coefficients[0] = np.where(
            inner, height, np.where(counted, self.ceiling - np.log(2), -np.inf)
        )
        self.ceiling = np.fmax(self.ceiling + 1, -np.inf)
        self.mass = self.width * (_WEIGHTS @ np.exp(self._log(t + self.width * _GAUSS)))

        offsets = t + 0.5 * self.width - self.knots
        terms = np.abs(self.coefficients[ORDER - 1 :] * offsets[:-1].prod(0))
        misfit = terms[1] * np.abs(offsets[-1]) + 0.02 * terms[0]
        self.drop = np.where(inner, np.abs(following - self.height), 0.0)
        self.misfit = np.where(usable[ORDER], misfit, 1.0)
        misfit = self.misfit + (self.drop / 17) ** 10
        bound = np.maximum(self.mass, 0.1 * self.width * np.exp(self.ceiling - 1))
        self.error = np.where(inner | counted, np.fmin(misfit, 1.0) * bound, 0.0)

    def _extrapolate(self, index: Array) -> None:
        """Continue each line straight beyond its outermost computable nodes."""
        known = ~np.isnan(self.height)
        low = np.minimum.reduceat(np.where(known, index, len(index)), self.first)
        high = np.maximum.reduceat(index * known, self.first)
        self.ends = np.array([np.minimum(low, self.last), np.maximum(high, self.first)])
        # The slope is taken over a fair distance, as nodes that crowd towards a NaN may be noisy.
        key = self.t + 1e4 * self.owner
        inside = np.searchsorted(key, key[self.ends] + np.array([[0.1], [-0.1]])) - np.array(
            [[0], [1]]
        )
        if not known.all() and (have := np.flatnonzero(known)).size:  # step over any NaN there
            places = np.searchsorted(have, inside + np.array([[0], [1]])) - np.array([[0], [1]])
            inside = have.take(places, mode="clip")
        inside = np.minimum(np.maximum(inside, self.ends[0]), self.ends[1])
        self.end_height = self.height[self.ends]
        rise = self.height[inside] - self.end_height
        self.decay = rise / np.abs(self.t[inside] - self.t[self.ends])
        alive = self.live[self.ends]
        self.open = alive & ~(self.decay > 1e-3)
        self.tail_mass = np.where(alive & ~self.open, np.exp(self.end_height) / self.decay, 0.0)
        # A gap of NaN between computable nodes may hide any mass.
        gap = self.edge & ~(self.mass > 0)
        gap &= (index >= self.ends[0][self.owner]) & (index < self.ends[1][self.owner])
        self.gap_error = np.where(gap, self.width * np.exp(self.ceiling), 0.0)

    def _log(self, t: Array, piece: Any = slice(None)) -> Array:
        coefficients, knots = self.coefficients[:, piece], self.knots[:, piece]
        value = coefficients[ORDER]
        for k in range(ORDER - 1, -1, -1):
            value = value * (t - knots[k])
            value += coefficients[k]
        return np.asarray(np.minimum(value, self.ceiling[piece]))

    @cached_property
    @quietly
    def relative_error(self) -> Array:
        """Estimate the relative error of each line's mass, which also bounds that of its cdf."""
        error = self.error + self.gap_error
        if len(self.nodes.values) > 1:
            own = np.where(self.live, self.nodes.values[1] * np.exp(self.height), 0.0)
            error = error + 0.5 * self.width * (own + np.append(own[1:], 0.0))
        total = np.add.reduceat(error, self.first) + 0.5 * self.tail_mass.sum(0)
        return np.asarray(total / self.total)

    @cached_property
    def _layout(self) -> tuple[Array, Array]:
        """Per line and node: t, and the mass below and above the node."""
        place = np.arange(len(self.t)) - self.first[self.owner]
        t = np.full((place.max() + 1, len(self.first)), np.inf)
        t[place, self.owner] = self.t
        mass = np.zeros((len(t) + 1, len(self.first)))
        mass[place + 1, self.owner] = self.mass
        below = np.cumsum(mass[:-1], 0) + self.tail_mass[0]
        above = np.cumsum(mass[:0:-1], 0)[::-1] + self.tail_mass[1]
        return t, np.array([below, above])

    def _piece(self, table: Array, values: Array) -> Array:
        """Find the piece in which each line's increasing column of `table` passes `values`."""
        if table.shape[1] == 1:
            place = np.searchsorted(table[:, 0], values, "right")
        else:
            place = (table[:, None] <= values).sum(0)
        return np.asarray(np.clip(self.first + place - 1, self.ends[0], self.ends[1] - 1))

    def _between(self, low: Array, high: Array, piece: Array) -> Array:
        heights = self._log(low + (high - low) * _GAUSS[:, None], piece)
        return np.asarray((high - low) * (np.exp(heights) * _WEIGHTS[:, None, None]).sum(0))

    def _beyond(self, t: Array) -> tuple[Array, Array]:
        """Return the extrapolated mass that lies farther out than t, on each side."""
        past = np.array([self.t[self.ends[0]] - t, t - self.t[self.ends[1]]])
        mass = self.tail_mass[:, None] * np.exp(-np.maximum(past, 0) * self.decay[:, None])
        return past > 0, np.where(self.tail_mass[:, None] > 0, mass, 0.0)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return the probabilities below and above `x`, which has shape (Q, lines)."""
        t = unstretch((x - self.centre) / self.scale)
        grid, (below, above) = self._layout
        piece = self._piece(grid, t)
        at = piece - self.first, np.arange(len(self.first))
        low, high = self.t[piece], self.t[piece + 1]
        inside = np.clip(t, low, high)
        lower = below[at] + self._between(low, inside, piece)
        upper = above[at[0] + 1, at[1]] + self._between(inside, high, piece)
        outside, mass = self._beyond(t)
        lower = np.where(outside[0], mass[0], lower + self.tail_mass[1] - mass[1])
        upper = np.where(outside[1], mass[1], upper + self.tail_mass[0] - mass[0])
        return np.asarray(np.array([lower, upper]) / (lower + upper))

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the normalised log density at `x`, which has shape (Q, lines)."""
        t = unstretch((x - self.centre) / self.scale)
        outside, mass = self._beyond(t)
        far = np.log(mass * np.fmax(self.decay[:, None], 0))
        near = self._log(t, self._piece(self._layout[0], t))
        height = np.where(outside[0], far[0], np.where(outside[1], far[1], near))
        return np.asarray(height - log_stretch(t) - np.log(self.total * self.scale))

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the points with probability `p` below them; `p` has shape (Q, lines)."""
        below = self._layout[1][0]
        target = p * self.total
        piece = self._piece(below, target)
        rest = target - below[piece - self.first, np.arange(len(self.first))]
        low, width = self.t[piece], self.width[piece]
        # Start from the exponential density with the same end values, then use Newton's method.
        slope = np.where(self.inner[piece], self.height[piece + 1] - self.height[piece], 0) + 1e-9
        share = np.fmin(np.fmax(rest / self.mass[piece], 0), 1)
        t = low + width * np.minimum(np.log1p(share * np.expm1(slope)) / slope, 1)
        for _ in range(30):
            density = np.exp(self._log(low + (t - low) * _GAUSS_AND_END, piece))
            step = ((t - low) * (density[:-1] * _WEIGHTS[:, None, None]).sum(0) - rest) / density[
                -1
            ]
            moved = np.fmin(np.fmax(t - step, low), low + width)
            done, t = (np.abs(moved - t) <= 5e-5 * width).all(), moved
            if done:
                break
        for side, mass in enumerate((target, (1 - p) * self.total)):
            if (outside := mass < self.tail_mass[side]).any():
                past = np.log(self.tail_mass[side] / mass) / self.decay[side]
                t = np.where(outside, self.t[self.ends[side]] + (2 * side - 1) * past, t)
        return np.asarray(self.centre + self.scale * stretch(t))

    @quietly
    def rule(self, count: int = 7, floor: float | Array = 1e-24) -> tuple[Array, Array]:
        """Return nodes x and log weights for dx, of shape (Q, lines).

        There are `count` Gauss nodes on each piece whose mass exceeds `floor`.
        """
        nodes, weights = _gauss(count)
        piece = np.flatnonzero(self.mass > floor)
        owner = self.owner[piece]
        place = np.arange(len(piece)) - np.searchsorted(owner, owner)
        t = np.zeros((count, place.max(initial=0) + 1, len(self.first)))
        weight = np.zeros_like(t)
        t[:, place, owner] = self.t[piece] + self.width[piece] * nodes
        weight[:, place, owner] = self.width[piece] * weights[:, None]
        t, weight = t.reshape(-1, len(self.first)), weight.reshape(-1, len(self.first))
        return self.centre + self.scale * stretch(t), np.log(weight * self.scale) + log_stretch(t)
