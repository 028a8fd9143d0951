"""Censored data against nutpie, and the growth of time and memory with the rows."""

import time
import tracemalloc

import numpy as np

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import bearings, nutpie_time

LIVES, LIMIT = bearings(), 80.0


def nutpie_censored():
    """Return nutpie's warm time on the censored bearings, under the prior 1 / (shape * scale)."""
    import pymc as pm

    with pm.Model() as model:
        shape, scale = pm.math.exp(pm.Flat("a")), pm.math.exp(pm.Flat("b", initval=4.0))
        pm.Weibull("y", shape, scale, observed=LIVES[LIVES < LIMIT])
        pm.Potential("survivors", -(LIVES >= LIMIT).sum() * (LIMIT / scale) ** shape)
    return nutpie_time(model)


def censored_interval(i):
    lives = LIVES * (1 + i / 1000)
    fit = ob.fit("weibull", np.minimum(lives, LIMIT), event=lives < LIMIT)
    return fit["quantile(0.1)"].interval()


def table(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(3, rows))
    life, watch = np.exp(0.3 * x[0]) * rng.weibull(2, rows), rng.exponential(2, rows)
    columns = {"time": np.minimum(life, watch), "event": life < watch, "y": x[0] + life}
    return {**columns, "hit": rng.logistic(size=rows) < x[0], "a": x[0], "b": x[1], "c": x[2]}


JOBS = {
    "censored Weibull": lambda t: ob.fit("weibull", t, y="time", event="event")["shape"],
    "linear model": lambda t: ob.fit("normal", t, formula="y ~ a + b + c")["a"],
    "accelerated life": lambda t: ob.fit("weibull", t, formula="time ~ a", event="event")["a"],
    "logistic, Jeffreys": lambda t: ob.fit("bernoulli", t, formula="hit ~ a + b + c")["a"],
}


def cost(job, rows):
    """Return the processor time and the peak memory, in MB, of one interval."""
    data = table(rows)
    tracemalloc.start()
    start = time.process_time()
    job(data).interval()
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth():
    for name, job in JOBS.items():
        job(table(500))
        (small, little), (large, much) = cost(job, 10_000), cost(job, 100_000)
        note = f"peak memory {much:.0f} MB against {little:.1f} MB"
        yield Row(f"{name}, 100,000 rows", large, "10 x its time for 10,000", 10 * small, note)


def run():
    yield Row("censored Weibull quantile", warm(censored_interval), "nutpie", nutpie_censored())
    yield from growth()
