"""Searches for the directions in which a posterior has infinite mass.

Most improper posteriors have a well-behaved mode, and diverge where the density is minute. These
probes look there; the quadrature itself finds any divergence that carries visible mass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, permutations

import numpy as np

from objbayes.errors import ImproperPosteriorError
from objbayes.models.charts import Chart
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, scatter, stack
from objbayes.numerics.peaks import Peak
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_RADII = np.concatenate([2.0 ** np.arange(2, 15), 2.0 ** np.arange(17, 42, 6)])
_LOG_STEPS = np.log(_RADII[1:] / _RADII[:-1])[:, None, None]
_CLOSER = np.arange(-3, 4) / 4  # in steps of _RADII, around the last that can be computed


@dataclass(frozen=True)
class Probe:
    """What rays from the mode found: divergences by member, and points to climb from (d, C, L)."""

    divergences: dict[int, str]
    members: Array
    rises: Array


def improper(prior: Density, direction: str) -> ImproperPosteriorError:
    """Word the refusal of a posterior that diverges in `direction`."""
    return ImproperPosteriorError(
        f"The posterior under the {prior.rule} prior is improper: "
        f"its mass is infinite as {direction}."
    )


def limit_of(chart: Chart, direction: Array) -> str:
    """Word a direction in the chart's coordinates, as in "sigma -> 0"."""
    parts = [
        f"{name} -> " + f"{scale.high if step > 0 else scale.low:g}".replace("inf", "infinity")
        for name, scale, step in zip(chart.names, chart.scales, direction, strict=True)
        if step
    ]
    return " and ".join(parts)


@cache
def _directions(d: int, logs: tuple[int, ...]) -> Array:
    """Return the axes and diagonals, and lines of slope 2 among the coordinates `logs`."""
    eye = np.eye(d)
    pairs = list(combinations(eye, 2)) if d <= 4 else []
    pairs += [(a, b / 2) for a, b in permutations(eye[list(logs)], 2) if d <= 3]
    half = np.array([*eye, *(a + b for a, b in pairs), *(a - b for a, b in pairs)])
    return np.concatenate([half[:d], -half[:d], half[d:], -half[d:]])


def probe_rays(target: Target, members: Array, peak: Peak) -> Probe:
    """Follow straight lines far out from near the mode.

    If the integral along a line in general position is infinite, so is the whole. Where the
    density rises again there may be another mode.
    """
    found = _follow_rays(target, members, peak)
    # A "mode" 1e65 times beyond the data's own size is where the search ran out of floating point.
    chart, likelihood = target.chart, target.likelihood
    if not np.abs(peak.x).max() > 150:
        return found
    size = np.abs(likelihood.design.model.law.form.to_y(likelihood.z)).max((0, 1))[members]
    limit = 150 + 2 * np.abs(np.log(np.where(size > 0, size, 1.0)))
    beyond = chart.logarithmic & (np.abs(peak.x) > limit[:, None])
    if not any(chart.quantity.v is u for u in chart.space.u):
        beyond[:, 0] = False  # a derived quantity may truly be that extreme
    lost = {int(i): limit_of(chart, peak.x[i] * beyond[i]) for i in np.flatnonzero(beyond.any(1))}
    return replace(found, divergences={**found.divergences, **lost})


def _follow_rays(target: Target, members: Array, peak: Peak) -> Probe:
    count, d = peak.x.shape
    logs, sd = target.chart.logarithmic, np.linalg.norm(peak.basis, axis=-1).T
    shaped = logs & bool(target.likelihood.design.model.law.symmetry.shapes)
    directions = _directions(d, tuple(np.flatnonzero(shaped).tolist()))
    # Coordinates on a log scale share one unit, as their ridges tend to have simple slopes.
    unit = np.where((directions * logs).T[:, :, None] != 0, sd[:, None], np.inf).min(0)
    unit = np.maximum(unit, 0.01)
    steps = directions.T[:, :, None] * np.where(
        logs[:, None, None], np.fmin(unit, 1e300), sd[:, None]
    )
    origin = peak.x.T + 0.2 * sd * scatter(d, 1)
    w = origin[:, None, None] + _RADII[:, None, None] * steps[:, None]
    values = target(members, w.reshape(d, -1, count)).reshape(w.shape[1:])
    falls = values[:-1] - values[1:]
    slow = falls <= _LOG_STEPS + 0.01
    slow[1:] |= (falls[1:] < falls[:-1] / 4) & (_LOG_STEPS[1:] == _LOG_STEPS[0])
    odd = np.flatnonzero(slow.any((0, 1), where=values[1:] > -np.inf))
    if not odd.size:
        return Probe({}, odd, np.empty((d, 0, 0)))

    def along(radii: Array) -> Array:
        at = origin[:, None, None, odd] + radii * steps[:, None, :, odd]
        return target(members[odd], at.reshape(d, -1, len(odd)), strict=True).reshape(at.shape[1:])

    w, values = w[..., odd], along(_RADII[:, None, None])
    oblique = np.count_nonzero(directions % 1, axis=1, keepdims=True) > 0
    endless = _levels_off(along, values, unit[:, odd], oblique)
    divergences = {
        int(odd[i]): limit_of(target.chart, directions[endless[:, i].argmax()])
        for i in np.flatnonzero(endless.any(0))
    }
    rising = np.where(values[1:] > values[:-1], values[1:], -np.inf).reshape(-1, len(odd))
    again = np.flatnonzero((rising > -np.inf).any(0) & ~endless.any(0))
    best = np.argsort(-rising[:, again], axis=0, kind="stable")[:4]
    return Probe(divergences, odd[again], w[:, 1:].reshape(d, -1, len(odd))[:, best, again])


def _levels_off(
    along: Callable[[Array], Array], values: Array, unit: Array, oblique: Array
) -> Array:
    """Say which rays have infinite mass, judging by the last stretch that rounding leaves.

    An `oblique` ray that rises there may only be about to cross a ridge, so it must be level.
    """
    radii, known = np.broadcast_to(_RADII[:, None, None], values.shape), _leading(values)
    stretch = _last_three(radii, values)
    steepest = np.where((stretch[1, 2] > stretch[1, 1]) & ~oblique, 50, 0.02)
    if (cut := (known >= 1) & (known < len(_RADII))).any():
        index = known - 1 + _CLOSER[:, None, None]
        closer = np.exp(np.interp(index, np.arange(len(_RADII)), np.log(_RADII)))
        stretch = np.where(cut, _last_three(closer, along(closer)), stretch)
    radii, values = stretch
    # Followed to the end, a ray must fall faster than 1 / r.
    whole = (radii[2] > 1e9) | (unit == np.inf)
    heavy = (values[1] - values[2] < 1.001 * np.log(radii[2] / radii[1])) & (radii[2] > 1e3)
    # Cut short, it must have levelled off, but for noise or a slope that dies away as e^-r does.
    lengths = np.diff(radii, axis=0) * unit
    before, slope = -np.diff(values, axis=0) / lengths
    pattern = np.diff(np.exp((radii[0] - radii) * unit), axis=0) / lengths
    dying = np.fmin(np.fmax(1.1 * before * pattern[1] / pattern[0], 0), 0.1)
    level = (slope < 1e-3 + dying) | ((np.abs(before) < 1e-3) & (slope < 0.01))
    level &= (slope > -steepest) & (radii[2] * unit > 8)
    return np.asarray(np.where(whole, heavy, level))


def _last_three(radii: Array, values: Array) -> Array:
    picked = np.maximum(_leading(values) - np.array([3, 2, 1])[:, None, None], 0)
    return np.take_along_axis(np.array([radii, values]), picked[None], 1)


def _leading(values: Array) -> Array:
    """Count the values before the first NaN, along the first axis."""
    return np.asarray(np.logical_and.accumulate(~np.isnan(values), axis=0).sum(0))


def probe_frontier(target: Target, members: Array, peak: Peak) -> dict[int, str]:
    """Find searches that climbed far along a log scale, and stopped only because rounding did."""
    chart, count = target.chart, len(members)
    start = stack(chart.to_w(*candidates(target.likelihood, wide=False)[0][:, 0]))[:, members]
    travel = np.where(chart.logarithmic[:, None], peak.x.T - start, 0.0)
    travel[~(np.abs(travel) > 12)] = 0
    far = np.arange(count)[travel.any(0)]
    if not far.size:
        return {}
    onward = peak.x.T[:, None, far] + np.array([[-8.0], [2.0], [6.0], [10.0]]) * np.sign(
        travel[:, None, far]
    )
    behind, just_ahead, *ahead = target(members[far], onward, strict=True)
    blind = np.isnan(ahead).all(0) & (behind > peak.value[far] - 100)
    blind &= ~(just_ahead < peak.value[far] - 1)  # that would be a true mode
    return {int(i): limit_of(chart, travel[:, i]) for i in far[blind]}


def probe_corners(target: Target, members: Array, peak: Peak) -> dict[int, str]:
    """Go very far along one log scale, from well off the mode in another.

    A density there that dwarfs the mode's grows without limit in a wedge too narrow for the rays.
    """
    d, logs = peak.x.shape[1], tuple(np.flatnonzero(target.chart.logarithmic).tolist())
    if not 2 <= len(logs) <= 6:
        return {}
    corners = _corners(d, logs)
    w = peak.x.T[:, None] + corners.T[:, :, None]
    above = target(members, w) > peak.value + 1e6
    if not above.any():
        return {}
    # The cause must be a flattened likelihood, not a prior extrapolated this far.
    above &= np.abs(target.likelihood(members, target.chart.to_u(*w))) < 1e8
    return {
        int(i): limit_of(target.chart, corners[above[:, i].argmax()])
        for i in np.flatnonzero(above.any(0))
    }


@cache
def _corners(d: int, logs: tuple[int, ...]) -> Array:
    axes = np.eye(d)[list(logs)]
    return np.array(
        [x * a + y * b for a, b in permutations(axes, 2) for x in (1e9, -1e9) for y in (12, -12)]
    )
