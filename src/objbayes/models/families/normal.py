"""The normal distribution, with mean mu and standard deviation sigma."""

import math

import jax.numpy as jnp
from jax.scipy.special import log_ndtr, ndtri

from objbayes.models.domains import positive, real
from objbayes.models.model import Model

MODEL = Model(
    lambda y, mu, sigma: -0.5 * ((y - mu) / sigma) ** 2 - jnp.log(sigma * math.sqrt(2 * math.pi)),
    {"mu": real, "sigma": positive},
    real,
    name="normal",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: log_ndtr((y - mu) / sigma),
    logsf=lambda y, mu, sigma: log_ndtr((mu - y) / sigma),
    quantile=lambda p, mu, sigma: mu + sigma * ndtri(p),
    mean=lambda mu: mu,
    sd=lambda sigma: sigma,
)
