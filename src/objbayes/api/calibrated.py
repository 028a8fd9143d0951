"""Intervals whose tail levels are corrected by simulation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from objbayes.api import rules
from objbayes.api.marginal import Marginal
from objbayes.api.methods import solve, solved
from objbayes.api.prior import Prior
from objbayes.calibration.credible import posteriors
from objbayes.calibration.experiment import Trial, seed_of
from objbayes.calibration.levels import Solver, draws_for, fitted_at, shared_levels, simulated_level
from objbayes.calibration.samples import Samples, tail_probabilities
from objbayes.calibration.tally import Limits
from objbayes.errors import ModelError
from objbayes.models.quantities import Quantity
from objbayes.models.simulation import like
from objbayes.numerics.arrays import Array
from objbayes.priors.density import Density

# Simulated data sets outside each limit. With 150 the rate of missing is right to 8% of itself;
# posteriors of three or more parameters cost too much for that.
_BEYOND, _BEYOND_IF_COSTLY = 150, 25
_WIDEST_TAIL = 0.075  # a wider one gets as many draws as this
SMALLEST_TAIL = 0.001


def _solver(prior: Density, quantity: Quantity) -> Solver:
    if prior.rule in rules.DATA_RULES:
        return partial(solve, prior.rule, quantity)
    return lambda likelihood: posteriors(likelihood, quantity, [prior])


def calibrated_levels(marginal: Marginal, probabilities: Any, rng: Any = None) -> Array:
    """Return the levels at which the posterior's quantiles have these probabilities of coverage.

    Probabilities 0 and 1, the open ends of one-sided intervals, stay as they are.
    """
    if marginal.origin is None or not isinstance(marginal.prior, Prior):
        raise ModelError(
            f"{marginal.name} cannot be calibrated: only a quantity of ob.fit has a model to "
            "simulate from. Leave out calibrate=True."
        )
    (likelihood, quantity), prior = marginal.origin, marginal.prior.density
    levels, seed = np.array(probabilities, dtype=float), seed_of(rng)
    inner = (levels > 1e-12) & (levels < 1 - 1e-12)
    wanted = levels[inner]
    if (tail := np.minimum(wanted, 1 - wanted).min(initial=0.5)) < 0.999 * SMALLEST_TAIL:
        raise ModelError(
            f"A tail of {tail:.2g} is too small to calibrate by simulation; the limit is "
            f"{SMALLEST_TAIL}. Use a lower level, or leave out calibrate=True."
        )
    samples = Samples(likelihood, quantity, partial(like, likelihood))
    points = fitted_at(likelihood, prior, quantity, marginal.ppf(wanted)[:, None])[..., 0]
    beyond = _BEYOND if len(likelihood.design.space) < 3 else _BEYOND_IF_COSTLY
    levels[inner] = [
        simulated_level(
            samples,
            _solver(prior, quantity),
            u,
            p,
            draws_for(min(p, 1 - p, _WIDEST_TAIL), beyond),
            np.random.default_rng(seed),
        )
        for p, u in zip(wanted.tolist(), points, strict=True)
    ]
    return levels


def calibrated_limits(prior: Any, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return the calibrated interval of each replicate of a study."""
    samples: Samples = trial.data
    found, noise = solved(prior, samples), 0.0
    nominal = tail_probabilities(level)
    p = np.repeat(nominal, len(samples), axis=1)
    for part in found.parts:
        p[::2, part.members], added = shared_levels(
            samples,
            part,
            _solver(part.prior, samples.quantity),
            nominal[::2, 0],
            float(trial.truth),
            rng,
        )
        noise += added * len(part.members) / len(samples)
    limits, lost = found.limits(np.nan_to_num(p, nan=0.5), None), np.isnan(p).any(0)
    why = "AccuracyError: The limit cannot be calibrated."
    failures = {**dict.fromkeys(np.flatnonzero(lost).tolist(), why), **limits.failures}
    return replace(limits, low=np.where(lost, np.nan, limits.low), failures=failures, noise=noise)
