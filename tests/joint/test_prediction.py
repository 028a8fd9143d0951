"""Predictive distributions and tolerance limits, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import objbayes as ob
from objbayes import datasets

Y = np.array([4.1, 5.3, 2.2, 6.9, 4.4, 3.8, 5.0, 7.7, 1.9, 4.6])
P = np.array([1e-6, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-6])


def assert_tails(found, truth, rtol):
    x = truth.ppf(P)
    assert_allclose(found.cdf(x), P, rtol=rtol)
    assert_allclose(found.sf(x), 1 - P, rtol=rtol)
    assert abs(found.cdf(x) - P).max() < 2 * found.error


@pytest.mark.parametrize("n", [2, 10])
def test_a_normal_prediction_is_students(n):
    y = Y[:n]
    found = ob.fit("normal", y).predict()
    assert found.prior.rule == "right_haar"
    assert_tails(found, stats.t(n - 1, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / n)), 1e-3)


def test_a_lognormal_prediction_has_no_mean():
    assert ob.fit("lognormal", Y).predict().mean() == np.inf


def test_an_exponential_prediction_is_lomax():
    found = ob.fit("exponential", Y[:3]).predict()
    assert_tails(found, stats.lomax(3, scale=Y[:3].sum()), 1e-3)
    assert found.mean() == pytest.approx(Y[:3].sum() / 2, rel=1e-5)


def test_a_moving_support():
    found = ob.fit("uniform", Y).predict()
    x = np.array([3, 7.7, 9, 14])
    truth = np.where(x < 7.7, 10 / 11 * x / 7.7, 1 - (7.7 / x) ** 10 / 11)
    assert abs(found.cdf(x) - truth).max() < 2 * found.error < 1e-3
    # Under the right Haar prior a new value is the least of n + 1 with probability 1 / (n + 1).
    assert ob.fit("pareto", Y).predict().cdf(Y.min()) == pytest.approx(1 / 11, abs=2e-4)


def test_port_pirie():
    levels = list(datasets.load("portpirie").values())[-1]
    found = ob.fit("gev", levels, prior=lambda sigma: -jnp.log(sigma)).predict()
    assert_allclose(found.ppf([0.99, 0.999]), [4.792, 5.462], atol=6e-4)


@pytest.mark.parametrize("y", [[0], [1, 4, 2], [1000, 1040], [3_000_000]])
def test_poisson_counts_are_negative_binomial(y):
    found, truth = ob.fit("poisson", y).predict(), stats.nbinom(sum(y) + 0.5, len(y) / (len(y) + 1))
    k = truth.ppf(P[1:-1])
    assert abs(found.cdf(k + 0.3) - truth.cdf(k)).max() < 2 * found.error < 1e-4
    assert_allclose(found.pdf(k), truth.pmf(k), rtol=1e-3)
    assert_allclose(found.ppf(P[1:-1]), k, rtol=1e-6)
    assert found.pdf(k[2] + 0.5) == 0
    assert found.mean() == pytest.approx(truth.mean(), rel=1e-5)


@pytest.mark.parametrize(("trials", "y"), [(20, 0), (100_000, 99_998)])
def test_binomial_counts_are_beta_binomial(trials, y):
    found = ob.fit(ob.family("binomial", trials=trials), [y]).predict()
    truth, k = stats.betabinom(trials, y + 0.5, trials - y + 0.5), y + np.arange(-1, 3)
    assert_allclose(found.pdf(k), truth.pmf(k), atol=1e-6)
    assert found.ppf(1) == trials


def test_a_prediction_at_covariates_averages_the_posterior():
    fit = ob.fit("weibull", datasets.load("motorettes"), formula="time ~ temp", event="event")
    draws = fit.joint.draws(40_000, rng=0)
    scale = np.exp(draws["Intercept"] + 130 * draws["temp"])
    each = stats.weibull_min.cdf(20_000, draws["shape"], scale=scale)
    assert abs(fit.at(temp=130).predict().cdf(20_000) - each.mean()) < 5 * stats.sem(each)
    with pytest.raises(ob.ModelError, match=r"\.at\("):
        fit.predict()


def test_one_tolerance_limit_is_noncentral_t():
    k = stats.nct.ppf(0.95, 9, stats.norm.ppf(0.9) * np.sqrt(10)) / np.sqrt(10)
    fit, reach = ob.fit("normal", Y), k * Y.std(ddof=1)
    assert_allclose(tuple(fit.tolerance(0.9, 0.95, "upper")), [-np.inf, Y.mean() + reach], 1e-5)
    assert_allclose(tuple(fit.tolerance(0.9, 0.95, "lower")), [Y.mean() - reach, np.inf], 0, 1e-4)


@pytest.mark.parametrize("has_cdf", [True, False])
def test_two_tolerance_limits_have_their_frequentist_confidence(has_cdf):
    own = ob.Model(
        lambda y, m, s: -0.5 * ((y - m) / s) ** 2 - jnp.log(s * np.sqrt(2 * np.pi)),
        {"m": ob.real, "s": ob.positive},
    )
    found = ob.fit("normal" if has_cdf else own, Y).tolerance(0.9, 0.95)
    k = (found.high - found.low) / 2 / Y.std(ddof=1)

    def chance(z):
        half = optimize.brentq(lambda r: stats.norm.cdf(z + r) - stats.norm.cdf(z - r) - 0.9, 0, 9)
        return 2 * stats.norm.pdf(z, scale=10**-0.5) * stats.chi2.sf(9 * (half / k) ** 2, 9)

    assert (found.high + found.low) / 2 == pytest.approx(Y.mean())
    assert abs(integrate.quad(chance, 0, 3)[0] - 0.95) < 2 * found.error < 2e-3


def test_a_tolerance_limit_for_counts():
    rate = stats.gamma.ppf(0.95, 7.5, scale=1 / 3)
    limits = ob.fit("poisson", [1, 4, 2]).tolerance(0.9, 0.95, "upper")
    assert tuple(limits) == (0, stats.poisson.ppf(0.9, rate))


@pytest.mark.parametrize("arguments", [(90, 0.95), (0.9, 1), (0.9, 0.95, "both")])
def test_bad_tolerance_arguments_are_refused(arguments):
    with pytest.raises(ob.ModelError):
        ob.fit("normal", Y).tolerance(*arguments)
