"""The triangular distribution on (0, 1), with its peak at `mode`."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import unit
from objbayes.models.model import Model


def _logpdf(y: Array, mode: Array) -> Array:
    rising, falling = jnp.log(y) - jnp.log(mode), jnp.log(1 - y) - jnp.log(1 - mode)
    return math.log(2) + jnp.minimum(rising, falling)


def _logcdf(y: Array, mode: Array) -> Array:
    return jnp.where(y < mode, jnp.log(y**2 / mode), jnp.log1p(-((1 - y) ** 2) / (1 - mode)))


MODEL = Model(
    _logpdf,
    {"mode": unit},
    unit,
    name="triangular",
    linear=("mode", "logit"),
    logcdf=_logcdf,
    quantile=lambda p, mode: jnp.where(
        p < mode, jnp.sqrt(p * mode), 1 - jnp.sqrt((1 - p) * (1 - mode))
    ),
    mean=lambda mode: (1 + mode) / 3,
    sd=lambda mode: jnp.sqrt((1 - mode * (1 - mode)) / 18),
)
