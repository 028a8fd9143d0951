"""Draws and regions under the overall prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import objbayes as ob
from objbayes import datasets

ALARM = 1e-6


def bearings():
    return ob.fit("weibull", datasets.load("ball_bearings")["mrev"])


def line(family="normal", n=14):
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=n) for name in ("a", "b", "y")}
    return ob.fit(family, table, formula="y ~ a + b"), table


CASES = {
    "one parameter": lambda: ob.fit("poisson", [0, 2, 1]),
    "quadrature": bearings,
    "moving support": lambda: ob.fit("pareto", [1.2, 3.0, 1.9, 8.0, 1.4]),
    "exact block": lambda: line()[0],
    "importance sampling": lambda: line("logistic", 30)[0],
}


@pytest.mark.parametrize("case", CASES)
def test_draws_follow_each_marginal(case):
    joint = CASES[case]().joint
    draws = joint.draws(5000, rng=1)
    for name, values in draws.items():
        assert len(np.unique(values)) == 5000
        assert stats.kstest(values, joint[name].cdf).pvalue > ALARM
        assert abs(np.corrcoef(*stats.rankdata([values[1:], values[:-1]], axis=1))[0, 1]) < 0.07
        assert_array_equal(values, joint.draws(5000, rng=1)[name])
        assert values[0] != joint.draws(5000, rng=2)[name][0]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("count", [1, 2, 9])
def test_regions_hold_their_share_of_draws(case, count):
    joint = CASES[case]().joint
    draws = dict(list(joint.draws(8000, rng=3).items())[-count:])
    region = joint.region(list(draws), 0.9)
    low, high = stats.binom.interval(1 - ALARM, 8000, 0.9)
    slack = 8000 * region.error
    assert low - slack <= region.contains(**draws).sum() <= high + slack
    assert region.error < 0.01


def test_the_region_of_two_coefficients_is_the_f_ellipse():
    fit, table = line()
    x = np.column_stack([np.ones(14), table["a"], table["b"]])
    beta, (rss,), *_ = np.linalg.lstsq(x, table["y"])
    precision = np.linalg.inv(np.linalg.inv(x.T @ x)[1:, 1:] * rss / 11)
    region = fit.joint.region(["a", "b"], 0.95)
    outline = region.boundary() - beta[1:]
    levels = stats.f.cdf((outline @ precision * outline).sum(1) / 2, 2, 11)
    assert_allclose(levels, 0.95, atol=2 * region.error)
    assert_array_equal(outline[0], outline[-1])


def test_the_density_is_level_along_a_boundary():
    fit, y = bearings(), datasets.load("ball_bearings")["mrev"]
    region = fit.joint.region(["scale", "shape"])
    scale, shape = region.boundary().T
    density = stats.weibull_min.logpdf(y[:, None], shape, scale=scale).sum(0) - np.log(
        shape * scale
    )
    assert fit.joint.prior.rule == "right_haar"
    assert np.ptp(density) < 0.005
    assert region.contains(**fit.joint.mode())
    assert not region.contains(80, -1)


def test_the_mode_is_in_the_declared_parameters():
    y = np.array([1.0, 4, 2, 8])
    mode = ob.fit("normal", y).joint.mode()
    assert_allclose([mode["mu"], mode["sigma"]], [y.mean(), y.std() * np.sqrt(4 / 5)], rtol=1e-6)


def test_an_improper_posterior_has_no_draws():
    with pytest.raises(ob.ImproperPosteriorError):
        ob.fit("normal", [2.0, 2.0, 2.0]).joint.draws()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda joint: joint.draws(0), "whole number"),
        (lambda joint: joint.draws(10**12), "whole number"),
        (lambda joint: joint.region(["shape", "2 * shape"]), "fixed by the others"),
        (lambda joint: joint.region([]), "from 1 to 2"),
        (lambda joint: joint.region(level=95), "between 0 and 1"),
        (lambda joint: joint.region().contains(shape=1), "one value for each"),
        (lambda joint: joint.region("shape").boundary(), "no outline"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ob.ModelError, match=message):
        call(bearings().joint)
