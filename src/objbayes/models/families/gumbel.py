"""The Gumbel distribution of maxima, with mode mu and scale sigma."""

import math

import jax.numpy as jnp

from objbayes.models.domains import positive, real
from objbayes.models.model import Model

MODEL = Model(
    lambda y, mu, sigma: (mu - y) / sigma - jnp.exp((mu - y) / sigma) - jnp.log(sigma),
    {"mu": real, "sigma": positive},
    real,
    name="gumbel",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: -jnp.exp((mu - y) / sigma),
    quantile=lambda p, mu, sigma: mu - sigma * jnp.log(-jnp.log(p)),
    mean=lambda mu, sigma: mu + jnp.euler_gamma * sigma,
    sd=lambda sigma: sigma * math.pi / math.sqrt(6),
)
