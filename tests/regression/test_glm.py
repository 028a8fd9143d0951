"""Generalised linear and nonlinear models, against priors and likelihoods written out by hand."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as densities
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import special, stats

import objbayes as ob
from objbayes.numerics.determinants import by_elimination

X = np.array([-1.2, -0.7, -0.1, 0.2, 0.6, 1.0, 1.5])
N = np.array([5, 8, 6, 9, 7, 4, 6])
K = np.array([1, 2, 1, 5, 5, 4, 5])


def slope_cdf(log_likelihood, weight, slopes, reach=6.0):
    """Return the posterior cdf of the slope under Jeffreys' prior, from a plain grid."""
    a, b = np.linspace(-reach, reach, 201), np.linspace(-reach, reach, 1201)
    eta = a[:, None, None] + b[:, None] * X
    with np.errstate(all="ignore"):
        w = weight(eta)
        determinant = w.sum(2) * (w * X**2).sum(2) - (w * X).sum(2) ** 2
        density = np.nan_to_num(np.exp(log_likelihood(eta).sum(2)) * np.sqrt(determinant)).sum(0)
    return np.interp(slopes, b, (np.cumsum(density) - density / 2) / density.sum())


@pytest.mark.parametrize(
    "link, twin", [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)]
)
def test_binomial_links(link, twin):
    fit = ob.fit("binomial", {"k": K, "n": N, "x": X}, formula="k ~ x", trials="n", link=link)
    found = slope_cdf(
        lambda eta: K * twin.logcdf(eta) + (N - K) * twin.logsf(eta),
        lambda eta: N * np.exp(2 * twin.logpdf(eta) - twin.logcdf(eta) - twin.logsf(eta)),
        fit["x"].interval(),
    )
    assert_allclose(found, [0.025, 0.975], atol=1e-4)
    assert fit["x"].prior.rule == "jeffreys"
    at_zero = fit.at(x=0, trials=1)["p"].interval()
    assert_allclose(at_zero, twin.cdf(fit["Intercept"].interval()), rtol=1e-4)


def test_poisson_with_exposure():
    fit = ob.fit("poisson", {"k": K, "t": N, "x": X}, formula="k ~ x", exposure="t")
    found = slope_cdf(lambda e: K * e - N * np.exp(e), lambda e: N * np.exp(e), fit["x"].interval())
    assert_allclose(found, [0.025, 0.975], atol=1e-4)
    rate, tripled = fit.at(x=1)["rate"], fit.at(x=1, exposure=3)["mean"]
    assert_allclose(np.multiply(rate.interval(), 3), tripled.interval(), rtol=1e-4)
    expected = stats.gamma.interval(0.95, K.sum() + 0.5, scale=1 / N.sum())
    assert_allclose(ob.fit("poisson", K, exposure=N)["rate"].interval(), expected, rtol=1e-6)


def test_endometrial_matches_logistf_and_importance_sampling():
    """Heinze and Schemper (2002). The mode is Firth's estimate, as R's logistf gives it."""
    fit = ob.fit("bernoulli", ob.datasets.load("endometrial"), formula="HG ~ NV + PI + EH")
    assert_allclose(
        list(fit.joint.mode().values()), [3.77456, 2.92927, -0.03475, -2.60416], atol=2e-5
    )
    assert fit.mle["NV"] == np.inf
    for name, ends in (("NV", (1.012, 10.074)), ("EH", (-4.716, -1.406))):
        assert_allclose(fit[name].cdf(ends), [0.025, 0.975], atol=1e-3)
        assert fit[name].error < 1e-3


def test_complete_separation_is_proper_under_auto_and_refused_under_a_flat_prior():
    table = {"y": X > 0, "x": X}
    slope = ob.fit("bernoulli", table, formula="y ~ x")["x"]
    assert 0 < slope.ppf(0.025) < slope.ppf(0.975) < np.inf
    moved = ob.fit("bernoulli", {**table, "x": 5e4 - 1e3 * X}, formula="y ~ x")["x"]
    assert_allclose(moved.interval()[::-1], np.divide(slope.interval(), -1e3), rtol=1e-4)
    with pytest.raises(ob.ImproperPosteriorError, match="jeffreys"):
        ob.fit("bernoulli", table, formula="y ~ x", prior="constant")["x"]


def test_elimination_survives_any_spread_of_weights():
    rows = np.array([[[1.0, 0.3], [1.0, 0.3], [1.0, -2.0]]])
    found = by_elimination(rows, np.array([[0.0, 0.0, -900.0]]))
    assert_allclose(found, np.log(2.3 * np.sqrt(2)) - 900)


@pytest.mark.parametrize("family", ["gamma", "exponential", "geometric", "negative_binomial"])
def test_coefficients_are_on_the_log_mean(family):
    """With one 0/1 covariate, the fitted means are the groups' own."""
    y, g = np.array([1, 2, 9, 4, 3, 30, 11, 4]), np.repeat([0, 1], 4)
    mle = ob.fit(family, {"y": y, "g": g}, formula="y ~ g").mle
    assert_allclose([mle["Intercept"], mle["g"]], np.log([4, 3]), atol=1e-6)


def test_gamma_prior_is_flat_in_the_coefficients():
    prior = ob.fit("gamma", {"y": N, "x": X}, formula="y ~ x")["x"].prior
    shape = np.array([0.3, 2.0, 40.0])
    log = prior.logpdf(Intercept=[0, 5, -3], x=[1, -2, 9], shape=shape)
    assert np.ptp(log - 0.5 * np.log(special.polygamma(1, shape) - 1 / shape)) < 1e-5


def test_negative_binomial_prior_matches_summed_information():
    prior = ob.prior("negative_binomial", "jeffreys", design=ob.design({"x": X}, formula="~ x"))
    y, gaps = np.arange(4000)[:, None], []
    for a, b, size in [(0, 1, 2.0), (2, -0.5, 0.4), (-1, 2, 30.0)]:
        mean = np.exp(a + b * X)
        score = special.psi(y + size) - special.psi(size) - np.log1p(mean / size)
        score += (mean - y) / (mean + size)
        about_size = (stats.nbinom.pmf(y, size, size / (size + mean)) * score**2).sum()
        columns = np.column_stack([np.ones(7), X]) * np.sqrt(mean * size / (mean + size))[:, None]
        expected = 0.5 * np.log(np.linalg.det(columns.T @ columns) * about_size)
        gaps.append(prior.logpdf(Intercept=a, x=b, size=size) - expected)
    assert np.ptp(gaps) < 2e-4


# Treloar (1974), as in Bates and Watts (1988): an enzyme's velocity against its substrate.
DOSE = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
VELOCITY = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200.0])
POSITIVE = dict.fromkeys(["top", "half", "sigma"], ob.positive)
KINETICS = ob.Model(
    lambda y, top, half, sigma, x: densities.norm.logpdf(y, top * x / (half + x), sigma),
    POSITIVE,
    covariates=["x"],
)
ROBUST = ob.Model(
    lambda y, top, half, sigma, x: densities.t.logpdf(y, 4.0, top * x / (half + x), sigma),
    POSITIVE,
    covariates=["x"],
)


def log_volume(top, half):
    columns = np.array([DOSE / (half + DOSE), top * DOSE / (half + DOSE) ** 2])
    return 0.5 * np.log(np.linalg.det(np.einsum("i...n,j...n->...ij", columns, columns)))


def test_nonlinear_normal_model_in_any_units():
    top, half = np.meshgrid(np.linspace(150, 300, 400), np.linspace(0.01, 0.25, 1500))
    squares = ((VELOCITY - top[..., None] * DOSE / (half[..., None] + DOSE)) ** 2).sum(2)
    density = (np.exp(log_volume(top[..., None], half[..., None])) * squares**-6.0).sum(1)
    cdf = (np.cumsum(density) - density / 2) / density.sum()
    for x, y in [(1, 1), (1e9, 1e-5), (1e-9, 1e9)]:
        ends = ob.fit(KINETICS, VELOCITY * y, x=DOSE * x)["half"].interval()
        assert_allclose(np.interp(np.divide(ends, x), half[:, 0], cdf), [0.025, 0.975], atol=5e-5)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e9])
def test_an_intercept_belongs_to_the_curve_in_any_units(unit):
    model = ob.Model(
        lambda y, base, top, half, sigma, x: densities.norm.logpdf(
            y, base + top * x / (half + x), sigma
        ),
        {"base": ob.real, **POSITIVE},
        covariates=["x"],
    )
    prior, gaps = ob.prior(model, "grouped_reference", design=ob.design(x=DOSE * unit)), []
    for base, top, half, sigma in [(5, 200, 0.06, 10.0), (-3, 3, 0.5, 0.1), (0, 40, 0.01, 900.0)]:
        columns = np.array([1 + 0 * DOSE, DOSE / (half + DOSE), top * DOSE / (half + DOSE) ** 2])
        found = prior.logpdf(base=base, top=top, half=half * unit, sigma=sigma)
        gaps.append(found - 0.5 * np.linalg.slogdet(columns @ columns.T)[1] + np.log(sigma))
    assert np.ptp(gaps) < 1e-6


def test_nonlinear_heavy_tailed_model_has_the_same_prior_and_its_own_quantiles():
    fit = ob.fit(ROBUST, {"v": VELOCITY, "x": DOSE}, formula="v ~ x")
    points = [(200, 0.06, 10.0), (3, 0.5, 0.1), (40, 0.01, 900.0)]
    prior = fit["top"].prior
    gaps = [
        prior.logpdf(top=t, half=h, sigma=s) - log_volume(t, h) + np.log(s) for t, h, s in points
    ]
    assert np.ptp(gaps) < 1e-6
    at, written = fit.at(x=0.3), f"top * x / (half + x) + {stats.t.ppf(0.9, 4)} * sigma"
    assert_allclose(at["quantile(0.9)"].interval(), at[written].interval(), rtol=1e-5)
    assert_allclose(at["mean"].interval(), at["top * x / (half + x)"].interval(), rtol=1e-5)


def test_a_user_model_takes_a_formula_through_link():
    model = ob.Model(
        lambda y, m: y * jnp.log(m) - m - gammaln(y + 1), {"m": ob.positive}, ob.counts
    )
    table = {"k": K, "x": X}
    with pytest.raises(ob.ModelError, match="link="):
        ob.fit(model, table, formula="k ~ x")
    own = ob.fit(model, table, formula="k ~ x", link=("m", "log"))["x"].interval()
    assert_allclose(own, ob.fit("poisson", table, formula="k ~ x")["x"].interval(), rtol=1e-6)
