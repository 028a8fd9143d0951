"""Importance sampling of hierarchical posteriors with dense matrices, sharing no code with them."""

import numpy as np
from scipy import stats


def matrices(k, count, rng, centre=0.0, power=None, diagonal=False, width=3.0):
    """Draw covariance matrices, with the log weights that give them the prior ∏ d^(power - 1)."""
    power = (1 / 2 if diagonal else 1 / (2 * k)) if power is None else power
    proposal = stats.t(3, centre, width)
    log_values = proposal.rvs((count, k), random_state=rng)
    vectors = np.eye(k) if diagonal else np.linalg.qr(rng.normal(size=(count, k, k)))[0]
    v = vectors * np.exp(log_values.clip(-600, centre + 22))[:, None] @ np.swapaxes(vectors, -1, -2)
    log_weight = (power * log_values - proposal.logpdf(log_values)).sum(1)
    return v, np.where(log_values.max(1) < centre + 22, log_weight, -np.inf)


def block_diagonal(blocks):
    """Lay blocks (count, m, k, k) along the diagonals of (count, mk, mk)."""
    count, m, k, _ = blocks.shape
    return np.einsum("niab,ij->niajb", blocks, np.eye(m)).reshape(count, m * k, m * k)


def regress(y, design, cov, rng):
    """Integrate flat coefficients out of y ~ N(design β, cov). Return that, a draw and cov⁻¹ e."""
    seen = ~np.isnan(y)
    y, design, cov = y[seen], design[seen], cov[:, seen][:, :, seen]
    precision = np.linalg.inv(cov)
    information = design.T @ precision @ design
    best = np.linalg.solve(information, (design.T @ precision @ y)[..., None])[..., 0]
    residual = y - best @ design.T
    log = -0.5 * (np.linalg.slogdet(cov)[1] + np.linalg.slogdet(information)[1])
    log -= 0.5 * np.einsum("na,nab,nb->n", residual, precision, residual)
    values, vectors = np.linalg.eigh(information)
    beta = best + np.einsum(
        "nab,nb->na", vectors, rng.normal(size=best.shape) / np.abs(values) ** 0.5
    )
    pull = np.zeros((len(beta), len(seen)))
    pull[:, seen] = np.einsum("nab,nb->na", precision, y - beta @ design.T)
    return log, beta, pull


def log_beta_prior(beta):
    return -(beta.shape[1] - 1) / 2 * np.log1p((beta**2).sum(1))


def average(values, log_weight):
    """Return a weighted mean and its standard error."""
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    assert 1 / (weight**2).sum() > 150
    mean = weight @ values
    return mean, np.sqrt(weight**2 @ (values - mean) ** 2)


def assert_same(marginal, draws, log_weight):
    """Compare the cdf at three points. Each comparison fails by chance once in a million."""
    for p in (0.15, 0.5, 0.85):
        share, se = average(draws <= marginal.ppf(p), log_weight)
        assert abs(share - p) < 5.5 * np.hypot(se, marginal.error / 2.9), (
            marginal.name,
            p,
            share,
            se,
        )
