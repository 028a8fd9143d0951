"""Elementary functions of expressions, with the rewrites that keep log densities finite.

Parameters enter as exp(u) or sigmoid(u). Cancelling those against the logarithms in a density
lets it be evaluated where the parameter itself would overflow, which small samples need.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from objbayes.numerics.symbolic.expression import (
    Expr,
    Operation,
    add,
    constant,
    div,
    mul,
    neg,
    square,
    sub,
    where,
)


def _always(*_: Expr) -> bool:
    return True


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _rewrite_log(x: Expr) -> Expr | None:
    if x.op is exp:
        return x.args[0]
    if x.op is sigmoid:
        return -softplus(-x.args[0])
    if x.op is sqrt:
        return 0.5 * log(x.args[0])
    if x.op in LOGARITHMS:
        return LOGARITHMS[x.op](*x.args)
    if x.op is add and x.args[0].value == 1:
        return log1p(x.args[1])
    if x.op is sub and x.args[0].value == 1 and x.args[1].op is exp:
        return log(-expm1(x.args[1].args[0]))
    if x.op is square and x.positive:
        return 2 * log(x.args[0])
    if x.op in (mul, div) and any(a.positive for a in x.args):
        first, second = map(log, x.args)
        return first + second if x.op is mul else first - second
    return None


def _rewrite_log1p(x: Expr) -> Expr | None:
    if x.op is exp:
        return softplus(x.args[0])
    if x.op is neg and x.args[0].op is exp:
        return log(1 + x)
    total = 1 + x
    return log(total) if total.positive and total.op is not add else None


def _rewrite_power(base: Expr, exponent: Expr) -> Expr | None:
    n = exponent.value
    if n is not None and n == round(n, 0) and abs(n) <= 8:
        if n <= 0:
            return constant(1) if n == 0 else 1 / power(base, -n)
        return base * power(base, n - 1) if n % 2 else square(power(base, n / 2))
    if n == 0.5:
        return sqrt(base)
    scaled = exponent.positive and base.op in (mul, div) and any(a.positive for a in base.args)
    return exp(exponent * log(base)) if base.positive or scaled else None


exp: Operation = Operation(
    "exp",
    np.exp,
    (lambda r, x: r,),
    lambda x: x.args[0] if x.op is log and x.args[0].positive else None,
    _always,
)
expm1: Operation = Operation(
    "expm1", np.expm1, (lambda r, x: exp(x),), positive=lambda x: x.positive
)
log: Operation = Operation("log", np.log, (lambda r, x: 1 / x,), _rewrite_log)
log1p: Operation = Operation(
    "log1p", np.log1p, (lambda r, x: 1 / (1 + x),), _rewrite_log1p, lambda x: x.positive
)
sqrt: Operation = Operation("sqrt", np.sqrt, (lambda r, x: 0.5 / r,), None, lambda x: x.positive)
power: Operation = Operation(
    "power",
    np.power,
    (
        lambda r, x, n: n * power(x, n - 1),
        lambda r, x, n: where(seamless(equal(r, 0)), 0, r * log(x)),
    ),
    _rewrite_power,
)
sigmoid: Operation = Operation(
    "sigmoid", lambda x: 1 / (1 + np.exp(-x)), (lambda r, x: r * sigmoid(-x),), positive=_always
)
softplus: Operation = Operation("softplus", _softplus, (lambda r, x: sigmoid(x),), None, _always)
logaddexp: Operation = Operation(
    "logaddexp",
    lambda a, b: np.maximum(a, b) + np.log1p(np.exp(np.fmin(-np.abs(a - b), 0))),
    (lambda r, a, b: sigmoid(a - b), lambda r, a, b: sigmoid(b - a)),
    lambda a, b: softplus(a) if b.value == 0 else softplus(b) if a.value == 0 else None,
)
sin: Operation = Operation("sin", np.sin, (lambda r, x: cos(x),))
cos: Operation = Operation("cos", np.cos, (lambda r, x: -sin(x),))
tan: Operation = Operation("tan", np.tan, (lambda r, x: 1 + r * r,))
sinh: Operation = Operation("sinh", np.sinh, (lambda r, x: cosh(x),))
cosh: Operation = Operation("cosh", np.cosh, (lambda r, x: sinh(x),), positive=_always)
tanh: Operation = Operation("tanh", np.tanh, (lambda r, x: 1 / square(cosh(x)),))
asin: Operation = Operation("asin", np.arcsin, (lambda r, x: 1 / sqrt(1 - x * x),))
acos: Operation = Operation("acos", np.arccos, (lambda r, x: -1 / sqrt(1 - x * x),))
atan: Operation = Operation("atan", np.arctan, (lambda r, x: 1 / (1 + x * x),))
asinh: Operation = Operation("asinh", np.arcsinh, (lambda r, x: 1 / sqrt(1 + x * x),))
atanh: Operation = Operation("atanh", np.arctanh, (lambda r, x: 1 / (1 - x * x),))

# Marks an expression whose branches join smoothly.
seamless: Operation = Operation("seamless", lambda x: x, (lambda r, x: 1,), smooth=True)

# Operations whose logarithm has a more stable form of its own.
LOGARITHMS: dict[Operation | None, Callable[..., Expr]] = {}


def _step(name: str, function: Callable[..., Any], rewrite: Any = None) -> Operation:
    """Make a piecewise-constant operation. Truth values are the numbers 0 and 1."""
    return Operation(name, lambda *args: function(*args) * 1.0, rewrite=rewrite, smooth=False)


def _compare_signs(a: Expr, b: Expr) -> Expr | None:
    """Decide a < b where one side is positive and the other a constant that is not."""
    if a.positive and b.value is not None and b.value <= 0:
        return constant(0)
    if b.positive and a.value is not None and a.value <= 0:
        return constant(1)
    return None


def _decide_equal(a: Expr, b: Expr) -> Expr | None:
    if a is b and a.op is None:
        return constant(1)
    return None if _compare_signs(a, b) is None else constant(0)


less = _step("less", np.less, _compare_signs)
less_equal = _step("less_equal", np.less_equal, _compare_signs)
equal: Operation = _step("equal", np.equal, _decide_equal)
is_finite = _step("is_finite", np.isfinite)
floor = _step("floor", np.floor)
nearest = _step("nearest", np.rint)
sign = _step("sign", np.sign, lambda x: constant(1) if x.positive else None)
absolute: Operation = Operation(
    "abs", np.abs, (lambda r, x: sign(x),), lambda x: x if x.positive else None, smooth=False
)
maximum: Operation = Operation(
    "maximum",
    np.maximum,
    (lambda r, a, b: (1 + sign(a - b)) / 2, lambda r, a, b: (1 - sign(a - b)) / 2),
    lambda a, b: b if a.value == -np.inf else a if b.value == -np.inf else None,
    lambda a, b: a.positive or b.positive,
    smooth=False,
)


def _log1p_ratio(z: Any, a: Any) -> Any:
    a = np.where(a == 0, 1e-100, a)
    return np.log1p(np.maximum(a * z, -1)) / a


def _log1p_ratio_slope(r: Expr, z: Expr, a: Expr) -> Expr:
    x = a * z
    series = -square(z) * (1 / 2 - x * (2 / 3 - x * (3 / 4 - x * (4 / 5 - x * 5 / 6))))
    return where(seamless(less(absolute(x), 1e-3)), series, (z / (1 + x) - r) / a)


# log(1 + a z) / a, through a = 0. The value needs no series, which makes it twice as quick.
log1p_ratio: Operation = Operation(
    "log1p_ratio", _log1p_ratio, (lambda r, z, a: 1 / (1 + a * z), _log1p_ratio_slope)
)


def expm1_ratio(s: Expr | float, a: Expr) -> Expr:
    """Return (exp(a s) - 1) / a, through a = 0."""
    x = a * s
    series = s * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    return where(seamless(less(absolute(x), 1e-2)), series, expm1(x) / a)


def minimum(a: Expr, b: Expr) -> Expr:
    """Return the smaller of two expressions."""
    return -maximum(-a, -b)


def logit(p: Expr) -> Expr:
    """Return log(p / (1 - p)), without rounding p where its form allows."""
    if p.op is sigmoid:
        return p.args[0]
    if p.op is exp:
        return p.args[0] - log(-expm1(p.args[0]))
    return log(p) - log(1 - p)


def times_log(factor: Expr, logarithm: Expr, finite: bool) -> Expr:
    """Return factor * logarithm, taking 0 * -inf as 0 unless the logarithm is known finite."""
    return factor * logarithm if finite else where(equal(factor, 0), 0, factor * logarithm)
