"""r* intervals, the table of methods, and a data-dependent prior."""

import numpy as np

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import bearings, nutpie_weibull


def _pair(job, model, data, quantity, repeats=101, **options):
    """Time whole calls, from the data to the interval."""
    ours = warm(lambda _: ob.fit(model, data, **options).significance(quantity).interval(), repeats)
    theirs = warm(lambda _: ob.fit(model, data, **options)[quantity].interval(), repeats)
    return Row(f"r* interval, {job}", ours, "the posterior interval", theirs)


def _regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(49, 10_000))
    table = {f"x{i}": column for i, column in enumerate(x)}
    formula, predictor = "y ~ " + " + ".join(table), 0.1 * rng.normal(size=49) @ x
    table["y"] = 1.0 * (rng.logistic(size=10_000) < predictor)

    def interval(method):
        def job(_):
            ob.fit("bernoulli", table, formula=formula).significance("x0", method).interval()

        return warm(job, 3)

    job = "r* interval, logistic regression, 50 coefficients and 10,000 rows"
    return Row(job, interval("rstar"), "the Wald interval", interval("wald"))


def run():
    y = bearings()
    shape = _pair("Weibull shape", "weibull", y, "shape")
    yield shape
    yield Row(shape.job, shape.ours, "nutpie", nutpie_weibull())
    table = warm(lambda _: ob.fit("weibull", y).compare("quantile(0.1)"))
    yield Row("fit.compare, six methods, Weibull 10% point", table, "nutpie", nutpie_weibull())
    strong = warm(lambda _: ob.fit("weibull", y, prior="strong_matching")["shape"].interval())
    yield Row("strong-matching prior, Weibull shape", strong, "nutpie", nutpie_weibull())
    yield _regression()
