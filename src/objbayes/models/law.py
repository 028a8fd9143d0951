"""The distribution of one observation: expectations, information, quantiles and simulation."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from objbayes.errors import AccuracyError, ModelError
from objbayes.models.form import Form
from objbayes.models.rules import (
    Rule,
    continuous_rule,
    density_curves,
    discrete_rule,
    onto,
    vector_rule,
)
from objbayes.models.symmetry import find_symmetry
from objbayes.numerics.arrays import Array, logsumexp, quietly, scatter, stack
from objbayes.numerics.symbolic import Program, derivative, variable

if TYPE_CHECKING:
    from objbayes.models.model import Model

_FAR_BOUND = 1e5  # in standard units; farther bounds are left for the quadrature to meet


class Law:
    """Numerical facts about a model, at many points at once.

    `given` has shape (d + covariates, P): unconstrained parameters, then covariates. Building a
    `Law` checks that the density integrates to 1.
    """

    def __init__(self, model: Model) -> None:
        self.form = Form(model)
        self.symmetry = find_symmetry(self.form)
        if not model.covariates and model.information is None:
            self.check(0.7 * scatter(len(self.form.u), 3))

    @quietly
    def check(self, given: Array) -> None:
        """Refuse a density that does not integrate to 1 at the points `given`."""
        mass = np.exp(logsumexp(self.rule(self.standardised(given)[0]).log_weight))
        if not (wrong := ~(np.abs(mass - 1) < 1e-5)).any():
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

    def standardised(self, given: Array) -> tuple[Array, Array, Array]:
        """Return `given` for the standard member, and the locations and scales that restore it."""
        d, k = len(self.form.u), len(self.form.z)
        frame = stack(self.symmetry.frame(*given[:d]), given[0].shape)
        return np.concatenate([frame[:d], given[d:]]), frame[d : d + k], np.exp(frame[d + k :])

    def bounds(self, given: Array) -> tuple[Array, Array]:
        """Return the bounds of a scalar z."""
        low, high = stack(self.form.limits(*given), given[0].shape)
        if len(self.symmetry.generators) == 2:
            return np.where(low < -_FAR_BOUND, -np.inf, low), np.where(
                high > _FAR_BOUND, np.inf, high
            )
        return low, high

    def rule(
        self,
        given: Array,
        density: Program | None = None,
        bounds: tuple[Array, Array] | None = None,
    ) -> Rule:
        """Return a rule for the model's density, or another of its inputs, within `bounds` on z."""
        density = density or self.form.density
        if self.form.is_vector:
            return vector_rule(self.form, density, given)
        scalar_rule = discrete_rule if self.form.discrete else continuous_rule
        return scalar_rule(density, given, *(bounds or self.bounds(given)))

    def blocks(self, given: Array) -> Iterator[Array]:
        """Split `given` into parts whose rules fit comfortably in memory."""
        size = max(256 // 12 ** (len(self.form.z) - 1), 1)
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
        if self.form.model.information is not None:
            return self._declared_root(given)
        standard = self.standardised(given)[0]
        distinct, index = np.unique(np.nan_to_num(standard), axis=1, return_inverse=True)
        root, error = map(
            np.concatenate, zip(*map(self._standard_root, self.blocks(distinct)), strict=True)
        )
        # Hold the frame fixed at each point: u then moves the standard member by a diagonal factor.
        frame = stack(self.symmetry.frame(*given[:d]), given[0].shape)
        steps = stack(self.symmetry.placement(*frame)[d:], given[0].shape)
        error = np.where(np.isfinite(standard).all(0), error[index.ravel()], np.inf)
        return root[index.ravel()] / steps.T[:, None], error

    def _standard_root(self, given: Array) -> tuple[Array, Array]:
        rule = self.rule(given)
        amplitude = np.exp(0.5 * rule.log_weight)
        score = stack(self._score(*rule.z, *given), amplitude.shape) * amplitude
        score = np.where(amplitude > 0, score, 0.0)
        score[~np.isfinite(score) & (amplitude < 1e-8)] = 0.0
        size = np.sqrt((score * score).sum(1))
        rounding = stack(self._score.rounding(*rule.z[:, ::5], *given), amplitude[::5].shape)
        noise = np.sqrt(np.nansum((rounding * amplitude[::5]) ** 2, axis=1))
        bias = np.abs((score * amplitude).sum(1))
        rare = np.where(amplitude < 1e-7 * amplitude.max(0), score * score, 0.0).sum(1) / size
        error = ((bias + noise + (0 if self.form.discrete else 1e-2 * rare)) / size).max(0)
        error += 1e-2 * np.abs((amplitude * amplitude).sum(0) - 1)
        rows = np.nan_to_num(score.transpose(2, 1, 0), posinf=0.0, neginf=0.0)
        rows = np.pad(rows, [(0, 0), (0, len(size)), (0, 0)])
        return np.asarray(np.linalg.qr(rows, mode="r")), np.nan_to_num(error, nan=np.inf)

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
        return np.sqrt(values)[:, :, None] * axes.mT * size[:, None], np.nan_to_num(
            error, nan=np.inf
        )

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
        if self.form.discrete:
            return np.column_stack(
                [self._count_quantile(*pair) for pair in zip(p.T, given.T, strict=True)]
            )
        standard, location, scale = self.standardised(given)
        low, high = self.bounds(standard)
        s = density_curves(self.form.density, standard, low, high).quantile(p)
        return np.asarray(location[0] + scale[0] * onto(s, low, high)[0])

    def _count_quantile(self, p: Array, given: Array) -> Array:
        rule = self.rule(given[:, None])
        likely = rule.z[0][rule.log_weight > -36]
        if not likely.size or np.ptp(likely) > 2e7:
            raise AccuracyError(
                f"The counts at {self.form.space.describe(given[: len(self.form.u)])} spread too "
                "widely to list. Give the model a `quantile` function."
            )
        z = np.arange(np.floor(likely.min()), np.ceil(likely.max()) + 1)
        cumulative = np.cumsum(
            np.exp(np.fmax(stack(self.form.density(z, *given), z.shape)[0], -np.inf))
        )
        return np.asarray(z[np.searchsorted(cumulative[:-1], p * cumulative[-1] * (1 - 1e-13))])

    @quietly
    def simulate(self, given: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw z, of shape (items, count, P)."""
        if not self.form.is_vector:
            return self.quantile(rng.random((count, given.shape[1])), given)[None]
        standard, location, scale = self.standardised(given)
        draws = [self._draw_vectors(point[:, None], count, rng) for point in standard.T]
        return np.asarray(location[:, None] + scale[:, None] * np.stack(draws, axis=-1))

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
