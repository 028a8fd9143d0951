"""Special functions for models written in JAX, where JAX's own are missing or inaccurate.

Each is jitted under its own name, by which tracing finds it in `LIBRARY_FUNCTIONS` and evaluates
it with SciPy. The body serves only where a model has to be compiled by XLA.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jax.typing import ArrayLike


def _named(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return jax.jit(function)


@_named
def betaln(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """Return the logarithm of the beta function."""
    return gammaln(a) + gammaln(b) - gammaln(jnp.add(a, b))
