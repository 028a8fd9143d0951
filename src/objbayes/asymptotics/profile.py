"""The profile likelihood of a quantity v(u), for a batch of data sets.

The constraint is kept by a Lagrange multiplier, so no coordinate has to be solved for. With
g the gradient of v, and J the negative Hessian of (log likelihood - multiplier * v), the
nuisance information enters every formula through the bordered determinant g' adj(J) g.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from objbayes.asymptotics.regularity import NotApplicableError, estimate
from objbayes.asymptotics.traits import has_humps, onto_observations
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.matrices import solve
from objbayes.numerics.peaks import climb
from objbayes.numerics.symbolic import Program, derivative
from objbayes.priors.density import Density

_BLOCK = 4_000_000  # elements in the largest intermediate array
_NEWTON_STEPS, _STRIDES = 14, 60  # the most at one value of v, and along the profile
_MOST_SEARCHED = 12  # parameters, in a search without derivatives


@dataclass
class Step:
    """Newton's view, from points `u`, of the profile at their own values `v` of the quantity."""

    u: Array  # (L, d)
    v: Array
    gradient: Array  # of v
    value: Array  # the profile log likelihood
    slope: Array  # its derivative in v
    correction: Array  # the move to the constrained maximum
    distance: Array  # its length in standard deviations; NaN where the curvature is wrong
    tangent: Array  # du/dv along the profile
    bordered: Array

    def updated(self, where: Array, other: "Step", keep: Array) -> "Step":
        """Take the points `where` from `other`, and then keep only the points `keep`."""
        pairs = ((getattr(other, f.name), getattr(self, f.name)) for f in fields(self))
        return Step(*(np.where(where, new.T, old.T).T[keep] for new, old in pairs))

    @cached_property
    def log_nuisance(self) -> Array:
        """The log of g' adj(J) g; NaN if it is negative, as it is at a saddle."""
        sign, size = np.linalg.slogdet(self.bordered)
        return np.where(sign < 0, size, np.nan)


class _Derivatives:
    """Computes a quantity's v, gradient and Hessian, skipping the entries that are always 0."""

    def __init__(self, design: Design, quantity: Quantity) -> None:
        u = design.space.u
        gradient = [derivative(quantity.v, x) for x in u]
        pairs = [
            (i, j) for i, g in enumerate(gradient) for j in range(len(u)) if g.depends_on(u[j])
        ]
        self.curved = tuple(np.array(pairs).T)
        second = [derivative(gradient[min(pair)], u[max(pair)]) for pair in pairs]
        self.program = Program([quantity.v, *gradient, *second], u)


class Profile:
    """The likelihood of each member, maximised at fixed values of a quantity.

    `centre` and `se` are the m.l.e. of v and its standard error; NaN where there is none.
    """

    @quietly
    def __init__(self, likelihood: Likelihood, quantity: Quantity) -> None:
        design = likelihood.design
        self.likelihood, self.quantity, self.best = likelihood, quantity, estimate(likelihood)
        self._v = design.memo.get(("derivatives", quantity), lambda: _Derivatives(design, quantity))
        parts = stack(self._v.program(*self.best.u.T), self.best.value.shape).T
        gradient = parts[:, 1 : len(design.space) + 1]
        direction = (self.best.covariance @ gradient[:, :, None])[:, :, 0]
        variance = (direction * gradient).sum(1) + 0 * self.best.value
        self.failures = dict(self.best.failures)
        for member in np.flatnonzero(~(variance > 0) | np.isinf(variance)):
            cause = f"{quantity.name} is stationary or undefined at the maximum of the likelihood"
            self.failures.setdefault(int(member), NotApplicableError(cause))
            variance[member] = np.nan
        self.centre, self.se = parts[:, 0] + 0 * variance, np.sqrt(variance)
        self.tangent = direction / variance[:, None]
        # The most points to treat at once.
        self.block = max(_BLOCK // (len(likelihood.weights) * (design.loadings[0].size + 8)), 1)

    @cached_property
    def log_information(self) -> Array:
        """The log determinant of the observed information at the m.l.e."""
        return np.asarray(np.linalg.slogdet(self.best.information)[1])

    @cached_property
    def estimate(self) -> Array:
        """The m.l.e. of the quantity, on its own scale."""
        return self.quantity.scale.value(self.centre)

    @cached_property
    def estimate_se(self) -> Array:
        """Its standard error."""
        return np.asarray(self.se * np.exp(self.quantity.scale.log_slope(self.centre)))

    def log_prior(self, prior: Density, u: Array) -> Array:
        """Return the log density of a prior at points u of shape (L, d)."""
        design = self.likelihood.design
        log = design.memo.get(("log prior", prior), lambda: Program([prior.log], design.space.u))
        return np.asarray(log(*u.T)[0])

    def each(
        self, function: Callable[[Array, Array], Array], x: Array, members: Array | None = None
    ) -> Array:
        """Apply function(members, values) to all of x, of shape (Q, members), a block at a time."""
        members = self.likelihood.members if members is None else members
        flat, each, size = (x + 0.0 * members).ravel(), np.tile(members, len(x)), self.block
        parts = [
            function(each[i : i + size], flat[i : i + size]) for i in range(0, len(flat), size)
        ]
        return np.concatenate(parts or [flat]).reshape(len(x), len(members))

    @cached_property
    def noise(self) -> Array:
        """The rounding error of each member's log likelihood."""
        likelihood = self.likelihood
        return np.nan_to_num(likelihood.rounding(likelihood.members, self.best.u.T) / 4)

    @cached_property
    def grain(self) -> Array:
        """The rounding error of each member's m.l.e., in standard errors."""
        se = np.sqrt(np.diagonal(self.best.covariance, axis1=1, axis2=2))
        return np.asarray(np.nan_to_num(np.spacing(np.abs(self.best.u)) / se).max(1))

    def root(self, members: Array, step: Step) -> Array:
        """Return the signed root r of the likelihood ratio; NaN above the supposed maximum."""
        gap, square = self.centre[members] - step.v, 2 * (self.best.value[members] - step.value)
        wald = np.abs(gap) / self.se[members]
        if (wald < 0.1).any():  # the difference cancels, and a cubic through the slopes does not
            tiny = wald < np.clip(self.noise[members] ** 0.25, 2e-3, 0.1)
            square = np.where(tiny, np.abs(2 * gap * step.slope + wald**2) / 3, square)
        return np.asarray(np.copysign(np.sqrt(square), gap))

    def step(self, members: Array, u: Array) -> Step:
        """Take the quadratic approximation at points u of shape (L, d)."""
        count, d = u.shape
        score, hessian = self.likelihood.derivatives(members, u)
        parts = stack(self._v.program(*u.T), (count,)).T
        gradient = parts[:, 1 : d + 1]
        bordered, right = np.zeros((count, d + 1, d + 1)), np.zeros((count, d + 1, 2))
        bordered[:, :d, :d] = -hessian
        bordered[:, d, :d] = bordered[:, :d, d] = gradient
        right[:, :d, 0], right[:, d, 1] = score, 1.0
        if self._v.curved:
            direction = (self.best.covariance[members] @ gradient[:, :, None])[:, :, 0]
            multiplier = (direction * score).sum(1) / (direction * gradient).sum(1)
            bordered[:, *self._v.curved] += multiplier[:, None] * parts[:, d + 1 :]
        solution = solve(bordered, right)
        correction, slope = solution[:, :d, 0], solution[:, d, 0]
        gain = ((score - slope[:, None] * gradient) * correction).sum(1)
        value = self.likelihood(members, u.T[:, None])[0] + gain / 2
        distance = np.sqrt(np.where((gain > -1e-12) & (value > -np.inf), np.abs(gain), np.nan))
        return Step(
            u,
            parts[:, 0],
            gradient,
            value,
            slope,
            correction,
            distance,
            solution[:, :d, 1],
            bordered,
        )

    def _converge(self, members: Array, v: Array, u: Array) -> tuple[Array, Array]:
        """Run Newton's method while it contracts. Return u, NaN on failure, and the tangent."""
        found, tangent = np.full(u.shape, np.nan), np.full(u.shape, np.nan)
        active, last = np.arange(len(v)), np.full(len(v), np.inf)
        unit = self.se[members] + 1e-3 * np.abs(v - self.centre[members])
        for _ in range(_NEWTON_STEPS):
            step = self.step(members[active], u)
            miss = v[active] - step.v
            u = u + step.correction + step.tangent * miss[:, None]
            size = step.distance + np.abs(miss) / unit[active]
            done = (size < 1e-6) | ((size < 1e-4) & (size > 0.5 * last))
            if done.any():
                done &= step.log_nuisance > -np.inf
                found[active[done]], tangent[active[done]] = u[done], step.tangent[done]
            keep = ~done & (size < last)
            if not keep.any():
                break
            active, u, last = active[keep], u[keep], size[keep]
        return found, tangent

    @quietly
    def constrained(self, members: Array, v: Array, start: Step | None = None) -> Array:
        """Return the constrained maxima (L, d), following the profile from `start` or the m.l.e.

        They are NaN where the profile ends on the way: at a boundary, or where it forks.
        """
        if start is None:
            u, here, tangent = self.best.u[members], self.centre[members], self.tangent[members]
        else:
            u, here, tangent = start.u.copy(), start.v.copy(), start.tangent.copy()
        origin, se = self.centre[members], self.se[members]
        reach = 3 * se + np.abs(here - origin)
        active = np.flatnonzero(np.isfinite(v - here))
        for _ in range(_STRIDES):
            if not active.size:
                break
            left = (v - here)[active]
            move = np.clip(left, -reach[active], reach[active])
            goal = np.where(move == left, v[active], here[active] + move)
            guess = u[active] + tangent[active] * move[:, None]
            found, slope = self._converge(members[active], goal, guess)
            good = np.isfinite(found[:, 0])
            moved = active[good]
            u[moved], here[moved], tangent[moved] = found[good], goal[good], slope[good]
            reach[active] = np.abs(move) * np.where(good, 2.5, 0.25)
            stuck = reach < 1e-3 * (se + np.abs(here - origin))
            active = np.flatnonzero(np.isfinite(v - here) & (here != v) & ~stuck)
        return np.where((here == v)[:, None], u, np.nan)

    @quietly
    def at(self, members: Array, v: Array, start: Step | None = None) -> Step:
        """Return the profile at v, of shape (L,)."""
        step = self.step(members, self.constrained(members, v, start))
        step.value[self.overtopped(members, step)] = np.nan
        return step

    def overtopped(self, members: Array, step: Step) -> Array:
        """Find points that are beaten by moving a free location onto one of the observations."""
        if not has_humps(self.likelihood.design, self.quantity.v):
            return np.zeros(len(members), dtype=bool)
        moved = onto_observations(self.likelihood, members, step.u)
        return np.asarray((self.likelihood(members, moved) > step.value + 1e-6).any(0))

    @quietly
    def supremum(self, members: Array, v: Array, start: Step | None = None) -> Step:
        """Return the profile at v, even where the nuisance parameters go to their boundary."""
        step, likelihood = self.at(members, v, start), self.likelihood
        charts = likelihood.design.charts(self.quantity)
        lost = np.flatnonzero(np.isnan(step.value) & np.isfinite(v - self.centre[members]))
        d = step.u.shape[1]
        if not (lost.size and charts and 1 < d <= _MOST_SEARCHED) or likelihood.walled:
            return step
        chart, each, held = charts[0], members[lost], v[lost]

        def value(points: Array, rest: Points) -> Array:
            return likelihood(each[points], chart.to_u(held[None, points], *rest))

        sd = np.sqrt(self.best.covariance[each][:, chart.kept, chart.kept])
        first, basis = self.best.u[each][:, chart.kept], sd[:, None] * np.eye(d - 1)
        peak = climb(value, np.arange(len(lost)), first, basis, spacing=0.01, tolerance=1e-4)
        step.u[lost] = stack(chart.to_u(held, *peak.x.T)).T
        step.v[lost], step.value[lost] = held, np.where(peak.converged, peak.value, np.nan)
        step.value[self.overtopped(members, step)] = np.nan
        return step
