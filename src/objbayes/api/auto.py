"""The order in which "auto" tries priors."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from objbayes.api.rules import DATA_RULES, derive, regression_rules
from objbayes.errors import ModelError, NoPriorError
from objbayes.models.design import Design
from objbayes.models.information import is_flat
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.tables import table_variables
from objbayes.priors.density import Density, function_prior
from objbayes.priors.growth import runaway_shape
from objbayes.priors.nonregular import is_regular
from objbayes.priors.reference.compact import NoLimitError

# A model's own `default_prior` comes before these, and its `alternatives` after the first.
ORDER = (
    "reference",
    "right_haar",
    "independence_jeffreys",
    "jeffreys",
    "proper_shapes",
    "resolution",
)
# Most models have none of these, which is no reason to give for leaving the reference prior.
_OPTIONAL = {"right_haar", "proper_shapes", "resolution"}


def options(
    design: Design, quantity: Quantity, likelihood: Likelihood | None = None
) -> Iterator[Density | NoPriorError]:
    """Yield the priors to try for `quantity`, in order, or the reason why each does not exist.

    Rules that depend on the data are left out unless there is a `likelihood`.
    """
    own = [design.model.default_prior] if design.model.default_prior else []
    special = regression_rules(design)
    order = (special.auto_order(design, quantity) if special else None) or ORDER
    for rule in dict.fromkeys([*own, *order]):
        if likelihood is not None or rule not in DATA_RULES:
            yield from _from_rule(design, rule, quantity, likelihood)
        if rule == order[0]:
            yield from _alternatives(design)
        with suppress(NoPriorError):  # the counterpart of the Jeffreys rule
            if rule == "right_haar" and len(design.space) > 1 and not is_regular(design):
                yield derive(design, "reference", quantity, order=[tuple(design.space.names)])


def _from_rule(
    design: Design, rule: str, quantity: Quantity, likelihood: Likelihood | None
) -> Iterator[Density | NoPriorError]:
    if rule == "independence_jeffreys" and _has_three_shapes(design):
        return
    settings = {"rough": True} if rule == "jeffreys" and _has_three_shapes(design) else {}
    try:
        yield _if_usable(design, derive(design, rule, quantity, likelihood, **settings))
    except NoPriorError as refusal:
        if rule not in _OPTIONAL:
            yield refusal
        if isinstance(refusal, NoLimitError):
            with suppress(NoPriorError):
                yield derive(design, "iterated_reference", quantity)


def _alternatives(design: Design) -> Iterator[Density]:
    """Yield the model's own priors; in a linear model, those free of the predicted parameter."""
    for label, function in design.model.alternatives.items():
        if design.space is design.model.space:
            yield function_prior(design, function, label)
        elif is_flat(design):
            with suppress(ModelError):
                yield function_prior(design, function, label)


def _has_three_shapes(design: Design) -> bool:
    """Say whether an exact table of the information would need three dimensions, and minutes."""
    law, plain = design.model.law, design.identical and design.scheme is None
    return plain and len(law.symmetry.shapes) == len(design.space) == 3 and not law.structure


def _if_usable(design: Design, density: Density) -> Density:
    """Refuse a prior that would take minutes, or that outgrows every power of a shape.

    A likelihood rarely falls so fast.
    """
    if _has_three_shapes(design) and table_variables(density.log) == 3:
        raise NoPriorError(
            f"The {density.rule} prior of {design.model!r} ties three parameters together too "
            f"tightly for a quick table. Give a prior of your own, or ask for "
            f"prior={density.rule!r}, which can take minutes."
        )
    if (found := runaway_shape(design, density)) is not None:
        raise NoPriorError(
            f"The {density.rule} prior grows faster than any power of "
            f"{design.space.names[found[0]]}, so it is not used. Give a prior of your own."
        )
    return density


def overall_options(
    design: Design, likelihood: Likelihood | None = None
) -> Iterator[Density | NoPriorError]:
    """Yield the priors that "auto" tries for the parameters jointly, as `options` does.

    The right Haar prior comes first. The one-at-a-time reference prior in the declared order
    follows; if the parameters have a common reference prior, this is it.
    """
    quantity = design.plain_chart.quantity
    if not (design.model.default_prior or design.scheme):
        with suppress(NoPriorError):
            yield derive(design, "right_haar", quantity)
    yield from options(design, quantity, likelihood)


def reasons(refusals: Sequence[Exception], failed: Sequence[str] = ()) -> tuple[str, ...]:
    """Say why "auto" moved on: the causes of `refusals`, and the rules that then `failed`."""
    causes = [str(refusal).split(". ")[0].rstrip(".") + "." for refusal in refusals]
    later = [f"These priors gave no posterior: {', '.join(failed)}."] if failed else []
    return (*causes, *later)


def first(found: Iterable[Density | NoPriorError]) -> Density:
    """Return the first prior in `found`, or raise the first refusal."""
    refusals = []
    for option in found:
        if isinstance(option, Density):
            return option
        refusals.append(option)
    raise refusals[0]
