"""The table of rule names, and how `prior=` becomes a density."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from objbayes.errors import ModelError, NoPriorError, unknown_name
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.priors.density import Density, function_prior

# Each rule is imported when it is first used. They take (design), (design, quantity) and
# (likelihood, quantity), and return a Density or raise NoPriorError.
OVERALL_RULES = {
    "constant": "priors.density:constant_prior",
    "jeffreys": "priors.jeffreys:jeffreys_prior",
    "independence_jeffreys": "priors.independence:independence_jeffreys_prior",
    "left_haar": "priors.haar:left_haar_prior",
    "right_haar": "priors.haar:right_haar_prior",
}
QUANTITY_RULES = {
    "reference": "priors.reference:reference_prior",
    "matching": "calibration.matching_prior:matching_prior",
}
DATA_RULES = {
    "strong_matching": "asymptotics.data_priors:strong_matching_prior",
    "data_jeffreys": "asymptotics.data_priors:data_jeffreys_prior",
    "box_cox": "asymptotics.data_priors:box_cox_prior",
    "wasserman": "asymptotics.data_priors:wasserman_prior",
}
RULES = {**QUANTITY_RULES, **OVERALL_RULES, **DATA_RULES}
AUTO_ORDER = ("reference", "jeffreys")


def check_rule(rule: str) -> None:
    """Refuse a name that is not a rule."""
    if rule != "auto" and rule not in RULES:
        raise ModelError(unknown_name("prior", rule, ["auto", *RULES]))


def derive(
    design: Design,
    rule: str,
    quantity: Quantity,
    likelihood: Likelihood | None = None,
    **options: Any,
) -> Density:
    """Apply a named rule, once for each design and quantity; a refusal is remembered too."""
    check_rule(rule)
    function = resolve_name(f"objbayes.{RULES[rule]}")
    if rule in DATA_RULES:
        if likelihood is None:
            raise ModelError(f"The {rule} prior depends on the data. Pass them as data=.")
        density: Density = function(likelihood, quantity, **options)
        return density
    arguments = (design,) if rule in OVERALL_RULES else (design, quantity)

    def attempt() -> Any:
        try:
            return function(*arguments, **options)
        except NoPriorError as refusal:
            return str(refusal)

    result: Density | str = design.memo.get((rule, *arguments[1:], repr(options)), attempt)
    if isinstance(result, str):
        raise NoPriorError(result)
    return result


def automatic(design: Design, quantity: Quantity) -> Iterator[Density | NoPriorError]:
    """Yield the priors that "auto" tries, in order, or the reason why each does not exist."""
    for rule in AUTO_ORDER:
        try:
            yield derive(design, rule, quantity)
        except NoPriorError as refusal:
            yield refusal
    for label, function in design.model.alternatives.items():
        yield function_prior(design, function, label)


def overall(design: Design) -> Density:
    """Return the one prior that "auto" uses for the parameters jointly."""
    options = list(automatic(design, design.plain_chart.quantity))
    for option in options:
        if isinstance(option, Density):
            return option
    assert isinstance(options[0], NoPriorError)
    raise options[0]
