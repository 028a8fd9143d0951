"""The lognormal distribution: log y is normal with mean mu and standard deviation sigma."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtri

from objbayes.models.domains import positive, real
from objbayes.models.model import Model


def _logpdf(y: Array, mu: Array, sigma: Array) -> Array:
    return -0.5 * ((jnp.log(y) - mu) / sigma) ** 2 - jnp.log(y * sigma * math.sqrt(2 * math.pi))


MODEL = Model(
    _logpdf,
    {"mu": real, "sigma": positive},
    positive,
    name="lognormal",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: log_ndtr((jnp.log(y) - mu) / sigma),
    logsf=lambda y, mu, sigma: log_ndtr((mu - jnp.log(y)) / sigma),
    quantile=lambda p, mu, sigma: jnp.exp(mu + sigma * ndtri(p)),
    mean=lambda mu, sigma: jnp.exp(mu + sigma**2 / 2),
    sd=lambda mu, sigma: jnp.exp(mu + sigma**2) * jnp.sqrt(-jnp.expm1(-(sigma**2))),
)
