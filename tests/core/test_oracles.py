"""The chapter's examples, and posteriors computed independently by dense quadrature."""

import numpy as np
import pytest
from core.bare import BARE
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob

LEVELS = np.array([0.025, 0.5, 0.975])
NORMAL_DATA = np.array([4.1, 5.3, 3.8, 6.0, 4.9])


@pytest.fixture(params=["family", "bare"])
def model(request):
    def make(name):
        if request.param == "bare":
            return BARE[name]
        return ob.family(name, trials=30) if name == "binomial" else ob.family(name)

    return make


def assert_quantiles(marginal, quantiles, levels=LEVELS):
    assert marginal.error < 1e-5
    assert_allclose(marginal.cdf(quantiles), levels, atol=marginal.error + 1e-8, rtol=0)
    assert_allclose(marginal.ppf(levels), quantiles, rtol=2e-5)


@pytest.mark.parametrize("prior, a", [("constant", 1.0), ("jeffreys", 0.5), ("auto", 0.5)])
def test_example_6_binomial(model, prior, a):
    p, exact = ob.fit(model("binomial"), [5], prior=prior)["p"], stats.beta(5 + a, 25 + a)
    assert_quantiles(p, exact.ppf(LEVELS))
    assert_allclose([p.mean(), p.sd()], [exact.mean(), exact.std()], rtol=1e-6)


def test_example_7_poisson(model):
    rate = ob.fit(model("poisson"), [1, 2, 4])["rate"]
    assert_quantiles(rate, stats.gamma(7.5, scale=1 / 3).ppf(LEVELS))


@pytest.mark.parametrize("name", ["normal", "cauchy", "logistic"])
def test_examples_8_and_9_location_and_scale(model, name):
    x = np.array([1e-9, 0.3, 2.0, 1e9])
    location = ob.prior(model(name).fix(sigma=2), "jeffreys").logpdf(mu=np.append(x, -x))
    scale = ob.prior(model(name).fix(mu=0), "jeffreys").logpdf(sigma=x) + np.log(x)
    assert np.ptp(location) < 1e-7
    assert np.ptp(scale) < 1e-7


@pytest.mark.parametrize("prior, df", [("jeffreys", 5), ("reference", 4)])
def test_example_11_normal_mean(model, prior, df):
    y = NORMAL_DATA
    exact = stats.t(df, y.mean(), np.sqrt(y.var() / df))
    assert_quantiles(ob.fit(model("normal"), y, prior=prior)["mu"], exact.ppf(LEVELS))


def test_example_13_known_variance(model):
    mu = ob.fit(model("normal").fix(sigma=1), NORMAL_DATA)["mu"]
    assert_quantiles(mu, stats.norm(NORMAL_DATA.mean(), 5**-0.5).ppf(LEVELS))


def test_example_14_normal_variance(model):
    variance = ob.fit(model("normal"), NORMAL_DATA)["sigma ** 2"]
    assert_quantiles(variance, 5 * NORMAL_DATA.var() / stats.chi2.isf(LEVELS, 4))


@pytest.mark.parametrize("quantity", ["mu + sigma", "quantile(0.75)"])
def test_example_16_cauchy_quartile(model, quantity):
    quartile = ob.fit(model("cauchy"), [-1.9, -0.4, 0.3, 0.8, 1.5, 2.6, 7.2])[quantity]
    assert_quantiles(quartile, [0.44802154, 2.01243217, 5.47944748])
    assert_allclose(quartile.interval(0.9), [0.672958864, 4.62058493], rtol=1e-5)


def test_ball_bearings(model):
    fit = ob.fit(model("weibull"), ob.datasets.load("ball_bearings")["mrev"])
    assert_quantiles(fit["shape"], [1.42960393, 2.02163083, 2.70666426])
    assert_quantiles(fit["scale"], [65.4673929, 82.2358732, 102.229286])
    assert_quantiles(fit["quantile(0.1)"], [15.1565655, 27.0078741, 39.8914235])
    assert_allclose(list(fit.mle.values()), [2.10184686, 81.8745587], rtol=1e-8)
    assert_allclose(fit["shape"].mean(), 2.03372229, rtol=1e-6)
    assert fit["scale"].mean() == np.inf


def test_gamma(model):
    fit = ob.fit(model("gamma"), [0.8, 1.3, 2.1, 2.9, 4.4, 7.5])
    assert_quantiles(fit["shape"], [0.407506734, 1.56590427, 4.26897963])
    assert_quantiles(fit["mean"], [1.72369581, 3.28844038, 8.15261546])
    assert_allclose(fit["shape"].mean(), 1.76800566, rtol=1e-5)
    assert fit["mean"].mean() == np.inf


def test_exponential_mean(model):
    mean = ob.fit(model("exponential"), ob.datasets.load("aircondit9")["hours"])["mean"]
    assert_allclose(mean.interval(), [65.90, 209.17], atol=0.005)
