"""What each JAX primitive does to object arrays of expressions."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import distributions as d
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic import special as s
from objbayes.numerics.symbolic.expression import (
    Expr,
    add,
    constant,
    div,
    mul,
    neg,
    square,
    sub,
    where,
)


class UntranslatableError(Exception):
    """The function uses something that has no form as a scalar expression."""


def elementwise(function: Callable[..., Any], *args: Any) -> Array:
    """Apply `function` to the items of object arrays, broadcasting them."""
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(args), 1)(*args), dtype=object)


def _select(index: Expr, *cases: Expr) -> Expr:
    if len(cases) > 2 and index.op is where:
        return where(index.args[0], *(_select(branch, *cases) for branch in index.args[1:]))
    if len(cases) == 2:
        return where(index, cases[1], cases[0])
    return where(f.equal(index, len(cases) - 1), cases[-1], _select(index, *cases[:-1]))


def _truncate(x: Expr) -> Expr:
    return f.sign(x) * f.floor(f.absolute(x))


def _polygamma(order: Expr, x: Expr) -> Expr:
    if order.value is None:
        raise UntranslatableError
    return s.polygamma(int(order.value))(x)


def _divide(a: Expr, b: Expr) -> Expr:
    if a.value == 1 and b.op is add and b.args[0].value == 1 and b.args[1].op is f.exp:
        return f.sigmoid(-b.args[1].args[0])
    return div(a, b)


def _either(a: Expr, b: Expr) -> Expr:
    return where(a, 1, b) if b.value is None else where(b, 1, a)


_SCALAR: dict[str, Callable[..., Expr]] = {
    "add": add,
    "add_any": add,
    "sub": sub,
    "mul": mul,
    "div": _divide,
    "neg": neg,
    "rem": lambda a, b: a - b * _truncate(a / b),
    "square": square,
    "sqrt": f.sqrt,
    "rsqrt": lambda x: 1 / f.sqrt(x),
    "pow": f.power,
    "exp": f.exp,
    "exp2": lambda x: f.exp(math.log(2) * x),
    "expm1": f.expm1,
    "log": f.log,
    "log1p": f.log1p,
    "logistic": f.sigmoid,
    "sin": f.sin,
    "cos": f.cos,
    "tan": f.tan,
    "sinh": f.sinh,
    "cosh": f.cosh,
    "tanh": f.tanh,
    "asin": f.asin,
    "acos": f.acos,
    "atan": f.atan,
    "asinh": f.asinh,
    "atanh": f.atanh,
    "abs": f.absolute,
    "sign": f.sign,
    "floor": f.floor,
    "ceil": lambda x: -f.floor(-x),
    "round": f.nearest,
    "max": f.maximum,
    "min": f.minimum,
    "clamp": lambda low, x, high: f.minimum(f.maximum(x, low), high),
    "lt": f.less,
    "le": f.less_equal,
    "gt": lambda a, b: f.less(b, a),
    "ge": lambda a, b: f.less_equal(b, a),
    "eq": f.equal,
    "ne": lambda a, b: 1 - f.equal(a, b),
    "is_finite": f.is_finite,
    "not": lambda a: 1 - a,
    "and": mul,
    "or": _either,
    "select_n": _select,
    "lgamma": s.lgamma,
    "digamma": s.polygamma(0),
    "polygamma": _polygamma,
    "erf": s.erf,
    "erfc": s.erfc,
    "erf_inv": lambda x: s.ndtri((1 + x) / 2) / math.sqrt(2),
    "bessel_i0e": s.i0e,
    "bessel_i1e": s.i1e,
    "igamma": d.gammainc,
    "igammac": d.gammaincc,
    "regularized_incomplete_beta": d.betainc,
}

# Functions of JAX's library that are taken whole, by name and number of arguments. Their insides
# branch, which would hide their smoothness, and some are inaccurate in the tails.
LIBRARY_FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    "logaddexp": (2, f.logaddexp),
    "logit": (1, f.logit),
    "xlogy": (2, lambda x, y: f.times_log(x, f.log(y), y.positive)),
    "xlog1py": (2, lambda x, y: f.times_log(x, f.log1p(y), (1 + y).positive)),
    "ndtr": (1, s.ndtr),
    "ndtri": (1, s.ndtri),
    "log_ndtr": (1, s.log_ndtr),
    "log1p_ratio": (2, f.log1p_ratio),
    "expm1_ratio": (2, f.expm1_ratio),
    "betaln": (2, s.betaln),
    "log_difference": (2, s.log_difference),
    "log_mills_ratio": (1, s.log_mills_ratio),
    "log_lower_gamma": (2, d.log_lower_gamma),
    "log_upper_gamma": (2, d.log_upper_gamma),
    "log_beta_cdf": (3, d.log_beta_cdf),
    "log_t_cdf": (2, d.log_t_cdf),
    "log_gamma_quantile": (2, d.log_gamma_quantile),
    "logit_beta_quantile": (3, d.logit_beta_quantile),
    "t_quantile": (2, d.t_quantile),
}


def _mapped(function: Callable[..., Expr]) -> Callable[..., Array]:
    return lambda *args, **_: elementwise(function, *args)


def _reduced(function: Callable[[Expr, Expr], Expr]) -> Callable[..., Array]:
    def rule(x: Array, axes: tuple[int, ...], **_: Any) -> Array:
        if x.size == 0:
            raise UntranslatableError
        rows = np.moveaxis(x, axes, range(len(axes)))
        rows = rows.reshape(-1, *rows.shape[len(axes) :])
        return np.asarray(reduce(lambda a, b: elementwise(function, a, b), rows), dtype=object)

    return rule


def _argmax(x: Array, axes: tuple[int, ...], **_: Any) -> Array:
    """Find the first true item, as jnp.select does."""

    def first(*items: Expr) -> Expr:
        if not all(map(_is_truth, items)):
            raise UntranslatableError
        index = constant(0)
        for i in reversed(range(len(items))):
            index = where(items[i], i, index)
        return index

    return elementwise(first, *np.moveaxis(x, axes[0], 0))


def _is_truth(x: Expr) -> bool:
    if x.value in (0, 1) or x.op in (f.less, f.less_equal, f.equal, f.is_finite):
        return True
    negation = x.op is not None and x.op.name == "sub" and x.args[0].value == 1
    return (negation or x.op in (mul, where)) and all(map(_is_truth, x.args))


def _accumulated(function: Callable[..., Array]) -> Callable[..., Array]:
    def rule(x: Array, axis: int, reverse: bool, **_: Any) -> Array:
        return np.flip(function(np.flip(x, axis), axis), axis) if reverse else function(x, axis)

    return rule


def _convert(x: Array, new_dtype: Any, **_: Any) -> Array:
    kind = np.dtype(new_dtype).kind
    if kind == "c":
        raise UntranslatableError
    if kind == "b":
        return elementwise(lambda item: 1 - f.equal(item, 0), x)
    return x if kind == "f" else elementwise(_truncate, x)


def _broadcast(x: Array, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(shape))])


def _slice(x: Array, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Array:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _iota(shape: Any, dimension: int, **_: Any) -> Array:
    return elementwise(constant, np.indices(shape)[dimension].astype(object))


def _dot(a: Array, b: Array, dimension_numbers: Any, **_: Any) -> Array:
    contracted, batch = dimension_numbers
    if batch[0]:
        raise UntranslatableError
    return np.tensordot(a, b, contracted)


def _cholesky(a: Array, **_: Any) -> Array:
    if a.ndim != 2:
        raise UntranslatableError
    root = np.full(a.shape, constant(0), dtype=object)
    for i, j in zip(*np.tril_indices(len(a)), strict=True):
        rest = a[i, j] - sum(root[i, :j] * root[j, :j])
        root[i, j] = f.sqrt(rest) if i == j else rest / root[j, j]
    return root


def _triangular_solve(a: Array, b: Array, **params: Any) -> Array:
    if a.ndim != 2:
        raise UntranslatableError
    left, lower = params["left_side"], params["lower"]
    if params["transpose_a"] == left:
        a, lower = a.T, not lower
    x = np.array(b if left else b.T)
    order = list(range(len(a)))[:: 1 if lower else -1]
    for k, i in enumerate(order):
        for j in order[:k]:
            x[i] = x[i] - x[j] * a[i, j]
        if not params["unit_diagonal"]:
            x[i] = x[i] / a[i, i]
    return x if left else x.T


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: _mapped(function) for name, function in _SCALAR.items()},
    "integer_pow": lambda x, y, **_: elementwise(lambda item: f.power(item, y), x),
    "convert_element_type": _convert,
    "copy": lambda x, **_: x,
    "stop_gradient": lambda x, **_: x,
    "reduce_sum": _reduced(add),
    "reduce_prod": _reduced(mul),
    "reduce_max": _reduced(f.maximum),
    "reduce_min": _reduced(f.minimum),
    "reduce_and": _reduced(mul),
    "reduce_or": _reduced(_either),
    "argmax": _argmax,
    "cumsum": _accumulated(np.cumsum),
    "cumprod": _accumulated(np.cumprod),
    "broadcast_in_dim": _broadcast,
    "reshape": lambda x, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions, **_: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, permutation, **_: x.transpose(permutation),
    "rev": lambda x, dimensions, **_: np.flip(x, tuple(dimensions)),
    "slice": _slice,
    "concatenate": lambda *xs, dimension, **_: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis, **_: np.stack(xs, axis),
    "unstack": lambda x, axis, **_: list(np.moveaxis(x, axis, 0)),
    "split": lambda x, sizes, axis, **_: np.split(x, np.cumsum(sizes)[:-1], axis),
    "iota": _iota,
    "dot_general": _dot,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}
