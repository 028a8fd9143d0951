"""The table of rule names, and how `prior=` becomes a density."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from objbayes.errors import AccuracyError, ModelError, NoPriorError, unknown_name
from objbayes.models.design import Design
from objbayes.models.information import is_flat
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.priors.density import Density, function_prior, with_reach
from objbayes.priors.growth import runaway_shape
from objbayes.priors.information import check_rows
from objbayes.priors.nonregular import is_regular
from objbayes.priors.offsets import find_offset
from objbayes.priors.reference.compact import NoLimitError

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
# A model's own `default_prior` comes before these, and its `alternatives` after the first.
AUTO_ORDER = (
    "reference",
    "right_haar",
    "independence_jeffreys",
    "jeffreys",
    "proper_shapes",
    "resolution",
)
# Most models have none of these, which is no reason to give for leaving the reference prior.
_OPTIONAL = {"right_haar", "proper_shapes", "resolution"}


def check_rule(rule: str) -> None:
    """Refuse a name that is not a rule."""
    if rule != "auto" and rule not in RULES:
        raise ModelError(unknown_name("prior", rule, ["auto", *RULES]))


def _regression(design: Design) -> Any:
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
    function = resolve_name(f"objbayes.{RULES[rule]}")
    if rule in DATA_RULES:
        if likelihood is None:
            raise ModelError(f"The {rule} prior depends on the data. Pass them as data=.")
        density: Density = function(likelihood, quantity, **options)
        return density
    if rule in QUANTITY_RULES and not options and (offset := find_offset(design, quantity)):
        try:
            standard = derive(design, rule, offset.standard)
        except NoPriorError as refusal:
            raise type(refusal)(offset.named(str(refusal))) from None
        if standard.near is None:
            return design.memo.get((rule, quantity), lambda: offset.carry(standard))
    arguments = (design,) if rule in OVERALL_RULES else (design, quantity)

    def attempt() -> Any:
        check_rows(design)
        try:
            special = _regression(design) if not options else None
            quick = special.shortcut(design, rule, quantity) if special else None
            return with_reach(design, quick or function(*arguments, **options))
        except NoPriorError as refusal:
            return type(refusal), str(refusal)
        except AccuracyError as cause:
            return NoPriorError, (
                f"The {rule} prior of {design.model!r} is out of reach, because {cause}. Use "
                "prior='auto', or a prior of your own."
            )

    result = design.memo.get((rule, *arguments[1:], repr(options)), attempt)
    if isinstance(result, Density):
        return result.near(likelihood) if result.near and likelihood is not None else result
    raise result[0](result[1])


def automatic(
    design: Design, quantity: Quantity, likelihood: Likelihood | None = None
) -> Iterator[Density | NoPriorError]:
    """Yield the priors that "auto" tries, in order, or the reason why each does not exist.

    Rules that depend on the data are left out unless there is a `likelihood`.
    """
    model = design.model
    own = [model.default_prior] if model.default_prior else []
    special = _regression(design)
    order = (special.auto_order(design, quantity) if special else None) or AUTO_ORDER
    order = [rule for rule in order if rule != "independence_jeffreys" or not _knotted(design)]
    for rule in dict.fromkeys([*own, *order]):
        options = {"rough": True} if rule == "jeffreys" and _knotted(design) else {}
        if likelihood is not None or rule not in DATA_RULES:
            try:
                yield _tame(design, derive(design, rule, quantity, likelihood, **options))
            except NoPriorError as refusal:
                if rule not in _OPTIONAL:
                    yield refusal
                if isinstance(refusal, NoLimitError):
                    with suppress(NoPriorError):
                        yield derive(design, "iterated_reference", quantity)
        if rule == order[0]:
            yield from _alternatives(design)
        if rule == "right_haar" and len(design.space) > 1 and not is_regular(design):
            with suppress(NoPriorError):  # the counterpart of the Jeffreys rule
                yield derive(design, "reference", quantity, order=[tuple(design.space.names)])


def _alternatives(design: Design) -> Iterator[Density]:
    """Yield the model's own priors; in a linear model, those free of the predicted parameter."""
    for label, function in design.model.alternatives.items():
        if design.space is design.model.space:
            yield function_prior(design, function, label)
        elif is_flat(design):
            with suppress(ModelError):
                yield function_prior(design, function, label)


def _knotted(design: Design) -> bool:
    """Say whether an exact table of the information would need three dimensions, and minutes."""
    law, plain = design.model.law, design.identical and design.scheme is None
    return plain and len(law.symmetry.shapes) == len(design.space) == 3 and not law.structure


def _tame(design: Design, density: Density) -> Density:
    """Refuse a prior that outgrows every power of a shape, as a likelihood rarely falls so fast."""
    if (found := runaway_shape(design, density)) is not None:
        raise NoPriorError(
            f"The {density.rule} prior grows faster than any power of "
            f"{design.space.names[found[0]]}, so it is not used. Give a prior of your own."
        )
    return density


def overall_options(
    design: Design, likelihood: Likelihood | None = None
) -> Iterator[Density | NoPriorError]:
    """Yield the priors that "auto" tries for the parameters jointly, as `automatic` does.

    The right Haar prior comes first. The one-at-a-time reference prior in the declared order
    follows; if the parameters have a common reference prior, this is it.
    """
    quantity = design.plain_chart.quantity
    if not (design.model.default_prior or design.scheme):
        with suppress(NoPriorError):
            yield derive(design, "right_haar", quantity)
    yield from automatic(design, quantity, likelihood)


def reasons(refusals: Sequence[Exception], failed: Sequence[str] = ()) -> tuple[str, ...]:
    """Say why "auto" moved on: the causes of `refusals`, and the rules that then `failed`."""
    causes = [str(refusal).split(". ")[0].rstrip(".") + "." for refusal in refusals]
    later = [f"These priors gave no posterior: {', '.join(failed)}."] if failed else []
    return (*causes, *later)


def first(options: Iterable[Density | NoPriorError]) -> Density:
    """Return the first of `options` that exists, or raise the first refusal."""
    refusals = []
    for option in options:
        if isinstance(option, Density):
            return option
        refusals.append(option)
    raise refusals[0]
