"""Roots of monotone functions, elementwise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Expr, Operation, Program, derivative, substitute


def solve_monotone(
    function: Callable[..., list[Any]], start: Any, target: Any, *others: Any
) -> Array:
    """Solve function(x, *others)[0] = target, where the second output is the slope in x.

    Newton's method is kept inside a bracket once there is one. The result is NaN where the
    function does not reach the target.
    """
    table = stack([start, target, *others])
    x, target, *rest = table.reshape(len(table), -1)
    root = np.full(x.size, np.nan)
    active = np.arange(x.size)
    low, high = np.full(x.size, -np.inf), np.full(x.size, np.inf)
    reach, direction = 4 + 0.5 * np.abs(x), np.ones(x.size)
    previous, last = x, np.full(x.size, np.inf)
    for _ in range(150):
        value, slope = function(x, *rest)
        miss = value - target
        direction = np.where(np.abs(slope) > 0, np.sign(slope), direction)
        # A point that cannot be computed bounds the search on the side from which it was reached.
        over = np.where(np.isnan(miss), x > previous, miss * direction > 0)
        previous = np.where(np.isnan(miss), previous, x)
        low, high = np.where(over, low, x), np.where(over, x, high)
        step = -miss / slope
        size = np.abs(step)
        done = (
            (size <= 1e-9 * (1e-3 + np.abs(x))) & (np.abs(miss) <= 1e-7 * (1 + np.abs(target)))
        ) | (miss == 0)
        root[active[done]] = (x + np.where(miss == 0, 0, step))[done]
        bracketed = high - low < np.inf
        newton = (
            (x + step > low)
            & (x + step < high)
            & (size < np.where(bracketed, 0.5 * last, 50 * reach))
        )
        newton &= bracketed | (size < 0.5 * last) | (size > reach)
        middle = np.sinh(0.5 * (np.arcsinh(low) + np.arcsinh(high)))
        middle = np.where(high - low < np.abs(middle), 0.5 * (low + high), middle)
        moved = np.where(
            newton, x + step, np.where(bracketed, middle, x + np.where(over, -reach, reach))
        )
        last, reach = (
            np.abs(moved - x),
            np.where(newton, reach, np.where(reach < 30, 2.5, 8) * reach),
        )
        stuck = ~done & (last <= 4e-16 * np.abs(x))
        root[active[stuck & (size <= 1e-12 * np.abs(x))]] = x[stuck & (size <= 1e-12 * np.abs(x))]
        keep = ~done & ~stuck & (np.abs(moved) < 1e60)
        if not keep.all():
            if not keep.any():
                break
            active, moved, target, low, high, reach, direction, previous, last, *rest = (
                a[keep]
                for a in (active, moved, target, low, high, reach, direction, previous, last, *rest)
            )
        x = moved
    return root.reshape(table.shape[1:])


def inverse_of(v: Expr, target: Expr, others: Sequence[Expr]) -> Operation:
    """Return the operation (v, *others) -> target, with implicit derivatives."""
    slope = derivative(v, target)
    program = Program([v, slope], [target, *others])

    def evaluate(value: Any, *rest: Any) -> Array:
        return solve_monotone(
            lambda *x: [np.broadcast_to(r, x[0].shape) for r in program(*x)], 0.1, value, *rest
        )

    def partial(ratio: Expr) -> Callable[..., Expr]:
        return lambda r, _, *rest: substitute(
            ratio, dict(zip([target, *others], [r, *rest], strict=True))
        )

    ratios = [1 / slope, *(-derivative(v, u) / slope for u in others)]
    return Operation(
        "inverse", evaluate, [partial(r) for r in ratios], smooth=None if v.smooth else False
    )
