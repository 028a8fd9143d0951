"""Batches of data sets drawn from a design, censored and truncated as it says."""

from dataclasses import replace

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.censoring import EXACT, LEFT, RIGHT, Limits
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.schemes import implied
from objbayes.models.terms import tails
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Program


@quietly
def complete_data(
    design: Design, u: Array, size: int, count: int, rng: np.random.Generator
) -> Array:
    """Draw z, of shape (items, rows, count), before any censoring. See `Design.simulate`."""
    design, law = design.expanded, design.model.law
    given = design.given(u.reshape(len(u), -1))
    rows, points = given.shape[1:]
    repeats = int(design.size or size) // rows
    flat, draws = given.reshape(len(given), -1), count // points * repeats
    if design.scheme is None or not np.isfinite(design.scheme.window).any():
        z = law.simulate(flat, draws, rng)
    else:
        form, ends = law.form, np.repeat(design.scheme.window, points, axis=1)
        log_cdf = Program([tails(design.model, form.z[0])[0]], form.inputs)
        cdf = np.exp(stack(log_cdf(ends, *flat), ends.shape)[0])
        low, high = np.where(np.isfinite(ends), cdf, ends > 0)
        z = law.quantile(low + (high - low) * rng.random((draws, len(low))), flat)[None]
    z = z.reshape(len(z), -1, repeats, rows, points).transpose(0, 2, 3, 1, 4)
    return z.reshape(len(z), repeats * rows, count)


def replicates(
    design: Design, u: Array, size: int, count: int, rng: np.random.Generator
) -> Likelihood:
    """Draw `count` data sets at u, of shape (d,) or (d, count), as the design would see them.

    `size` is the number of observations, where the design does not fix it.
    """
    z, design = complete_data(design, u, size, count, rng), design.expanded
    weights, scheme = np.ones(z.shape[1]), design.scheme
    if scheme is None:
        return Likelihood(design, z, weights)
    if len(design.loadings) == 1:  # sorted, most rows are of one kind in every member
        z = np.sort(z, axis=1)
    left, right = scheme.limits[:, :, None]
    if scheme.failures is not None:
        right = np.sort(z[0], axis=0)[scheme.failures - 1]
    kind = np.where(z[0] > right, RIGHT, np.where(z[0] <= left, LEFT, EXACT))
    z = np.clip(z, left, right)
    if scheme.failures is not None and len(design.loadings) == 1:
        weights = np.append(weights[: scheme.failures], len(weights) - scheme.failures)
        rows = slice(np.count_nonzero(weights))
        z, kind, weights = z[:, rows], kind[rows], weights[rows]
    window = np.broadcast_to(scheme.window, (2, len(weights)))
    return Likelihood(design, z, weights, Limits.within(window, kind, z[0]))


def like(likelihood: Likelihood, u: Array, count: int, rng: np.random.Generator) -> Likelihood:
    """Draw data sets with the size, covariates and censoring of `likelihood`'s own.

    They keep its priors: censoring that was not stated is imitated, but does not enter them.
    """
    design, size = likelihood.design, likelihood.size
    if not size.is_integer():
        raise ModelError("Data cannot be simulated with weights that are not whole numbers.")
    if likelihood.complete or design.scheme is not None:
        return replicates(design, u, int(size), count, rng)
    template = likelihood.template or likelihood
    drawn = replicates(implied(template).design, u, int(size), count, rng)
    return replace(drawn, design=design.expanded, template=template)
