"""The choice of a in the prior Dirichlet(a, ..., a), for n observations in m cells.

No sum here takes more than some thousands of terms, whatever m and n are.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, zeta

from objbayes.numerics.arrays import Array, quietly

_PLAIN_TERMS, _POINTS, _GROWTH = 200, 8, 1.08
_LONGEST_SUM = 20_000
_LARGE = 1e3


@lru_cache(maxsize=8)
def summation(n: int) -> tuple[Array, Array, Array]:
    """Return x, n - x and weights that sum over x = 0, ..., n a function smooth away from the ends.

    Terms near the ends are taken one by one, and ever longer runs between by Gauss's rule for sums.
    """
    if n < 10 * _PLAIN_TERMS:
        x = np.arange(n + 1.0)
        return x, n - x, np.ones(n + 1)
    halves = []
    for count in (n // 2 + 1, n - n // 2):
        panels = int(np.log(count / _PLAIN_TERMS) / np.log(_GROWTH))
        edges = np.geomspace(_PLAIN_TERMS, count, panels + 1).round()
        length, order = np.diff(edges)[:, None], np.arange(1.0, _POINTS)
        jacobi = np.zeros((panels, _POINTS, _POINTS))
        beside = order / 2 * np.sqrt((length**2 - order**2) / (4 * order**2 - 1))
        jacobi[:, range(1, _POINTS), range(_POINTS - 1)] = beside
        offsets, vectors = np.linalg.eigh(jacobi)
        nodes = np.append(np.arange(_PLAIN_TERMS), edges[:-1, None] + (length - 1) / 2 + offsets)
        halves.append((nodes, np.append(np.ones(_PLAIN_TERMS), length * vectors[:, 0] ** 2)))
    (low, first), (high, second) = halves
    return np.append(low, n - high), np.append(n - low, high), np.append(first, second)


@quietly
def log_rising(z: Any, h: Any) -> Array:
    """Return log Γ(z + h) - log Γ(z), without its cancellation at large z."""

    def remainder(x: Any) -> Any:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x

    stirling: Array = (
        (z - 0.5) * np.log1p(h / z) + h * (np.log(z + h) - 1) + remainder(z + h) - remainder(z)
    )
    plain: Array = gammaln(z + h) - gammaln(z)
    return np.asarray(np.where(np.minimum(z, z + h) > 50, stirling, plain))


def log_likelihood(a: Array, cells: int, values: Array, repeats: Array) -> Array:
    """Return the log of (32), up to a constant, where `repeats` cells hold each of `values`."""
    occupied = np.array([log_rising(x, values) @ repeats for x in a.flat]).reshape(a.shape)
    return np.asarray(occupied - log_rising(cells * a, values @ repeats))


@quietly
def log_reference_prior(a: Array, cells: int, n: int) -> Array:
    """Return the log of (33): half the log of J, the Fisher information about a divided by m."""
    information = np.array([_information(float(x), float(cells), n) for x in a.flat])
    return np.asarray(0.5 * np.log(information).reshape(a.shape))


def _information(a: float, m: float, n: int) -> float:
    """Evaluate J with its leading terms cancelled exactly: as printed, it loses every digit."""
    if not 0 < a < np.inf:
        return np.nan
    mean, total = n / m, m * a
    reach = mean + 12 * np.sqrt(mean * (n + total) / (1 + total)) + 50 * (1 + n / total)
    j, _, weights = summation(n - 1)
    if min(reach, n) <= _LONGEST_SUM:
        x = np.arange(min(np.ceil(reach), n))
        steps = np.log((n - x) / (x + 1) * (a + x) / ((m - 1) * a + (n - x - 1)))
        log_mass = np.append(0.0, np.cumsum(steps))
        above = np.cumsum(np.exp(log_mass - log_mass.max())[::-1])[::-1]
        terms = above[2:] / above[0] * x[1:] / (a + x[1:]) ** 2
        if total < n:
            return float(weights @ (j / (total + j) ** 2) - terms.sum()) / a
        return float(terms @ x[1:] - weights @ (j / (total + j)) ** 2 / m) / a / a
    if a > _LARGE:
        return _by_moments(a, m, n)
    x, rest, share = summation(n)
    log_mass = np.where(x > 0, log_rising(x + 1, a - 1), gammaln(a))
    log_mass += np.where(rest > 0, log_rising(rest + 1, total - a - 1), gammaln(total - a))
    mass = share * np.exp(log_mass - log_mass.max())
    upper = a + np.maximum(x, 1)
    partial = digamma(upper) - digamma(a + 1) - a * (zeta(2, a + 1) - zeta(2, upper))
    return float(weights @ (j / (total + j) ** 2) - mass @ partial / mass.sum()) / a


def _by_moments(a: float, m: float, n: int) -> float:
    """Expand E trigamma(a + X) about the mean of X, which serves when a and n / m are large."""
    mean = n / m
    if a > (limit := 1e7 * mean):
        return _by_moments(limit, m, n) * (limit / a) ** 4
    s, total = a + mean, m * a
    variance = mean * (1 - 1 / m) * (n + total) / (1 + total)
    third = variance * (1 - 2 / m) * (2 * n + total) / (2 + total)
    known = (1 - 1 / m) * mean * (a + s) / (2 * (a * s) ** 2)
    known += (1 - 1 / m**2) * mean * (a * a + a * s + s * s) / (6 * (a * s) ** 3)
    return known - variance * (1 + 1.5 / s + 3 * variance / s**2) / s**3 + third / s**4


def reference_distance_optimum(cells: int, n: int) -> float:
    """Return the a whose cells' posteriors are nearest, on average, to their reference ones."""
    from scipy.optimize import brentq

    x, rest, weights = summation(n)
    mass = weights * np.exp(log_rising(x + 1, -0.5) + log_rising(rest + 1, -0.5)) / np.pi

    def slope(total: float) -> float:
        own = digamma(x + total / cells) - digamma(x + 0.5)
        others = digamma(rest + total * (1 - 1 / cells)) - digamma(rest + 0.5)
        whole = digamma(n + total) - digamma(n + 1)
        return float(mass @ (own / cells + others * (1 - 1 / cells) - whole))

    return float(brentq(slope, 0.3, 3.0, xtol=1e-13)) / cells
