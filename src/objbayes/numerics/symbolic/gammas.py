"""Ratios of gamma functions whose arguments grow together, computed without cancellation.

Overdispersed counts and Student's t are written with such ratios, and much of their posterior mass
lies near the limit in which the arguments are huge.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from objbayes.numerics.symbolic.expression import Expr, Operation, add, ordered, sub, substitute
from objbayes.numerics.symbolic.special import betaln, lgamma, polygamma
from objbayes.numerics.symbolic.sums import collected, total, weights_of

_LARGE = 200.0
_STIRLING = {1: 1 / 12, 3: -1 / 360, 5: 1 / 1260}  # the coefficient of each power of 1 / x


def _asymptotic(order: int, q: Any, k: Any) -> Any:
    """Return the rise from q to q + k of that derivative of log-gamma, by Stirling's series."""
    step = np.log1p(k / q)
    series = {m + order: c * math.prod(range(-m, -m - order, -1)) for m, c in _STIRLING.items()}
    if order == 0:
        value = k * np.log(q) + ((q + k - 0.5) * step - k)
    else:
        value = step * (order == 1)
        series[order] = (-1) ** order * math.factorial(order - 1) / 2
        if order > 1:
            series[order - 1] = (-1) ** order * math.factorial(order - 2)
    return value + sum(c * q**-m * np.expm1(-m * step) for m, c in series.items())


@cache
def gamma_rise(order: int) -> Operation:
    """Return f(p) - f(q) as an operation on p, q and k = p - q; f is a derivative of log-gamma."""
    plain = (polygamma(order - 1) if order else lgamma).evaluate

    def evaluate(p: Any, q: Any, k: Any) -> Any:
        value = np.asarray(plain(p) - plain(q))
        if np.any(q > _LARGE):
            value, p, q, k = np.broadcast_arrays(value, p, q, k)
            large, value = np.minimum(p, q) > _LARGE, value.copy()
            value[large] = _asymptotic(order, q[large], k[large])
        return value

    slopes = (
        lambda *_: 0,  # p only spares the rounding of q + k
        lambda r, p, q, k: gamma_rise(order + 1)(p, q, k),
        lambda r, p, q, k: polygamma(order)(p),
    )
    return Operation(f"gamma_rise{order}", evaluate, slopes)


def with_gamma_ratios(expression: Expr, growing: Sequence[Expr]) -> Expr:
    """In each sum, pair the log-gammas whose arguments differ by something free of `growing`."""
    nodes = ordered([expression])
    if sum(node.op in (lgamma, betaln) and node.depends_on(*growing) for node in nodes) < 2:
        return expression
    whole = {expression, *(a for node in nodes if node.op not in (add, sub) for a in node.args)}
    new: dict[Expr, Expr] = {}
    for node in nodes:
        if node in whole and node.op in (add, sub):
            new[node] = _paired(substitute(node, new), growing)
    return substitute(expression, new)


def _paired(expression: Expr, growing: Sequence[Expr]) -> Expr:
    weights = weights_of(expression)
    gammas = [n for n in weights if n.op in (lgamma, betaln) and n.depends_on(*growing)]
    parts = [(x, sign * weights[node]) for node in gammas for x, sign in _arguments(node)]
    pairs = []
    for p, weight in [part for part in parts if part[1] > 0 and part[0].depends_on(*growing)]:
        for q in [q for q, other in parts if other == -weight]:
            if not (k := collected(p - q)).depends_on(*growing):
                pairs.append(weight * gamma_rise(0)(p, q, k))
                parts.remove((p, weight))
                parts.remove((q, -weight))
                break
    # SciPy's betaln is steadier than its three log-gammas, unless they all pair off.
    broken = any(n.op is betaln for n in gammas) and any(x.depends_on(*growing) for x, _ in parts)
    if len(gammas) < 2 or not pairs or broken:
        return expression
    rest = total({node: weight for node, weight in weights.items() if node not in gammas})
    return sum((*pairs, *(weight * lgamma(x) for x, weight in parts)), rest)


def _arguments(node: Expr) -> list[tuple[Expr, int]]:
    """Return the argument and sign of each log-gamma in `node`."""
    if node.op is lgamma:
        return [(node.args[0], 1)]
    a, b = node.args
    return [(a, 1), (b, 1), (a + b, -1)]
