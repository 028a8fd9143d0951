"""Posteriors after a power transformation, as mixtures of Student's t over the power.

Given the power the model is linear and normal. Where the prior is flat in the coordinates of
`models.power`, a coefficient and a transformed new observation then have t distributions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from objbayes.models.domains import positive
from objbayes.models.likelihood import Likelihood
from objbayes.models.power import Rescaled
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.roots import solve_monotone
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic.special import scipy_function
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.empirical import unreachable_moment
from objbayes.priors.density import Density

METHOD = "Student's t + quadrature"
_DEPTH = 22.0  # the fall in log density at the ends of the grid
_TOLERANCE, _WORST = 2e-7, 5e-3
_MOST_NODES, _MOST_WORK = 2**15, 4e7
_CHECKED = np.array([[0.001], [0.025], [0.2], [0.5], [0.8], [0.975], [0.999]])
_stdtr, _betaln = scipy_function("stdtr"), scipy_function("betaln")


def _transformed(z: Array, power: Array) -> Array:
    return np.where(power == 0, z, np.expm1(power * z) / power)


@dataclass(frozen=True)
class _Mixture:
    """The distribution of scale(v), where (h(v) - mean) / spread is t in each component.

    h is the identity, or with `powers` the transformation of exp(v - log_unit). Probability beyond
    the transformation's range lies at the ends of the quantity's.
    """

    weights: Array
    mean: Array
    spread: Array
    freedom: float
    scale: Scale
    error: Array
    powers: Array | None = None
    log_unit: float = 0.0

    def _standardised(self, v: Array) -> tuple[Array, Array]:
        """Return t and dt/dv, with the components on a new last axis."""
        v = v[..., None]
        if self.powers is None:
            return (v - self.mean) / self.spread, 1 / self.spread
        z = v - self.log_unit
        slope = np.exp(self.powers * z) / self.spread
        return (_transformed(z, self.powers) - self.mean) / self.spread, slope

    def _tail(self, v: Array, side: Array | float) -> Array:
        """Return the probability below v where `side` is 1, and above it where it is -1."""
        t = np.asarray(side)[..., None] * self._standardised(v)[0]
        return np.asarray(_stdtr(self.freedom, t) @ self.weights)

    def _density(self, v: Array) -> Array:
        (t, slope), freedom = self._standardised(v), self.freedom
        log = -(freedom + 1) / 2 * np.log1p(t * t / freedom) - _betaln(0.5, freedom / 2)
        return np.asarray(np.nan_to_num(np.exp(log) * slope) @ self.weights / freedom**0.5)

    @staticmethod
    def _in_blocks(function: Callable[[Array], Array], v: Array) -> Array:
        return np.concatenate([function(x) for x in np.array_split(v, len(v) // 64 + 1)])

    @quietly
    def tails(self, x: Array) -> Array:
        v = self.scale.coordinate(x)
        both = [self._in_blocks(lambda at, s=s: self._tail(at, s), v) for s in (1.0, -1.0)]  # type: ignore[misc]
        outside = (x < self.scale.low) | (x == np.inf)
        return np.where(outside, np.stack([v > 0, v < 0]), both)

    @quietly
    def logpdf(self, x: Array) -> Array:
        v = self.scale.coordinate(x)
        log = np.log(self._in_blocks(self._density, v)) - self.scale.log_slope(v)
        return np.where(np.isinf(v), -np.inf, log)

    @quietly
    def quantile(self, p: Array) -> Array:
        # The search runs on the log of the smaller tail, in steps of the sharpest component.
        sharpest = (self.weights / self.spread).argmax()
        centre, unit = self.mean[sharpest], self.spread[sharpest]
        if self.powers is not None:
            centre = self.log_unit

        def log_tail(x: Array, side: Array) -> Array:
            return np.asarray(side * np.log(self._tail(centre + unit * np.sinh(x), side)))

        def solve(p: Array) -> Array:
            side, tail = np.where(p < 0.5, 1.0, -1.0), np.minimum(p, 1 - p)
            inside = tail > self._tail(-side * np.inf, side)
            target = side * np.log(np.where(inside, tail, 0.5))
            x = solve_monotone(log_tail, target, side)
            return np.where(inside, centre + unit * np.sinh(x), -side * np.inf)

        return self.scale.value(self._in_blocks(solve, p))

    @quietly
    def moment(self, order: int, about: float) -> float:
        if self.powers is not None:
            return np.inf
        if self.freedom <= order:
            return np.inf if order == 2 else np.nan
        x = self.scale.value(np.arange(3.0))
        if not np.isclose(x[2] - x[1], x[1] - x[0], rtol=1e-9, atol=0):
            raise unreachable_moment()
        mean = self.scale.value(self.mean) - about
        square = mean**2 + ((x[1] - x[0]) * self.spread) ** 2 / max(1 - 2 / self.freedom, 1e-9)
        size = self.weights * square ** (order / 2)
        if not size[[0, -1]].max() < 1e-7 * size.max():
            raise unreachable_moment()
        return float(self.weights @ (mean if order == 1 else square))


class _Conditional:
    """Least squares at any number of powers."""

    def __init__(self, likelihood: Likelihood, log_unit: float) -> None:
        self._z, self._root = likelihood.z[0] - log_unit, np.sqrt(likelihood.weights)[:, None]
        self._q, r = np.linalg.qr(self._root * likelihood.design.loadings[:, 0, :-2])
        self.inverse, self.freedom = np.linalg.inv(r), likelihood.size - len(r)

    def __call__(self, powers: Array) -> tuple[Array, Array, Array]:
        """Return the log density of each power, the coefficients, and the residual s.d."""
        parts = []
        for block in np.array_split(powers, len(powers) * len(self._z) // 500_000 + 1):
            y = self._root * _transformed(self._z, block)
            fit = self._q.T @ y
            rss = ((y - self._q @ fit) ** 2).sum(0)
            rss = np.where(rss > 1e-24 * (y * y).sum(0), rss, np.nan)
            parts.append(np.vstack([rss, self.inverse @ fit]))
        rss, *coefficients = np.hstack(parts)
        return -self.freedom / 2 * np.log(rss), np.array(coefficients), np.sqrt(rss / self.freedom)

    def limits(self) -> tuple[float, float] | None:
        """Return the powers between which the probability lies, if it is seen to end."""
        powers = np.sinh(np.linspace(-6.3, 6.3, 128)) / np.abs(self._z).max()
        for _ in range(3):
            log = self(powers)[0]
            live = np.flatnonzero(log > np.fmax.reduce(log) - _DEPTH)
            if not live.size or live[0] == 0 or live[-1] == len(powers) - 1:
                return None
            if np.isnan(log[live[0] - 1 : live[-1] + 2]).any():
                return None
            powers = np.linspace(powers[live[0] - 1], powers[live[-1] + 1], 65)
        return powers[0], powers[-1]


def _applies(likelihood: Likelihood, prior: Density) -> bool:
    rescaled = isinstance(likelihood.design.layout, Rescaled) and prior.log.value is not None
    return rescaled and likelihood.complete and len(likelihood.members) == 1


@quietly
def _mixture(
    likelihood: Likelihood, v: Expr, scale: Scale, back: bool = False, noisy: bool = False
) -> Distribution | None:
    """Return the distribution of scale(v), if v is linear in the coefficients.

    With `back`, v is transformed back first. With `noisy`, a new observation's error is added.
    """
    layout, (*block, log_sigma, power) = likelihood.design.layout, likelihood.design.space.u
    assert isinstance(layout, Rescaled)
    if v.depends_on(log_sigma) or not v.depends_on(*block):
        return None
    slopes = [derivative(v, u) for u in block]
    u = 0.3 * scatter(len(block) + 1, 6)
    u[:-1] /= len(block)
    found_slopes = Program(slopes, [*block, power])
    here, origin = (stack(found_slopes(*x, u[-1]), (6,)) for x in (u[:-1], 0 * u[:-1]))
    if not np.abs(here - origin).max() <= 1e-11 * np.abs(origin).max():
        return None
    if abs(likelihood.summary[0][0, 0] - layout.log_unit) > 1e-12:
        return None
    conditional = _Conditional(likelihood, layout.log_unit)
    if conditional.freedom <= 0 or (limits := conditional.limits()) is None:
        return None
    linear = Program([substitute(x, dict.fromkeys(block, 0)) for x in (v, *slopes)], [power])
    count, last, error = 64, None, np.full(1, np.inf)
    while count <= _MOST_NODES and count * len(likelihood.weights) <= _MOST_WORK:
        powers = np.linspace(*limits, count)
        log, coefficients, s = conditional(powers)
        parts, weights = stack(linear(powers), (count,)), np.exp(log - log.max())
        mean = parts[0] + (parts[1:] * coefficients).sum(0)
        spread = s * np.hypot.reduce(conditional.inverse.T @ parts[1:], initial=float(noisy))
        if not back:  # a component narrower than the grid is widened to fill its cell
            spread = np.maximum(spread, 0.7 * np.abs(np.gradient(mean)))
        rest = (powers, layout.log_unit) if back else (None, 0.0)
        error = np.full(1, np.inf)
        found = _Mixture(
            weights / weights.sum(), mean, spread, conditional.freedom, scale, error, *rest
        )
        if last is None:
            points = found.quantile(_CHECKED)
        else:
            error[0] = np.abs(found.tails(points) - last).max() + 1e-9
        if error[0] < _TOLERANCE:
            break
        count, last = 2 * count, found.tails(points)
    return found if error[0] < _WORST else None


def power_marginal(
    likelihood: Likelihood, prior: Density, quantity: Quantity
) -> Distribution | None:
    """Return the posterior of a linear predictor or its back-transformation, if this route can."""
    if not _applies(likelihood, prior):
        return None
    design = likelihood.design
    assert isinstance(design.layout, Rescaled)
    found = _mixture(likelihood, quantity.v, quantity.scale)
    if found is None and quantity.value.positive:
        power = design.space.u[-1]
        v = f.expm1(power * (f.log(quantity.value) - design.layout.log_unit)) / power
        return _mixture(likelihood, v, Scale.of(positive), back=True)
    return found


def power_predictive(
    likelihood: Likelihood, prior: Density, given: Sequence[Expr]
) -> Distribution | None:
    """Return the distribution of a new observation, if this route can."""
    if not _applies(likelihood, prior):
        return None
    return _mixture(likelihood, given[0], Scale.of(positive), back=True, noisy=True)
