"""One multinomial trial: the number, from 0, of the cell that it fell in. There are `cells`."""

from functools import cache

import jax.numpy as jnp
from jax import Array

from objbayes.errors import ModelError
from objbayes.models.domains import integers, simplex
from objbayes.models.model import Model

MOST_CELLS = 30


def _logpdf(y: Array, p: Array) -> Array:
    return jnp.where(y == jnp.arange(len(p)), jnp.log(p), 0.0).sum()


@cache
def build(cells: float = 3) -> Model:
    """Return the family with this many cells."""
    if cells not in range(2, MOST_CELLS + 1):
        raise ModelError(
            f"cells = {cells!r} must be a whole number from 2 to {MOST_CELLS}. For more, use "
            "ob.multinomial(counts)."
        )
    return Model(_logpdf, {"p": simplex(int(cells))}, integers(0, cells - 1), name="categorical")


MODEL = build(3)
