"""Limits that are written into a log density as `where(condition, value, -inf)`."""

from collections.abc import Callable

import numpy as np

from objbayes.models.form import Form
from objbayes.numerics.arrays import quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variable
from objbayes.numerics.symbolic import expression as e
from objbayes.numerics.symbolic import functions as f

Fence = tuple[Expr, Expr]  # the density is zero unless the first is below the second


def fences(log_density: Expr) -> list[Fence]:
    """List the inequalities that must hold for a sum of log terms to exceed -inf."""
    node, args = log_density, log_density.args
    if node.smooth:
        return []
    if node.op is e.where and -np.inf in (args[1].value, args[2].value):
        wanted = args[2].value == -np.inf
        return _inequalities(args[0], wanted) + fences(args[1 if wanted else 2])
    if node.op is f.log:
        inside = args[0]
        if inside.op is e.where and 0 in (inside.args[1].value, inside.args[2].value):
            return _inequalities(inside.args[0], inside.args[2].value == 0)
        return _inequalities(inside, True)
    if node.op is e.add:
        return fences(args[0]) + fences(args[1])
    return fences(args[0]) if node.op is e.sub else []


def _inequalities(condition: Expr, wanted: bool) -> list[Fence]:
    """List what must hold for a truth value, 0 or 1, to be `wanted`."""
    op, args = condition.op, condition.args
    if op in (f.less, f.less_equal):
        low, high = args if wanted else args[::-1]
        if low.op is f.absolute:
            return [(low.args[0], high), (-high, low.args[0])]
        return [(low, high)]
    if op is e.sub and args[0].value == 1:
        return _inequalities(args[1], not wanted)
    if op is f.equal and args[1].value == 0:
        return _inequalities(args[0], not wanted)
    if op is e.mul and wanted:  # both
        return _inequalities(args[0], True) + _inequalities(args[1], True)
    if op is e.where and args[1].value == 1 and not wanted:  # neither
        return _inequalities(args[0], False) + _inequalities(args[2], False)
    return _inequalities(args[0], True) if op is e.div and wanted else []


@quietly
def hidden_ends(form: Form) -> tuple[Expr, Expr] | None:
    """Return the ends, in y, of a support that moves although a fixed one was declared."""
    domain = form.domains[0]
    if form.is_vector or callable(form.model.support) or domain.discrete or domain.periodic:
        return None
    if not fences(form.logpdf):
        return None
    y, given = variable("y"), [*form.u, *form.c]
    points = 5 * scatter(len(given), 30)
    lows, highs = [constant(domain.low)], [constant(domain.high)]
    for below, above in fences(form.scalar(form.model.logpdf, "log density", y)):
        slope = derivative(above - below, y)
        if not slope.depends_on(y):
            signs = Program([slope], given)(*points)[0]
            if np.all(signs > 0) or np.all(signs < 0):
                (lows if np.all(signs > 0) else highs).append(_solve(below, above, y))

    def innermost(ends: list[Expr], sign: int) -> Expr | None:
        values = sign * stack(Program(ends, given)(*points), (30,))
        best = np.flatnonzero((values >= values.max(0)).all(1))
        return ends[best[0]] if best.size else None

    low, high = innermost(lows, 1), innermost(highs, -1)
    if low is None or high is None or not (low.depends_on(*form.u) or high.depends_on(*form.u)):
        return None
    return low, high


def _solve(left: Expr, right: Expr, y: Expr) -> Expr:
    """Solve a linear equation in y, by undoing its operations where y appears once."""
    if right.depends_on(y):
        left, right = right, left
    while left is not y:
        varying = [a.depends_on(y) for a in left.args]
        if right.depends_on(y) or sum(varying) != 1 or left.op not in _UNDO:
            return -substitute(left - right, {y: 0}) / derivative(left - right, y)
        side = varying.index(True)
        right, left = _UNDO[left.op][side](right, left.args[-1 - side]), left.args[side]
    return right


_UNDO: dict[e.Operation | None, tuple[Callable[[Expr, Expr], Expr], ...]] = {
    e.add: (e.sub, e.sub),
    e.sub: (e.add, lambda result, other: other - result),
    e.mul: (e.div, e.div),
    e.div: (e.mul, e.mul),
}
