"""The canonical parameter phi of the exponential family that is tangent to the model.

Every version has the form phi(u) = sum over rows and nodes of weight * h(node; u), with nodes and
weights fixed at the m.l.e. Fraser, Reid and Wu take the observation as the only node, the slope
of the log density in it as h, and as weights its motion at a fixed pivot. Skovgaard takes the
nodes of a quadrature rule, the log density as h, and probability times score as weights.
"""

import numpy as np

from objbayes.models.design import Design
from objbayes.models.functionals import log_tails
from objbayes.models.law import Law
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import less


class Canonical:
    """phi for each member of a batch. `version` names its construction."""

    @quietly
    def __init__(self, likelihood: Likelihood, best: Array) -> None:
        design = self._design = likelihood.design
        law, k = design.model.law, len(design.model.space)
        rows, count = likelihood.z.shape[1:]
        motion = design.memo.get("motion", lambda: _motion(design))
        self._nodes = likelihood.z[:, None]  # (items, nodes, rows, members)
        if motion is not None:
            self.version, self._programs = "Fraser-Reid-Wu", motion[1]
            weights = motion[0](*likelihood.z, *self._given(best))
            self._weights = stack(weights, (rows, count)).reshape(k, -1, rows, count)
            self._weights *= likelihood.weights[:, None]
            return
        self.version = "Skovgaard"
        self._programs = design.memo.get("covariance", lambda: _with_slopes(law, [law.form.logpdf]))
        self._nodes, self._weights = _scored_rule(law, design.given(best.T))
        if len(design.loadings) > 1:
            self._weights *= likelihood.weights[:, None]

    def _given(self, u: Array) -> list[Array]:
        return [*self._design.model_points(u.T), *self._design.covariates[:, :, None]]

    def __call__(self, members: Array, u: Array) -> tuple[Array, Array]:
        """Return phi (L, d) and its Jacobian (L, d, d) at points u of shape (L, d)."""
        loadings = self._design.loadings
        k, depth, rows, count = self._weights.shape
        if len(u) > (block := max(2_000_000 // (depth * rows * (k + 1)), 1)):
            parts = [
                self(members[i : i + block], u[i : i + block]) for i in range(0, len(u), block)
            ]
            return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
        nodes, weights = self._nodes, self._weights
        if count > 1:
            nodes, weights = nodes[..., members], weights[..., members]
        h = stack(self._programs(*nodes, *self._given(u)), (nodes.shape[1], rows, len(u)))
        h = h.reshape(k + 1, depth, rows, len(u))
        if len(loadings) == 1:
            sums = np.einsum("jqnl,iqnl->lji", weights, h)[:, None]
        else:
            sums = np.einsum("jqnl,iqnl->lnji", weights, h)
        flat = loadings.reshape(-1, loadings.shape[2])
        slopes = (sums[..., 1:] @ loadings).reshape(len(u), *flat.shape)
        return sums[..., 0].reshape(len(u), -1) @ flat, flat.T @ slopes


def _with_slopes(law: Law, terms: list[Expr]) -> Program:
    """Compute `terms`, and then their derivatives in each parameter."""
    slopes = [derivative(term, u) for u in law.form.u for term in terms]
    return Program([*terms, *slopes], law.form.inputs)


def _motion(design: Design) -> tuple[Program, Program] | None:
    """Return programs for dz/du at a fixed pivot and for h, or None if there is no pivot."""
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
    elif design.identical and _is_full_exponential(law, slopes):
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
    return Program(motion, form.inputs), _with_slopes(law, slopes)


@quietly
def _is_full_exponential(law: Law, slopes: list[Expr]) -> bool:
    """Say whether the scores at all parameter values span only d functions of the observation."""
    form, d = law.form, len(law.form.u)
    if form.bounds is not None:
        return False
    z, u = 1.5 * scatter(len(form.z), 4 * d + 8), scatter(d, 4 * d + 8)
    mixed = Program([derivative(slope, x) for x in form.u for slope in slopes], form.inputs)
    table = stack(mixed(*z[:, None], *u[:, :, None]), (u.shape[1], z.shape[1]))
    table = table.reshape(d, len(slopes), *table.shape[1:]).transpose(0, 2, 1, 3)
    table = table.reshape(d * u.shape[1], -1)
    return bool(np.isfinite(table).all() and np.linalg.matrix_rank(table, rtol=1e-11) == d)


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
