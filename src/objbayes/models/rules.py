"""Quadrature and summation rules over one observation, at many parameter points at once.

`given` has shape (d + covariates, P): the unconstrained parameters, then the covariates.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from objbayes.errors import AccuracyError, ModelError
from objbayes.models.components import LogDensity
from objbayes.models.form import Form
from objbayes.numerics.arrays import Array, Points, logsumexp, quietly, stack
from objbayes.numerics.curves import Curves, log_stretch, stretch
from objbayes.numerics.lines import Accuracy, refine, visit
from objbayes.numerics.peaks import climb
from objbayes.numerics.survey import survey
from objbayes.numerics.symbolic import Program

_ACCURACY = Accuracy(tolerance=3e-9, depth=40.0, steepest=4.0, reach=600.0)
# A rule evaluates the density afresh at its own nodes, so a smooth one needs only rough pieces.
_SMOOTH_RULE = Accuracy(tolerance=3e-5, depth=34.0, steepest=7.0, reach=600.0)
_HEAD = 72  # terms summed exactly at each end of a long range of integers
_NOISY = 150  # nodes; a smooth density takes fewer
_MOST_NODES = 400_000
_T = np.arange(-3.6, 4.0, 0.09)[:, None]  # a double-exponential rule for (0, inf)
_TAIL_X, _TAIL_WEIGHT = np.exp(1.3 * np.sinh(_T)), 1.3 * np.sinh(_T) + np.log(0.117 * np.cosh(_T))


@dataclass(frozen=True)
class Rule:
    """Nodes z of shape (items, Q, P), and the logs of their probabilities, of shape (Q, P)."""

    z: Array
    log_weight: Array


def onto(s: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Map the real line onto (low, high); also return the log of the derivative."""
    below, above = np.isfinite(low), np.isfinite(high)
    if not (below.any() or above.any()):
        return s, np.zeros_like(s)
    soft = np.logaddexp(0, -np.abs(s))
    near = (high - low) * np.exp(-np.abs(s) - soft)
    z = np.where(
        below,
        np.where(above, np.where(s < 0, low + near, high - near), low + np.exp(s)),
        np.where(above, high - np.exp(-s), s),
    )
    log_slope = np.where(
        below,
        np.where(above, np.log(high - low) - np.abs(s) - 2 * soft, s),
        np.where(above, -s, 0.0),
    )
    return z, log_slope


def _off(z: Array, low: Array, high: Array) -> Array:
    """Invert `onto`, giving an infinity outside (low, high)."""
    s = np.where(np.isfinite(low), np.log(np.maximum(z - low, 0)), 0.0)
    s = np.where(np.isfinite(high), s - np.log(np.maximum(high - z, 0)), s)
    return np.where(np.isfinite(low) | np.isfinite(high), s, z)


@quietly
def density_curves(
    density: Program,
    given: Array,
    low: Array,
    high: Array,
    taper: bool = False,
    accuracy: Accuracy = _ACCURACY,
) -> Curves:
    """Interpolate a scalar density between `low` and `high`, in the coordinate of `onto`."""

    def integrand(lines: Array, s: Array, _: Array) -> Array:
        z, log_slope = onto(s, low[lines], high[lines])
        value = density(z, *given[:, lines])[0] + log_slope
        if taper:
            value += _log_taper(z - low[lines]) + _log_taper(high[lines] - z)
        value = np.where(value == np.inf, np.nan, value)  # y has rounded onto a pole at its bound
        # Far from the centre NaN is an overflow; close to it, the log of a negative number.
        return stack([np.where(np.isnan(value) & (np.abs(s) < 30), -np.inf, value)], s.shape)

    count, allowance = len(low), np.full(len(low), -np.inf)
    found = survey(integrand, np.zeros(count), np.ones(count), np.empty((0, count)), allowance)
    nodes = found.nodes(np.arange(count))
    if isinstance(density, LogDensity) and density.centres is not None:
        centres = _off(stack(density.centres(*given), low.shape), low, high)
        centres = np.where(np.isfinite(centres), centres, found.centre)
        nodes = visit(integrand, found, nodes, centres, np.full(centres.shape, np.inf))
    return refine(integrand, found, nodes, allowance, accuracy)


def _log_taper(distance: Array) -> Array:
    """Rise from 0 to 1 over _HEAD integers, smoothly enough for sums to equal integrals."""
    return np.asarray(-np.logaddexp(0, -1.5 * np.sinh(np.clip((distance - _HEAD / 2) / 9, -9, 9))))


def continuous_rule(
    density: Program, given: Array, low: Array, high: Array, taper: bool = False
) -> Rule:
    """Return a rule for the part of a scalar density between `low` and `high`."""
    smooth = taper or density.smooth
    curves = density_curves(density, given, low, high, taper, _SMOOTH_RULE if smooth else _ACCURACY)
    # Rounding noise makes a line useless, and so long that it would slow down the whole batch.
    length = smooth * (curves.last - curves.first)
    rough = taper | ~(curves.relative_error < _SMOOTH_RULE.tolerance)
    noisy = length > np.where(rough, _NOISY, 4 * _NOISY)
    s, log_weight = curves.rule(floor=np.where(noisy, np.inf, 1e-24)[curves.owner])
    z, log_slope = onto(s, low, high)
    log_weight += log_slope + density(z, *given)[0]
    if taper:
        log_weight += _log_taper(z - low) + _log_taper(high - z)
    log_weight = np.where(log_weight < np.inf, log_weight, -np.inf)
    log_weight[:, curves.open.any(0) | noisy] = np.nan
    return Rule(z[None], log_weight)


def continuous_log_odds(
    density: Program, given: Array, low: Array, high: Array, cut: Array
) -> Array:
    """Return log Pr(Z <= cut) - log Pr(Z > cut), to good relative accuracy however far out."""
    s = _off(cut, low, high)
    _, first, line = np.unique(given, axis=1, return_index=True, return_inverse=True)
    line = line.ravel()
    order = np.argsort(line, kind="stable")
    rank = np.empty_like(line)  # of each cut among those on its line
    rank[order] = np.arange(len(s)) - np.searchsorted(line[order], line[order])
    table = np.zeros((rank.max() + 1, len(first)))
    table[rank, line] = s
    curves = density_curves(density, given[:, first], low[first], high[first])
    below, above = curves.tails(table)[:, rank, line]
    odds = np.log(below / above)
    far = np.flatnonzero((np.abs(odds) > 9) & np.isfinite(s))
    if far.size:  # integrate the small tail by itself, in steps that its slope sets

        def log_density(x: Array) -> Array:
            z, log_slope = onto(x, low[far], high[far])
            return np.asarray(np.fmax(density(z, *given[:, far])[0] + log_slope, -np.inf))

        start, side = s[far], np.sign(odds[far])
        step = 1e-6 * side * np.abs(start - curves.centre[line[far]])
        length = np.abs(step / (log_density(start) - log_density(start + step)))
        terms = log_density(start + side * length * _TAIL_X) + _TAIL_WEIGHT
        log_tail = logsumexp(terms) + np.log(length)
        odds[far] = side * (np.log1p(-np.exp(log_tail)) - log_tail)
    return np.asarray(odds)


def discrete_rule(density: Program, given: Array, low: Array, high: Array) -> Rule:
    """Return a rule for the integers from `low` to `high`.

    A long range is summed exactly near its ends, and integrated in between, where the
    probabilities vary slowly.
    """
    if (high - low).max() <= 2000:
        z = low + np.arange(max((high - low).max() + 1, 1))[:, None]
        return Rule(z[None], np.where(z <= high, np.fmax(density(z, *given)[0], -np.inf), -np.inf))
    if not (np.isfinite(low).all() or np.isfinite(high).all()):
        zero = np.zeros(len(low))
        negative = discrete_rule(density, given, low, zero - 1)
        return _joined(negative, discrete_rule(density, given, zero, high))
    steps, long = np.arange(_HEAD + 1.0)[:, None], high - low > 2 * _HEAD + 1
    z = np.vstack(
        [end + sign * steps for end, sign in ((low, 1), (high, -1)) if np.isfinite(end).all()]
    )
    counted = (z >= low) & (z <= high) & ((np.arange(len(z)) <= _HEAD)[:, None] | (z > low + _HEAD))
    log_weight = np.where(counted, np.fmax(density(z, *given)[0], -np.inf), -np.inf)
    # The integral is needed only where the terms have not died away by the end of the exact part.
    inner = log_weight[_HEAD :: _HEAD + 1].max(0)
    needed = np.flatnonzero(
        long & ~((inner < log_weight.max(0) - 60) & (logsumexp(log_weight) > -1e-9))
    )
    if not needed.size:
        return Rule(z[None], log_weight)
    middle = continuous_rule(density, given[:, needed], low[needed], high[needed], taper=True)
    taper = _log_taper(z - low) + _log_taper(high - z)
    log_weight[:, needed] += np.log(-np.expm1(taper[:, needed]))
    rest = Rule(
        np.tile(z[0], (1, len(middle.z[0]), 1)), np.full((len(middle.z[0]), len(low)), -np.inf)
    )
    rest.z[..., needed], rest.log_weight[:, needed] = middle.z, middle.log_weight
    return _joined(Rule(z[None], log_weight), rest)


def scalar_rule(discrete: bool, density: Program, given: Array, low: Array, high: Array) -> Rule:
    """Return a rule for one item, of either kind."""
    return (discrete_rule if discrete else continuous_rule)(density, given, low, high)


def scalar_quantile(
    discrete: bool, density: Program, p: Array, given: Array, low: Array, high: Array
) -> Array:
    """Return the quantiles of one item at probabilities `p`, of shape (Q, P)."""
    if not discrete:
        return onto(density_curves(density, given, low, high).quantile(p), low, high)[0]
    rule, out = discrete_rule(density, given, low, high), np.empty(p.shape)
    for i, log_weight in enumerate(rule.log_weight.T):
        likely = rule.z[0, log_weight > log_weight.max() - 36, i]
        if not likely.size or np.ptp(likely) > 2e7:
            raise AccuracyError(
                "At these parameters the counts spread over more than 20 million values, too many "
                "to list. Give the model a `quantile` function."
            )
        z = np.arange(np.floor(likely.min()), np.ceil(likely.max()) + 1)
        values = np.fmax(stack(density(z, *given[:, i]), z.shape)[0], -np.inf)
        cumulative = np.cumsum(np.exp(values - values.max()))
        out[:, i] = z[np.searchsorted(cumulative[:-1], p[:, i] * cumulative[-1] * (1 - 1e-13))]
    return out


def _joined(first: Rule, second: Rule) -> Rule:
    return Rule(np.hstack([first.z, second.z]), np.vstack([first.log_weight, second.log_weight]))


def vector_rule(form: Form, density: Program, given: Array) -> Rule:
    """Return a product rule for a vector observation, refined until it holds all of the mass."""
    count = given.shape[1]
    smooth = [i for i, domain in enumerate(form.domains) if not domain.discrete]
    lattice = [i for i, domain in enumerate(form.domains) if domain.discrete]
    start = np.array([np.clip(0.0, d.low, d.high) if d.discrete else 0.0 for d in form.domains])
    centre, basis = np.tile(start[:, None], count), np.empty((count, 0, 0))

    def along_smooth(members: Array, x: Points) -> Array:
        z: list[Array] = list(centre[:, None, members])
        for i, item in zip(smooth, x, strict=True):
            z[i] = item
        return np.asarray(density(*z, *given[:, members])[0])

    if smooth:
        eye = np.tile(np.eye(len(smooth)), (count, 1, 1))
        peak = climb(along_smooth, np.arange(count), centre[smooth].T, eye, tolerance=1e-3)
        centre[smooth], basis = peak.x.T, peak.basis
    rule, previous = None, np.full(count, np.inf)
    for level in range(6):
        step = 0.55 / 1.5**level
        t = step * np.arange(-(half := round((4.4 + 2 * level) / step)), half + 1)
        axes = [
            np.arange(max(d.low, -24 * 3**level), min(d.high, 24 * 3**level) + 1)
            for d in (form.domains[i] for i in lattice)
        ]
        if len(t) ** len(smooth) * math.prod(map(len, axes)) > _MOST_NODES:
            break
        grid = np.array(list(product(*[t] * len(smooth), *axes))).T
        z = np.empty((len(start), grid.shape[1], count))
        z[lattice] = grid[len(smooth) :, :, None]
        z[smooth] = centre[smooth, None] + (basis @ stretch(grid[: len(smooth)])).transpose(1, 2, 0)
        cell = (log_stretch(grid[: len(smooth)]) + np.log(step)).sum(0)
        volume = cell[:, None] + np.linalg.slogdet(basis)[1]
        rule = Rule(z, np.fmax(stack(density(*z, *given), z[0].shape)[0] + volume, -np.inf))
        mass = np.exp(logsumexp(rule.log_weight))
        if not (np.fmin(np.abs(mass - 1), np.abs(mass - previous)) > 1e-9).any():
            break
        previous = mass
    if rule is None:
        raise ModelError(
            f"An observation with {len(start)} items is too long to integrate over. Give the model "
            "its `information`, or a prior of your own."
        )
    return rule
