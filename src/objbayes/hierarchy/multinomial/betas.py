"""Mixtures of beta distributions: the posterior of a cell, or of a sum of cells."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
from scipy.special import betainc, betaincc, expit, gammaln, logit, ndtr, ndtri, xlog1py, xlogy

from objbayes.hierarchy.multinomial.dirichlet import log_rising
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.roots import solve_monotone

_FARTHEST = 708.0  # the logit beyond which a probability underflows
_NEARLY_NORMAL = 1e8  # from this shape on, Paulson's approximation is right to 1e-10
_RESOLVED = 1e-9  # the least spread of the logit, relative to its size, that a search can follow
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class BetaMixture:
    """One mixture of Beta(alpha, beta). A quantile too small for a float is returned as 0."""

    weight: Array
    alpha: Array
    beta: Array
    known_error: Array

    @cached_property
    def _logits(self) -> tuple[Array, Array]:
        """Each component's rough centre and spread on the logit scale."""
        return np.log(self.alpha / self.beta), np.sqrt(1 / self.alpha + 1 / self.beta)

    @cached_property
    def error(self) -> Array:
        """The error of the cdf, with what the rounding of a logit adds in narrow components."""
        centres, spreads = self._logits
        rounding = np.minimum(2e-16 * (1 + np.abs(centres)) / spreads, 0.5)
        return np.asarray(self.known_error + self.weight @ rounding)

    def _blocks(self, x: Array) -> list[Array]:
        return np.array_split(x, min(len(x) * len(self.weight) // _BLOCK, len(x)) + 1)

    def _tail(self, v: Array, side: Array) -> Array:
        """Return the probability below each logit v where `side` is 1, and above where it is -1."""
        centre, spread = self._logits
        found = []
        for block in self._blocks(np.column_stack([v, side])):
            at, sign = block.T
            gap = sign[:, None] * (at[:, None] - centre)
            tail = (gap > 0).astype(float)
            # Among many narrow components, only a few are neither wholly below nor wholly above.
            row, part = np.nonzero((np.abs(gap) < 40 * spread) | (spread > 0.1))
            alpha, beta = self.alpha[part], self.beta[part]
            alpha, beta = np.where(sign[row] > 0, [alpha, beta], [beta, alpha])
            tail[row, part] = _cdf(alpha, beta, (sign * at)[row])
            found.append(tail @ self.weight)
        return np.concatenate(found).clip(0, 1)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        v = logit(x[:, 0].clip(0, 1))
        return self._tail(np.tile(v, 2), np.repeat([1, -1], len(v))).reshape(2, -1, 1)

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log density."""
        parts = (np.log(self.weight) + _logpdf(self.alpha, self.beta, at) for at in self._blocks(x))
        log = np.concatenate([logsumexp(part, 1) for part in parts])
        return np.where((x < 0) | (x > 1), -np.inf, log[:, None])

    @quietly
    def quantile(self, p: Array) -> Array:
        """Invert the nearer tail's normal score, which is almost linear in the logit."""
        centres, spreads = self._logits
        centre = self.weight @ centres
        spread = min(np.sqrt(self.weight @ ((centres - centre) ** 2 + spreads**2)), 30.0)

        def score(z: Array, side: Array) -> Array:
            z, side = np.broadcast_arrays(z, side)
            tail = self._tail(centre + spread * z.ravel(), side.ravel())
            return np.asarray(side * ndtri(tail).reshape(z.shape))

        below, above = self._tail(np.array([-_FARTHEST, _FARTHEST]), np.array([1, -1]))
        inside = (p > below) & (1 - p > above)
        z = np.where(inside, ndtri(p), np.nan)
        if spread > _RESOLVED * (1 + abs(centre)):  # a narrower mixture is normal to rounding
            z = solve_monotone(score, z, np.where(p > 0.5, -1, 1))
        return np.asarray(np.where(inside, expit(centre + spread * z), (p > below) | (p >= 1)))

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order, from each component's central moments."""
        total = self.alpha + self.beta
        p, q = self.alpha / total, self.beta / total
        central = [np.ones_like(p), np.zeros_like(p)]
        for r in range(1, order):
            central.append(r * (p * q * central[r - 1] + (q - p) * central[r]) / (total + r))
        terms = sum(
            comb(order, r) * central[r] * (p - about) ** (order - r) for r in range(order + 1)
        )
        return float(self.weight @ terms)


def _cdf(alpha: Array, beta: Array, v: Array) -> Array:
    """Return the cdf at the logits v. At huge shapes SciPy's is slow, and may be NaN."""
    normal, found = np.minimum(alpha, beta) > _NEARLY_NORMAL, np.empty_like(v)
    low, high = ~normal & (v < 0), ~normal & ~(v < 0)
    found[low] = betainc(alpha[low], beta[low], expit(v[low]))
    found[high] = 1 - betainc(beta[high], alpha[high], expit(-v[high]))
    high &= found < 1e-4  # the complement has lost digits; betaincc takes ten times as long
    found[high] = betaincc(beta[high], alpha[high], expit(-v[high]))
    if normal.any():
        found[normal] = ndtr(_paulson(alpha[normal], beta[normal], v[normal])[0])
    return found


def _logpdf(alpha: Array, beta: Array, x: Array) -> Array:
    """Return the log density. At huge shapes the usual formula is lost to cancellation."""
    small, large = np.minimum(alpha, beta), np.maximum(alpha, beta)
    exact = log_rising(large, small) - gammaln(small) + xlogy(alpha - 1, x) + xlog1py(beta - 1, -x)
    z, slope = _paulson(alpha, beta, logit(x))
    normal = np.log(slope / (x * (1 - x))) - 0.5 * (z * z + np.log(2 * np.pi))
    return np.asarray(np.where(small > _NEARLY_NORMAL, np.fmax(normal, -np.inf), exact))


def _paulson(alpha: Array, beta: Array, v: Array) -> tuple[Array, Array]:
    """Return the normal score of the logit v, and its slope, by the cube root of the F ratio."""
    a, b, excess = 1 / (9 * alpha), 1 / (9 * beta), np.expm1((v - np.log(alpha / beta)) / 3)
    root = 1 + excess
    variance = a + b * root**2
    return (excess + a - b * root) / np.sqrt(variance), root * (a + b * root) / (3 * variance**1.5)
