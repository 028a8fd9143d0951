"""Closed forms, and `objbayes prior`."""

import json
import subprocess
import sys

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import sympy
from click.testing import CliRunner
from jax.scipy.special import gammaln
from priors.catalogue import ENTRIES

import objbayes as ob
from objbayes.cli.main import main

P = ob.positive
a, b = sympy.symbols("a b")


def discrepancy(prior, known):
    """Return the range of log(formula / known) at random points."""
    space, gaps = prior.design.space, []
    symbols = [sympy.Symbol(name) for name in space.scalars]
    formula = sympy.lambdify(symbols, prior.formula, "mpmath", dummify=True)
    for u in np.random.default_rng().uniform(-2, 2, (5, len(space))):
        at = space.constrain(u)
        value = formula(*np.concatenate([np.ravel(x) for x in at.values()]).tolist())
        gaps.append(float(mpmath.log(value)) - np.log(known(**at)))
    return np.ptp(gaps)


@pytest.mark.study
def test_the_catalogue_prints_its_closed_forms():
    printed, missed = set(), set()
    for entry in (entry for entry in ENTRIES if entry.known is not None):
        prior = entry.derive()
        if prior.formula is None:
            missed.add(entry.number)
        else:
            assert discrepancy(prior, entry.known) < 1e-8, entry
            printed.add(entry.number)
    print(len(printed - missed), "printed; numerical:", sorted(missed))
    assert len(printed - missed) >= 35


@pytest.mark.parametrize(
    ("logpdf", "names", "rule", "expected"),
    [
        (  # Lindley
            lambda y, a: 2 * jnp.log(a) - jnp.log1p(a) + jnp.log1p(y) - a * y,
            "a",
            "reference",
            sympy.sqrt(a**2 + 4 * a + 2) / (a * (a + 1)),
        ),
        (  # chi-squared
            lambda y, a: (a / 2 - 1) * jnp.log(y) - y / 2 - a / 2 * jnp.log(2) - gammaln(a / 2),
            "a",
            "reference",
            sympy.sqrt(sympy.polygamma(1, a / 2)),
        ),
        (  # Lomax
            lambda y, a, b: jnp.log(a / b) - (a + 1) * jnp.log1p(y / b),
            "ab",
            "jeffreys",
            1 / (b * sympy.sqrt(a) * (a + 1) * sympy.sqrt(a + 2)),
        ),
        (  # inverse gamma
            lambda y, a, b: a * jnp.log(b) - gammaln(a) - (a + 1) * jnp.log(y) - b / y,
            "ab",
            "jeffreys",
            sympy.sqrt(a * sympy.polygamma(1, a) - 1) / b,
        ),
    ],
)
def test_models_outside_the_catalogue(logpdf, names, rule, expected):
    assert ob.prior(ob.Model(logpdf, dict.fromkeys(names, P), P), rule).formula == expected


def test_constants_are_found_exactly():
    prior = ob.prior("exponential", design=ob.TypeI(37.5))
    rate = sympy.Symbol("rate")
    assert prior.formula == sympy.sqrt(1 - sympy.exp(-75 * rate / 2)) / rate


def test_text_and_latex():
    prior = ob.prior("normal", of="mu / sigma")
    assert "1/(sigma*sqrt(mu**2 + 2*sigma**2))" in str(prior)
    assert prior.latex == r"\frac{1}{\sigma\,\sqrt{\mu^{2} + 2\,\sigma^{2}}}"
    assert sympy.exp(prior.log_formula).equals(prior.formula)
    assert r"\psi_1" in ob.prior("gamma").latex


def test_a_name_cannot_become_latex():
    name = r"x}\input{y"
    prior = ob.prior(ob.Model(lambda y, t: jnp.log(t) - t * y, {name: P}, P))
    assert prior.latex == r"\frac{1}{\mathrm{x\ input\ y}}"


@pytest.mark.parametrize(
    "function",
    [
        lambda rate: jnp.sin(rate),
        lambda rate: -jnp.log(rate) + 1e-4 * jnp.exp(-(jnp.log(rate) ** 2)),
        lambda rate: jnp.where(rate < 1e3, -jnp.log(rate), -jnp.inf),
        lambda rate: -jnp.log(rate) - 1e-3 * jnp.maximum(jnp.log(rate) - 4, 0) ** 3,
    ],
)
def test_a_near_miss_is_not_shown(function):
    prior = ob.prior("exponential", function)
    assert prior.formula is prior.latex is None
    assert "numerical" in str(prior)


def test_a_fit_prints_without_sympy():
    code = (
        "import sys, objbayes as ob; str(ob.fit('gamma', [1, 2, 4])); exit('sympy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def run(*arguments):
    return CliRunner().invoke(main, ["prior", *arguments])


def test_the_command():
    assert "1/(scale*shape)" in run("weibull").output
    assert "sigma**(-2)" in run("--model", "normal", "--order", "mu+sigma").output
    points = ["--at", "mu=0,sigma=1", "--at", "mu=3,sigma=2"]
    result = json.loads(run("normal", "--rule", "left_haar", "--json", *points).output)
    assert (result["rule"], result["formula"]) == ("left_haar", "sigma**(-2)")
    assert np.diff([v["logpdf"] for v in result["values"]]) == pytest.approx(-np.log(4))
    assert "target +=" in run("gamma", "--export", "stan").output


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["weibul"],
        ["uniform", "--rule", "jeffreys"],
        ["normal", "--at", "mu=1"],
        ["normal", "--of", "nu"],
    ],
)
def test_a_mistake_gets_one_message(arguments):
    result = run(*arguments)
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code and result.output.count("Error:") == 1


def test_a_formula_that_cancels_far_out_is_still_recognised():
    assert "polygamma(1, a + b)" in str(ob.prior("beta", "jeffreys").formula)
