"""Special functions for models written in JAX, where JAX's own are missing or inaccurate.

Each is jitted under its own name, by which tracing finds it in `LIBRARY_FUNCTIONS` and evaluates
it with SciPy. The body serves only where a model has to be compiled by XLA.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import betainc, gammainc, gammaincc, gammaln, log_ndtr
from jax.typing import ArrayLike


def _named(function: Callable[..., Any]) -> Callable[..., jax.Array]:
    """Apply `jax.jit`, whose own result has no type."""
    return jax.jit(function)


@_named
def log1p_ratio(z: ArrayLike, a: ArrayLike) -> jax.Array:
    """Return log(1 + a z) / a, which is z at a = 0."""
    x = jnp.multiply(a, z)
    return jnp.where(x == 0, z, jnp.log1p(jnp.maximum(x, -1)) / a)


@_named
def expm1_ratio(s: ArrayLike, a: ArrayLike) -> jax.Array:
    """Invert `log1p_ratio`."""
    x = jnp.multiply(a, s)
    return jnp.where(x == 0, s, jnp.expm1(x) / a)


@_named
def betaln(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """Return the logarithm of the beta function."""
    return gammaln(a) + gammaln(b) - gammaln(jnp.add(a, b))


@_named
def log_lower_gamma(a: ArrayLike, t: ArrayLike) -> jax.Array:
    """Return the log cdf at exp(t) of the gamma distribution with shape `a` and rate 1."""
    return jnp.log(gammainc(a, jnp.exp(t)))


@_named
def log_upper_gamma(a: ArrayLike, t: ArrayLike) -> jax.Array:
    """Return the log of its upper tail."""
    return jnp.log(gammaincc(a, jnp.exp(t)))


@_named
def log_beta_cdf(a: ArrayLike, b: ArrayLike, t: ArrayLike) -> jax.Array:
    """Return the log cdf of the beta distribution at expit(t)."""
    return jnp.log(betainc(a, b, jax.nn.sigmoid(t)))


@_named
def log_t_cdf(df: ArrayLike, x: ArrayLike) -> jax.Array:
    """Return the log cdf of Student's t distribution."""
    tail = betainc(jnp.divide(df, 2), 0.5, 1 / (1 + jnp.square(x) / df)) / 2
    return jnp.where(jnp.less(x, 0), jnp.log(tail), jnp.log1p(-tail))


@_named
def log_mills_ratio(x: ArrayLike) -> jax.Array:
    """Return the log of the standard normal's upper tail over its density."""
    return log_ndtr(jnp.negative(x)) + (jnp.square(x) + math.log(2 * math.pi)) / 2


@_named
def log_difference(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """Return log(exp(a) - exp(b))."""
    return jnp.log(-jnp.expm1(jnp.subtract(b, a))) + a


def _bisect(log_cdf: Callable[..., jax.Array], *args: ArrayLike) -> jax.Array:
    *shapes, p = jnp.broadcast_arrays(*args)

    def halve(k: jax.Array, s: jax.Array) -> jax.Array:
        return s + jnp.where(log_cdf(*shapes, jnp.sinh(s)) < jnp.log(p), 32, -32) * 0.5**k

    return jnp.sinh(jax.lax.fori_loop(0, 64, halve, jnp.zeros(p.shape)))


@_named
def log_gamma_quantile(a: ArrayLike, p: ArrayLike) -> jax.Array:
    """Invert `log_lower_gamma`, at the probability `p`."""
    return _bisect(log_lower_gamma, a, p)


@_named
def logit_beta_quantile(a: ArrayLike, b: ArrayLike, p: ArrayLike) -> jax.Array:
    """Invert `log_beta_cdf`, at the probability `p`."""
    return _bisect(log_beta_cdf, a, b, p)


@_named
def t_quantile(df: ArrayLike, p: ArrayLike) -> jax.Array:
    """Invert `log_t_cdf`, at the probability `p`."""
    return _bisect(log_t_cdf, df, p)
