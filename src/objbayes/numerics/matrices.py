"""Linear algebra on batches in which some members are singular."""

import numpy as np

from objbayes.numerics.arrays import Array

_SINGULAR = 1e-11  # least eigenvalue of a matrix with a unit diagonal


def solve(matrices: Array, right: Array) -> Array:
    """Solve a batch of linear systems, giving NaN for the singular ones."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(matrices)[0] == 0)[:, None, None]
        return np.linalg.solve(np.where(singular, np.nan, matrices), right)


def inverse(matrices: Array) -> Array:
    """Invert each positive definite matrix, giving NaN for the others."""
    size = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    outer = size[..., None] * size[..., None, :]
    scaled = np.nan_to_num(matrices / outer, posinf=0.0, neginf=0.0)
    good = (np.linalg.eigvalsh(scaled)[..., :1] > _SINGULAR)[..., None]
    result = np.linalg.inv(np.where(good, scaled, np.eye(size.shape[-1])))
    return np.where(good, result / outer, np.nan)
