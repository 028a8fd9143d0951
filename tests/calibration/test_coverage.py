"""Coverage studies against closed forms, published rates and the chapter's examples."""

import json
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import objbayes as ob

ALARM = 1e-6
NORMAL = {"mu": 1.0, "sigma": 2.0}
WEIBULL = {"shape": 2, "scale": 1}


def assert_rate(share, replicates, expected):
    low, high = stats.binom.interval(1 - ALARM, replicates, expected)
    assert low <= round(share * replicates) <= high


def assert_published(result, below, above):
    """Compare with per cents, rounded to 0.1, from another 20,000 samples."""
    for found, percent in ((result.below, below), (result.above, above)):
        p = (percent + 0.05) / 100
        se = math.sqrt(p * (1 - p) * (1 / result.replicates + 1 / 20_000))
        assert abs(found - percent / 100) < 0.0005 + stats.norm.isf(ALARM / 2) * se


def student(y, level):
    half = 2.7764451051977987 * y.std(ddof=1) / math.sqrt(len(y))
    assert level == 0.95 and len(y) == 5
    return y.mean() - half, y.mean() + half


def test_the_reference_interval_for_a_normal_mean_is_students():
    study = ob.coverage(
        "normal", at=NORMAL, n=5, methods=["auto", student, "wald"], replicates=2000
    )
    ours, theirs = study["auto"], study["student"]
    assert (ours.below, ours.above) == pytest.approx((theirs.below, theirs.above), abs=1e-3)
    assert ours.mean_length == pytest.approx(theirs.mean_length, rel=1e-3)
    assert study["reference"] is ours
    assert ours.priors == {"reference": 2000}
    assert abs(ours.mse - 4 / 5) < 6 * ours.mse_se
    assert_rate(study["wald"].coverage, 2000, 1 - 2 * stats.t(4).sf(1.959964 * math.sqrt(4 / 5)))
    assert study["wald"].uniformity.distance > ours.uniformity.distance - 0.03


def test_a_known_variance_gives_exact_matching_and_a_known_length():
    """Example 0.13."""
    study = ob.coverage(
        ob.family("normal", sigma=2), at={"mu": [0, 50]}, n=[4, 16, 64], replicates=1000
    )
    lengths = 2 * 1.959964 * 2 / np.sqrt([4, 16, 64] * 2)
    np.testing.assert_allclose(study["auto"].length, lengths, rtol=1e-3)
    for result in study["auto"]:
        assert result.uniformity.pvalue > ALARM
    assert study.at(mu=50, n=16)["auto"].length == pytest.approx(lengths[1], rel=1e-3)
    assert study.sample_size(1.5) == math.ceil((2 * 1.959964 * 2 / 1.5) ** 2)
    with pytest.raises(ob.ModelError, match="up to 246"):
        study.sample_size(0.5)


def test_only_the_independence_prior_matches_for_a_normal_variance():
    """Example 0.14: under Jeffreys' rule the posterior has n degrees of freedom, not n - 1."""
    methods = {"a = 2": lambda sigma: -jnp.log(sigma), "a = 3": "jeffreys"}
    study = ob.coverage("normal", at=NORMAL, n=4, of="sigma**2", methods=methods, replicates=3000)
    assert study["a = 2"].uniformity.pvalue > ALARM
    assert study["a = 3"].uniformity.pvalue < ALARM
    assert_rate(study["a = 3"].above, 3000, stats.chi2(3).cdf(stats.chi2(4).ppf(0.025)))


def test_conditional_coverage_of_two_points():
    """Examples 0.1 and 0.2."""
    model = ob.Model(
        lambda y, theta: jnp.log(0.5),
        {"theta": ob.real},
        lambda theta: ob.points(theta - 1, theta + 1),
    )

    def point(y):
        guess = y.mean() if y[0] != y[1] else y[0] - 1
        return guess, guess

    study = ob.coverage(model, at={"theta": 0.3}, n=2, methods=[point, "auto"], given=np.ptp)
    assert study["point"].exact
    assert study["point"].coverage == pytest.approx(0.75)
    assert {s: part.coverage for s, part in study["point"].given.items()} == pytest.approx(
        {0: 0.5, 2: 1}
    )
    assert study["auto"].coverage == 1
    assert [part.length for part in study["auto"].given.values()] == pytest.approx([2, 0])


def test_the_right_haar_interval_covers_given_an_ancillary():
    """Example 0.16: the third quartile of a Cauchy sample, given its configuration."""
    study = ob.coverage(
        "cauchy",
        at=NORMAL,
        n=5,
        of="mu + sigma",
        methods="right_haar",
        level=0.9,
        given=lambda y: np.ptp(y) / np.ptp(np.sort(y)[1:-1]),
        bins=3,
        replicates=3000,
    )
    parts = study["right_haar"].given.values()
    assert sum(part.replicates for part in parts) == 3000
    assert [part.share for part in parts] == pytest.approx([1 / 3] * 3, abs=0.08)
    for part in parts:
        assert_rate(part.coverage, part.replicates, 0.9)


@pytest.mark.parametrize(("trials", "n"), [(1, 12), (4, 3), (12, 1)])
def test_enumeration_gives_the_binomial_sum(trials, n):
    result = ob.coverage(ob.family("binomial", trials=trials), at={"p": 0.3}, n=n)["auto"]
    x = np.arange(13)
    low, high = stats.beta(x + 0.5, 12.5 - x).interval(0.95)
    mass = stats.binom.pmf(x, 12, 0.3)
    assert (result.exact, result.se, result.replicates) == (True, 0, math.comb(n + trials, n))
    assert (result.below, result.above) == pytest.approx((mass @ (low > 0.3), mass @ (high < 0.3)))
    assert result.mean_length == pytest.approx(mass @ (high - low), rel=1e-3)


def test_a_wide_range_of_counts_is_enumerated():
    result = ob.coverage("poisson", at={"rate": 900}, n=1)["auto"]
    x = np.arange(2000)
    assert result.exact
    assert result.below == pytest.approx(
        stats.poisson.pmf(x, 900) @ (stats.gamma.ppf(0.025, x + 0.5) > 900)
    )


def test_failures_are_counted_with_their_probability():
    study = ob.coverage(
        "poisson", at={"rate": 0.5}, n=3, methods={"log": lambda rate: -jnp.log(rate)}
    )
    result = study["log"]
    assert (result.failed, result.failed_share) == (1, pytest.approx(math.exp(-1.5)))
    assert result.coverage + result.below + result.above == pytest.approx(1 - math.exp(-1.5))
    assert "ImproperPosteriorError" in str(study)


def test_groups_of_counts_are_enumerated():
    design = ob.design(groups={"a": 2, "b": 3})
    at = {"p[a]": 0.6, "p[b]": 0.2}
    study = ob.coverage("bernoulli", at=at, design=design, of="p[a]", methods="auto")
    low, high = stats.beta(np.arange(3) + 0.5, 2.5 - np.arange(3)).interval(0.95)
    assert study["auto"].replicates == 12
    assert study["auto"].mean_length == pytest.approx(
        stats.binom.pmf(range(3), 2, 0.6) @ (high - low), rel=1e-3
    )


def test_a_group_is_studied_without_the_groups_that_it_does_not_involve():
    design = ob.design(groups=dict.fromkeys("abcd", 5))
    at = {f"{name}[{group}]": 1.0 for name in ("mu", "sigma") for group in "abcd"}
    methods = {"auto": "auto", "student": lambda y, level: student(y[5:10], level)}
    study = ob.coverage("normal", at=at, design=design, of="mu[b]", methods=methods, replicates=50)
    assert study["auto"].mean_length == pytest.approx(study["student"].mean_length, rel=2e-4)


def test_a_function_of_the_order_is_simulated_and_its_errors_are_counted():
    def first(y):
        return 0, 1 / int(y[0])

    result = ob.coverage("bernoulli", at={"p": 0.3}, n=4, methods=first, replicates=500)["first"]
    assert not result.exact
    assert_rate(result.failed_share, 500, 0.7)
    assert list(result.failures) == ["ZeroDivisionError: division by zero."]


def test_type_two_censoring_keeps_an_exponential_interval_exact():
    def chi_square(y, event):
        return stats.chi2.ppf([0.025, 0.975], 2 * event.sum()) / (2 * y.sum())

    design, methods = ob.TypeII(3, 8), ["auto", chi_square]
    study = ob.coverage(
        "exponential", at={"rate": 2}, design=design, methods=methods, replicates=300
    )
    assert study["auto"].mean_length == pytest.approx(study["chi_square"].mean_length, rel=1e-3)
    assert_rate(study["auto"].coverage, 300, 0.95)


def test_a_fit_is_studied_on_its_own_design_and_prior():
    table = {"x": np.arange(6.0), "y": [0.3, 1.1, 1.7, 3.4, 3.8, 5.3]}
    fit = ob.fit("normal", table, formula="y ~ x", prior=lambda sigma: -jnp.log(sigma))
    study = fit.at(x=8).coverage("mean", n=[6, 12], replicates=250)
    assert study.points[0].setting["sigma"] == pytest.approx(fit.mle["sigma"])
    for result in study["user"]:
        assert result.uniformity.pvalue > ALARM
    assert study["user"].length[1] < 0.75 * study["user"].length[0]


def test_the_percentile_bootstrap_of_an_exponential_mean():
    """The limit is the estimate times an order statistic of 199 gamma variables."""
    study = ob.coverage(
        "exponential", at={"rate": 1}, n=5, of="mean", methods="bootstrap", replicates=1000
    )
    law = stats.gamma(5, scale=1 / 5)
    assert_rate(
        study["bootstrap"].above, 1000, stats.beta(195, 5).expect(lambda p: law.cdf(1 / law.ppf(p)))
    )


def test_the_coverage_of_an_angle_does_not_depend_on_where_the_circle_is_cut():
    model, methods = ob.family("von_mises", kappa=4), ["auto", "rstar", "bootstrap"]
    study = ob.coverage(model, at={"mu": 3.1}, n=8, methods=methods, replicates=60)
    for method in methods:
        assert_rate(study[method].coverage, 60, 0.95)
        assert study[method].length < 1


def test_the_bootstrap_needs_no_regular_likelihood():
    """No resample of a uniform exceeds the largest value, so the truth is always above."""
    study = ob.coverage("uniform", at={"theta": 2}, n=6, methods="bootstrap", replicates=10)
    assert study["bootstrap"].above == 1


def test_a_study_keeps_the_probability_that_a_mean_is_infinite():
    """Three values never rule out a shape below 1, so the upper limit is mostly infinite."""
    study = ob.coverage("loglogistic", at=WEIBULL, n=3, of="mean", level=0.99, replicates=40)
    assert (study["auto"].failed, study["auto"].length) == (0, np.inf)


@pytest.mark.parametrize("replicates", [2000, pytest.param(20_000, marks=pytest.mark.study)])
def test_published_rates_of_missing(replicates):
    options = {"methods": ["wald", "profile", "reference"], "replicates": replicates}
    study = ob.coverage("weibull", at=WEIBULL, n=[5, 10], of="quantile(0.1)", **options)
    rows = {5: [(18.5, 0.1), (7.6, 1.6), (2.4, 2.6)], 10: [(11.6, 0.2), (5.0, 1.7), (2.5, 2.5)]}
    for n, row in rows.items():
        for method, rates in zip(study, row, strict=True):
            assert_published(study.at(n=n)[method], *rates)
    options["methods"] = ["wald", "reference", "matching"]
    study = ob.coverage("lognormal", at={"mu": 0, "sigma": 1.5}, n=10, of="mean", **options)
    for method, rates in zip(study, [(0.2, 12.0), (3.9, 1.5), (2.9, 2.9)], strict=True):
        assert_published(study[method], *rates)


@pytest.mark.parametrize("replicates", [300, pytest.param(100_000, marks=pytest.mark.study)])
@pytest.mark.parametrize(
    ("family", "at", "of"),
    [
        ("normal", NORMAL, "mu"),
        ("weibull", WEIBULL, "quantile(0.1)"),
        ("cauchy", NORMAL, "mu + sigma"),
        ("uniform", {"theta": 3}, "theta"),
    ],
)
def test_exact_matching_gives_a_uniform_cdf(family, at, of, replicates):
    for result in ob.coverage(family, at=at, n=[3, 10], of=of, replicates=replicates)["auto"]:
        assert result.failed == 0
        assert result.uniformity.pvalue > ALARM


def test_adding_a_method_changes_no_other_and_seeds_matter():
    def run(methods, rng):
        study = ob.coverage(
            "exponential", at={"rate": 1}, n=3, methods=methods, replicates=200, rng=rng
        )
        return json.dumps(study.to_dict()["methods"]["auto"])

    assert run("auto", 1) == run(["bootstrap", "auto"], 1) != run("auto", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"mu": 0}}, "No value is given for 'sigma'"),
        ({"at": {"mu": 0, "sigma": [1, -1]}}, "sigma = -1"),
        ({"at": {"mu": "a", "sigma": 1}}, "not a true value"),
        ({"at": 3}, "at is 3"),
        ({"n": None}, "sample size is missing"),
        ({"n": 2.5}, "n is 2.5"),
        ({"n": []}, "n is"),
        ({"replicates": 0}, "replicates is 0"),
        ({"level": 95}, "level is 95"),
        ({"methods": ["walt"]}, "Did you mean 'wald'"),
        ({"methods": []}, "methods is empty"),
        ({"methods": ["auto", "auto"]}, "Two methods"),
        ({"methods": [3]}, "method 3"),
        ({"methods": lambda y: y.mean()}, "Return two numbers"),
        ({"methods": lambda y, z: (0, 1)}, "cannot be called"),
        ({"given": lambda y: y}, "one number or label"),
        ({"bins": 3}, "given="),
        ({"given": np.ptp, "bins": 1}, "bins is 1"),
        ({"given": np.ptp, "bins": [[1], [1, 2]]}, "bins is"),
        ({"checkpoint": 3}, "checkpoint is 3"),
        ({"exact": True}, "continuous"),
        ({"rng": -1}, "rng is -1"),
        ({"executor": "dask"}, "executor is 'dask'"),
        ({"design": ob.TypeII(3, 8)}, "has 8 observations"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ob.ModelError, match=message):
        ob.coverage("normal", **{"at": NORMAL, "n": 5, "replicates": 10, **options})
