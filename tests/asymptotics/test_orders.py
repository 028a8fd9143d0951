"""The errors of the approximations fall at their stated rates in n."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob

P = np.array([0.05, 0.3, 0.9])


def exponential_rate(n, prior):
    """Return the fit, the quantity and its exact distribution, for a sample of mean 1."""
    shape = n + 1 if prior == "constant" else n
    return ob.fit("exponential", np.ones(n), prior=prior), "rate", stats.gamma(shape, scale=1 / n)


def normal_variance(n, prior):
    fit = ob.fit("normal", np.resize([-1.0, 1.0], n), prior=prior)
    return fit, "sigma**2", stats.invgamma((n - 1 - (prior == "constant")) / 2, scale=n / 2)


def weibull_quantile(n, prior):
    """The posterior under the reference prior is also the exact conditional answer."""
    fit = ob.fit("weibull", np.resize([0.3, 0.7, 1.0, 1.2, 2.5], n), prior=prior)
    return fit, "quantile(0.2)", fit["quantile(0.2)"]


def rate(case, prior, method, error, sizes=(1600, 6400)):
    """Return the exponent of n in the largest error."""
    errors = []
    for n in sizes:
        fit, quantity, exact = case(n, prior)
        errors.append(np.abs(error(fit.significance(quantity, method), exact)).max())
    return np.log(errors[1] / errors[0]) / np.log(sizes[1] / sizes[0])


def cdf_error(found, exact):
    return found.cdf(exact.ppf(P)) - P


def density_error(found, exact):
    return found.pdf(exact.ppf(P)) / exact.pdf(exact.ppf(P)) - 1


def quantile_error(found, exact):
    return exact.cdf(found.ppf(P)) - P


@pytest.mark.parametrize("case", [exponential_rate, normal_variance, weibull_quantile])
@pytest.mark.parametrize(
    "method, order", [("wald", -0.5), ("profile", -0.5), ("rstar", -1.5), ("lugannani_rice", -1.5)]
)
def test_frequentist_tail_areas(case, method, order):
    assert_allclose(rate(case, "reference", method, cdf_error, (20, 80)), order, atol=0.15)


@pytest.mark.parametrize("case", [exponential_rate, normal_variance])
@pytest.mark.parametrize(
    "method, error",
    [
        ("bayes_rstar", cdf_error),
        ("edgeworth", cdf_error),
        ("edgeworth", density_error),
        ("cornish_fisher", quantile_error),
    ],
)
def test_posterior_approximations(case, method, error):
    assert_allclose(rate(case, "constant", method, error), -1.5, atol=0.15)


def test_laplace_marginal():
    order = rate(weibull_quantile, "reference", "laplace", cdf_error, (40, 160))
    assert_allclose(order, -1.5, atol=0.15)
    # It is exact for a normal mean, whose polynomial tails it must follow.
    y = np.array([0.3, 1.1, 2.9, 3.4])
    exact = stats.t(3, y.mean(), stats.sem(y))
    found = ob.fit("normal", y).significance("mu", "laplace")
    assert_allclose(cdf_error(found, exact), 0, atol=found.error)
    assert_allclose(density_error(found, exact), 0, atol=1e-4)


def test_a_series_is_refused_where_it_is_no_distribution():
    series = ob.fit("exponential", np.ones(3)).significance("mean", "edgeworth")
    with pytest.raises(ob.AccuracyError, match="not a distribution"):
        series.pdf(np.linspace(0.01, 5, 50))
