"""Rewrites the tabulated factors of a prior as piecewise polynomials, for any language."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from objbayes.errors import ModelError
from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic import Expr

DEGREE = 9
_AIM, _WORST = 2e-8, 1e-5  # errors in the log density
_MOST_PIECES = 400


class NotWritable(ModelError):
    """The reason why a prior has no source code."""


@dataclass(frozen=True)
class Pieces:
    """Between knots i and i + 1, a polynomial in t from -1 to 1, with the highest power first."""

    knots: Array
    coefficients: Array


def _limits(x: Expr) -> tuple[float, float]:
    """Bound an expression that has been clipped to a range."""
    name = x.op.name if x.op else ""
    if x.value is not None:
        return x.value, x.value
    if name not in ("neg", "asinh", "maximum"):
        return -math.inf, math.inf
    lows, highs = zip(*map(_limits, x.args), strict=True)
    if name == "neg":
        return -highs[0], -lows[0]
    if name == "asinh":
        return math.asinh(lows[0]), math.asinh(highs[0])
    return max(lows), max(highs)


def _line(node: Expr, middle: float) -> Array:
    """Return the coefficients of a tail about `middle`, which must stay straight beyond it."""
    assert node.op is not None
    t = np.array([-1, 1, 40 * np.sign(middle)])
    left, right, far = node.op.evaluate(middle + t)
    line = np.append(np.zeros(DEGREE - 1), [(right - left) / 2, (right + left) / 2])
    if not abs(np.polyval(line, t[2]) - far) < _WORST:
        raise NotWritable("it has a numerical factor whose tails have no simple form")
    return line


@quietly
def pieces_of(node: Expr) -> Pieces:
    """Approximate the operation of `node` over all the values that its argument can take."""
    assert node.op is not None
    if len(node.args) > 1:
        raise NotWritable(
            f"it has a numerical factor in {len(node.args)} variables at once, and only factors in "
            "one variable can be written as tables"
        )
    low, high = _limits(node.args[0])
    done: list[tuple[float, Array]] = []
    if math.isfinite(high - low):
        spans = np.array([[low], [high]])
    else:  # the two outermost pieces are straight lines, and they run on without end
        edge = math.ceil(np.abs(grids.nodes(1)).max())
        spans, high = np.array([[-edge], [edge]], float), edge + 2
        done += [(-high, _line(node, -edge - 1)), (edge, _line(node, edge + 1))]
    nodes, checks = chebyshev.chebpts1(DEGREE + 1), np.linspace(-1, 1, 2 * DEGREE + 3)
    while spans.size:
        middle, half = spans.mean(0), np.ptp(spans, axis=0) / 2
        values = node.op.evaluate(middle + half * np.append(nodes, checks)[:, None])
        unknown = ~np.isfinite(values)
        fitted = np.linalg.solve(polynomial.polyvander(nodes, DEGREE), values[: len(nodes)])
        error = np.abs(polynomial.polyval(checks, fitted).T - values[len(nodes) :]).max(0)
        slack = 1e-10 * np.abs(values).max(0)
        # The factor is itself only so accurate, so a short piece is not chased through its noise.
        good = error <= slack + np.where(half < 0.1, _WORST, _AIM)
        # Where the factor cannot be computed the source gives NaN too, which a sampler rejects.
        blank = unknown.all(0) | (unknown.any(0) & (half < 0.01))
        fitted[:, blank], fitted[0, blank], good = 0.0, np.nan, good | blank
        done += zip(spans[0, good], fitted[::-1].T[good], strict=True)
        spans = np.hstack([[spans[0, ~good], middle[~good]], [middle[~good], spans[1, ~good]]])
        if len(done) + spans.shape[1] > _MOST_PIECES or (half < 1e-9).any():
            raise NotWritable(f"a numerical factor needs more than {_MOST_PIECES} pieces")
    starts, rows = zip(*sorted(done, key=lambda piece: piece[0]), strict=True)
    return Pieces(np.array([*starts, high], float), np.array(rows))
