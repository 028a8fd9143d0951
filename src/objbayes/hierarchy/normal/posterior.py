"""Chooses the route to the posterior of a normal hierarchical model, and to each marginal."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from objbayes.hierarchy.formulas import Formula, Term
from objbayes.hierarchy.hyperpriors.rules import Hyperprior
from objbayes.hierarchy.inputs.units import Frame, Units
from objbayes.hierarchy.normal.conditionals import Conditionals, Linear
from objbayes.hierarchy.normal.mixture import NormalMixture, Rescaled
from objbayes.hierarchy.normal.quadrature import TOLERANCE, PooledQuadrature, Quadrature
from objbayes.hierarchy.normal.sampler import Sampler
from objbayes.hierarchy.normal.values import Values
from objbayes.models.domains import positive
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.empirical import from_draws, from_points

_DRAWS, _REPLICATES = 2**16, 32
_LIGHT = 8.0  # a tail of this order or more hides no part of a variance


@cache
def _exponential() -> Scale:
    return Scale.of(positive)


class Posterior:
    """The posterior for one data set or, with one outcome and known variances, for a batch `x`."""

    @quietly
    def __init__(
        self,
        units: Units,
        prior: Hyperprior,
        draws: int | None = None,
        seed: int = 0,
        x: Array | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self._draws, self._seed = draws, seed
        last = prior.shrunk if prior.basis is None else np.zeros(units.design.shape[2], dtype=bool)
        frame, noise = Frame.of(units, prior.scale, last, x), units.noise
        self.engine: Quadrature | Sampler
        if units.k > 1 or (noise and not noise.pooled):
            self.engine = Sampler(frame, prior, noise, draws, np.random.default_rng(seed))
        elif noise:
            self.engine = PooledQuadrature(frame, prior, noise.df.sum())
        else:
            self.engine = Quadrature(frame, prior, tolerance)
        if x is None:
            self.engine.check()

    def marginal(self, what: Term | Formula) -> tuple[Distribution, str]:
        """Return a quantity's distribution, and the name of the method."""
        if (exact := self.without_draws(what)) is not None:
            return exact, self.engine.method
        engine = self.engine
        x = quietly(what.value)(self._values).reshape(-1, engine.chains or _REPLICATES)
        if isinstance(what, Term):
            found = from_draws(x, what.domain.low, what.domain.high, what.moments)
        else:
            scale = what.quantity.scale
            v = scale.coordinate(x)
            what.require_defined(x)
            found = from_points(v, np.full(x.shape, 1 / x.size), scale, chains=True)
        method = engine.method if engine.chains else "independent draws"
        return replace(found, error=found.error + engine.error), method

    def without_draws(self, what: Term | Formula) -> Distribution | None:
        """Return the distribution if it is a normal mixture or lies on a line of quadrature."""
        if isinstance(what, Term):
            if what.linear is not None:
                return self.mixture(what.linear, what.moments)
            return self._line(what, _exponential(), 1.0, 0.0)
        if what.affine is None:
            return None
        (slopes, offset), scale = what.affine, what.quantity.scale
        if (linear := what.linear) is not None:
            moments = min(term.moments or np.inf for term in what.terms)
            return Rescaled(self.mixture(linear, moments, offset), scale)
        return self._line(what.terms[0], scale, slopes[0], offset) if len(slopes) == 1 else None

    def _line(self, term: Term, scale: Scale, slope: float, offset: float) -> Distribution | None:
        if term.line is None or isinstance(self.engine, Sampler):
            return None
        return self.engine.marginal(term.line[0], scale, slope, offset + slope * term.line[1])

    @quietly
    def mixture(self, linear: Linear, moments: float | None, offset: float = 0.0) -> NormalMixture:
        """Return the distribution of a linear quantity plus `offset`."""
        engine, tail = self.engine, round(moments or np.inf, 3)

        def over(given: Conditionals) -> NormalMixture:
            weight, mean, sd, shift = given.linear(linear)
            return NormalMixture(
                weight, mean, sd, shift + offset, engine.error, tail, engine.chains
            )

        found = over(engine.conditionals)
        if isinstance(engine, Sampler) or tail >= _LIGHT:
            return found
        return replace(found, farther=lambda: over(engine.farther))

    @quietly
    def effects(self, rows: Array, outcome: int) -> NormalMixture:
        """Return the distributions of one outcome's θ in the units `rows`, as one batch."""
        weight, mean, sd, shift = self.engine.conditionals.effects(rows, outcome)
        return NormalMixture(weight, mean, sd, shift, self.engine.error)

    @cached_property
    def _values(self) -> Values:
        rng = np.random.default_rng([self._seed, 1])
        if isinstance(self.engine, Sampler):
            return Values.drawn(self.engine.conditionals, rng)
        return self.draw(-(-(self._draws or _DRAWS) // _REPLICATES) * _REPLICATES, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Values:
        """Draw from the joint posterior."""
        return Values.drawn(self.engine.sample(count, rng), rng)
