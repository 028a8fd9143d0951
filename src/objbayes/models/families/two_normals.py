"""N(mu, 1) with probability `weight`, and otherwise N(mu + gap, 1), where gap is positive."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from objbayes.models.domains import positive, real, unit
from objbayes.models.model import Model


def _logpdf(y: Array, mu: Array, gap: Array, weight: Array) -> Array:
    lower = jnp.log(weight) - (y - mu) ** 2 / 2
    upper = jnp.log(1 - weight) - (y - mu - gap) ** 2 / 2
    return jnp.logaddexp(lower, upper) - math.log(2 * math.pi) / 2


def _log_tail(lower: Array, upper: Array, weight: Array) -> Array:
    return jnp.logaddexp(jnp.log(weight) + log_ndtr(lower), jnp.log(1 - weight) + log_ndtr(upper))


MODEL = Model(
    _logpdf,
    {"mu": real, "gap": positive, "weight": unit},
    real,
    name="two_normals",
    logcdf=lambda y, mu, gap, weight: _log_tail(y - mu, y - mu - gap, weight),
    logsf=lambda y, mu, gap, weight: _log_tail(mu - y, mu + gap - y, weight),
    mean=lambda mu, gap, weight: mu + (1 - weight) * gap,
    sd=lambda gap, weight: jnp.sqrt(1 + weight * (1 - weight) * gap**2),
    default_prior="wasserman",
)
