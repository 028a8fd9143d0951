"""The gamma distribution, with mean shape / rate."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

from objbayes.models.domains import positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, shape, rate: shape * jnp.log(rate * y) - rate * y - jnp.log(y) - gammaln(shape),
    {"shape": positive, "rate": positive},
    positive,
    name="gamma",
    linear=("mean", "log"),
    mean=lambda shape, rate: shape / rate,
    sd=lambda shape, rate: jnp.sqrt(shape) / rate,
)
