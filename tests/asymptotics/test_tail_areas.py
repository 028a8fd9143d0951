"""Wald, r, r* and Lugannani-Rice, against closed forms and published analyses."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import objbayes as ob
from objbayes import datasets
from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.profile import Profile
from objbayes.models.simulation import like
from objbayes.posterior.optimum import maximum

BEARINGS = datasets.load("ball_bearings")["mrev"]
GAMMA = [0.8, 1.3, 2.1, 2.9, 4.4, 7.5]


def check(significance, values, r, q):
    found = significance.statistics(values)
    assert_allclose([found.r, found.q], [r, q], rtol=1e-7)
    assert_allclose(significance(values), special.ndtr(r + np.log(q / r) / r), atol=1e-8)
    area = special.ndtr(r) + stats.norm.pdf(r) * (1 / r - 1 / q)
    assert_allclose(found.lugannani_rice, area, atol=1e-8)


@pytest.mark.parametrize("n", [1, 3])
def test_exponential_rate(n):
    t = np.array([0.05, 0.3, 2.0, 4.0])
    r = np.sign(1 - t) * np.sqrt(2 * n * (t - 1 - np.log(t)))
    fit = ob.fit("exponential", np.ones(n))
    check(fit.significance("rate"), t, r, n**0.5 * (1 - t))
    check(fit.significance("rate", prior="constant"), t, r, n**0.5 * (1 / t - 1))


def test_normal_mean():
    mu, y = np.array([-1.5, 0.5, 1.0, 3.0]), np.arange(-2, 3) / 2**0.5
    r, q = -np.sign(mu) * np.sqrt(5 * np.log1p(mu**2)), -(5**0.5) * mu / (1 + mu**2)
    for method in ("rstar", "bayes_rstar"):
        check(ob.fit("normal", y).significance("mu", method), mu, r, q)


def test_gamma_shape():
    a, n, d = np.array([0.5, 1, 3, 5]), 6, np.log(np.mean(GAMMA)) - np.log(GAMMA).mean()

    def profile(k):
        return n * (k * np.log(k) - k - special.gammaln(k) - k * d)

    def score(k):
        return n * (np.log(k) - special.digamma(k) - d)

    def information(k):
        return n * (special.polygamma(1, k) - 1 / k)

    best = optimize.brentq(score, 0.1, 50, xtol=1e-14)
    r = np.sign(best - a) * np.sqrt(2 * (profile(best) - profile(a)))
    fit = ob.fit("gamma", GAMMA)
    check(fit.significance("shape"), a, r, (best - a) * np.sqrt(information(best) * a / best))
    bayesian = score(a) * np.sqrt(a / best / information(a))
    check(fit.significance("shape", "bayes_rstar"), a, r, bayesian)
    assert_allclose(fit.significance("shape", "lugannani_rice")(0.5), 0.953591308, atol=1e-8)


def test_counts_give_nearly_the_mid_p_value():
    significance = ob.fit("poisson", [7]).significance("rate")
    mean = np.array([3.0, 15.0])
    mid = stats.poisson.cdf(7, mean) - stats.poisson.pmf(7, mean) / 2
    r = np.sign(7 - mean) * np.sqrt(2 * (7 * np.log(7 / mean) - 7 + mean))
    check(significance, mean, r, 7**0.5 * np.log(7 / mean))
    assert_allclose(significance(mean), mid, atol=2e-3)
    assert significance.basis == "Skovgaard q"


def test_published_intervals():
    # The ball bearings' interval is that of the R package marg.
    shape = ob.fit("weibull", BEARINGS).significance("shape")
    assert_allclose(shape.interval(), (1.4306, 2.7078), atol=5e-5)
    formula = "r ~ gravity + ph + osmo + cond + urea + calc"
    fit = ob.fit("bernoulli", datasets.load("urine"), formula=formula, missing="drop")
    assert_allclose(fit.significance("urea", "profile").interval(), (-0.06677, -0.00246), atol=5e-6)
    assert_allclose(fit.significance("urea").interval(), (-0.05874, 0.00047), atol=5e-6)
    levels = list(datasets.load("portpirie").values())[-1]
    level = ob.fit("gev", levels).significance("return_level(100)", "profile")
    assert_allclose(level.interval(), (4.490, 5.261), atol=5e-4)


def test_wald_statistics():
    fit, z = ob.fit("exponential", [2.0] * 16), stats.norm.ppf([0.025, 0.975])
    assert_allclose(fit.significance("rate", "wald").interval(), 0.5 * np.exp(z / 4))
    assert_allclose(fit.significance("rate", "plain_wald").interval(), 0.5 * (1 + z / 4))


def test_smooth_through_the_estimate():
    significance = ob.fit("exponential", np.ones(100)).significance("rate")
    assert_allclose(significance.statistics(1.0).rstar, -1 / 30, atol=1e-8)
    t = 1 + np.linspace(-0.02, 0.02, 401)
    assert np.abs(np.diff(significance.statistics(t).rstar, 3)).max() < 1e-8
    assert_allclose(significance.median(), stats.gamma.median(100) / 100, rtol=1e-5)


@pytest.mark.parametrize("count", [1e4, 1e7, 1e9])
def test_large_counts_are_right_to_the_stated_error(count):
    significance = ob.fit("poisson", [count]).significance("rate")
    mean = count + count**0.5 * np.linspace(-2, 2, 201)
    mid = (stats.poisson.cdf(count, mean) + stats.poisson.cdf(count - 1, mean)) / 2
    assert significance.error < 1e-3
    assert_allclose(significance(mean), mid, rtol=0, atol=significance.error + 0.05 / count)


def test_p_values_underflow_to_zero():
    significance = ob.fit("weibull", BEARINGS).significance("shape")
    assert significance.pvalue([1e-30, 1e6]).tolist() == [0, 0]


@pytest.mark.parametrize("method", ["rstar", "lugannani_rice"])
def test_relative_accuracy_far_into_the_tails(method):
    significance = ob.fit("exponential", np.ones(10)).significance("rate", method)
    small, large = np.array([1e-2, 1e-8, 1e-20]), np.array([4.0, 20, 60])
    assert_allclose(significance.cdf(small), stats.gamma.cdf(10 * small, 10), rtol=0.02)
    assert_allclose(significance.sf(large), stats.gamma.sf(10 * large, 10), rtol=0.02)
    assert_allclose(significance.cdf(significance.ppf(1e-30)), 1e-30, rtol=1e-4)


def test_p_values_and_limits_agree():
    significance = ob.fit("gamma", GAMMA).significance("quantile(0.9)")
    low, high = significance.interval(0.9)
    assert_allclose(significance.pvalue([low, high]), 0.1, atol=1e-6)
    assert_allclose(significance.pvalue(low, alternative="greater"), 0.05, atol=1e-6)
    assert_allclose(significance.pvalue(high, alternative="less"), 0.05, atol=1e-6)
    assert_allclose(significance.interval(0.95, "upper"), (0, high), rtol=1e-6)
    assert significance.cdf([-1, 0, np.inf]).tolist() == [0, 0, 1]
    x = np.linspace(low, high, 61)
    assert_allclose(np.trapezoid(significance.pdf(x), x), 0.9, atol=1e-3)
    assert_allclose(pickle.loads(pickle.dumps(significance)).interval(0.9), (low, high))


@pytest.mark.parametrize("family", ["normal", "logistic", "cauchy", "gumbel"])
@pytest.mark.parametrize("quantity", ["sigma", "mu + 1.5 * sigma"])
def test_q_is_bayesian_in_location_scale_models(family, quantity):
    fit = ob.fit(family, np.log(BEARINGS), prior=lambda sigma: -jnp.log(sigma))
    frequentist, bayesian = (fit.significance(quantity, m) for m in ("rstar", "bayes_rstar"))
    values = frequentist.ppf([0.001, 0.1, 0.8, 0.99])
    assert_allclose(frequentist.statistics(values).q, bayesian.statistics(values).q, rtol=1e-8)


def test_parametrisation_does_not_matter():
    def logpdf(y, centre, spread):
        shape, rate = (centre / spread) ** 2, centre / spread**2
        return shape * jnp.log(rate * y) - rate * y - jnp.log(y) - gammaln(shape)

    model = ob.Model(logpdf, {"centre": ob.positive, "spread": ob.positive}, ob.positive)
    expected = np.array(ob.fit("gamma", GAMMA).significance("sd").interval())
    assert_allclose(ob.fit(model, GAMMA).significance("spread").interval(), expected, rtol=1e-6)
    found = ob.fit(model, GAMMA).significance("1 / spread**3").interval()
    assert_allclose(found, expected[::-1] ** -3, rtol=1e-6)
    weibull = ob.fit("weibull", BEARINGS).significance("quantile(0.1)").interval()
    gumbel = ob.fit("gumbel", -np.log(BEARINGS)).significance("quantile(0.9)").interval()
    assert_allclose(weibull, np.exp(-np.array(gumbel[::-1])), rtol=1e-7)


@pytest.mark.parametrize("unit, origin", [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_units_and_origin(unit, origin):
    expected = ob.fit("logistic", BEARINGS).significance("quantile(0.9)").interval()
    found = ob.fit("logistic", unit * BEARINGS + origin).significance("quantile(0.9)").interval()
    assert_allclose((np.array(found) - origin) / unit, expected, rtol=1e-6)


def test_pivot_from_a_numerical_cdf():
    """The pivot of y + theta * y**3 is known, and the model is not told of it."""

    def logpdf(y, theta):
        return jnp.log1p(3 * theta * y**2) - (y + theta * y**3) ** 2 / 2 - np.log(2 * np.pi) / 2

    y = np.array([-0.9, -0.3, 0.1, 0.4, 0.7])
    found = ob.fit(ob.Model(logpdf, {"theta": ob.positive}), y).significance("theta")
    best = found.estimate

    def phi(theta):
        slope = 1 + 3 * theta * y**2
        return (6 * theta * y / slope - (y + theta * y**3) * slope) @ (y**3 / (1 + 3 * best * y**2))

    values, slope = best * np.array([0.3, 2.5]), (phi(best + 1e-5) - phi(best - 1e-5)) / 2e-5
    q = [(phi(best) - phi(theta)) / slope / found.se for theta in values]
    assert_allclose(found.statistics(values).q, q, rtol=1e-5)


def test_regression_is_nearly_students_t():
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=20) for name in "yabc"}
    x = np.column_stack([np.ones(20), *(table[name] for name in "abc")])
    beta, rss, *_ = np.linalg.lstsq(x, table["y"])
    se = np.sqrt(rss[0] / 16 * np.linalg.inv(x.T @ x)[1, 1])
    found = ob.fit("normal", table, formula="y ~ a + b + c").significance("a").interval()
    assert_allclose(stats.t.cdf((found - beta[1]) / se, 16), [0.025, 0.975], atol=2e-3)


def test_type_two_censoring_is_nearly_exact():
    time = np.array([0.2, 0.5, 0.9, 1.4] + [1.4] * 6)
    fit = ob.fit("exponential", time, event=np.arange(10) < 4)
    limits = np.array(fit.significance("rate").interval())
    assert_allclose(stats.gamma.cdf(limits * time.sum(), 4), [0.025, 0.975], atol=2e-4)


def test_type_one_censoring_covers():
    time = [0.1, 0.2, 0.3, 0.6, 0.7] * 2 + [0.8] * 10
    fit, count = ob.fit("weibull", time, event=np.arange(20) < 10), 20_000
    batch = like(fit.likelihood, maximum(fit.likelihood), count, np.random.default_rng(0))
    truth = np.array([[fit.mle["shape"]]])
    misses = (Pivot(Profile(batch, fit.quantity("shape"))).tails(truth) < 0.025).sum((1, 2))
    # r alone misses 3.4% and 1.8%. The formula's own error is allowed 0.1%.
    assert stats.binom.ppf(1e-6, count, 0.024) <= misses.min()
    assert misses.max() <= stats.binom.isf(1e-6, count, 0.026)


def test_a_batch_is_its_members():
    fit = ob.fit("poisson", [1, 0, 0, 1])
    batch = like(fit.likelihood, maximum(fit.likelihood), 200, np.random.default_rng(0))
    pivot = Pivot(Profile(batch, fit.quantity("rate")))
    limits, totals = pivot.quantile(np.array([[0.025], [0.975]])), batch.z[0].sum(0)
    assert set(pivot.failures) == set(np.flatnonzero(totals == 0))
    assert np.isnan(limits[:, totals == 0]).all()
    for member in np.flatnonzero(totals)[:5]:
        single = ob.fit("poisson", batch.z[0, :, member]).significance("rate")
        assert_allclose(limits[:, member], single.interval(), rtol=1e-6)


def test_a_limit_is_infinite_where_the_profile_levels_out():
    counts = [0, 1, 1, 2, 2, 3, 3, 4, 6, 7]
    low, high = ob.fit("negative_binomial", counts).significance("size", "profile").interval()
    assert low > 0 and high == np.inf


UNIFORM = ob.Model(lambda y, top: -jnp.log(top), {"top": ob.positive}, lambda top: (0, top))


@pytest.mark.parametrize(
    "model, data, quantity, cause",
    [
        ("poisson", [0, 0, 0], "rate", "boundary"),
        ("normal", [2.0, 2.0], "mu", "boundary"),
        ("negative_binomial", [2, 3, 2, 3, 3], "mean", "boundary"),
        (ob.family("cauchy", sigma=1), [-6.0, -5.0, 5.0, 6.2], "mu", "several modes"),
        ("laplace", [0.1, 0.5, 1.2, 2.0, 4.0], "mu", "not regular"),
        (UNIFORM, [0.2, 0.9, 0.5], "top", "not regular"),
    ],
)
def test_refusals_point_to_the_posterior(model, data, quantity, cause):
    with pytest.raises(ob.AccuracyError, match=f"{cause}.*posterior"):
        ob.fit(model, data).significance(quantity)


@pytest.mark.parametrize("method", ["rstar", "lugannani_rice", "bayes_rstar", "edgeworth"])
def test_the_error_holds_for_data_far_from_the_origin(method):
    y, x = 1e9 + 1e-3 * BEARINGS, 1e9 + np.linspace(0.06, 0.085, 40)
    far, near = (ob.fit("normal", y - shift).significance("mu", method) for shift in (0, 1e9))
    assert np.abs(far.cdf(x) - near.cdf(x - 1e9)).max() < far.error < 1e-4
    with pytest.raises(ob.AccuracyError, match="common offset"):
        ob.fit("normal", 1e9 + 1e-6 * BEARINGS).significance("mu", method)


def test_separation_is_refused():
    fit = ob.fit("bernoulli", datasets.load("endometrial"), formula="HG ~ NV + PI + EH")
    with pytest.raises(ob.AccuracyError, match=r"infinite.*NV"):
        fit.significance("EH")


def test_bad_options():
    fit = ob.fit("weibull", BEARINGS)
    with pytest.raises(ob.ModelError, match="rstar"):
        fit.significance("shape", "rstr")
    with pytest.raises(ob.ModelError, match="no prior"):
        fit.significance("shape", "wald", prior="jeffreys")
    with pytest.raises(ob.ModelError, match="two-sided"):
        fit.significance("shape").pvalue(1, "both")
    with pytest.raises(ob.DataError, match="numbers"):
        fit.significance("shape").pvalue("one")
    with pytest.raises(ob.ImproperPosteriorError):
        ob.fit("exponential", [1.0]).significance("rate", prior=lambda rate: -3 * jnp.log(rate))
