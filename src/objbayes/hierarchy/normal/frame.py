"""The units in the well-conditioned terms in which posteriors are computed."""

from dataclasses import dataclass

import numpy as np

from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """Outcome j is `fitted` + `scale[j]` times `y`, and β is `origin` + `transform` @ b.

    It is b that multiplies `design`. The last axis of `y`, `fitted` and `origin` runs over data
    sets.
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
    def of(cls, units: Units, prior: Hyperprior, x: Array | None = None) -> "Frame":
        """Standardise `units`, or data sets `x` (m, k, members) like them.

        Shrunk coefficients depend only on as many final items of b, through an upper triangle.
        """
        x = units.x[..., None] if x is None else x
        seen, size, scale = units.seen, units.design.shape[2], prior.scale
        order = np.argsort(prior.shrunk, kind="stable") if prior.basis is None else np.arange(size)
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
