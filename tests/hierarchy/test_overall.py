"""The general methods for overall priors, on models whose answers are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose

import objbayes as ob
from objbayes.hierarchy.overall.distance import nearest

THREE_CELLS = ob.Model(
    lambda y, p: jnp.log(jnp.where(y == 0, p[0], jnp.where(y == 1, p[1], p[2]))),
    {"p": ob.simplex(3)},
    ob.integers(0, 2),
)


def dirichlet(a, p):
    return gammaln(3 * a) - 3 * gammaln(a) + (a - 1) * jnp.log(p).sum()


def test_a_common_reference_prior_is_detected():
    common = ob.common_reference_prior("normal")
    assert_allclose(
        np.diff(common.prior.logpdf(mu=np.array([0, 3]), sigma=np.array([1, np.e]))), -1
    )
    mixed = ob.common_reference_prior("normal", ["mu", "mu / sigma", "sigma"])
    assert not mixed
    assert (mixed.prior, mixed.groups) == (None, [["mu", "sigma"], ["mu / sigma"]])
    assert not ob.common_reference_prior(THREE_CELLS)


def test_reference_distance_finds_the_common_prior():
    def power(a, sigma):
        return -a * jnp.log(sigma)

    for options in ({"n": 6, "replicates": 10}, {"data": [1.0, 4, 2, 8, 3]}):
        found = ob.reference_distance_prior("normal", power, (0, 3), **options)
        assert_allclose([found.value, found.distance], [1, 0], atol=2e-3)


def test_reference_distance_repeats_the_multinomial_s_own_formula():
    found = ob.reference_distance_prior(
        THREE_CELLS, dirichlet, (0.1, 2), n=4, of="p[2]", rng=np.random.default_rng()
    )
    assert_allclose(found.value, ob.multinomial([4, 0, 0], "reference_distance").prior.a, rtol=0.01)


def test_a_region_that_cannot_be_computed_is_not_taken_for_a_bound():
    def distance(a):
        return (a[0] - 0.3) ** 2 if a[0] > 0.5 else np.nan

    with pytest.raises(ob.AccuracyError, match="not known"):
        nearest(distance, np.array([[0.1, 2]]))
    assert_allclose(nearest(lambda a: distance(a) - a[0], np.array([[0.1, 2]]))[0], 0.8, rtol=2e-3)


def test_the_hierarchical_reference_prior_repeats_the_multinomial_s_own_formula():
    found = ob.hierarchical_reference_prior(
        THREE_CELLS, dirichlet, n=4, rng=np.random.default_rng()
    )
    table, a = ob.multinomial([3, 1, 0]), np.array([0.02, 0.3, 1, 40])
    assert_allclose(found.hyperprior(a), table.prior.logpdf(a) + np.log(3) / 2, atol=1e-4)
    cell = ob.fit(THREE_CELLS, [0, 0, 0, 1], prior=found)["p[0]"]
    assert_allclose(cell.cdf(table["p[0]"].ppf([0.025, 0.5])), [0.025, 0.5], atol=cell.error)


def test_the_hierarchical_reference_prior_for_continuous_data():
    def normal(a, mu):
        return -0.5 * (mu**2 / a + jnp.log(2 * np.pi * a))

    model, a = ob.family("normal", sigma=1), np.array([0.1, 1, 10])
    found = ob.hierarchical_reference_prior(model, normal, n=2)
    assert_allclose(found.hyperprior(a), -np.log(2**0.5 * (a + 0.5)), atol=3 * found.density.error)
    with pytest.raises(ob.ModelError, match="normalising constant"):
        ob.hierarchical_reference_prior(model, lambda a, mu: -0.5 * mu**2 / a, n=2)
