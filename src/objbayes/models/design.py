"""How a model is observed: which parameters each row has, and what is known about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.censoring import Scheme
from objbayes.models.charts import Chart, charts
from objbayes.models.coefficients import CoefficientSpace
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity, Scope
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.memo import Memo
from objbayes.numerics.symbolic import derivative

if TYPE_CHECKING:
    from objbayes.models.layouts import Layout


@dataclass(frozen=True, eq=False)
class Design:
    """Rows that follow `model`, at parameters that are linear in the coordinates u of `space`.

    Row i has the model's unconstrained parameters loadings[i] @ u + offsets[i], and the covariates
    covariates[:, i]. That covers regression, with the link as the parameter's map to the real
    line, and groups that share some parameters. One sample has a single row of loadings, which
    stands for any number of observations; otherwise row i stands for counts[i] of them. `scheme`
    is the censoring and truncation, where the user has stated it. Priors and quantities are derived
    once per design.
    """

    model: Model
    space: Space
    loadings: Array  # (rows, model's coordinates, d)
    offsets: Array  # (rows, model's coordinates)
    covariates: Array  # (covariates, rows)
    counts: Array | None = None  # (rows,)
    layout: Layout | None = None
    scheme: Scheme | None = None
    memo: Memo = field(default_factory=Memo, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        rest = self.loadings, self.offsets, self.covariates, self.counts, self.layout, self.scheme
        return _restored, (self.model, *rest)

    @staticmethod
    def sample(model: Model) -> Design:
        """Return the design of independent, identically distributed observations."""
        d = len(model.space)
        return model.memo.get(
            "sample",
            lambda: Design(model, model.space, np.eye(d)[None], np.zeros((1, d)), np.empty((0, 1))),
        )

    @property
    def identical(self) -> bool:
        """Say whether all rows have the model's own parameters."""
        return self.space is self.model.space and not len(self.covariates)

    @property
    def size(self) -> float | None:
        """The number of observations, unless the design stands for any number."""
        if self.counts is not None:
            return float(self.counts.sum())
        return self.scheme.size if self.scheme else None

    def rows(self, index: Array, counts: Array) -> Design:
        """Return the design of some rows, each standing for `counts` observations."""
        return replace(
            self,
            loadings=self.loadings[index],
            offsets=self.offsets[index],
            covariates=self.covariates[:, index],
            counts=counts,
            scheme=self.scheme and self.scheme.rows(index),
        )

    @cached_property
    def patterns(self) -> tuple[Design, Array]:
        """The design with equal rows merged, and the position of each row in it."""
        rows = len(self.loadings)
        parts = [self.loadings.reshape(rows, -1), self.offsets, self.covariates.T]
        if self.scheme is not None:
            parts += [self.scheme.limits.T, self.scheme.window.T]
        first, index = distinct_rows(np.hstack(parts))
        return self.rows(first, np.bincount(index, self.counts)), index

    @cached_property
    def expanded(self) -> Design:
        """The design with one row for each observation. It shares this one's priors and charts."""
        if self.counts is None or (self.counts == 1).all():
            return self
        if (self.counts % 1).any():
            raise ModelError("Data cannot be simulated with weights that are not whole numbers.")
        index = np.repeat(np.arange(len(self.counts)), self.counts.astype(int))
        design = self.rows(index, np.ones(len(index)))
        object.__setattr__(design, "memo", self.memo)
        return design

    @cached_property
    def shared(self) -> list[int | None]:
        """For each of the model's coordinates, the one of u that it equals in every row, if any."""
        first = self.loadings[0]
        plain = (self.loadings == first).all((0, 2)) & ~self.offsets.any(0)
        plain &= ((first != 0).sum(1) == 1) & (first.sum(1) == 1)
        return [int(row.argmax()) if yes else None for row, yes in zip(first, plain, strict=True)]

    def model_points(self, u: Points) -> list[Array]:
        """Return the model's coordinates at points u; those that vary gain a first axis of rows."""
        if None not in self.shared:
            return [u[i] for i in self.shared if i is not None]
        full = stack(u)
        offsets = self.offsets.reshape(*self.offsets.shape, *(1,) * (full.ndim - 1))
        return [
            np.tensordot(self.loadings[:, j], full, 1) + offsets[:, j] if i is None else u[i]
            for j, i in enumerate(self.shared)
        ]

    def given(self, u: Array) -> Array:
        """Return each row's parameters and covariates, of shape (items, rows, P), at u (d, P)."""
        parts = [*self.model_points(u), *self.covariates[:, :, None]]
        return stack(parts, (len(self.loadings), u.shape[1]))

    def information_root(self, u: Array) -> tuple[Array, Array]:
        """Return R, of shape (P, m, d), with R'R the information at u (d, P), and its error."""
        from objbayes.models.information import design_root

        return design_root(self, u)

    def simulate(self, u: Array, size: int, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` complete data sets at u, (d,) or (d, count), as z (items, rows, count).

        `size` is the number of observations of a design that stands for any number.
        """
        from objbayes.models.simulation import complete_data

        return complete_data(self, u, size, count, rng)

    @cached_property
    def scope(self) -> Scope:
        """The names that quantities may use."""
        if self.layout is not None:
            return self.layout.scope(self)
        return Scope(self.space, self.model, self.space.u if self.identical else None)

    def quantity(
        self, request: Quantity | str | Callable[..., Any], scope: Scope | None = None
    ) -> Quantity:
        """Return the quantity for a text or function, reading each only once."""
        if isinstance(request, Quantity):
            return request
        scope = scope or self.scope
        if not isinstance(request, str):  # what a function closes over may change between calls
            found = scope.quantity(request)
            return self.memo.get(("quantity", found.name, found.value), lambda: found)
        key = ("quantity", request, *(scope.given or ()))
        return self.memo.get(key, lambda: scope.quantity(request))

    def charts(self, quantity: Quantity) -> list[Chart]:
        """Return the charts that put `quantity` first."""
        return self.memo.get(("charts", quantity), lambda: self._charts(quantity))

    def _charts(self, quantity: Quantity) -> list[Chart]:
        found = charts(self.space, quantity)
        if not isinstance(self.space, CoefficientSpace):
            return found
        # Coefficients in which the quantity is linear all give one chart; the steepest is kept.
        p, u = len(self.space.coefficients), self.space.u
        slopes = {c: derivative(quantity.v, u[c.replaced]).value for c in found if c.replaced < p}
        level = {chart: abs(slope) for chart, slope in slopes.items() if slope}
        best = [max(level, key=level.__getitem__)] if level else []
        return best + [chart for chart in found if chart not in level]

    @property
    def plain_chart(self) -> Chart:
        """The chart whose coordinates are u itself."""
        space = self.space
        if not isinstance(space, CoefficientSpace):
            return self.charts(self.quantity(space.names[0]))[0]
        first = self.memo.get("first", lambda: Quantity.of(space.names[0], space.u[0], space))
        return self.charts(first)[0]


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """Return one position of each distinct row, in sorted order, and each row's rank."""
    table = table[:, (table != table[0]).any(0)]
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    ranked = table[order]
    new = np.append(True, (ranked[1:] != ranked[:-1]).any(1))
    index = np.empty(len(table), dtype=int)
    index[order] = np.cumsum(new) - 1
    return order[new], index


def _restored(model: Model, *fields: Any) -> Design:
    *_, counts, layout, scheme = fields
    if counts is None and layout is None and scheme is None:
        return Design.sample(model)
    return Design(model, layout.space() if layout else model.space, *fields)
