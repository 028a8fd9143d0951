"""Corrects a posterior's tail levels by simulation.

The limit at level p misses at the rate Pr(U < p), where U is the posterior cdf at the true value.
So the level that misses at the rate p is the p-quantile of U. Its law is simulated with the
quantity at the limit and the nuisance parameters at their best fit given that value, which is where
the limit has to be right. As the correction moves the limit, the level is a fixed point.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.calibration.credible import Part, Posteriors
from objbayes.calibration.executors import results
from objbayes.calibration.experiment import seed_of
from objbayes.calibration.nuisance import fitted_at
from objbayes.calibration.samples import Samples, pieces, tail_probabilities
from objbayes.calibration.tally import Limits
from objbayes.errors import AccuracyError
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly
from objbayes.priors.density import Density

Solver = Callable[[Likelihood], Posteriors]

_MOST_INACCURATE = 0.1  # share of simulated data sets whose posterior may be out of reach
_EXTREME = 1e-9  # the smallest tail area that is told from 0

# Simulated data sets outside a limit. With 150 the rate of missing is right to 8% of itself;
# some posteriors cost too much for that.
_BEYOND, _BEYOND_IF_COSTLY = 150, 25
_WIDEST_TAIL = 0.075  # a wider one gets as many draws as this
_PARTS = 8  # of the draws, which run side by side
_REPEATED = 4  # one part in this many is drawn again at a nearby limit, to see the level follow it
_NUDGE = 0.4  # the distance to that limit, as a normal score
_STEEPEST = 0.7  # the largest slope that is believed

# In a study, a few replicates simulate for all.
_NEAR, _FAR = 5, np.array([0.35, 0.65])  # how many are near the limit, and the ranks of the others
_BEYOND_IN_STUDY = 10
_EFFECTIVE = 2  # of the few settle most of the misses, which sets the Monte Carlo error


def _scores(
    samples: Samples, solve: Solver, u: Array, counts: list[int], seed: int, executor: Any = None
) -> Array:
    """Return the posterior cdf at the truth as a normal score, for data sets drawn at u.

    They are drawn `counts` at a time. The score is NaN where there is no posterior.
    """

    def simulated(number: int) -> tuple[Array, int]:
        drawn = samples.simulate(u, counts[number], np.random.default_rng([seed, number]))
        found = solve(drawn)
        inaccurate = sum(isinstance(error, AccuracyError) for error in found.failures.values())
        return found.cdf(replace(samples, likelihood=drawn).truth(u)), inaccurate

    draws = sum(counts)
    cdf, inaccurate = np.full(draws, np.nan), (0,)
    if np.isfinite(samples.value(u)):
        with closing(results(simulated, range(len(counts)), executor)) as parts:
            cdfs, inaccurate = zip(*parts, strict=True)
        cdf = np.concatenate(cdfs)
    if sum(inaccurate) > _MOST_INACCURATE * draws or np.isnan(cdf).mean() > 0.5:
        raise AccuracyError(
            f"The limit cannot be calibrated: only {np.isfinite(cdf).sum()} of {draws} data sets "
            f"simulated at {samples.likelihood.design.space.describe(u)} have a posterior that can "
            "be computed. Use the interval without calibration, or more data."
        )
    return np.asarray(ndtri(cdf.clip(_EXTREME, 1 - _EXTREME)))


def _quantile(scores: Array, z: Array | float) -> Array:
    """Return the quantiles at levels Phi(z), given that there is a posterior, as for the data.

    Ties, which discrete data make, count by half.
    """
    distinct, counts = np.unique(scores[np.isfinite(scores)], return_counts=True)
    ranks = (np.cumsum(counts) - 0.5 * counts + 0.5) / (counts.sum() + 1)
    return np.asarray(np.interp(z, ndtri(ranks), distinct))


def corrected_level(
    samples: Samples, part: Part, solve: Solver, p: float, seed: int, costly: bool
) -> float:
    """Return the level at which the limit of one data set has the probability p of coverage."""
    likelihood, z = samples.likelihood, float(ndtri(p))
    beyond = _BEYOND_IF_COSTLY if costly else _BEYOND
    draws = samples.draws_for(min(p, 1 - p, _WIDEST_TAIL), beyond)
    counts = pieces(draws, min(-(-draws // _PARTS), samples.batch))

    def scores(level: float, counts: list[int]) -> Array:
        limit = part.distribution.quantile(np.full((1, 1), ndtr(level)))
        u = fitted_at(likelihood, part.prior, samples.quantity, limit)[0, :, 0]
        return _scores(samples, solve, u, counts, seed)

    first = scores(z, counts)
    shift, slope = float(_quantile(first, z)) - z, 0.0
    if not _discrete(samples):  # a secant step, which the same random numbers make precise
        nudge, around = np.copysign(_NUDGE, shift), z + np.linspace(-0.3, 0.3, 13)
        second = scores(z + nudge, counts[: -(-len(counts) // _REPEATED)])
        change = _quantile(second, around) - _quantile(first[: len(second)], around)
        slope = min(change.mean() / nudge, _STEEPEST)
    return float(ndtr(z + shift / (1 - slope)))


@dataclass(frozen=True)
class SharedLevels:
    """Corrects the levels of a study's replicates, which have the posteriors `found`.

    Simulating for every replicate would take thousands of times as long. A few simulate, and each
    other takes the level of the one fitted nearest to it. Most of the few are those whose limit
    almost meets the truth, because only there can the level turn a hit into a miss.
    """

    samples: Samples
    found: Posteriors
    truth: Array | float
    rng: np.random.Generator

    def limits(self, level: float, solver: Callable[[Density], Solver]) -> Limits:
        """Return each replicate's calibrated interval. solver(prior) gives further posteriors."""
        nominal, count = tail_probabilities(level), len(self.samples)
        draws = self.samples.draws_for(nominal[0, 0], _BEYOND_IN_STUDY)
        p, noise = np.repeat(nominal, count, axis=1), 0.0
        for prior, members in self.found.by_prior():
            for i in (0, 2):
                p[i, members] = self._levels(prior, members, solver(prior), nominal[i, 0], draws)
            noise += len(members) ** 2 / (count * _EFFECTIVE * draws)
        limits, lost = self.found.limits(np.nan_to_num(p, nan=0.5), None), np.isnan(p).any(0)
        why = "AccuracyError: The limit cannot be calibrated."
        failures = {**dict.fromkeys(np.flatnonzero(lost).tolist(), why), **limits.failures}
        low = np.where(lost, np.nan, limits.low)
        return replace(limits, low=low, failures=failures, noise=noise)

    @quietly
    def _levels(self, prior: Density, members: Array, solve: Solver, p: float, draws: int) -> Array:
        samples, cdf, tail = self.samples, self.found.cdf(self.truth)[members], min(p, 1 - p)
        # The fixed point is one step from the level that would be right for the whole chunk.
        start = p
        if len(members) * tail >= _NEAR and not _discrete(samples):
            start = np.nanquantile(cdf, p).clip(_EXTREME, 1 - _EXTREME)
        limits = self.found.quantile(np.full((1, 1), start))[:, members]
        u = fitted_at(samples.likelihood.subset(members), prior, samples.quantity, limits)[0]
        ranks = np.append(p + tail * np.linspace(-0.5, 0.5, _NEAR), _FAR)
        leaders = np.unique(np.argsort(cdf, kind="stable")[(ranks * len(members)).astype(int)])
        levels, counts = np.full(len(leaders), np.nan), pieces(draws, samples.batch)
        for i, leader in enumerate(leaders):
            with suppress(AccuracyError):
                scores = _scores(samples, solve, u[:, leader], counts, seed_of(self.rng), "serial")
                levels[i] = ndtr(_quantile(scores, ndtri(p)))
        unit = np.ptp(np.nanquantile(u, [0.25, 0.75], axis=1), axis=0)[:, None, None] + 1e-12
        distance = (((u[:, None] - u[:, leaders, None]) / unit) ** 2).sum(0)
        return np.asarray(levels[np.fmin(distance, np.inf).argmin(0)])


def _discrete(samples: Samples) -> bool:
    """Say whether the data are counts, for which U jumps and no fixed point is sought."""
    return samples.likelihood.design.model.law.form.discrete
