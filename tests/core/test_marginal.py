"""The methods of a Marginal, and posteriors with awkward shapes."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import objbayes as ob

Y = np.array([0.4, 2.2, 1.1, 3.9])
RATE = stats.gamma(len(Y), scale=1 / Y.sum())


@pytest.fixture(scope="module")
def rate():
    return ob.fit("exponential", Y)["rate"]


def test_functions_agree_with_the_exact_posterior(rate):
    x = np.array([[-1, 0, 0.01], [0.5, 3.0, np.inf]])
    assert_allclose(rate.cdf(x), RATE.cdf(x), atol=rate.error)
    assert_allclose(rate.sf(x), RATE.sf(x), rtol=1e-3, atol=1e-15)
    assert_allclose(rate.pdf(x[0]), RATE.pdf(x[0]), rtol=1e-4)
    assert_allclose(rate.ppf([0, 1e-7, 0.3, 1]), RATE.ppf([0, 1e-7, 0.3, 1]), rtol=1e-3)
    assert_allclose([rate.mean(), rate.sd()], [RATE.mean(), RATE.std()], rtol=1e-6)
    assert_allclose(rate.mode(), 3 / Y.sum(), rtol=1e-4)
    assert type(rate.cdf(1.0)) is float


def test_one_sided_intervals_run_to_the_end_of_the_range(rate):
    assert_allclose(rate.interval(0.9, "lower"), [RATE.ppf(0.1), np.inf], rtol=1e-6)
    assert_allclose(rate.interval(0.9, "upper"), [0, RATE.ppf(0.9)], rtol=1e-6)


def test_highest_density_interval(rate):
    below = optimize.brentq(lambda p: np.diff(RATE.pdf(RATE.ppf([p, p + 0.9])))[0], 1e-9, 0.099)
    assert_allclose(rate.interval(0.9, "hpd"), RATE.ppf([below, below + 0.9]), rtol=1e-4)
    at_edge = ob.fit("poisson", [0, 0])["rate"].interval(0.9, "hpd")
    assert_allclose(at_edge, [0, stats.gamma.ppf(0.9, 0.5) / 2], rtol=1e-6)


@pytest.mark.parametrize(
    "quantity, inverse, rising",
    [
        ("1 / rate", lambda x: 1 / x, False),
        ("sf(2)", lambda x: -np.log(x) / 2, False),
        ("3 + 2 * rate", lambda x: (x - 3) / 2, True),
        ("rate / (1 + rate)", lambda x: x / (1 - x), True),
        ("rate + log(rate)", lambda x: special.lambertw(np.exp(x)).real, True),
        (lambda rate: -jnp.sqrt(rate), np.square, False),
    ],
)
def test_monotone_quantities(quantity, inverse, rising):
    marginal = ob.fit("exponential", Y)[quantity]
    levels = RATE.cdf(inverse(np.array(marginal.interval())))
    assert_allclose(levels, [0.025, 0.975] if rising else [0.975, 0.025], atol=marginal.error)


@pytest.mark.parametrize("n, mean, sd", [(2, np.nan, np.inf), (3, 1, np.inf), (4, 1, 1)])
def test_moments_exist_only_where_the_tails_allow(n, mean, sd):
    y = Y[:n]
    mu = ob.fit("normal", y)["mu"]
    assert_allclose(mu.mean(), mean * y.mean(), rtol=1e-5)
    assert_allclose(mu.sd(), sd * stats.sem(y) * np.sqrt(3), rtol=1e-4)


def test_the_reference_prior_follows_the_quantity():
    mu, sigma = np.array([-3.0, 0.1, 40]), np.array([0.5, 2.0, 1.0])
    ratio = ob.prior("normal", "reference", of="mu / sigma").logpdf(mu=mu, sigma=sigma)
    assert np.ptp(ratio + np.log(sigma * np.sqrt(sigma**2 + mu**2 / 2))) < 1e-6


def test_estimates_on_the_boundary():
    assert ob.fit("poisson", [0, 0]).mle == {"rate": 0.0}
    assert ob.fit("bernoulli", [1, 1]).mle == {"p": 1.0}
    assert ob.fit("negative_binomial", [4, 5, 5, 6]).mle == pytest.approx(
        {"mean": 5, "size": np.inf}, rel=1e-4
    )


def test_mle_at_a_kink_and_mode():
    y = np.array([0.3, 1.9, 2.4, 5.0, 5.5])
    assert ob.fit("laplace", y).mle == pytest.approx({"mu": 2.4, "sigma": 1.66}, rel=1e-6)
    mode = ob.fit("normal", y).joint.mode()
    assert mode == pytest.approx({"mu": y.mean(), "sigma": y.std() * np.sqrt(5 / 6)}, rel=1e-6)


def test_angles_wrap_around():
    y = np.array([-0.4, 0.1, 0.3, 0.7, -0.2])
    turned = np.angle(np.exp(1j * (y + 3.0)))
    expected = np.array(ob.fit("von_mises", y)["mu"].interval()) + 3.0
    assert_allclose(ob.fit("von_mises", turned)["mu"].interval(), expected, atol=1e-5)


def test_two_distant_narrow_modes():
    model = ob.Model(lambda y, theta: norm.logpdf(y, theta**2), {"theta": ob.real})
    theta = ob.fit(model, [899.0, 901.0], prior=lambda theta: 0.01 * theta)["theta"]
    assert_allclose(theta.cdf(0), special.expit(-0.6), atol=1e-5)


def test_swapped_labels_are_both_found():
    def mixture(y, a, b):
        return jnp.logaddexp(norm.logpdf(y, a), norm.logpdf(y, b)) - jnp.log(2)

    y = np.append(np.linspace(-11, -9, 15), np.linspace(29, 31, 15))
    model = ob.Model(mixture, {"a": ob.real, "b": ob.real})
    a = ob.fit(model, y, prior=lambda a, b: norm.logpdf(a, 0, 50) + norm.logpdf(b, 0, 50))["a"]
    assert_allclose(a.cdf(10), 0.5, atol=1e-5)


def test_cauchy_scale_with_two_observations():
    # Integrating over mu leaves 1 / (d^2 + 4 sigma^2): a half-Cauchy with scale d / 2.
    sigma = ob.fit("cauchy", [1.0, 7.0])["sigma"]
    x = np.array([1e-4, 0.1, 3.0, 1e3])
    assert_allclose(sigma.cdf(x), stats.halfcauchy.cdf(x, scale=3), atol=sigma.error)


def test_four_parameters_and_vector_observations():
    def pair(y, mu, sigma):
        return norm.logpdf(y, mu, sigma).sum()

    parameters = {"mu": ob.vector(ob.real, 2), "sigma": ob.vector(ob.positive, 2)}
    y = np.random.default_rng(0).normal([1, 50], [1, 9], (12, 2))
    mu = ob.fit(ob.Model(pair, parameters, ob.vector(ob.real, 2)), y)["mu[1]"]
    exact = stats.t(11, y[:, 1].mean(), stats.sem(y[:, 1]))
    assert mu.error < 1e-3
    assert_allclose(exact.cdf(mu.interval()), [0.025, 0.975], atol=mu.error)


def test_threads_agree_and_jax_settings_are_untouched():
    def interval(_):
        model = ob.Model(
            lambda y, rate: jnp.log(rate) - rate * y, {"rate": ob.positive}, ob.positive
        )
        return ob.fit(model, Y)["median"].interval(), ob.fit("gamma", Y)["sd"].interval()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(interval, range(8)))) == 1
    assert not jax.config.jax_enable_x64


def test_tables_show_the_interval_and_escape_text():
    fit = ob.fit(
        ob.Model(ob.family("exponential").logpdf, {"rate": ob.positive}, ob.positive, name="<b>"), Y
    )
    assert f"({RATE.ppf(0.025):.6f}, {RATE.ppf(0.975):.5f})" in str(fit)
    assert "reference" in str(fit)
    assert "&lt;b&gt;" in fit._repr_html_()


@pytest.mark.parametrize("name", ["normal", "cauchy", "logistic"])
def test_a_tail_probability_follows_the_units(name):
    plain, large = ob.fit(name, Y)["cdf(1.5)"], ob.fit(name, 1e6 * Y)["cdf(1.5e6)"]
    assert_allclose(large.cdf(plain.interval()), [0.025, 0.975], atol=plain.error + large.error)


def test_a_quantity_that_turns_far_from_zero():
    fit = ob.fit(ob.family("normal", sigma=2), Y + 1e6, prior="constant")
    square, exact = fit["(mu - 1000001) ** 2"], stats.ncx2(1, (Y.mean() - 1) ** 2)
    assert_allclose(exact.cdf(square.interval()), [0.025, 0.975], atol=square.error)


def test_very_precise_data_are_answered_or_refused_but_never_blurred():
    y = 1000 + 0.01 * np.array([-1.2, 0.3, 0.8, -0.4, 1.5, -0.1, 0.6, -0.9, 0.1, -0.7])
    student = stats.t.interval(0.95, 9, y.mean(), stats.sem(y))
    assert_allclose(ob.fit("lognormal", y)["mean"].interval(), student, rtol=0, atol=1e-6)
    assert 999.95 < ob.fit("weibull", y)["quantile(0.1)"].median() < 1000
    with pytest.raises(ob.ObjbayesError, match=r"too precise|narrower than floating point"):
        ob.fit("gamma", y)["mean"]
