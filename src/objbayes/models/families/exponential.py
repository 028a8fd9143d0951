"""The exponential distribution, with mean 1 / rate."""

import jax.numpy as jnp

from objbayes.models.domains import positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, rate: jnp.log(rate) - rate * y,
    {"rate": positive},
    positive,
    name="exponential",
    linear=("rate", "-log"),
    logsf=lambda y, rate: -(rate * y),
    quantile=lambda p, rate: -jnp.log1p(-p) / rate,
    mean=lambda rate: 1 / rate,
    sd=lambda rate: 1 / rate,
)
