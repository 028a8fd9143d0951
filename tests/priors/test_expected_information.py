"""The expected information of a proper prior, and its maximiser."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import objbayes as ob

NORMAL = ob.family("normal", sigma=1)


def binomial_information(n, a):
    x = np.arange(n + 1)
    logs = special.digamma([x + a, n - x + a]) - special.digamma(n + 2 * a)
    gain = x * logs[0] + (n - x) * logs[1] - special.betaln(x + a, n - x + a) + special.betaln(a, a)
    return stats.betabinom.pmf(x, n, a, a) @ gain


@pytest.mark.parametrize("n", [1, 12, 500])
@pytest.mark.parametrize(("prior", "a"), [("constant", 1.0), ("reference", 0.5)])
def test_counts_are_summed(prior, a, n):
    exact = binomial_information(n, a)
    for model, size in (("bernoulli", n), (ob.family("binomial", trials=n), 1)):
        found = ob.expected_information(model, prior, n=size)
        assert abs(found.value - exact) < found.error < 1e-4


@pytest.mark.parametrize("n", [1, 20])
def test_a_normal_mean(n):
    found = ob.expected_information(NORMAL, lambda mu: -(mu**2) / 200, n=n, rng=None)
    # The error is 3.5 standard errors on 7 degrees of freedom; 5 times that fails once in 2e6.
    assert abs(found.value - 0.5 * np.log1p(100 * n)) < 5 * found.error < 0.2


def test_two_dependent_parameters():
    def prior(mu, sigma):  # 1 / sigma ** 2 is gamma(3, 2), and mu given sigma is N(0, sigma ** 2)
        return -(mu**2 / 2 + 2) / sigma**2 - 8 * jnp.log(sigma)

    marginal = stats.t(6, scale=(2 * 2 / 3) ** 0.5).entropy()
    conditional = stats.norm.entropy() - 0.5 * (special.digamma(3) - np.log(2))
    found = ob.expected_information("normal", prior, rng=None)
    assert abs(found.value - (marginal - conditional)) < 5 * found.error < 0.2


def test_two_trials_have_a_known_maximiser():
    best = ob.most_informative_prior("bernoulli", n=2)
    np.testing.assert_allclose(best.points, [0, 0.5, 1], atol=1e-4)
    np.testing.assert_allclose(best.weights, np.array([15, 4, 15]) / 34, atol=1e-4)
    assert best.information.value == pytest.approx(np.log(17 / 8), abs=1e-6)


def test_the_maximiser_approaches_the_reference_prior():
    x, distances, shortfalls = np.linspace(0, 1, 501), [], []
    for n in (5, 50, 500):
        best = ob.most_informative_prior("bernoulli", n=n)
        distances.append(np.abs(best.cdf(x) - stats.arcsine.cdf(x)).max())
        shortfalls.append(best.information.value - binomial_information(n, 0.5))
    assert distances[0] > 2 * distances[1] > 4 * distances[2]
    assert shortfalls[0] > 2 * shortfalls[1] > 4 * shortfalls[2] > 0


@pytest.mark.parametrize(("n", "half"), [(1, 1.5), (9, 0.5)])
def test_a_short_range_of_normal_means_gets_its_ends(n, half):
    best = ob.most_informative_prior(NORMAL, n=n, within=(-half, half))
    np.testing.assert_allclose([best.points, best.weights], [[-half, half], [0.5, 0.5]], atol=1e-4)
    loss = integrate.quad(lambda y: stats.norm.pdf(y, 1.5) * np.logaddexp(0, -3 * y), -9, 12)[0]
    assert abs(best.information.value - (np.log(2) - loss)) < best.information.error < 1e-4


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ob.expected_information("normal"), "infinite as"),
        (lambda: ob.expected_information("bernoulli", n=0), "whole number"),
        (lambda: ob.expected_information("binomial"), "covariates"),
        (lambda: ob.most_informative_prior(NORMAL), "within="),
        (lambda: ob.most_informative_prior("normal", within=(0, 1)), "Fix all but one"),
        (lambda: ob.most_informative_prior(NORMAL, within=(0, 1e3)), "within="),
        (
            lambda: ob.most_informative_prior(ob.family("cauchy", sigma=1), n=3, within=(0, 5)),
            "family",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ob.ModelError, match=words):
        call()
