"""The Weibull distribution: Pr(Y > y) = exp(-(y / scale) ** shape)."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from objbayes.models.domains import positive
from objbayes.models.model import Model


def _logpdf(y: Array, shape: Array, scale: Array) -> Array:
    z = shape * jnp.log(y / scale)
    return jnp.log(shape / y) + z - jnp.exp(z)


def _sd(shape: Array, scale: Array) -> Array:
    first, second = gammaln(1 + 1 / shape), gammaln(1 + 2 / shape)
    return scale * jnp.exp(second / 2 + jnp.log(-jnp.expm1(2 * first - second)) / 2)


MODEL = Model(
    _logpdf,
    {"shape": positive, "scale": positive},
    positive,
    name="weibull",
    linear=("scale", "log"),
    logsf=lambda y, shape, scale: -((y / scale) ** shape),
    quantile=lambda p, shape, scale: scale * jnp.exp(jnp.log(-jnp.log1p(-p)) / shape),
    mean=lambda shape, scale: scale * jnp.exp(gammaln(1 + 1 / shape)),
    sd=_sd,
)
