"""Gaussian blocks, against the closed forms of the normal linear model."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import objbayes as ob
from objbayes.models.simulation import like
from objbayes.posterior.routes import EXACT, marginals

P = np.array([0.001, 0.025, 0.5, 0.975])


def log_flat(sigma):
    return -jnp.log(sigma)


def normal_logpdf(y, mean, sigma):
    return -0.5 * ((y - mean) / sigma) ** 2 - jnp.log(sigma) - 0.5 * np.log(2 * np.pi)


class Linear:
    """Covariates over twelve orders of magnitude, some far from 0, with least-squares results."""

    def __init__(self, n, p):
        rng = np.random.default_rng(n + p)
        z = rng.normal(size=(n, p - 1))
        self.units = 10.0 ** rng.uniform(-6, 6, p - 1)
        self.origin = 1e3 * (np.arange(p - 1) % 3 == 0)
        self.y, self.df = z @ rng.normal(size=p - 1) + rng.normal(size=n), n - p
        x = np.column_stack([np.ones(n), z])
        self.beta, (rss,), *_ = np.linalg.lstsq(x, self.y)
        self.variance, self.inverse = rss / self.df, np.linalg.inv(x.T @ x)
        table = self.row(z)
        self.fit = ob.fit("normal", {**table, "y": self.y}, formula="y ~ " + " + ".join(table))

    def row(self, z):
        return {f"x{i}": x for i, x in enumerate(((z + self.origin) * self.units).T)}

    def student(self, weights, extra=0.0):
        spread = np.sqrt(self.variance * (extra + weights @ self.inverse @ weights))
        return stats.t(self.df, weights @ self.beta, spread)


@pytest.mark.parametrize(("n", "p"), [(3, 2), (12, 2), (30, 7), (53, 50), (400, 50)])
def test_linear_models_give_student_chi_squared_and_prediction_intervals(n, p):
    case = Linear(n, p)
    fit, eye = case.fit, np.eye(p)
    truths = {f"x{i}": case.student(eye[i + 1] / case.units[i]) for i in (0, p - 2)}
    truths["Intercept"] = case.student(np.append(1, -case.origin))
    for name, truth in truths.items():
        assert fit[name].method == EXACT
        assert_allclose(truth.cdf(fit[name].ppf(P)), P, rtol=1e-6)
        assert abs(fit[name].cdf(truth.ppf(P)) - P).max() < fit[name].error < 1e-6
    sigma = np.sqrt(case.variance * case.df / stats.chi2.isf(P, case.df))
    assert_allclose(fit["sigma"].ppf(P), sigma, rtol=1e-6)
    z = np.linspace(-2, 3, p - 1)
    prediction = fit.at(case.row(z)).predict()
    assert_allclose(case.student(np.append(1, z), 1).cdf(prediction.ppf(P)), P, rtol=1e-6)


def test_a_quantile_at_new_covariates_is_noncentral_t():
    case, z = Linear(15, 4), np.array([1.0, -1.0, 0.5])
    weights = np.append(1, z)
    leverage = np.sqrt(weights @ case.inverse @ weights)
    t = stats.nct.ppf(P, case.df, stats.norm.ppf(0.9) / leverage)
    expected = weights @ case.beta + t * leverage * np.sqrt(case.variance)
    assert_allclose(case.fit.at(case.row(z))["quantile(0.9)"].ppf(P), expected, rtol=1e-6)


def test_moments_exist_as_students_do():
    case = Linear(6, 4)
    assert case.fit["x1"].mean() == pytest.approx(case.beta[2] / case.units[1], rel=1e-5)
    assert case.fit["x1"].sd() == np.inf


def test_the_block_is_found_in_a_users_model_with_a_normal_prior():
    x = np.linspace(-1, 2, 9)
    y = np.sin(3 * x)
    model = ob.Model(
        lambda y, b, x: normal_logpdf(y, sum(b[k] * x**k for k in range(6)), 0.5),
        {"b": ob.vector(ob.real, 6)},
        covariates=["x"],
    )
    found = ob.fit(model, y, x=x, prior=lambda b: -0.5 * jnp.sum((b - 1) ** 2))["b[3]"]
    powers = np.vander(x, 6, increasing=True)
    covariance = np.linalg.inv(4 * powers.T @ powers + np.eye(6))
    mean = covariance @ (4 * powers.T @ y + 1)
    assert found.method == EXACT
    assert_allclose(found.ppf(P), stats.norm.ppf(P, mean[3], covariance[3, 3] ** 0.5), atol=1e-7)


def test_a_nonlinear_model_has_its_linear_coefficients_integrated_exactly():
    x = np.linspace(0, 8, 14)
    y = 1 + 3 * np.exp(-0.6 * x) + 0.1 * np.random.default_rng(1).normal(size=14)
    model = ob.Model(
        lambda y, a, b, k, sigma, x: normal_logpdf(y, a + b * jnp.exp(-k * x), sigma),
        {"a": ob.real, "b": ob.real, "k": ob.between(0.1, 3), "sigma": ob.positive},
        covariates=["x"],
    )

    def density(k):
        columns = np.column_stack([np.ones(14), np.exp(-k * x)])
        return np.linalg.lstsq(columns, y)[1][0] ** -6 / np.linalg.det(columns.T @ columns) ** 0.5

    found = ob.fit(model, y, x=x, prior=log_flat)["k"]
    below, above = (integrate.quad(density, *ends)[0] for ends in ((0.1, 0.55), (0.55, 3)))
    assert found.method == EXACT
    assert found.cdf(0.55) == pytest.approx(below / (below + above), abs=1e-6)


def test_behrens_fisher_is_a_difference_of_two_students():
    a, b = np.array([1.2, 0.3, 2.9, 1.7, 0.8]), np.array([4.0, -1.0, 7.5, 2.2, 5.1, 0.4])
    found = ob.fit("normal", np.append(a, b), groups=[0] * 5 + [1] * 6).difference("mu", 0, 1)
    first, second = (stats.t(len(y) - 1, y.mean(), stats.sem(y)) for y in (a, b))
    truth = integrate.quad(lambda m: first.pdf(m) * second.sf(m - 1), -np.inf, np.inf)[0]
    assert found.method == EXACT
    assert abs(found.cdf(1) - truth) < found.error < 1e-4


def test_groups_that_a_contrast_does_not_involve_are_left_out():
    found = ob.fit("normal", [10, 20, 5, 8, 3, 4], groups=list("aabbcc"))["mu[a] - mu[b]"]
    assert found.method == EXACT
    assert_allclose(found.cdf(stats.cauchy.ppf(P, 8.5, 6.5)), P, atol=1e-5)


def test_a_batch_equals_its_members():
    fit = Linear(12, 4).fit
    batch = like(fit.likelihood, np.array([1.0, 2, -1, 0, 0.3]), 3, np.random.default_rng(0))
    prior, quantity = fit["x1"].prior.density, fit.quantity("x1")
    together = marginals(batch, prior, quantity).single().quantile(np.tile(P[:, None], 3))
    for i in range(3):
        alone = marginals(batch.subset(np.array([i])), prior, quantity).single()
        assert_allclose(together[:, i], alone.quantile(P[:, None])[:, 0], rtol=1e-6)


@pytest.mark.parametrize("of", ["x", "sigma"])
@pytest.mark.parametrize("n", [2, 8])
def test_an_exact_fit_is_refused(n, of):
    x = np.arange(n) / 3
    with pytest.raises(ob.ImproperPosteriorError):
        ob.fit("normal", {"x": x, "y": 0.1 + 0.7 * x}, formula="y ~ x")[of]
