"""An equal mixture of N(0, 1) and N(theta, 1)."""

import math

import jax.numpy as jnp
from jax.scipy.special import log_ndtr

from objbayes.models.domains import real
from objbayes.models.model import Model

MODEL = Model(
    lambda y, theta: (
        jnp.logaddexp(-(y**2) / 2, -((y - theta) ** 2) / 2) - math.log(8 * math.pi) / 2
    ),
    {"theta": real},
    real,
    name="normal_mixture",
    logcdf=lambda y, theta: jnp.logaddexp(log_ndtr(y), log_ndtr(y - theta)) - math.log(2),
    logsf=lambda y, theta: jnp.logaddexp(log_ndtr(-y), log_ndtr(theta - y)) - math.log(2),
    mean=lambda theta: theta / 2,
    sd=lambda theta: jnp.sqrt(1 + theta**2 / 4),
    default_prior="wasserman",
)
