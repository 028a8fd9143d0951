"""The power transform that the extreme-value families share, continuous through xi = 0."""

import jax.numpy as jnp
from jax import Array


def _normal_xi(sigma: Array, xi: Array) -> Array:
    """Return the log of 1 / sigma, times a normal density in xi with standard deviation 1/2."""
    return -jnp.log(sigma) - 2 * xi**2


ALTERNATIVES = {"normal_xi": _normal_xi}


def reduced(z: Array, xi: Array) -> Array:
    """Return log(1 + xi z) / xi."""
    x = xi * z
    series = z * (1 - x * (1 / 2 - x * (1 / 3 - x / 4)))
    return jnp.where(jnp.abs(x) < 1e-4, series, jnp.log1p(jnp.maximum(x, -1)) / xi)


def expanded(s: Array, xi: Array) -> Array:
    """Invert `reduced`."""
    x = xi * s
    series = s * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
    return jnp.where(jnp.abs(x) < 1e-4, series, jnp.expm1(x) / xi)
