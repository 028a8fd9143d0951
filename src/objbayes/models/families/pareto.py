"""The Pareto distribution: Pr(Y > y) = (scale / y) ** shape, for y above the scale."""

import math

import jax.numpy as jnp

from objbayes.models.domains import positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, shape, scale: jnp.log(shape) - jnp.log(y) - shape * (jnp.log(y) - jnp.log(scale)),
    {"shape": positive, "scale": positive},
    lambda scale: (scale, math.inf),
    name="pareto",
    linear=("scale", "log"),
    logsf=lambda y, shape, scale: -shape * jnp.maximum(jnp.log(y) - jnp.log(scale), 0),
    quantile=lambda p, shape, scale: jnp.exp(jnp.log(scale) - jnp.log1p(-p) / shape),
    mean=lambda shape, scale: scale * jnp.exp(-jnp.log1p(-1 / shape)),
    sd=lambda shape, scale: scale * jnp.exp(-jnp.log(shape - 1) - jnp.log1p(-2 / shape) / 2),
)
