"""Sums of an expression over the rows of a data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, Points, keep_freed_memory
from objbayes.numerics.symbolic.expression import (
    Expr,
    Operation,
    add,
    constant,
    div,
    mul,
    neg,
    ordered,
    square,
    sub,
    variable,
    where,
)
from objbayes.numerics.symbolic.program import Program

_BLOCK = 128_000  # elements per intermediate array: few enough for the cache, enough for threads
_SHARES = variable("shares")


def _weighted_mean(values: Array, shares: Array) -> Array:
    return np.asarray((shares @ values.reshape(len(shares), -1)).reshape(values.shape[1:]))


_mean = Operation("mean", _weighted_mean)


class RowSum:
    """The weighted sum of `term` over rows.

    `varying` are the variables that differ between rows, and `common` those that do not. The sum
    is moved inside linear operations and squares, so that data are reduced to their sufficient
    statistics wherever the form of `term` allows.
    """

    def __init__(self, term: Expr, varying: Sequence[Expr], common: Sequence[Expr]) -> None:
        self._varying = varying
        self._means: dict[Expr, Expr] = {}
        for node in ordered([term]):
            self._means[node] = self._average(node)
        mean = self._means[term]
        self._program = Program([mean], [_SHARES, *varying, *common])
        self._crossed = any(n.op is _mean and n.depends_on(*common) for n in ordered([mean]))

    def _average(self, node: Expr) -> Expr:
        if not node.depends_on(*self._varying):
            return node
        fixed = [not a.depends_on(*self._varying) for a in node.args]
        if node.op is not None and (
            node.op in (add, sub, neg)
            or (node.op is mul and any(fixed))
            or (node.op is div and fixed[1])
            or (node.op is where and fixed[0])
        ):
            return node.op(*(self._means[a] for a in node.args))
        if node.op is square:
            return square(self._means[node.args[0]]) + self._variance(node.args[0])
        return _mean(node, _SHARES)

    def _variance(self, node: Expr) -> Expr:
        if not node.depends_on(*self._varying):
            return constant(0)
        fixed = [not a.depends_on(*self._varying) for a in node.args]
        if node.op is neg or (node.op in (add, sub) and any(fixed)):
            return self._variance(node.args[fixed[0]])
        if node.op is mul and any(fixed):
            return square(node.args[fixed[1]]) * self._variance(node.args[fixed[0]])
        if node.op is div and fixed[1]:
            return self._variance(node.args[0]) / square(node.args[1])
        return _mean(square(node - self._means[node]), _SHARES)

    def __call__(self, weights: Array, varying: Points, common: Points) -> Array:
        """Sum over n rows at points of shape (K, L).

        `weights` has shape (n,), each of `varying` broadcasts to (n, K, L) with n in full, and
        each of `common` has two axes and broadcasts to (K, L).
        """
        shape = np.broadcast_shapes(*{v.shape[1:] for v in varying}, *set(map(np.shape, common)))
        rows = len(weights)
        depth = shape[0] if self._crossed else max(v.shape[1] for v in varying)
        wide = self._crossed or any(v.shape[2] > 1 for v in varying)
        size = rows * depth * (shape[1] if wide else 1)
        run = self._program.in_place if size > _BLOCK / 20 else self._program
        keep_freed_memory()
        if size <= _BLOCK:
            total = weights.sum()
            value = total * run(weights / total, *varying, *common)[0]
            return np.asarray(value) if np.shape(value) == shape else np.full(shape, value)
        width = min(shape[1], max(_BLOCK // (rows * depth), 1024 // depth, 1)) if wide else shape[1]
        height = max(_BLOCK // (depth * (width if wide else 1)), 1)
        out = np.zeros(shape)
        for left in range(0, shape[1], width):
            columns = slice(left, left + width)
            shared = [_columns(c, columns) for c in common]
            for top in range(0, rows, height):
                part = weights[top : top + height]
                block = [_columns(v[top : top + height], columns) for v in varying]
                out[:, columns] += part.sum() * run(part / part.sum(), *block, *shared)[0]
        return out


def _columns(array: Any, columns: slice) -> Any:
    return array if array.shape[-1] == 1 else array[..., columns]
