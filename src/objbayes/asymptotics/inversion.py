"""Finds where along the profile a statistic takes a value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from objbayes.asymptotics.profile import Profile, Step
from objbayes.numerics.arrays import Array

_NEWTON_STEPS, _SEARCH_STEPS = 10, 70


@dataclass(frozen=True)
class Inversion:
    """Solves statistic(members, step, r) = target for v, given that the statistic is near r.

    at(members, v, start) is the profile. A result is infinite if the statistic levels out short of
    its target, and NaN if the profile ends first.
    """

    profile: Profile
    statistic: Callable[[Array, Step, Array], Array]
    at: Callable[[Array, Array, Step | None], Step]

    def __call__(self, members: Array, target: Array) -> Array:
        centre = self.profile.centre[members]
        found = np.where(np.isinf(target), centre - target, np.nan)
        for method in (self._newton, self._search):
            if (left := np.isnan(found) & np.isfinite(target + centre)).any():
                found[left] = method(members[left], target[left])
        return found

    def _newton(self, members: Array, target: Array) -> Array:
        """Solve quickly or not at all, moving v and the nuisance parameters in the same steps."""
        profile, se = self.profile, self.profile.se[members]
        u = profile.best.u[members] - profile.tangent[members] * (target * se)[:, None]
        before, drift = None, 0.0
        for turn in range(_NEWTON_STEPS):
            step = profile.step(members, u)
            r = profile.root(members, step)
            z = self.statistic(members, step, r)
            if not turn:  # still far from the profile
                z = np.where(np.abs(z - r) < 2, z, r)
            slope = np.where(np.abs(r) < 1e-3, -1 / se, -step.slope / r)
            if before is not None:  # the secant slope of z - r, bounded so that it cannot mislead
                secant = (z - r - before[1]) / (step.v - before[0])
                drift = np.fmax(np.fmin(secant / slope, 1), -0.5)
            move, miss = (target - z) / (slope * (1 + drift)), np.abs(target - z)
            before = (step.v, z - r) if turn or u.shape[1] == 1 else None
            if turn > 1 and not (unfinished := (miss > 1e-5) | (step.distance > 2e-6)).any():
                break
            u = u + step.correction + step.tangent * move[:, None]
        done = ~unfinished & (slope < 0) & np.isfinite(miss + step.distance + step.log_nuisance)
        return np.where(done & ~profile.overtopped(members, step), step.v + move, np.nan)

    def _search(self, members: Array, target: Array) -> Array:
        """Solve slowly but surely: walk outwards, then close the bracket."""
        profile, found = self.profile, np.full(len(members), np.nan)
        centre, se = profile.centre[members], profile.se[members]

        def miss(active: Array, v: Array, start: Step | None) -> tuple[Step, Array]:
            each = members[active]
            step = self.at(each, v, start)
            return step, self.statistic(each, step, profile.root(each, step)) - target[active]

        active = np.arange(len(members))
        inner, inner_miss = miss(active, centre, None)
        side = np.where(inner_miss > 0, 1.0, -1.0)
        outer, outer_miss = side * np.inf, np.full(len(members), np.nan)
        for _ in range(_SEARCH_STEPS):
            known = np.isfinite(outer_miss)
            share = np.where(known, inner_miss / (inner_miss - outer_miss), 0.5)
            onward = inner.v + side * (se[active] + np.abs(inner.v - centre[active]))
            v = np.where(np.isinf(outer), onward, inner.v + share * (outer - inner.v))
            step, value = miss(active, v, inner)
            short = value * side > 0
            # If the profile has levelled out short of the target, no value is excluded.
            level = np.abs(step.slope * (v - centre[active])) < 1e-3 * np.abs(value)
            level &= short & np.isinf(outer) & (np.abs(v - centre[active]) > 3 * se[active])
            solved = np.abs(value) < 1e-8
            closed = np.abs(outer - inner.v) < np.where(known, 1e-9, 1e-2) * se[active]
            found[active] = np.where(level, outer, np.where(solved | (closed & known), v, np.nan))
            # Anderson and Bjorck's rule keeps regula falsi from stalling at one end.
            shrink = 1 - value / np.where(short, inner_miss, outer_miss)
            shrink = np.where(np.isnan(shrink), 1.0, np.where(shrink > 0, shrink, 0.5))
            inner_miss = np.where(short, value, inner_miss * shrink)
            outer_miss = np.where(short, outer_miss * shrink, value)
            outer = np.where(short, outer, v)
            keep = ~(level | solved | closed) & np.isfinite(inner_miss)
            if not keep.any():
                break
            inner = inner.updated(short, step, keep)
            active, side, outer = active[keep], side[keep], outer[keep]
            inner_miss, outer_miss = inner_miss[keep], outer_miss[keep]
        return found
