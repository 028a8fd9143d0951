"""Coordinates in which the log posterior is quadratic, and their exact integral.

They are found from the form of the log density, so user-written models have them too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, Points, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative
from objbayes.numerics.symbolic.expression import ordered

_MOST_ITEMS = 4_000_000  # of the block's covariances held at once
_SINGULAR = 1e-14


def polynomial_in(expression: Expr, variables: Sequence[Expr], degree: int) -> list[Expr]:
    """Choose, in order, variables in which `expression` is jointly linear (1) or quadratic (2)."""
    # A step has no slope, so it would pass for a constant.
    steps = [node for node in ordered([expression]) if node.op and node.op.smooth is False]
    chosen: list[Expr] = []
    tangled = frozenset[str]().union(*(node.free for node in steps))
    for x in variables:
        slope = derivative(expression, x)
        highest = [slope] if degree == 1 else (derivative(slope, y) for y in (x, *chosen))
        used = tangled.union(*(part.free for part in highest)) if slope.free else tangled
        if not any(y.name in used for y in (*chosen, x)):
            chosen.append(x)
            tangled = used
    return chosen


def quadratic_coordinates(likelihood: Likelihood) -> list[int]:
    """Return the coordinates of u in which the log likelihood is quadratic."""
    design, term = likelihood.design, likelihood.term.term
    if likelihood.walled:
        return []

    own = design.model.law.form.u
    quadratic = design.model.memo.get(("quadratic", term), lambda: polynomial_in(term, own, 2))
    others = [j for j, x in enumerate(own) if x not in quadratic]
    return design.memo.get(
        ("quadratic", term),
        lambda: np.flatnonzero(~design.loadings[:, others].any((0, 1))).tolist(),
    )


@dataclass(frozen=True)
class Conditional:
    """The block is mean + spread * root @ N(0, I). The leading axes broadcast to (K, L)."""

    log_mass: Array
    mean: Array
    root: Array
    spread: Array


class Block:
    """The normal distribution of the coordinates `inner` of u, given those of `outer`.

    Its log density is the log likelihood plus `log_prior`, which is quadratic in them too.
    """

    def __init__(self, likelihood: Likelihood, inner: list[int], log_prior: Expr) -> None:
        self.likelihood, self.inner = likelihood, inner
        u = likelihood.design.space.u
        self.outer = [i for i in range(len(u)) if i not in inner]
        self._prior = Program([log_prior], u)
        self._prior_slopes = None
        if log_prior.value is None:
            first = [derivative(log_prior, u[i]) for i in inner]
            second = [derivative(slope, u[i]) for slope in first for i in inner]
            self._prior_slopes = Program([*first, *second], u)
        start, self.steps = candidates(likelihood, wide=False)
        self.start = start[:, 0]
        for _ in range(2):  # from beside the mean, rounding is least
            mean, self._root, self.condition = self._solve(likelihood.members, self.start)
            self.start[inner] = np.where(np.isfinite(mean.T), mean.T, self.start[inner])

    @quietly
    def _solve(self, members: Array, u: Array) -> tuple[Array, Array, Array]:
        """Return the means, covariance roots and condition numbers at points u (d, P)."""
        b, (gradient, hessian) = len(self.inner), self.likelihood.derivatives(members, u.T)
        gradient, precision = gradient[:, self.inner], -hessian[:, self.inner][:, :, self.inner]
        if self._prior_slopes is not None:
            slopes = stack(self._prior_slopes(*u), u[0].shape).T
            gradient += slopes[:, :b]
            precision -= slopes[:, b:].reshape(-1, b, b)
        unit = precision[:, range(b), range(b)] ** -0.5
        scaled = precision * unit[:, None] * unit[:, :, None]
        scaled = np.nan_to_num(scaled, posinf=0.0, neginf=0.0)
        values, axes = scaled[:, range(b), range(b)], np.eye(b)[None]
        if np.count_nonzero(scaled) > np.count_nonzero(values):  # it is not diagonal
            values, axes = np.linalg.eigh(scaled)
        values[~(values[:, 0] > _SINGULAR)] = np.nan
        # The symmetric root is the one that varies smoothly from point to point.
        root = unit[:, :, None] * (axes / np.sqrt(values)[:, None]) @ axes.mT
        step = (root @ (gradient[:, None] @ root).mT)[:, :, 0]
        return u[self.inner].T + step, root, values[:, -1] / values[:, 0]

    def point(self, block: Points, outer: Points) -> list[Array]:
        """Interleave the two sets of coordinates."""
        parts = dict(zip([*self.inner, *self.outer], [*block, *outer], strict=True))
        return [parts[i] for i in range(len(parts))]

    def complete(self, member: int, outer: Array, normal: Array) -> Array:
        """Return u from one member's outer coordinates (r, N), and standard normals (b, N)."""
        parts, most = [], min(4096, _MOST_ITEMS // len(self.inner) ** 2 + 1)
        for at in (slice(i, i + most) for i in range(0, outer.shape[1], most)):
            given, noise = self.conditional(np.array([member]), outer[:, at, None]), normal[:, at].T
            if len(given.root) == 1:
                noise = noise @ given.root[0, 0].T
            else:
                noise = (given.root[:, 0] @ noise[:, :, None])[:, :, 0]
            parts.append(given.mean[:, 0] + given.spread * noise)
        return stack(self.point(np.concatenate(parts).T, outer))

    @cached_property
    def _curvature(self) -> Program:
        """Computes one row's precision from u. Where the block only scales, all rows follow it."""
        design, term = self.likelihood.design, self.likelihood.term
        own = design.model.law.form.u
        loaded = np.flatnonzero(design.loadings[:, :, self.inner].any((0, 2))).tolist()

        def make() -> Program:
            bends = (derivative(derivative(term.term, own[j]), own[j]) for j in loaded)
            return Program([-sum(bends, constant(0))], term.inputs)

        return design.model.memo.get(("curvature", term, *loaded), make)

    def _precision(self, outer: Points) -> Array:
        """Return the first row's precision."""
        design = self.likelihood.design
        own = design.model.law.form.u
        first = list(self._first_row)
        place = self.likelihood.term.inputs.index(own[0])
        for j, row in enumerate(design.loadings[0][:, self.outer]):
            terms = (weight * x for weight, x in zip(row, outer, strict=True) if weight)
            first[place + j] = sum(terms, design.offsets[0, j])
        return np.asarray(self._curvature(*first)[0])

    @cached_property
    def _first_row(self) -> list[Array]:
        rows = self.likelihood.by_row(self.likelihood.members[:1], self.start[:, :1])
        return [x.flat[0] for x in rows]

    @cached_property
    @quietly
    def only_scales(self) -> bool:
        """Say whether the outer coordinates only widen the block, as an error's scale does."""
        members, start = self.likelihood.members, self.start
        if self._prior_slopes is not None and self.outer:
            return False
        for move in scatter(len(self.outer), 2).T if self.outer else ():
            u = start.copy()
            u[self.outer] += (move + np.sign(move))[:, None] * self.steps[self.outer] * 3
            mean, root, _ = self._solve(members, u)
            ratio = self._precision(u[self.outer]) / self._precision(start[self.outer])
            sd = np.linalg.norm(self._root, axis=-1)
            moved = np.abs(mean - start[self.inner].T) - 1e-14 * np.abs(mean).max(1)[:, None]
            change = root @ root.mT * np.reshape(ratio, (-1, 1, 1)) - self._root @ self._root.mT
            worst = np.maximum(moved / sd, (np.abs(change) / sd[:, None]).max(-1) / sd).max(1)
            if not (worst < 1e-9 + 1e-15 * self.condition).all():
                return False
        return True

    @cached_property
    def _log_volume(self) -> Array:
        return np.asarray(np.linalg.slogdet(self._root)[1])

    def conditional(self, members: Array, outer: Points) -> Conditional:
        """Return the block's distribution at outer coordinates that broadcast to (K, L)."""
        likelihood, b = self.likelihood, len(self.inner)
        shape = np.broadcast_shapes((1, len(members)), *map(np.shape, outer))
        if not self.only_scales:
            flat = np.broadcast_to(members, shape).ravel()
            u = self.start[:, flat]
            u[self.outer] = stack(outer, shape).reshape(-1, len(flat))
            mean, root, _ = self._solve(flat, u)
            volume = np.linalg.slogdet(root)[1].reshape(shape)
            mean, root, spread = mean.reshape(*shape, b), root.reshape(*shape, b, b), np.ones(shape)
            point = self.point(np.moveaxis(mean, -1, 0), outer)
            value = likelihood(members, point)
        else:
            if single := len(likelihood.members) == 1:
                members = members[:1]
            mean, root = self.start[self.inner].T[None, members], self._root[None, members]
            first = self._precision(self.start[self.outer][:, members])
            spread = np.broadcast_to(np.sqrt(first / self._precision(outer)), shape)
            volume = self._log_volume[members] + b * np.log(spread)
            point = self.point(np.moveaxis(mean, -1, 0), outer)
            # As one column, the points share a single pass over the rows.
            column = stack(outer, shape).reshape(len(outer), np.prod(shape), 1) if single else outer
            value = likelihood(members, self.point(np.moveaxis(mean, -1, 0), column))
            value = value.reshape(shape) if len(outer) else value
        volume = volume + 0.5 * b * np.log(2 * np.pi)
        return Conditional(value + self._prior(*point)[0] + volume, mean, root, spread)
