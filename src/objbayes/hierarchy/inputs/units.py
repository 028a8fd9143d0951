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


@dataclass(frozen=True, eq=False)
class Frame:
    """The units in the well-conditioned terms in which posteriors are computed.

    Outcome j is `fitted` + `scale[j]` times `y`, and β is `origin` + `transform` @ b, where b
    multiplies `design`. The last axis of `y`, `fitted` and `origin` runs over data sets.
    """

    y: Array  # (m, k, members); zero where missing
    cov: Array
    design: Array
    seen: Array
    scale: Array
    fitted: Array
    origin: Array
    transform: Array

    @classmethod
    def of(cls, units: Units, scale: Array, last: Array, x: Array | None = None) -> "Frame":
        """Standardise `units`, or data sets `x` (m, k, members) like them.

        The coefficients `last` depend only on as many final items of b, through an upper triangle.
        """
        x = units.x[..., None] if x is None else x
        seen, size = units.seen, units.design.shape[2]
        order = np.argsort(last, kind="stable")
        se = units.se[seen][:, None]
        basis, triangle = np.linalg.qr(units.design[seen][:, order] / se)
        transform = np.empty((size, size))
        transform[order] = np.linalg.inv(triangle)
        origin = transform @ (basis.T @ (x[seen] / se))
        fitted = units.design @ origin
        return cls(
            np.where(seen[..., None], x - fitted, 0.0) / scale[:, None],
            units.cov / scale / scale[:, None],
            units.design @ transform / scale[:, None],
            seen,
            scale,
            fitted,
            origin,
            transform,
        )
