"""The negative binomial distribution of counts, with variance mean + mean ** 2 / size."""

import jax
import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import counts, positive
from objbayes.models.model import Model
from objbayes.numerics.jax_special import betaln, log_beta_cdf


def _logpdf(y: Array, mean: Array, size: Array) -> Array:
    odds = jnp.log(mean / size)
    ways = -betaln(size, y + 1) - jnp.log(size + y)
    return ways - y * jax.nn.softplus(-odds) - size * jax.nn.softplus(odds)


MODEL = Model(
    _logpdf,
    {"mean": positive, "size": positive},
    counts,
    name="negative_binomial",
    linear=("mean", "log"),
    logcdf=lambda y, mean, size: log_beta_cdf(size, y + 1, jnp.log(size / mean)),
    logsf=lambda y, mean, size: log_beta_cdf(y + 1, size, jnp.log(mean / size)),
    mean=lambda mean: mean,
    sd=lambda mean, size: jnp.sqrt(mean + mean**2 / size),
)
