"""Finding the mass of a posterior that is highest against a wall of the support or prior.

A logarithmic barrier moves the maximum inside, by just the distance over which the density falls
away from the wall. Newton's method then gives the centre and scale that quadrature needs.
"""

from dataclasses import replace

import numpy as np

from objbayes.models.design import Design
from objbayes.models.fences import fences
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.peaks import Batched, Peak, climb
from objbayes.numerics.symbolic import Expr, Program, derivative
from objbayes.numerics.symbolic.functions import log
from objbayes.posterior.target import Target
from objbayes.priors.nonregular import is_regular


def has_walls(target: Target) -> bool:
    """Say whether the prior is truncated, or the likelihood ends abruptly at an observation."""
    return _jumps(target.likelihood.design) or bool(fences(target.prior.log))


def _jumps(design: Design) -> bool:
    return design.model.law.form.moving and not is_regular(design)


def climb_inside(target: Target, members: Array, x: Array, basis: Array) -> Peak:
    """Climb as `climb` does, from points that need not be possible, to one clear of the walls."""
    room = _room(target)

    x = _enter(room, members, x, basis)
    target.settle(members, stack(target.chart.to_u(*x.T), members.shape), np.full(len(x), -np.inf))
    peak = climb(_cushioned(target, room), members, x, basis, rounds=150)
    return replace(peak, value=np.fmax(target(members, peak.x.T[:, None])[0], -np.inf))


def approach_walls(target: Target, peak: Peak) -> Peak:
    """Follow the result of `climb_inside` to the maximum itself, as the barrier is weakened."""
    room, members = _room(target), target.likelihood.members
    for weight in 20.0 ** np.arange(1, 8):
        function = _cushioned(target, room, weight)
        peak = climb(function, members, peak.x, peak.basis / 20, spacing=0.05, tolerance=0.02)
    return replace(peak, value=np.fmax(target(members, peak.x.T[:, None])[0], -np.inf))


def _cushioned(target: Target, room: Batched, weight: float = 1.0) -> Batched:
    def function(members: Array, w: Points) -> Array:
        crowding = (np.maximum(room(members, w), 0) ** -2.0).sum(0)
        return np.asarray(weight * target(members, w) - 0.5 * np.log1p(crowding))

    return function


def _room(target: Target) -> Batched:
    """Return a function for the distances to the walls, of shape (walls, K, L).

    The unit is roughly the change that one observation could detect.
    """
    likelihood, space = target.likelihood, target.likelihood.design.space
    gaps = [_gap(*fence) for fence in fences(target.prior.log)]
    program = Program([x for g in gaps for x in (g, *(derivative(g, u) for u in space.u))], space.u)
    unit = candidates(likelihood, wide=False)[1] * np.sqrt(likelihood.size) if gaps else None

    def room(members: Array, w: Points) -> Array:
        u = stack(target.chart.to_u(*w))
        parts = _support_room(likelihood, members, u) if _jumps(likelihood.design) else []
        if unit is not None:
            table = stack(program(*u), u[0].shape).reshape(len(gaps), -1, *u[0].shape)
            speed = np.linalg.norm(table[:, 1:] * unit[:, None, members], axis=1)
            parts.append(table[:, 0] / speed)
        distances = np.concatenate(parts)
        return np.where(np.isnan(distances), np.inf, distances)

    return room


def _gap(below: Expr, above: Expr) -> Expr:
    return log(above) - log(below) if below.positive and above.positive else above - below


def _support_room(likelihood: Likelihood, members: Array, u: Array) -> list[Array]:
    """Return how far the observations lie inside each end of the support, in spreads."""
    design = likelihood.design
    points = design.model_points(u)
    low, high = design.model.law.form.limits(*points, *design.covariates[:, :, None, None])
    z = likelihood.data(members)[0]
    least, most = z, z
    if (limits := likelihood.limits) is not None:
        # A censored value is only a limit, which may lie outside the support.
        exact = limits.kind[:, None, members if z.shape[2] > 1 else slice(None)] == 0
        least, most = np.where(exact, z, np.inf), np.where(exact, z, -np.inf)
    if design.identical:
        least, most = least.min(0)[None], most.max(0)[None]
    gaps = np.broadcast_arrays(least - low, high - most, u[0])[:2]
    return [gap / likelihood.summary[1][0, members] for gap in gaps]


def _enter(room: Batched, members: Array, x: Array, basis: Array) -> Array:
    """Move each point inside all the walls, asking for an ever smaller margin."""
    x = x.copy()
    for margin in 10.0 ** -np.arange(0, 12, 1.5):
        out = np.flatnonzero(room(members, x.T[:, None])[:, 0].min(0) <= 0)
        if not out.size:
            break

        def closeness(members: Array, w: Points, margin: float = margin) -> Array:
            return np.asarray(-100 * (np.minimum(room(members, w) / margin - 1, 0) ** 2).sum(0))

        x[out] = climb(closeness, members[out], x[out], margin * basis[out], rounds=25).x
    return x
