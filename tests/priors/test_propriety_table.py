"""Improper posteriors are refused with their direction, and proper ones are not, however small."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from priors import catalogue_models as m
from priors.catalogue import ENTRIES

import objbayes as ob

SPREAD = [0.3, 1.9, 1.1, 3.4, 0.7, 2.6, 5.2, 1.4]
GROUPS = [[0.3, 1.9, 1.1], [3.4, 2.7, 4.6], [-1.2, 0.4, 0.1], [5.0, 3.1, 3.9]]
PAIRS = [[0.3, 1.1], [1.9, 0.8], [1.2, 2.9]]


@m.model("half mixture", {"theta": m.R})
def mixture(y, theta):
    return jnp.logaddexp(m.normal_term(y, 0.0, 1.0), m.normal_term(y, theta, 1.0)) - jnp.log(2.0)


@m.model("symmetric beta-binomial", {"a": m.P}, ob.integers(0, 6))
def two_cells(y, a):
    ways = gammaln(7.0) - gammaln(y + 1) - gammaln(7 - y)
    rising = gammaln(y + a) + gammaln(6 - y + a) - 2 * gammaln(a)
    return ways + rising + gammaln(2 * a) - gammaln(6 + 2 * a)


def power_of_tau2(power):
    return lambda sigma2, tau2: -jnp.log(sigma2) + power * jnp.log(tau2)


def entry(number):
    return next(each for each in ENTRIES if each.number == number).derive()


IMPROPER = {
    "normal, n = 1": (m.normal, [1.0], "reference", "sigma", "sigma -> "),
    "normal, all equal": (m.normal, [1.0] * 4, "reference", "sigma", "sigma -> 0"),
    "1 / tau2": (m.random_effects, GROUPS, power_of_tau2(-1), "mu", "tau2 -> 0"),
    "1 / tau, m = 2": (
        m.random_effects,
        GROUPS[:2],
        power_of_tau2(-0.5),
        "tau2",
        "tau2 -> infinity",
    ),
    "mixture": (mixture, SPREAD, "jeffreys", "theta", "theta -> -?infinity"),
    "t, Jeffreys": (m.student, SPREAD, "jeffreys", "mu", "sigma -> 0 with mu at"),
    "t, tie, 27": (m.student, [*SPREAD, 1.1], "reference", "nu", "sigma -> 0 with mu at .* 1.1"),
    "t, tie, 28": (m.student, [*SPREAD, 1.1], "reference", "mu", "sigma -> 0 with mu at .* 1.1"),
    "t, tie, 29": (m.student, [*SPREAD, 1.1], 29, "mu", "sigma -> 0 with mu at .* 1.1"),
    "entry 38": (m.positive_means, [[3.0, 4.0]], 38, "mu1 * mu2", "-> 0"),
    "Dirichlet, 1 / a": (two_cells, [1, 5, 0, 6], lambda a: -jnp.log(a), "a", "a -> infinity"),
    "Dirichlet, flat": (two_cells, [1, 5, 0, 6], "constant", "a", "a -> infinity"),
}


@pytest.mark.parametrize("case", IMPROPER)
def test_an_improper_posterior_is_refused_with_its_direction(case):
    model, y, prior, of, direction = IMPROPER[case]
    fit = ob.fit(model, y, prior=entry(prior) if isinstance(prior, int) else prior)
    with pytest.raises(ob.ImproperPosteriorError, match=direction):
        fit[of]


def test_all_censored_is_improper_unless_the_prior_knows_the_censoring():
    time, event = [2.0] * 3, [0] * 3
    with pytest.raises(ob.ImproperPosteriorError, match="theta -> 0"):
        ob.fit(m.exponential, time, event=event, prior=lambda theta: -jnp.log(theta))["theta"]
    low, high = ob.fit(m.exponential, time, event=event, prior=entry(5))["theta"].interval()
    assert 0 < low < high < 1


# The least data for which each entry's posterior is proper.
LEAST = {
    1: [0],
    2: [0],
    3: [0],
    4: [1.3],
    **dict.fromkeys([6, 7, 8, 9, 11, 12, 13, 14, 15, 18, 19, 20, 21, 22, 23, 24, 25], SPREAD[:2]),
    10: SPREAD[:3],
    16: [SPREAD[:6]],
    17: PAIRS[:2],
    26: SPREAD[:1],
    27: SPREAD,  # 27 to 29 are proper from n = 3 or 2, but too slow to test there
    28: SPREAD,
    29: SPREAD,
    31: [0.2, 0.55],
    **dict.fromkeys([33, 34, 35], (2,)),
    **dict.fromkeys([36, 37], PAIRS[:1]),
    **dict.fromkeys([39, 40, 47], ((0, 0),)),
    41: PAIRS,
    42: [*PAIRS, [2.4, 1.7], [-0.5, 0.2]],  # proper from n = 3, which is too heavy-tailed to sample
    **dict.fromkeys([43, 44], GROUPS[:2]),
    45: GROUPS[:3],
    48: [1.3],
    49: [2.5],
    50: [0.3],
    51: [1.3],
    52: SPREAD[:2],
}
SLOW = (27, 29, 42)
PROPER = [each for each in ENTRIES if each.number in LEAST and "sets" not in each.options]


@pytest.mark.parametrize(
    "entry",
    [pytest.param(e, marks=[pytest.mark.study] * (e.number in SLOW), id=str(e)) for e in PROPER],
)
def test_a_proper_posterior_is_not_refused(entry):
    of = entry.options.get("of") or entry.options.get("order", entry.model.space.names)[0]
    posterior = ob.fit(entry.model, np.array(LEAST[entry.number]), prior=entry.derive())[of]
    low, high = posterior.interval(0.5)
    assert low < high
    assert posterior.cdf(high) - posterior.cdf(low) == pytest.approx(0.5, abs=1e-3)
