"""Finding the mass of a posterior that is highest against a wall, where the support moves.

A logarithmic barrier moves the maximum inside, by just the distance over which the density falls
away from the wall. Newton's method then gives the centre and scale that quadrature needs.
"""

from dataclasses import replace

import numpy as np

from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.peaks import Peak, climb
from objbayes.posterior.target import Target
from objbayes.priors.nonregular import is_regular


def has_walls(target: Target) -> bool:
    """Say whether the likelihood ends abruptly where the support meets an observation."""
    design = target.likelihood.design
    return design.model.law.form.moving and not is_regular(design)


def climb_inside(target: Target, members: Array, x: Array, basis: Array) -> Peak:
    """Climb as `climb` does, from points that need not be possible, to one clear of the walls."""

    def cushioned(members: Array, w: Points) -> Array:
        crowding = (np.maximum(_room(target, members, w), 0) ** -2.0).sum(0)
        return np.asarray(target(members, w) - 0.5 * np.log1p(crowding))

    peak = climb(cushioned, members, _enter(target, members, x, basis), basis, rounds=150)
    return replace(peak, value=np.fmax(target(members, peak.x.T[:, None])[0], -np.inf))


def _room(target: Target, members: Array, w: Points) -> Array:
    """Return how far the observations lie inside each end, in spreads, of shape (gaps, K, L)."""
    likelihood, design = target.likelihood, target.likelihood.design
    points = design.model_points(stack(target.chart.to_u(*w)))
    low, high = design.model.law.form.limits(*points, *design.covariates[:, :, None, None])
    z = likelihood.data(members)[0]
    least, most = (z.min(0)[None], z.max(0)[None]) if design.identical else (z, z)
    if (limits := getattr(likelihood, "limits", None)) is not None:
        # A censored value is only a limit, which may lie outside the support.
        exact = limits.kind[:, None, members if z.shape[2] > 1 else slice(None)] == 0
        least, most = np.where(exact, z, np.inf), np.where(exact, z, -np.inf)
    gaps = np.concatenate(np.broadcast_arrays(least - low, high - most, w[0])[:2])
    return np.asarray(np.where(np.isnan(gaps), np.inf, gaps) / likelihood.summary[1][0, members])


def _enter(target: Target, members: Array, x: Array, basis: Array) -> Array:
    """Move each point until the support holds every observation, asking for ever less margin."""
    x = x.copy()
    for margin in 10.0 ** -np.arange(0, 12, 1.5):
        out = np.flatnonzero(~(_room(target, members, x.T[:, None]) > 0).all(0)[0])
        if not out.size:
            break

        def closeness(members: Array, w: Points, margin: float = margin) -> Array:
            shortfall = np.minimum(_room(target, members, w) / margin - 1, 0)
            return np.asarray(-100 * (shortfall**2).sum(0))

        x[out] = climb(closeness, members[out], x[out], margin * basis[out], rounds=25).x
    return x
