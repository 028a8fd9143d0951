"""The expression graph: interned nodes, substitution and differentiation."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

Slope = Callable[..., "Expr | float"]


@dataclass(frozen=True, eq=False)
class Operation:
    """An elementwise function of arrays. Calling it on expressions builds a node.

    `slopes[i](result, *arguments)` is its partial derivative in argument i; without slopes it is
    piecewise constant. `rewrite(*arguments)` may return a simpler or more stable equivalent, and
    `positive(*arguments)` says whether the result is known to exceed zero.
    """

    name: str
    evaluate: Callable[..., Any]
    slopes: Sequence[Slope] = ()
    rewrite: Callable[..., Expr | None] | None = None
    positive: Callable[..., bool] | None = None
    smooth: bool | None = None  # by default, as smooth as its arguments

    @property
    def is_step(self) -> bool:
        """Whether it jumps between constant values, which its zero derivative does not show."""
        return self.smooth is False and not self.slopes

    def __call__(self, *operands: Expr | float) -> Expr:
        args = tuple(a if isinstance(a, Expr) else constant(a) for a in operands)
        if all(a.value is not None for a in args):
            with np.errstate(all="ignore"):
                return constant(self.evaluate(*(np.float64(a.value) for a in args)))
        if self in _ARITHMETIC and any(a.value != a.value for a in args):
            return constant(np.nan)
        if self.rewrite is not None and (simpler := self.rewrite(*args)) is not None:
            return simpler
        # The key holds identities, so that it keeps no node alive.
        return _intern((id(self), *map(id, args)), self, args, None, None)


class Expr:
    """A constant, a variable or an operation on expressions. Equal expressions are one object."""

    __slots__ = ("__weakref__", "args", "free", "name", "op", "positive", "smooth", "value")

    def __init__(
        self, op: Operation | None, args: tuple[Expr, ...], value: float | None, name: str | None
    ) -> None:
        self.op, self.args, self.value, self.name = op, args, value, name
        self.free: frozenset[str] = frozenset([name] if name else []).union(*(a.free for a in args))
        declared = op.smooth if op else True
        self.smooth: bool = all(a.smooth for a in args) if declared is None else declared
        self.positive: bool = (
            value > 0 if value is not None else bool(op and op.positive and op.positive(*args))
        )

    def __repr__(self, depth: int = 6) -> str:
        if self.op is None:
            return self.name or repr(self.value)
        inside = ", ".join(a.__repr__(depth - 1) for a in self.args) if depth else "..."
        return f"{self.op.name}({inside})"

    def depends_on(self, *others: Expr) -> bool:
        """Say whether any of the variables `others` appears in this expression."""
        return any(other.name in self.free for other in others)

    def __add__(self, other: Expr | float) -> Expr:
        return add(self, other)

    def __radd__(self, other: float) -> Expr:
        return add(other, self)

    def __sub__(self, other: Expr | float) -> Expr:
        return sub(self, other)

    def __rsub__(self, other: float) -> Expr:
        return sub(other, self)

    def __mul__(self, other: Expr | float) -> Expr:
        return mul(self, other)

    def __rmul__(self, other: float) -> Expr:
        return mul(other, self)

    def __truediv__(self, other: Expr | float) -> Expr:
        return div(self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return div(other, self)

    def __neg__(self) -> Expr:
        return neg(self)


_NODES: WeakValueDictionary[object, Expr] = WeakValueDictionary()
_LOCK = Lock()


def _intern(
    key: object, op: Operation | None, args: tuple[Expr, ...], value: float | None, name: str | None
) -> Expr:
    with _LOCK:
        node = _NODES.get(key)
        if node is None:
            node = _NODES[key] = Expr(op, args, value, name)
    return node


def constant(value: Any) -> Expr:
    """Return the expression for a number."""
    number = float(value)
    return _intern(("constant", repr(number)), None, (), number, None)


def variable(name: str) -> Expr:
    """Return the real variable called `name`."""
    return _intern(name, None, (), None, name)


def variables(prefix: str, count: int) -> list[Expr]:
    """Return the variables prefix0, prefix1, ..."""
    return [variable(f"{prefix}{i}") for i in range(count)]


def _rewrite_add(a: Expr, b: Expr) -> Expr | None:
    if a.value == 0 or b.value == 0:
        return b if a.value == 0 else a
    if b.op is neg:
        return a - b.args[0]
    if a.op is neg:
        return b - a.args[0]
    return b + a if b.value is not None else None


def _rewrite_sub(a: Expr, b: Expr) -> Expr | None:
    if b.value == 0:
        return a
    if a.value == 0:
        return -b
    if a is b:
        return constant(0)
    if b.op is neg:
        return a + b.args[0]
    if a.op is add and b in a.args:
        return a.args[a.args[0] is b]
    if a.value == 1 and b.op is not None and b.op.name in ("sigmoid", "ndtr"):
        return b.op(-b.args[0])
    return None


def _rewrite_mul(a: Expr, b: Expr) -> Expr | None:
    if b.value is not None:
        return b * a
    if a.value in (0, 1, -1):
        return a if a.value == 0 else b if a.value == 1 else -b
    if a.value is not None and b.op is mul and b.args[0].value is not None:
        return (a * b.args[0]) * b.args[1]
    return square(a) if a is b else None


def _rewrite_div(a: Expr, b: Expr) -> Expr | None:
    if a.value == 0:
        return a
    if b.value:
        return (1 / b.value) * a
    return constant(1) if a is b else None


add: Operation = Operation(
    "add",
    operator.add,
    (lambda *_: 1, lambda *_: 1),
    _rewrite_add,
    lambda a, b: a.positive and b.positive,
)
sub: Operation = Operation("sub", operator.sub, (lambda *_: 1, lambda *_: -1), _rewrite_sub)
mul: Operation = Operation(
    "mul",
    operator.mul,
    (lambda r, a, b: b, lambda r, a, b: a),
    _rewrite_mul,
    lambda a, b: a.positive and b.positive,
)
div: Operation = Operation(
    "div",
    np.divide,
    (lambda r, a, b: 1 / b, lambda r, a, b: -r / b),
    _rewrite_div,
    lambda a, b: a.positive and b.positive,
)
neg: Operation = Operation(
    "neg", operator.neg, (lambda *_: -1,), lambda a: a.args[0] if a.op is neg else None
)
square: Operation = Operation(
    "square", np.square, (lambda r, a: 2 * a,), positive=lambda a: a.positive
)
_ARITHMETIC = frozenset([add, sub, mul, div])
where: Operation = Operation(
    "where",
    np.where,
    rewrite=lambda c, a, b: a if a is b else None if c.value is None else a if c.value else b,
    positive=lambda c, a, b: a.positive and b.positive,
)


def ordered(outputs: Iterable[Expr]) -> list[Expr]:
    """List every node beneath `outputs`, each after its arguments."""
    done: dict[Expr, None] = {}
    pending = list(outputs)
    while pending:
        missing = [a for a in pending[-1].args if a not in done]
        if missing:
            pending.extend(missing)
        else:
            done[pending.pop()] = None
    return list(done)


def substitute(expression: Expr, replacements: Mapping[Expr, Expr | float]) -> Expr:
    """Replace nodes of `expression`, all at once, and simplify the result."""
    new = {k: v if isinstance(v, Expr) else constant(v) for k, v in replacements.items()}
    for node in ordered([expression]):
        if node not in new:
            args = tuple(new[a] for a in node.args)
            new[node] = node if node.op is None or args == node.args else node.op(*args)
    return new[expression]


def derivative(expression: Expr, wrt: Expr) -> Expr:
    """Differentiate `expression` in the variable `wrt`, in forward mode."""
    zero = constant(0)
    tangent = {wrt: constant(1)}
    for node in ordered([expression]):
        if node.op is None or wrt.name not in node.free:
            continue
        inner = [tangent.get(a, zero) for a in node.args]
        if node.op is where:
            tangent[node] = where(node.args[0], inner[1], inner[2])
        elif node.op is div:
            tangent[node] = (inner[0] - node * inner[1]) / node.args[1]
        else:
            terms = zip(node.op.slopes, inner, strict=False)
            tangent[node] = sum(
                (t * slope(node, *node.args) for slope, t in terms if t.value != 0), zero
            )
    return tangent.get(expression, zero)


def jumps_in(expression: Expr, *variables: Expr) -> bool:
    """Say whether `expression` holds a step function of any of `variables`."""
    return any(n.op and n.op.is_step and n.depends_on(*variables) for n in ordered([expression]))


def affine_slopes(expression: Expr, variables: Sequence[Expr]) -> list[float] | None:
    """Return the constant slopes of `expression` in `variables`, or None if it is not affine."""
    slopes = [derivative(expression, x).value for x in variables]
    if None in slopes or jumps_in(expression, *variables):
        return None
    return [slope or 0.0 for slope in slopes]
