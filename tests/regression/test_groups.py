"""Comparisons of groups, and many groups fitted at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import objbayes as ob

A, B = np.array([5.1, 6.3, 4.8, 7.2, 5.9, 6.6]), np.array([3.0, 6.1, 1.2, 4.4, 8.3])
TAILS = [0.025, 0.975]


def student(y):
    return stats.t(len(y) - 1, y.mean(), stats.sem(y))


def mixed(outer, function):
    """Return the mean of `function` under the distribution `outer`."""
    return integrate.quad(lambda p: function(outer.ppf(p)), 0, 1, limit=200)[0]


def test_behrens_fisher():
    fit = ob.fit("normal", {"a": A, "b": B}, groups=True)
    gap = fit.difference("mean")
    found = [mixed(student(B), lambda m, x=x: student(A).cdf(x + m)) for x in gap.interval()]
    assert_allclose(found, TAILS, atol=max(gap.error, 1e-6))
    assert gap.prior.rule == "reference"
    for same in ("mu[a] - mu[b]", "mean['a'] - median[b]", lambda mu: mu[0] - mu[1]):
        assert_allclose(fit[same].interval(), gap.interval(), rtol=1e-4)
    assert_allclose(fit.at(group="b")["mu"].interval(), student(B).interval(0.95), rtol=1e-4)
    ratio = np.std(A, ddof=1) / np.std(B, ddof=1) / np.sqrt(stats.f.isf(TAILS, 5, 4))
    assert_allclose(fit.ratio("sd").interval(), ratio, rtol=1e-3)


def test_a_group_that_is_not_compared_plays_no_part():
    fit = ob.fit("normal", [10, 20, 5, 8, 3, 4, 9], groups=list("aaccbbd"))
    # With two values in a group, the posterior of its mean is Cauchy.
    assert_allclose(fit["mu[a] - mu[c]"].interval(), stats.cauchy.ppf(TAILS, 8.5, 6.5), rtol=1e-3)
    assert_allclose(
        fit.at(group="b")["mean"].interval(), stats.cauchy.ppf(TAILS, 3.5, 0.5), rtol=1e-4
    )


def test_a_shared_sigma_gives_the_pooled_t_interval():
    table = {"y": [*A, *B], "arm": [2] * 6 + [10] * 5}
    fit = ob.fit("normal", table, y="y", groups="arm", shared=["sigma"])
    expected = stats.ttest_ind(A, B).confidence_interval()
    assert_allclose(fit["mu[2] - mu[10]"].interval(), expected, rtol=1e-6)
    assert fit.parameters == ["mu[2]", "mu[10]", "sigma"]


def test_fieller_with_known_variances():
    """The reference prior is flat in the angle and the length of the vector of means."""
    ratio = ob.fit(ob.family("normal", sigma=1), {"a": [2.0], "b": [1.2]}, groups=True).ratio("mu")

    def density(angle):
        return np.exp(0.5 * (2.0 * np.sin(angle) + 1.2 * np.cos(angle)) ** 2)

    ends = [*np.arctan(ratio.interval()), np.pi / 2]
    masses = [integrate.quad(density, -np.pi / 2, end)[0] for end in ends]
    assert_allclose(np.divide(masses[:2], masses[2]), TAILS, atol=max(ratio.error, 1e-5))


def test_fieller_with_unknown_variances_follows_each_group_units():
    first = ob.fit("normal", {"a": A, "b": B}, groups=True).ratio("mean")
    second = ob.fit("normal", {"a": A * 1e4, "b": B * 1e-2}, groups=True).ratio("mean")
    found = second.cdf(np.multiply(first.interval(), 1e6))
    assert_allclose(found, TAILS, atol=first.error + second.error)
    assert first.ppf(0.025) < A.mean() / B.mean() < first.ppf(0.975)


def test_ratios_of_rates():
    counts = ob.fit("poisson", [12, 0], exposure=[300, 700], groups=["a", "b"]).ratio("rate")
    expected = stats.betaprime.ppf(TAILS, 12.5, 0.5) * 7 / 3
    assert_allclose(counts.interval(), expected, rtol=1e-3)
    lives = ob.fit("exponential", [*A, *B], groups=[*"aaaaaabbbbb"], event=[1] * 9 + [0, 0])
    expected = stats.betaprime.ppf(TAILS, 6, 3) * B.sum() / A.sum()
    assert_allclose(lives.ratio("rate").interval(), expected, rtol=1e-4)


@pytest.mark.parametrize("first, second", [(3, 9), (0, 4), (0, 0), (20, 0)])
def test_differences_and_ratios_of_proportions(first, second):
    data = {"data": [first, second], "trials": [20, 25], "groups": ["a", "b"]}
    a, b = stats.beta(first + 0.5, 20.5 - first), stats.beta(second + 0.5, 25.5 - second)
    fit, auto = ob.fit("binomial", **data, prior="jeffreys"), ob.fit("binomial", **data)
    for marginal, limit in ((fit.difference("p"), np.add), (fit.ratio("p"), np.multiply)):
        found = [mixed(b, lambda p, x=x, f=limit: a.cdf(f(x, p))) for x in marginal.interval()]
        assert_allclose(found, TAILS, atol=max(marginal.error, 1e-5))
    low, high = auto.difference("p").interval()
    assert -1 < low < fit.difference("p").median() < high < 1
    assert 0 < auto.ratio("p").ppf(0.025) < auto.ratio("p").ppf(0.975) < np.inf


def test_a_ratio_of_weibull_quantiles_convolves_their_own_posteriors():
    ratio = ob.fit("weibull", {"a": A, "b": B}, groups=True, prior="right_haar").ratio(
        "quantile(0.1)"
    )
    a, b = (ob.fit("weibull", y)["quantile(0.1)"] for y in (A, B))
    draws = b.ppf((np.arange(20000) + 0.5) / 20000)
    found = [a.cdf(x * draws).mean() for x in ratio.interval()]
    assert_allclose(found, TAILS, atol=ratio.error + 2e-5)


@pytest.mark.parametrize("censored", [False, True])
def test_by_agrees_with_separate_fits_and_reports_failures(censored):
    rng = np.random.default_rng(0)
    site = rng.permutation(np.repeat(np.arange(9), [6, 6, 6, 6, 9, 9, 9, 4, 1]))
    y = rng.weibull(2, len(site)).round(1) + 0.1
    event = y < (1.5 if censored else np.inf)
    fits = ob.fit("weibull", y, event=event, by=site)
    medians = fits["median"]
    for i in range(8):
        alone = ob.fit("weibull", y[site == i], event=event[site == i])["median"]
        assert_allclose(medians.interval()[:, i], alone.interval(), rtol=1e-4)
    assert list(medians.failures) == ["8"] and np.isnan(medians.median()[8])
    assert fits.to_dict("median")["groups"]["8"]["quantities"]["median"]["failure"]
    assert fits.group(4).likelihood.size == 9


def test_by_with_a_formula():
    rng = np.random.default_rng(1)
    table = {"x": np.tile(np.arange(6.0), 3), "y": rng.normal(size=18), "g": np.repeat([*"abc"], 6)}
    found = ob.fit("normal", table, formula="y ~ x", by="g")["x"].interval()
    for ends, y in zip(found.T, table["y"].reshape(3, 6), strict=True):
        line = stats.linregress(np.arange(6), y)
        assert_allclose(ends, stats.t.interval(0.95, 4, line.slope, line.stderr), rtol=1e-5)


def test_only_questions_about_a_group_with_no_posterior_are_refused():
    fit = ob.fit("normal", {"a": A, "b": [3.0, 3.0]}, groups=True)
    assert_allclose(fit["mu[a]"].interval(), student(A).interval(0.95), rtol=1e-5)
    new = stats.t(5, A.mean(), A.std(ddof=1) * np.sqrt(7 / 6))
    assert_allclose(fit.at(group="a").predict().interval(), new.interval(0.95), rtol=1e-5)
    for question in (lambda: fit["mu[b]"], lambda: fit.difference("mu"), lambda: fit.joint):
        with pytest.raises(ob.ImproperPosteriorError):
            question()


def test_many_independent_groups_are_drawn_one_by_one():
    y = np.random.default_rng(0).normal(size=(20, 4))
    joint = ob.fit("normal", y.ravel(), groups=np.repeat(np.arange(20), 4)).joint
    draws = joint.draws(2000)
    assert stats.kstest(draws["mu[13]"], student(y[13]).cdf).pvalue > 1e-6
    assert abs(stats.spearmanr(draws["mu[3]"], draws["mu[4]"])[0]) < 5 / np.sqrt(2000)
    assert_allclose(joint["mu[7]"].interval(), student(y[7]).interval(0.95), rtol=1e-4)
    inside = joint.region(["mu[1]", "mu[2]"]).contains(draws["mu[1]"], draws["mu[2]"])
    assert stats.binomtest(inside.sum(), 2000, 0.95).pvalue > 1e-6
