"""Models written as a user would: a log density and domains, and nothing else."""

import jax.numpy as jnp
from jax.scipy import stats
from jax.scipy.special import gammaln

import objbayes as ob

LOCATION_SCALE = {"mu": ob.real, "sigma": ob.positive}


def weibull(y, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(y / scale) - (y / scale) ** shape


def binomial(y, p):
    ways = gammaln(31) - gammaln(y + 1) - gammaln(31 - y)
    return ways + y * jnp.log(p) + (30 - y) * jnp.log(1 - p)


BARE = {
    "weibull": ob.Model(weibull, {"shape": ob.positive, "scale": ob.positive}, ob.positive),
    "gamma": ob.Model(
        lambda y, shape, rate: stats.gamma.logpdf(y, shape, scale=1 / rate),
        {"shape": ob.positive, "rate": ob.positive},
        ob.positive,
    ),
    "cauchy": ob.Model(lambda y, mu, sigma: stats.cauchy.logpdf(y, mu, sigma), LOCATION_SCALE),
    "normal": ob.Model(lambda y, mu, sigma: stats.norm.logpdf(y, mu, sigma), LOCATION_SCALE),
    "logistic": ob.Model(lambda y, mu, sigma: stats.logistic.logpdf(y, mu, sigma), LOCATION_SCALE),
    "exponential": ob.Model(
        lambda y, rate: jnp.log(rate * jnp.exp(-rate * y)), {"rate": ob.positive}, ob.positive
    ),
    "poisson": ob.Model(
        lambda y, rate: stats.poisson.logpmf(y, rate), {"rate": ob.positive}, ob.counts
    ),
    "binomial": ob.Model(binomial, {"p": ob.unit}, ob.integers(0, 30)),
}
