"""The logistic distribution, with location mu and scale sigma."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit

from objbayes.models.domains import positive, real
from objbayes.models.model import Model


def _logpdf(y: Array, mu: Array, sigma: Array) -> Array:
    z = (y - mu) / sigma
    return z - 2 * jax.nn.softplus(z) - jnp.log(sigma)


MODEL = Model(
    _logpdf,
    {"mu": real, "sigma": positive},
    real,
    name="logistic",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma: jax.nn.log_sigmoid((y - mu) / sigma),
    logsf=lambda y, mu, sigma: jax.nn.log_sigmoid((mu - y) / sigma),
    quantile=lambda p, mu, sigma: mu + sigma * logit(p),
    mean=lambda mu: mu,
    sd=lambda sigma: sigma * math.pi / math.sqrt(3),
)
