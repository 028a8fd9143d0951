"""The intervals that posteriors are compared with."""

from collections.abc import Mapping

import numpy as np

from objbayes.asymptotics.methods import approximation
from objbayes.asymptotics.profile import Profile
from objbayes.asymptotics.regularity import NotApplicableError
from objbayes.calibration.experiment import Trial
from objbayes.calibration.samples import Samples, pieces, tail_probabilities
from objbayes.calibration.tally import Limits, reason
from objbayes.models.design import distinct_rows
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.optimum import maximum_likelihood
from objbayes.priors.density import Density

_BEYOND = 5  # resamples outside each limit of the bootstrap: 199 in all at the level 0.95
_ENDS_EARLY = NotApplicableError("the profile or the formula fails before it reaches a limit")
_HUGE = np.finfo(float).max / 4  # stands for an infinite estimate, so that quantiles interpolate


def _profile(samples: Samples) -> Profile:
    return samples.memo.get(Profile, lambda: Profile(samples.likelihood, samples.quantity))


def _reasons(failures: Mapping[int, Exception]) -> dict[int, str]:
    return {member: reason(error) for member, error in failures.items()}


def asymptotic_limits(
    method: str, trial: Trial, level: float, rng: np.random.Generator, prior: Density | None = None
) -> Limits:
    """Return the limits of Wald's method, the profile likelihood, r* or an expansion."""
    found = approximation(_profile(trial.data), method, prior)
    low, centre, high = found.quantile(tail_probabilities(level))
    cdf = found.tails(np.atleast_2d(trial.truth))[0, 0]
    lost = dict.fromkeys(np.flatnonzero(np.isnan(low + high)).tolist(), _ENDS_EARLY)
    return Limits(low, high, centre, cdf, _reasons({**lost, **found.failures}))


def _estimates(likelihood: Likelihood) -> Array:
    """Return each m.l.e. as u (d, members). Counts repeat, so each distinct set is fitted once."""
    design, z = likelihood.design, likelihood.z
    if not (design.model.law.form.discrete and likelihood.complete):
        return maximum_likelihood(likelihood).x.T
    z = np.sort(z, axis=1) if design.identical and len(z) == 1 else z
    first, index = distinct_rows(z.reshape(-1, z.shape[2]).T)
    return np.asarray(maximum_likelihood(likelihood.subset(first)).x[index].T)


@quietly
def bootstrap_limits(method: str, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return percentiles of the m.l.e. over data sets drawn at the m.l.e."""
    samples: Samples = trial.data
    p = tail_probabilities(level)[::2, 0]
    draws = samples.draws_for(p[0], _BEYOND)
    if samples.likelihood.smooth:  # then an estimate that is not regular is on the boundary
        best = _profile(samples).best
        u, failures = best.u.T, _reasons(best.failures)
    else:
        u, failures = _estimates(samples.likelihood), {}
    members = np.setdiff1d(samples.likelihood.members, list(failures))
    limits, step = np.full((2, len(samples)), np.nan), max(samples.batch // draws, 1)
    for some in (members[start : start + step] for start in range(0, len(members), step)):
        again = (
            samples.simulate(u[:, some], len(some) * count, rng)
            for count in pieces(draws, samples.batch)
        )
        estimates = np.hstack([*map(_estimates, again)]).reshape(len(u), draws, len(some))
        values = samples.value(estimates, near=u[:, None, some]).T
        known = np.isnan(values).mean(1) < 0.5
        if known.any():
            kept = values[known].clip(-_HUGE, _HUGE)
            limits[:, some[known]] = np.nanquantile(kept, p, axis=1, method="weibull")
    return Limits(limits[0], limits[1], samples.value(u), None, failures)
