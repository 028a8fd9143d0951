"""The normal distribution of pairs, with correlation rho."""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import between, positive, real
from objbayes.models.model import Model


def _logpdf(y: Array, mu1: Array, mu2: Array, sigma1: Array, sigma2: Array, rho: Array) -> Array:
    first, second = (y[0] - mu1) / sigma1, (y[1] - mu2) / sigma2
    left = (1 - rho) * (1 + rho)
    form = first**2 + (second - rho * first) ** 2 / left
    return -(form + jnp.log(left)) / 2 - jnp.log(2 * math.pi * sigma1 * sigma2)


MODEL = Model(
    _logpdf,
    {"mu1": real, "mu2": real, "sigma1": positive, "sigma2": positive, "rho": between(-1, 1)},
    [real, real],
    name="bivariate_normal",
)
