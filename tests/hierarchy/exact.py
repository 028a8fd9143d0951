"""Posteriors by dense quadrature in extended precision, sharing no code with the library."""

import mpmath as mp
import numpy as np
from scipy import special


def _panels(low, high, width, breaks=()):
    """Return Gauss's nodes and weights on panels that also end at `breaks`."""
    edges = np.unique([*np.arange(low, high, width), *np.clip(breaks, low, high)])
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def _normalised(log, weights):
    weights = weights * np.exp(log - log.max()).astype(float)
    return weights / weights.sum()


class OneOutcome:
    """The posterior under flat coefficients. The cdf of tau is known at `taus` only."""

    def __init__(self, y, se, covariates, prior, taus):
        y, se = np.longdouble(y), np.longdouble(se)
        self.best = best = se.argmin()  # measuring from this unit loses the fewest digits
        self.origin = np.append(y[best], covariates[best])
        self.y, self.se = y - y[best], se
        self.design = np.column_stack([se**0, np.longdouble(covariates) - covariates[best]])
        low, high = np.log([se.min(), se.max() + np.ptp(y)]).astype(float)
        self.u, widths = _panels(low - 25, high + 45, min(0.5, 2 / len(y) ** 0.5), np.log(taus))
        self.v = np.exp(2 * np.longdouble(self.u))[:, None]
        w = 1 / (se**2 + self.v)
        self.beta, self.root, half_log_det, squares = _least_squares(self.design, self.y, w)
        log = np.log(w).sum(1) / 2 - half_log_det - squares / 2
        jeffreys = 2 * self.u + np.log((w * w).sum(1)) / 2
        log += {
            "auto": self.u,
            "constant": 2 * self.u,
            "reference": jeffreys,
            "overall_jeffreys": jeffreys + half_log_det,
            "berger_deely": 2 * self.u + np.log(w).mean(1),
        }[prior]
        self.weights = _normalised(log, widths)

    def tau(self, x):
        return (self.u < np.log(x)[:, None]) @ self.weights

    def _mixture(self, x, row, offset=0, variance=0):
        variance = variance + ((row[..., None] * self.root).sum(1) ** 2).sum(1)
        z = (x[:, None] - offset - (row * self.beta).sum(1)) / np.sqrt(variance)
        return special.ndtr(z.astype(float)) @ self.weights

    def coefficient(self, j, x):
        if j:
            return self._mixture(x, np.eye(len(self.origin))[j])
        return self._mixture(x - self.origin[0], np.append(1, -self.origin[1:]))

    def theta(self, i, x):
        pull = self.se[i] ** 2 / (self.se[i] ** 2 + self.v)
        own = (self.v / (self.se[i] ** 2 + self.v))[:, 0]
        row = pull * self.design[i]
        return self._mixture(x - self.origin[0], row, own * self.y[i], own * self.se[i] ** 2)


def _least_squares(design, y, w):
    """Orthogonalise twice. Return β, a root of its covariance, log √det(Z'WZ) and the squares."""
    size = design.shape[1]
    columns = np.sqrt(w) * np.vstack([design.T, y])[:, None]
    root = np.tile(np.eye(size + 1, dtype=w.dtype), (len(w), 1, 1))
    half_log_det = 0
    for j, column in enumerate(columns):
        for i in [*range(j)] * 2:
            along = (column * columns[i]).sum(1, keepdims=True)
            column -= along * columns[i]
            root[:, :, j] -= along * root[:, :, i]
        if j < size:
            length = np.sqrt((column**2).sum(1, keepdims=True))
            column /= length
            root[:, :, j] /= length
            half_log_det += np.log(length[:, 0])
    return -root[:, :size, size], root[:, :size, :size], half_log_det, (columns[-1] ** 2).sum(1)


class Cells:
    """The hierarchical posterior of a multinomial, given the log prior density of a.

    The cdf of a is known at `points` only.
    """

    def __init__(self, counts, cells, log_prior, points):
        self.n, self.cells = counts.sum(), cells
        pairs = np.transpose(np.unique(counts[counts > 0], return_counts=True))
        low, high = np.log(points[[0, -1]])
        step = min((high - low) / 5, 1.0)
        self.u, widths = _panels(low - 20 * step, high + 35 * step, step, np.log(points))
        self.a = np.exp(self.u)

        def log_likelihood(a):
            terms = [*((a, x, r) for x, r in pairs), (cells * a, self.n, -1)]
            return sum(int(r) * (mp.loggamma(z + int(x)) - mp.loggamma(z)) for z, x, r in terms)

        with mp.workdps(40 + len(str(cells))):
            log = np.array([log_likelihood(mp.mpf(a)) for a in self.a])
            log = (log - log.max()).astype(float)
        self.weights = _normalised(log + log_prior(self.a) + self.u, widths)

    def concentration(self, x):
        return (self.a < x[:, None]) @ self.weights

    def cell(self, count, x):
        alpha, beta = count + self.a, self.n - count + float(self.cells - 1) * self.a
        total, huge = alpha + beta, np.minimum(alpha, beta) > 1e11
        found = special.ndtr((x[:, None] * total - alpha) / np.sqrt(alpha * beta / total))
        found[:, ~huge] = special.betainc(alpha[~huge], beta[~huge], x[:, None])
        return found @ self.weights
