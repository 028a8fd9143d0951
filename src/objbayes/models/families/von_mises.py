"""The von Mises distribution of angles in radians, with direction mu and concentration kappa."""

import math

import jax.numpy as jnp
from jax.scipy.special import i0e

from objbayes.models.domains import circle, positive
from objbayes.models.model import Model

MODEL = Model(
    lambda y, mu, kappa: (
        -2 * kappa * jnp.sin((y - mu) / 2) ** 2 - jnp.log(2 * math.pi * i0e(kappa))
    ),
    {"mu": circle, "kappa": positive},
    circle,
    name="von_mises",
    mean=lambda mu: mu,
)
