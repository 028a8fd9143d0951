"""The canonical parameter phi of the exponential family that is tangent to the model.

Every version has the form phi(u) = sum over rows and nodes of weight * h(node; u), with nodes and
weights fixed at the m.l.e. Fraser, Reid and Wu take the observation as the only node, the slope
of the log density in it as h, and as weights its motion at a fixed pivot. Skovgaard takes the
nodes of a quadrature rule, the log density as h, and probability times score as weights.
"""

from functools import cached_property

import numpy as np

from objbayes.asymptotics.traits import is_full_exponential
from objbayes.models.censoring import EXACT, RIGHT
from objbayes.models.design import Design
from objbayes.models.functionals import log_tails
from objbayes.models.law import Law
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.matrices import solve
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import less

_BLOCK = 6_000_000  # elements in the largest intermediate array


class _Terms:
    """Computes h and its derivatives in the model's u. There is one h for each item that moves."""

    def __init__(self, terms: list[Expr], inputs: list[Expr], u: list[Expr]) -> None:
        self._slopes = [derivative(term, x) for x in u for term in terms]
        self._inputs, self._u = inputs, u
        self.first = Program([*terms, *self._slopes], inputs)

    @cached_property
    def second(self) -> Program:
        return Program([derivative(s, x) for x in self._u for s in self._slopes], self._inputs)


class Canonical:
    """phi for each member of a batch, with m.l.e.s `best`. `version` names its construction."""

    @quietly
    def __init__(self, likelihood: Likelihood, best: Array) -> None:
        self._likelihood, self._design = likelihood, likelihood.design
        design, term, form = self._design, likelihood.term, self._design.model.law.form
        self._nodes = likelihood.data(likelihood.members).swapaxes(1, 2)
        shape, given = likelihood.z.shape[1:], self._given(best)
        moves = likelihood.complete or _stops_at_a_failure(likelihood)
        key = ("motion", likelihood.complete)
        motion = (
            design.memo.get(key, lambda: _motion(design, likelihood.complete)) if moves else None
        )
        if motion is not None:
            self.version = "Fraser-Reid-Wu"
            weights = stack(motion(*likelihood.z, *given), shape).reshape(len(form.u), -1, *shape)
        elif likelihood.complete:
            self.version = "Skovgaard"
            self._nodes, weights = _scored_rule(design.model.law, design.given(best.T))
        else:  # averages over the rows stand in for expectations, so no censoring law is needed
            self.version = "empirical Skovgaard"
            scores = term.derivatives(*self._nodes[:, 0], *given)[: len(form.u)]
            weights = stack(scores, shape)[:, None]
        by_row = weights.shape[2] == shape[0]
        self._weights = weights * likelihood.weights[:, None] if by_row else weights

        def terms() -> _Terms:
            h = [derivative(term.term, z) for z in form.z] if motion else [term.term]
            return _Terms(h, term.inputs, form.u)

        self._terms = design.memo.get(("canonical", term, self.version), terms)

    def _given(self, u: Array) -> list[Array]:
        return [*self._design.model_points(u.T), *self._design.covariates[:, :, None]]

    def _sums(self, program: Program, members: Array, u: Array) -> Array:
        """Sum weight * output over nodes, as (L, design's rows, model's coordinates, outputs)."""
        nodes, weights = self._nodes, self._weights
        if nodes.shape[3] > 1:
            nodes, weights = nodes[..., members], weights[..., members]
        h = stack(program(*nodes, *self._given(u)), (*nodes.shape[1:3], len(u)))
        h = h.reshape(-1, *weights.shape[1:3], len(u))
        if len(self._design.loadings) == 1:
            return np.asarray(np.einsum("jqnl,iqnl->lji", weights, h)[:, None])
        return np.asarray(np.einsum("jqnl,iqnl->lnji", weights, h))

    def _blocks(self, count: int) -> list[slice]:
        size = max(_BLOCK // (self._weights[..., 0].size * (len(self._design.space) + 1)), 1)
        return [slice(i, i + size) for i in range(0, count, size)]

    def __call__(self, members: Array, u: Array) -> tuple[Array, Array]:
        """Return phi (L, d) and its Jacobian (L, d, d) at points u of shape (L, d)."""
        if len(blocks := self._blocks(len(u))) > 1:
            phi, jacobian = zip(*(self(members[b], u[b]) for b in blocks), strict=True)
            return np.concatenate(phi), np.concatenate(jacobian)
        loadings, sums = self._design.loadings, self._sums(self._terms.first, members, u)
        flat = loadings.reshape(-1, loadings.shape[2])
        slopes = (sums[..., 1:] @ loadings).reshape(len(u), *flat.shape)
        return sums[..., 0].reshape(len(u), -1) @ flat, flat.T @ slopes

    def information(self, members: Array, u: Array) -> Array:
        """Return the observed information in phi, carried to u, of shape (L, d, d)."""
        if len(blocks := self._blocks(len(u))) > 1:
            return np.concatenate([self.information(members[b], u[b]) for b in blocks])
        loadings = self._design.loadings
        flat, k = loadings.reshape(-1, loadings.shape[2]), loadings.shape[1]
        score, hessian = self._likelihood.derivatives(members, u)
        in_phi = solve(self(members, u)[1].mT, score[:, :, None])
        bend = (loadings @ in_phi[:, None]).mT @ self._sums(self._terms.second, members, u)
        bend = bend.reshape(len(u), -1, k, k) @ loadings
        return np.asarray(flat.T @ bend.reshape(len(u), *flat.shape) - hessian)


def _stops_at_a_failure(likelihood: Likelihood) -> bool:
    """Say whether one sample is censored at its last failure, so that the limit has a pivot too."""
    limits, z = likelihood.limits, likelihood.z[0]
    if limits is None or len(likelihood.design.loadings) > 1 or np.isfinite(limits.window).any():
        return False
    exact = limits.kind == EXACT
    last = np.where(exact, z, -np.inf).max(0)
    return bool((exact | ((limits.kind == RIGHT) & (z == last))).all())


def _motion(design: Design, complete: bool) -> Program | None:
    """Return a program for dz/du at a fixed pivot, or None if there is no pivot."""
    law = design.model.law
    form, symmetry = law.form, law.symmetry
    if any(domain.discrete for domain in form.domains):
        return None
    slopes = [derivative(form.logpdf, z) for z in form.z]
    if not symmetry.shapes:
        held = variable("held")
        motion = [
            substitute(derivative(symmetry.restore(held, i), u), {held: symmetry.standardise(z, i)})
            for u in form.u
            for i, z in enumerate(form.z)
        ]
    elif complete and design.identical and is_full_exponential(design.model):
        # Any directions give the canonical parameter, and these cannot be degenerate.
        motion = [derivative(slope, u) for u in form.u for slope in slopes]
    elif form.is_vector:
        return None
    else:
        lower, upper = log_tails(law, form.z[0])
        motion = [
            where(
                less(lower, upper),
                *(-derivative(t, u) / derivative(t, form.z[0]) for t in (lower, upper)),
            )
            for u in form.u
        ]
    return Program(motion, form.inputs)


def _scored_rule(law: Law, given: Array) -> tuple[Array, Array]:
    """Return nodes (items, Q, rows, members), and probability times score (k, Q, rows, members)."""
    flat = given.reshape(len(given), -1)
    usable = np.isfinite(flat).all(0)
    flat = np.where(usable, flat, flat[:, usable.argmax(), None])
    score = law.form.model.memo.get("score", lambda: Program(law.form.score, law.form.inputs))
    parts = []
    for block in law.blocks(flat):
        rule = law.rule(block)
        likely = rule.log_weight > -40
        order = np.argsort(~likely, axis=0, kind="stable")[: max(likely.sum(0).max(), 1)]
        likely, log_weight = (np.take_along_axis(x, order, 0) for x in (likely, rule.log_weight))
        z = np.take_along_axis(rule.z, order[None], 1)
        z = np.where(likely, z, z[:, :1])
        weights = stack(score(*z, *block), likely.shape) * np.where(likely, np.exp(log_weight), 0)
        parts.append((z, weights))
    depth = max(z.shape[1] for z, _ in parts)

    def joined(item: int, mode: str) -> Array:
        padded = [
            np.pad(part[item], [(0, 0), (0, depth - part[item].shape[1]), (0, 0)], mode)  # type: ignore[call-overload]
            for part in parts
        ]
        return np.concatenate(padded, axis=2).reshape(-1, depth, *given.shape[1:])

    return joined(0, "edge"), joined(1, "constant")
