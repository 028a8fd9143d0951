"""One sample: a warm interval on new data, and whole processes."""

import jax.numpy as jnp
import numpy as np

import objbayes as ob
from benchmarks import peers
from benchmarks.harness import Row, process, warm


def logpdf(y, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(y / scale) - (y / scale) ** shape


def run():
    mine = ob.Model(logpdf, {"shape": ob.positive, "scale": ob.positive}, ob.positive)
    rng = np.random.default_rng(0)
    samples = 80 * rng.weibull(2, (202, 23))
    sample = peers.numpyro_sampler(peers.numpyro_weibull_model)
    baselines = {
        "nutpie": peers.nutpie_weibull(),
        "NumPyro, jitted": warm(lambda seed: sample(seed, samples[seed]), 7),
    }
    for label, model in (("family", "weibull"), ("user-written", mine)):
        ours = warm(lambda i, m=model: ob.fit(m, samples[i])["quantile(0.1)"].interval(), 201)
        for peer, theirs in baselines.items():
            yield Row(f"Weibull 10% point, n = 23, {label}, warm", ours, peer, theirs)

    options = ["--model", "weibull", "--of", "shape", "--of", "quantile(0.1)"]
    cli = process("-m", "objbayes", "fit", "example:ball_bearings", *options, repeats=5)
    job = "`objbayes fit`, whole process"
    yield Row(job, cli, "NumPyro, whole process", peers.numpyro_weibull_process())
    yield Row(job, cli, "`import jax`", process("-c", "import jax", repeats=5))

    large = 80 * rng.weibull(2, 100_000)
    ours = warm(lambda _: ob.fit("weibull", large)["quantile(0.1)"].interval(), 3)
    bare = warm(lambda _: np.exp(2 * (np.log(large) - 4)).sum())
    yield Row("Weibull 10% point, n = 100,000", ours, "1,000 likelihoods in NumPy", 1000 * bare)
