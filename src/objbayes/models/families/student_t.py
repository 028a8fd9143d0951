"""Student's t distribution, with location mu, scale sigma and df degrees of freedom."""

import jax.numpy as jnp
from jax import Array

from objbayes.models.domains import positive, real
from objbayes.models.model import Model
from objbayes.numerics.jax_special import betaln, log_t_cdf, t_quantile


def _logpdf(y: Array, mu: Array, sigma: Array, df: Array) -> Array:
    spread = sigma * jnp.sqrt(df)
    return (
        -(df + 1) / 2 * jnp.log1p(((y - mu) / spread) ** 2) - betaln(df / 2, 0.5) - jnp.log(spread)
    )


MODEL = Model(
    _logpdf,
    {"mu": real, "sigma": positive, "df": positive},
    real,
    name="student_t",
    linear=("mu", "identity"),
    logcdf=lambda y, mu, sigma, df: log_t_cdf(df, (y - mu) / sigma),
    logsf=lambda y, mu, sigma, df: log_t_cdf(df, (mu - y) / sigma),
    quantile=lambda p, mu, sigma, df: mu + sigma * t_quantile(df, p),
    mean=lambda mu, df: mu + jnp.where(df > 1, 0.0, jnp.nan),
    sd=lambda sigma, df: sigma * jnp.sqrt(df / (df - 2)),
)
