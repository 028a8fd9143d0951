"""A coverage study of 10,000 replicates, against 40 single fits by nutpie."""

import jax.numpy as jnp

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import nutpie_weibull


def logpdf(y, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(y / scale) - (y / scale) ** shape


def study_time(model):
    at = {"shape": 2.1, "scale": 82.0}
    return warm(lambda i: ob.coverage(model, at=at, n=23, of="quantile(0.1)", rng=i), repeats=3)


def run():
    own = ob.Model(logpdf, {"shape": ob.positive, "scale": ob.positive}, ob.positive)
    for label, model in (("family", "weibull"), ("user-written", own)):
        job = f"coverage, Weibull 10% point, 10,000 x n = 23 ({label})"
        yield Row(job, study_time(model), "40 nutpie fits", 40 * nutpie_weibull())
