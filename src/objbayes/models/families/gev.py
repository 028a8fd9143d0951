"""The generalised extreme-value distribution; xi > 0 is the heavy tail.

The shape is limited to xi > -1/2, where the Fisher information exists.
"""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import between, positive, real
from objbayes.models.model import Model
from objbayes.numerics.jax_special import expm1_ratio, log1p_ratio


def _logpdf(y: Array, mu: Array, sigma: Array, xi: Array) -> Array:
    s = log1p_ratio((y - mu) / sigma, xi)
    return -(1 + xi) * s - jnp.exp(-s) - jnp.log(sigma)


def _support(mu: Array, sigma: Array, xi: Array) -> tuple[Array, Array]:
    end = mu - sigma / xi
    return jnp.where(xi > 0, end, -jnp.inf), jnp.where(xi < 0, end, jnp.inf)


def _normal_xi(sigma: Array, xi: Array) -> Array:
    """Return the log of 1 / sigma, times a normal density in xi with standard deviation 1/2."""
    return -jnp.log(sigma) - 2 * xi**2


MODEL = Model(
    _logpdf,
    {"mu": real, "sigma": positive, "xi": between(-0.5, math.inf)},
    _support,
    name="gev",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma, xi: -jnp.exp(-log1p_ratio((y - mu) / sigma, xi)),
    quantile=lambda p, mu, sigma, xi: mu + sigma * expm1_ratio(-jnp.log(-jnp.log(p)), xi),
    alternatives={"normal_xi": _normal_xi},
)
