"""One row's contribution to the log likelihood, and its sum over rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from objbayes.models.censoring import EXACT, INTERVAL, LEFT, RIGHT
from objbayes.models.design import Design
from objbayes.models.form import Form
from objbayes.models.functionals import log_tails
from objbayes.models.model import Model
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import equal, less, less_equal, seamless
from objbayes.numerics.symbolic.rows import RowSum
from objbayes.numerics.symbolic.special import log_difference

_BLOCK = 40_000  # rows times points at once, which stays in the L2 cache


class RowTerm:
    """One row's log likelihood, as an expression of `data` and the model's u and covariates.

    The model's coordinates `varying` differ between rows, and those in `common` do not.
    """

    def __init__(self, form: Form, term: Expr, data: list[Expr], varying: Sequence[int]) -> None:
        self.term, self.inputs, self._u = term, [*data, *form.u, *form.c], form.u
        self.varying = list(varying)
        self.common = [j for j in range(len(form.u)) if j not in varying]
        by_row = [*data, *form.c, *(form.u[j] for j in self.varying)]
        self.total = RowSum(term, by_row, [form.u[j] for j in self.common])

    @cached_property
    def each(self) -> Program:
        """Computes the term, row by row."""
        return Program([self.term], self.inputs)

    @cached_property
    def derivatives(self) -> Program:
        """Computes the term's gradient in u and then its Hessian, row by row."""
        gradient = [derivative(self.term, u) for u in self._u]
        return Program(
            [*gradient, *(derivative(g, u) for g in gradient for u in self._u)], self.inputs
        )


def tails(model: Model, z: Expr) -> tuple[Expr, Expr]:
    """Return log Pr(Z <= z) and log Pr(Z > z), for z inside or outside the support."""
    form, cut = model.law.form, variable("cut")

    def make() -> tuple[Expr, Expr]:
        lower, upper = log_tails(model.law, cut)
        if form.bounds is None:
            return lower, upper
        under = (less if form.discrete else less_equal)(cut, form.bounds[0])
        over = less_equal(form.bounds[1], cut)
        if not form.moving:
            under, over = seamless(under), seamless(over)
        return where(under, -np.inf, where(over, 0, lower)), where(
            under, 0, where(over, -np.inf, upper)
        )

    lower, upper = (substitute(side, {cut: z}) for side in model.memo.get("tails", make))
    return lower, upper


def log_probability(model: Model, kind: int, z: Expr, upper: Expr) -> Expr:
    """Return the log probability of a range, given as in `Limits`."""
    below, above = tails(model, z)
    if kind != INTERVAL:
        return above if kind == RIGHT else below
    below_end, above_end = tails(model, upper)
    # The difference is taken in the smaller tail, where it does not cancel.
    return where(
        seamless(less(below_end, above)),
        log_difference(below_end, below),
        log_difference(above, above_end),
    )


def row_term(
    model: Model,
    kinds: tuple[int, ...] | None,
    varying: tuple[int, ...],
    edges_apart: bool,
    value: float | None = None,
) -> RowTerm:
    """Return the term of rows whose kinds of observation and of window have the bits `kinds`.

    A moving support is left out if it is checked apart. `value` is z, if all the rows share it.
    """
    form = model.law.form

    def make() -> RowTerm:
        term, data = form.logpdf, list(form.z)
        if form.moving and form.bounds is not None and not edges_apart:
            inside = less_equal(form.bounds[0], data[0]) * less_equal(data[0], form.bounds[1])
            term = where(inside, term, -np.inf)
        if kinds is not None:
            data += map(variable, ("kind", "upper", "window_kind", "window", "window_upper"))
            term = _by_kind(model, kinds[0], term, data[1], data[0], data[2])
            mass = _by_kind(model, kinds[1], constant(0), *data[3:])
            if form.moving and mass.value is None:
                mass = where(less(-np.inf, term), mass, 0)
            term -= mass
        if value is not None:
            term = substitute(term, {data[0]: value})
        return RowTerm(form, term, data, varying)

    return model.memo.get(("term", kinds, varying, edges_apart and form.moving, value), make)


def _by_kind(model: Model, bits: int, exact: Expr, kind: Expr, z: Expr, upper: Expr) -> Expr:
    cases = {
        k: exact if k == EXACT else log_probability(model, k, z, upper)
        for k in (EXACT, RIGHT, LEFT, INTERVAL)
        if bits >> k & 1
    }
    term = cases.popitem()[1]
    for k, case in cases.items():
        term = where(seamless(equal(kind, k)), case, term)
    return term


def _shape(*arrays: Array) -> tuple[int, ...]:
    """Return the shape to which arrays broadcast. `np.broadcast` takes only 64 of them."""
    return np.broadcast_shapes(*set(map(np.shape, arrays)))


class Block:
    """The sum of a term over some rows of a batch, in memory that does not grow with the points."""

    def __init__(
        self, term: RowTerm, design: Design, table: Array, weights: Array, rows: Array | slice
    ) -> None:
        self._term, self._table, self._weights = term, table[:, rows, None], weights[rows]
        own = rows if len(design.loadings) > 1 else slice(None)
        loadings, offsets = design.loadings[own], design.offsets[own]
        covariates = design.covariates[:, own, None, None]
        self._covariates = np.broadcast_to(covariates, (len(covariates), len(self._weights), 1, 1))
        self._varying = [
            (
                np.ascontiguousarray(loadings[:, j]),
                offsets[:, j, None] if offsets[:, j].any() else None,
            )
            for j in term.varying
        ]
        self._feeding = np.flatnonzero(loadings[:, term.varying].any((0, 1))).tolist()
        self._common = [
            ([(i, x) for i, x in enumerate(loadings[0, j].tolist()) if x], float(offsets[0, j]))
            for j in term.common
        ]

    def __call__(self, members: Array, u: Points) -> Array:
        table = self._table if self._table.shape[3] == 1 else self._table.take(members, -1)
        common = [
            u[terms[0][0]]
            if len(terms) == 1 and terms[0][1] == 1 and not shift
            else sum((weight * u[i] for i, weight in terms), np.full((1, 1), shift))
            for terms, shift in self._common
        ]
        if not self._varying:
            return self._term.total(self._weights, [*table, *self._covariates], common)
        feeding = [u[i] for i in self._feeding]
        if table.shape[3] == 1 and all(np.size(x) == 1 for x in feeding):
            # The rows have one set of parameters, so their sums may serve for every point.
            point = np.zeros(len(u))
            point[self._feeding] = [np.ravel(x)[0] for x in feeding]
            varying = [(a @ point)[:, None] + (0 if b is None else b) for a, b in self._varying]
            by_row = [*table, *self._covariates, *(x[:, :, None] for x in varying)]
            total = self._term.total(self._weights, by_row, common)
            return np.array(np.broadcast_to(total, _shape(*u, total)))
        points = stack([*u, *common], _shape(*u, table[0, 0]))
        shape = points.shape[1:]
        if table.shape[3] == 1:
            points = points.reshape(len(points), 1, -1)
        depth, count = points.shape[1:]
        width = min(max(_BLOCK // (len(self._weights) * depth), 128 // depth, 1), count)
        height = max(_BLOCK // (depth * width), 1)
        out = np.zeros((depth, count))
        for columns in (slice(i, i + width) for i in range(0, count, width)):
            part, data = (
                points[:, :, columns],
                table if table.shape[3] == 1 else table[..., columns],
            )
            flat = part[: len(u)].reshape(len(u), -1)
            for rows in (slice(i, i + height) for i in range(0, len(self._weights), height)):
                by_row = [*data[:, rows], *self._covariates[:, rows]]
                for loadings, offsets in self._varying:
                    x = loadings[rows] @ flat
                    by_row.append(
                        (x if offsets is None else x + offsets[rows]).reshape(len(x), depth, -1)
                    )
                out[:, columns] += self._term.total(self._weights[rows], by_row, part[len(u) :])
        return out.reshape(shape)
