"""Hierarchical models and sparse multinomials."""

import time

import numpy as np
from scipy import stats

import objbayes as ob
from benchmarks.harness import Row, warm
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
        meta = ob.hierarchical(Y + seed, SE)
        return meta["mu"].interval(), meta["tau"].interval(), meta.units()

    return Row(
        "eight schools: mu, tau and every theta", warm(ours, 50), "nutpie", nutpie_time(model)
    )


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
    yield eight_schools()
    yield sampler(2, 5, 1000)
    yield sampler(4, 50, 400)
