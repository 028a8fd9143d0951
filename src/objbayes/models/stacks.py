"""A batch of data sets whose rows have their own covariates, offsets and weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from objbayes.models.information import row_roots
from objbayes.models.layouts import Regression
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.symbolic import constant, substitute, variable, variables
from objbayes.numerics.symbolic.rows import RowSum


@dataclass(frozen=True, eq=False, kw_only=True)
class Stack(Likelihood):
    """Complete data sets, each with its own design, in the coordinates of the first.

    `design` and `weights` are those of the first member, so only what evaluates the likelihood
    through its methods is right for the others: starting values and sampling are not.
    """

    maps: Array  # (model's coordinates, d + 1, rows, members): loadings, and then the offset
    covariates: Array  # (covariates, rows, members)
    counts: Array  # (rows, members)

    @staticmethod
    def of(parts: Sequence[Likelihood]) -> Stack:
        """Join single data sets. A short one repeats rows, which then share their weights."""
        sizes, designs = np.array([len(x.weights) for x in parts]), [x.design for x in parts]
        index = np.cumsum(sizes) - sizes + np.arange(sizes.max())[:, None] % sizes
        counts = (np.concatenate([x.weights for x in parts]) / np.bincount(index.ravel()))[index]
        loadings = np.concatenate([x.loadings for x in designs])[index]
        offsets = np.concatenate([x.offsets for x in designs])[index]
        if transforms := [x.layout.transform for x in designs if isinstance(x.layout, Regression)]:
            p = len(transforms[0])
            loadings[..., :p] = loadings[..., :p] @ np.linalg.solve(transforms, transforms[0])
        return Stack(
            designs[0].rows(index[:, 0], counts[:, 0]),
            np.concatenate([x.z[:, :, 0] for x in parts], axis=1)[:, index],
            counts[:, 0],
            notes=parts[0].notes,
            maps=np.concatenate([loadings, offsets[..., None]], axis=3).transpose(2, 3, 0, 1),
            covariates=np.hstack([x.covariates for x in designs])[:, index],
            counts=counts,
        )

    def subset(self, members: Array) -> Stack:
        """Return the batch of some members."""
        return replace(
            self,
            z=self.z[..., members],
            maps=self.maps[..., members],
            covariates=self.covariates[..., members],
            counts=self.counts[..., members],
        )

    @cached_property
    def _sum(self) -> tuple[RowSum, Array]:
        """The sum over rows as a function of u, and its data (items, rows, 1, members)."""
        form, u = self.design.model.law.form, self.design.space.u
        data = dict(zip([*form.z, *form.c], [*self.z, *self.covariates], strict=True))
        data[count := variable("count")] = self.counts
        moved = dict.fromkeys(form.u, constant(0))
        for j, own in enumerate(form.u):
            names = variables(f"map{j}_", len(u) + 1)
            for name, values, x in zip(names, self.maps[j], [*u, constant(1)], strict=True):
                if np.ptp(values):
                    data[name] = values
                moved[own] += (name if name in data else float(values[0, 0])) * x
        total = RowSum(count * substitute(self.term.term, moved), list(data), u)
        return total, np.array(list(data.values()))[:, :, None]

    def __call__(self, members: Array, u: Points) -> Array:
        """Return the log likelihood, of shape (K, L), at points with two axes."""
        total, table = self._sum
        return total(np.ones(len(self.weights)), table.take(members, -1), u)

    def by_row(self, members: Array, u: Array, rows: Array | slice = slice(None)) -> list[Array]:
        """Return the inputs of the term, each of shape (rows, L), at u of shape (d, L)."""
        z, maps, c = (x[..., rows, :][..., members] for x in (self.z, self.maps, self.covariates))
        return [*z, *(maps[:, :-1] * u[:, None]).sum(1) + maps[:, -1], *c]

    def _derivatives(self, members: Array, u: Array) -> tuple[Array, Array]:
        k, loadings = len(self.maps), self.maps[:, :-1][..., members]
        counts = self.counts[:, members]
        rows = stack(self.term.derivatives(*self.by_row(members, u.T)), counts.shape) * counts
        half = np.einsum("ijnl,jbnl->ibnl", rows[k:].reshape(k, k, *counts.shape), loadings)
        gradient = np.einsum("inl,ianl->la", rows[:k], loadings)
        return gradient, np.einsum("ianl,ibnl->lab", loadings, half)

    @quietly
    def information(self, u: Array) -> Array:
        """Return each member's information about a sole coordinate, at its own value u."""
        given = np.array(self.by_row(self.members, u[None])[len(self.z) :])
        root = row_roots(self.design.model, given.reshape(len(given), -1))[0]
        slopes = self.maps[:, 0].reshape(len(self.maps), -1).T
        each = ((root @ slopes[:, :, None]) ** 2).sum((1, 2))
        return np.asarray((self.counts * each.reshape(self.counts.shape)).sum(0))
