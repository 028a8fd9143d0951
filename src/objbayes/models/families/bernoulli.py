"""One trial, which is 1 with probability p and otherwise 0."""

import jax.numpy as jnp

from objbayes.models.domains import integers, unit
from objbayes.models.model import Model

MODEL = Model(
    lambda y, p: y * jnp.log(p) + (1 - y) * jnp.log1p(-p),
    {"p": unit},
    integers(0, 1),
    name="bernoulli",
    linear=("p", "logit"),
    quantile=lambda level, p: jnp.where(level > 1 - p, 1.0, 0.0),
    logcdf=lambda y, p: jnp.where(y < 1, jnp.log(1 - p), 0.0),
    logsf=lambda y, p: jnp.where(y < 1, jnp.log(p), -jnp.inf),
    mean=lambda p: p,
    sd=lambda p: jnp.sqrt(p * (1 - p)),
)
