"""The Poisson distribution, with mean rate."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

from objbayes.models.domains import counts, positive
from objbayes.models.model import Model
from objbayes.numerics.jax_special import log_lower_gamma, log_upper_gamma

MODEL = Model(
    lambda y, rate: y * jnp.log(rate) - rate - gammaln(y + 1),
    {"rate": positive},
    counts,
    name="poisson",
    linear=("rate", "log"),
    logcdf=lambda y, rate: log_upper_gamma(y + 1, jnp.log(rate)),
    logsf=lambda y, rate: log_lower_gamma(y + 1, jnp.log(rate)),
    mean=lambda rate: rate,
    sd=lambda rate: jnp.sqrt(rate),
)
