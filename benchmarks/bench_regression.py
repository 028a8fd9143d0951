"""Logistic regression under Jeffreys' prior, against NumPyro; and how the cost grows with rows."""

import tracemalloc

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
    job, time = "endometrial, four intervals", warm(ours)
    yield Row(job, time, "NumPyro, jitted, standardised columns", theirs, note)
    x[:, 1:] = columns
    theirs = warm(lambda seed: sample(seed, x.copy(), table["HG"]), 5)
    yield Row(job, time, "NumPyro, jitted, columns as given", theirs)


def growth(family):
    """Time one interval among five coefficients, at two sizes."""
    times, peaks = [], []
    for rows in (10_000, 100_000):
        rng = np.random.default_rng(0)
        table = {name: rng.normal(size=rows) for name in "abcd"}
        y = table["a"] - table["b"] + rng.logistic(size=rows)
        table["y"] = 1.0 * (y > 0) if family == "bernoulli" else y

        def job(_, table=table):
            return ob.fit(family, table, formula="y ~ a + b + c + d")["a"].interval()

        times.append(warm(job, 1))
        tracemalloc.start()
        job(0)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    note = f"peak memory {peaks[0]:.0f} MB and {peaks[1]:.0f} MB"
    return Row(f"{family} regression, 10,000 rows", times[0], "100,000 rows", times[1], note)


def run():
    yield from endometrial()
    yield growth("normal")
    yield growth("bernoulli")
