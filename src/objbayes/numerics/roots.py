"""Roots of monotone functions, elementwise.

SciPy's `elementwise.find_root` takes about as long for one step as this does for a whole search.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Operation, Program, derivative, substitute

_RUNGS = np.array([1.3, 4.5, 17.0, 110.0, 1e4, 1e8, 1e16, 1e32, 1e60])
_LADDER = np.concatenate([-_RUNGS[::-1], _RUNGS])
_MOST_STEPS = 90


@quietly
def solve_monotone(function: Callable[..., Any], target: Any, *others: Any) -> Array:
    """Solve function(x, *others) = target, soonest where x is of order 1.

    The result is NaN where the function does not reach the target.
    """
    table = stack([target, *others])
    goal, *rest = table.reshape(len(table), -1)
    goal = np.arcsinh(goal)

    def miss(x: Array, index: Array) -> Array:
        # On this scale a function that grows exponentially is nearly straight.
        return np.asarray(np.arcsinh(function(x, *(r[index] for r in rest))) - goal[index])

    root = np.full(goal.size, np.nan)
    index, x, f = _bracket(miss, np.flatnonzero(np.isfinite(goal)))
    if index.size:
        _close_in(miss, index, x, f, root)
    return root.reshape(table.shape[1:])


def _bracket(miss: Callable[[Array, Array], Array], index: Array) -> tuple[Array, Array, Array]:
    """Climb a ladder outwards. Return the problems with a bracket, its ends and the misses there.

    The second end may be a point at which the function cannot be computed.
    """
    f, pending = np.full((len(_LADDER), len(index)), np.nan), np.arange(len(index))
    for low in range(len(_RUNGS) - 1, -1, -1):
        if not pending.size:
            break
        rungs = np.array([[low], [-1 - low]])
        f[rungs, pending] = miss(_LADDER[rungs] + np.zeros(len(pending)), index[pending])
        sides = np.sign(f[low : len(f) - low, pending])
        pending = pending[~(sides[1:] * sides[:-1] <= 0).any(0)]
    crossed = np.sign(f[1:]) * np.sign(f[:-1]) <= 0
    ends = crossed.argmax(0) + np.array([[0], [1]])
    if pending.size:  # the root may lie between the nearest miss and a NaN
        size = np.abs(f[:, pending])
        blind = np.isnan(size[1:]) != np.isnan(size[:-1])
        blind &= np.fmin(size[1:], size[:-1]) == np.fmin.reduce(size, axis=0)
        first = blind.argmax(0)
        swap = np.isnan(f[first, pending])
        ends[:, pending], crossed[0, pending] = [first + swap, first + ~swap], blind.any(0)
    found = np.flatnonzero(crossed.any(0))
    return index[found], _LADDER[ends[:, found]], f[ends[:, found], found]


def _close_in(
    miss: Callable[[Array, Array], Array], index: Array, x: Array, f: Array, root: Array
) -> None:
    """Fill in `root` by Chandrupatla's method: a and b enclose it, and c was dropped last."""
    (a, b), (fa, fb) = x, f
    share = fa / (fa - fb)
    trusted = ((share > 0.01) & (share < 0.99)) | (fa == 0) | (fb == 0)
    for _ in range(_MOST_STEPS):
        middle = np.sinh(0.5 * (np.arcsinh(a) + np.arcsinh(b)))
        middle = np.where(np.abs(b - a) < np.abs(middle), 0.5 * (a + b), middle)
        new = np.where(trusted, a + share * (b - a), middle)
        nearest, gap = np.fmin(np.abs(fa), np.abs(fb)), np.fmin(np.abs(new - a), np.abs(new - b))
        done = trusted & (gap <= 1e-10 * (1e-3 + np.abs(new))) & (nearest < 1e-6)
        # Floating point has run out: at a steep root if the miss is small, and else at a jump.
        closed = ~(np.abs(b - a) > 4e-16 * np.abs(new)) | (nearest == 0)
        done |= closed & (nearest < 1e-3)
        if (over := done | closed).any():
            root[index[done]] = np.where(fa == 0, a, np.where(fb == 0, b, new))[done]
            if over.all():
                return
            index, new, a, b, fa, fb = (y[~over] for y in (index, new, a, b, fa, fb))
        fn = miss(new, index)
        # A point that cannot be computed counts as beyond the root.
        same = (np.sign(fn) == np.sign(fa)) | (np.isnan(fa) & (np.sign(fn) != np.sign(fb)))
        same = np.where(np.isnan(fn) & np.isnan(fb), False, same)
        c, fc, b, fb = np.where(same, [a, fa, b, fb], [b, fb, a, fa])
        a, fa = new, fn
        xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
        trusted = (phi * phi < xi) & ((1 - phi) ** 2 < 1 - xi)
        share = fa / (fc - fb) * ((c - a) / (b - a) * fb / (fc - fa) - fc / (fb - fa))


def inverse_of(v: Expr, target: Expr, others: Sequence[Expr]) -> Operation:
    """Return the operation (v, *others) -> target, with implicit derivatives."""
    slope, program = derivative(v, target), Program([v], [target, *others])

    def partial(ratio: Expr) -> Callable[..., Expr]:
        return lambda r, _, *rest: substitute(
            ratio, dict(zip([target, *others], [r, *rest], strict=True))
        )

    ratios = [1 / slope, *(-derivative(v, u) / slope for u in others)]
    return Operation(
        "inverse",
        lambda *args: solve_monotone(program.first, *args),
        [partial(r) for r in ratios],
        smooth=None if v.smooth else False,
    )
