"""Awkward user-written models: tabulated summaries, counts, and the reach of the information."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import betaln, gammaln, log_ndtr
from priors.catalogue_models import P, R, U, normal_term, poisson_term
from scipy import special, stats

import objbayes as ob


def test_the_information_of_counts_is_exact_far_out():
    def logpdf(y, rate, p):
        ways = gammaln(8.0) - gammaln(y[1] + 1) - gammaln(8 - y[1])
        return poisson_term(y[0], rate * p) + ways + y[1] * jnp.log(p) + (7 - y[1]) * jnp.log1p(-p)

    model = ob.Model(logpdf, {"rate": P, "p": U}, [ob.counts, ob.integers(0, 7)])
    u = np.array([[0.3, 45.0, -30.0, 4.0], [-1.0, 2.0, -9.0, 12.0]])
    root, error = model.law.information_root(u)
    mean, p, q = np.exp(u[0]) * special.expit(u[1]), special.expit(u[1]), special.expit(-u[1])
    expected = np.array([[mean, mean * q], [mean * q, mean * q * q + 7 * p * q]])
    assert np.moveaxis(root.mT @ root, 0, -1) == pytest.approx(expected, rel=1e-6, abs=0)
    assert (error == 0).all()


def test_a_beta_binomial_written_with_jax_betaln():
    def logpdf(y, a, b):
        ways = gammaln(13.0) - gammaln(y + 1) - gammaln(13 - y)
        return ways + betaln(y + a, 12 - y + b) - betaln(a, b)

    model = ob.Model(logpdf, {"a": P, "b": P}, ob.integers(0, 12))
    y = stats.betabinom(12, 2, 3).ppf((np.arange(30) + 0.5) / 30)
    shape = ob.fit(model, y)["a"]
    # The independence prior is level in the binomial limit, where the likelihood is too.
    assert shape.prior.rule == "jeffreys"
    assert shape.interval().low < 2 < shape.interval().high


def test_a_tabulated_mean_agrees_with_its_formula():
    def logpdf(y, a, b):
        return jnp.log(a * b) + (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-(y**a))

    def mean(a, b):
        return b * jnp.exp(gammaln(1 + 1 / a) + gammaln(b) - gammaln(1 + 1 / a + b))

    y = stats.beta(2, 3).ppf((np.arange(25) + 0.5) / 25)
    fit = ob.fit(ob.Model(logpdf, {"a": P, "b": P}, U), y, prior=lambda a, b: -jnp.log(a * b))
    tabulated, exact = fit["mean"], fit[mean]
    tolerance = tabulated.error + exact.error
    assert tabulated.cdf(exact.interval()) == pytest.approx([0.025, 0.975], abs=tolerance)


def test_a_prior_says_where_the_information_ends():
    def logpdf(y, k, scale, start):
        x = (y - start) / scale
        return jnp.log(k / scale) + (k - 1) * jnp.log(x) - x**k

    model = ob.Model(logpdf, {"k": P, "scale": P, "start": R}, lambda start: (start, jnp.inf))
    assert any("for k below 2" in note for note in ob.prior(model, "jeffreys").notes)
    assert ob.prior("student_t", "jeffreys").notes == ()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ob.prior("normal").logpdf(mu=[1, 2], sigma=[1, 2, 3]), "equal length"),
        (lambda: ob.prior("normal", of="mu", order=["sigma"]), "Both of= and order="),
        (lambda: ob.prior("normal", order=["mu", "mu"]), "repeats an item"),
        (lambda: ob.expected_information("bernoulli", rng="x"), "rng is 'x'"),
        (lambda: ob.propriety(ob.fit("poisson", [1, 2]))["mu"], "Unknown quantity"),
        (lambda: ob.family("normal", mu=0, sigma=1), "nothing to estimate"),
        (lambda: ob.Model(poisson_term, {"m": ob.vector(R, 3000)}), "the limit is 200"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ob.ModelError, match=message):
        call()


def test_the_density_is_zero_on_the_boundary():
    assert ob.prior("normal").logpdf(mu=0, sigma=[0, np.inf, -1]).tolist() == [-np.inf] * 3


def test_a_distant_component_of_a_mixture_is_not_missed():
    mixture = ob.family("two_normals")
    law = ob.Model(mixture.logpdf, mixture.parameters).law
    gap, p = np.array([60.0, 900.0]), np.array([[0.15], [0.8]])
    given = np.array([[0.0, 0.0], np.log(gap), [0.0, 0.0]])
    expected = stats.norm.ppf([[0.3], [0.6]]) + [[0], [1]] * gap
    assert law.quantile(np.tile(p, 2), given) == pytest.approx(expected, abs=1e-6)
    root, error = law.information_root(given)
    assert (root.mT @ root)[:, 2, 2] == pytest.approx(0.25)
    assert (error < 1e-9).all()


def test_a_real_parameter_of_positive_data_follows_the_units():
    def logpdf(y, mu, sigma):
        return normal_term(y, mu, sigma) - log_ndtr(mu / sigma)

    model = ob.Model(logpdf, {"mu": R, "sigma": P}, P)
    y = stats.truncnorm(-3, np.inf, 3).ppf((np.arange(40) + 0.5) / 40)
    first, second = (
        ob.fit(model, y * unit, prior="jeffreys")[f"sf({2 * unit})"] for unit in (1, 1e5)
    )
    assert second.cdf(first.median()) == pytest.approx(0.5, abs=first.error + second.error)
