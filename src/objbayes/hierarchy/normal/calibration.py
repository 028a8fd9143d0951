"""Corrects the tail levels of a linear quantity by simulation, for one outcome with known Σ_i.

The level whose limit misses at the rate p is the p-quantile of the posterior cdf at the truth.
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.calibration.executors import results
from objbayes.calibration.samples import SMALLEST_TAIL, pieces
from objbayes.errors import ModelError
from objbayes.hierarchy.formulas import Formula, Term
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.inputs.estimates import Estimates
from objbayes.hierarchy.inputs.units import Units
from objbayes.hierarchy.normal.posterior import Posterior
from objbayes.hierarchy.normal.simulation import simulate
from objbayes.numerics.arrays import Array, quietly

_TOLERANCE = 1e-4  # of each simulated posterior
_BEYOND, _BEYOND_IN_STUDY = 250, 25  # simulated data sets outside each limit
_MOST_SETS, _MOST_ESTIMATES = 100_000, 200_000_000
_ANCHORS = (0.0, 0.05, 0.25, 0.6, 0.95)  # quantiles of a study's fitted tau at which it simulates


def batch_size(units: Units, prior: Hyperprior) -> int:
    """Return how many data sets to solve at once."""
    size = (units.m + 100) * (1 + units.design.shape[2]) ** 2 + 5000 * prior.shrunk.sum()
    return int(np.clip(2_000_000 // size, 1, 1000))


def solve(units: Units, prior: Hyperprior, x: Array) -> Posterior:
    """Return the posteriors of the simulated data sets `x`."""
    return Posterior(units, prior, x=x, tolerance=_TOLERANCE)


@dataclass(frozen=True)
class Calibration:
    """Finds the levels at which quantiles of `what` cover with given probabilities."""

    data: Estimates
    units: Units
    prior: Hyperprior
    what: Term | Formula

    def __post_init__(self) -> None:
        if self.units.k > 1 or self.data.noise is not None or self.what.linear is None:
            raise ModelError(
                "Calibration serves one outcome with known variances, and a quantity that rises or "
                "falls with a linear function of the coefficients, theta and new. Measure the "
                "coverage of anything else with .coverage()."
            )

    def levels(self, p: Array, beta: Array, tau: float, seed: int) -> Array:
        """Return the levels for data drawn at (β, tau). Probabilities 0 and 1 stay as they are."""
        inner = (p > 1e-12) & (p < 1 - 1e-12)
        if (tail := np.minimum(p, 1 - p)[inner].min(initial=0.5)) < 0.999 * SMALLEST_TAIL:
            raise ModelError(
                f"A tail of {tail:.2g} is too small to calibrate by simulation; the limit is "
                f"{SMALLEST_TAIL}. Use a lower level, or leave out calibrate=True."
            )
        count = min(round(_BEYOND / tail), _MOST_SETS)
        return np.where(inner, self._simulated(p, beta, tau, count, seed, None), p)

    def shared_levels(self, p: Array, beta: Array, taus: Array, seed: int) -> Array:
        """Return levels (Q, members) for many fits, interpolating between a few of their taus."""
        fitted, count = np.log(taus), int(_BEYOND_IN_STUDY / max(p.min(), SMALLEST_TAIL))
        anchors = np.nanquantile(fitted, _ANCHORS)
        scores = ndtri(
            [self._simulated(p, beta, np.exp(u), count, seed, "serial") for u in anchors]
        )
        return np.array([ndtr(np.interp(fitted, anchors, row)) for row in scores.T])

    def _simulated(
        self, p: Array, beta: Array, tau: float, count: int, seed: int, executor: str | None
    ) -> Array:
        units, v = self.units, np.full((1, 1), tau**2)
        if count * units.m > _MOST_ESTIMATES:
            raise ModelError(
                f"With {units.m:,} units calibration would take long and change nothing. Use the "
                "posterior's own interval."
            )
        counts = pieces(count, batch_size(units, self.prior))

        @quietly
        def at_truth(number: int) -> Array:
            rng = np.random.default_rng([seed, number])
            data = simulate(self.data, units.design, beta, v, counts[number], rng)
            truth = np.broadcast_to(self.what.value(data.truth), (1, counts[number]))
            found = solve(units, self.prior, data.x).mixtures.of(self.what)
            return np.asarray(found.tails(truth)[0, 0])

        with closing(results(at_truth, range(len(counts)), executor)) as parts:
            cdf = np.concatenate(list(parts))
        if not self.prior.shrunk.any():  # data reflected about the truth are equally likely
            cdf = np.append(cdf, 1 - cdf)
        return np.asarray(np.nanquantile(cdf, p))
