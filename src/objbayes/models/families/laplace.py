"""The Laplace (double exponential) distribution, with median mu and scale sigma."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import positive, real
from objbayes.models.model import Model


def _log_lower(z: Array) -> Array:
    return jnp.where(z < 0, z - math.log(2), jnp.log1p(-jnp.exp(-z) / 2))


MODEL = Model(
    lambda y, mu, sigma: -jnp.abs(y - mu) / sigma - jnp.log(2 * sigma),
    {"mu": real, "sigma": positive},
    real,
    name="laplace",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: _log_lower((y - mu) / sigma),
    logsf=lambda y, mu, sigma: _log_lower((mu - y) / sigma),
    quantile=lambda p, mu, sigma: (
        mu + sigma * jnp.where(p < 0.5, jnp.log(2 * p), -jnp.log(2 - 2 * p))
    ),
    mean=lambda mu: mu,
    sd=lambda sigma: sigma * math.sqrt(2),
)
