"""Vague and truncated priors (Examples 0.4 and 0.5, Theorem 0.1), and the propriety report."""

import json
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import integrate, stats

import objbayes as ob

COMPONENTS = ob.Model(
    lambda y, xi, tau2: norm.logpdf(y, xi, jnp.sqrt(1 + tau2)), {"xi": ob.real, "tau2": ob.positive}
)
X = (np.arange(5.0) - 2) * 0.5**0.5  # m = 5, with a sum of squares of 5
MEAN = ob.fit(ob.family("normal", sigma=1), [2.0, 3.5, 2.6, 3.9])


def kernel(log_tau2):
    return np.exp(-2 * np.logaddexp(0, log_tau2) - 2.5 / (1 + np.exp(log_tau2)))


def test_example_4_a_vague_normal_prior_is_harmless():
    priors = {k: lambda mu, k=k: -(mu**2) / (2 * k) for k in (1, 1e2, 1e4, 1e6)}
    result = ob.sensitivity(MEAN, "mu", priors=priors)
    for k, step in zip(priors, result.steps, strict=True):
        exact = stats.norm.interval(0.95, 12 / (4 + 1 / k), (4 + 1 / k) ** -0.5)
        np.testing.assert_allclose(step.interval, exact, rtol=1e-6)
    assert not result.decisive
    assert ob.sensitivity(MEAN, priors={k: priors[k] for k in (1, 1e2)}).decisive


def test_example_5_epsilon_decides_the_answer():
    # Quantiles and Pr(tau2 < 0.01) from high-precision quadrature of the marginal of tau2.
    exact = {
        1e-2: ([0.00734322404, 0.199236073, 5.26726209], 0.0444546279),
        1e-3: ([0.00090627128, 0.0696836617, 4.2204319], 0.246402784),
        1e-6: ([1.38523184e-06, 0.00231782042, 2.6387986], 0.602150202),
        1e-12: ([2.5061455e-12, 2.32155495e-06, 1.47549769], 0.797326557),
    }
    priors = {e: lambda tau2, e=e: -(1 + e) * jnp.log(tau2) - e / tau2 for e in exact}
    result = ob.sensitivity(ob.fit(COMPONENTS, X), "tau2", priors=priors)
    for marginal, (quantiles, small) in zip(result.marginals, exact.values(), strict=True):
        found = marginal.cdf([*quantiles, 0.01])
        np.testing.assert_allclose(found, [0.025, 0.5, 0.975, small], atol=2e-5)
    assert result.decisive


def test_example_5_truncation_hides_an_improper_posterior():
    fit = ob.fit(COMPONENTS, X, prior=lambda tau2: -jnp.log(tau2))
    found = ob.propriety(fit, "tau2")["tau2"]
    assert found.posterior_proper is False
    assert "tau2 -> 0" in found.reason
    cuts = [1e-2, 1e-8, 1e-20]
    result = ob.sensitivity(fit, "tau2", boxes=[{"tau2": (c, np.inf)} for c in cuts])
    for cut, step in zip(cuts, result.steps, strict=True):
        below, whole = (integrate.quad(kernel, *np.log([cut, x]))[0] for x in (step.median, 1e9))
        assert below / whole == pytest.approx(0.5, abs=5e-5)
        assert step.divergence == np.inf
    assert result.decisive
    assert ob.sensitivity(fit, "tau2").decisive


def test_example_5_the_objective_prior():
    fit = ob.fit(COMPONENTS, X, prior=lambda tau2: -0.5 * jnp.log(tau2))
    found = fit["tau2"].cdf([0.00213961641, 0.821944371, 17.9401252])
    np.testing.assert_allclose(found, [0.025, 0.5, 0.975], atol=2e-5)
    assert fit["tau2"].mean() == pytest.approx(3.23725008, rel=1e-4)
    assert not ob.sensitivity(fit, "tau2").decisive


@pytest.mark.parametrize(
    ("m", "expected"),
    [
        (2, (False, None, None)),
        (3, (True, False, False)),
        (5, (True, True, False)),
        (7, (True,) * 3),
    ],
)
def test_the_report_follows_the_tail(m, expected):
    fit = ob.fit(COMPONENTS, np.arange(m), prior=lambda tau2: -0.5 * jnp.log(tau2))
    found = ob.propriety(fit)["tau2"]
    assert (found.posterior_proper, found.mean_finite, found.variance_finite) == expected
    assert set(found.prior_diverges) == {"xi -> -infinity", "xi -> infinity", "tau2 -> infinity"}


def test_theorem_1_the_divergence_is_that_of_the_densities():
    result = ob.sensitivity(MEAN, boxes=[{"mu": (-c, c)} for c in (2.5, 4, 8)])
    for c, step in zip((2.5, 4, 8), result.steps, strict=True):
        whole = stats.norm(3, 0.5)
        part = stats.truncnorm((-c - 3) / 0.5, (c - 3) / 0.5, 3, 0.5)
        exact = part.expect(lambda x, part=part, whole=whole: part.logpdf(x) - whole.logpdf(x))
        assert step.divergence == pytest.approx(exact, abs=1e-5)
    assert not result.decisive
    assert pickle.loads(pickle.dumps(result)).steps == result.steps
    assert len(json.loads(result.to_json())["steps"]) == len(result.to_csv().splitlines()) - 1
    assert ob.sensitivity(MEAN, boxes=[{"mu": (0, 2)}, {"mu": (0, 3)}]).decisive


@pytest.mark.parametrize(
    ("model", "prior", "proper"),
    [
        ("bernoulli", "reference", True),
        ("triangular", "reference", True),
        ("poisson", "reference", False),
        ("bernoulli", lambda p: -jnp.log(p), False),
        ("normal", lambda mu, sigma: -jnp.log1p(mu**2) - jnp.log1p(sigma**2), True),
        ("normal", lambda mu, sigma: -0.5 * jnp.log1p(mu**2) - sigma, False),
        ("normal", lambda mu, sigma: -((mu / sigma) ** 2) - sigma - 1 / sigma, True),
        ("von_mises", lambda kappa: -kappa, True),
        ("exponential", lambda rate: jnp.where((rate > 1e5) & (rate < 2e5), 0, -jnp.inf), True),
    ],
)
def test_the_mass_of_a_prior(model, prior, proper):
    assert ob.prior(model, prior).proper is proper


@pytest.mark.parametrize(
    "options",
    [
        {"boxes": [{"mu": (0, 1)}]},
        {"boxes": [{"mu": (0, 1)}, {"nu": (0, 2)}]},
        {"boxes": [{"mu": (0, 1)}, {"mu": (2, 0)}]},
        {"boxes": [{"mu": 1}, {"mu": 2}]},
        {"priors": ["constant", "jeffreys"]},
        {"priors": {1: "constant", 2: "auto"}, "boxes": []},
        {"level": 95},
    ],
)
def test_bad_sequences_are_refused(options):
    with pytest.raises(ob.ModelError):
        ob.sensitivity(MEAN, **options)


def test_truncation_of_a_regression_loses_the_tails_of_students_t():
    x, y = np.arange(6.0), np.array([0.3, 1.4, 1.6, 3.5, 3.7, 5.6])
    fit, line = ob.fit("normal", {"x": x, "y": y}, formula="y ~ x"), stats.linregress(x, y)
    result = ob.sensitivity(fit, "x", boxes=[{"x": (0, 1)}, {"x": (0, 1.3)}])
    inside = np.diff(stats.t.cdf([[0, 1], [0, 1.3]], 4, line.slope, line.stderr))[:, 0]
    np.testing.assert_allclose([s.divergence for s in result.steps], -np.log(inside), atol=2e-4)
