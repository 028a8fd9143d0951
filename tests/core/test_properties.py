"""What must hold for every family and sample size. Set SEED to try other data."""

import jax.numpy as jnp
import numpy as np
import pytest
from core import exact
from core.twins import SEED, TWINS, draw, family
from numpy.testing import assert_allclose

import objbayes as ob

LEVELS = np.array([0.005, 0.025, 0.3, 0.5, 0.8, 0.975, 0.995])
EVERY_SIZE = (2, 3, 10, 1000, 100_000)
KNOWN = [
    *(
        (name, q, EVERY_SIZE)
        for name in ("normal", "lognormal")
        for q in ("mu", "sigma", "quantile(0.9)")
    ),
    *(("weibull", q, EVERY_SIZE) for q in ("shape", "scale", "quantile(0.9)")),
    *(("gumbel", q, EVERY_SIZE) for q in ("mu", "sigma")),
    *(("gamma", q, EVERY_SIZE) for q in ("shape", "mean")),
    *((name, "rate", (1, *EVERY_SIZE)) for name in ("exponential", "poisson")),
    *((name, "p", (1, *EVERY_SIZE)) for name in ("bernoulli", "binomial", "geometric")),
    ("laplace", "mu", EVERY_SIZE),
    ("von_mises", "kappa", EVERY_SIZE),
    ("inverse_gaussian", "mean", EVERY_SIZE),
    ("cauchy", "mu", (5, 10, 1000)),
    ("logistic", "mu", (3, 10, 1000)),
    ("loglogistic", "scale", (3, 10, 1000)),
]

# How each parameter follows the units of the data: the power of the factor that multiplies it.
POWERS = {
    **{
        name: {"mu": 1, "sigma": 1}
        for name in ("normal", "cauchy", "logistic", "laplace", "gumbel")
    },
    "lognormal": {"median": 1, "sigma": 0},
    "student_t": {"mu": 1, "df": 0},
    "exponential": {"rate": -1},
    "gamma": {"shape": 0, "rate": -1, "mean": 1},
    "weibull": {"shape": 0, "scale": 1, "quantile(0.1)": 1},
    "loglogistic": {"shape": 0, "scale": 1},
    "inverse_gaussian": {"mean": 1, "shape": 1},
    "gev": {"mu": 1, "xi": 0},
    "gpd": {"sigma": 1, "xi": 0},
}
LOCATIONS = [name for name, powers in POWERS.items() if "mu" in powers]


def sizes(name):
    return (
        (12, 300)
        if len(TWINS[name][0]) == 3
        else (2, 15, 100_000 if name not in ("laplace", "gpd") else 3000)
    )


def finite_quantiles(marginal):
    x = marginal.ppf(LEVELS)
    keep = (np.abs(x) > 1e-280) & (np.abs(x) < 1e280)
    return x[keep], LEVELS[keep]


def assert_same(first, second, transform, slack=0.0):
    x, levels = finite_quantiles(first)
    assert_allclose(
        second.cdf(transform(x)), levels, rtol=0, atol=first.error + second.error + slack
    )


@pytest.mark.parametrize("name, quantity, n", [(a, b, n) for a, b, ns in KNOWN for n in ns])
def test_true_error_is_within_the_stated_one(name, quantity, n):
    y = draw(name, n)
    marginal = ob.fit(family(name), y, prior="reference")[quantity]
    x, levels = finite_quantiles(marginal)
    with np.errstate(all="ignore"):
        truth = getattr(exact, name)(y, quantity, x)
    assert marginal.error < 3e-5
    assert_allclose(truth, levels, rtol=0, atol=marginal.error)


@pytest.mark.parametrize("name, n", [(name, n) for name in POWERS for n in sizes(name)])
def test_answers_follow_the_units(name, n):
    y = draw(name, n)
    powers = list(POWERS[name].items())[: 1 if n > 1000 else None]
    fit = ob.fit(name, y)
    for factor in (1e-9, 1e9):
        scaled = ob.fit(name, y * factor)
        for quantity, power in powers:
            assert_same(fit[quantity], scaled[quantity], lambda x, k=factor**power: k * x)


@pytest.mark.parametrize("name, n", [(name, n) for name in LOCATIONS for n in sizes(name)])
def test_answers_follow_the_origin(name, n):
    y = (draw(name, n) + 1e8) - 1e8  # rounded first, so that both fits see the same data
    fit, shifted = ob.fit(name, y), ob.fit(name, y + 1e8)
    resolution = np.spacing(1e8) * fit["mu"].pdf(fit["mu"].median())
    assert_same(fit["mu"], shifted["mu"], lambda x: x + 1e8, resolution)
    if n < 1000:
        assert_same(fit["sigma"], shifted["sigma"], lambda x: x)


@pytest.mark.parametrize("name", TWINS)
def test_row_order_and_earlier_calls_change_nothing(name):
    y, model = draw(name, 20), family(name)
    first = next(iter(model.parameters))
    before = ob.fit(model, y)[first].interval()
    ob.fit(model, draw(name, 31))[first].interval()
    shuffled = np.random.default_rng(SEED).permutation(y)
    assert ob.fit(model, shuffled)[first].interval() == before


# For each domain: another parameter's domain, and the increasing map from it.
CHANGES = {
    ob.real: (ob.positive, jnp.log, np.log),
    ob.positive: (ob.unit, lambda x: (x / (1 - x)) ** 2, lambda x: (x / (1 - x)) ** 2),
    ob.unit: (ob.positive, lambda x: x / (1 + x), lambda x: x / (1 + x)),
}
FACTORISING = [name for name in TWINS if name not in ("beta", "negative_binomial")]


@pytest.mark.parametrize("name", FACTORISING)
def test_transforming_the_parameters_changes_nothing(name):
    original = family(name)
    changes = {
        k: CHANGES.get(d, (d, lambda x: x, lambda x: x)) for k, d in original.parameters.items()
    }

    def through(function):
        return lambda *y, **new: function(
            *y, **{k: changes[k][1](v) for k, v in new.items() if k in changes}, **original.fixed
        )

    support = through(original.support) if name in ("gev", "gpd") else original.law.form.domains[0]
    model = ob.Model(
        through(original.logpdf), {k: change[0] for k, change in changes.items()}, support
    )
    y = draw(name, 40)
    old, new = (ob.fit(m, y, prior="reference") for m in (original, model))
    for key in ["xi"] if name == "gev" else changes:  # the GEV's other reference posteriors diverge
        assert_same(new[key], old[key], changes[key][2])
