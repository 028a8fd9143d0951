"""Haar priors (Examples 0.15 and 0.16 of the chapter) and the independence Jeffreys prior."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import special, stats

import objbayes as ob

A, B = np.array([0.3, 1.0, 2.5, 40.0]), np.array([5.0, 0.02, 1.7, 0.6])
X = np.array([0.5, 1.0, 2.0, 3.5, 4.0, 7.0, 8.0])
Y = np.array([1.1, 0.7, 2.9, 3.0, 4.8, 6.1, 8.4])


def assert_proportional(found, expected):
    assert np.ptp(found - expected) < 1e-6


@pytest.mark.parametrize("rule", ["left_haar", "right_haar", "jeffreys", "reference"])
def test_example_15_every_rule_gives_a_scale_parameter_the_same_prior(rule):
    model = ob.Model(
        lambda y, theta: jnp.log(2 / theta) - 3 * jnp.log1p(y / theta),
        {"theta": ob.positive},
        ob.positive,
    )
    prior = ob.prior(model, rule)
    assert_proportional(prior.logpdf(theta=A), -np.log(A))
    feet, metres = (ob.fit(model, Y * c, prior=prior)["theta"].interval() for c in (1, 0.3048))
    np.testing.assert_allclose(metres, 0.3048 * np.array(feet), rtol=1e-6)


@pytest.mark.parametrize("family", ["normal", "cauchy", "gumbel", "shifted_exponential"])
def test_location_and_scale(family):
    for rule, power in (("right_haar", -1), ("left_haar", -2)):
        assert_proportional(ob.prior(family, rule).logpdf(mu=B, sigma=A), power * np.log(A))


def test_the_group_is_found_in_any_parameters():
    precision = ob.Model(
        lambda y, m, t: norm.logpdf(y, m, t**-0.5), {"m": ob.real, "t": ob.positive}
    )
    assert_proportional(ob.prior(precision, "right_haar").logpdf(m=B, t=A), -np.log(A))
    assert_proportional(ob.prior(precision, "left_haar").logpdf(m=B, t=A), -0.5 * np.log(A))
    hazard = ob.Model(
        lambda y, k, r: jnp.log(k * r) + (k - 1) * jnp.log(y) - r * y**k,
        {"k": ob.positive, "r": ob.positive},
        ob.positive,
    )
    assert_proportional(ob.prior(hazard, "right_haar").logpdf(k=A, r=B), -np.log(A * A * B))
    assert_proportional(ob.prior(hazard, "left_haar").logpdf(k=A, r=B), -np.log(A * B))


def test_the_triangular_group_of_a_bivariate_normal():
    def logpdf(y, s1, s2, rho):
        second = norm.logpdf(y[1], rho * s2 / s1 * y[0], s2 * jnp.sqrt(1 - rho**2))
        return norm.logpdf(y[0], 0, s1) + second

    domains = {"s1": ob.positive, "s2": ob.positive, "rho": ob.between(-1, 1)}
    prior, rho = (
        ob.prior(ob.Model(logpdf, domains, [ob.real] * 2), "right_haar"),
        np.tanh(A - 1) / 1.1,
    )
    assert_proportional(prior.logpdf(s1=A, s2=B, rho=rho), -np.log(A * A * (1 - rho**2)))


def test_regression_gives_the_classical_interval():
    fit = ob.fit("normal", {"x": X, "y": Y}, formula="y ~ x", prior="right_haar")
    line = stats.linregress(X, Y)
    expected = stats.t.interval(0.95, len(X) - 2, line.slope, line.stderr)
    np.testing.assert_allclose(fit["x"].interval(), expected, rtol=1e-4)
    left = ob.prior("normal", "left_haar", design=fit)
    assert_proportional(left.logpdf(Intercept=B, x=A, sigma=A), -3 * np.log(A))


def test_regression_written_by_hand():
    def model(mean):
        domains = {"a": ob.real, "b": ob.real, "s": ob.positive}
        return ob.Model(
            lambda y, a, b, s, x: norm.logpdf(y, mean(a, b, x), s), domains, covariates=["x"]
        )

    linear = ob.prior(model(lambda a, b, x: a + b * x), "left_haar", design=ob.design(x=X))
    assert_proportional(linear.logpdf(a=B, b=B, s=A), -3 * np.log(A))
    with pytest.raises(ob.NoPriorError, match="no Haar prior"):
        ob.prior(model(lambda a, b, x: a + jnp.exp(b * x)), "right_haar", design=ob.design(x=X))


def test_groups_have_a_haar_prior_unless_they_share_only_a_location():
    sizes = {"a": 3, "b": 5}
    prior = ob.prior("normal", "left_haar", design=ob.design(groups=sizes))
    at = {"mu[a]": B, "mu[b]": A, "sigma[a]": A, "sigma[b]": B}
    assert_proportional(prior.logpdf(**at), -2 * np.log(A * B))
    with pytest.raises(ob.NoPriorError):
        ob.prior("normal", "right_haar", design=ob.design(groups=sizes, shared=["mu"]))


def test_a_prior_keeps_its_meaning_with_other_covariates():
    def log_prior(Intercept, x, sigma):
        return -(Intercept**2) - 20 * x**2 - jnp.log(sigma)

    prior = ob.prior("normal", log_prior, design=ob.design({"x": 50 * X + 9}, formula="~ x"))
    carried, direct = (
        ob.fit("normal", {"x": X, "y": Y}, formula="y ~ x", prior=p) for p in (prior, log_prior)
    )
    np.testing.assert_allclose(carried["x"].interval(), direct["x"].interval(), rtol=1e-4)


def test_a_declared_group():
    prior = ob.prior("logistic", "left_haar", group={"location": "mu", "scale": "sigma"})
    assert_proportional(prior.logpdf(mu=B, sigma=A), -2 * np.log(A))
    assert "declared" in prior.notes[0]
    for group in ({"location": "mu"}, {"location": "sigma", "scale": "mu"}, {"shift": "mu"}, "mu"):
        with pytest.raises(ob.ModelError):
            ob.prior("logistic", "right_haar", group=group)


@pytest.mark.parametrize(("family", "shape"), [("gamma", "shape"), ("poisson", "rate")])
def test_a_shape_leaves_no_haar_prior(family, shape):
    with pytest.raises(ob.NoPriorError, match=shape):
        ob.prior(family, "right_haar")


def test_independence_jeffreys():
    gamma = ob.prior("gamma", "independence_jeffreys")
    expected = 0.5 * np.log(special.polygamma(1, A)) - np.log(B)
    assert_proportional(gamma.logpdf(shape=A, rate=B), expected)
    whole = ob.prior("normal", "independence_jeffreys", blocks=[("mu", "sigma")])
    assert_proportional(whole.logpdf(mu=B, sigma=A), -2 * np.log(A))


def test_independence_jeffreys_says_when_the_information_does_not_separate():
    prior = ob.prior("beta", "independence_jeffreys", blocks=["a", "b"])
    parts = special.polygamma(1, [A, B]) - special.polygamma(1, A + B)
    assert np.ptp(prior.logpdf(a=A, b=B) - 0.5 * np.log(parts).sum(0)) < 1e-5
    assert "does not separate" in prior.notes[0]


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("independence_jeffreys", {"blocks": ["mu", "mu"]}),
        ("independence_jeffreys", {"blocks": ["nu"]}),
        ("independence_jeffreys", {"blocks": "mu"}),
        ("jeffreys", {"order": ["sigma", "mu"]}),
        ("reference", {"blocks": ["mu"]}),
        ("reference", {"data": Y, "design": ob.TypeI(3.0)}),
    ],
)
def test_options_are_never_ignored(rule, options):
    with pytest.raises(ob.ModelError):
        ob.prior("normal", rule, **options)
