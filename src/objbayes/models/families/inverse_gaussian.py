"""The inverse Gaussian distribution, with variance mean ** 3 / shape."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import positive
from objbayes.models.model import Model


def _logpdf(y: Array, mean: Array, shape: Array) -> Array:
    misfit = jnp.expm1(jnp.log(y / mean)) ** 2 / y
    return 0.5 * jnp.log(shape / (2 * math.pi * y**3)) - 0.5 * shape * misfit


MODEL = Model(
    _logpdf,
    {"mean": positive, "shape": positive},
    positive,
    name="inverse_gaussian",
    linear=("mean", "log"),
    mean=lambda mean: mean,
    sd=lambda mean, shape: jnp.sqrt(mean**3 / shape),
)
