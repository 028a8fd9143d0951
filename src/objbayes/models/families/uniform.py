"""The uniform distribution from 0 to theta."""

import math

import jax.numpy as jnp

from objbayes.models.domains import positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, theta: -jnp.log(theta),
    {"theta": positive},
    lambda theta: (0.0, theta),
    name="uniform",
    linear=("theta", "log"),
    logcdf=lambda y, theta: jnp.log(jnp.clip(y / theta, 0, 1)),
    quantile=lambda p, theta: p * theta,
    mean=lambda theta: theta / 2,
    sd=lambda theta: theta / math.sqrt(12),
)
