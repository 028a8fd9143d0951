"""Hierarchical models and sparse multinomials."""

import time

import numpy as np
from scipy import stats

import objbayes as ob
from benchmarks.harness import Row, process, warm
from benchmarks.peers import nutpie_time

Y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SE = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def eight_schools():
    import pymc as pm

    with pm.Model() as model:
        mu, tau = pm.Flat("mu"), pm.HalfFlat("tau")
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, SE, observed=Y)

    def ours(seed):
        meta = fit(seed)
        return meta["mu"].interval(), meta["tau"].interval(), meta.units()

    def fit(seed):
        return ob.hierarchical(Y + seed, SE)

    peer = nutpie_time(model)
    yield Row("eight schools: mu, tau and every theta", warm(ours, 50), "nutpie", peer)
    seconds = warm(lambda seed: fit(seed).predict().interval())
    yield Row("eight schools: a new unit", seconds, "nutpie", peer)
    seconds = warm(lambda seed: fit(seed)["mu / tau"].interval(), 3)
    yield Row("eight schools: mu / tau, from 65,536 draws", seconds, "nutpie", peer)
    seconds = warm(lambda seed: fit(seed)["mu"].interval(calibrate=True), 1)
    yield Row("eight schools: calibrated mu", seconds, "20 nutpie fits", 20 * peer)
    seconds = warm(lambda seed: fit(seed).coverage(methods="auto", progress=False), 1)
    yield Row("eight schools: coverage, 10,000 replicates", seconds, "20 nutpie fits", 20 * peer)


def regression(m, p):
    """Return estimates, standard errors and covariates, and the time of one REML likelihood."""
    rng = np.random.default_rng(0)
    se, x = rng.uniform(0.5, 2, m), rng.normal(size=(m, p))
    y, design = x.sum(1) + np.hypot(se, 0.7) * rng.normal(size=m), np.c_[np.ones(m), x]

    def likelihood(_):
        w = 1 / (se**2 + 0.5)
        information, pull = (design.T * w) @ design, (w * y) @ design
        squares = w @ y**2 - pull @ np.linalg.solve(information, pull)
        return np.log(w).sum() - np.linalg.slogdet(information)[1] - squares

    return y, se, x, warm(likelihood)


def covariates():
    y, se, x, one = regression(20, 3)
    seconds = warm(lambda i: ob.hierarchical(y + i, se, covariates=x).summary())
    yield Row("20 units, 3 covariates: summary", seconds, "1,000 likelihoods", 1000 * one)
    seconds = once(lambda: ob.hierarchical(y, se, covariates=x)["x0"].interval(calibrate=True))
    yield Row("the same: a calibrated slope", seconds, "10,000 x 50 likelihoods", 5e5 * one)
    y, se, x, one = regression(10_000, 3)
    seconds = warm(lambda i: ob.hierarchical(y + i, se, covariates=x).summary(), 3)
    yield Row("10,000 units, 3 covariates: summary", seconds, "100 likelihoods", 100 * one)
    seconds = once(lambda: ob.hierarchical(y, se, covariates=x).units())
    yield Row("the same: every theta", seconds, "1,000 likelihoods", 1000 * one)


def raw_data():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 1000, 100_000)
    y = rng.normal(size=1000)[groups] + rng.normal(size=len(groups))
    seconds = warm(lambda i: ob.hierarchical(y + i, groups=groups).summary(), 3)
    peer = warm(lambda _: stats.binned_statistic(groups, y, "std", 1000), 3)
    return Row("100,000 rows in 1,000 groups: summary", seconds, "SciPy's sd by group", peer)


def multinomials():
    counts = np.random.default_rng(0).zipf(2.0, 100_000)
    for job, held, cells in [("3 observations", [2, 1], 1000), ("100,000 words", counts, 10**9)]:

        def ours(_, held=held, cells=cells):
            return ob.multinomial(held, cells=cells)["p[0]"].interval()

        distinct = np.unique(held)
        one = warm(lambda _, x=distinct: stats.betabinom.logpmf(x, x.sum(), 0.01, 10))
        name = f"multinomial, {job} in {cells:,} cells"
        yield Row(name, warm(ours, 5), "100 likelihoods in SciPy", 100 * one)


def overall_priors():
    import jax.numpy as jnp
    from jax.scipy.special import betaln

    def power(a, sigma):
        return -a * jnp.log(sigma)

    def symmetric_beta(a, p):
        return (a - 1) * jnp.log(p * (1 - p)) - betaln(a, a)

    one = warm(lambda i: ob.fit("normal", Y + i)["mu"].interval())
    seconds = once(lambda: ob.reference_distance_prior("normal", power, (0, 3), n=6))
    yield Row("reference distance prior, normal, n = 6", seconds, "800 fits", 800 * one)
    seconds = once(lambda: ob.hierarchical_reference_prior("bernoulli", symmetric_beta, n=5))
    yield Row("hierarchical reference prior, Bernoulli, n = 5", seconds, "180 fits", 180 * one)


def commands():
    peer = "`import scipy.special`", process("-c", "import scipy.special")
    seconds = process("-m", "objbayes", "meta", "example:eight_schools")
    yield Row("`objbayes meta`, whole process", seconds, *peer)
    seconds = process("-m", "objbayes", "multinomial", "example:efron_morris", "--y", "hits")
    yield Row("`objbayes multinomial`, whole process", seconds, *peer)


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def simulated(k, m):
    """Return estimates and covariances, in units of each outcome's typical standard error."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(m, k, k + 4))
    cov = factor @ factor.mT
    unit = np.median(np.sqrt(cov.diagonal(0, 1, 2)), axis=0)
    cov /= np.outer(unit, unit)
    theta = rng.normal(size=(m, k)) + rng.normal(size=(m, 1))
    return theta + (np.linalg.cholesky(cov) @ rng.normal(size=(m, k, 1)))[..., 0], cov


def collapsed_model(x, cov):
    """The default posterior of V, in log eigenvalues and a normal matrix for the rotation."""
    import jax.numpy as jnp
    import numpyro
    from jax.scipy.linalg import solve_triangular
    from numpyro import distributions as dist

    m, k = x.shape
    log_d = numpyro.sample("log_d", dist.ImproperUniform(dist.constraints.real, (), (k,)))
    rotation = jnp.linalg.qr(numpyro.sample("g", dist.Normal().expand((k, k))))[0]
    v = numpyro.deterministic("V", rotation * jnp.exp(log_d) @ rotation.T)
    root = jnp.linalg.cholesky(cov + v)
    data = jnp.concatenate([jnp.broadcast_to(jnp.eye(k), (m, k, k)), x[..., None]], 2)
    whitened = solve_triangular(root, data, lower=True).reshape(m * k, k + 1)
    pivots = jnp.diag(jnp.linalg.cholesky(whitened.T @ whitened))
    log_det = jnp.log(jnp.diagonal(root, 0, 1, 2)).sum() + jnp.log(pivots[:-1]).sum()
    numpyro.factor("posterior", log_d.sum() / (2 * k) - log_det - pivots[-1] ** 2 / 2)


def numpyro_seconds_per_draw(x, cov, length):
    """Return warm seconds for each effective draw of the worst entry of V, over four chains."""
    import jax
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS

    def chain(key):
        sampler = MCMC(
            NUTS(collapsed_model), num_warmup=length, num_samples=length, progress_bar=False
        )
        sampler.run(key, x, cov)
        return sampler.get_samples()["V"]

    keys = jax.random.split(jax.random.key(0), 4)
    compiled = jax.jit(lambda keys: jax.lax.map(chain, keys)).lower(keys).compile()
    start = time.perf_counter()
    v = np.asarray(compiled(keys))
    seconds = time.perf_counter() - start
    ranks = stats.rankdata(v.reshape(4 * length, -1), axis=0).reshape(4, length, -1)
    return seconds / effective_sample_size(ranks).min()


def sampler(k, m, length):
    x, cov = simulated(k, m)
    sizes = []
    seconds = warm(
        lambda seed: sizes.append(ob.hierarchical(x, cov=cov, rng=seed).diagnostics["ess"]), 3
    )
    return Row(
        f"1,000 effective draws, {k} outcomes, {m} units",
        1000 * seconds / np.median(sizes),
        "NumPyro, jitted",
        1000 * numpyro_seconds_per_draw(x, cov, length),
        "least ESS; warm-up included",
    )


def run():
    yield from eight_schools()
    yield from covariates()
    yield raw_data()
    yield sampler(2, 5, 1000)
    yield sampler(4, 50, 400)
    yield from multinomials()
    yield from overall_priors()
    yield from commands()
