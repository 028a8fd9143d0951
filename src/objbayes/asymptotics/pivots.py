"""Tail probabilities and limits from r, r* and the Lugannani-Rice formula."""

from functools import cached_property

import numpy as np
from scipy.special import erfcx, ndtr, ndtri, ndtri_exp

from objbayes.asymptotics.inversion import Inversion
from objbayes.asymptotics.profile import Profile, Step
from objbayes.asymptotics.tangent import Canonical
from objbayes.asymptotics.wald import normal_density
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.matrices import solve
from objbayes.priors.density import Density

# Rounding swamps log(q / r) / r near the m.l.e., where it is interpolated through these points.
_NEAR = 0.06, 0.5  # their spacing in standard errors, which grows with the rounding error
_KNOTS = np.array([-3.0, -2, -1, 1, 2, 3])
_INTERPOLATE = np.linalg.inv(np.vander(_KNOTS))
_UNDERFLOW = 40.0  # a normal tail beyond this is 0


class Pivot:
    """A statistic that is nearly standard normal at the true value, and decreases in the quantity.

    `method` is "profile" (r), "rstar" or "lugannani_rice". With a `prior`, the last two approximate
    the posterior instead. Arrays have shape (Q, members), and are NaN where the formula does not
    apply; `failures` explains the members for which it applies nowhere.
    """

    def __init__(self, profile: Profile, method: str = "rstar", prior: Density | None = None):
        self.profile, self.method, self.prior = profile, method, prior
        self.scale, self.failures = profile.quantity.scale, profile.failures
        self._at = profile.supremum if method == "profile" else profile.at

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
        spacing = np.maximum(np.cbrt(3e6 * profile.noise), np.sqrt(1e6 * profile.grain)).clip(
            *_NEAR
        )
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

        def evaluate(members: Array, v: Array) -> Array:
            step = self._at(members, v)
            z = self._statistic(members, step, self.profile.root(members, step))
            return np.where(np.isinf(v), self.profile.centre[members] - v, z)

        return self.profile.each(evaluate, self.scale.coordinate(x))

    def _reached(self, x: Array, z: Array) -> Array:
        """Replace a statistic that is out of reach by an infinity, where its tail is 0 anyway."""
        lost = np.isnan(z) & ~np.isnan(x + self.profile.centre)
        for side in (-1, 1) if lost.any() else ():
            target = np.where(lost.any(0), side * _UNDERFLOW, np.nan)[None]
            edge = Pivot(self.profile, "profile")._solve(target)
            z = np.where(lost & (side * (edge - self.scale.coordinate(x)) > 0), side * np.inf, z)
        return z

    def _solve(self, target: Array) -> Array:
        """Return the v at which the statistic is `target`."""
        return self.profile.each(Inversion(self.profile, self._statistic, self._at), target)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return the confidence below `x` and above it, stacked."""
        z = self._reached(x, self.statistic(x))
        return np.stack([ndtr(-z), ndtr(z)])

    @quietly
    def density(self, x: Array) -> Array:
        """Return the derivative of the confidence below `x`."""
        profile, v = self.profile, self.scale.coordinate(x)
        h = 1e-2 * (profile.se + 0.1 * np.abs(v - profile.centre))
        points = self.scale.value(v + h * np.arange(-2.0, 3)[:, None, None])
        far, near, z, *right = self.statistic(np.concatenate(points)).reshape(points.shape)
        slope = (8 * (near - right[0]) - (far - right[1])) / (12 * h)
        density = slope * np.exp(-self.scale.log_slope(v)) * normal_density(z)
        return np.where(np.isinf(v) | (np.abs(self._reached(x, z)) > _UNDERFLOW), 0.0, density)

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the limits that have confidence `p` below them."""
        scale, v = self.scale, self._solve(-ndtri(p))
        return np.where(np.isinf(v), np.where(v < 0, scale.low, scale.high), scale.value(v))
