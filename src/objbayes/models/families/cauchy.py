"""The Cauchy distribution, with median mu and half-width sigma."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import positive, real
from objbayes.models.model import Model


def _log_lower(z: Array) -> Array:
    return jnp.log(jnp.where(z < -1, -jnp.arctan(1 / z), math.pi / 2 + jnp.arctan(z)) / math.pi)


MODEL = Model(
    lambda y, mu, sigma: -jnp.log1p(((y - mu) / sigma) ** 2) - jnp.log(math.pi * sigma),
    {"mu": real, "sigma": positive},
    real,
    name="cauchy",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: _log_lower((y - mu) / sigma),
    logsf=lambda y, mu, sigma: _log_lower((mu - y) / sigma),
    quantile=lambda p, mu, sigma: mu + sigma * jnp.tan(math.pi * (p - 0.5)),
)
