"""The priors for (β, V) by name."""

from typing import Any

import numpy as np

from objbayes.errors import ModelError, NoPriorError, unknown_name
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.hyperpriors.marginal import BergerDeely, Jeffreys, OverallJeffreys
from objbayes.hierarchy.hyperpriors.shrinking import Shrinking, invariant, published
from objbayes.hierarchy.hyperpriors.user import UserPrior, log_density_in_v
from objbayes.hierarchy.inputs.units import Units

DEFAULT = "invariant_bss"  # what "auto" is reported as
RULES: dict[str, tuple[type[Hyperprior], str]] = {
    DEFAULT: (Shrinking, "The prior of Berger, Sun and Song, made free of units and origin."),
    "bss": (Shrinking, "The prior of Berger, Sun and Song as published."),
    "constant": (Hyperprior, "Flat in the coefficients and in V (not in tau)."),
    "jeffreys": (
        Jeffreys,
        "Flat in the coefficients, and Jeffreys' rule for V in the marginal model.",
    ),
    "reference": (
        Jeffreys,
        "The reference prior of the marginal model, with the coefficients first.",
    ),
    "overall_jeffreys": (
        OverallJeffreys,
        "Jeffreys' rule for the coefficients and V together in the marginal model.",
    ),
    "berger_deely": (
        BergerDeely,
        "Flat in the coefficients, and the prior of Berger and Deely for V.",
    ),
}
NAMES = ("auto", *RULES)
_RESCALINGS = ("sd", "max", "none")
_SHRINKING = {DEFAULT: invariant, "bss": published}


def hyperprior(
    units: Units, choice: Any, diagonal: bool = False, rescale: str = "sd", levels: int = 2
) -> Hyperprior:
    """Return the prior that a rule's name or a log density function means for these units."""
    if rescale not in _RESCALINGS:
        raise ModelError(unknown_name("rescaling", rescale, _RESCALINGS))
    if not callable(choice) and not (isinstance(choice, str) and choice in NAMES):
        raise ModelError(unknown_name("prior", choice, NAMES))
    rule = "user" if callable(choice) else DEFAULT if choice == "auto" else choice
    if levels == 3 and rule not in _SHRINKING:
        raise NoPriorError("A third level needs prior='auto' or prior='bss', which suit any level.")
    diagonal, scale = diagonal or units.k == 1, units.typical_se
    flat = np.zeros(units.design.shape[2])
    prior: Hyperprior
    if callable(choice):
        note = "Flat in the coefficients, and the given density for V."
        function = log_density_in_v(choice, scale, diagonal)
        prior = UserPrior(rule, (note,), diagonal, scale, flat, function=function)
    else:
        kind, note = RULES[rule]
        prior = kind(rule, (note,), diagonal, scale, flat)
    prior.check(units)
    return _SHRINKING[rule](prior, units, rescale, levels) if rule in _SHRINKING else prior
