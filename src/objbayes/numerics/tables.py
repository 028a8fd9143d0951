"""Lazy piecewise Chebyshev tables of smooth, costly functions of up to three variables."""

from collections.abc import Callable
from functools import cache
from itertools import product
from threading import RLock
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Expr, Operation, constant
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import asinh

# Maps points (d, N) to values (..., N), with NaN where it cannot be computed accurately.
Costly = Callable[[Array], Array]

MOST_VARIABLES = 3
_HALF_RANGE = 32  # tiles on each side of 0, in asinh(x)
_POINTS = {1: 14, 2: 12, 3: 8}
_DEEPEST = {1: 4, 2: 2, 3: 1}
_UNBUILT = -1
_FAR = 3.0  # in asinh(x); in several variables, tiles beyond are met by probes, and seldom split
_SCOUTS = np.array([-0.95, 0.95])
_STENCIL = np.array([1.0, -1.0, 2.0, -2.0])


class Table:
    """Interpolates `function(x)`, for x of shape (dimension, N), on tiles built when first used.

    Tiles are fixed cells in asinh(x) that split until they meet `tolerance`, so a value does not
    depend on what was asked before. The table is NaN in the smallest cells that hold a NaN or
    will not converge, unless `edges` asks for the function itself to be called there.
    """

    def __init__(
        self,
        function: Costly,
        dimension: int,
        tolerance: float = 1e-8,
        edges: bool = False,
    ) -> None:
        self._function, self._dimension, self._tolerance = function, dimension, tolerance
        self._edges, self._lock = edges, RLock()
        size = _POINTS[dimension]
        self._nodes = chebyshev.chebpts1(size)
        self._fit = np.linalg.inv(chebyshev.chebvander(self._nodes, size - 1))
        self._differentiate = np.vstack([chebyshev.chebder(np.eye(size)), np.zeros(size)])
        self._cells = 2 ** _DEEPEST[dimension]  # of the finest tiles in one of the coarsest
        self._index = np.full((2 * _HALF_RANGE * self._cells,) * dimension, _UNBUILT, np.int32)
        self._middle, self._half = np.empty((dimension, 0)), np.empty(0)
        self._coefficients = np.empty((*(size,) * dimension, 0))
        self._derived: dict[tuple[int, ...], Array] = {}
        self._operation = cache(self._make_operation)

    def __call__(self, *x: Expr) -> Expr:
        """Return the table as a differentiable expression of `x`."""
        return self._operation((0,) * self._dimension)(*map(asinh, x))

    def _make_operation(self, orders: tuple[int, ...]) -> Operation:
        def slope(axis: int) -> Callable[..., Expr]:
            higher = tuple(n + (i == axis) for i, n in enumerate(orders))
            return lambda r, *args: self._operation(higher)(*args)

        slopes = [slope(axis) for axis in range(self._dimension)]
        return Operation("table", lambda *args: self._evaluate(orders, args), slopes)

    def _evaluate(self, orders: tuple[int, ...], args: Any) -> Array:
        points = stack(args)
        a = points.reshape(self._dimension, -1)
        inside = (np.abs(a) < _HALF_RANGE - 1e-9).all(0)
        a = np.where(inside, a, 0.0)
        cell = ((a + _HALF_RANGE) * self._cells).astype(int)
        with self._lock:
            while (missing := (tile := self._index[tuple(cell)]) < 0).any():
                self._build(cell[:, missing], -tile[missing] - 1)
            coefficients, middle, half = self._derivative(orders), self._middle, self._half
        local = (a - middle[:, tile]) / half[tile]
        basis = np.empty((len(self._nodes), *local.shape))
        basis[0], basis[1] = 1.0, local
        local *= 2
        for k in range(2, len(basis)):
            basis[k] = local * basis[k - 1] - basis[k - 2]
        if self._dimension == 1:
            value = np.einsum("kn,kn->n", coefficients[:, tile], basis[:, 0])
        else:
            value = np.empty(len(tile))
            order = np.argsort(tile)
            for group in np.split(order, np.flatnonzero(np.diff(tile[order])) + 1):
                if group.size:
                    part = coefficients[..., tile[group[0]]] @ basis[:, -1, group]
                    for axis in range(self._dimension - 2, -1, -1):
                        part = (part * basis[:, axis, group]).sum(-2)
                    value[group] = part
        if self._edges and (gaps := inside & np.isnan(value)).any():
            function: Costly = self._of_asinh
            for axis, times in enumerate(orders):
                for _ in range(times):
                    function = _slope(function, axis, 1e-3)
            value[gaps] = function(a[:, gaps])
        return np.where(inside, value, np.nan).reshape(points.shape[1:])

    def _of_asinh(self, a: Array) -> Array:
        return self._function(np.sinh(a))

    def _derivative(self, orders: tuple[int, ...]) -> Array:
        if orders not in self._derived:
            result = self._coefficients
            for axis, order in enumerate(orders):
                result = _along(np.linalg.matrix_power(self._differentiate, order), result, axis)
            self._derived[orders] = result / self._half ** sum(orders)
        return self._derived[orders]

    def _sample(self, nodes: Array, middle: Array, half: Array) -> Array:
        """Evaluate the function on the product of `nodes` in each tile, which is the last axis."""
        d = self._dimension
        grid = np.array(list(product(nodes, repeat=d))).T
        values = self._of_asinh((middle[:, None] + grid[:, :, None] * half).reshape(d, -1))
        return values.reshape(*(len(nodes),) * d, -1)

    def _build(self, cell: Array, level: Array) -> None:
        """Build the tiles of `level` that hold `cell`, or mark them to be split."""
        d, size = self._dimension, len(self._nodes)
        span, cube = self._cells >> level, tuple(range(d))
        *corners, level = np.unique(np.vstack([cell // span * span, level]), axis=1)
        corner, span = np.array(corners), self._cells >> level
        half = 0.5 * span / self._cells
        middle = corner / self._cells - _HALF_RANGE + half
        far = (np.abs(middle) > _FAR).any(0) & (d > 1)
        values, live = np.full((*(size,) * d, len(half)), np.nan), np.ones(len(half), dtype=bool)
        if far.any():  # a few points show that most of these cannot be computed at all
            live[far] = np.isfinite(self._sample(_SCOUTS, middle[:, far], half[far])).all(cube)
        if live.any():
            values[..., live] = self._sample(self._nodes, middle[:, live], half[live])
        coefficients = values
        for axis in range(d):
            coefficients = _along(self._fit, coefficients, axis)
        error = sum(np.abs(coefficients.take([-2, -1], axis)).max(cube) for axis in cube)
        allowed = self._tolerance * 30 ** (d - 1) + 1e-10 * np.abs(values).max(cube)
        bent = np.isfinite(error) & (error > 100 * allowed) & (np.abs(middle) < _FAR + 1).all(0)
        final = (error <= allowed) | (span == 1) | (far & ~bent) | ~np.isfinite(values).any(cube)
        coefficients = np.where(
            error <= (1 if self._edges else 1e4) * allowed, coefficients, np.nan
        )
        number = len(self._half) + np.cumsum(final) - 1
        # One assignment, so that an interrupt cannot leave the arrays out of step.
        self._middle, self._half, self._coefficients, self._derived = (
            np.hstack([self._middle, middle[:, final]]),
            np.append(self._half, half[final]),
            np.concatenate([self._coefficients, coefficients[..., final]], -1),
            {},
        )
        for i in range(len(level)):
            region = tuple(slice(c, c + span[i]) for c in corner[:, i])
            self._index[region] = number[i] if final[i] else _UNBUILT - level[i] - 1


def _along(matrix: Array, array: Array, axis: int) -> Array:
    return np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis)


def tabulated(
    function: Costly, x: list[Expr], tolerance: float = 1e-8, edges: bool = False
) -> Expr:
    """Return `function` of the expressions `x`, tabulated if there are few enough of them."""
    if not x:
        return constant(function(np.empty((0, 1)))[0])
    if len(x) <= MOST_VARIABLES:
        return Table(function, len(x), tolerance, edges)(*x)
    return direct(function, len(x))(*x)


def table_variables(expression: Expr) -> int:
    """Count the variables of the largest table in `expression`, or return 0 if it has none."""
    tables = (node for node in ordered([expression]) if node.op and node.op.name == "table")
    return max((sum(a.value is None for a in node.args) for node in tables), default=0)


def is_costly(expression: Expr) -> bool:
    """Say whether `expression` holds a table in several variables, where a stray probe is dear."""
    return table_variables(expression) > 1


def _slope(function: Costly, axis: int, step: float) -> Costly:
    def slope(x: Array) -> Array:
        moves = step * np.eye(len(x))[axis, :, None, None] * _STENCIL[:, None]
        values = function((x[:, None] + moves).reshape(len(x), -1)).reshape(len(_STENCIL), -1)
        return np.asarray((8 * (values[0] - values[1]) - (values[2] - values[3])) / (12 * step))

    return slope


def direct(function: Costly, dimension: int) -> Operation:
    """Wrap `function` as an operation, with slopes by central differences."""

    def evaluate(*args: Any) -> Array:
        points = stack(args)
        return function(points.reshape(dimension, -1)).reshape(points.shape[1:])

    @cache
    def partial(axis: int) -> Operation:
        return direct(_slope(function, axis, 1e-2), dimension)

    slopes = [lambda r, *args, axis=axis: partial(axis)(*args) for axis in range(dimension)]
    return Operation("direct", evaluate, slopes)
