"""Chooses the route to the posterior of a normal hierarchical model, and to each marginal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import gcd

import numpy as np

from objbayes.hierarchy.formulas import DRAWS, REPLICATES, Formula, Linear, Term
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.inputs.units import Units
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.mixture import NormalMixture, Rescaled
from objbayes.hierarchy.normal.quadrature import TOLERANCE, PooledQuadrature, Quadrature
from objbayes.hierarchy.normal.sampler import Sampler
from objbayes.hierarchy.normal.values import Values
from objbayes.models.domains import positive
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.empirical import from_draws

_LIGHT = 8.0  # a tail of this order or more hides no part of a variance
_BLOCK, _NUMBERS = 2**17, 2**22  # held at once, in a table of units and in drawing
_FEWEST_DRAWS = 4096


@cache
def _exponential() -> Scale:
    return Scale.of(positive)


@dataclass(frozen=True)
class Mixtures:
    """The posteriors of linear quantities: normal `given` the variances, and averaged over those.

    `farther()` conditions on remote variances too. `chains` is the number that drew the variances.
    """

    given: Conditionals
    error: Array
    chains: int = 0
    farther: Callable[[], Conditionals] | None = None

    def of(self, what: Term | Formula) -> Distribution:
        """Return the distribution of a quantity that is `linear`."""
        assert what.linear is not None
        if isinstance(what, Term):
            return self._mixture(what.linear, what.moments or np.inf, 0.0)
        assert what.affine is not None
        moments = min(term.moments or np.inf for term in what.terms)
        mixture = self._mixture(what.linear, moments, what.affine[1])
        return Rescaled(mixture, what.quantity.scale, mixture.error)

    @quietly
    def _mixture(self, linear: Linear, moments: float, offset: float) -> NormalMixture:
        tail, farther = round(moments, 3), self.farther

        def over(given: Conditionals) -> NormalMixture:
            weight, mean, sd, shift = given.linear(linear)
            return NormalMixture(weight, mean, sd, shift + offset, self.error, tail, self.chains)

        if farther is None or tail >= _LIGHT:
            return over(self.given)
        return replace(over(self.given), farther=lambda: over(farther()))

    @quietly
    def effects(self, rows: Array, outcome: int) -> NormalMixture:
        """Return the distributions of one outcome's θ in the units `rows`, as one batch."""
        weight, mean, sd, shift = self.given.effects(rows, outcome)
        return NormalMixture(weight, mean, sd, shift, self.error)

    @quietly
    def table(self, p: Array) -> Array:
        """Return every θ's quantiles at the column p, mean and mean shrinkage: (Q + 2, m, k)."""
        at, weight = self.given.variances, self.given.weight
        # Units lie on the last axis, where NumPy is quick with one or many, and slow with a few.
        (m, k), step = (
            at.frame.seen.shape,
            _BLOCK // weight.size if weight.size < _BLOCK / 32 else 1,
        )
        table = np.empty((len(p) + 2, m, k))
        for rows in np.array_split(np.arange(m), -(-m // step)):
            gain = np.einsum("jjtr,t->rj", at.gain(rows), weight.sum((0, 2)))
            table[-1, rows] = 1 - gain
            for j in range(k):
                mixture = self.effects(rows, j)
                table[:-1, rows, j] = *mixture.quantile(p), mixture.means()
        return table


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
        self.frame, noise = Frame.of(units, prior, x), units.noise
        self.engine: Quadrature | Sampler
        if units.k > 1 or (noise and not noise.pooled):
            self.engine = Sampler(self.frame, prior, noise, draws, np.random.default_rng(seed))
        elif noise:
            self.engine = PooledQuadrature(self.frame, prior, noise.df.sum())
        else:
            self.engine = Quadrature(self.frame, prior, tolerance)
        if x is None:
            self.engine.check()

    @cached_property
    def mixtures(self) -> Mixtures:
        """The posteriors of linear quantities."""
        if isinstance(engine := self.engine, Sampler):
            return Mixtures(engine.conditionals(), engine.error, engine.chains)
        return Mixtures(engine.conditionals(), engine.error, farther=lambda: engine.farther)

    def marginal(self, what: Term | Formula) -> tuple[Distribution, str]:
        """Return a quantity's distribution, and the name of the method."""
        engine = self.engine
        if (exact := self.without_draws(what)) is not None:
            return exact, engine.method
        replicates, method = REPLICATES, "independent draws"
        if isinstance(engine, Sampler):  # whole chains go to each replicate
            replicates, method = gcd(engine.chains, 2 * REPLICATES), engine.method
        x = quietly(what.value)(self._values)
        if isinstance(what, Term):
            ends = what.domain.low, what.domain.high
            found = from_draws(x.reshape(-1, replicates), *ends, what.moments)
        else:
            found = what.sampled(what.quantity.scale.coordinate(x), replicates)
        return replace(found, error=found.error + engine.error), method

    def without_draws(self, what: Term | Formula) -> Distribution | None:
        """Return the distribution if it is a normal mixture or lies on a line of quadrature."""
        if what.linear is not None:
            return self.mixtures.of(what)
        if isinstance(what, Term):
            return self._line(what, _exponential(), 1.0, 0.0)
        if what.affine is None or len(what.terms) > 1:
            return None
        (slope,), offset = what.affine
        return self._line(what.terms[0], what.quantity.scale, slope, offset)

    def _line(self, term: Term, scale: Scale, slope: float, offset: float) -> Distribution | None:
        if term.line is None or isinstance(self.engine, Sampler):
            return None
        return self.engine.marginal(term.line[0], scale, slope, offset + slope * term.line[1])

    @cached_property
    def _values(self) -> Values:
        rng = np.random.default_rng([self._seed, 1])
        if isinstance(self.engine, Sampler):
            return Values.drawn(self.mixtures.given, rng)
        count = self._draws or max(self._block, _FEWEST_DRAWS)
        return self.draw(-(-count // REPLICATES) * REPLICATES, rng)

    @property
    def _block(self) -> int:
        """The number of draws whose equations for the coefficients are held at once."""
        return min(_NUMBERS // (len(self.frame.origin) + 5) ** 2, DRAWS)

    @quietly
    def draw(self, count: int, rng: np.random.Generator) -> Values:
        """Draw from the joint posterior."""
        parts = self.engine.sample(count, self._block, rng)
        return Values.joined([Values.drawn(given, rng) for given in parts])
