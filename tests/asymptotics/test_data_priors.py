"""Strong matching, the data-dependent Jeffreys prior, and Wasserman's prior."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose
from scipy import integrate, stats

import objbayes as ob
from objbayes import datasets

BEARINGS = datasets.load("ball_bearings")["mrev"]
MIXED = [-0.9, -0.2, 0.4, 1.1, 1.8, 2.3, 2.9, 3.4]
P = [0.025, 0.5, 0.975]
CURVED = ob.Model(lambda y, theta: norm.logpdf(y, theta, jnp.sqrt(theta)), {"theta": ob.positive})


@pytest.mark.parametrize(
    "model, data, quantity",
    [
        (CURVED, [0.4, 2.2, 3.1], "theta"),
        ("gamma", BEARINGS[::3], "shape"),
        ("gamma", BEARINGS[::3], "mean"),
        ("weibull", BEARINGS[::3], "mean"),
        ("poisson", [2, 5], "rate"),
    ],
)
def test_strong_matching_makes_the_two_q_equal(model, data, quantity):
    fit = ob.fit(model, data, prior="strong_matching")
    frequentist, bayesian = (fit.significance(quantity, m) for m in ("rstar", "bayes_rstar"))
    values = frequentist.ppf([1e-4, 0.05, 0.4, 0.9, 0.9999])
    assert_allclose(bayesian.statistics(values).q, frequentist.statistics(values).q, rtol=1e-6)
    assert_allclose(fit[quantity].cdf(values), frequentist.cdf(values), atol=0.01)
    assert "data-dependent" in str(fit[quantity])


def test_strong_matching_is_flat_in_a_location_and_invariant_in_a_scale():
    fit = ob.fit(ob.family("cauchy", sigma=1), [0.2, 0.9, 1.3], prior="strong_matching")
    assert np.ptp(fit["mu"].prior.logpdf(mu=np.linspace(-30, 30, 13))) < 1e-6
    y = np.array([0.3, 1.1, 2.9, 3.4])
    found = ob.fit("normal", y, prior="strong_matching")["mu"]
    assert_allclose(stats.t.cdf(found.ppf(P), 3, y.mean(), stats.sem(y)), P, atol=1e-5)


def test_data_jeffreys_is_jeffreys_in_an_exponential_family():
    found = ob.fit("gamma", BEARINGS[::3], prior="data_jeffreys")["shape"]
    expected = ob.fit("gamma", BEARINGS[::3], prior="jeffreys")["shape"]
    assert_allclose(expected.cdf(found.ppf(P)), P, atol=1e-5)
    assert "data-dependent" in found.prior.notes[0]


def test_data_jeffreys_has_the_slope_of_strong_matching_at_the_estimate():
    model, y = ob.family("logistic", sigma=1), [-0.3, 0.1, 0.2, 0.9, 0.5, 1.4] * 2
    fit = ob.fit(model, y, prior="data_jeffreys")
    low, high, far = fit["mu"].prior.logpdf(mu=fit.mle["mu"] + np.array([-1e-3, 1e-3, 0.5]))
    assert abs(high - low) < 1e-8 < abs(far - high)


def test_priors_that_do_not_exist_are_refused():
    with pytest.raises(ob.ModelError, match="negative"):
        ob.fit("cauchy", MIXED, prior="data_jeffreys")["mu"]
    with pytest.raises(ob.ModelError, match="boundary"):
        ob.fit("poisson", [0, 0], prior="strong_matching")["rate"]
    with pytest.raises(ob.ModelError, match="mixture"):
        ob.fit("weibull", BEARINGS, prior="wasserman")["shape"]
    with pytest.raises(ob.ImproperPosteriorError):
        ob.fit("normal_mixture", MIXED, prior="jeffreys")["theta"]


def own_mixture(y, theta):
    return jnp.log(0.5 * norm.pdf(y) + 0.5 * norm.pdf(y, theta))


@pytest.mark.parametrize(
    "model, prior",
    [("normal_mixture", "auto"), (ob.Model(own_mixture, {"theta": ob.real}), "wasserman")],
)
def test_wassermans_mixture(model, prior):
    # From the trapezoid rule on sqrt(information) * expm1(S).
    theta = ob.fit(model, MIXED, prior=prior)["theta"]
    assert_allclose(theta.ppf(P), [1.3505694, 2.43946297, 3.64215701], rtol=0, atol=1e-6)
    assert_allclose(theta.mean(), 2.45404651, rtol=0, atol=1e-6)
    assert theta.prior.rule == "wasserman"


def test_mixture_information():
    log = ob.prior("normal_mixture", "jeffreys").logpdf(theta=np.array([0.0, 1, 2, 5]))
    expected = [0.25, 0.28606938, 0.321078041, 0.469250803]
    assert_allclose(0.25 * np.exp(2 * (log - log[0])), expected, atol=1e-6)


@pytest.mark.parametrize(
    "n, theta, below, above", [(10, 2, 0.045, 0.050), (10, 0.5, 0.044, 0.038), (30, 1, 0.05, 0.047)]
)
def test_mixture_coverage(n, theta, below, above):
    """The expected shares come from an independent simulation of 8000 samples."""
    options = {"methods": ["auto"], "level": 0.9, "replicates": 8000, "rng": 0}
    study = ob.coverage("normal_mixture", at={"theta": theta}, n=n, **options)["auto"]
    assert study.failed == 0
    allowed = stats.norm.isf(1e-6) * np.sqrt(2 * 0.05 * 0.95 / 8000)
    assert_allclose([study.below, study.above], [below, above], atol=allowed)


def test_two_normals_against_a_grid():
    y = np.array([-1.3, -0.6, -0.2, 0.3, 0.8, 2.6, 3.1, 3.3, 3.9, 4.6])
    t, angle = np.linspace(0.02, 3, 90), (np.arange(40) + 0.5) * np.pi / 80
    gap, weight = t[:, None, None] ** 2, np.sin(angle)[:, None] ** 2
    z = np.linspace(-8, 17, 251)
    first, second = weight * stats.norm.pdf(z), (1 - weight) * stats.norm.pdf(z - gap)
    by_weight = first / weight - second / (1 - weight)
    parts = [z * first + (z - gap) * second, (z - gap) * second, by_weight]
    scores = np.stack(parts, -1) / np.sqrt(first + second)[..., None]
    prior = np.abs(np.linalg.qr(scores, mode="r").diagonal(0, 2, 3)).prod(-1)
    mu = np.linspace(-8, 6, 113)[:, None, None, None]
    first, second = weight * stats.norm.pdf(y - mu), (1 - weight) * stats.norm.pdf(y - mu - gap)
    kept = (first + second).prod(-1) - first.prod(-1) - second.prod(-1)
    density = (kept.sum(0) * prior * np.sin(2 * angle)).sum(1) * t
    cdf = integrate.cumulative_simpson(density, x=t, initial=0)
    assert_allclose(ob.fit("two_normals", y)["gap"].cdf(t**2), cdf / cdf[-1], atol=5e-4)
