"""A spline of one variable as an operation that is defined on the whole line."""

from functools import cache

import numpy as np
from scipy.interpolate import BSpline, PPoly

from objbayes.numerics.symbolic import Operation


def continued(spline: BSpline) -> Operation:
    """Return the spline, continued along its tangents beyond its first and last knots."""
    pieces = PPoly.from_spline(spline)
    low, high = pieces.x[[0, -1]]
    lines = np.zeros((len(pieces.c), 2))
    lines[-2] = spline([low, high], 1)
    lines[-1] = spline([low, high])
    # The first piece is made empty, so that the line before it is written about `low` too.
    breaks = np.concatenate([[low], pieces.x, [high + 1]])
    return _operation(PPoly(np.hstack([lines[:, :1], pieces.c, lines[:, 1:]]), breaks))


def _operation(function: PPoly) -> Operation:
    slope = cache(lambda: _operation(function.derivative()))
    return Operation("spline", function, [lambda result, x: slope()(x)])
