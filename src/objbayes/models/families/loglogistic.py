"""The log-logistic distribution: Pr(Y > y) = 1 / (1 + (y / scale) ** shape)."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit

from objbayes.models.domains import positive
from objbayes.models.model import Model


def _logpdf(y: Array, shape: Array, scale: Array) -> Array:
    z = shape * jnp.log(y / scale)
    return jnp.log(shape / y) + z - 2 * jax.nn.softplus(z)


def _moment(order: int, shape: Array) -> Array:
    angle = order * math.pi / shape
    return jnp.where(shape > order, angle / jnp.sin(angle), jnp.nan)


MODEL = Model(
    _logpdf,
    {"shape": positive, "scale": positive},
    positive,
    name="loglogistic",
    linear=("scale", "log"),
    logcdf=lambda y, shape, scale: jax.nn.log_sigmoid(shape * jnp.log(y / scale)),
    logsf=lambda y, shape, scale: jax.nn.log_sigmoid(-shape * jnp.log(y / scale)),
    quantile=lambda p, shape, scale: scale * jnp.exp(logit(p) / shape),
    mean=lambda shape, scale: scale * jnp.exp(jnp.log(_moment(1, shape))),
    sd=lambda shape, scale: (
        scale * jnp.exp(jnp.log(_moment(2, shape) - _moment(1, shape) ** 2) / 2)
    ),
)
