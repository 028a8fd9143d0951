"""The distribution of one observation: expectations, information, quantiles and simulation."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from objbayes.errors import ModelError, NoPriorError
from objbayes.models.atoms import atom_quantile, atom_rule
from objbayes.models.counts import count_root
from objbayes.models.fences import hidden_ends
from objbayes.models.form import Form
from objbayes.models.kinks import kinks, split_rule
from objbayes.models.rules import Rule, scalar_quantile, scalar_rule, vector_rule
from objbayes.models.structure import (
    Independent,
    find_structure,
    triangular_root,
    upper_triangle,
    weighted_scores,
    with_rare_bias,
)
from objbayes.models.symmetry import find_symmetry
from objbayes.models.vanishing import Vanishing
from objbayes.numerics.arrays import Array, logsumexp, quietly, scatter, stack
from objbayes.numerics.symbolic import Program, derivative, variable

if TYPE_CHECKING:
    from objbayes.models.model import Model

_FAR_BOUND = 1e5  # in standard units; farther bounds are left for the quadrature to meet
_MOST_KEPT = 60_000  # points whose information is remembered: about 30 MB


class Law:
    """Numerical facts about a model, at many points at once.

    `given` has shape (d + covariates, P): unconstrained parameters, then covariates. Building a
    `Law` checks that the density integrates to 1.
    """

    def __init__(self, model: Model) -> None:
        self.form = Form(model)
        self._kept: dict[tuple[float, ...], tuple[Array, Array]] = {}
        if ends := hidden_ends(self.form):
            self.form = Form(model, ends)
        self.symmetry = find_symmetry(self.form)
        self.structure = find_structure(self.form)
        # Covariates are not known yet; a long vector may declare information it cannot integrate.
        summable = self.structure or model.information is None or len(self.form.z) < 3
        if summable and model.normalised and not model.covariates:
            self.check(0.7 * scatter(len(self.form.u), 3))

    @quietly
    def check(self, given: Array, lenient: bool = False) -> None:
        """Refuse a density that does not integrate to 1 at the points `given`.

        With `lenient`, the points may be extreme, so only a clear miss at most of them counts.
        """
        standard = self.standardised(given)[0]
        mass = np.exp(
            self.structure.scores(standard)[3]
            if self.structure
            else logsumexp(self.rule(standard).log_weight)
        )
        wrong = (np.abs(mass - 1) > 1e-3) & (mass > 0) if lenient else ~(np.abs(mass - 1) < 1e-5)
        if wrong.mean() <= 0.5 * lenient:
            return
        i, form = int(wrong.argmax()), self.form
        amount = f"{mass[i]:.6g}" if np.isfinite(mass[i]) else "infinity"
        over = " x ".join(map(str, form.domains)) if form.bounds is None else "its support"
        raise ModelError(
            f"The density {'sums' if form.discrete else 'integrates'} to {amount}, not 1, over "
            f"{over} at {form.space.describe(given[: len(form.u), i])}. The prior is derived from "
            "the whole distribution, so return the log density with every normalising term, and "
            "check `support` and the parameters' domains."
        )

    def misses_mass(self, given: Array) -> Array:
        """Say at which points a rule is seen to fail, through rounding or a mode it overlooks."""
        distinct, index = np.unique(given, axis=1, return_inverse=True)
        totals = [logsumexp(self.rule(block).log_weight) for block in self.blocks(distinct)]
        missed = np.abs(np.concatenate(totals)) > 1e-5
        return np.asarray(missed[index.ravel()] & self.form.model.normalised)

    def standardised(self, given: Array) -> tuple[Array, Array, Array]:
        """Return `given` for the standard member, and the locations and scales that restore it."""
        d, k = len(self.form.u), len(self.form.z)
        frame = stack(self.symmetry.frame(*given[:d]), given[0].shape)
        return np.concatenate([frame[:d], given[d:]]), frame[d : d + k], np.exp(frame[d + k :])

    def bounds(self, given: Array) -> tuple[Array, Array]:
        """Return the bounds of a scalar z."""
        low, high = stack(self.form.limits(*given), given[0].shape)
        if self.symmetry.location_scale:
            low[low < -_FAR_BOUND], high[high > _FAR_BOUND] = -np.inf, np.inf
        return low, high

    def rule(
        self,
        given: Array,
        density: Program | None = None,
        bounds: tuple[Array, Array] | None = None,
    ) -> Rule:
        """Return a rule for the model's density, or another of its inputs, within `bounds` on z."""
        density = density or self.form.density
        if self.form.atoms:
            return atom_rule(self.form, self.form.atoms, density, given)
        if self.form.is_vector:
            return vector_rule(self.form, density, given)
        if kinks(self.form):
            return split_rule(self.form, density, given, *(bounds or self.bounds(given)))
        return scalar_rule(self.form.discrete, density, given, *(bounds or self.bounds(given)))

    def blocks(self, given: Array) -> Iterator[Array]:
        """Split `given` into parts whose rules fit comfortably in memory."""
        size = 256 if self.structure else max(256 // 12 ** (len(self.form.z) - 1), 1)
        return (given[:, i : i + size] for i in range(0, given.shape[1], size))

    @cached_property
    def _score(self) -> Program:
        return Program(self.form.score, self.form.inputs)

    @quietly
    def information_root(self, given: Array) -> tuple[Array, Array]:
        """Return R, of shape (P, d, d), with R'R the information in u, and R's relative error.

        The information is the expectation of the score's outer product. The error is large where
        the model is not regular, because the score's mean is then not 0.
        """
        d = len(self.form.u)
        if not self.form.model.normalised and self.form.model.information is None:
            raise NoPriorError(
                f"{self.form.model!r} has no Fisher information, because its density integrates to "
                "1 only approximately. Use prior='auto', or a prior of your own."
            )
        if self.form.model.information is not None:
            return self._declared_root(given)
        if self._count_root is not None:
            root = stack(self._count_root(*given), given[0].shape).T.reshape(given.shape[1], -1, d)
            error = np.where(np.isfinite(root).all((1, 2)), 0.0, np.inf)
            return upper_triangle(root), error
        standard = self.standardised(given)[0]
        distinct, index = np.unique(np.nan_to_num(standard), axis=1, return_inverse=True)
        root, error = self._standard_roots(distinct)
        # Hold the frame fixed at each point: u then moves the standard member by a diagonal factor.
        frame = stack(self.symmetry.frame(*given[:d]), given[0].shape)
        steps = stack(self.symmetry.placement(*frame)[d:], given[0].shape)
        error = np.where(np.isfinite(standard).all(0), error[index.ravel()], np.inf)
        return root[index.ravel()] / steps.T[:, None], error

    @cached_property
    def _count_root(self) -> Program | None:
        found = self.structure
        return count_root(self.form, found.parts) if isinstance(found, Independent) else None

    @cached_property
    def _vanishing(self) -> Vanishing:
        return Vanishing(self.form)

    def _standard_roots(self, given: Array) -> tuple[Array, Array]:
        """With several shapes each rule asks for the same lattice and tiles, so points are kept."""
        if len(self.symmetry.shapes) < 2 or self.form.c or given.shape[1] > _MOST_KEPT:
            roots, errors = zip(*map(self._standard_root, self.blocks(given)), strict=True)
            return np.concatenate(roots), np.concatenate(errors)
        if len(self._kept) > _MOST_KEPT:
            self._kept = {}
        kept, points = self._kept, list(map(tuple, given.T.tolist()))
        for block in self.blocks(given[:, [point not in kept for point in points]]):
            results = zip(*self._standard_root(block), strict=True)
            kept.update(zip(map(tuple, block.T.tolist()), results, strict=True))
        roots, errors = zip(*(kept[point] for point in points), strict=True)
        return np.array(roots), np.array(errors)

    def _standard_root(self, given: Array) -> tuple[Array, Array]:
        form, d = self.form, len(self.form.u)
        if self.structure:
            return triangular_root(self.structure.scores(given))
        root, error = np.empty((given.shape[1], d, d)), np.empty(given.shape[1])
        side = np.zeros(given.shape[1])
        if form.moving and not form.discrete:
            low, high = self.bounds(given)
            side, alpha = self._vanishing.ends(given, low, high)
            if (near := side != 0).any():
                rule = self._vanishing.rule(
                    *(x[..., near] for x in (given, low, high, side, alpha))
                )
                scores = weighted_scores(rule, self._score, given[:, near], complete=True)
                root[near], error[near] = triangular_root(scores)
        if (rest := side == 0).any():
            rule = self.rule(given[:, rest])
            scores = weighted_scores(rule, self._score, given[:, rest], complete=form.discrete)
            scores = scores if form.discrete else with_rare_bias(scores, rule)
            root[rest], error[rest] = triangular_root(scores)
        return root, error

    @cached_property
    def _declared_information(self) -> Program:
        form, d = self.form, len(self.form.u)
        assert form.model.information is not None
        matrix = form.array(form.model.information, "information")
        if matrix.size != d * d:
            raise ModelError(f"The information has shape {matrix.shape}; it must be {d} by {d}.")
        values = [form.space.scalars[name] for name in form.space.names]
        jacobian = np.array([[derivative(value, u) for u in form.u] for value in values])
        entries = jacobian.T.dot(matrix.reshape(d, d)).dot(jacobian)
        return Program(list(entries.flat), [*form.u, *form.c])

    def _declared_root(self, given: Array) -> tuple[Array, Array]:
        d, shape = len(self.form.u), given[0].shape
        matrix = stack(self._declared_information(*given), shape).T.reshape(-1, d, d)
        rounding = stack(self._declared_information.rounding(*given), shape).T.reshape(-1, d, d)
        size = np.sqrt(matrix[:, range(d), range(d)])
        outer = size[:, None] * size[:, :, None]
        values, axes = np.linalg.eigh(np.nan_to_num(matrix / outer, posinf=0.0, neginf=0.0))
        error = ((rounding / outer).max((1, 2)) + 1e-16) / np.sqrt(values[:, 0])
        root = np.sqrt(values)[:, :, None] * axes.mT * size[:, None]
        return root, np.nan_to_num(error, nan=np.inf)

    @cached_property
    def _declared_quantile(self) -> Program | None:
        form, p = self.form, variable("p")
        if form.model.quantile is None:
            return None
        z = form.domains[0].unconstrain(form.scalar(form.model.quantile, "quantile function", p))
        return Program([z], [p, *form.u, *form.c])

    @quietly
    def quantile(self, p: Array, given: Array) -> Array:
        """Return the quantiles of a scalar z at probabilities `p`, of shape (Q, P)."""
        if self._declared_quantile is not None:
            return stack(self._declared_quantile(p, *given), p.shape)[0]  # type: ignore[no-any-return]
        if self.form.atoms:
            return atom_quantile(self.rule(given), p)
        standard, location, scale = self.standardised(given)
        z = scalar_quantile(
            self.form.discrete, self.form.density, p, standard, *self.bounds(standard)
        )
        return np.asarray(location[0] + scale[0] * z)

    @quietly
    def simulate(self, given: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw z, of shape (items, count, P)."""
        if not self.form.is_vector:
            return self.quantile(rng.random((count, given.shape[1])), given)[None]
        standard, location, scale = self.standardised(given)
        if self.structure:
            z = self.structure.simulate(standard, count, rng)
        else:
            z = np.stack([self._draw_vectors(x[:, None], count, rng) for x in standard.T], axis=-1)
        return np.asarray(location[:, None] + scale[:, None] * z)

    def _draw_vectors(self, given: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw nodes of the rule, then let Metropolis steps spread their continuous items."""
        rule = self.rule(given)
        weights = np.exp(rule.log_weight[:, 0] - logsumexp(rule.log_weight[:, 0]))
        z = rule.z[:, rng.choice(len(weights), count, p=weights), 0]
        smooth = [i for i, domain in enumerate(self.form.domains) if not domain.discrete]
        if not smooth:
            return z
        spread = np.linalg.cholesky(
            np.atleast_2d(np.cov(rule.z[smooth, :, 0], aweights=weights, ddof=0))
        )
        value = self.form.density(*z, *given)[0]
        for _ in range(40):
            proposal = z.copy()
            proposal[smooth] += 0.8 * spread @ rng.standard_normal((len(smooth), count))
            proposed = self.form.density(*proposal, *given)[0]
            accept = np.log(rng.random(count)) < proposed - value
            z, value = np.where(accept, proposal, z), np.where(accept, proposed, value)
        return z
