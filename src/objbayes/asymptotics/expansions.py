"""The Laplace marginal posterior, its Edgeworth expansion, and Cornish-Fisher quantiles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.asymptotics.profile import Profile, Step
from objbayes.asymptotics.regularity import NotApplicableError
from objbayes.asymptotics.wald import normal_density
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import Curves
from objbayes.numerics.lines import Accuracy, trace_lines
from objbayes.numerics.matrices import solve
from objbayes.priors.density import Density

_KNOTS = 0.06 * np.array([-4.0, -3, -2, -1, 0, 1, 2, 3, 4])  # in standard errors


def _log_weight(profile: Profile, prior: Density, step: Step) -> Array:
    """Return the log of what multiplies the profile likelihood in the Laplace marginal of v."""
    return np.asarray(profile.log_prior(prior, step.u) - step.log_nuisance / 2)


class Laplace:
    """The marginal posterior with the nuisance parameters integrated by Laplace's method.

    It is normalised numerically. Arrays have shape (Q, members), with NaN for the `failures`.
    """

    @quietly
    def __init__(self, profile: Profile, prior: Density) -> None:
        self.profile, self.prior, self.scale = profile, prior, profile.quantity.scale
        self.failures = dict(profile.failures)
        self._members = members = np.flatnonzero(np.isfinite(profile.centre))
        self._curves: Curves | None = None
        if members.size:
            centre, se = profile.centre[members], profile.se[members]
            curves = trace_lines(self._log_density, centre, se, Accuracy(1e-6))
            good = ~curves.open.any(0) & (curves.relative_error < 1e-4)
            self._members = members[curves.lines[good]]
            self._curves = curves.subset(good) if good.any() else None
        for member in np.setdiff1d(members, self._members):
            self.failures[int(member)] = NotApplicableError(
                "the Laplace marginal has infinite mass, or the profile likelihood ends where "
                "much of its mass remains"
            )

    def _log_density(self, lines: Array, v: Array) -> Array:
        def evaluate(members: Array, v: Array) -> Array:
            step = self.profile.at(members, v)
            return np.asarray(step.value + _log_weight(self.profile, self.prior, step))

        return self.profile.each(evaluate, v, self._members[lines])

    def _spread(self, function: Callable[[Curves, Array], Array], x: Array) -> Array:
        x = x + 0.0 * self.profile.centre
        out = np.full(x.shape, np.nan)
        if self._curves is not None:
            out[:, self._members] = function(self._curves, x[:, self._members])
        return out

    def tails(self, x: Array) -> Array:
        """Return the probability below `x` and above it, stacked."""
        v = self.scale.coordinate(x)
        below = self._spread(lambda curves, v: curves.tails(v)[0], v)
        return np.stack([below, self._spread(lambda curves, v: curves.tails(v)[1], v)])

    @quietly
    def density(self, x: Array) -> Array:
        """Return the density at `x`."""
        v = self.scale.coordinate(x)
        log = self._spread(Curves.logpdf, v) - self.scale.log_slope(v)
        return np.where(np.isinf(v), 0.0, np.exp(log))

    def quantile(self, p: Array) -> Array:
        """Invert the cdf."""
        return self.scale.value(self._spread(Curves.quantile, p))


class Edgeworth:
    """The posterior's expansion about the m.l.e., on the quantity's own scale, through order 1/n.

    The scalar expansion is applied to the Laplace marginal, which keeps its order. Quantiles are
    Cornish and Fisher's. Results are NaN where the series is no longer a distribution.
    """

    @quietly
    def __init__(self, profile: Profile, prior: Density) -> None:
        self.scale = scale = profile.quantity.scale
        self.failures, members = profile.failures, profile.likelihood.members
        self.centre, self.se = profile.estimate, profile.estimate_se
        v = profile.centre + profile.se * _KNOTS[:, None]
        step = profile.at(np.tile(members, len(v)), v.ravel())
        stretch = scale.log_slope(v)
        # Polynomials in w, through the profile's exact slope and through the log weight.
        slope = step.slope.reshape(v.shape) * np.exp(-stretch) * self.se
        weight = _log_weight(profile, prior, step).reshape(v.shape) - stretch
        w = (scale.value(v) - self.centre) / self.se
        powers = w.T[:, :, None] ** np.arange(len(v))
        slope, weight = solve(powers, np.stack([slope.T, (weight - weight[0]).T], -1)).T
        self.k3, self.k4 = 2 * slope[2], 6 * slope[3]
        self.a1, self.a2 = weight[1], 2 * weight[2] + weight[1] ** 2

    @cached_property
    def _second_order(self) -> tuple[Array, Array, Array]:
        return self.a2 / 2, self.a1 * self.k3 / 6 + self.k4 / 24, self.k3**2 / 72

    def _corrections(self, w: Array) -> tuple[Array, Array]:
        """Return the terms of the cdf of orders n^(-1/2) and 1/n."""
        c2, c4, c6 = self._second_order
        second = c2 * w + c4 * (w**3 + 3 * w) + c6 * (w**5 + 5 * w**3 + 15 * w)
        return self.a1 + self.k3 * (w * w + 2) / 6, second

    def _standardised(self, x: Array) -> tuple[Array, Array]:
        w = np.clip((x - self.centre) / self.se, -50, 50)
        return w, normal_density(w)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return the probability below `x` and above it, stacked."""
        w, normal = self._standardised(x)
        shift = normal * sum(self._corrections(w))
        tails = np.stack([ndtr(w) - shift, ndtr(-w) + shift])
        tails = np.where((tails >= 0).all(0), tails, np.nan)
        v = self.scale.coordinate(x) + 0 * self.centre
        return np.where(np.isinf(v), np.stack([v > 0, v < 0]), tails)

    @quietly
    def density(self, x: Array) -> Array:
        """Return the density at `x`."""
        (c2, c4, c6), (w, normal) = self._second_order, self._standardised(x)
        series = 1 + self.a1 * w + self.k3 * w**3 / 6
        series = series + c2 * (w * w - 1) + c4 * (w**4 - 3) + c6 * (w**6 - 15)
        density = np.where(series >= 0, normal * series / self.se, np.nan)
        return np.where(np.isinf(self.scale.coordinate(x)), 0.0, density)

    def _cornish_fisher(self, z: Array) -> Array:
        u, g = self._corrections(z)
        return np.asarray(z + u + g + z * u * u / 2 - u * (self.a1 * z + self.k3 * z**3 / 6))

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the Cornish-Fisher quantiles."""
        z = ndtri(p)
        w = self._cornish_fisher(z)
        x = self.centre + self.se * w
        valid = (self._cornish_fisher(z + 1e-4) > w) & (x > self.scale.low) & (x < self.scale.high)
        return np.where(valid, x, np.nan)
