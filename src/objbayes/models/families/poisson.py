"""The Poisson distribution, with mean rate."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

from objbayes.models.domains import counts, positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, rate: y * jnp.log(rate) - rate - gammaln(y + 1),
    {"rate": positive},
    counts,
    name="poisson",
    linear=("rate", "log"),
    mean=lambda rate: rate,
    sd=lambda rate: jnp.sqrt(rate),
)
