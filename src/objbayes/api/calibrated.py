"""Intervals whose tail levels are corrected by simulation."""

from functools import partial
from typing import Any

import numpy as np

from objbayes.api import rules
from objbayes.api.marginal import Marginal
from objbayes.api.methods import solve, solved
from objbayes.api.prior import Prior
from objbayes.calibration.credible import Part
from objbayes.calibration.experiment import Trial, seed_of
from objbayes.calibration.levels import SharedLevels, Solver, corrected_level
from objbayes.calibration.samples import Samples
from objbayes.calibration.tally import Limits
from objbayes.errors import ModelError
from objbayes.models.quantities import Quantity
from objbayes.models.simulation import like
from objbayes.numerics.arrays import Array
from objbayes.priors.density import Density


def _solver(prior: Density, quantity: Quantity) -> Solver:
    return partial(solve, prior.rule if prior.rule in rules.DATA_RULES else prior, quantity)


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
    samples = Samples(likelihood, quantity, partial(like, likelihood))
    part, solver = Part(likelihood.members, marginal.distribution, prior), _solver(prior, quantity)
    batched = marginal.method == "quadrature" and prior.rule not in rules.DATA_RULES
    costly = len(likelihood.design.space) > 2 or not batched
    levels[inner] = [corrected_level(samples, part, solver, p, seed, costly) for p in levels[inner]]
    return levels


def calibrated_limits(prior: Any, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return the calibrated interval of each replicate of a study."""
    shared = SharedLevels(trial.data, solved(prior, trial.data), trial.truth, rng)
    return shared.limits(level, partial(_solver, quantity=trial.data.quantity))
