"""Quantities that are monotone in no parameter, have atoms, or may be infinite."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob

Y = np.array([1, 2, -1, 0.3, 0.5])
MU = stats.t(4, Y.mean(), stats.sem(Y))


@pytest.fixture(scope="module")
def fit():
    return ob.fit("normal", Y, prior=lambda sigma: -jnp.log(sigma))


@pytest.mark.parametrize(("name", "power"), [("mu**2", 2), ("abs(mu)", 1)])
def test_a_folded_quantity(fit, name, power):
    found, x = fit[name], np.array([0.001, 0.1, 0.5, 1.5, 3])
    assert abs(found.cdf(x**power) - MU.cdf(x) + MU.cdf(-x)).max() < 2 * found.error < 3e-3
    assert found.interval(0.9, "upper").low == 0


def test_a_quantity_with_a_greatest_value():
    found = ob.fit("bernoulli", [0, 1, 1, 0, 1], prior="jeffreys")["p * (1 - p)"]
    p = stats.beta(3.5, 2.5)
    assert abs(found.sf(0.24) - p.cdf(0.6) + p.cdf(0.4)) < 2 * found.error < 3e-3
    assert found.ppf(1) == pytest.approx(0.25)


def test_steps_become_atoms(fit):
    clipped = fit[lambda mu: jnp.maximum(mu, 0.0)]
    assert_allclose(clipped.cdf([-1e-9, 0, 1]), [0, MU.cdf(0), MU.cdf(1)], atol=2 * clipped.error)
    assert clipped.ppf(0.1) == 0
    sign = fit[lambda mu: jnp.where(mu > 0, 1.0, 0.0)]
    assert abs(sign.mean() - MU.sf(0)) < 2 * sign.error < 3e-3


@pytest.mark.parametrize("name", ["log(mu)", "sqrt(mu)"])
def test_an_undefined_quantity_is_refused(fit, name):
    with pytest.raises(ob.ModelError, match=r"undefined with posterior probability 0\.16"):
        fit[name]


def test_a_mean_may_be_infinite():
    y = stats.fisk(1.4).ppf(np.linspace(0.04, 0.96, 12))
    fit = ob.fit("loglogistic", y, prior="jeffreys")
    mean = fit["mean"]
    assert abs(mean.sf(1e300) - fit["shape"].cdf(1)) < 2 * mean.error < 3e-3
    assert mean.interval().high == mean.mean() == np.inf


def test_a_tail_probability_is_zero_beyond_the_end_point():
    y = stats.genpareto(-0.2).ppf(np.linspace(0.02, 0.98, 30))
    found = ob.fit("gpd", y, prior=lambda sigma: -jnp.log(sigma))["sf(5)"]
    xi, sigma = np.meshgrid(np.arange(-0.499, 2, 0.002), np.exp(np.arange(-2, 1.5, 0.01)))
    mass = np.exp(sum(stats.genpareto.logpdf(x, xi, scale=sigma) for x in y))
    beyond = stats.genpareto.sf(5, xi, scale=sigma)
    for x in (0, 0.01):
        assert found.cdf(x) == pytest.approx(mass[beyond <= x].sum() / mass.sum(), abs=2e-3)
    assert found.interval().low == 0
