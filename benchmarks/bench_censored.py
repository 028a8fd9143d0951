"""Censored data and many groups, and the growth of time and memory with the rows."""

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


def censored_fit(i):
    lives = LIVES * (1 + i / 1000)
    return ob.fit("weibull", np.minimum(lives, LIMIT), event=lives < LIMIT)


QUESTIONS = {
    "quantile": lambda fit: fit["quantile(0.1)"].interval(),
    "prediction": lambda fit: fit.predict().interval(),
    "two-sided tolerance limits": lambda fit: fit.tolerance(),
    "4,000 draws": lambda fit: fit.joint.draws(),
    "joint region": lambda fit: fit.joint.region().boundary(),
}


def questions():
    theirs = nutpie_censored()
    for name, ask in QUESTIONS.items():
        ours = warm(lambda i, ask=ask: ask(censored_fit(i)), 9)
        yield Row(f"censored Weibull, {name}", ours, "nutpie", theirs)


def table(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(3, rows))
    life, watch = np.exp(0.3 * x[0]) * rng.weibull(2, rows), rng.exponential(2, rows)
    columns = {"time": np.minimum(life, watch), "event": life < watch, "y": x[0] + life}
    return {**columns, "hit": rng.logistic(size=rows) < x[0], "a": x[0], "b": x[1], "c": x[2]}


JOBS = {
    "censored Weibull": lambda t, **by: ob.fit("weibull", t, y="time", event="event", **by)[
        "shape"
    ],
    "linear model": lambda t, **by: ob.fit("normal", t, formula="y ~ a + b + c", **by)["a"],
    "accelerated life": lambda t: ob.fit("weibull", t, formula="time ~ a", event="event")["a"],
    "logistic, Jeffreys": lambda t: ob.fit("bernoulli", t, formula="hit ~ a + b + c")["a"],
}


def cost(job, rows):
    """Return the time and, from a second run, the peak memory in MB of one interval."""
    data, start = table(rows), time.perf_counter()
    job(data).interval()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    job(data).interval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth():
    for name, job in JOBS.items():
        job(table(500))
        (small, little), (large, much) = cost(job, 10_000), cost(job, 100_000)
        note = f"peak memory {much:.0f} MB against {little:.1f} MB"
        yield Row(f"{name}, 100,000 rows", large, "10 x its time for 10,000", 10 * small, note)


def many(name, count):
    """Time `by=` on groups of 10 to 30 rows, against a loop over them."""
    job, sizes = JOBS[name], np.random.default_rng(0).integers(10, 31, count)
    data, labels = table(sizes.sum()), np.repeat(np.arange(count), sizes)
    each = warm(lambda i: job({k: x[labels == i] for k, x in data.items()}).interval(), 30)
    start = time.perf_counter()
    job(data, by=labels).interval()
    ours = time.perf_counter() - start
    return Row(f"{name}, by= with {count:,} groups", ours, "a loop of fits", count * each)


def proportions(count=1000):
    """Time `by=` on binomial groups that each have their own number of trials."""
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 5000, count)
    y = rng.binomial(trials, 0.3)
    each = warm(lambda i: ob.fit("binomial", [y[i]], trials=trials[i])["p"].interval(), 30)
    ours = warm(lambda _: ob.fit("binomial", y, trials=trials, by=range(count))["p"].interval(), 3)
    return Row(f"binomial, by= with {count:,} own trials", ours, "a loop of fits", count * each)


def run():
    yield from questions()
    yield many("censored Weibull", 1000)
    yield many("linear model", 1000)
    yield proportions()
    yield from growth()
