"""Array types and conventions.

Batched arrays put the members of the batch on the *last* axis, so that NumPy's inner loops are
long. A set of points is a sequence with one array per coordinate; the arrays broadcast together.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Points: TypeAlias = Sequence[Any] | Array

_P = ParamSpec("_P")
_R = TypeVar("_R")


def quietly(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Silence floating-point warnings: far tails overflow by design, and results are checked."""
    return np.errstate(all="ignore")(function)


@cache
def keep_freed_memory() -> None:
    """Spare each large temporary array its page faults, on which threads also wait for each other.

    glibc returns each large array to the system until it has once freed a larger one.
    """
    np.empty(30_000_000, dtype=np.uint8)


def stack(parts: Points, shape: tuple[int, ...] | None = None) -> Array:
    """Broadcast `parts` against each other (or to `shape`) and stack them on a new first axis."""
    if shape is None:
        shape = np.broadcast_shapes(*(np.shape(part) for part in parts))
    out = np.empty((len(parts), *shape))
    for i, part in enumerate(parts):
        out[i] = part
    return out


def scatter(dimension: int, count: int) -> Array:
    """Return `count` fixed, well-spread points of (-1, 1)^dimension, with no special values."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    steps = ratio ** -np.arange(1.0, dimension + 1)
    return np.asarray(2 * ((0.37 + steps[:, None] * np.arange(1, count + 1)) % 1) - 1)


def scatter_widely(dimension: int, count: int) -> Array:
    """Return fixed points whose coordinates are each either moderate or of any size up to 1e30."""
    points, choice = np.split(scatter(2 * dimension, count), 2)
    return np.asarray(np.where(choice > 0, np.sinh(70 * points), 3 * points))


def logsumexp(values: Array, axis: int = 0) -> Array:
    """Return log(sum(exp(values))) along `axis`, several times faster than SciPy's."""
    top = values.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.asarray(np.log(np.exp(values - top).sum(axis)) + top.squeeze(axis))
