"""Nested compact sets that increase to the whole parameter space."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic import Expr
from objbayes.priors.information import anchor, log_pivots

SetsLike: TypeAlias = Callable[[float], Mapping[str, Sequence[float]]]

_SIZES = np.array([6.0, 10.0, 14.0])  # the values of log l at which a user's sets are read
_EXAMPLE = "lambda l: {'sigma': (1 / l, l)}"


@dataclass(frozen=True)
class Bound:
    """-(rates[0] L + offsets[0]) < `value` < rates[1] L + offsets[1], as L goes to infinity.

    `value` is an expression of u. An infinite rate is an end that has receded already.
    """

    value: Expr
    rates: tuple[float, float] = (1.0, 1.0)
    offsets: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Sets:
    """The intersection of `bounds`, with its description and the quantities that a user named."""

    label: str
    bounds: tuple[Bound, ...]
    quantities: tuple[Quantity, ...] = ()

    def shifted(self) -> "Sets":
        """Return the sets as they would be with each coordinate in other units."""
        moved = (
            replace(bound, offsets=(bound.offsets[0] - 1.3 * i, bound.offsets[1] + 1.3 * i))
            for i, bound in enumerate(self.bounds, 1)
        )
        return replace(self, bounds=tuple(moved))


def boxes(
    values: Sequence[Expr], names: Sequence[str], rates: tuple[float, float] = (1.0, 1.0)
) -> Sets:
    """Return products of intervals in `values`, whose two ends recede at `rates`."""
    label = f"boxes in ({', '.join(names)})"
    if math.inf in rates:
        label += f" whose {'lower' if rates[0] == math.inf else 'upper'} ends recede first"
    return Sets(label, tuple(Bound(value, rates) for value in values))


def declared_boxes(design: Design) -> Sets:
    """Return boxes in the declared parameters, closed at any end that the data cannot tell apart.

    That is an end at a finite distance in the information metric, such as a Poisson rate of 0.
    """
    space, point, bounds = design.space, anchor(design), []
    for i, u in enumerate(space.u):
        probes = np.repeat(point[:, None], 4, axis=1)
        probes[i] = [-5.0, -7.0, 5.0, 7.0]
        near, far = log_pivots(design, probes, order=[i])[0].reshape(2, 2).T
        low, high = np.where(far < near - 0.3, math.inf, 1.0)
        bounds.append(Bound(u, (float(low), float(high))))
    return replace(boxes(space.u, space.names), bounds=tuple(bounds))


def chosen_sets(design: Design, function: SetsLike) -> Sets:
    """Read a function of l that gives intervals for parameters, or for functions of them."""
    try:
        tables = [dict(function(float(size))) for size in np.exp(_SIZES)]
        ends = {
            name: np.array([t[name] for t in tables], float).reshape(3, 2) for name in tables[0]
        }
    except Exception as error:
        raise ModelError(
            f"sets={function!r:.80} could not be read ({error!s:.100}). Give a function of a size "
            f"l that returns an interval for each parameter, such as {_EXAMPLE}."
        ) from error
    if not ends:
        raise ModelError(f"The sets bound nothing. Write them as {_EXAMPLE}.")
    quantities = tuple(design.quantity(name) for name in ends)
    bounds = []
    for quantity, values in zip(quantities, ends.values(), strict=True):
        distances = quantity.scale.coordinate(values) * [-1, 1]
        low, high = (_growth(quantity.name, side) for side in distances.T)
        bounds.append(Bound(quantity.v, (low[0], high[0]), (low[1], high[1])))
    return Sets(f"the chosen sets in ({', '.join(ends)})", tuple(bounds), quantities)


def _growth(name: str, distances: Any) -> tuple[float, float]:
    """Return the rate and offset at which an end recedes, in log l or else in l."""
    if distances[-1] == math.inf:
        return math.inf, 0.0
    for sizes in (_SIZES, np.exp(_SIZES)):
        with np.errstate(invalid="ignore"):
            slower, rate = np.diff(distances) / np.diff(sizes)
        if rate > 0 and abs(slower / rate - 1) < 0.01:
            return round(float(rate), 4), float(distances[1] - round(rate, 4) * sizes[1])
    raise ModelError(
        f"The sets for {name} do not grow to its whole range like a power of l. Let each end be "
        f"the end of the range, or a power of l, as in {_EXAMPLE}."
    )
