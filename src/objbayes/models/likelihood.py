"""The log likelihood of a batch of data sets that share a design."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from objbayes.models.censoring import EXACT, INTERVAL, LEFT, RIGHT, Limits
from objbayes.models.design import Design, distinct_rows
from objbayes.models.terms import Block, RowTerm, row_term
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.memo import Memo

_MOST_ITEMS = 2_000_000  # of the rows' Hessians held at once
_MOST_PATTERNS = 6  # with this few, each distinct row of loadings is summed by itself


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Data sets z, of shape (items, rows, members), whose rows count `weights` times each.

    `limits` says which rows are censored or truncated. `notes` are remarks for the user. A
    simulated batch keeps the data whose censoring it imitates as its `template`.
    """

    design: Design
    z: Array
    weights: Array
    limits: Limits | None = None
    notes: tuple[str, ...] = ()
    template: Likelihood | None = None
    memo: Memo = field(default_factory=Memo, init=False)

    @property
    def complete(self) -> bool:
        """Say whether every value is observed exactly, with no truncation."""
        return self.limits is None

    @property
    def censored(self) -> bool:
        """Say whether any value is censored."""
        return self.limits is not None and bool(self.limits.kind.any())

    @property
    def scant(self) -> bool:
        """Say whether one sample pins down fewer distinct numbers than there are parameters."""
        design, rows = self.design, len(self.weights)
        if self.limits is not None:
            rows = int(np.isin(self.limits.kind, (EXACT, INTERVAL)).sum(0).max())
        continuous = design.identical and not design.model.law.form.discrete
        return continuous and rows * len(self.z) < len(design.space)

    def subset(self, members: Array) -> Likelihood:
        """Return the batch of some members."""
        limits = self.limits
        if limits is not None:
            limits = replace(limits, kind=limits.kind[:, members], upper=limits.upper[:, members])
        return replace(self, z=self.z[:, :, members], limits=limits)

    def ends(self) -> tuple[Array, Array]:
        """Return the range of each scalar z, (rows, members): a point, or else (low, high]."""
        z, limits = self.z[0], self.limits
        if limits is None:
            return z, z
        high = np.where(limits.kind == INTERVAL, limits.upper, z)
        return np.where(limits.kind == LEFT, -np.inf, z), np.where(
            limits.kind == RIGHT, np.inf, high
        )

    @property
    def members(self) -> Array:
        """The positions of all the data sets."""
        return np.arange(self.z.shape[2])

    @property
    def size(self) -> float:
        """The number of observations in each data set."""
        return float(self.weights.sum())

    @cached_property
    def _table(self) -> Array:
        """The data of `term`, of shape (items, rows, members)."""
        if self.limits is None:
            return self.z
        low, high = self.limits.window[:, :, None]
        cut = np.isfinite(low) * RIGHT + np.isfinite(high) * LEFT
        window = [cut, np.where(cut == LEFT, high, low), high]
        return stack([self.z[0], self.limits.kind, self.limits.upper, *window])

    @cached_property
    def _kinds(self) -> Array:
        """For each row, a bit for each kind of observation and of window that a member has."""
        if self.limits is None:
            return np.full((len(self.weights), 2), 1 << EXACT)
        return np.bitwise_or.reduce(1 << self._table[[1, 3]].astype(int), axis=2).T  # type: ignore[no-any-return]

    def _term(self, rows: Array | slice, varying: list[int], z: float | None = None) -> RowTerm:
        kinds = None if self.complete else tuple(np.bitwise_or.reduce(self._kinds[rows]).tolist())
        return row_term(self.design.model, kinds, tuple(varying), self._edges_apart, z)

    @cached_property
    def term(self) -> RowTerm:
        """The contribution of any one row."""
        return self._term(slice(None), [j for j, i in enumerate(self.design.shared) if i is None])

    @property
    def _edges_apart(self) -> bool:
        """Say whether a moving support is checked against the extremes, not row by row."""
        return self.design.identical and self.complete

    @cached_property
    def _blocks(self) -> list[Block]:
        """The rows, gathered so that each part has as simple a term as it can."""
        design, form, rows = self.design, self.design.model.law.form, len(self.weights)
        if design.identical and self.complete:
            return [Block(self.term, design, self.z, self.weights, slice(None))]
        keys = [*self._kinds.T]
        if None in design.shared and len(design.patterns[0].loadings) <= min(
            _MOST_PATTERNS, rows / 3
        ):
            keys.append(design.patterns[1])
        binary = form.discrete and self.z.shape[::2] == (1, 1) and np.isin(self.z, (0, 1)).all()
        index = distinct_rows(np.column_stack([*keys, self.z[0, :, 0] * binary]))[1]
        blocks = []
        for part in (np.flatnonzero(index == i) for i in range(index.max() + 1)):
            varying = []
            if len(design.loadings) > 1:
                same = (design.loadings[part] == design.loadings[part[0]]).all((0, 2))
                varying = np.flatnonzero(
                    ~same | np.ptp(design.offsets[part], axis=0).astype(bool)
                ).tolist()
            term = self._term(part, varying, float(self.z[0, part[0], 0]) if binary else None)
            blocks.append(Block(term, design, self._table, self.weights, part))
        return blocks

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
    def typical(self) -> Array:
        """A finite value for each z: the middle of an interval, and the limit of an open range."""
        z = self.z
        if self.limits is not None:
            z = np.where(self.limits.kind == INTERVAL, (z + self.limits.upper) / 2, z)
        return z if np.isfinite(z).all() else np.where(np.isfinite(z), z, 0.0)

    @cached_property
    def summary(self) -> tuple[Array, Array]:
        """A centre and a spread of each item of z, of shape (items, members)."""
        shares, z = self.weights / self.weights.sum(), self.typical
        centre = z[:, 0] + shares @ (z - z[:, :1])
        spread = 1.25 * shares @ np.abs(z - centre[:, None])
        if self.limits is not None:
            spread += 0.5 * shares @ np.abs(z - self.z)
        for i, domain in enumerate(self.design.model.law.form.domains):
            if domain.periodic:
                centre[i] = np.angle(shares @ np.exp(1j * z[i]))
        return centre, np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0))

    @cached_property
    def _extremes(self) -> tuple[Array, Array]:
        return self.z[0].min(0), self.z[0].max(0)

    def data(self, members: Array) -> Array:
        """Return the data of `members`, of shape (items, rows, 1, L); L is 1 if all share them."""
        table = self._table
        return table[:, :, None] if table.shape[2] == 1 else table[:, :, None, members]

    def __call__(self, members: Array, u: Points) -> Array:
        """Return the log likelihood, of shape (K, L), at points with two axes."""
        form = self.design.model.law.form
        value, *others = (block(members, u) for block in self._blocks)
        for other in others:
            value = value + other
        if not self.walled:
            return value
        inside = np.True_
        if self._edges_apart and form.moving:
            low, high = form.limits(*u)
            inside = (low <= self._extremes[0][members]) & (high >= self._extremes[1][members])
        for i, centre in self._windows.items():
            inside = inside & (np.abs(u[i] - centre[members]) <= np.pi)
        return np.where(inside, value, -np.inf)

    def by_row(self, members: Array, u: Array, rows: Array | slice = slice(None)) -> list[Array]:
        """Return the inputs of the term, each broadcasting to (rows, L), at u of shape (d, L)."""
        design, table = self.design, self._table[:, rows]
        rows = rows if len(design.loadings) > 1 else slice(None)
        points = [
            design.loadings[rows, j] @ u + design.offsets[rows, j, None] if i is None else u[i]
            for j, i in enumerate(design.shared)
        ]
        data = table if table.shape[2] == 1 else table[:, :, members]
        return [*data, *points, *design.covariates[:, rows, None]]

    def rounding(self, members: Array, u: Array) -> Array:
        """Estimate the rounding error of the log likelihood at u, of shape (d, L)."""
        rows = np.unique(np.linspace(0, len(self.weights) - 1, 4).astype(int))
        each = self.term.each.rounding(*self.by_row(members, u, rows))[0]
        return np.asarray(self.size * np.broadcast_to(each, (len(rows), u.shape[1])).mean(0))

    def derivatives(self, members: Array, u: Array) -> tuple[Array, Array]:
        """Return the gradient (L, d) and the Hessian (L, d, d) at points u of shape (L, d)."""
        most = max(_MOST_ITEMS // (len(self.weights) * self.design.loadings[0].size), 1)
        if len(u) <= most:
            return self._derivatives(members, u)
        starts = range(0, len(u), most)
        blocks = (self._derivatives(members[i : i + most], u[i : i + most]) for i in starts)
        gradient, hessian = map(np.concatenate, zip(*blocks, strict=True))
        return gradient, hessian

    def _derivatives(self, members: Array, u: Array) -> tuple[Array, Array]:
        loadings, k = self.design.loadings, len(self.design.model.space)
        parts = self.term.derivatives(*self.by_row(members, u.T))
        rows = stack(parts, (len(self.weights), len(u))) * self.weights[:, None]
        if len(loadings) == 1:
            rows = rows.sum(1, keepdims=True)
        gradient = np.einsum("jnl,njd->ld", rows[:k], loadings, optimize=len(loadings) > 1)
        inner = rows[k:].reshape(k, k, *rows.shape[1:]).transpose(3, 2, 0, 1) @ loadings
        flat = loadings.reshape(-1, loadings.shape[2])
        return gradient, flat.T @ inner.reshape(len(u), *flat.shape)
