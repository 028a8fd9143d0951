"""Logarithms of the gamma, beta and Student t distribution functions, accurate in both tails.

The gamma takes log x and the beta logit x, so that they reach where x itself would round away.
SciPy serves until its result is about to underflow, and a continued fraction from there.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array

_HUGE_SHAPE = 1e10  # past it a beta's logit is normal, and SciPy takes milliseconds a point
_TINY = 1e-200
_FAR = 600.0  # exp(-_FAR) is still a normal number
_TERMS = np.arange(1.0, 25.0)[:, None]


def _flat(function: Callable[..., Array]) -> Callable[..., Array]:
    """Let a function of equally long vectors take arrays that broadcast."""

    @wraps(function)
    def wrapper(*args: Any) -> Array:
        arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in args))
        with np.errstate(all="ignore"):
            return function(*(x.ravel() for x in arrays)).reshape(arrays[0].shape)

    return wrapper


def _patch(out: Array, where: Array, function: Callable[..., Array], *args: Array) -> Array:
    if where.any():
        out[where] = function(*(x[where] for x in args))
    return out


def log1mexp(x: Any) -> Any:
    """Return log(1 - exp(x)), for x <= 0."""
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _fraction(tops: list[Array], bottoms: list[Array]) -> Array:
    """Return top / (bottom + top / (bottom + ...)), taking the rows of each list in turn."""
    rest = np.zeros(1)
    for row in range(len(_TERMS) - 1, -1, -1):
        for top, bottom in zip(tops[::-1], bottoms[::-1], strict=True):
            rest = top[row] / (bottom[row] + rest)
    return rest


def _far_lower_gamma(a: Array, t: Array) -> Array:
    from scipy.special import gammaln

    x, k = np.exp(t), _TERMS
    rest = _fraction([-(a + (k - 1)) * x, k * x], [a + 2 * k - 1, a + 2 * k])
    return np.asarray(a * t - x - gammaln(a + 1) - np.log1p(rest / a))


def _far_upper_gamma(a: Array, t: Array) -> Array:
    from scipy.special import gammaln

    x, k = np.exp(t), _TERMS
    rest = _fraction([k * (a - k)], [x + 2 * k + 1 - a])
    return np.where(x == np.inf, -np.inf, a * t - x - gammaln(a) - np.log(x + 1 - a + rest))


def _small_lower_gamma(a: Array, t: Array) -> Array:
    from scipy.special import gammainc

    value = gammainc(a, np.exp(t))
    return _patch(np.log(value), (value < _TINY) | (t < -_FAR), _far_lower_gamma, a, t)


def _small_upper_gamma(a: Array, t: Array) -> Array:
    from scipy.special import gammaincc

    value = gammaincc(a, np.exp(t))
    out = _patch(np.log(value), (value < _TINY) & (t > 3), _far_upper_gamma, a, t)
    return _patch(out, t < -_FAR, lambda *x: log1mexp(_far_lower_gamma(*x)), a, t)


@_flat
def log_lower_gamma(a: Array, t: Array) -> Array:
    """Return log P(a, exp(t)), the regularised lower incomplete gamma function."""
    out = _small_lower_gamma(a, t)
    return _patch(out, out > -0.01, lambda *x: log1mexp(_small_upper_gamma(*x)), a, t)


@_flat
def log_upper_gamma(a: Array, t: Array) -> Array:
    """Return log(1 - P(a, exp(t)))."""
    out = _small_upper_gamma(a, t)
    return _patch(out, out > -0.01, lambda *x: log1mexp(_small_lower_gamma(*x)), a, t)


@_flat
def log_gamma_quantile(a: Array, p: Array) -> Any:
    """Return t with P(a, exp(t)) = p."""
    from scipy.special import gammaincinv, gammaln

    leading = (np.log(p) + gammaln(a + 1)) / a
    return np.where(leading < -40, leading, np.log(gammaincinv(a, p)))


def _far_beta(a: Array, b: Array, t: Array) -> Array:
    from scipy.special import betaln

    log_x, log_rest = -np.logaddexp(0, -t), -np.logaddexp(0, t)
    x, k = np.exp(log_x), _TERMS
    j = k - 1
    odd = -(a + j) * (a + b + j) * x / ((a + 2 * j) * (a + 2 * j + 1))
    rest = _fraction([odd, k * (b - k) * x / ((a + 2 * j + 1) * (a + 2 * k))], [k**0, k**0])
    return np.asarray(a * log_x + b * log_rest - np.log(a) - betaln(a, b) - np.log1p(rest))


def _small_beta(a: Array, b: Array, t: Array) -> Array:
    from scipy.special import betainc, betaincc, expit

    value = betainc(a, b, expit(t))
    rounded = (t > 5) & ((value < 0.999) | (t > 30))
    _patch(value, rounded, lambda a, b, t: betaincc(b, a, expit(-t)), a, b, t)
    out = _patch(np.log(value), (value < _TINY) | (t < -_FAR), _far_beta, a, b, t)
    return _patch(out, t > _FAR, lambda a, b, t: log1mexp(_far_beta(b, a, -t)), a, b, t)


@_flat
def log_beta_cdf(a: Array, b: Array, t: Array) -> Array:
    """Return log I(a, b, expit(t)), the regularised incomplete beta function."""
    from scipy.special import log_ndtr

    out = log_ndtr((t - np.log(a / b)) / np.sqrt(1 / a + 1 / b))
    skewed = ~(np.minimum(a, b) > _HUGE_SHAPE)
    _patch(out, skewed, _small_beta, a, b, t)
    return _patch(
        out, skewed & (out > -0.01), lambda a, b, t: log1mexp(_small_beta(b, a, -t)), a, b, t
    )


@_flat
def logit_beta_quantile(a: Array, b: Array, p: Array) -> Any:
    """Return t with I(a, b, expit(t)) = p."""
    from scipy.special import betainccinv, betaincinv, betaln, logit, ndtri

    out = np.log(a / b) + ndtri(p) * np.sqrt(1 / a + 1 / b)
    skewed = ~(np.minimum(a, b) > _HUGE_SHAPE)
    _patch(out, skewed, lambda a, b, p: logit(betaincinv(a, b, p)), a, b, p)
    _patch(out, skewed & (out > 5), lambda a, b, p: -logit(betainccinv(b, a, p)), a, b, p)
    low = (np.log(p) + np.log(a) + betaln(a, b)) / a
    high = (np.log1p(-p) + np.log(b) + betaln(a, b)) / b
    return np.where(low < -200, low, np.where(high < -200, -high, out))


@_flat
def log_t_cdf(df: Array, x: Array) -> Array:
    """Return the log of Student's t distribution function."""
    tail = log_beta_cdf(df / 2, 0.5, np.log(df) - 2 * np.log(np.abs(x))) - np.log(2)
    return np.asarray(np.where(x < 0, tail, log1mexp(tail)))


@_flat
def t_quantile(df: Array, p: Array) -> Array:
    """Invert Student's t distribution function."""
    t = logit_beta_quantile(df / 2, 0.5, 2 * np.minimum(p, 1 - p))
    return np.asarray(np.sign(p - 0.5) * np.sqrt(df) * np.exp(-t / 2))
