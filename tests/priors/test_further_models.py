"""Models that were written after the algorithm, checked against algebra done independently."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln, log_ndtr
from numpy import exp, log, sqrt
from priors.catalogue import discrepancy, trigamma
from priors.catalogue_models import P, R, U, gamma_term, model, normal_term, poisson_term
from scipy import stats
from scipy.integrate import quad

import objbayes as ob


@model("Lindley", {"theta": P}, P)
def lindley(y, theta):
    return 2 * jnp.log(theta) - jnp.log1p(theta) + jnp.log1p(y) - theta * y


@model("Lomax", {"alpha": P, "scale": P}, P)
def lomax(y, alpha, scale):
    return jnp.log(alpha / scale) - (alpha + 1) * jnp.log1p(y / scale)


@model("Nakagami", {"m": P, "omega": P}, P)
def nakagami(y, m, omega):
    return gamma_term(y * y, m, m / omega) + jnp.log(2 * y)


@model("zero-inflated Poisson", {"lam": P, "w": U}, ob.counts)
def inflated(y, lam, w):
    counted = jnp.log1p(-w) + poisson_term(y, lam)
    return jnp.where(y == 0, jnp.logaddexp(jnp.log(w), counted), counted)


@model("Hardy-Weinberg", {"p": U}, ob.integers(0, 2))
def genotypes(y, p):
    return jnp.log(jnp.where(y == 1, 2.0, 1.0)) + y * jnp.log(p) + (2 - y) * jnp.log1p(-p)


@model("stress and strength", {"a": P, "b": P}, [P, P])
def exponentials(y, a, b):
    return jnp.log(a * b) - a * y[0] - b * y[1]


@model("common mean", {"mu": R, "s1": P, "s2": P}, [R, R])
def common_mean(y, mu, s1, s2):
    return normal_term(y[0], mu, s1) + normal_term(y[1], mu, s2)


@model("stationary AR(1), 4 terms", {"rho": ob.between(-1, 1), "sigma": P}, ob.vector(R, 4))
def autoregression(y, rho, sigma):
    first = normal_term(y[0], 0.0, sigma / jnp.sqrt(1 - rho**2))
    return first + normal_term(y[1:], rho * y[:-1], sigma).sum()


@model("two coins", {"p1": U, "p2": U}, ob.vector(ob.integers(0, 1), 2))
def coins(y, p1, p2):
    p = jnp.array([p1, p2])
    return (y * jnp.log(p) + (1 - y) * jnp.log1p(-p)).sum()


@model("signal over two backgrounds", {"s": P, "b": P, "c": P}, ob.vector(ob.counts, 3))
def two_backgrounds(y, s, b, c):
    return poisson_term(y[0], s + b + c) + poisson_term(y[1], b) + poisson_term(y[2], c)


@model("three Poisson rates", {"a": P, "b": P, "c": P}, ob.vector(ob.counts, 3))
def three_rates(y, a, b, c):
    return poisson_term(y, jnp.array([a, b, c])).sum()


@model("skew normal", {"mu": R, "sigma": P, "alpha": R})
def skew_normal(y, mu, sigma, alpha):
    return jnp.log(2.0) + normal_term(y, mu, sigma) + log_ndtr(alpha * (y - mu) / sigma)


@model("Kumaraswamy", {"a": P, "b": P}, U)
def kumaraswamy(y, a, b):
    return jnp.log(a * b) + (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-(y**a))


@model("generalised gamma", {"scale": P, "k": P, "power": P}, P)
def generalised_gamma(y, scale, k, power):
    t = power * jnp.log(y / scale)
    return jnp.log(power / y) + k * t - jnp.exp(t) - gammaln(k)


def inflated_reference(lam, w):
    """The zero class and the positive counts separate, and the prior for w given lam is proper."""
    seen = 1 - exp(-lam)
    truncated = (1 - lam * exp(-lam) / seen) / (lam * seen)

    def weight(x):
        return sqrt(seen / ((1 - x) * (1 - (1 - x) * seen)))

    mass = quad(weight, 0, 1)[0]
    mean_log = quad(lambda x: weight(x) * log((1 - x) * seen * truncated), 0, 1)[0] / mass
    return exp(mean_log / 2) * weight(w) / mass


CASES = {
    "Lindley": (lindley, {}, lambda theta: sqrt(2 / theta**2 - 1 / (1 + theta) ** 2)),
    "Lomax shape": (lomax, {"of": "alpha"}, lambda alpha, scale: 1 / (alpha * (alpha + 1) * scale)),
    "Lomax scale": (lomax, {"of": "scale"}, lambda alpha, scale: 1 / (alpha * scale)),
    "Nakagami": (nakagami, {"of": "omega"}, lambda m, omega: sqrt(trigamma(m) - 1 / m) / omega),
    "zero-inflated": (inflated, {"of": "lam"}, inflated_reference),
    "Hardy-Weinberg": (genotypes, {}, lambda p: (p * (1 - p)) ** -0.5),
    "reliability": (exponentials, {"of": "a / (a + b)"}, lambda a, b: 1 / (a * b)),
    "common mean": (common_mean, {"order": [("s1", "s2"), "mu"]}, lambda mu, s1, s2: 1 / (s1 * s2)),
    "AR(1)": (
        autoregression,
        {"order": ["sigma", "rho"]},
        lambda rho, sigma: sqrt(3 / (1 - rho**2) + 2 * rho**2 / (1 - rho**2) ** 2) / sigma,
    ),
    "two backgrounds": (
        two_backgrounds,
        {"order": ["s", ("b", "c")]},
        lambda s, b, c: sqrt((1 + (b + c) / (s + b + c)) / (b * c)),
    ),
    "share of three": (
        three_rates,
        {"order": ["a / (a + b)", "a + b", "c"]},
        lambda a, b, c: (a * b * c * (a + b)) ** -0.5,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_reference_prior(case):
    chosen, options, known = CASES[case]
    prior = ob.prior(chosen, "reference", **options)
    tolerance = 1e-6 if prior.density.limit == "factorises" else 1e-3
    assert discrepancy(prior, known) < tolerance


SAMPLES = {
    "skew normal": (skew_normal, stats.skewnorm(3, 10, 2), "mu"),
    "Kumaraswamy": (kumaraswamy, stats.beta(2, 4), "a"),
    "generalised gamma": (generalised_gamma, stats.gengamma(2, 1.5), "power"),
    "Lomax on light tails": (lomax, stats.gamma(3), "scale"),
    "zero-inflated": (inflated, stats.poisson(2), "w"),
}


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.study] * ("gamma" in c)) for c in SAMPLES]
)
def test_auto_has_a_default_and_says_why(case):
    chosen, source, of = SAMPLES[case]
    y = source.ppf((np.arange(30) + 0.5) / 30)
    posterior = ob.fit(chosen, y)[of]
    assert posterior.error < 2e-3
    assert (posterior.prior.rule == "reference") or posterior.prior.notes
    assert posterior.cdf(posterior.interval(0.9)) == pytest.approx([0.05, 0.95], abs=1e-4)


def test_a_prior_with_a_corner_is_out_of_reach_and_auto_says_so():
    ratio = ob.fit(coins, [[1, 0], [1, 1], [0, 0], [1, 0]])["p1 / p2"]
    assert ratio.prior.rule == "independence_jeffreys"
    assert "out of reach" in ratio.prior.notes[0]
    first, second = stats.beta(3.5, 1.5), stats.beta(1.5, 3.5)
    exact = quad(lambda p: first.cdf(2 * p) * second.pdf(p), 0, 1, points=[0.5])[0]
    assert ratio.cdf(2.0) == pytest.approx(exact, abs=1e-4)
