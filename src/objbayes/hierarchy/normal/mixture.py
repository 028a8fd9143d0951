"""Mixtures of normal distributions: every posterior of β and θ is one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.errors import AccuracyError
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.diagnostics import margin
from objbayes.posterior.distribution import Scaled

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class NormalMixture:
    """Mixtures of N(shift + mean, sd²), with arrays of shape (components, members).

    Moments exist below the order `tail`. `farther()` is the same mixture with the remote
    components that the variance needs. If `chains` is set, the components come from that many
    interleaved, independent chains, whose spread adds to `known_error`.
    """

    weight: Array
    mean: Array
    sd: Array
    shift: Array
    known_error: Array
    tail: float = np.inf
    chains: int = 0
    farther: Callable[[], "NormalMixture"] | None = None

    @cached_property
    def _placement(self) -> tuple[Array, Array]:
        """A centre and a spread that remote, wide components do not disturb."""
        share = self.weight / self.sd
        total = share.sum(0)
        centre = (share * self.mean).sum(0) / total
        spread = np.sqrt((share * ((self.mean - centre) ** 2 + self.sd**2)).sum(0) / total)
        typical = np.exp((self.weight * np.log(self.sd + np.abs(self.mean - centre))).sum(0))
        return centre, np.minimum(spread, 2 * typical)

    @cached_property
    def error(self) -> Array:
        """The numerical error of each member's cdf."""
        if not self.chains:
            return self.known_error
        centre, spread = self._placement
        x = centre + spread * np.array([-1.5, -0.7, 0.0, 0.7, 1.5])[:, None, None]
        below = ndtr((x - self.mean) / self.sd).reshape(len(x), -1, self.chains, len(centre))
        deviation = below.mean(1).std(1, ddof=1).max(0)
        return np.asarray(self.known_error + margin(self.chains) * deviation / np.sqrt(self.chains))

    def _blocks(self, function: Callable[[Array], Array], x: Array) -> Array:
        step = max(_BLOCK // self.sd.size, 1)
        if len(x) <= step:
            return function(x)
        return np.concatenate([function(x[i : i + step]) for i in range(0, len(x), step)], axis=-2)

    def _standard(self, x: Array) -> Array:
        return np.asarray(((x - self.shift)[:, None] - self.mean) / self.sd)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""

        def both(block: Array) -> Array:
            z = self._standard(block)
            sides = (ndtr(np.array([z, -z])) * self.weight).sum(2)
            return np.asarray(sides / sides.sum(0))

        return self._blocks(both, x)

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log density."""
        height = np.log(self.weight / (self.sd * _ROOT_TWO_PI))
        return self._blocks(lambda at: logsumexp(height - 0.5 * self._standard(at) ** 2, 1), x)

    @quietly
    def quantile(self, p: Array) -> Array:
        """Invert the cdf."""
        return self._blocks(self._quantile, p)

    def _quantile(self, p: Array) -> Array:
        """Solve in the nearer tail, by Halley's method on normal scores, within a bracket."""
        centre, spread = self._placement
        side, target = np.where(p > 0.5, -1.0, 1.0), ndtri(np.minimum(p, 1 - p))
        ends = np.isinf(target)
        target[ends] = 0.0
        rate = spread / self.sd
        offset = side[:, None] * ((centre - self.mean) / self.sd)
        first = self.weight * rate / _ROOT_TWO_PI
        second = first * rate
        x = target * np.ones_like(centre)
        low, high = x - np.inf, x + np.inf
        for _ in range(200):
            z = offset + x[:, None] * rate
            height = np.exp(-0.5 * z * z)
            score = ndtri((ndtr(z) * self.weight).sum(1))
            density = (height * first).sum(1)
            slope = density * _ROOT_TWO_PI * np.exp(0.5 * score * score)
            newton = (target - score) / slope
            bend = newton * (score * slope - (height * z * second).sum(1) / density)
            moved = x + newton / np.maximum(1 + 0.5 * bend, 0.3)
            done = np.abs(target - score) + np.abs(bend) < 2e-3
            if done.all():
                break
            above = ~(score < target)
            low, high = np.where(above, low, x), np.where(above, x, high)
            if not (inside := done | ((moved > low) & (moved < high))).all():
                middle = np.sinh(0.5 * (np.arcsinh(low) + np.arcsinh(high)))
                outwards = x + np.where(above, -3, 3) * (1 + np.abs(x))
                moved = np.where(inside, moved, np.where(np.isfinite(middle), middle, outwards))
            x = moved
        return np.asarray(self.shift + (centre + side * spread * np.where(ends, -np.inf, moved)))

    def means(self) -> Array:
        """Return each member's mean; NaN if there is none."""
        mean = self.shift + (self.weight * self.mean).sum(0)
        return np.asarray(mean if self.tail > 1 else mean * np.nan)

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order."""
        if order >= self.tail:
            return np.nan if order % 2 else np.inf
        return self.expectation(lambda x: (x + (self.shift - about)) ** order, order > 1, order + 1)

    @quietly
    def expectation(self, function: Callable[[Array], Array], remote: bool, points: int) -> float:
        """Return the expectation of function(X - shift), with the remote components if asked."""
        mixture = self.farther() if remote and self.farther else self
        nodes, weights = np.polynomial.hermite_e.hermegauss(points)
        values = function(mixture.mean + mixture.sd * nodes) * mixture.weight
        return float(values[mixture.weight[:, 0] > 0].sum(0) @ weights / _ROOT_TWO_PI)


class Rescaled(Scaled[NormalMixture]):
    """The distribution of scale(v), where v is a normal mixture."""

    @quietly
    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order, which is infinite if the scale outgrows a tail."""
        mixture, scale = self.curves, self.scale
        near, far = np.abs(scale.value(np.outer([1e100, 1e110], [-1, 1])))
        power = np.where(np.isinf(far), np.inf, np.log10(far / near) / 10)
        if np.isfinite(mixture.tail) and (heavy := order * power > mixture.tail - 1e-6).any():
            return float((np.array([-np.inf, np.inf])[heavy] ** order).sum())

        def term(v: Array) -> Array:
            return np.asarray((scale.value(v + mixture.shift) - about) ** order)

        rough, fine = (mixture.expectation(term, True, points) for points in (48, 96))
        size = float(np.ptp(self.quantile(np.array([[0.25], [0.75]])))) ** order
        if not abs(rough - fine) <= 1e-3 * (abs(fine) + size):
            raise AccuracyError(
                "This moment depends on a tail too far out to compute. Use the median and an "
                "interval instead."
            )
        return fine
