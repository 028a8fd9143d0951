"""The increasing map from the real line to a quantity's own values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.domains import Domain, between, positive, real
from objbayes.numerics.arrays import Array, quietly, scatter, scatter_widely, stack
from objbayes.numerics.roots import inverse_of
from objbayes.numerics.symbolic import Expr, Operation, Program, derivative, substitute, variable
from objbayes.numerics.symbolic import expression as e
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic import special as s
from objbayes.numerics.tables import is_costly

V = variable("v")
_GRID = np.array([-np.inf, *np.sinh(np.sinh(np.linspace(-5, 5, 240))), np.inf])

# Inverses of monotone operations with one varying argument: inverse(result, *arguments).
_INVERSES: dict[Operation | None, Callable[..., Expr]] = {
    e.add: lambda r, a, b: r - a,
    e.sub: lambda r, a, b: a - r if b.value is None else r + b,
    e.mul: lambda r, a, b: r / a,
    e.neg: lambda r, a: -r,
    f.exp: lambda r, a: f.log(r),
    f.expm1: lambda r, a: f.log1p(r),
    f.sigmoid: lambda r, a: f.logit(r),
    f.softplus: lambda r, a: f.log(f.expm1(r)),
    f.tanh: lambda r, a: f.atanh(r),
    s.ndtr: lambda r, a: s.ndtri(r),
    s.log_ndtr: lambda r, a: s.ndtri(f.exp(r)),
}
_INVERSES_OF_POSITIVE: dict[Operation | None, Callable[..., Expr]] = {
    e.div: lambda r, a, b: a / r,
    e.square: lambda r, a: f.sqrt(r),
    f.sqrt: lambda r, a: e.square(r),
    f.log: lambda r, a: f.exp(r),
    f.log1p: lambda r, a: f.expm1(r),
}


class Scale:
    """An increasing map from the real line onto (low, high), as expressions of the variable V."""

    def __init__(self, forward: Expr, inverse: Expr) -> None:
        self.forward, self.inverse = forward, inverse
        self._forward, self._inverse = Program([forward], [V]), Program([inverse], [V])
        values = self.value(_GRID)
        self.low, self.high = (float(x) + 0.0 for x in values[~np.isnan(values)][[0, -1]])

    @classmethod
    def of(cls, domain: Domain) -> "Scale":
        """Return the usual map onto a domain."""
        return cls(domain.constrain(V), domain.unconstrain(V))

    @quietly
    def value(self, v: Any) -> Array:
        """Return the quantity at `v`."""
        return np.asarray(self._forward(v)[0])

    @quietly
    def coordinate(self, x: Any) -> Array:
        """Invert `value`, giving -inf and inf beyond the range."""
        return np.where(
            x <= self.low, -np.inf, np.where(x >= self.high, np.inf, self._inverse(x)[0])
        )

    @cached_property
    def _slope(self) -> Program:
        return Program([f.log(derivative(self.forward, V))], [V])

    @quietly
    def log_slope(self, v: Any) -> Array:
        """Return the logarithm of the derivative of `value`."""
        return np.asarray(self._slope(v)[0])


@quietly
def straighten(value: Expr, u: Sequence[Expr]) -> tuple[Expr, Scale]:
    """Write `value` as a scale's image of an expression that ranges over the real line.

    Monotone outer operations are peeled off, which often leaves something linear in a coordinate.
    """
    few = (radius * scatter(len(u), 8) for radius in (0.5, 1.5, 3.0))
    trials = few if is_costly(value) else [scatter_widely(len(u), 300)]
    program = Program([value], u)
    if not any(np.isfinite(program(*points)[0]).any() for points in trials):
        raise ModelError(
            "The quantity is infinite or undefined at all parameter values. Look for a division by "
            "zero, or the logarithm of a negative number."
        )
    core, forward, inverse = value, V, V
    while len(varying := [a for a in core.args if a.value is None]) == 1:
        undo = _INVERSES.get(core.op)
        undo = undo or (_INVERSES_OF_POSITIVE.get(core.op) if varying[0].positive else None)
        if undo is None:
            break
        forward = substitute(forward, {V: substitute(core, {varying[0]: V})})
        core, inverse = varying[0], undo(inverse, *core.args)
    core, outer, inverse = _through_one_node(core, inverse, u)
    forward = substitute(forward, {V: outer})
    scale = Scale(forward, inverse)
    if scale.low > scale.high:
        return -core, Scale(substitute(forward, {V: -V}), -inverse)
    return core, scale


def _through_one_node(value: Expr, result: Expr, u: Sequence[Expr]) -> tuple[Expr, Expr, Expr]:
    """Find the innermost node of which `value` is a monotone function.

    Return that node on the real line, the function of V, and the function's inverse at `result`.
    """
    for node in e.ordered([value]):
        if node.free != value.free or (outer := substitute(value, {node: V})).free != V.free:
            continue
        domain = real if node.op is None else _range(node, u)
        outer = substitute(outer, {V: domain.constrain(V)})
        if node is value:
            return domain.unconstrain(node), outer, domain.unconstrain(result)
        values = Program([outer], [V])(_GRID[1:-1])[0]
        defined = not np.isnan(values[np.abs(_GRID[1:-1]) < 30]).any()
        values = np.clip(values[~np.isnan(values)], -1e300, 1e300)
        steps = np.diff(values) / (1e-9 * np.abs(values[1:]) + 1e-300)
        if defined and (steps > 1).any() != (steps < -1).any():
            return domain.unconstrain(node), outer, inverse_of(outer, V, [])(result)
    raise AssertionError("the last node is the value itself")


def _range(value: Expr, u: Sequence[Expr]) -> Domain:
    """Find the bounds that `value` approaches as the coordinates go far out."""
    if is_costly(value):
        return positive if value.positive else real
    cloud = scatter(len(u), 300)
    program = Program([value], u)
    near, far, farther = (stack(program(*(cloud * r)), (300,))[0] for r in (1.5, 60, 200))
    anywhere = stack(program(*scatter_widely(len(u), 1500)), (1500,))[0]  # in any units
    bounds = []
    for sign in (1, -1):
        least, lower = (np.fmin.reduce(sign * x) for x in (far, farther))
        settled = np.isfinite(lower) and abs(least - lower) < 1e-9 * (1 + abs(lower))
        attained = not np.fmin.reduce(sign * near) > lower + 1e-9 * abs(lower)
        settled = settled and (value.smooth or not attained)  # a smooth value only rounds onto it
        settled = settled and not (sign * anywhere < lower - 1e-9 * (1 + abs(lower))).any()
        bounds.append(sign * (round(float(lower), 12) if settled else -np.inf))
    if value.positive and bounds[0] < 1e-12:
        bounds[0] = 0.0
    if bounds[0] < bounds[1]:
        return between(*bounds)
    return positive if value.positive else real
