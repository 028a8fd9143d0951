"""Each family beside its twin in scipy.stats, at an ordinary point."""

import os

import numpy as np
from scipy import stats

import objbayes as ob

SEED = int(os.environ.get("SEED", "0"))

# name: (parameter values, the twin as a function of the parameters)
TWINS = {
    "normal": ({"mu": 3.0, "sigma": 2.0}, lambda mu, sigma: stats.norm(mu, sigma)),
    "lognormal": (
        {"mu": 0.4, "sigma": 1.2},
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ),
    "cauchy": ({"mu": -1.0, "sigma": 0.5}, lambda mu, sigma: stats.cauchy(mu, sigma)),
    "logistic": ({"mu": 1.0, "sigma": 3.0}, lambda mu, sigma: stats.logistic(mu, sigma)),
    "laplace": ({"mu": 2.0, "sigma": 0.7}, lambda mu, sigma: stats.laplace(mu, sigma)),
    "gumbel": ({"mu": 5.0, "sigma": 1.5}, lambda mu, sigma: stats.gumbel_r(mu, sigma)),
    "student_t": (
        {"mu": 1.0, "sigma": 2.0, "df": 4.5},
        lambda mu, sigma, df: stats.t(df, mu, sigma),
    ),
    "exponential": ({"rate": 0.3}, lambda rate: stats.expon(scale=1 / rate)),
    "gamma": (
        {"shape": 2.5, "rate": 0.6},
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    ),
    "weibull": (
        {"shape": 1.7, "scale": 40.0},
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
    ),
    "loglogistic": (
        {"shape": 3.5, "scale": 2.0},
        lambda shape, scale: stats.fisk(shape, scale=scale),
    ),
    "inverse_gaussian": (
        {"mean": 1.5, "shape": 4.0},
        lambda mean, shape: stats.invgauss(mean / shape, scale=shape),
    ),
    "beta": ({"a": 2.0, "b": 3.5}, lambda a, b: stats.beta(a, b)),
    "von_mises": ({"mu": 0.0, "kappa": 2.0}, lambda mu, kappa: stats.vonmises(kappa, mu)),
    "gev": (
        {"mu": 4.0, "sigma": 0.5, "xi": 0.15},
        lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
    ),
    "gpd": ({"sigma": 2.0, "xi": -0.2}, lambda sigma, xi: stats.genpareto(xi, scale=sigma)),
    "bernoulli": ({"p": 0.3}, lambda p: stats.bernoulli(p)),
    "binomial": ({"p": 0.2}, lambda p: stats.binom(12, p)),
    "poisson": ({"rate": 3.5}, lambda rate: stats.poisson(rate)),
    "geometric": ({"p": 0.25}, lambda p: stats.geom(p, loc=-1)),
    "negative_binomial": (
        {"mean": 6.0, "size": 2.5},
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
    ),
}


def family(name):
    return ob.family(name, trials=12) if name == "binomial" else ob.family(name)


def twin(name, **changes):
    values, make = TWINS[name]
    return make(**{**values, **changes})


def log_density(distribution, y):
    return distribution.logpmf(y) if hasattr(distribution, "pmf") else distribution.logpdf(y)


def draw(name, n):
    return twin(name).rvs(n, random_state=np.random.default_rng([SEED, n])).astype(float)
