"""Calibrated limits against exact confidence limits."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import objbayes as ob
from objbayes.api import rules
from objbayes.calibration.credible import posteriors
from objbayes.calibration.nuisance import fitted_at
from objbayes.models.design import Design
from objbayes.models.simulation import replicates

Y = np.array([0.4, 2.9, 1.1, 0.2, 5.3])


def assert_tail(rate, nominal=0.025, draws=5999):
    """The rate at which a limit misses is an order statistic of uniform variables."""
    beyond = round(nominal * (draws + 1))
    low, high = stats.beta(beyond, draws + 1 - beyond).interval(1 - 1e-6)
    assert low < rate < high


def test_calibration_turns_a_poor_prior_into_the_exact_limits():
    rate = ob.fit("exponential", Y, prior="constant")["rate"]
    confidence = stats.gamma(len(Y), scale=1 / Y.sum())
    low, high = rate.interval(calibrate=True, rng=1)
    assert confidence.cdf(rate.interval().low) > 0.06
    assert_tail(confidence.cdf(low))
    assert_tail(confidence.sf(high))
    assert (low, high) == rate.interval(calibrate=True, rng=1)
    start, limit = rate.interval(0.9, "upper", calibrate=True)
    assert start == 0
    assert_tail(confidence.sf(limit), 0.1, 1999)


def test_calibration_with_a_nuisance_parameter_follows_the_units():
    found = [
        ob.fit("normal", k * Y, prior="jeffreys")["sigma"].interval(calibrate=True)
        for k in (1, 1e4)
    ]
    assert np.multiply(found[0], 1e4) == pytest.approx(found[1], rel=1e-3)
    pivot = len(Y) * Y.var() / np.square(found[0])
    assert_tail(stats.chi2(4).sf(pivot[0]))
    assert_tail(stats.chi2(4).cdf(pivot[1]))


def test_the_nuisance_parameter_is_fitted_at_the_limit():
    fit = ob.fit("normal", Y)
    x = np.array([[-3.0], [9.0]])
    u = fitted_at(fit.likelihood, fit["mu"].prior.density, fit.quantity("mu"), x)
    np.testing.assert_allclose(np.exp(u[:, 1, 0]), np.sqrt(((Y - x) ** 2).mean(1)), rtol=0.01)


def test_a_study_calibrates_the_prior_of_its_fit():
    fit = ob.fit("exponential", Y, prior="constant")
    study = fit.coverage("rate", methods=["constant", "calibrated"], replicates=4000)
    result = study["calibrated"]
    assert study["constant"].below > 0.045
    assert abs(result.below - 0.025) < 5 * result.below_se
    assert abs(result.above - 0.025) < 5 * result.above_se


def test_a_tail_too_small_to_simulate_is_refused():
    with pytest.raises(ob.ModelError, match="too small to calibrate"):
        ob.fit("exponential", Y)["rate"].interval(0.99999, calibrate=True)


def test_the_corrected_level_is_right_at_the_corrected_limit():
    """With one observation of N(mu, 1), a normal prior needs a different level at every mu."""
    fit = ob.fit(ob.family("normal", sigma=1), [3.0], prior=lambda mu: -(mu**2) / 4)
    low, high = fit["mu"].interval(calibrate=True)
    assert_tail(stats.norm(3).cdf(low))
    assert_tail(stats.norm(3).sf(high))


def test_simulations_that_would_take_hours_are_refused():
    with pytest.raises(ob.ModelError, match="observations in all"):
        ob.fit("exponential", np.arange(1, 50_000))["rate"].interval(calibrate=True)
    with pytest.raises(ob.ModelError, match="too small"):
        ob.coverage("exponential", at={"rate": 1}, n=5, methods="bootstrap", level=1 - 1e-7)


@pytest.mark.study
def test_shared_levels_agree_with_calibrating_every_replicate():
    """Each replicate that could miss gets its own simulation, of 79 data sets."""
    at, count, draws, rng = {"mu": 0, "sigma": 1.5}, 12_000, 79, np.random.default_rng(0)
    design = Design.sample(ob.family("lognormal"))
    quantity = design.quantity("mean")
    prior = rules.derive(design, "reference", quantity)
    solve = partial(posteriors, quantity=quantity, priors=[prior])
    misses = np.zeros(2)
    for _ in range(count // 500):
        data = replicates(design, design.space.point(at), 10, 500, rng)
        found = solve(data)
        cdf = found.cdf(np.exp(1.125))
        points = fitted_at(data, prior, quantity, found.quantile(np.array([[0.025], [0.975]])))
        for side, sign in enumerate((1, -1)):
            near = np.flatnonzero(sign * (cdf - 0.5) < -0.3)
            u = points[side][:, near]
            truths = np.tile(np.exp(u[0] + np.exp(2 * u[1]) / 2), draws)
            again = solve(replicates(design, u, 10, draws * len(near), rng)).cdf(truths)
            misses[side] += ((sign * (again.reshape(draws, -1) - cdf[near]) < 0).sum(0) < 2).sum()
    shared = ob.coverage(
        "lognormal", at=at, n=10, of="mean", methods="calibrated", replicates=count
    )
    result = shared["calibrated"]
    print(misses / count, result)
    assert misses / count == pytest.approx([result.below, result.above], abs=6 * result.below_se)
