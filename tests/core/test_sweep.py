"""A quick part of the sweep, and the kinds of case that are hardest for it."""

import numpy as np
import pytest
from core.brute import brute_cdf
from core.cases import NAMES, SOURCES, Case
from core.sweep import EXPECTED, LEVELS, outcome
from core.twins import SEED, TWINS

import objbayes as ob

COSTLY = {"student_t", "gev", "beta", "negative_binomial", "box_cox", "two_normals"}


@pytest.mark.parametrize("name", NAMES)
def test_no_fault(name):
    count = 2 if name in COSTLY else 8
    seeds = ((10 * SEED + i) * len(NAMES) + NAMES.index(name) for i in range(1, 1 + count))
    assert [found for found in map(outcome, seeds) if found[0] not in EXPECTED] == []


@pytest.mark.parametrize(
    ("name", "quantity", "censored"),
    [
        ("gamma", "cdf(2)", False),
        ("gamma", "quantile(0.9)", True),
        ("inverse_gaussian", "cdf(2)", False),
        ("beta", "cdf(0.3)", False),
        ("negative_binomial", "cdf(3)", False),
        ("gev", "quantile(0.9)", False),
        ("student_t", "mu", False),
    ],
)
def test_derived_quantities_match_a_dense_grid(name, quantity, censored):
    truth = TWINS[name][0]
    y = SOURCES[name](**truth).ppf((np.arange(25) + 0.5) / 25)
    limit = y[15] if censored else np.inf
    this = Case(name, np.minimum(y, limit), y <= limit if censored else None, quantity, (), truth)
    marginal = this.fit()[quantity]
    with np.errstate(all="ignore"):
        found, doubt = brute_cdf(this, marginal.prior, marginal.ppf(LEVELS))
    assert marginal.method == "quadrature"
    assert doubt < 1e-4
    assert np.abs(found - LEVELS).max() <= marginal.error + 2 * doubt


@pytest.mark.parametrize("unit", [1e-12, 2e-5, 3e4, 1e12])
@pytest.mark.parametrize("name", ["gamma", "inverse_gaussian", "gpd"])
def test_a_tail_area_of_a_scale_family_ignores_the_units(name, unit):
    y = SOURCES["gamma"](shape=2, rate=1).ppf((np.arange(9) + 0.5) / 9)
    plain, scaled = (ob.fit(name, y * c)[f"cdf({3.1 * c})"] for c in (1, unit))
    assert scaled.method == plain.method
    assert np.abs(scaled.cdf(plain.ppf(LEVELS)) - LEVELS).max() <= plain.error + scaled.error


def test_one_failure_cannot_bound_the_spread():
    fit = ob.fit("lognormal", [0.3, 0.5, 0.7], event=[0, 1, 0], prior="right_haar")
    with pytest.raises(ob.ImproperPosteriorError, match="sigma -> infinity"):
        fit["mu"]
