"""Special functions of expressions, evaluated by SciPy and differentiable to any order."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from objbayes.numerics.incomplete import log1mexp
from objbayes.numerics.symbolic.expression import Expr, Operation, square, where
from objbayes.numerics.symbolic.functions import (
    LOGARITHMS,
    absolute,
    exp,
    less,
    log,
    sign,
)


def scipy_function(name: str) -> Callable[..., Any]:
    """Return `scipy.special.<name>`, importing SciPy only when it is first called."""

    def call(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return call


@cache
def polygamma(order: int) -> Operation:
    """Return the derivative of log-gamma of order `order` + 1."""
    zeta, factor = scipy_function("zeta"), (-1) ** (order + 1) * math.factorial(order)
    return Operation(
        f"polygamma{order}",
        (lambda x: factor * zeta(order + 1, x)) if order else scipy_function("psi"),
        (lambda r, x: polygamma(order + 1)(x),),
        positive=lambda x: x.positive and order % 2 == 1,
    )


def _rewrite_lgamma(x: Expr) -> Expr | None:
    # The pole at 0 is taken out as a logarithm, which survives the underflow of exp(u).
    return lgamma(1 + x) - log(x) if x.op is exp else None


lgamma: Operation = Operation(
    "lgamma", scipy_function("gammaln"), (lambda r, x: polygamma(0)(x),), _rewrite_lgamma
)
betaln: Operation = Operation(
    "betaln",
    scipy_function("betaln"),
    (
        lambda r, a, b: polygamma(0)(a) - polygamma(0)(a + b),
        lambda r, a, b: polygamma(0)(b) - polygamma(0)(a + b),
    ),
)


def _normal_density(x: Expr) -> Expr:
    return exp(-0.5 * square(x)) / math.sqrt(2 * math.pi)


def _mills(x: Any) -> Any:
    return math.sqrt(2 / math.pi) / scipy_function("erfcx")(-x / math.sqrt(2))


ndtr: Operation = Operation(
    "ndtr", scipy_function("ndtr"), (lambda r, x: _normal_density(x),), positive=lambda x: True
)
ndtri: Operation = Operation(
    "ndtri", scipy_function("ndtri"), (lambda r, p: 1 / _normal_density(r),)
)
mills: Operation = Operation("mills", _mills, (lambda r, x: -r * (x + r),), None, lambda x: True)
log_ndtr: Operation = Operation("log_ndtr", scipy_function("log_ndtr"), (lambda r, x: mills(x),))
LOGARITHMS[ndtr] = log_ndtr
erf: Operation = Operation(
    "erf", scipy_function("erf"), (lambda r, x: 2 / math.sqrt(math.pi) * exp(-square(x)),)
)


def erfc(x: Expr) -> Expr:
    """Return the complementary error function."""
    return 2 * ndtr(-math.sqrt(2) * x)


i0e: Operation = Operation(
    "i0e", scipy_function("i0e"), (lambda r, x: i1e(x) - sign(x) * r,), positive=lambda x: True
)
i1e: Operation = Operation(
    "i1e",
    scipy_function("i1e"),
    (lambda r, x: i0e(x) - sign(x) * r - where(less(absolute(x), 1e-100), 0.5, r / x),),
    positive=lambda x: x.positive,
)


def _log_gumbel_tail(t: Any) -> Any:
    return np.where(t < -40, t, log1mexp(-np.exp(t)))


# log(1 - exp(-exp(t)))
log_gumbel_tail: Operation = Operation(
    "log_gumbel_tail", _log_gumbel_tail, (lambda r, t: exp(t - exp(t) - r),)
)
# log(exp(a) - exp(b)), for b <= a
log_difference: Operation = Operation(
    "log_difference",
    lambda a, b: np.where(a == -np.inf, a, a + log1mexp(np.minimum(b - a, 0))),
    (lambda r, a, b: exp(a - r), lambda r, a, b: -exp(b - r)),
    lambda a, b: log_gumbel_tail(log(-b)) if a.value == 0 and (-b).positive else None,
)


def _log_mills_ratio(x: Any) -> Any:
    direct = scipy_function("log_ndtr")(-x) + (x * x + math.log(2 * math.pi)) / 2
    return np.where(x < 0, direct, -np.log(_mills(-x)))


log_mills_ratio: Operation = Operation(
    "log_mills_ratio", _log_mills_ratio, (lambda r, x: x - exp(-r),)
)
