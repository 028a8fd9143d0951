"""The generalised Pareto distribution of excesses over a threshold; xi > 0 is the heavy tail.

The shape is limited to xi > -1/2, where the Fisher information exists.
"""

import math

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import between, positive
from objbayes.models.model import Model
from objbayes.numerics.jax_special import expm1_ratio, log1p_ratio


def _information(sigma: Array, xi: Array) -> Array:
    matrix = jnp.array([[(1 + xi) / sigma**2, 1 / sigma], [1 / sigma, 2.0]])
    return matrix / ((1 + xi) * (1 + 2 * xi))


MODEL = Model(
    lambda y, sigma, xi: -(1 + xi) * log1p_ratio(y / sigma, xi) - jnp.log(sigma),
    {"sigma": positive, "xi": between(-0.5, math.inf)},
    lambda sigma, xi: (0.0, jnp.where(xi < 0, -sigma / xi, jnp.inf)),
    name="gpd",
    linear=("sigma", "log"),
    logsf=lambda y, sigma, xi: -log1p_ratio(y / sigma, xi),
    quantile=lambda p, sigma, xi: sigma * jnp.exp(jnp.log(expm1_ratio(-jnp.log1p(-p), xi))),
    mean=lambda sigma, xi: sigma * jnp.exp(-jnp.log1p(-xi)),
    sd=lambda sigma, xi: sigma * jnp.exp(-jnp.log1p(-xi) - jnp.log1p(-2 * xi) / 2),
    information=_information,
)
