"""Box and Cox's model: (y ** power - 1) / power is normal, with mean mu and s.d. sigma.

The transformed value is bounded on one side. As is usual, the likelihood ignores the normal
probability beyond that bound, and quantiles that fall there are 0 or infinite.
"""

import math
from dataclasses import replace
from typing import Any, NoReturn

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtri

from objbayes.errors import ModelError
from objbayes.models.domains import positive, real
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.power import rescaled
from objbayes.numerics.jax_special import expm1_ratio, log1p_ratio


def _functions(log_unit: float) -> dict[str, Any]:
    """Return the model's functions, for the transformation of y / exp(log_unit)."""

    def standardised(y: Array, mu: Array, sigma: Array, power: Array) -> Array:
        return (expm1_ratio(jnp.log(y) - log_unit, power) - mu) / sigma

    def logpdf(y: Array, mu: Array, sigma: Array, power: Array) -> Array:
        slope = power * (jnp.log(y) - log_unit) - jnp.log(y)
        return (
            slope
            - standardised(y, mu, sigma, power) ** 2 / 2
            - jnp.log(sigma * math.sqrt(2 * math.pi))
        )

    def quantile(p: Array, mu: Array, sigma: Array, power: Array) -> Array:
        return jnp.exp(log_unit + log1p_ratio(mu + sigma * ndtri(p), power))

    return {
        "logpdf": logpdf,
        "logcdf": lambda y, mu, sigma, power: log_ndtr(standardised(y, mu, sigma, power)),
        "logsf": lambda y, mu, sigma, power: log_ndtr(-standardised(y, mu, sigma, power)),
        "quantile": quantile,
    }


def _no_moment() -> NoReturn:
    raise ModelError(
        "The Box-Cox model has no finite mean or sd when the power is negative. Ask for the "
        "median or a quantile."
    )


def _recentre(likelihood: Likelihood) -> Likelihood:
    return rescaled(
        likelihood, lambda model, unit: replace(model, recentre=None, **_functions(unit))
    )


MODEL = Model(
    parameters={"mu": real, "sigma": positive, "power": real},
    support=positive,
    name="box_cox",
    linear=("mu", "identity"),
    mean=_no_moment,
    sd=_no_moment,
    default_prior="box_cox",
    normalised=False,
    recentre=_recentre,
    **_functions(0.0),
)
