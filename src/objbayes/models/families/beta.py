"""The beta distribution, with mean a / (a + b)."""

import jax
import jax.numpy as jnp
from jax.scipy.special import logit

from objbayes.models.domains import positive, unit
from objbayes.models.model import Model
from objbayes.numerics.jax_special import betaln, log_beta_cdf, logit_beta_quantile

MODEL = Model(
    lambda y, a, b: (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y) - betaln(a, b),
    {"a": positive, "b": positive},
    unit,
    name="beta",
    logcdf=lambda y, a, b: log_beta_cdf(a, b, logit(y)),
    logsf=lambda y, a, b: log_beta_cdf(b, a, -logit(y)),
    quantile=lambda p, a, b: jax.nn.sigmoid(logit_beta_quantile(a, b, p)),
    mean=lambda a, b: jax.nn.sigmoid(jnp.log(a / b)),
    sd=lambda a, b: jnp.sqrt(a * b / (a + b + 1)) / (a + b),
)
