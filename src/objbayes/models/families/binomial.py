"""The number of successes in `trials` trials, each with probability p."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, logit

from objbayes.models.domains import unit
from objbayes.models.model import Model
from objbayes.numerics.jax_special import log_beta_cdf


def _logpdf(y: Array, p: Array, trials: Array) -> Array:
    ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
    return ways + y * jnp.log(p) + (trials - y) * jnp.log1p(-p)


MODEL = Model(
    _logpdf,
    {"p": unit},
    lambda trials: (0, trials),
    name="binomial",
    discrete=True,
    covariates=["trials"],
    linear=("p", "logit"),
    logcdf=lambda y, p, trials: log_beta_cdf(trials - y, y + 1, -logit(p)),
    logsf=lambda y, p, trials: log_beta_cdf(y + 1, trials - y, logit(p)),
    mean=lambda p, trials: trials * p,
    sd=lambda p, trials: jnp.sqrt(trials * p * (1 - p)),
)
