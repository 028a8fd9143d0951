"""The generalised extreme-value distribution; xi > 0 is the heavy tail.

The shape is limited to xi > -1/2, where the Fisher information exists.
"""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import between, positive, real
from objbayes.models.families._extremes import ALTERNATIVES, expanded, reduced
from objbayes.models.model import Model


def _logpdf(y: Array, mu: Array, sigma: Array, xi: Array) -> Array:
    s = reduced((y - mu) / sigma, xi)
    return -(1 + xi) * s - jnp.exp(-s) - jnp.log(sigma)


def _support(mu: Array, sigma: Array, xi: Array) -> tuple[Array, Array]:
    end = mu - sigma / xi
    return jnp.where(xi > 0, end, -jnp.inf), jnp.where(xi < 0, end, jnp.inf)


MODEL = Model(
    _logpdf,
    {"mu": real, "sigma": positive, "xi": between(-0.5, math.inf)},
    _support,
    name="gev",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma, xi: -jnp.exp(-reduced((y - mu) / sigma, xi)),
    quantile=lambda p, mu, sigma, xi: mu + sigma * expanded(-jnp.log(-jnp.log(p)), xi),
    alternatives=ALTERNATIVES,
)
