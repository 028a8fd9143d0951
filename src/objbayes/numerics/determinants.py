"""Log determinants of many Gram matrices at once."""

import numpy as np

from objbayes.numerics.arrays import Array, quietly

_ZERO = 1e-12


def by_cholesky(lower: Array) -> Array:
    """Return log sqrt(det) of matrices (d, d, P), overwriting their lower triangles.

    The result is NaN where a pivot has lost more than half of its digits.
    """
    d = len(lower)
    diagonal = lower[range(d), range(d)]
    for j in range(d):
        if j:
            lower[j:, j] -= np.einsum("ikp,kp->ip", lower[j:, :j], lower[j, :j])
        lower[j:, j] /= np.sqrt(lower[j, j])
    pivots = lower[range(d), range(d)]
    accurate = ((pivots * pivots > 1e-7 * diagonal) & (diagonal > 1e-280)).all(0)
    return np.where(accurate, np.log(pivots).sum(0), np.nan)


@quietly
def by_elimination(rows: Array, log_scales: Array) -> Array:
    """Return log sqrt(det A'A), where A is `rows` (P, m, d) times exp(`log_scales`) (P, m).

    The scales may differ by any amount. The heaviest row is eliminated first, and what is left of
    a row that it determines is set to exactly 0, so that it cannot swamp the lighter ones.
    """
    heights = np.abs(rows).max(2)
    absent = (log_scales == -np.inf) | (heights == 0)
    rows = np.where(absent[..., None], 0.0, rows / heights[..., None])
    log_scales = np.where(absent, -np.inf, log_scales + np.log(heights))
    widths = np.abs(rows).max(1)
    rows /= widths[:, None]
    lengths = np.linalg.norm(rows, axis=2)
    rows, log_scales = np.nan_to_num(rows / lengths[..., None]), log_scales + np.log(lengths)
    point, total, columns = np.arange(len(rows)), np.log(widths).sum(1), []
    for _ in range(rows.shape[2]):
        lengths = np.linalg.norm(rows, axis=2)
        rows[lengths < _ZERO] = 0.0
        sizes = log_scales + np.log(np.where(lengths < _ZERO, 0.0, lengths))
        best = sizes.argmax(1)
        axis = rows[point, best] / lengths[point, best, None]
        along = (rows @ axis[..., None])[..., 0]
        rows -= along[..., None] * axis[:, None]
        shares = along * np.exp(log_scales - sizes[point, best, None])
        columns.append(np.where(along == 0, 0.0, shares))
        total += sizes[point, best]
    bounded = np.stack(columns, axis=1)
    return np.asarray(total + 0.5 * np.linalg.slogdet(np.nan_to_num(bounded @ bounded.mT))[1])
