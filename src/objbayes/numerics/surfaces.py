"""A costly function of two variables as a spline, quick to evaluate at millions of points."""

from collections.abc import Sequence

import numpy as np

from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, variables
from objbayes.numerics.tables import Costly, direct

_NODES = 0.7 * (np.arange(-21, 22) + 0.13)
_STEP, _SIZE = 0.14, 421  # of a finer grid that reaches twice as far


def surface(function: Costly, x: Sequence[Expr]) -> tuple[Expr, float] | None:
    """Return `function(x)`, continued along straight lines far out, and its error near 0."""
    from scipy.ndimage import map_coordinates, spline_filter

    values = function(np.reshape(np.meshgrid(_NODES, _NODES, indexing="ij"), (2, -1)))
    spline = grids.interpolant(values.reshape(len(_NODES), -1), _NODES)
    if spline is None:
        return None
    names, middle = variables("x", 2), _SIZE // 2
    fine = _STEP * (np.arange(_SIZE) - middle)
    grid = Program([spline(*names)], names)(fine[:, None], fine)[0]
    coefficients, reach = spline_filter(grid), _STEP * (middle - 20)

    def cubic(at: Array) -> Array:
        return np.asarray(map_coordinates(coefficients, at / _STEP + middle, prefilter=False))

    def evaluate(at: Array) -> Array:
        inside = np.clip(np.nan_to_num(at), -reach, reach)
        value, past = cubic(inside), at - inside
        for axis in (0, 1):
            if (far := np.flatnonzero(past[axis])).size:
                back = inside[:, far] - np.eye(2)[axis, :, None] * np.sign(past[axis, far])
                value[far] += (cubic(inside[:, far]) - cubic(back)) * np.abs(past[axis, far])
        return value

    trials = stack(5 * scatter(2, 40))
    miss = np.abs(evaluate(trials) - function(trials))
    return direct(evaluate, 2)(*x), float(np.nanmax(miss, initial=0.0))
