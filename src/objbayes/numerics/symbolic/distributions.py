"""The gamma, beta and Student t distribution functions, with derivatives in their shapes.

JAX has none for the beta and t, and only the first for the gamma. Here a derivative in the variate
is exact, and one in a shape is a high-order central difference of the logarithm.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from objbayes.numerics import incomplete
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic.expression import (
    Expr,
    Operation,
    derivative,
    square,
    substitute,
    variables,
)
from objbayes.numerics.symbolic.functions import exp, log, log1p, logit, softplus
from objbayes.numerics.symbolic.special import betaln, lgamma


def _stencil(order: int) -> list[tuple[float, float]]:
    """Return the steps and weights of a central difference, in units of the function's scale."""
    if not order:
        return [(0.0, 1.0)]
    steps, reach = np.arange(-5, 6) / 5, 0.125
    weights = np.linalg.inv(np.vander(steps, increasing=True))[order]
    weights = (weights + (-1) ** order * weights[::-1]) / 2 * math.factorial(order) / reach**order
    return [(reach * step, weight) for step, weight in zip(steps, weights, strict=True) if weight]


def _log_tail(
    name: str,
    evaluate: Callable[..., Array],
    shapes: int,
    log_density: Callable[..., Expr],
    sign: int,
) -> Operation:
    """Make the log of a tail probability, as an operation on its shapes and then the variate."""
    names = variables("argument", shapes + 1)

    @cache
    def operation(orders: tuple[int, ...]) -> Operation:
        steps, weights = np.array(list(product(*map(_stencil, orders)))).T

        def differences(*args: Any) -> Any:
            *shape, x = stack(args)[..., None]
            units = [np.minimum(a, np.sqrt(a)) for a in shape]
            values = evaluate(*(a + k * h for a, k, h in zip(shape, steps, units, strict=True)), x)
            total = (values - values[..., [len(weights.T) // 2]]) @ weights.prod(0)
            return total / math.prod(h[..., 0] ** n for h, n in zip(units, orders, strict=True))

        def in_shape(i: int) -> Callable[..., Expr]:
            higher = tuple(n + (j == i) for j, n in enumerate(orders))
            return lambda r, *args: operation(higher)(*args)

        def in_variate(r: Expr, *args: Expr) -> Expr:
            slope = sign * exp(log_density(*names) - operation((0,) * shapes)(*names))
            for shape, order in zip(names, orders, strict=False):
                for _ in range(order):
                    slope = derivative(slope, shape)
            return substitute(slope, dict(zip(names, args, strict=True)))

        label = name + "".join(f"_{n}" for n in orders) * any(orders)
        slopes = [*map(in_shape, range(shapes)), in_variate]
        return Operation(label, differences if any(orders) else evaluate, slopes)

    return operation((0,) * shapes)


def _inverse(name: str, evaluate: Callable[..., Array], log_cdf: Operation) -> Operation:
    """Make a quantile function, of the shapes and then the probability, with implicit slopes."""

    def slope(i: int) -> Callable[..., Expr]:
        def partial(r: Expr, *args: Expr) -> Expr:
            at = log(args[-1]), *args[:-1], r
            above = 1 / args[-1] if i == len(args) - 1 else -log_cdf.slopes[i](*at)
            return above / log_cdf.slopes[-1](*at)  # type: ignore[return-value]

        return partial

    return Operation(name, evaluate, [slope(i) for i in range(len(log_cdf.slopes))])


def _gamma_density(a: Expr, t: Expr) -> Expr:
    return a * t - exp(t) - lgamma(a)


def _beta_density(a: Expr, b: Expr, t: Expr) -> Expr:
    return -a * softplus(-t) - b * softplus(t) - betaln(a, b)


def _t_density(df: Expr, x: Expr) -> Expr:
    return -(df + 1) / 2 * log1p(square(x) / df) - betaln(df / 2, 0.5) - 0.5 * log(df)


log_lower_gamma = _log_tail("log_lower_gamma", incomplete.log_lower_gamma, 1, _gamma_density, 1)
log_upper_gamma = _log_tail("log_upper_gamma", incomplete.log_upper_gamma, 1, _gamma_density, -1)
log_beta_cdf = _log_tail("log_beta_cdf", incomplete.log_beta_cdf, 2, _beta_density, 1)
log_t_cdf = _log_tail("log_t_cdf", incomplete.log_t_cdf, 1, _t_density, 1)
log_gamma_quantile = _inverse("log_gamma_quantile", incomplete.log_gamma_quantile, log_lower_gamma)
logit_beta_quantile = _inverse("logit_beta_quantile", incomplete.logit_beta_quantile, log_beta_cdf)
t_quantile = _inverse("t_quantile", incomplete.t_quantile, log_t_cdf)


def gammainc(a: Expr, x: Expr) -> Expr:
    """Return the regularised lower incomplete gamma function."""
    return exp(log_lower_gamma(a, log(x)))


def gammaincc(a: Expr, x: Expr) -> Expr:
    """Return the regularised upper incomplete gamma function."""
    return exp(log_upper_gamma(a, log(x)))


def betainc(a: Expr, b: Expr, x: Expr) -> Expr:
    """Return the regularised incomplete beta function."""
    return exp(log_beta_cdf(a, b, logit(x)))
