"""The limit over compact sets in the reference prior, taken on a lattice.

Along a nuisance coordinate x, the log weight log sqrt(h) and the functions to be averaged over it
become straight lines at both ends. The integrals over an interval whose ends recede like L are then
elementary, and their expansion in L gives the limit itself, however slowly it is approached.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.priors.reference.sets import Bound

LEVEL = 0.04  # a log weight with a smaller slope than this is flat
_SETTLED = 6e-3  # how close to its limit the slope of a tail must have come
_DRIFT = 6e-3  # the largest variation in the coefficient of L that is taken for rounding


class NoLimit(Exception):
    """The priors on the compact sets do not converge."""


class Unresolved(Exception):
    """The information has not become a simple power where it can still be computed."""


@dataclass(frozen=True)
class Limit:
    """What the log prior adds to the last group's log sqrt(h), on the lattice.

    Each of `terms` is a function of the first few coordinates. `proper` says that every conditional
    prior was proper, so that the sets played no part.
    """

    terms: list[Array]
    proper: bool


@dataclass(frozen=True)
class _End:
    """One end at which the weight has infinite mass. The sets stop at x = rate L + offset."""

    side: int
    slope: float
    level: Array
    slopes: Array  # of the functions to be averaged
    levels: Array
    rate: float
    offset: Array


@quietly
def take_limit(
    pivots: Array, groups: Sequence[int], bounds: Sequence[Bound], values: Sequence[Array]
) -> Limit:
    """Run the reference algorithm from the last coordinate to the first.

    `pivots[g]` is log sqrt(det h) of group g on the lattice, `groups` gives the group of each axis,
    and `values` holds the bounded expressions there.
    """
    x, cuts = grids.nodes(len(groups)), list(zip(bounds, values, strict=True))
    weight, carried = pivots[-1], pivots[:-1]
    terms, proper = [], True
    for axis in range(len(groups) - 1, 0, -1):
        if not len(carried):  # within the first group there is nothing to normalise
            break
        varies = [np.nanmax(np.abs(np.diff(value)), initial=0) > 1e-9 for _, value in cuts]
        active = [cut for cut, yes in zip(cuts, varies, strict=True) if yes]
        cuts = [
            (b, v[..., len(x) // 2]) for (b, v), yes in zip(cuts, varies, strict=True) if not yes
        ]
        weight, carried, finite = _integrate(weight, carried, x, active)
        proper &= finite
        if groups[axis] != groups[axis - 1]:
            terms.append(carried[-1] - weight)
            weight, carried = carried[-1], carried[:-1]
    return Limit(terms, proper)


def _integrate(
    weight: Array, carried: Array, x: Array, cuts: list[tuple[Bound, Array]]
) -> tuple[Array, Array, bool]:
    """Return the log mass of exp(weight) along the last axis, and the means of `carried`.

    Terms that grow with L are dropped, after checking that they are the same on every line.
    """
    both, step = np.concatenate([weight[None], carried]), x[1] - x[0]
    run = grids.known_run(np.isfinite(both).all(0))
    ends = grids.tails(both, x, np.broadcast_to(run, both.shape))
    both = grids.continued(np.where(run, both, np.nan), x)
    log_mass = logsumexp(both[0], -1) + np.log(step)
    total = (np.exp(both[0] - log_mass[..., None]) * step * both[1:]).sum(-1)
    mass, good, infinite = np.ones(log_mass.shape), np.isfinite(log_mass), []
    for side, tail in zip((-1, 1), ends, strict=True):
        slope = tail.slope
        if not _typical(tail.slopes[0, 0]) < -LEVEL:
            infinite.append(_end(side, tail, x, cuts))
            continue
        edge, ratio = both[..., -1 if side > 0 else 0], np.exp(slope[0] * step)
        beyond = np.exp(edge[0] - log_mass) * step * ratio / (1 - ratio)
        mass, total = mass + beyond, total + beyond * (edge[1:] + slope[1:] * step / (1 - ratio))
        unseen = np.exp(tail.values[0, 0] - log_mass) / -slope[0]
        doubt = unseen * np.abs(tail.slopes[0, 0] / slope[0] - 1)
        good &= (slope[0] < -LEVEL) & (doubt < 2e-3)
    if not infinite:
        return np.where(good, log_mass + np.log(mass), np.nan), total / mass, True

    if any(end.rate == np.inf for end in infinite):  # ends that recede first are all that count
        infinite = [_at_once(end) for end in infinite if end.rate == np.inf]
    fastest = max(end.slope * end.rate for end in infinite)
    ruling = [end for end in infinite if end.slope * end.rate >= fastest * (1 - 1e-6)]
    if fastest > 0:
        log_mass, means, drift = _growing(ruling)
    else:
        finite_part = np.where(good, mass * np.exp(log_mass), np.nan)
        log_mass, means, drift = _flat(ruling, finite_part, x)
    known = np.isfinite(log_mass) & np.isfinite(means).all(0)
    if known.sum() < 3:
        raise Unresolved
    if any(np.ptp(each[known]) > _DRIFT for each in drift):
        raise NoLimit
    return np.where(known, log_mass, np.nan), means, False


def _typical(values: Array) -> float:
    """Return the median over the lines near the middle of the lattice."""
    middle = values[tuple(slice(n // 3, n - n // 3) for n in values.shape)]
    if not np.isfinite(middle).any():
        raise Unresolved
    return float(np.median(middle[np.isfinite(middle)]))


def _line(tail: grids.Tail) -> tuple[Array, Array]:
    """Return the slopes that all lines share, and their intercepts; NaN on a line that differs."""
    limit = tail.slope
    slopes = grids.snapped([_typical(each) for each in limit], 4e-3)
    slopes = slopes.reshape(-1, *(1,) * (limit.ndim - 1))
    agrees = np.abs(tail.slopes[0] - slopes) < _SETTLED
    return slopes, np.where(agrees, tail.intercept(slopes), np.nan)


def _end(side: int, tail: grids.Tail, x: Array, cuts: list[tuple[Bound, Array]]) -> _End:
    slopes, levels = _line(tail)
    options = [(np.inf, np.zeros(levels[0].shape))]
    for bound, value in cuts:
        ends = grids.tails(value[None], x, grids.known_run(np.isfinite(value[None])))
        (slope,), (level,) = _line(ends[side > 0])
        if abs(rise := slope.item()) > LEVEL:
            end = int(rise > 0)
            offset = (bound.offsets[end] - np.sign(rise) * level) / abs(rise)
            options.append((bound.rates[end] / abs(rise), offset))
    rate = min(rate for rate, _ in options)
    offset = np.min([offset for each, offset in options if each <= rate * (1 + 1e-6)], axis=0)
    slope = slopes[0].item()
    return _End(side, slope * (slope > LEVEL), levels[0], slopes[1:], levels[1:], rate, offset)


def _at_once(end: _End) -> _End:
    return _End(end.side, end.slope, end.level, end.slopes, end.levels, 1.0, np.zeros(1))


def _growing(ends: list[_End]) -> tuple[Array, Array, Array]:
    """All of the mass lies within a fixed distance of the ends of the sets."""
    logs = np.array([e.level + e.slope * e.offset - np.log(e.slope) for e in ends])
    log_mass = logsumexp(logs)
    means, drift = np.zeros((2, *ends[0].levels.shape))
    for e, share in zip(ends, np.exp(logs - log_mass), strict=True):
        means += share * (e.levels + e.slopes * (e.offset - 1 / e.slope))
        drift += share * e.slopes * e.rate
    return log_mass, means, drift


def _flat(ends: list[_End], finite_part: Array, x: Array) -> tuple[Array, Array, Array]:
    """The mass is L mass + rest, and the integrals are L^2 second + L first + O(1)."""
    mass, rest = np.zeros(finite_part.shape), finite_part
    first, second = np.zeros((2, *ends[0].levels.shape))
    for e in ends:
        height, edge = np.exp(e.level), (e.side * x).max() + (x[1] - x[0]) / 2
        mass, rest = mass + height * e.rate, rest + height * (e.offset - edge)
        first += height * e.rate * (e.levels + e.slopes * e.offset)
        second += height * e.rate**2 * e.slopes / 2
    shift = np.where(second == 0, 0.0, second * rest / mass**2)
    return np.log(mass), first / mass - shift, second / mass
