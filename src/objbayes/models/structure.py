"""Shortcuts for an observation that is normal, or whose items are independent.

Both are recognised in the traced density. They replace a product rule, whose cost grows
exponentially with the number of items, by exact algebra or by one rule for each item.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from objbayes.models.form import Form
from objbayes.models.rules import Rule, scalar_quantile, scalar_rule
from objbayes.numerics.arrays import Array, logsumexp, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative
from objbayes.numerics.symbolic.expression import add, div, mul, neg, sub

# Rows (P, m, d) whose products sum to the information, the score's mean (d, P) in the same units,
# a bound on their errors (d, P), and the log of the total probability (P,).
Scores = tuple[Array, Array, Array, Array]


def weighted_scores(rule: Rule, score: Program, given: Array, complete: bool) -> Scores:
    """Evaluate `score` at the nodes of a rule, which is `complete` if it cannot miss a far tail."""
    amplitude = np.exp(0.5 * rule.log_weight)
    rows = stack(score(*rule.z, *given), amplitude.shape) * amplitude
    rows = np.where(amplitude > 0, rows, 0.0)
    rows[~np.isfinite(rows) & (amplitude < 1e-8)] = 0.0
    rounding = stack(score.rounding(*rule.z[:, ::5], *given), amplitude[::5].shape)
    doubt = np.sqrt(np.nansum((rounding * amplitude[::5]) ** 2, axis=1))
    if not complete:  # information that comes from the far tails may continue beyond the nodes
        squares = rows * rows
        rare = np.where(amplitude < 1e-7 * amplitude.max(0), squares, 0.0).sum(1)
        doubt += 1e-2 * rare / np.sqrt(squares.sum(1) + 1e-300)
    mass = (amplitude * amplitude).sum(0)
    return rows.transpose(2, 1, 0), (rows * amplitude).sum(1), doubt, np.log(mass)


def with_rare_bias(scores: Scores, rule: Rule) -> Scores:
    """Allow for information that comes from rare values, whose errors hardly move the mean."""
    rows, bias, doubt, log_mass = scores
    squares = rows * rows
    fourth = np.nansum(squares * squares * np.exp(-rule.log_weight).T[:, :, None], axis=1)
    kurtosis = np.nan_to_num(fourth / squares.sum(1) ** 2, nan=1.0, posinf=1.0).T
    return rows, bias * np.sqrt(np.fmax(kurtosis / 15, 1)), doubt, log_mass


def triangular_root(scores: Scores) -> tuple[Array, Array]:
    """Return R, of shape (P, d, d), with R'R the information, and its relative error."""
    rows, bias, doubt, log_mass = scores
    size = np.sqrt((rows * rows).sum(1)).T
    # A row of a design may say nothing about some parameter; its column is then exactly 0.
    error = np.where((size == 0) & (bias == 0), 0.0, (np.abs(bias) + doubt) / size).max(0)
    error += 1e-2 * np.abs(np.expm1(log_mass))
    return upper_triangle(rows), np.nan_to_num(error, nan=np.inf)


def upper_triangle(rows: Array) -> Array:
    """Return R, of shape (P, d, d), with the same sums of squares and products as `rows`."""
    rows, d = np.nan_to_num(rows, posinf=0.0, neginf=0.0), rows.shape[2]
    if rows.shape[1] < d:
        rows = np.pad(rows, [(0, 0), (0, d), (0, 0)])
    return np.asarray(np.linalg.qr(rows, mode="r"))


class Normal:
    """An observation whose log density is quadratic in z."""

    def __init__(self, form: Form, gradient: list[Expr], hessian: list[Expr]) -> None:
        self.form, self._quadratic = form, Program([*gradient, *hessian], form.inputs)

    @classmethod
    def find(cls, form: Form) -> "Normal | None":
        """Recognise the structure, if the model has it."""
        density = form.logpdf + form.log_jacobian
        if form.bounds or not density.smooth or any(d.discrete or d.periodic for d in form.domains):
            return None
        gradient, hessian = [derivative(density, z) for z in form.z], []
        for slope in gradient:
            hessian += [derivative(slope, z) for z in form.z]
            if any(entry.depends_on(*form.z) for entry in hessian):
                return None
        return cls(form, gradient, hessian)

    def _moments(self, given: Array) -> tuple[Array, Array, Array]:
        """Return the mean (k, P), a root (P, k, k) of the covariance, and their relative error."""
        k = len(self.form.z)
        values = stack(self._quadratic(*np.zeros(k), *given), given[0].shape).T
        precision = -values[:, k:].reshape(-1, k, k)
        size = np.sqrt(precision[:, range(k), range(k)])
        scaled = np.nan_to_num(precision / size[:, None] / size[:, :, None], posinf=0, neginf=0)
        eigenvalues, axes = np.linalg.eigh(scaled)
        root = axes / np.sqrt(eigenvalues)[:, None] / size[:, :, None]
        mean = (root @ (root.mT @ values[:, :k, None]))[..., 0]
        return mean.T, root, 1e-16 * (1 / eigenvalues[:, 0] + np.abs(mean * size).max(1))

    @cached_property
    def _score(self) -> Program:
        form = self.form
        first = [derivative(score, z) for score in form.score for z in form.z]
        second = [derivative(slope, z) for slope in first for z in form.z]
        return Program([form.logpdf + form.log_jacobian, *form.score, *first, *second], form.inputs)

    def scores(self, given: Array) -> Scores:
        """Split the score, a quadratic in standard normal variables, into uncorrelated parts."""
        k, d = len(self.form.z), len(self.form.u)
        mean, root, error = self._moments(given)
        values = stack(self._score(*mean, *given), given[0].shape).T
        top, middle, first, second = np.split(values, [1, 1 + d, 1 + d + d * k], axis=1)
        linear = first.reshape(-1, d, k) @ root
        quadratic = root.mT[:, None] @ second.reshape(-1, d, k, k) @ root[:, None]
        rows = np.concatenate([linear, quadratic.reshape(-1, d, k * k) / np.sqrt(2)], axis=2)
        bias = middle + np.trace(quadratic, axis1=2, axis2=3) / 2
        log_mass = top[:, 0] + np.linalg.slogdet(np.sqrt(2 * np.pi) * root)[1]
        return rows.mT, bias.T, error * np.linalg.norm(rows, axis=2).T, log_mass

    def simulate(self, given: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw z, of shape (items, count, P)."""
        mean, root, _ = self._moments(given)
        noise = root @ rng.standard_normal((*root.shape[:2], count))
        return np.asarray(mean[:, None] + noise.transpose(1, 2, 0))


class Independent:
    """An observation whose log density is a sum of one part for each item, and a constant."""

    def __init__(self, form: Form, parts: list[Expr], rest: Expr) -> None:
        given, self.parts = [*form.u, *form.c], parts
        self.form, self._rest = form, Program([rest, *(derivative(rest, u) for u in form.u)], given)
        self._items = [
            (
                Program([part], [z, *given]),
                Program([derivative(part, u) for u in form.u], [z, *given]),
            )
            for z, part in zip(form.z, parts, strict=True)
        ]

    @classmethod
    def find(cls, form: Form) -> "Independent | None":
        """Recognise the structure, if the model has it."""
        parts = [constant(0)] * (len(form.z) + 1)
        for term in _terms(form.logpdf + form.log_jacobian, form.z):
            items = [i for i, z in enumerate(form.z) if term.depends_on(z)] or [-1]
            if len(items) > 1:
                return None
            parts[items[0]] += term
        return cls(form, parts[:-1], parts[-1]) if form.is_vector else None

    def _bounds(self, item: int, count: int) -> tuple[Array, Array]:
        domain = self.form.domains[item]
        low, high = (-np.inf, np.inf) if domain.transformed else (domain.low, domain.high)
        return np.full(count, low), np.full(count, high)

    def scores(self, given: Array) -> Scores:
        """Join the scores of the items, each normalised and centred."""
        rest = stack(self._rest(*given), given[0].shape)
        blocks, bias, doubt, log_mass = [], rest[1:], np.zeros_like(rest[1:]), rest[0]
        for i, (density, score) in enumerate(self._items):
            discrete = self.form.domains[i].discrete
            rule = scalar_rule(discrete, density, given, *self._bounds(i, given.shape[1]))
            total = logsumexp(rule.log_weight)
            rule = Rule(rule.z, rule.log_weight - total)
            rows, mean, noise, _ = weighted_scores(rule, score, given, discrete)
            blocks.append(rows - np.exp(0.5 * rule.log_weight).T[:, :, None] * mean.T[:, None])
            bias, doubt, log_mass = bias + mean, doubt + noise, log_mass + total
        return np.concatenate(blocks, axis=1), bias, doubt, log_mass

    def simulate(self, given: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw z, of shape (items, count, P)."""
        size = given.shape[1]
        return np.array(
            [
                scalar_quantile(
                    domain.discrete,
                    density,
                    rng.random((count, size)),
                    given,
                    *self._bounds(i, size),
                )
                for i, (domain, (density, _)) in enumerate(
                    zip(self.form.domains, self._items, strict=True)
                )
            ]
        )


def _terms(total: Expr, z: list[Expr]) -> Iterator[Expr]:
    """Split a sum, multiplying out factors free of `z`, until each term has one item of it."""
    varies = [a.depends_on(*z) for a in total.args]
    if sum(total.depends_on(item) for item in z) < 2:
        yield total
    elif total.op in (add, sub, neg):
        *left, right = total.args
        yield from (term for part in left for term in _terms(part, z))
        yield from (term if total.op is add else -term for term in _terms(right, z))
    elif (total.op is mul and not all(varies)) or (total.op is div and not varies[1]):
        inner, factor = total.args if varies[0] else total.args[::-1]
        yield from (total.op(term, factor) for term in _terms(inner, z))
    else:
        yield total


def find_structure(form: Form) -> Normal | Independent | None:
    """Return the shortcut that the model allows, if any."""
    return None if form.atoms else Normal.find(form) or Independent.find(form)
