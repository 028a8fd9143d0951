"""The samplers that objbayes is timed against, each given its best case: 4 x (1000 + 1000)."""

import sys
from functools import cache

import numpy as np

from benchmarks.harness import process, warm


def bearings():
    from objbayes import datasets

    return datasets.load("ball_bearings")["mrev"]


def nutpie_time(pymc_model, repeats=9):
    """Return nutpie's warm sampling time for a PyMC model, compilation excluded."""
    import nutpie

    compiled = nutpie.compile_pymc_model(pymc_model)
    options = {"chains": 4, "tune": 1000, "draws": 1000, "progress_bar": False}
    return warm(lambda seed: nutpie.sample(compiled, seed=seed + 1, **options), repeats)


def numpyro_sampler(model):
    """Return sample(seed, *data), with the whole of NumPyro's NUTS inside jax.jit."""
    import jax
    from numpyro.infer import MCMC, NUTS

    @jax.jit
    def run(key, *data):
        options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
        sampler = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, **options)
        sampler.run(key, *data)
        return sampler.get_samples()

    return lambda seed, *data: jax.block_until_ready(run(jax.random.key(seed), *data))


@cache
def nutpie_weibull():
    """Return nutpie's warm time on the ball bearings, under the prior 1 / (shape * scale)."""
    import pymc as pm

    with pm.Model() as model:
        log_shape, log_scale = pm.Flat("log_shape"), pm.Flat("log_scale", initval=4.0)
        pm.Weibull("y", pm.math.exp(log_shape), pm.math.exp(log_scale), observed=bearings())
    return nutpie_time(model)


def numpyro_weibull_model(y):
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    shape, scale = (jnp.exp(numpyro.sample(name, flat)) for name in ("log_shape", "log_scale"))
    numpyro.sample("y", dist.Weibull(scale, shape), obs=y)


@cache
def numpyro_weibull_process():
    """Return the wall time of a whole process that samples the ball bearings with NumPyro."""
    return process("-m", "benchmarks.peers")


if __name__ == "__main__":
    draws = numpyro_sampler(numpyro_weibull_model)(0, bearings())
    sys.stdout.write(str(np.exp(np.quantile(draws["log_shape"], [0.025, 0.975]))))
