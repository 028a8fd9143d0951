"""How a model is observed: which parameters each row has, and what is known about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.models.charts import Chart, charts
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity, Scope
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.memo import Memo


@dataclass(frozen=True, eq=False)
class Design:
    """Rows that follow `model`, at parameters that are linear in the coordinates u of `space`.

    Row i has the model's unconstrained parameters loadings[i] @ u + offsets[i], and the covariates
    covariates[:, i]. That covers regression, with the link as the parameter's map to the real
    line, and groups that share some parameters. One sample has a single row of loadings, which
    stands for any number of observations. Priors and quantities are derived once per design.
    """

    model: Model
    space: Space
    loadings: Array  # (rows, model's coordinates, d)
    offsets: Array  # (rows, model's coordinates)
    covariates: Array  # (covariates, rows)
    memo: Memo = field(default_factory=Memo, init=False)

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
        given = self.given(u)
        root, error = self.model.law.information_root(given.reshape(len(given), -1))
        root = root.reshape(*given.shape[1:], *root.shape[1:]) @ self.loadings[:, None]
        return np.concatenate(root, axis=1), error.reshape(given.shape[1:]).max(0)

    def simulate(self, u: Array, size: int, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` data sets at u, as z of shape (items, rows, count).

        `size` is the number of observations of a design with one row.
        """
        given = self.given(u[:, None])[:, :, 0]
        repeats = size if given.shape[1] == 1 else 1
        z = self.model.law.simulate(given, count * repeats, rng)
        return z.reshape(len(z), count, -1).transpose(0, 2, 1)

    @cached_property
    def scope(self) -> Scope:
        """The names that quantities may use."""
        return Scope(self.space, self.model, self.space.u if self.identical else None)

    def quantity(self, request: Quantity | str | Callable[..., Any]) -> Quantity:
        """Return the quantity for a text or function, reading each only once."""
        if isinstance(request, Quantity):
            return request
        if not isinstance(request, str):  # what a function closes over may change between calls
            found = self.scope.quantity(request)
            return self.memo.get(("quantity", found.name, found.value), lambda: found)
        return self.memo.get(("quantity", request), lambda: self.scope.quantity(request))

    def charts(self, quantity: Quantity) -> list[Chart]:
        """Return the charts that put `quantity` first."""
        return self.memo.get(("charts", quantity), lambda: charts(self.space, quantity))

    @property
    def plain_chart(self) -> Chart:
        """The chart whose coordinates are u itself."""
        return self.charts(self.quantity(self.space.names[0]))[0]
