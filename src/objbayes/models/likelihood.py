"""The log likelihood of a batch of data sets that share a design."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.models.design import Design
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.symbolic import Expr, Program, derivative
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import less_equal
from objbayes.numerics.symbolic.rows import RowSum


class RowTerm:
    """One row's log likelihood, as an expression of `data` and the model's u and covariates."""

    def __init__(self, design: Design, term: Expr, data: list[Expr]) -> None:
        form = design.model.law.form
        self.term, self.inputs, self._u = term, [*data, *form.u, *form.c], form.u
        self.varying = [j for j, i in enumerate(design.shared) if i is None]
        self.common = [j for j, i in enumerate(design.shared) if i is not None]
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


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Data sets z, of shape (items, rows, members), whose rows count `weights` times each."""

    design: Design
    z: Array
    weights: Array

    @property
    def members(self) -> Array:
        """The positions of all the data sets."""
        return np.arange(self.z.shape[2])

    @property
    def size(self) -> float:
        """The number of observations in each data set."""
        return float(self.weights.sum())

    @cached_property
    def term(self) -> RowTerm:
        """The contribution of one row."""
        form = self.design.model.law.form

        def make() -> RowTerm:
            term = form.logpdf
            if form.moving and form.bounds is not None and not self.design.identical:
                inside = less_equal(form.bounds[0], form.z[0]) * less_equal(
                    form.z[0], form.bounds[1]
                )
                term = where(inside, term, -np.inf)
            return RowTerm(self.design, term, form.z)

        return self.design.memo.get("term", make)

    @cached_property
    def smooth(self) -> bool:
        """Say whether the likelihood is known to have no kinks or edges."""
        return self.term.term.smooth and not self.walled

    @cached_property
    def walled(self) -> bool:
        """Say whether the likelihood is truly zero in part of the space."""
        return self.design.model.law.form.moving or bool(self._windows)

    @cached_property
    def _windows(self) -> dict[int, Array]:
        """Centre one turn of each angular parameter on the data's mean direction."""
        angles = [i for i, domain in enumerate(self.design.space.domains) if domain.periodic]
        return dict.fromkeys(angles, self.summary[0][0]) if angles else {}

    @cached_property
    def summary(self) -> tuple[Array, Array]:
        """A centre and a spread of each item of z, of shape (items, members)."""
        shares = self.weights / self.weights.sum()
        z = self.z if np.isfinite(self.z).all() else np.where(np.isfinite(self.z), self.z, 0.0)
        centre = z[:, 0] + shares @ (z - z[:, :1])
        spread = 1.25 * shares @ np.abs(z - centre[:, None])
        for i, domain in enumerate(self.design.model.law.form.domains):
            if domain.periodic:
                centre[i] = np.angle(shares @ np.exp(1j * z[i]))
        return centre, np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0))

    @cached_property
    def _extremes(self) -> tuple[Array, Array]:
        return self.z[0].min(0), self.z[0].max(0)

    def data(self, members: Array) -> Array:
        """Return the data of `members`, of shape (items, rows, 1, L); L is 1 if all share them."""
        return self.z[:, :, None] if self.z.shape[2] == 1 else self.z[:, :, None, members]

    def __call__(self, members: Array, u: Points) -> Array:
        """Return the log likelihood, of shape (K, L), at points with two axes."""
        design, term = self.design, self.term
        points = design.model_points(u)
        by_row = [
            *self.data(members),
            *design.covariates[:, :, None, None],
            *(points[j] for j in term.varying),
        ]
        value = term.total(self.weights, by_row, [points[j] for j in term.common])
        if not self.walled:
            return value
        inside = np.True_
        if design.identical and design.model.law.form.moving:
            low, high = design.model.law.form.limits(*points)
            inside = (low <= self._extremes[0][members]) & (high >= self._extremes[1][members])
        for i, centre in self._windows.items():
            inside = inside & (np.abs(u[i] - centre[members]) <= np.pi)
        return np.where(inside, value, -np.inf)

    def _by_row(self, members: Array, u: Array, rows: Array | slice) -> list[Array]:
        """Return the inputs of the term, each broadcasting to (rows, L), at u of shape (d, L)."""
        points = [x[rows] if x.ndim == 2 else x for x in self.design.model_points(u)]
        covariates = self.design.covariates[:, rows, None] if len(self.design.covariates) else ()
        return [*self.data(members)[:, rows, 0], *points, *covariates]

    def rounding(self, members: Array, u: Array) -> Array:
        """Estimate the rounding error of the log likelihood at u, of shape (d, L)."""
        rows = np.unique(np.linspace(0, len(self.weights) - 1, 4).astype(int))
        each = self.term.each.rounding(*self._by_row(members, u, rows))[0]
        return np.asarray(self.size * np.broadcast_to(each, (len(rows), u.shape[1])).mean(0))

    def derivatives(self, members: Array, u: Array) -> tuple[Array, Array]:
        """Return the gradient (L, d) and the Hessian (L, d, d) at points u of shape (L, d)."""
        loadings, k = self.design.loadings, len(self.design.model.space)
        parts = self.term.derivatives(*self._by_row(members, u.T, slice(None)))
        rows = stack(parts, (len(self.weights), len(u))) * self.weights[:, None]
        if len(loadings) == 1:
            rows = rows.sum(1, keepdims=True)
        gradient = np.einsum("jnl,njd->ld", rows[:k], loadings, optimize=len(loadings) > 1)
        inner = rows[k:].reshape(k, k, *rows.shape[1:]).transpose(3, 2, 0, 1) @ loadings
        flat = loadings.reshape(-1, loadings.shape[2])
        return gradient, flat.T @ inner.reshape(len(u), *flat.shape)
