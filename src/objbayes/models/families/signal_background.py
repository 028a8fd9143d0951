"""A pair of Poisson counts: signal plus background, then `ratio` times the background alone."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from objbayes.models.domains import counts, positive
from objbayes.models.model import Model


def _logpdf(y: Array, signal: Array, background: Array, ratio: Array) -> Array:
    means = jnp.array([signal + background, ratio * background])
    return (y * jnp.log(means) - means - gammaln(y + 1)).sum()


MODEL = Model(
    _logpdf,
    {"signal": positive, "background": positive},
    [counts, counts],
    name="signal_background",
    covariates=["ratio"],
)
