"""Awkward user-written models: tabulated summaries, counts, and the reach of the information."""

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax.scipy.special import betaln, gammaln, log_ndtr
from priors.catalogue_models import BETA_BINOMIAL, P, R, U, normal_term, poisson_term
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


def test_a_beta_binomial_has_one_answer_however_it_is_written():
    def by_products(y, a, b):
        k = np.arange(12.0)
        rising = jnp.where(k < y, jnp.log(a + k), 0) + jnp.where(k < 12 - y, jnp.log(b + k), 0)
        ways = gammaln(13.0) - gammaln(y + 1) - gammaln(13 - y)
        return ways + (rising - jnp.log(a + b + k)).sum()

    def by_gammas(y, a, b):
        ways = gammaln(13.0) - gammaln(y + 1) - gammaln(13 - y)
        ways += gammaln(y + a) + gammaln(12 - y + b) - gammaln(12 + a + b)
        return ways + gammaln(a + b) - gammaln(a) - gammaln(b)

    y = stats.betabinom(12, 2, 3).ppf((np.arange(30) + 0.5) / 30)
    shape = ob.fit(BETA_BINOMIAL, y)["a"]
    assert shape.prior.rule == "reference"
    assert shape.interval().low < 2 < shape.interval().high
    for logpdf in (by_products, by_gammas):
        other = ob.fit(ob.Model(logpdf, {"a": P, "b": P}, ob.integers(0, 12)), y)["a"]
        assert other.prior.rule == "reference"
        tolerance = shape.error + other.error
        assert other.cdf(shape.interval()) == pytest.approx([0.025, 0.975], abs=tolerance)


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


def test_the_beta_binomial_prior_is_right_near_the_binomial_limit():
    def exact(a, b):
        information = mpmath.zeros(2)
        for y in range(13):
            both = mpmath.fsum(1 / (a + b + k) for k in range(12))
            first = mpmath.fsum(1 / (a + k) for k in range(y))
            second = mpmath.fsum(1 / (b + k) for k in range(12 - y))
            score = mpmath.matrix([first - both, second - both])
            chance = mpmath.binomial(12, y) * mpmath.beta(y + a, 12 - y + b) / mpmath.beta(a, b)
            information += chance * score * score.T
        return float(mpmath.log(mpmath.det(information)) / 2)

    prior = ob.prior(BETA_BINOMIAL, "jeffreys")
    points = np.exp([[0, 0], [12, 12], [14, 12], [16, 12], [12, 15], [20, 18], [40, 37]])
    with mpmath.workdps(100):
        expected = np.array([exact(*map(mpmath.mpf, point)) for point in points])
    found = prior.logpdf(a=points[:, 0], b=points[:, 1])
    assert found - found[0] == pytest.approx(expected - expected[0], abs=0.01)


def test_zero_to_the_power_of_a_parameter_has_a_score():
    def discrete_weibull(y, q, b):
        return jnp.log(q ** (y**b) - q ** ((y + 1) ** b))

    def chances(u):
        q, b, y = special.expit(u[0]), np.exp(u[1]), np.arange(60.0)
        return q ** (y**b) - q ** ((y + 1) ** b)

    u, steps = np.array([1.5, 0.2]), 1e-5 * np.eye(2)
    slopes = np.array([chances(u + h) - chances(u - h) for h in steps]) / 2e-5
    model = ob.Model(discrete_weibull, {"q": U, "b": P}, ob.counts)
    root = model.law.information_root(u[:, None])[0][0]
    assert root.T @ root == pytest.approx(slopes / chances(u) @ slopes.T, rel=1e-6)


def test_a_prior_continued_past_a_ragged_edge_does_not_make_a_posterior_improper():
    def generalised_poisson(y, theta, lam):
        mean = theta + lam * y
        return jnp.log(theta) + (y - 1) * jnp.log(mean) - mean - gammaln(y + 1)

    def log_jeffreys(theta, lam):
        return -0.5 * jnp.log((1 - lam) * (theta + 2 * lam))

    model = ob.Model(generalised_poisson, {"theta": P, "lam": U}, ob.counts)
    y = stats.nbinom(3, 0.4).ppf((np.arange(20) + 0.5) / 20)
    found, exact = (ob.fit(model, y, prior=rule)["lam"] for rule in ("jeffreys", log_jeffreys))
    levels = np.array([0.025, 0.5, 0.975])
    assert exact.cdf(found.ppf(levels)) == pytest.approx(levels, abs=found.error + exact.error)


def test_a_quantile_too_extreme_for_its_table_counts_as_error():
    def logpdf(y, alpha, scale):
        return jnp.log(alpha / scale) - (alpha + 1) * jnp.log1p(y / scale)

    def quantile(p, alpha, scale):
        return scale * jnp.expm1(-jnp.log1p(-p) / alpha)

    def prior(alpha, scale):
        return -jnp.log(scale) - 2 * jnp.log1p(alpha)

    y, domains = [0.002, 0.05, 0.4, 30.0], {"alpha": P, "scale": P}
    models = ob.Model(logpdf, domains, P), ob.Model(logpdf, domains, P, quantile=quantile)
    found, exact = (ob.fit(model, y, prior=prior)["quantile(0.9)"] for model in models)
    levels = np.array([0.025, 0.5, 0.9])
    assert exact.cdf(found.ppf(levels)) == pytest.approx(levels, abs=found.error + exact.error)
    assert found.error < 0.02


def test_auto_refuses_a_mixture_whose_prior_would_take_minutes():
    def logpdf(y, w, a, b):
        return jnp.logaddexp(jnp.log(w) + poisson_term(y, a), jnp.log1p(-w) + poisson_term(y, b))

    model = ob.Model(logpdf, {"w": U, "a": P, "b": P}, ob.counts)
    with pytest.raises(ob.NoPriorError, match="Give a prior of your own"):
        ob.fit(model, [0, 1, 1, 2, 6, 7, 7, 9, 11])["a"]


def test_an_item_chosen_with_where_keeps_its_information():
    def logpdf(y, p, rate):
        coin = jnp.where(y[0] == 1, jnp.log(p), jnp.log1p(-p))
        return coin + poisson_term(y[1], rate * p) + poisson_term(y[2], rate)

    model = ob.Model(logpdf, {"p": U, "rate": P}, [ob.integers(0, 1), ob.counts, ob.counts])
    p, rate = 0.3, 2.5
    root = model.law.information_root(np.array([[special.logit(p)], [np.log(rate)]]))[0][0]
    shared = rate * p * (1 - p)
    expected = [[p * (1 - p) + shared * (1 - p), shared], [shared, rate * p + rate]]
    assert root.T @ root == pytest.approx(np.array(expected), rel=1e-8)


@pytest.mark.parametrize("y", [[6, 6, 6, 3, 13, 8], [18, 25, 21, 17, 24]])
def test_zero_inflation_with_no_zeros_has_a_posterior(y):
    def logpdf(y, lam, w):
        counted = jnp.log1p(-w) + poisson_term(y, lam)
        return jnp.where(y == 0, jnp.logaddexp(jnp.log(w), counted), counted)

    def log_jeffreys(lam, w):
        zero, none = w + (1 - w) * jnp.exp(-lam), jnp.exp(-lam)
        return 0.5 * jnp.log((1 - none - lam * none) / (lam * zero))

    model = ob.Model(logpdf, {"lam": P, "w": U}, ob.counts)
    found, exact = (ob.fit(model, y, prior=rule)["w"] for rule in ("jeffreys", log_jeffreys))
    assert exact.cdf(found.median()) == pytest.approx(0.5, abs=found.error + exact.error)


def test_a_tabulated_mean_that_is_infinite_for_small_shapes():
    def logpdf(y, a, b):
        return (a - 1) * jnp.log(y) - (a + b) * jnp.log1p(y) - betaln(a, b)

    y = stats.betaprime(3, 8).ppf((np.arange(40) + 0.5) / 40)
    fit = ob.fit(ob.Model(logpdf, {"a": P, "b": P}, P), y, prior="jeffreys")
    found, exact = fit["mean"], fit["a / (b - 1)"]
    assert exact.cdf(found.median()) == pytest.approx(0.5, abs=found.error + exact.error)
