"""Corrects a posterior's tail levels by simulation.

The limit at level p misses at the rate Pr(U < p), where U is the posterior cdf at the true value.
So the level that misses at the rate p is the p-quantile of U. Its law is simulated with the
quantity at the uncorrected limit and the nuisance parameters at their best fit given that value,
which is where the limit has to be right.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.calibration.credible import Part, Posteriors
from objbayes.calibration.samples import Samples
from objbayes.errors import AccuracyError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.peaks import climb
from objbayes.posterior.modes import first_modes
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

Solver = Callable[[Likelihood], Posteriors]

_CHUNK = 1000
_MOST_INACCURATE = 0.1  # share of simulated data sets whose posterior may be out of reach
_STEPS = 4  # from the mode to a limit
_NEAR, _FAR = 5, np.array([0.35, 0.65])  # the replicates that simulate for all of a study's chunk
_BEYOND = 10  # of the data sets that each of them draws fall outside the limit
_EFFECTIVE = 2  # of them settle most of the misses, which sets the Monte Carlo error


@quietly
def fitted_at(likelihood: Likelihood, prior: Density, quantity: Quantity, x: Array) -> Array:
    """Return u, of shape (Q, d, members), at the posterior mode given that the quantity is x."""
    design, members = likelihood.design, likelihood.members
    charts = design.charts(quantity)
    chart = prior.chart if prior.chart in charts else (charts or [design.plain_chart])[0]
    target = Target(likelihood, prior, chart)
    peak = first_modes(target)[0]
    if not charts:  # the quantity cannot be held fixed
        return np.repeat(peak.x.T[None], len(x), axis=0)
    covariance = peak.basis @ peak.basis.mT
    slope = covariance[:, 1:, 0] / covariance[:, :1, 0]
    spread = np.sqrt(
        np.diagonal(covariance, axis1=1, axis2=2)[:, 1:] - slope * covariance[:, 1:, 0]
    )
    points = []
    for goal in quantity.scale.coordinate(x):
        stride = np.where(np.isfinite(goal), goal - peak.x[:, 0], 0.0) / _STEPS
        v, rest, move = peak.x[:, 0], peak.x[:, 1:], 0.5 * slope * stride[:, None]
        basis = np.nan_to_num(spread, nan=0.1)[:, None] * np.eye(rest.shape[1])
        for _ in range(_STEPS):
            v = v + stride

            def section(who: Array, others: Points, v: Array = v) -> Array:
                return target(who, [v[None, who], *others])

            if rest.size:
                ahead = section(members, (rest + move).T[:, None])[0]
                start = np.where(np.isfinite(ahead)[:, None], rest + move, rest)
                found = climb(section, members, start, basis, spacing=0.05, tolerance=0.01)
                rest, move, basis = found.x, found.x - rest, found.basis
        points.append(stack(chart.to_u(v, *rest.T), v.shape))
    return np.array(points)


def simulated_level(
    samples: Samples, solve: Solver, u: Array, p: float, draws: int, rng: np.random.Generator
) -> float:
    """Return the p-quantile of the posterior cdf at the truth, over data sets drawn at u.

    It is conditional on there being a posterior, as there is for the data in hand.
    """
    truth, values, inaccurate = float(samples.value(u)), [], 0
    for start in range(0, draws if np.isfinite(truth) else 0, _CHUNK):
        found = solve(samples.simulate(u, min(_CHUNK, draws - start), rng))
        inaccurate += sum(isinstance(error, AccuracyError) for error in found.failures.values())
        values.append(found.cdf(truth))
    cdf = np.concatenate([[], *values])
    cdf = cdf[np.isfinite(cdf)]
    if inaccurate > _MOST_INACCURATE * draws or len(cdf) < draws / 2:
        raise AccuracyError(
            f"The limit cannot be calibrated: only {len(cdf)} of {draws} data sets simulated at "
            f"{samples.likelihood.design.space.describe(u)} have a posterior that can be computed. "
            "Use the interval without calibration, or more data."
        )
    # Ties, which discrete data make, count by half.
    distinct, counts = np.unique(cdf.clip(1e-9, 1 - 1e-9), return_counts=True)
    ranks = (np.cumsum(counts) - 0.5 * counts + 0.5) / (len(cdf) + 1)
    return float(ndtr(np.interp(ndtri(p), ndtri(ranks), ndtri(distinct))))


def draws_for(p: float, beyond: int) -> int:
    """Return the number of simulations of which `beyond` fall outside the level p."""
    return round(beyond / min(p, 1 - p)) - 1


@quietly
def shared_levels(
    samples: Samples,
    part: Part,
    solve: Solver,
    p: Array,
    truth: float,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Return corrected levels (Q, members) for a study, and the relative variance that they add.

    Simulating for every replicate would take thousands of times as long. A few simulate, and each
    other takes the level of the one fitted nearest to it. Most of the few are those whose limit
    almost meets the truth, because only there can the level turn a hit into a miss.
    """
    count = len(part.members)
    limits = part.distribution.quantile(np.repeat(p[:, None], count, axis=1))
    points = fitted_at(
        samples.likelihood.subset(part.members), part.prior, samples.quantity, limits
    )
    order = np.argsort(part.distribution.tails(np.full((1, count), truth))[0, 0], kind="stable")
    levels = np.full(limits.shape, np.nan)
    for i, (level, u) in enumerate(zip(p.tolist(), points, strict=True)):
        tail = min(level, 1 - level)
        ranks = np.append(level + tail * np.linspace(-0.5, 0.5, _NEAR), _FAR)
        leaders = np.unique(order[(ranks * count).astype(int)])
        found = {}
        for leader in leaders:
            try:
                found[leader] = simulated_level(
                    samples, solve, u[:, leader], level, draws_for(level, _BEYOND), rng
                )
            except AccuracyError:
                found[leader] = np.nan
        unit = np.ptp(np.nanquantile(u, [0.25, 0.75], axis=1), axis=0)[:, None, None] + 1e-12
        distance = (((u[:, None] - u[:, leaders, None]) / unit) ** 2).sum(0)
        levels[i] = np.array(list(found.values()))[np.fmin(distance, np.inf).argmin(0)]
    return levels, count / (_EFFECTIVE * draws_for(p[0], _BEYOND))
