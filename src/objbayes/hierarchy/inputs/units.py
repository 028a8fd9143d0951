"""The data of the model x_i ~ N(θ_i, Σ_i), θ_i ~ N(Z_i β, V), for m units with k outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Noise:
    """Says that each Σ_i is an estimate, on `df` degrees of freedom.

    With `sizes`, Σ_i is an unknown matrix divided by the unit's size; without, it is known up to a
    factor. With `pooled`, the units share that matrix or factor, and `df` are their contributions.
    `sd` is the estimated standard deviation of one observation, of shape (m, k) or (m, 1).
    """

    df: Array
    sd: Array
    pooled: bool = False
    sizes: Array | None = None


@dataclass(frozen=True, eq=False)
class Units:
    """Estimates `x` (m, k), NaN where missing, with covariances (m, k, k) and design (m, k, l).

    The rows and columns of `cov` that belong to a missing outcome are zero.
    """

    x: Array
    cov: Array
    design: Array
    coefficients: Sequence[str]
    noise: Noise | None = None

    @property
    def m(self) -> int:
        """The number of units."""
        return len(self.x)

    @property
    def k(self) -> int:
        """The number of outcomes."""
        return int(self.x.shape[1])

    @cached_property
    def seen(self) -> Array:
        """Which outcomes each unit reports."""
        return np.asarray(~np.isnan(self.x))

    @cached_property
    def se(self) -> Array:
        """The standard errors, of shape (m, k); NaN where the outcome is missing."""
        return np.where(self.seen, np.sqrt(self.cov.diagonal(0, 1, 2)), np.nan)

    @cached_property
    def typical_se(self) -> Array:
        """The median of each outcome's standard errors."""
        ranked, count, outcomes = np.sort(self.se, 0), self.seen.sum(0), np.arange(self.k)
        return np.asarray(ranked[[(count - 1) // 2, count // 2], outcomes].mean(0))

    @cached_property
    def intercepts(self) -> Array:
        """Which columns of the design are the same in every unit."""
        return np.asarray((self.design == self.design[0]).all((0, 1)))
