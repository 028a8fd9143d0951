"""The gamma distribution, with mean shape / rate."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

from objbayes.models.domains import positive
from objbayes.models.model import Model
from objbayes.numerics.jax_special import log_gamma_quantile, log_lower_gamma, log_upper_gamma

MODEL = Model(
    lambda y, shape, rate: shape * jnp.log(rate * y) - rate * y - jnp.log(y) - gammaln(shape),
    {"shape": positive, "rate": positive},
    positive,
    name="gamma",
    linear=("mean", "log"),
    logcdf=lambda y, shape, rate: log_lower_gamma(shape, jnp.log(rate * y)),
    logsf=lambda y, shape, rate: log_upper_gamma(shape, jnp.log(rate * y)),
    quantile=lambda p, shape, rate: jnp.exp(log_gamma_quantile(shape, p)) / rate,
    mean=lambda shape, rate: shape / rate,
    sd=lambda shape, rate: jnp.sqrt(shape) / rate,
)
