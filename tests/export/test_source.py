"""Exported source, run in NumPyro. The samplers themselves are run in test_samplers.py."""

import ast

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.util import log_density

import objbayes as ob
from objbayes.numerics import grids
from objbayes.numerics.symbolic import variable
from objbayes.output.export import programs
from objbayes.output.export.expressions import print_code


def run(prior):
    module = {}
    exec(prior.export("numpyro"), module)
    return module


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    ("family", "of", "closed"),
    [("normal", "mu / sigma", True), ("gamma", "shape", True), ("weibull", "mean", False)],
)
def test_source_gives_the_log_density_far_into_the_tails(family, of, closed):
    prior = ob.prior(family, "reference", of=of)
    assert (prior.formula is not None) == closed
    assert "import objbayes" not in prior.export("numpyro")
    u = np.random.default_rng(0).uniform(-1, 1, (2, 200)) * (8 if closed else 60)
    values = prior.design.space.constrain(u)
    np.testing.assert_allclose(run(prior)["log_prior"](**values), prior.logpdf(**values), atol=1e-5)


def test_a_spline_keeps_its_straight_tails():
    x = grids.nodes(1)
    spline, u = grids.interpolant(np.logaddexp(0.5 * x, -x), x), variable("u")
    code = print_code(spline(u), {u: "u"}, "numpyro")
    module = {}
    exec(programs.python("numpyro", code, programs.parameters_of({"u": ob.real}), []), module)
    at = np.linspace(-300, 300, 1201)
    np.testing.assert_allclose(module["log_prior"](at), np.logaddexp(0.5 * at, -at), atol=1e-4)


def test_a_table_is_differentiable():
    prior = ob.prior("weibull", "reference", of="mean")
    slope = jax.jit(jax.grad(run(prior)["log_prior"]))
    for shape in (0.01, 0.7, 3.0, 500.0):
        low, high = prior.logpdf(shape=shape * np.array([1 - 1e-4, 1 + 1e-4]), scale=2.0)
        assert slope(shape, 2.0) == pytest.approx((high - low) / (2e-4 * shape), rel=1e-4)


def test_a_prior_without_source_is_refused_and_still_runs_in_numpyro():
    prior = ob.prior("negative_binomial", "jeffreys")
    with pytest.raises(ob.ModelError, match=r"2 variables at once.*prior\.numpyro\(\)"):
        prior.export("stan")

    def log(mean):
        return log_density(prior.numpyro, (), {}, {"mean": mean, "size": 1.5})[0]

    value, slope = jax.jit(jax.vmap(jax.value_and_grad(log)))(jnp.array([2.0, 3.0]))
    low, middle, high = prior.logpdf(mean=np.add.outer([-1e-3, 0, 1e-3], [2, 3]), size=1.5)
    np.testing.assert_allclose(value, middle, atol=1e-12)
    np.testing.assert_allclose(slope, (high - low) / 2e-3, rtol=1e-4)


def test_names_stay_text():
    attack = "x\nraise SystemExit # */ \"'\r\u2028"
    model = ob.Model(
        lambda y, **p: jnp.log(p["lambda"]) - p["lambda"] * y,
        {"lambda": ob.positive},
        ob.positive,
        name=attack,
    )
    prior = ob.prior(model, "jeffreys")
    for target in ("pymc", "numpyro"):
        assert not any(isinstance(n, ast.Raise) for n in ast.walk(ast.parse(prior.export(target))))
    assert all(s.startswith("//") for s in prior.export("stan").splitlines() if "raise" in s)
    assert log_density(run(prior)["prior"], (), {}, {"lambda": 2.0})[0] == pytest.approx(-np.log(2))


def test_an_unknown_target_is_refused():
    with pytest.raises(ob.ModelError, match="Did you mean 'pymc'"):
        ob.prior("poisson").export("pymc3")
