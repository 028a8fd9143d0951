"""The exponential distribution that starts at mu and has mean mu + sigma."""

import math

import jax.numpy as jnp

from objbayes.models.domains import positive, real
from objbayes.models.model import Model

MODEL = Model(
    lambda y, mu, sigma: -jnp.log(sigma) - (y - mu) / sigma,
    {"mu": real, "sigma": positive},
    lambda mu: (mu, math.inf),
    name="shifted_exponential",
    linear=("mu", "identity"),
    logsf=lambda y, mu, sigma: -jnp.maximum(y - mu, 0) / sigma,
    quantile=lambda p, mu, sigma: mu - sigma * jnp.log1p(-p),
    mean=lambda mu, sigma: mu + sigma,
    sd=lambda sigma: sigma,
)
