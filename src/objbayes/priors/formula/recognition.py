"""Recognises a numerical prior as a product of powers of simple factors.

The log density is regressed on the logarithms of a few factors at a time. The search has a fixed
size, and a formula is kept only if it matches the prior at other points, near and far.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from objbayes.models.domains import positive
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.continuation import continuations
from objbayes.numerics.symbolic import Expr, Program
from objbayes.priors.blocks import CENTRE, independent_blocks, resolution
from objbayes.priors.density import Density
from objbayes.priors.formula.factors import SMALL, Factor, boundary_factors, exact, further_factors

Powers = list[tuple[Factor, float]]

_NEAR, _MIDDLE, _FAR, _REMOTE = 2.4, 6.5, 19.0, 33.0  # radii in u
_ROUGH = 2e-5  # with a looser tolerance than this, only simple constants are believed


@dataclass(frozen=True)
class ClosedForm:
    """A density, up to a constant, as factors and their exponents."""

    powers: Powers

    def symbolic(self) -> list[tuple[Any, Any]]:
        """Return SymPy bases and exponents, with polynomials factorised and constants dropped."""
        import sympy

        exponents: dict[Any, Any] = {}
        for factor, exponent in self.powers:
            base, power = factor.symbolic(), exact(exponent)
            parts = [(sympy.E, base)] if factor.exponential else [(base, 1)]
            if not factor.exponential and base.is_polynomial() and not base.has(sympy.Float):
                parts = [(base.primitive()[1], 1)]
                sign, found = sympy.factor_list(base)
                if sign > 0 and all(min(f.as_coefficients_dict().values()) > 0 for f, _ in found):
                    parts = found
            for part, times in parts:
                exponents[part] = exponents.get(part, 0) + times * power
        return [(base, power) for base, power in exponents.items() if power != 0]


@dataclass(frozen=True)
class _Sample:
    """Parameter values, the log density there, and how closely a formula must match it."""

    values: dict[str, Array]
    log: Array
    slack: Array

    def columns(self, factors: Sequence[Factor]) -> Array:
        logs = [1.0, *(factor.log(self.values) for factor in factors)]
        return np.asarray((stack(logs, self.log.shape) / self.slack).T)

    def solve(self, factors: Sequence[Factor]) -> tuple[Array, Array]:
        """Return the best exponents, and the misfits in units of the slack."""
        columns, target = self.columns(factors), self.log / self.slack
        if not np.isfinite(columns).all():
            return np.zeros(len(factors)), np.full(len(target), np.inf)
        solution = np.linalg.lstsq(columns, target, rcond=1e-13)[0]
        return solution[1:], target - columns @ solution

    def matches(self, powers: Powers) -> bool:
        """Say whether the formula is right wherever rounding lets it be computed."""
        nudged = {name: x * (1 + 3e-15) for name, x in self.values.items()}
        first, second = (
            sum((e * factor.log(at) for factor, e in powers), np.zeros(len(self.log)))
            for at in (self.values, nudged)
        )
        sizes = np.abs(list(self.values.values()))
        # No nudge reveals that a sum has lost the smaller of two very unequal parameters.
        summable = sizes.max(0) < 1e14 * np.where(sizes > 0, sizes, np.inf).min(0)
        steady = (np.abs(first - second) < 0.02 * self.slack) & summable
        steady |= self.slack == self.slack.min()
        miss = self.log - first
        miss -= np.median(miss[self.slack == self.slack.min()])
        return bool((np.abs(miss) <= self.slack)[steady].all())


@quietly
def closed_form(space: Space, density: Density) -> ClosedForm | None:
    """Return the density in the declared parameters as a verified formula, if one is found."""
    log = density.log - space.log_jacobian
    program = Program([log, *space.scalars.values()], space.u)
    tolerance, continued = resolution(density), _continued(log, space)

    def sample(block: Sequence[int], shells: dict[float, int], skip: int = 0) -> _Sample:
        radius = np.repeat(list(shells), list(shells.values()))
        u = np.full((len(space), len(radius)), CENTRE)
        u[block] += radius * scatter(len(block), skip + len(radius))[:, skip:]
        value, *scalars = stack(program(*u), radius.shape)
        slack = np.select([radius <= _NEAR, radius <= _MIDDLE], [0, 3e-4], 0.05) + tolerance * (
            np.maximum(radius / _NEAR, 1) ** 2
        )
        known = ~(np.isnan(value) | continued(u)) | (radius <= 1)
        values = {name: x[known] for name, x in zip(space.scalars, scalars, strict=True)}
        return _Sample(values, value[known], slack[known])

    powers: Powers = []
    for block in independent_blocks(space, density):
        if not log.depends_on(*(space.u[i] for i in block)):
            continue
        names = [space.names[i] for i in block]
        shells = {_NEAR: 44, _MIDDLE: 20} if len(block) <= 2 else {0.5: 6 * len(block) + 20}
        found = _recognise(
            sample(block, shells), boundary_factors(space, names), names, tolerance > _ROUGH
        )
        if found is None:
            return None
        powers += found
    check = sample(range(len(space)), {_NEAR: 12, _MIDDLE: 6, _FAR: 6}, skip=101)
    enough = (check.slack <= tolerance).sum() >= 5
    # A large constant in the model changes the form only far out along a positive parameter.
    remote = [sample([i], {_REMOTE: 40}) for i, d in enumerate(space.domains) if d == positive]
    holds = enough and all(part.matches(powers) for part in (check, *remote) if part.log.size)
    return ClosedForm(powers) if holds else None


def _continued(log: Expr, space: Space) -> Callable[[Array], Array]:
    """Return a test for points past the end of a table, where the prior is only extrapolated."""
    tables = continuations(log)
    program = Program([argument for argument, *_ in tables], space.u)
    low, high = np.reshape([ends for _, *ends in tables], (-1, 2)).T[:, :, None]

    def test(u: Array) -> Array:
        arguments = stack(program(*u), u[0].shape)
        return np.asarray(((arguments < low) | (arguments > high)).any(0))

    return test


def _recognise(sample: _Sample, base: list[Factor], names: list[str], rough: bool) -> Powers | None:
    """Fit one block with the factors `base` and as few others as will do."""
    if len(sample.log) < 25 or not np.isfinite(sample.log).all():
        return None
    for extra in _trials(sample, base, names if len(names) <= 2 else [], rough):
        if not np.abs(sample.solve([*base, *extra])[1]).max() < 1:
            extra = _tune(sample, base, extra)
            if not np.abs(sample.solve([*base, *extra])[1]).max() < 1:
                continue
        if (powers := _simplest(sample, base, extra, rough)) is not None:
            return powers
    return None


def _trials(
    sample: _Sample, base: list[Factor], names: list[str], rough: bool
) -> Iterator[list[Factor]]:
    """Yield promising sets of none, one, two and three further factors."""
    yield []
    factors = [f for f in further_factors(names) if np.isfinite(f.log(sample.values)).all()]
    if factors and not rough:
        yield [factor for factor in factors if factor.exponential]
    if not factors:
        return
    table = np.column_stack([sample.columns(factors)[:, 1:], sample.log / sample.slack])
    table = _without(table, np.linalg.qr(sample.columns(base))[0])
    unit, target = _normalised(table[:, :-1]), table[:, -1]
    left = np.linalg.norm(target[:, None] - unit * (target @ unit), axis=0)
    seen = set[object]()
    for i in np.argsort(np.maximum(left, 3.0), kind="stable"):  # ties go to the simpler factor
        if len(seen) < 6 and (kind := (factors[i].form, factors[i].names)) not in seen:
            seen.add(kind)
            yield [factors[i]]
    for _, i, j in _best_pairs(unit, target, 8):
        yield [factors[i], factors[j]]
    if rough:
        return
    plain = [i for i, f in enumerate(factors) if f.constants in [(), *((c,) for c in SMALL)]][:70]
    triples = []
    for first in plain:
        rest = _without(np.column_stack([unit[:, plain], target]), unit[:, [first]])
        for size, i, j in _best_pairs(_normalised(rest[:, :-1]), rest[:, -1], 1):
            triples.append((size, first, plain[i], plain[j]))
    for _, *chosen in sorted(triples)[:6]:
        yield [factors[i] for i in chosen]


def _without(table: Array, basis: Array) -> Array:
    """Project the orthonormal `basis` out of each column, zeroing those that it spans."""
    rest = table - basis @ (basis.T @ table)
    return np.asarray(rest * (np.abs(rest).max(0) > 1e-9 * np.abs(table).max(0)))


def _normalised(columns: Array) -> Array:
    return np.asarray(columns / (np.linalg.norm(columns, axis=0) + 1e-300))


def _best_pairs(unit: Array, target: Array, count: int) -> list[tuple[float, int, int]]:
    """Return the squared misfits and positions of the pairs of columns that fit `target` best."""
    overlap, share = unit.T @ unit, target @ unit
    gain = (share - overlap * share[:, None]) ** 2 / (1 - overlap**2)
    left = target @ target - share[:, None] ** 2 - gain
    left = np.where(np.triu(1 - overlap**2 > 1e-7, 1), np.abs(left), np.inf)
    left = np.maximum(left, 1e-11 * (target @ target))
    best = np.argsort(left, axis=None, kind="stable")[:count]
    return [(left.flat[k], *divmod(int(k), len(left))) for k in best]


def _with_constants(factors: list[Factor], constants: Array) -> list[Factor]:
    values = iter(constants.tolist())
    return [replace(f, constants=tuple(next(values) for _ in f.constants)) for f in factors]


def _tune(sample: _Sample, base: list[Factor], extra: list[Factor]) -> list[Factor]:
    """Improve the constants of `extra` by the Gauss-Newton method, on a log scale."""
    x = np.log([c for factor in extra for c in factor.constants])

    def misfit(x: Array) -> Array:
        return sample.solve([*base, *_with_constants(extra, np.exp(x))])[1]

    for _ in range(12 if 0 < len(x) <= 3 else 0):
        now = misfit(x)
        slopes = np.array([misfit(x + step) - now for step in 1e-6 * np.eye(len(x))]).T / 1e-6
        if not np.isfinite(slopes).all():
            break
        step = np.linalg.lstsq(slopes, now)[0]
        x = x - step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-7:
            break
    return _with_constants(extra, np.exp(x))


def _simplest(
    sample: _Sample, base: list[Factor], extra: list[Factor], rough: bool
) -> Powers | None:
    """Round the constants and exponents as far as the fit allows.

    Free constants and free exponents together can imitate anything, so one kind must be simple.
    """
    constants = np.array([c for factor in extra for c in factor.constants])
    rounded = [np.array([_fraction(c, most) for c in constants]) for most in (4, 12, 100)]
    decimals = [np.array([float(f"{c:.{n}g}") for c in constants]) for n in (4, 6, 8)]
    for trial in rounded[:2] if rough else rounded + decimals:
        factors = [*base, *_with_constants(extra, trial)]
        best, misfit = sample.solve(factors)
        if not np.abs(misfit).max() < 1:
            continue
        if np.abs(best[[not factor.exponential for factor in factors]]).max(initial=0) > 500:
            continue
        best[np.abs(best * sample.columns(factors)[:, 1:]).max(0, initial=0) < 0.02] = 0.0
        options = [np.round(best * n) / n for n in ((2, 4) if rough else (2, 12))]
        if not rough and all(factor.exponential for factor in extra):
            options += [np.array([float(f"{e:.{n}g}") for e in best]) for n in (4, 10)]
        for exponents in options:
            powers = [(f, e) for f, e in zip(factors, exponents.tolist(), strict=True) if e]
            if sample.matches(powers):
                return powers
    return None


def _fraction(number: float, most: int) -> float:
    if number < 1:
        return 1 / float(Fraction(1 / number).limit_denominator(most))
    return float(Fraction(number).limit_denominator(most))
