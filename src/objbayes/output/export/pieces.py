"""Rewrites the tabulated factors of a prior as piecewise polynomials, for any language."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from objbayes.errors import ModelError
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
    if not math.isfinite(high - low):
        raise NotWritable("it has a numerical factor whose tails have no simple form")
    nodes, checks = chebyshev.chebpts1(DEGREE + 1), np.linspace(-1, 1, 2 * DEGREE + 3)
    done: list[tuple[float, Array]] = []
    spans = np.array([[low], [high]])
    while spans.size:
        middle, half = spans.mean(0), np.ptp(spans, axis=0) / 2
        values = node.op.evaluate(middle + half * np.append(nodes, checks)[:, None])
        if not np.isfinite(values).all():
            raise NotWritable("a numerical factor cannot be computed over its whole range")
        fitted = np.linalg.solve(polynomial.polyvander(nodes, DEGREE), values[: len(nodes)])
        error = np.abs(polynomial.polyval(checks, fitted).T - values[len(nodes) :]).max(0)
        slack = 1e-10 * np.abs(values).max(0)
        # The factor is itself only so accurate, so a short piece is not chased through its noise.
        good = error <= slack + np.where(half < 0.1, _WORST, _AIM)
        done += zip(spans[0, good], fitted[::-1].T[good], strict=True)
        spans = np.hstack([[spans[0, ~good], middle[~good]], [middle[~good], spans[1, ~good]]])
        if len(done) + spans.shape[1] > _MOST_PIECES or (half < 1e-9).any():
            raise NotWritable(f"a numerical factor needs more than {_MOST_PIECES} pieces")
    starts, rows = zip(*sorted(done, key=lambda piece: piece[0]), strict=True)
    return Pieces(np.array([*starts, high]), np.array(rows))
