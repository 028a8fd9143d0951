"""The families that correspond to distributions of SciPy and NumPyro, and how.

Neither library is imported. The model's name spells out the correspondence in every result.
"""

from typing import Any

from objbayes.errors import ModelError, unknown_name

_LOCATION = "loc=mu, scale=sigma"

# Each distribution's family, and its arguments in terms of that family's parameters.
COUNTERPARTS = {
    "scipy.stats.bernoulli": ("bernoulli", "p=p"),
    "scipy.stats.beta": ("beta", "a=a, b=b, loc=0, scale=1"),
    "scipy.stats.binom": ("binomial", "n=trials, p=p"),
    "scipy.stats.cauchy": ("cauchy", _LOCATION),
    "scipy.stats.expon": ("exponential", "loc=0, scale=1/rate"),
    "scipy.stats.fisk": ("loglogistic", "c=shape, loc=0, scale=scale"),
    "scipy.stats.gamma": ("gamma", "a=shape, loc=0, scale=1/rate"),
    "scipy.stats.genextreme": ("gev", f"c=-xi, {_LOCATION}"),
    "scipy.stats.genpareto": ("gpd", "c=xi, loc=0, scale=sigma"),
    "scipy.stats.gumbel_r": ("gumbel", _LOCATION),
    "scipy.stats.invgauss": ("inverse_gaussian", "mu=mean/shape, loc=0, scale=shape"),
    "scipy.stats.laplace": ("laplace", _LOCATION),
    "scipy.stats.logistic": ("logistic", _LOCATION),
    "scipy.stats.lognorm": ("lognormal", "s=sigma, loc=0, scale=exp(mu)"),
    "scipy.stats.nbinom": ("negative_binomial", "n=size, p=size/(size+mean)"),
    "scipy.stats.norm": ("normal", _LOCATION),
    "scipy.stats.pareto": ("pareto", "b=shape, loc=0, scale=scale"),
    "scipy.stats.poisson": ("poisson", "mu=rate"),
    "scipy.stats.t": ("student_t", f"df=df, {_LOCATION}"),
    "scipy.stats.vonmises": ("von_mises", "kappa=kappa, loc=mu"),
    "scipy.stats.weibull_min": ("weibull", "c=shape, loc=0, scale=scale"),
    "scipy.stats.Binomial": ("binomial", "n=trials, p=p"),
    "scipy.stats.Normal": ("normal", "mu=mu, sigma=sigma"),
    "numpyro.distributions.Bernoulli": ("bernoulli", "probs=p"),
    "numpyro.distributions.BernoulliProbs": ("bernoulli", "probs=p"),
    "numpyro.distributions.Beta": ("beta", "concentration1=a, concentration0=b"),
    "numpyro.distributions.Binomial": ("binomial", "total_count=trials, probs=p"),
    "numpyro.distributions.BinomialProbs": ("binomial", "total_count=trials, probs=p"),
    "numpyro.distributions.Cauchy": ("cauchy", _LOCATION),
    "numpyro.distributions.Exponential": ("exponential", "rate=rate"),
    "numpyro.distributions.Gamma": ("gamma", "concentration=shape, rate=rate"),
    "numpyro.distributions.Geometric": ("geometric", "probs=p"),
    "numpyro.distributions.GeometricProbs": ("geometric", "probs=p"),
    "numpyro.distributions.Gumbel": ("gumbel", _LOCATION),
    "numpyro.distributions.Laplace": ("laplace", _LOCATION),
    "numpyro.distributions.Logistic": ("logistic", _LOCATION),
    "numpyro.distributions.LogNormal": ("lognormal", _LOCATION),
    "numpyro.distributions.NegativeBinomial2": (
        "negative_binomial",
        "mean=mean, concentration=size",
    ),
    "numpyro.distributions.Normal": ("normal", _LOCATION),
    "numpyro.distributions.Pareto": ("pareto", "scale=scale, alpha=shape"),
    "numpyro.distributions.Poisson": ("poisson", "rate=rate"),
    "numpyro.distributions.StudentT": ("student_t", f"df=df, {_LOCATION}"),
    "numpyro.distributions.VonMises": ("von_mises", "loc=mu, concentration=kappa"),
    "numpyro.distributions.Weibull": ("weibull", "concentration=shape, scale=scale"),
}
_LIBRARIES = ("scipy.stats", "numpyro.distributions")


def _library(item: Any) -> str | None:
    module = str(getattr(item, "__module__", ""))
    return next((name for name in _LIBRARIES if module.startswith(name)), None)


def foreign_name(item: Any) -> str | None:
    """Return the full name of a distribution that has a counterpart; None for any other object."""
    if isinstance(item, str):
        name = item if item.startswith(_LIBRARIES) else None
    elif (library := _library(item)) is None:
        name = None
    elif hasattr(item, "__name__") or hasattr(item, "freeze"):
        name = f"{library}.{getattr(item, '__name__', None) or item.name}"
    else:
        kind = item.dist.name if hasattr(item, "dist") else type(item).__name__
        raise ModelError(
            f"This {library}.{kind} already has values for its parameters, so there is nothing to "
            f"estimate. Pass {library}.{kind} itself, and hold any parameter at a known value "
            f"with ob.family({library}.{kind}, name=value)."
        )
    if name == "scipy.stats.geom":
        raise ModelError(
            "scipy.stats.geom counts trials from 1, and the geometric family counts failures from "
            "0. Subtract 1 from the data, and use 'geometric'."
        )
    if name is not None and name not in COUNTERPARTS:
        library, _, short = name.rpartition(".")
        known = (key.rpartition(".")[2] for key in COUNTERPARTS if key.startswith(library))
        raise ModelError(
            f"{unknown_name(f'{library} model', short, known)} For any other, write its log "
            "density in an ob.Model."
        )
    return name
