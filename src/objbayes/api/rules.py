"""The table of rule names, and how `prior=` becomes a density."""

import json
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from objbayes.errors import AccuracyError, ModelError, NoPriorError, unknown_name
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.priors.density import Density, with_reach
from objbayes.priors.information import check_rows
from objbayes.priors.offsets import find_offset

# Each rule is imported when it is first used. They take (design), (design, quantity) and
# (likelihood, quantity), and return a Density or raise NoPriorError.
OVERALL_RULES = {
    "constant": "priors.density:constant_prior",
    "jeffreys": "priors.jeffreys:jeffreys_prior",
    "independence_jeffreys": "priors.independence:independence_jeffreys_prior",
    "left_haar": "priors.haar:left_haar_prior",
    "right_haar": "priors.haar:right_haar_prior",
    "grouped_reference": "priors.regression:grouped_reference_prior",
    "proper_shapes": "priors.shapes:proper_shapes_prior",
}
QUANTITY_RULES = {
    "reference": "priors.reference:reference_prior",
    "iterated_reference": "priors.reference:iterated_reference_prior",
    "matching": "calibration.matching.prior:matching_prior",
}
DATA_RULES = {
    "strong_matching": "asymptotics.strong_matching:strong_matching_prior",
    "data_jeffreys": "asymptotics.data_jeffreys:data_jeffreys_prior",
    "box_cox": "priors.box_cox:box_cox_prior",
    "wasserman": "priors.wasserman:wasserman_prior",
    "resolution": "priors.shapes:resolution_prior",
}
RULES = {**QUANTITY_RULES, **OVERALL_RULES, **DATA_RULES}


def check_rule(rule: str) -> None:
    """Refuse a name that is not a rule."""
    if rule != "auto" and rule not in RULES:
        raise ModelError(unknown_name("prior", rule, ["auto", *RULES]))


def function_of(rule: str) -> Callable[..., Density]:
    """Import the function behind a rule's name."""
    function: Callable[..., Density] = resolve_name(f"objbayes.{RULES[rule]}")
    return function


def regression_rules(design: Design) -> Any:
    """Return the module of priors for regression and stated censoring, if the design needs it."""
    wanted = (design.layout or design.scheme) and design.model.normalised
    return resolve_name("objbayes.priors.regression") if wanted else None


def derive(
    design: Design,
    rule: str,
    quantity: Quantity,
    likelihood: Likelihood | None = None,
    **options: Any,
) -> Density:
    """Apply a named rule, once for each design and quantity; a refusal is remembered too."""
    check_rule(rule)
    if rule in DATA_RULES:
        if likelihood is None:
            raise ModelError(f"The {rule} prior depends on the data. Pass them as data=.")
        return function_of(rule)(likelihood, quantity, **options)
    offset = design.memo.get(("offset", quantity), lambda: find_offset(design, quantity))
    if offset and rule in QUANTITY_RULES and not options:
        try:
            standard = derive(design, rule, offset.standard)
        except NoPriorError as refusal:
            raise type(refusal)(offset.named(str(refusal))) from None
        if standard.near is None:
            return design.memo.get((rule, quantity), lambda: offset.carry(standard))
    attempt = partial(_attempt, design, rule, quantity, options)
    try:
        key = rule, None if rule in OVERALL_RULES else quantity, json.dumps(options)
    except TypeError:  # a function among the options may differ from any that was seen before
        key = None
    result = design.memo.get(key, attempt) if key else attempt()
    if isinstance(result, NoPriorError):
        raise type(result)(str(result))
    return result.near(likelihood) if result.near and likelihood is not None else result


def _attempt(
    design: Design, rule: str, quantity: Quantity, options: dict[str, Any]
) -> Density | NoPriorError:
    check_rows(design)
    arguments = (design,) if rule in OVERALL_RULES else (design, quantity)
    try:
        special = None if options else regression_rules(design)
        quick = special.shortcut(design, rule, quantity) if special else None
        return with_reach(design, quick or function_of(rule)(*arguments, **options))
    except NoPriorError as refusal:
        return type(refusal)(str(refusal))  # without its traceback, which would hold large arrays
    except AccuracyError as cause:
        return NoPriorError(
            f"The {rule} prior of {design.model!r} is out of reach, because {cause}. Use "
            "prior='auto', or a prior of your own."
        )
