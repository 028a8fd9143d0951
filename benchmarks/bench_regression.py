"""Regressions and comparisons of groups, against NumPyro or the bare likelihood."""

import time

import numpy as np

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import numpyro_sampler
from objbayes import datasets

NAMES = ["Intercept", "NV", "PI", "EH"]


def jeffreys_logistic(x, y):
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    beta = numpyro.sample("beta", dist.ImproperUniform(dist.constraints.real, (), (x.shape[1],)))
    eta = x @ beta
    information = x.T * (jax.nn.sigmoid(eta) * jax.nn.sigmoid(-eta)) @ x
    numpyro.factor("prior", jnp.log(jnp.diag(jnp.linalg.cholesky(information))).sum())
    numpyro.sample("y", dist.Bernoulli(logits=eta), obs=y)


def endometrial():
    table = datasets.load("endometrial")

    def ours(_):
        fit = ob.fit("bernoulli", table, formula="HG ~ NV + PI + EH", prior="jeffreys")
        return [fit[name].interval(0.95) for name in NAMES], fit

    # The sampler is first given centred and scaled columns, which is its best case.
    columns = np.column_stack([table[name] for name in NAMES[1:]])
    x = np.column_stack([np.ones(len(columns)), (columns - columns.mean(0)) / columns.std(0)])
    sample = numpyro_sampler(jeffreys_logistic)
    theirs = warm(lambda seed: sample(seed, x, table["HG"]), 5)
    fit = ours(0)[1]
    slopes = np.asarray(sample(0, x, table["HG"])["beta"])[:, 1:] / columns.std(0)
    limits = np.quantile(slopes, [0.025, 0.975], axis=0).T
    pairs = zip(NAMES[1:], limits, strict=True)
    miss = max(np.abs(fit[name].cdf(ends) - [0.025, 0.975]).max() for name, ends in pairs)
    note = f"error {max(fit[name].error for name in NAMES):.0e}; NumPyro's tails miss by {miss:.0e}"
    job, seconds = "endometrial, four intervals", warm(ours)
    yield Row(job, seconds, "NumPyro, jitted, standardised columns", theirs, note)
    x[:, 1:] = columns
    theirs = warm(lambda seed: sample(seed, x.copy(), table["HG"]), 5)
    yield Row(job, seconds, "NumPyro, jitted, columns as given", theirs)


def table(rows, coefficients):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(coefficients - 1, rows))
    responses = {
        "separated": x[0] > x[1] / 2,
        "hit": x[0] > rng.logistic(size=rows),
        "heavy": x[0] + rng.standard_t(4, rows),
        "life": np.exp(0.3 * x[0]) * rng.weibull(2, rows),
    }
    columns = {f"x{i}": column for i, column in enumerate(x)}
    return columns | responses, " + ".join(columns)


def regression(name, family, response, rows, coefficients, repeats):
    """Time one interval, against as many bare logistic likelihoods as NUTS would differentiate."""
    data, terms = table(rows, coefficients)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        found = ob.fit(family, data, formula=f"{response} ~ {terms}")["x0"]
        times.append(time.perf_counter() - start)
    x, beta = np.ones((rows, coefficients)), np.full(coefficients, 0.1)
    bare = 100_000 * warm(lambda _: np.logaddexp(0, x @ beta).sum(), 200)
    job = f"{name}, {rows:,} rows and {coefficients} coefficients"
    return Row(job, min(times), "100,000 likelihoods in NumPy", bare, f"error {found.error:.0e}")


def comparisons():
    def behrens_fisher(i):
        y = np.random.default_rng(i).normal(size=(2, 8))
        return ob.fit("normal", {"a": y[0], "b": y[1]}, groups=True).difference("mean").interval()

    def proportions(i):
        fit = ob.fit("binomial", [0, i], trials=[20, 25], groups=["a", "b"])
        return fit.difference("p").interval()

    one = warm(lambda i: ob.fit("normal", np.arange(8.0) * (1 + i))["mu"].interval())
    yield Row("difference of two normal means", warm(behrens_fisher, 5), "one mean", one)
    yield Row("difference of proportions, one of them 0", warm(proportions, 5), "one mean", one)


def run():
    yield from endometrial()
    yield regression("logistic, separated", "bernoulli", "separated", 30, 4, 1)
    yield regression("logistic, separated", "bernoulli", "separated", 40, 8, 1)
    yield regression("logistic", "bernoulli", "hit", 300, 20, 1)
    yield regression("Student's t", "student_t", "heavy", 50, 3, 3)
    yield regression("Box-Cox", "box_cox", "life", 50, 3, 3)
    yield from comparisons()
