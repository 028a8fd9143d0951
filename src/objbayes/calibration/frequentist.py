"""The intervals that posteriors are compared with."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.profile import Profile
from objbayes.calibration.experiment import Trial
from objbayes.calibration.levels import draws_for
from objbayes.calibration.samples import Samples, tail_probabilities
from objbayes.calibration.tally import Limits, reason
from objbayes.numerics.arrays import quietly
from objbayes.posterior.optimum import maximum_likelihood

_BEYOND = 5  # resamples outside each limit of the bootstrap: 199 in all at the level 0.95
_MOST_VALUES = 200_000  # observations that are resampled at once


def _reasons(failures: Mapping[int, Exception]) -> dict[int, str]:
    return {member: reason(error) for member, error in failures.items()}


def pivot_limits(method: str, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return the limits of a likelihood method: profile, r*, or Wald on the quantity's scale."""
    samples: Samples = trial.data
    pivot = Pivot(samples.likelihood, samples.quantity, method.removeprefix("plain_"))
    low, centre, high = pivot.quantile(tail_probabilities(level))
    cdf = pivot.tails(np.full((1, 1), trial.truth))[0, 0]
    return Limits(low, high, centre, cdf, _reasons(pivot.failures))


@quietly
def wald_limits(method: str, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return Wald's limits on the scale where the quantity is unbounded: the log, if positive."""
    samples: Samples = trial.data
    profile, scale = Profile(samples.likelihood, samples.quantity), samples.quantity.scale
    low, centre, high = scale.value(profile.centre + ndtri(tail_probabilities(level)) * profile.se)
    cdf = ndtr((scale.coordinate(np.array(trial.truth)) - profile.centre) / profile.se)
    return Limits(low, high, centre, cdf, _reasons(profile.best.failures))


@quietly
def bootstrap_limits(
    method: str, trial: Trial, level: float, rng: np.random.Generator, beyond: int = _BEYOND
) -> Limits:
    """Return percentiles of the m.l.e. over data sets drawn at the m.l.e."""
    samples: Samples = trial.data
    p = tail_probabilities(level)[::2, 0]
    draws = draws_for(p[0], beyond)
    best = Profile(samples.likelihood, samples.quantity).best
    u, irregular = best.u.T, best.failures
    members = np.setdiff1d(samples.likelihood.members, list(irregular))
    limits = np.full((2, len(samples)), np.nan)
    step = max(_MOST_VALUES // (draws * len(samples.likelihood.weights)), 1)
    for start in range(0, len(members), step):
        some = members[start : start + step]
        again = samples.simulate(np.repeat(u[:, some], draws, axis=1), len(some) * draws, rng)
        values = samples.value(maximum_likelihood(again).x.T).reshape(len(some), draws)
        values = values.clip(-np.finfo(float).max / 4, np.finfo(float).max / 4)
        values[np.isnan(values).all(1), 0] = np.inf  # leaves NaN limits, without a warning
        limits[:, some] = np.nanquantile(values, p, axis=1, method="weibull")
    return Limits(limits[0], limits[1], samples.value(u), None, _reasons(irregular))
