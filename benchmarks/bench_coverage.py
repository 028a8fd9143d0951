"""Coverage studies, calibration and matching."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

import objbayes as ob
from benchmarks.harness import Row, process, warm
from benchmarks.peers import bearings, nutpie_weibull

WEIBULL = {"model": "weibull", "at": {"shape": 2.1, "scale": 82.0}, "n": 23, "of": "quantile(0.1)"}


def logpdf(y, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(y / scale) - (y / scale) ** shape


def _study(replicates, repeats=1, **options):
    return warm(lambda i: ob.coverage(replicates=replicates, rng=i, **options), repeats)


def _against_nutpie(job, time, fits):
    return Row(job, time, f"{fits:,} nutpie fits", fits * nutpie_weibull())


def _against_fits(label, replicates, model, data, of, **options):
    """Time a study like a fit, against calling that fit once for each replicate."""
    fit = ob.fit(model, data, **options)
    ours = warm(lambda i: fit.coverage(of, replicates=replicates, rng=i), 1)
    single = warm(lambda _: ob.fit(model, data, **options)[of].interval(), 3)
    return Row(f"coverage, {label}, {replicates:,} x", ours, "as many fits", replicates * single)


def _models():
    y, rng = bearings(), np.random.default_rng(0)
    yield _against_fits("gamma mean, n = 23", 4000, "gamma", y, "mean")
    censored = {"event": y < 80, "censoring": "type I"}
    yield _against_fits("censored Weibull", 4000, "weibull", y.clip(max=80), "shape", **censored)
    yield _against_fits("Poisson rate, n = 30", 10_000, "poisson", rng.poisson(3, 30), "rate")
    table = {"x": np.linspace(-1, 1, 23), "y": rng.permutation(y)}
    yield _against_fits("Weibull regression", 500, "weibull", table, "x", formula="y ~ x")
    yield _against_fits("GEV return level, n = 23", 500, "gev", y, "return_level(100)")


def _methods():
    job, y = "coverage, Weibull 10% point", bearings()
    scipy_fit = warm(lambda _: stats.weibull_min.fit(y, floc=0))
    for method, count, each in (
        ("profile", 10_000, 1),
        ("rstar", 10_000, 1),
        ("bootstrap", 500, 199),
    ):
        time, fits = _study(count, **WEIBULL, methods=method), count * each
        yield Row(f"{job}, {method}, {count:,} x", time, f"{fits:,} SciPy fits", fits * scipy_fit)
    time = _study(2000, **WEIBULL, methods="calibrated")
    yield _against_nutpie(f"{job}, calibrated, 2,000 x", time, 2000)
    life = ob.fit("weibull", y)["quantile(0.1)"]
    time = warm(lambda i: life.interval(calibrate=True, rng=i), 1)
    yield _against_nutpie("calibrated interval, Weibull 10% point", time, 20)


def _matching():
    y = bearings()
    time = warm(lambda i: ob.matching("gamma", of="mean", at={"shape": 2 + i, "rate": 1}), 5)
    yield Row("ob.matching, gamma mean", time, "a nutpie fit", nutpie_weibull())
    time = warm(lambda i: ob.fit("weibull", y + i, prior="matching")["mean"].interval(), 1)
    job = "matching prior along characteristics, Weibull mean"
    yield Row(job, time, "a nutpie fit", nutpie_weibull())


def run():
    own = ob.Model(logpdf, {"shape": ob.positive, "scale": ob.positive}, ob.positive)
    job = "coverage, Weibull 10% point, 10,000 x n = 23"
    for label, model in (("family", "weibull"), ("user-written", own)):
        time = _study(10_000, repeats=3, **WEIBULL | {"model": model})
        yield _against_nutpie(f"{job} ({label})", time, 20)
    words = "-m objbayes coverage -m weibull --at shape=2.1,scale=82 -n 23 --of quantile(0.1)"
    yield _against_nutpie(f"{job}, whole process", process(*words.split(), repeats=1), 20)
    yield from _models()
    yield from _methods()
    yield from _matching()
