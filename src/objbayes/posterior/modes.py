"""The search for a posterior's modes, from starting values that the data supply."""

import numpy as np

from objbayes.models.condensed import condensed
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.peaks import Peak, climb
from objbayes.posterior.target import Target
from objbayes.posterior.walls import climb_inside, has_walls

_STARTS = 5
_BETWEEN = np.array([0.15, 0.3, 0.5, 0.7, 0.85])[:, None, None]


def first_modes(target: Target) -> tuple[Peak, Peak | None]:
    """Climb from the best starting values. Return the highest mode, and any others."""
    likelihood, chart = target.likelihood, target.chart
    members, law = likelihood.members, likelihood.design.model.law
    if (short := condensed(likelihood)) is not None:  # search there, and finish on the whole
        highest, rest = first_modes(Target(short, target.prior, chart))
        found = highest[None] if rest is None else rest
        target.settle(members, stack(chart.to_u(*highest.x.T)), np.full(1, -np.inf))
        return climb_from(target, members, np.moveaxis(found.x, -1, 0), found.basis)
    plain = len(law.symmetry.generators) == len(chart.w) and not likelihood.walled
    u, steps = candidates(likelihood, wide=not plain)
    w = stack(chart.to_w(*u))
    target.settle(members, u[:, 0], np.full(len(members), -np.inf))
    if not plain:
        values = np.fmax(target(members, w), -np.inf)
        best = np.argsort(-values, axis=0, kind="stable")[:_STARTS]
        u, w = (np.take_along_axis(x, best[None], axis=1) for x in (u, w))
        target.settle(members, u[:, 0], values.max(0))
    gradient = stack(chart.gradient(*u), u[0].shape)
    basis = np.zeros((*u[0].shape, len(u), len(u)))
    basis[..., 0, :] = np.moveaxis(gradient * steps[:, None], 0, -1)
    basis[..., range(1, len(u)), chart.kept] = steps[chart.kept].T
    return climb_from(target, members, w, np.where(np.isfinite(basis), basis, 1.0))


def climb_from(target: Target, members: Array, w: Array, basis: Array) -> tuple[Peak, Peak | None]:
    """Climb from points w (d, C, L) with step sizes (C, L, d, d), and sort out distinct modes."""
    d, starts, count = w.shape
    search = climb_inside if has_walls(target) else climb
    found = search(target, np.tile(members, starts), w.reshape(d, -1).T, basis.reshape(-1, d, d))
    others = None
    if starts > 1:
        index = np.arange(starts * count).reshape(starts, count)
        # A mode is preferred to a point on a slope that rises for ever, unless it is far lower.
        merit = (found.value - 30 * ~found.converged)[index]
        ranked = found[np.take_along_axis(index, np.argsort(-merit, axis=0, kind="stable"), axis=0)]
        found, others = ranked[0], _distinct(target, members, ranked)
    u = stack(target.chart.to_u(*found.x.T), (count,))
    target.settle(members, u, found.value)
    return found, others


def _distinct(target: Target, members: Array, ranked: Peak) -> Peak | None:
    """Keep the modes that matter and differ, blanking the rest; None if no member has two."""
    sd = np.linalg.norm(ranked.basis, axis=-1)
    apart = (np.abs(ranked.x[:, None] - ranked.x) > 2 * np.maximum(sd[:, None], sd)).any(-1)
    earlier = np.tri(len(sd), k=-1, dtype=bool)[:, :, None]
    keep = (apart | ~earlier).all(1) & ranked.converged & (ranked.value > ranked.value[0] - 30)
    if keep[1:].any():
        # A search that stalled on a slope has no valley between it and the highest mode.
        u = stack(target.chart.to_u(*ranked.x.transpose(2, 0, 1)), keep.shape)
        between = u[:, None] + _BETWEEN * (u[:, None, :1] - u[:, None])
        w = target.chart.to_w(*between.reshape(len(u), -1, len(members)))
        lowest = np.fmin.reduce(target(members, w).reshape(between.shape[1:]), axis=0)
        keep &= lowest < ranked.value - 0.1
    if not keep[1:].any():
        return None
    keep[0] = keep[1:].any(0)
    x = np.where(keep[:, :, None], ranked.x, np.nan)
    return Peak(x, ranked.value, ranked.basis, keep)[keep.any(1)]
