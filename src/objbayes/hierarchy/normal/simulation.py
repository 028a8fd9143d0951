"""Data sets drawn from a normal hierarchical model, with the true values behind them."""

from dataclasses import dataclass, replace

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.inputs.estimates import Estimates
from objbayes.hierarchy.normal.values import Values
from objbayes.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Simulated:
    """Estimates `x` and the true `theta`, both (m, k, count), for units like those of `template`.

    `cov` (count, m, k, k) holds estimated covariances, where the template's are estimates too.
    """

    template: Estimates
    x: Array
    theta: Array
    truth: Values
    cov: Array | None

    def member(self, i: int) -> Estimates:
        """Return one data set."""
        template = self.template
        if self.cov is None or (noise := template.noise) is None:
            return replace(template, x=self.x[..., i])
        ratio = np.sqrt(self.cov[i].diagonal(0, 1, 2) / template.cov.diagonal(0, 1, 2))
        noise = replace(noise, sd=noise.sd * ratio[:, : noise.sd.shape[1]])
        return replace(template, x=self.x[..., i], cov=self.cov[i], noise=noise)


def simulate(
    template: Estimates, design: Array, beta: Array, v: Array, count: int, rng: np.random.Generator
) -> Simulated:
    """Draw each θ_i afresh from N(Z_i β, V), and then its estimate."""
    (m, k), seen = template.x.shape, ~np.isnan(template.x)
    sd = np.sqrt(np.diag(v))
    unit = np.where(sd > 0, sd, 1.0)
    root = sd[:, None] * algebra.square_root(v / unit / unit[:, None])
    departures = root @ rng.normal(size=(m + 1, k, count))
    theta = (design @ beta)[..., None] + departures[:m]
    roots = np.linalg.cholesky(template.cov + np.eye(k) * ~seen[:, None])
    x = np.where(seen[..., None], theta + roots @ rng.normal(size=theta.shape), np.nan)

    def gain(i: int) -> Array:
        found, block = np.zeros((k, k)), np.ix_(seen[i], seen[i])
        found[:, seen[i]] = v[:, seen[i]] @ np.linalg.inv((template.cov[i] + v)[block])
        return found[..., None]

    truth = Values(
        beta[:, None],
        v[..., None],
        departures[m],
        np.empty(0),
        lambda i: theta[i],
        lambda i: template.cov[i, :, :, None],
        gain,
    )
    return Simulated(template, x, theta, truth, _estimated(template, roots, count, rng))


def _estimated(
    template: Estimates, roots: Array, count: int, rng: np.random.Generator
) -> Array | None:
    """Draw estimates of the Σ_i, by Bartlett's decomposition where they are whole matrices."""
    if (noise := template.noise) is None:
        return None
    df = (noise.df.sum(keepdims=True) if noise.pooled else noise.df)[:, None]
    if noise.sizes is None:
        return np.asarray(template.cov * (rng.chisquare(df, (count, *df.shape)) / df)[..., None])
    k = roots.shape[1]
    factor = np.tril(rng.normal(size=(count, len(df), k, k)), -1)
    factor[..., range(k), range(k)] = np.sqrt(rng.chisquare(df - np.arange(k), factor.shape[:3]))
    factor = roots @ factor
    return np.asarray(factor @ factor.mT / df[..., None])
