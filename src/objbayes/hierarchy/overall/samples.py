"""Data sets drawn from a prior, by way of weighted points of the parameter space."""

import numpy as np

from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.simulation import replicates
from objbayes.numerics.arrays import Array, quietly, scatter

POINTS = 2**17
_MANY, _MOST_VALUES = 30_000, 10**6  # data sets and values drawn, where few sets are distinct


def uniforms(dimension: int, rng: np.random.Generator) -> Array:
    """Return evenly spread points of the open unit cube, in random order: (dimension, POINTS)."""
    shifted = (scatter(dimension, POINTS) / 2 + rng.random((dimension, 1))) % 1
    return np.asarray(rng.permutation(shifted, axis=1).clip(1e-12, 1 - 1e-12))


@quietly
def data_sets(
    design: Design, points: Array, log_weight: Array, n: int, most: int, rng: np.random.Generator
) -> tuple[Likelihood, Array]:
    """Draw data sets at weighted points u. Return the distinct ones, and how often each came."""
    weight = np.cumsum(np.exp(np.fmax(log_weight, -np.inf) - np.nanmax(log_weight)))
    count = max(min(_MANY, _MOST_VALUES // n), most) if design.model.law.form.discrete else most
    while True:
        chosen = np.searchsorted(weight, (np.arange(count) + rng.random()) / count * weight[-1])
        z = replicates(design, points[:, chosen], n, count, rng).z
        order = np.lexsort(z.transpose(0, 2, 1)).T
        z = np.take_along_axis(z, order[None], 1)
        key = (np.arcsinh(z) * (1 + rng.random((len(z), n, 1)))).sum((0, 1))
        _, first, repeats = np.unique(key, return_index=True, return_counts=True)
        if len(repeats) <= most:
            return Likelihood(design, z[:, :, first], np.ones(n)), repeats
        count = max(count // 4, most)
