"""Modes, components and divergences that a search from one start, or a coarse grid, would miss."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import integrate, stats

import objbayes as ob


def typical(distribution, n):
    return distribution.ppf((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("n", [100, 3000])
def test_the_highest_mode_of_a_mixture_is_found_at_any_size(n):
    def logpdf(y, w, a, b):
        return jnp.log(w * norm.pdf(y, a, 0.5) + (1 - w) * norm.pdf(y, b, 1))

    model = ob.Model(logpdf, {"w": ob.unit, "a": ob.real, "b": ob.real}, ob.real)
    y = np.append(typical(stats.norm(0, 1), n), typical(stats.norm(4, 0.5), n))
    fit = ob.fit(model, y, prior=lambda a, b: -(a * a + b * b) / 200)
    low, high = fit["a"].interval()
    assert low < 4 < high < low + 3 / np.sqrt(n)
    assert fit.mle["a"] == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize("n", [150, 2000])
def test_a_narrow_component_is_found(n):
    def logpdf(y, m, s):
        return jnp.log(0.9 * norm.pdf(y) + 0.1 * norm.pdf(y, m, s))

    model = ob.Model(logpdf, {"m": ob.real, "s": ob.positive}, ob.real)
    y = np.append(typical(stats.norm(), n), typical(stats.norm(0.4, 0.003), n // 10))
    fit = ob.fit(model, y, prior=lambda m, s: -m * m / 20 - s)
    assert fit["m"].interval() == pytest.approx((0.4, 0.4), abs=0.003)


def test_a_narrow_peak_on_a_falling_background():
    def logpdf(y, m):
        return jnp.log(0.9 * jnp.exp(-y) + 0.1 * norm.pdf(y, m, 0.01))

    y, m = np.array([0.3, 2, 2.01, 1.2]), np.linspace(1, 3, 20001)
    model = ob.Model(logpdf, {"m": ob.between(1, 3)}, ob.positive)
    found = ob.fit(model, y, prior="constant")["m"]
    density = (0.9 * np.exp(-y) + 0.1 * stats.norm.pdf(y, m[:, None], 0.01)).prod(1)
    below = integrate.cumulative_simpson(density, x=m, initial=0)
    np.testing.assert_allclose(found.cdf(m), below / below[-1], atol=found.error + 1e-7)


@pytest.mark.parametrize("n", [400, 2500])
def test_ties_under_heavy_tails_are_improper_at_any_size(n):
    y = np.append(np.full(n // 7, 0.3), typical(stats.t(4), n))
    with pytest.raises(ob.ImproperPosteriorError, match="sigma -> 0"):
        ob.fit("student_t", y, prior="reference")["sigma"]


def test_a_ratio_of_parameters_in_a_large_sample():
    y = typical(stats.norm(10, 1), 500)
    found = ob.fit("normal", y, prior="right_haar")["sigma / mu"]
    t = stats.ttest_1samp(y, 0).statistic
    x = found.ppf([0.025, 0.975])
    exact = stats.nct.cdf(t, len(y) - 1, np.sqrt(len(y)) / x)
    np.testing.assert_allclose(exact, [0.025, 0.975], atol=found.error + 1e-7)
