"""The triangular distribution on (0, 1), with its peak at `mode`."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import unit
from objbayes.models.model import Model


def _logpdf(y: Array, mode: Array) -> Array:
    rising, falling = jnp.log(y) - jnp.log(mode), jnp.log(1 - y) - jnp.log(1 - mode)
    return math.log(2) + jnp.minimum(rising, falling)


MODEL = Model(
    _logpdf,
    {"mode": unit},
    unit,
    name="triangular",
    linear=("mode", "logit"),
    quantile=lambda p, mode: jnp.where(
        p < mode, jnp.sqrt(p * mode), 1 - jnp.sqrt((1 - p) * (1 - mode))
    ),
    mean=lambda mode: (1 + mode) / 3,
    sd=lambda mode: jnp.sqrt((1 - mode * (1 - mode)) / 18),
)
