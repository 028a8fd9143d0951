"""The number of failures (0, 1, 2, ...) before the first success, which has probability p."""

import jax.numpy as jnp
from jax.scipy.special import logit

from objbayes.models.domains import counts, unit
from objbayes.models.model import Model

MODEL = Model(
    lambda y, p: jnp.log(p) + y * jnp.log1p(-p),
    {"p": unit},
    counts,
    name="geometric",
    linear=("p", "-logit"),
    logsf=lambda y, p: (y + 1) * jnp.log1p(-p),
    quantile=lambda level, p: jnp.floor(jnp.log1p(-level) / jnp.log1p(-p)),
    mean=lambda p: jnp.exp(-logit(p)),
    sd=lambda p: jnp.sqrt(1 - p) / p,
)
