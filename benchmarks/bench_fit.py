"""One sample: warm intervals on new data, a first use, large samples and whole processes."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

import objbayes as ob
from benchmarks import peers
from benchmarks.harness import Row, process, warm

RNG = np.random.default_rng(0)


def own_weibull():
    def logpdf(y, shape, scale):
        return jnp.log(shape / scale) + (shape - 1) * jnp.log(y / scale) - (y / scale) ** shape

    return ob.Model(logpdf, {"shape": ob.positive, "scale": ob.positive}, ob.positive)


def interval_time(model, samples, quantity):
    return warm(lambda i: ob.fit(model, samples[i])[quantity].interval(), len(samples) - 1)


def headline():
    samples, job = 80 * RNG.weibull(2, (202, 23)), "Weibull 10% point, n = 23"
    sample, nutpie = peers.numpyro_sampler(peers.numpyro_weibull_model), peers.nutpie_weibull()
    ours = interval_time("weibull", samples, "quantile(0.1)")
    yield Row(job, ours, "nutpie", nutpie)
    yield Row(job, ours, "NumPyro, jitted", warm(lambda seed: sample(seed, samples[seed]), 7))
    yield Row(
        f"{job}, user-written",
        interval_time(own_weibull(), samples, "quantile(0.1)"),
        "nutpie",
        nutpie,
    )
    first = warm(lambda i: ob.fit(own_weibull(), samples[i])["quantile(0.1)"].interval(), 5)
    yield Row(f"{job}, first use of a new model", first, "nutpie", nutpie)
    mle = warm(lambda i: ob.fit("weibull", samples[i]).mle, 50)
    theirs = warm(lambda i: stats.weibull_min.fit(samples[i], floc=0))
    yield Row("Weibull m.l.e., n = 23", mle, "scipy.stats", theirs)


def other_families():
    import pymc as pm

    def gamma(y):
        shape, rate = (pm.math.exp(pm.Flat(name)) for name in ("log_shape", "log_rate"))
        pm.Gamma("y", shape, rate, observed=y)

    def student_t(y):
        df, sigma = pm.Gamma("df", 2, 0.1), pm.math.exp(pm.Flat("log_sigma"))
        pm.StudentT("y", df, mu=pm.Flat("mu"), sigma=sigma, observed=y)

    def gev(y):
        log_sigma, xi = pm.Flat("log_sigma"), pm.Normal("xi", 0, 0.5, initval=0.05)
        s = pm.math.log(1 + xi * (y - pm.Flat("mu")) / pm.math.exp(log_sigma)) / xi
        pm.Potential("y", (-(1 + xi) * s - pm.math.exp(-s) - log_sigma).sum())

    for name, source, n, peer, quantities in (
        ("gamma", stats.gamma(3), 15, gamma, ("mean", "cdf(2)")),
        ("student_t", stats.t(5), 30, student_t, ("mu", "quantile(0.95)")),
        ("gev", stats.genextreme(-0.1), 50, gev, ("return_level(100)",)),
    ):
        samples = source.rvs((16, n), random_state=RNG)
        with pm.Model() as model:
            peer(samples[0])
        theirs = peers.nutpie_time(model, 5)
        for quantity in quantities:
            ours = interval_time(name, samples, quantity)
            yield Row(f"`{name}`, `{quantity}`, n = {n}", ours, "nutpie", theirs)


def large():
    for name, source, quantity, n in (
        ("weibull", stats.weibull_min(2), "quantile(0.1)", 1_000_000),
        ("gev", stats.genextreme(-0.1), "return_level(100)", 100_000),
        ("laplace", stats.laplace(), "mu", 10_000),
    ):
        samples = source.rvs((4, n), random_state=RNG)
        bare = warm(lambda _, d=source, y=samples[0]: d.logpdf(y).sum(), 5)
        ours = interval_time(name, samples, quantity)
        yield Row(f"`{name}`, `{quantity}`, n = {n:,}", ours, "100 SciPy likelihoods", 100 * bare)


def command():
    options = ["--model", "weibull", "--of", "shape", "--of", "quantile(0.1)"]
    ours = process("-m", "objbayes", "fit", "example:ball_bearings", *options, repeats=7)
    job = "`objbayes fit`, whole process"
    yield Row(job, ours, "NumPyro, whole process", peers.numpyro_weibull_process())
    yield Row(job, ours, "`import jax`", process("-c", "import jax", repeats=7))


def run():
    for part in (headline, other_families, large, command):
        yield from part()
