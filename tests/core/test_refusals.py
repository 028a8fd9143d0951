"""Bad input, and posteriors that do not exist: each error names the value, cause and remedy."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from core.bare import LOCATION_SCALE
from jax.scipy import stats

import objbayes as ob

Y = [1.2, 0.7, 3.1, 2.2]


@pytest.mark.parametrize(
    "name, data, message",
    [
        ("normal", [1, np.nan, 3], r"missing \(NaN\) in row 2\. Fill them in"),
        ("normal", [1, None, 3], "row 2"),
        ("normal", np.ma.masked_equal([1, -99, 3], -99), "row 2"),
        ("normal", [1, 2, np.inf, -np.inf], "infinite in rows 3, 4"),
        ("normal", [], "empty"),
        ("normal", [1, "two", 3], "'two' in row 2"),
        ("normal", "1 2 3", "list or array"),
        ("normal", [[1, 2], [3, 4]], r"shape \(2, 2\)"),
        ("normal", [1j, 2], "real numbers|not a number"),
        ("weibull", [3, -1.5, 2], r"-1\.5 \(row 2\) is outside the support"),
        ("weibull", [3, 0, 2], r"0 \(row 2\) is outside the support"),
        ("beta", [0.2, 1.0], r"1 \(row 2\)"),
        ("gpd", [0.2, -1.0, 4], "row 2.* -1"),
        ("poisson", [1, 2.5], r"2\.5 \(row 2\).*whole numbers"),
        ("binomial", [3], "trials"),
        ("bernoulli", [0, 2], r"2 \(row 2\)"),
        ("von_mises", [10, 270], "degrees to radians"),
    ],
)
def test_bad_data(name, data, message):
    with pytest.raises(ob.DataError, match=message):
        ob.fit(name, data)


def test_zero_is_allowed_where_the_density_is_finite():
    assert ob.fit("exponential", [0, 2.0]).mle["rate"] == pytest.approx(1.0)


TWO_PARAMETERS = ["normal", "lognormal", "cauchy", "laplace", "gumbel", "weibull", "gamma"]


@pytest.mark.parametrize("name", [*TWO_PARAMETERS, "inverse_gaussian", "von_mises", "student_t"])
@pytest.mark.parametrize(
    "data, message", [([2.5], r"One observation \(2\.5\)"), ([2.5] * 4, r"All 4 .* equal 2\.5")]
)
def test_too_few_or_equal_values(name, data, message):
    fit = ob.fit(name, data)
    for parameter in fit.parameters:
        with pytest.raises(ob.ImproperPosteriorError, match=message):
            fit[parameter]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ob.fit("wiebull", Y), "Did you mean 'weibull'"),
        (lambda: ob.fit("normal", Y, prior="jefreys"), "Did you mean 'jeffreys'"),
        (lambda: ob.fit("normal", Y)["sigm"], "Did you mean 'sigma'"),
        (lambda: ob.fit("normal", Y)["quantil(0.1)"], "Did you mean 'quantile'"),
        (lambda: ob.family("normal", sgima=1), "Did you mean 'sigma'"),
        (lambda: ob.family("normal", sigma=-1), r"sigma = -1 is not inside"),
        (lambda: ob.fit("normal", Y)["quantile(10)"], "between 0 and 1"),
        (lambda: ob.fit("normal", Y)["sigma / 0"], "division by zero"),
        (lambda: ob.fit("normal", Y)["1 + 2"], "whatever the parameters"),
        (lambda: ob.fit("normal", Y)["mu"].interval(95), "such as 0.95"),
        (lambda: ob.fit("normal", Y)["mu"].interval(0.9, "hdp"), "Did you mean 'hpd'"),
        (lambda: ob.fit("normal", Y)["mu"].ppf(1.5), "from 0 to 1"),
        (lambda: ob.fit("gamma", Y, prior=ob.prior("normal")), "Derive it for this model"),
        (lambda: ob.between(2, 1), "lower bound first"),
        (lambda: ob.Model(lambda y, n: y, {"n": ob.counts}), "continuous"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ob.ModelError, match=message):
        call()


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd()", "mu.real", "[mu]", "lambda: mu", "mu if 1 else 2", "mu +", ""],
)
def test_quantities_are_never_executed(text):
    with pytest.raises(ob.ModelError, match=r"not allowed|cannot be read"):
        ob.fit("normal", Y)[text]


@pytest.mark.parametrize(
    "logpdf, message",
    [
        (
            lambda y, mu, sigma: -0.5 * ((y - mu) / sigma) ** 2 - jnp.log(sigma),
            r"to 2\.50663, not 1",
        ),
        (lambda y, mu, sigma: stats.norm.logpdf((y - mu) / sigma), "not 1"),
        (lambda y, mu, sigma: stats.norm.pdf(y, mu, sigma), "infinity, not 1"),
        (lambda y, mu, sigma: -np.abs(y - mu) / sigma - np.log(2 * sigma), "jax.numpy"),
        (lambda y, mu, sigma: -abs(y - mu) / sigma - math.log(2 * sigma), "jax.numpy"),
        (lambda y, mu, sigma: y * sigma if y < mu else -y, "jnp.where"),
        (lambda y, mu, sigma: stats.norm.logpdf(y, mu), "does not use the parameter 'sigma'"),
        (lambda y, mu, sgima: stats.norm.logpdf(y, mu, sgima), "Did you mean 'sigma'"),
        (lambda y, mu, sigma: jnp.array([y, mu, sigma]), r"shape \(3,\)"),
    ],
)
def test_bad_log_densities(logpdf, message):
    with pytest.raises(ob.ModelError, match=message):
        ob.fit(ob.Model(logpdf, LOCATION_SCALE), Y)


def test_a_plateau_far_below_the_mode_is_improper():
    def mixture(y, theta):
        return jnp.logaddexp(stats.norm.logpdf(y), stats.norm.logpdf(y, theta)) - jnp.log(2)

    y = np.append(np.linspace(-2, 2, 60), np.linspace(3, 7, 60))
    fit = ob.fit(ob.Model(mixture, {"theta": ob.real}), y, prior="jeffreys")
    with pytest.raises(ob.ImproperPosteriorError, match=r"theta -> -?infinity"):
        fit["theta"]


@pytest.mark.parametrize(
    "name, data, prior, direction",
    [
        ("normal", [1.0, 2.0], "constant", "sigma -> infinity"),
        ("weibull", np.arange(1.0, 30), "constant", "scale -> infinity"),
        ("poisson", [0, 0], lambda rate: -jnp.log(rate), "rate -> 0"),
        ("bernoulli", [1, 1, 1], lambda p: -jnp.log(p * (1 - p)), "p -> 1"),
        ("cauchy", [1.0, 1.0, 4.0], "reference", "sigma -> 0"),
        ("negative_binomial", [3, 9, 0, 14, 2], "constant", "size -> "),
    ],
)
def test_improper_posteriors_name_their_direction(name, data, prior, direction):
    fit = ob.fit(name, data, prior=prior)
    with pytest.raises(ob.ImproperPosteriorError, match=direction):
        fit[fit.parameters[-1]]
    with pytest.raises(ob.ImproperPosteriorError):
        fit[fit.parameters[0]]


def test_a_refusal_names_a_prior_that_works():
    with pytest.raises(ob.ImproperPosteriorError, match=r"prior='auto'.*reference"):
        ob.fit("normal", [1.0, 2.0], prior="constant")["sigma"]
