"""User-written models whose posteriors diverge, or seem to, far from the mode."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from priors.catalogue_models import BETA_BINOMIAL, P, R, U, normal_term
from scipy import stats

import objbayes as ob


def negative_binomial(y, k, mean):
    ways = gammaln(y + k) - gammaln(k) - gammaln(y + 1)
    return ways + k * jnp.log(k / (k + mean)) + y * jnp.log(mean / (k + mean))


@pytest.mark.parametrize("n", [10, 30, 100, 300])
def test_a_likelihood_that_levels_off_just_before_rounding_swamps_it_is_refused(n):
    levels = (np.arange(n) + 0.5) / n
    counts = ob.Model(negative_binomial, {"k": P, "mean": P}, ob.counts)
    for shape in (0.7, 2, 4):
        y = stats.nbinom(shape, 0.2).ppf(levels)
        with pytest.raises(ob.ImproperPosteriorError, match="k -> infinity"):
            ob.fit(counts, y, prior=lambda k, mean: -jnp.log(k * mean))["mean"]
        ob.fit(counts, y, prior=lambda k, mean: -jnp.log(k * mean) - 0.3 * jnp.log1p(k))["mean"]
        y = stats.betabinom(12, shape, 3).ppf(levels)
        with pytest.raises(ob.ImproperPosteriorError, match="a -> infinity and b -> infinity"):
            ob.fit(BETA_BINOMIAL, y, prior="independence_jeffreys")["a"]


@pytest.mark.parametrize("unit", [1.0, 1e7])
def test_a_level_ridge_of_slope_two_is_found(unit):
    # Where scale grows as shape^2, the Birnbaum-Saunders density tends to that of a Levy law.
    def logpdf(y, shape, scale):
        up, down = jnp.sqrt(y / scale), jnp.sqrt(scale / y)
        return normal_term(up - down, 0.0, shape) + jnp.log((up + down) / (2 * y))

    model = ob.Model(logpdf, {"shape": P, "scale": P}, P)
    for n in (8, 60):
        y = unit * stats.fatiguelife(0.8).ppf((np.arange(n) + 0.5) / n)
        with pytest.raises(ob.ImproperPosteriorError, match="shape -> infinity and scale"):
            ob.fit(model, y, prior="reference")["shape"]
        shape = ob.fit(model, y)["shape"]
        assert shape.prior.rule == "proper_shapes"
        assert 0.4 < shape.interval().low < 0.8 < shape.interval().high < 2


def test_a_ray_that_rises_towards_a_ridge_is_no_divergence():
    def dagum(y, a, scale, w):
        p = w / (1 - w)
        z = (y / scale) ** a
        return jnp.log(a * p / y) + a * p * jnp.log(y / scale) - (p + 1) * jnp.log1p(z)

    model = ob.Model(dagum, {"a": P, "scale": P, "w": U}, P)
    y = stats.burr(2.1, 1.0).ppf((np.arange(60) + 0.5) / 60)
    assert ob.fit(model, y)["a"].prior.rule == "reference"


def test_a_component_can_shrink_onto_a_tie():
    def logpdf(y, w, mu, s):
        parts = jnp.log(w) + normal_term(y, mu, s), jnp.log1p(-w) + normal_term(y, 0.0, 1.0)
        return jnp.logaddexp(*parts)

    def level_at_zero(mu, s):
        return -(mu**2) / 200 - s

    def vanishing_at_zero(mu, s):
        return level_at_zero(mu, s) + jnp.log(s)

    model = ob.Model(logpdf, {"w": U, "mu": R, "s": P})
    y = [-1.3, -0.6, -0.2, 0.1, 0.4, 1.1, 2.2, 2.6, 2.9, 3.1, 3.5, 4.0]
    assert 2 < ob.fit(model, y, prior=level_at_zero)["mu"].median() < 3.5
    # Two equal values give the mass of 1 / s^2 over a range of mu that is proportional to s.
    with pytest.raises(
        ob.ImproperPosteriorError, match=r"s -> 0 with mu at the observed value 0\.4"
    ):
        ob.fit(model, [*y, 0.4], prior=level_at_zero)["mu"]
    assert 2 < ob.fit(model, [*y, 0.4], prior=vanishing_at_zero)["mu"].median() < 3.5
