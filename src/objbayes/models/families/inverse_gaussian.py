"""The inverse Gaussian distribution, with variance mean ** 3 / shape."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from objbayes.models.domains import positive
from objbayes.models.model import Model
from objbayes.numerics.jax_special import log_difference, log_mills_ratio


def _logpdf(y: Array, mean: Array, shape: Array) -> Array:
    misfit = jnp.expm1(jnp.log(y / mean)) ** 2 / y
    return 0.5 * jnp.log(shape / (2 * math.pi * y**3)) - 0.5 * shape * misfit


def _deviates(y: Array, mean: Array, shape: Array) -> tuple[Array, Array]:
    root = jnp.exp(jnp.log(shape / y) / 2)
    return root * jnp.expm1(jnp.log(y / mean)), root * (y / mean + 1)


def _logcdf(y: Array, mean: Array, shape: Array) -> Array:
    a, b = _deviates(y, mean, shape)
    return jnp.logaddexp(log_ndtr(a), log_mills_ratio(b) - (a**2 + math.log(2 * math.pi)) / 2)


def _logsf(y: Array, mean: Array, shape: Array) -> Array:
    a, b = _deviates(y, mean, shape)
    return log_ndtr(-a) + log_difference(0.0, log_mills_ratio(b) - log_mills_ratio(a))


MODEL = Model(
    _logpdf,
    {"mean": positive, "shape": positive},
    positive,
    name="inverse_gaussian",
    linear=("mean", "log"),
    logcdf=_logcdf,
    logsf=_logsf,
    mean=lambda mean: mean,
    sd=lambda mean, shape: jnp.sqrt(mean**3 / shape),
)
