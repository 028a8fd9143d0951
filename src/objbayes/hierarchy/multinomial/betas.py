"""Mixtures of beta distributions: the posterior of a cell, or of a sum of cells."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
from scipy.special import betainc, betaincc, betaincinv, expit, gammaln, xlog1py, xlogy

from objbayes.hierarchy.multinomial.dirichlet import log_rising
from objbayes.numerics.arrays import Array, logsumexp, quietly

_LOWEST, _HIGHEST = -708.0, 37.0  # logits of the least and greatest probabilities held in full
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class BetaMixture:
    """One mixture of Beta(alpha, beta). A quantile too small for a float is returned as 0."""

    weight: Array
    alpha: Array
    beta: Array
    error: Array

    @cached_property
    def _reach(self) -> tuple[Array, Array]:
        """Limits beyond which each component has no mass worth computing."""
        total = self.alpha + self.beta
        mean, margin = self.alpha / total, 12 * np.sqrt(self.alpha * self.beta / total) / total
        margin += 80 / total + 1e-15 * mean + (len(total) == 1)
        return mean - margin, mean + margin

    def _side(self, x: Array, upper: bool) -> Array:
        """Return one tail's probability at points x of shape (Q, 1)."""
        if len(x) > 1 and len(x) * len(self.weight) > _BLOCK:
            return np.concatenate([self._side(part, upper) for part in np.array_split(x, 2)])
        low, high = self._reach
        tail = np.array(x <= low if upper else x >= high, dtype=float)
        row, part = np.nonzero((x > low) & (x < high))
        function = betaincc if upper else betainc
        tail[row, part] = function(self.alpha[part], self.beta[part], x[row, 0].clip(0, 1))
        return np.asarray(tail @ self.weight).clip(0, 1)

    @quietly
    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        return np.array([self._side(x, upper) for upper in (False, True)])[..., None]

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log density."""
        if len(x) > 1 and len(x) * len(self.weight) > _BLOCK:
            return np.concatenate([self.logpdf(part) for part in np.array_split(x, 2)])
        small, large = np.minimum(self.alpha, self.beta), np.maximum(self.alpha, self.beta)
        height = np.log(self.weight) + log_rising(large, small) - gammaln(small)
        log = logsumexp(height + xlogy(self.alpha - 1, x) + xlog1py(self.beta - 1, -x), 1)
        return np.where((x < 0) | (x > 1), -np.inf, log[:, None])

    @quietly
    def quantile(self, p: Array) -> Array:
        """Invert the cdf, on the logit scale."""

        def miss(v: Array, p: Array) -> Array:
            return np.asarray(self._side(expit(v).reshape(-1, 1), False).reshape(v.shape) - p)

        if len(self.weight) == 1:
            x = betaincinv(self.alpha, self.beta, p)
        else:
            from scipy.optimize.elementwise import find_root

            tolerances = {"xrtol": 1e-14, "xatol": 1e-13}
            found = find_root(miss, (_LOWEST, _HIGHEST), args=(p,), tolerances=tolerances)
            x = np.where(found.success, expit(found.x), 1.0)
        return np.where(p >= 1, 1.0, np.where(miss(np.array(_LOWEST), p) >= 0, 0.0, x))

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
