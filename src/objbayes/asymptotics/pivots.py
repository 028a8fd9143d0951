"""Tail probabilities and limits from the Wald statistic, r, r* and the Lugannani-Rice formula."""

from functools import cached_property

import numpy as np
from scipy.special import erfcx, ndtr, ndtri, ndtri_exp

from objbayes.asymptotics.profile import Profile, Step
from objbayes.asymptotics.summits import solve
from objbayes.asymptotics.tangent import Canonical
from objbayes.errors import ModelError, unknown_name
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly
from objbayes.priors.density import Density

WALD = ("wald", "plain_wald")  # on the scale where the quantity is unbounded, and on its own
METHODS = (*WALD, "profile", "rstar", "lugannani_rice")

# Rounding swamps log(q / r) / r near the m.l.e., where it is interpolated through these points.
_NEAR = 0.06, 0.5  # their spacing in standard errors, which grows with the rounding error
_UNDERFLOW = 40.0  # a normal tail beyond this is 0
_KNOTS = np.array([-3.0, -2, -1, 1, 2, 3])
_INTERPOLATE = np.linalg.inv(np.vander(_KNOTS))


class Pivot:
    """A statistic that is nearly standard normal at the true value, and decreases in the quantity.

    With a `prior`, r* and Lugannani-Rice approximate the posterior instead. Arrays have shape
    (Q, members), and are NaN where the formula does not apply; `failures` explains the members
    for which it applies nowhere.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        quantity: Quantity,
        method: str = "rstar",
        prior: Density | None = None,
        profile: Profile | None = None,
    ) -> None:
        if method not in METHODS:
            raise ModelError(unknown_name("method", method, METHODS))
        self.method, self.prior, self.scale = method, prior, quantity.scale
        self.profile = profile or Profile(likelihood, quantity)
        self.failures = self.profile.failures
        self._at = self.profile.supremum if method == "profile" else self.profile.at

    @classmethod
    def on(cls, profile: Profile, method: str, prior: Density | None = None) -> "Pivot":
        """Make a pivot from a profile that is at hand."""
        return cls(profile.likelihood, profile.quantity, method, prior, profile)

    @cached_property
    def canonical(self) -> Canonical:
        """The canonical parameter behind the frequentist q."""
        best = self.profile.best
        failed = np.isnan(best.value)[:, None]
        return Canonical(self.profile.likelihood, np.where(failed, np.nan, best.u))

    @cached_property
    def _canonical_at_best(self) -> tuple[Array, Array, Array]:
        profile = self.profile
        phi, jacobian = self.canonical(profile.likelihood.members, profile.best.u)
        sign, size = np.linalg.slogdet(jacobian)
        return phi, sign, profile.log_information / 2 - size

    def q(self, members: Array, step: Step) -> Array:
        """Return the q that goes with r, at points of the profile."""
        if self.prior is None:
            return self._frequentist_q(members, step)
        profile, best = self.profile, self.profile.best.u[members]
        ratio = profile.log_prior(self.prior, best) - profile.log_prior(self.prior, step.u)
        ratio = ratio + (step.log_nuisance - profile.log_information[members]) / 2
        return np.asarray(step.slope * np.exp(ratio))

    def _frequentist_q(self, members: Array, step: Step) -> Array:
        """Return the standardised departure of the m.l.e., in the canonical parameter."""
        best, best_sign, constant = self._canonical_at_best
        phi, jacobian = self.canonical(members, step.u)
        move = solve(jacobian, (best[members] - phi)[:, :, None])[:, :, 0]
        sign, size = np.linalg.slogdet(jacobian)
        factor = np.exp(size + constant[members] - step.log_nuisance / 2)
        return np.asarray((move * step.gradient).sum(1) * sign * best_sign[members] * factor)

    def _adjustment(self, members: Array, step: Step, r: Array) -> Array:
        """Return r* - r."""
        profile = self.profile
        adjustment = np.log(self.q(members, step) / r) / r
        wald = (step.v - profile.centre[members]) / profile.se[members]
        if not (np.abs(wald) < _NEAR[1]).any():
            return np.asarray(adjustment)
        spacing = np.clip(np.cbrt(3e6 * profile.noise), *_NEAR)
        offset = wald / spacing[members]
        if (near := np.abs(offset) < 1).any():
            distinct, index = np.unique(members[near], return_inverse=True)
            each = np.repeat(distinct, len(_KNOTS))
            knots = (spacing * profile.se)[each] * np.tile(_KNOTS, len(distinct))
            knots += profile.centre[each]
            there = profile.at(each, knots)
            root = profile.root(each, there)
            values = (np.log(self.q(each, there) / root) / root).reshape(len(distinct), -1)
            powers = np.vander(offset[near], len(_KNOTS))
            adjustment[near] = (powers @ _INTERPOLATE * values[index]).sum(1)
        return np.asarray(adjustment)

    def _statistic(self, members: Array, step: Step, r: Array) -> Array:
        if self.method == "profile":
            return r
        adjustment = self._adjustment(members, step, r)
        if self.method == "rstar":
            return np.asarray(r + adjustment)
        # The smaller tail is the normal density at r times (Mills' ratio -+ (1/r - 1/q)).
        side = np.copysign(1.0, r)
        difference = np.where(r == 0, adjustment, -np.expm1(-r * adjustment) / r)
        factor = erfcx(np.abs(r) / 2**0.5) / 2 - side * difference / (2 * np.pi) ** 0.5
        return np.asarray(-side * ndtri_exp(np.log(factor) - r * r / 2))

    @quietly
    def statistic(self, x: Array) -> Array:
        """Return the statistic at values `x` of the quantity."""
        if self.method == "wald":
            return np.asarray((self.profile.centre - self.scale.coordinate(x)) / self.profile.se)
        if self.method == "plain_wald":
            return np.asarray((self.profile.estimate - x) / self.profile.estimate_se)

        def evaluate(members: Array, v: Array) -> Array:
            step = self._at(members, v)
            z = self._statistic(members, step, self.profile.root(members, step))
            return np.where(np.isinf(v), self.profile.centre[members] - v, z)

        return self.profile.each(evaluate, self.scale.coordinate(x))

    @quietly
    def tails(self, x: Array) -> Array:
        """Return the confidence below `x` and above it, stacked."""
        z = self.statistic(x)
        lost = np.isnan(z) & ~np.isnan(x + self.profile.centre)
        if lost.any():  # the profile may be out of reach only where the answer is 0 anyway
            v, first_order = self.scale.coordinate(x), Pivot.on(self.profile, "profile")
            for side in (-1, 1):
                target = np.where(lost.any(0), side * _UNDERFLOW, np.nan)[None]
                edge = self.profile.each(first_order._limits, target)
                z = np.where(lost & (side * (edge - v) > 0), side * np.inf, z)
        return np.stack([ndtr(-z), ndtr(z)])

    @quietly
    def density(self, x: Array) -> Array:
        """Return the derivative of the confidence below `x`."""
        profile, v = self.profile, self.scale.coordinate(x)
        if self.method == "plain_wald":
            z, slope = self.statistic(x), 1 / profile.estimate_se
        else:
            h = 1e-2 * (profile.se + 0.1 * np.abs(v - profile.centre))
            points = self.scale.value(v + h * np.arange(-2.0, 3)[:, None, None])
            far, near, z, *right = self.statistic(np.concatenate(points)).reshape(points.shape)
            slope = (8 * (near - right[0]) - (far - right[1])) / (12 * h)
            slope = np.where(np.isinf(v), 0.0, slope * np.exp(-self.scale.log_slope(v)))
        return np.where(slope == 0, 0.0, slope * np.exp(-z * z / 2) / np.sqrt(2 * np.pi))

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the limits that have confidence `p` below them."""
        if self.method == "wald":
            return self.scale.value(self.profile.centre + ndtri(p) * self.profile.se)
        if self.method == "plain_wald":
            return np.asarray(self.profile.estimate + ndtri(p) * self.profile.estimate_se)
        v = self.profile.each(self._limits, -ndtri(p))
        return np.where(
            np.isinf(v), np.where(v < 0, self.scale.low, self.scale.high), self.scale.value(v)
        )

    def _limits(self, members: Array, target: Array) -> Array:
        """Solve statistic = target, moving v and the nuisance parameters in the same steps."""
        profile = self.profile
        found = profile.centre[members] - target * np.where(np.isinf(target), 1, np.nan)
        active = np.flatnonzero(np.isfinite(target + profile.centre[members]))
        each, goal = members[active], target[active]
        se = profile.se[each]
        u = profile.best.u[each] - profile.tangent[each] * (goal * se)[:, None]
        before, drift = None, 0.0
        for turn in range(10 if active.size else 0):
            step = profile.step(each, u)
            r = self.profile.root(each, step)
            z = self._statistic(each, step, r)
            if not turn:  # still far from the profile
                z = np.where(np.abs(z - r) < 2, z, r)
            slope = np.where(np.abs(r) < 1e-3, -1 / se, -step.slope / r)
            if before is not None:  # the secant slope of z - r, bounded so that it cannot mislead
                drift = np.fmax(
                    np.fmin((z - r - before[1]) / (step.v - before[0]) / slope, 1), -0.5
                )
            move = (goal - z) / (slope * (1 + drift))
            before = (step.v, z - r) if turn or u.shape[1] == 1 else None
            size = np.abs(goal - z)
            if turn > 1 and not (unfinished := (size > 1e-5) | (step.distance > 2e-6)).any():
                break
            u = u + step.correction + step.tangent * move[:, None]
        if active.size:
            done = ~unfinished & (slope < 0) & np.isfinite(size + step.distance + step.log_nuisance)
            done &= ~profile.overtopped(each, step)
            found[active] = np.where(done, step.v + move, np.nan)
            if not done.all():
                found[active[~done]] = self._search(each[~done], goal[~done])
        return np.asarray(found)

    def _search(self, members: Array, target: Array) -> Array:
        """Solve statistic = target slowly but surely: walk outwards, then close the bracket."""
        profile, found = self.profile, np.full(len(members), np.nan)
        centre, se = profile.centre[members], profile.se[members]

        def miss(active: Array, v: Array, start: Step | None) -> tuple[Step, Array]:
            each = members[active]
            step = self._at(each, v, start)
            return step, self._statistic(each, step, self.profile.root(each, step)) - target[active]

        active = np.arange(len(members))
        inner, inner_miss = miss(active, centre, None)
        side = np.where(inner_miss > 0, 1.0, -1.0)
        outer, outer_miss = side * np.inf, np.full(len(members), np.nan)
        for _ in range(70):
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
