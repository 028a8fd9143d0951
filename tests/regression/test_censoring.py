"""Censoring and truncation, against closed forms and SciPy's distributions on a grid."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as densities
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import objbayes as ob
from objbayes.api.plans import as_design
from objbayes.models.simulation import like, replicates

LIVES = ob.datasets.load("ball_bearings")["mrev"]
INF = np.inf
LOW = np.array([0.9, 1.7, 2.2, 3.5, -INF, -INF, 4.0, 2.5, 0.5, 1.0])
HIGH = np.array([0.9, 1.7, 2.2, 3.5, 0.8, 1.5, INF, INF, 1.2, 3.0])
TWINS = {
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "inverse_gaussian": lambda mean, shape: stats.invgauss(mean / shape, scale=shape),
    "gumbel": lambda mu, sigma: stats.gumbel_r(mu, sigma),
    "student_t": lambda mu, sigma, df: stats.t(df, mu, sigma),
    "gpd": lambda sigma, xi: stats.genpareto(xi, scale=sigma),
}


def log_likelihood(twin, low=LOW, high=HIGH):
    pairs = zip(low, high, strict=True)
    with np.errstate(all="ignore"):
        return sum(
            twin.logpdf(a) if a == b else np.log(twin.cdf(b) - twin.cdf(a)) for a, b in pairs
        )


@pytest.mark.parametrize("family", TWINS)
def test_likelihood_and_its_gradient_match_scipy(family):
    likelihood = ob.fit(family, ob.Censored(LOW, HIGH), truncation=(0.3, 9)).likelihood
    space = likelihood.design.space

    def expected(u):
        twin = TWINS[family](**space.constrain(u))
        inside = log_likelihood(twin, np.maximum(LOW, 0.3), np.minimum(HIGH, 9))
        return inside - 10 * np.log(twin.cdf(9) - twin.cdf(0.3))

    u = np.array([0.6, 0.3, 1.2][: len(space)])
    with np.errstate(all="ignore"):
        value = likelihood(likelihood.members, u[:, None, None]).item()
        gradient = likelihood.derivatives(likelihood.members, u[None])[0][0]
    assert_allclose(value, expected(u), rtol=1e-10)
    slopes = [(expected(u + step) - expected(u - step)) / 2e-5 for step in 1e-5 * np.eye(len(u))]
    assert_allclose(gradient, slopes, rtol=1e-6)


def test_posterior_under_every_kind_of_censoring_matches_a_grid():
    shape = ob.fit("weibull", ob.Censored(LOW, HIGH))["shape"]
    a, b = np.linspace(-3, 2.5, 700), np.linspace(-6, 14, 500)
    twin = stats.weibull_min(np.exp(a), scale=np.exp(b[:, None]))
    density = np.nan_to_num(np.exp(log_likelihood(twin))).sum(0)
    cdf = (np.cumsum(density) - density / 2) / density.sum()
    assert_allclose(np.interp(np.log(shape.interval()), a, cdf), [0.025, 0.975], atol=5e-5)
    assert "complete data" in shape.prior.notes[0]


def test_every_way_of_writing_censored_data_agrees():
    time, failed = np.minimum(LIVES, 80), LIVES < 80
    fits = [
        ob.fit("weibull", time, event=failed),
        ob.fit("weibull", ob.Censored(time, np.where(failed, time, INF))),
        ob.fit("weibull", stats.CensoredData.right_censored(time, ~failed)),
        ob.fit("weibull", [t if f else f">{t}" for t, f in zip(time, failed, strict=True)]),
        ob.fit("weibull", {"t": time, "d": failed}, event="d"),
        ob.fit("weibull", [*time[failed], ">80"], weights=[*failed[failed], (~failed).sum()]),
    ]
    assert len({fit["scale"].interval() for fit in fits}) == 1


def test_a_user_model_without_a_cdf_is_censored_like_its_family():
    own = ob.Model(densities.logistic.logpdf, {"loc": ob.real, "scale": ob.positive})
    expected = ob.fit("logistic", ob.Censored(LOW, HIGH))["sigma"].interval()
    assert_allclose(ob.fit(own, ob.Censored(LOW, HIGH))["scale"].interval(), expected, rtol=1e-4)


def test_exponential_has_its_gamma_posterior_under_censoring_and_delayed_entry():
    time, failed, entry = np.minimum(LIVES, 80), LIVES < 80, LIVES / 10
    rate = ob.fit("exponential", time, event=failed, truncation=(entry, None))["rate"]
    expected = stats.gamma.interval(0.95, failed.sum(), scale=1 / (time - entry).sum())
    assert_allclose(rate.interval(), expected, rtol=1e-6)


def test_limits_on_counts_are_strict_or_not_as_written():
    likelihood = ob.fit("poisson", ["<3", "<=3", ">4", ">=4", 2], truncation=(1, None)).likelihood
    twin = stats.poisson(2.5)
    masses = [*(twin.cdf([2, 3]) - twin.pmf(0)), twin.sf(4), twin.sf(3), twin.pmf(2)]
    value = likelihood(likelihood.members, np.full((1, 1, 1), np.log(2.5))).item()
    assert_allclose(value, np.log(np.divide(masses, twin.sf(0))).sum())


def test_type_one_exponential_prior_has_its_closed_form():
    rate = np.array([1e-7, 1e-4, 1e-3, 1e-1])
    for limits in (np.array([2000.0]), np.array([100.0, 900.0, 5e4])):
        stated = ob.design(censoring=ob.TypeI(limits))
        log = ob.prior("exponential", "reference", design=stated).logpdf(rate=rate)
        expected = 0.5 * np.log(-np.expm1(-limits[:, None] * rate).sum(0)) - np.log(rate)
        assert np.ptp(log - expected) < 1e-6


def test_type_one_normal_information_matches_its_closed_form():
    """Gupta (1952): the information of a normal value censored above the standard point t."""
    prior = ob.prior("normal", "jeffreys", design=ob.TypeI(1e4))
    mu, sigma = np.array([9e3, 1.2e4, 1e4, 0]), np.array([1e3, 700, 5, 2e4])
    t = (1e4 - mu) / sigma
    p, excess = stats.norm.cdf(t), stats.norm.pdf(t) * (stats.norm.pdf(t) / stats.norm.sf(t) - t)
    cross = t * excess - stats.norm.pdf(t)
    expected = 0.5 * np.log((p + excess) * (2 * p + t * cross) - cross**2) - 2 * np.log(sigma)
    assert np.ptp(prior.logpdf(mu=mu, sigma=sigma) - expected) < 1e-6


@pytest.mark.parametrize(
    "plan",
    [
        ob.TypeII(4, 10),
        ob.TypeI(right=2.0, left=0.5),
        ob.design(truncation=(0.4, 5), censoring=ob.TypeI(2.0)),
    ],
)
def test_information_is_the_variance_of_simulated_scores(plan):
    design, u, count = as_design("gamma", plan), np.array([0.7, 0.1]), 4000
    batch = replicates(design, u, 10, count, np.random.default_rng())
    with np.errstate(all="ignore"):
        scores = batch.derivatives(batch.members, np.tile(u, (count, 1)))[0]
        root = design.information_root(u[:, None])[0][0]
    products = scores[:, :, None] * scores[:, None]
    assert (np.abs(products.mean(0) - 10 * root.T @ root) < 6 * stats.sem(products)).all()
    assert (np.abs(scores.mean(0)) < 5.5 * stats.sem(scores)).all()


def test_type_two_keeps_the_prior_of_a_location_scale_family():
    last = np.sort(LIVES)[7]
    data = {"data": np.minimum(LIVES, last), "event": last >= LIVES}
    stated = ob.fit("weibull", **data, censoring="type II")["shape"]
    assert_allclose(stated.interval(), ob.fit("weibull", **data)["shape"].interval(), rtol=1e-5)
    assert "type II censoring (8 of 23)" in stated.prior.notes[-1]


def test_a_simulated_batch_is_censored_like_its_data_and_evaluates_like_single_fits():
    data = ob.datasets.load("motorettes")
    fit = ob.fit("weibull", data, formula="time ~ temp", event="event")
    u = fit.design.space.point(fit.mle)
    batch = like(fit.likelihood, u, 6, np.random.default_rng())
    low, high = batch.ends()
    assert set(np.exp(low[high == INF]).round()) <= set(data["time"][data["event"] == 0])
    together = batch(batch.members, u[:, None, None])[0]
    apart = [batch.subset([m])(np.arange(1), u[:, None, None]).item() for m in range(6)]
    assert_allclose(together, apart)


def test_no_failures_gives_an_answer_once_the_shape_is_fixed():
    hours = np.array([300.0, 500, 500, 800])
    with pytest.raises(ob.ImproperPosteriorError, match=r"none of the 4.*fix\(shape="):
        ob.fit("weibull", hours, event=0)["scale"]
    scale = ob.fit(ob.family("weibull", shape=2), hours, event=0)["scale"]
    assert "type I" in scale.prior.notes[0]

    def density(s):  # of the log scale
        load = (hours / np.exp(s)) ** 2
        return np.sqrt(-np.expm1(-load).sum()) * np.exp(-load.sum())

    cut = np.log(scale.ppf(0.05))
    below, above = (integrate.quad(density, *ends)[0] for ends in ((2, cut), (cut, 40)))
    assert_allclose(below / (below + above), 0.05, atol=1e-6)


def test_one_failure_at_the_longest_time_names_a_prior_that_works():
    data = {"data": [100, 200, 300, 400, 500], "event": [0, 0, 0, 0, 1]}
    offered = "prior=lambda shape, scale: -jnp.log(shape * scale) - jnp.log(shape)**2 / 2"
    with pytest.raises(ob.ImproperPosteriorError) as refusal:
        ob.fit("weibull", **data, prior="reference")["scale"]
    assert offered in str(refusal.value)
    fit = ob.fit(
        "weibull",
        **data,
        prior=lambda shape, scale: -jnp.log(shape * scale) - jnp.log(shape) ** 2 / 2,
    )
    low, high = fit["sf(300)"].interval()
    assert 0 < low < high < 1


def test_zero_events_and_zero_counts_over_a_background():
    p = ob.fit("binomial", [0], trials=20)["p"]
    assert_allclose(p.interval(), stats.beta.interval(0.95, 0.5, 20.5), rtol=1e-5)
    model = ob.Model(lambda y, s: densities.poisson.logpmf(y, s + 3), {"s": ob.positive}, ob.counts)
    low, high = ob.fit(model, [0])["s"].interval(0.9, "upper")
    assert low == 0
    assert_allclose(special.gammaincc(0.5, high + 3) / special.gammaincc(0.5, 3), 0.1, rtol=1e-5)


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
@pytest.mark.parametrize(
    "low, high",
    [
        ([0] * 14 + [2.1, 2.6, 3.3, 5, 8, 21], [2] * 14 + [2.1, 2.6, 3.3, 5, 8, 21]),
        ([1e-3, 1, 10, 3, 500], [1e2, 1e5, 20, 4, 1e4]),
    ],
    ids=["70% non-detects", "five orders of magnitude"],
)
def test_coarse_data_give_sensible_medians_in_any_units(family, low, high):
    first, second = (
        ob.fit(family, ob.Censored(np.multiply(low, unit), np.multiply(high, unit)))["median"]
        for unit in (1, 1e-9)
    )
    twin = TWINS[family](**ob.fit(family, ob.Censored(low, high)).mle)
    assert 0 < first.ppf(0.025) < twin.median() < first.ppf(0.975) < max(high)
    assert_allclose(second.cdf(np.multiply(first.interval(), 1e-9)), [0.025, 0.975], atol=1e-5)


def test_truncated_normal_turns_to_the_jeffreys_prior_of_the_truncated_model():
    y = LIVES[LIVES > 40]
    with pytest.raises((ob.ImproperPosteriorError, ob.AccuracyError)):
        ob.fit("normal", y, truncation=(40, None), prior="right_haar")["mu"]
    prior = ob.fit("normal", y, truncation=(40, None))["sigma"].prior
    gaps = []
    for mu, sigma in [(60, 30), (-100, 80), (45, 2)]:
        twin = stats.truncnorm((40 - mu) / sigma, INF)
        m = [twin.moment(k) for k in range(5)]
        determinant = (m[2] - m[1] ** 2) * (m[4] - m[2] ** 2) - (m[3] - m[1] * m[2]) ** 2
        gaps.append(prior.logpdf(mu=mu, sigma=sigma) - 0.5 * np.log(determinant / sigma**4))
    assert prior.rule == "jeffreys" and np.ptp(gaps) < 1e-5


def test_random_censoring_is_imitated():
    rng = np.random.default_rng(0)
    life, watch = rng.exponential(size=(2, 400)) * [[1], [2]]
    data = ob.fit("exponential", np.minimum(life, watch), event=life < watch).likelihood
    rate = np.sum(life < watch) / np.minimum(life, watch).sum()
    drawn = like(data, np.log([rate]), 200, rng)
    assert (drawn.limits.kind > 0).mean() == pytest.approx(np.mean(life > watch), abs=0.03)
