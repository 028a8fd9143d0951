"""Deriving and inspecting priors. A first use starts from a bare log density, tracing included."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import numpyro_weibull_process

P = ob.positive


def _kumaraswamy(y, a, b):
    return jnp.log(a * b) + (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-(y**a))


def _efficiency(y, signal, background, efficiency):
    rates = jnp.array([efficiency * signal + background, 3 * background, 10 * efficiency])
    return (y * jnp.log(rates) - rates - gammaln(y + 1)).sum()


KUMARASWAMY = ob.Model(_kumaraswamy, {"a": P, "b": P}, ob.unit)
EFFICIENCY = ob.Model(
    _efficiency, {"signal": P, "background": P, "efficiency": P}, ob.vector(ob.counts, 3)
)
THETA_SQUARED = ob.Model(
    lambda y, theta: -jnp.log(theta**2 - theta),
    {"theta": ob.between(1, np.inf)},
    lambda theta: (theta, theta**2),
)
# label, model, rule and quantity
DERIVATIONS = [
    ("Weibull 10% point (factorises)", ob.family("weibull"), "reference", "quantile(0.1)"),
    ("Student t df (factorises)", ob.family("student_t"), "reference", "df"),
    ("beta mean (limit)", ob.family("beta"), "reference", "a / (a + b)"),
    ("Poisson signal (limit in three parameters)", EFFICIENCY, "reference", "signal"),
    ("uniform on (theta, theta^2)", THETA_SQUARED, "reference", None),
    ("gamma", ob.family("gamma"), "jeffreys", None),
    ("negative binomial", ob.family("negative_binomial"), "independence_jeffreys", None),
    ("Weibull", ob.family("weibull"), "right_haar", None),
]


def bare(model):
    """Return a copy of the model that has no closed forms and remembers nothing."""
    return replace(model, logcdf=None, logsf=None, quantile=None, mean=None, sd=None)


def derive(model, rule, of):
    return ob.prior(bare(model), rule, of=of).logpdf(**dict.fromkeys(model.parameters, 1.5))


def first_uses():
    """Yield jobs whose alternative is to run a sampler under a prior derived by hand."""
    for label, model, rule, of in DERIVATIONS:
        yield f"{rule} prior, {label}", lambda _, job=(model, rule, of): derive(*job)
    rng = np.random.default_rng(0)
    y, mixed = rng.beta(2, 3, 25), rng.normal(size=50) + 3 * (rng.random(50) > 0.4)
    gamma, two_normals = ob.family("gamma"), ob.family("two_normals")
    yield "formula, gamma mean", lambda _: ob.prior(bare(gamma), of="shape / rate").formula
    yield "first fit, Kumaraswamy mean", lambda _: ob.fit(bare(KUMARASWAMY), y)["mean"]
    yield "first fit, mixture of two normals", lambda _: ob.fit(bare(two_normals), mixed)["mu"]


def inspections():
    """Yield jobs on models whose priors are derived already."""

    def fit(i):
        return ob.fit("weibull", np.random.default_rng(i).weibull(2, 23))

    yield (
        "auto prior, gamma cdf(x) at a new x",
        lambda i: ob.prior("gamma", "auto", of=f"cdf({i + 2})"),
    )
    yield "propriety, Weibull", lambda i: ob.propriety(fit(i))
    yield "sensitivity, Weibull shape, five boxes", lambda i: ob.sensitivity(fit(i), "shape")
    yield (
        "expected information, Bernoulli, n = 2,000",
        lambda _: ob.expected_information("bernoulli", n=2000),
    )
    yield (
        "expected information, normal, n = 20",
        lambda _: ob.expected_information("normal", lambda mu, sigma: -(mu**2) - sigma, n=20),
    )
    yield (
        "most informative prior, Bernoulli, n = 500",
        lambda _: ob.most_informative_prior("bernoulli", n=500),
    )


def run():
    for label, job in first_uses():
        yield Row(label, warm(job, repeats=1), "NumPyro process", numpyro_weibull_process())
    plain = warm(lambda i: ob.fit("weibull", np.random.default_rng(i).weibull(2, 23))["shape"])
    for label, job in inspections():
        yield Row(label, warm(job, repeats=3), "one Weibull posterior", plain)
