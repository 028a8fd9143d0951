"""A formula must hold at the sizes that the model's own constants set."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

import objbayes as ob


def test_a_large_background_is_not_mistaken_for_a_flat_prior():
    def logpdf(y, s):
        return y * jnp.log(s + 1e9) - s - 1e9 - gammaln(y + 1)

    formula = ob.prior(ob.Model(logpdf, {"s": ob.positive}, ob.counts)).formula
    assert formula is None or formula.free_symbols
