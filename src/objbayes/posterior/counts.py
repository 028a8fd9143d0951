"""The predictive distribution of a count.

Probabilities are listed near one end of the range. Beyond, they vary so slowly that a corrected
integral of their smooth continuation gives their sums, however long the tail.
"""

from dataclasses import dataclass

import numpy as np

from objbayes.models.domains import Domain, between
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.mixture import Mixture, continuous_mixture

_LISTED, _AT_ONCE = 1024, 32
_NOTHING = 1e-13


@dataclass(frozen=True)
class Counts:
    """Whole numbers: listed `values` with their `probabilities`, and flanks with their masses."""

    domain: Domain
    values: Array
    probabilities: Array
    flanks: list[tuple[float, Interpolated]]
    error: Array

    @quietly
    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        k, p = np.floor(x), self.probabilities
        place = np.searchsorted(self.values, k, "right")
        both = np.array([np.append(0, np.cumsum(p)), np.append(np.cumsum(p[::-1])[::-1], 0)])
        both = both[:, place]
        for mass, flank in self.flanks:
            inside = (k > flank.scale.low) & (k + 1 < flank.scale.high)
            slope = np.exp(flank.logpdf(k + 1)) - np.exp(flank.logpdf(k))
            correction = np.where(inside, slope / 24, 0.0)
            both += mass * (flank.tails(k + 0.5) + np.array([-correction, correction]))
        return np.asarray(both.clip(0, 1))

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log probability of x."""
        place = np.searchsorted(self.values[:-1], x)
        p = np.where(self.values[place] == x, self.probabilities[place], 0.0)
        for mass, flank in self.flanks:
            p = p + np.where(x == np.floor(x), mass * np.exp(flank.logpdf(x)), 0.0)
        return np.asarray(np.log(p))

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the least count with probability at least p at or below it."""
        ends = [flank.quantile(np.array([[1e-15], [1 - 1e-15]]))[:, 0] for _, flank in self.flanks]
        known = np.concatenate([self.values, *ends]).clip(-1e300, 1e300)
        low, high = (
            np.full(p.shape, np.floor(known.min()) - 1),
            np.full(p.shape, np.ceil(known.max())),
        )
        for _ in range(90):
            far = high - low > 1e4 + np.minimum(np.abs(low), np.abs(high))
            middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
            middle = np.floor(np.where(far, middle, (low + high) / 2))
            if not ((middle > low) & (middle < high)).any():
                break
            reached = self.tails(middle)[0] >= p - 1e-12 * np.minimum(p, 1 - p) - 2e-16
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        bottom, top = self.domain.low, self.domain.high
        return np.where(p <= 0, bottom, np.where(p >= 1, top, high.clip(bottom, top)))

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order."""
        listed = float(self.probabilities @ (self.values - about) ** order)
        return listed + sum(mass * flank.moment(order, about) for mass, flank in self.flanks)


def count_mixture(mixture: Mixture, domain: Domain) -> Counts:
    """Return the mixture's distribution over the whole numbers of `domain`."""
    low, high = domain.low, domain.high
    if np.isinf(low) and np.isinf(high):
        values = np.round(mixture.guess()[1]) + np.arange(_LISTED) - _LISTED // 2
    else:
        steps = np.arange(min(_LISTED, high - low + 1))
        upward = np.isinf(high) or (np.isfinite(low) and 2 * mixture.guess()[1] <= low + high)
        values = low + steps if upward else high - steps
    parts = np.empty((0, len(mixture.totals)))
    while len(parts) < len(values) and 1 - parts.sum() > _NOTHING:
        parts = np.vstack([parts, mixture.density(values[len(parts) : len(parts) + _AT_ONCE])])
    order = np.argsort(values[: len(parts)])
    values, parts = values[order], parts[order]
    error, flanks = mixture.error(np.cumsum(parts, 0)).max(), []
    rest = 1 - parts.sum()
    for start, stop in ((low - 0.5, values[0] - 0.5), (values[-1] + 0.5, high + 0.5)):
        if stop - start >= 1 and rest > 1e3 * _NOTHING:
            found = continuous_mixture(mixture, between(start, stop))
            if (mass := float(found.masses.sum())) > _NOTHING:
                flanks.append((mass, found.distribution))
                error += found.distribution.error[0]
    total = parts.sum() + sum(mass for mass, _ in flanks)
    flanks = [(mass / total, flank) for mass, flank in flanks]
    error += abs(total - 1) + 1e-9
    return Counts(domain, values, parts.sum(1) / total, flanks, np.array([error]))
