"""The reference priors of Berger and Bernardo, for ordered groups of any functions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from objbayes.errors import ModelError, NoPriorError
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import quietly, scatter, stack
from objbayes.numerics.symbolic import Program, substitute
from objbayes.numerics.symbolic.expression import ordered
from objbayes.priors.density import Density
from objbayes.priors.information import TABLE_ERROR
from objbayes.priors.nonregular import is_regular, special_prior
from objbayes.priors.reference.compact import MOST_COUPLED, limiting_prior
from objbayes.priors.reference.frames import Frame, frames
from objbayes.priors.reference.ordering import Ordering
from objbayes.priors.reference.sets import Sets, SetsLike, chosen_sets

Item: TypeAlias = Quantity | str | Callable[..., Any]
Order: TypeAlias = Sequence[Item | Sequence[Item]]

_INTEGRALS = ("table", "direct", "log_beta_cdf", "logit_beta_quantile")


def reference_prior(
    design: Design, quantity: Quantity, order: Order | None = None, sets: SetsLike | None = None
) -> Density:
    """Return the reference prior for `quantity`, or for the ordered groups `order`.

    Parameters that are not listed follow one at a time, as they were declared; beyond three
    parameters they form a single group unless the prior factorises. `sets(l)` maps parameters, or
    functions of them, to intervals that grow with l.
    """
    return _reference(design, [[quantity]] if order is None else _groups(design, order), sets)


def iterated_reference_prior(design: Design, quantity: Quantity) -> Density:
    """Return the reference prior; if it has no limit, let the sets' upper ends recede first."""
    return replace(_reference(design, [[quantity]], None, True), rule="iterated_reference")


@quietly
def _reference(
    design: Design, groups: list[list[Quantity]], sets: SetsLike | None, iterated: bool = False
) -> Density:
    listed = [item for group in groups for item in group]
    singly = len(listed) == len(groups)
    if not is_regular(design) and singly and (special := special_prior(design, listed[0])):
        return special
    chosen = None if sets is None else chosen_sets(design, sets)
    sizes, rest = [len(group) for group in groups], len(design.space) - len(listed)
    candidates = _frames(design, listed, chosen)
    splits = [[*sizes, *[1] * rest]]
    if len(design.space) > MOST_COUPLED and rest > 1:
        splits.append([*sizes, rest])
    for split in splits:
        orderings = [Ordering(frame, split) for frame in candidates]
        shortcut = _shortcut(orderings, listed[0], chosen)
        if shortcut is not None:
            return _with_split(shortcut, split is not splits[0])
    ordering, density = limiting_prior(orderings, chosen, iterated)
    return _with_split(_from_frame(density, ordering.frame, listed[0]), len(splits) > 1)


def _groups(design: Design, order: Order) -> list[list[Quantity]]:
    if not isinstance(order, list | tuple) or not order:
        raise ModelError(
            f"order is {order!r}. Give a list, the most important first, with tuples for groups, "
            "such as ['sigma', ('mu', 'df')]."
        )
    groups = []
    for entry in order:
        items = entry if isinstance(entry, list | tuple) else [entry]
        group = [design.quantity(name) for item in items for name in _spelt_out(design, item)]
        if not group:
            raise ModelError(f"order={order!r} has an empty group. Remove it.")
        groups.append(group)
    values = [quantity.value for group in groups for quantity in group]
    if len(values) > min(len(design.space), len(set(values))):
        raise ModelError(
            f"order={order!r} repeats an item, or lists more than the {len(design.space)} free "
            f"parameters of {design.model!r}. Name each once, and leave out the last cell of a "
            "simplex."
        )
    return groups


def _spelt_out(design: Design, item: Any) -> list[Any]:
    """Let the name of a vector stand for its free items."""
    if isinstance(item, str) and isinstance(design.space.values.get(item), list):
        return [name for name in design.space.names if name.startswith(f"{item}[")]
    return [item]


def _frames(design: Design, listed: list[Quantity], sets: Sets | None) -> list[Frame]:
    """Return the candidate coordinates, beginning with any in which `sets` are boxes."""
    if len(design.space) == 1:  # every function of the parameter has the same prior
        return [Frame.declared(design)]
    integral = next(filter(_is_integral, listed), None)
    hopeless = integral is not None and not design.model.law.symmetry.generators
    found = [] if hopeless else list(frames(design, listed))
    if integral is not None and not found:
        raise NoPriorError(
            f"The reference prior for {integral.name} in {design.model!r} is out of reach, "
            "because the quantity is an integral that varies with several parameters. Write it "
            "as a formula, or use prior='auto'."
        )
    if sets is not None:
        plain = [*design.space.u, *(q.v for q in listed)]
        extra = [q for q in sets.quantities if q.v not in plain]
        if extra and len(listed) + len(extra) <= len(design.space):
            found = [*frames(design, [*listed, *extra]), *found]
    if not found:
        names = ", ".join(q.name for q in listed)
        raise NoPriorError(
            f"There is no reference prior for {names} in {design.model!r}, because no choice of "
            "nuisance parameters makes the parameter space a product. A quantity must be finite "
            "everywhere and monotone in some parameter. Use prior='auto', or name the nuisance "
            "parameters with order=."
        )
    return found


def _is_integral(quantity: Quantity) -> bool:
    """Say whether the quantity is an integral that varies with several parameters."""
    nodes = (n for n in ordered([quantity.v]) if n.op and n.op.name in _INTEGRALS)
    return any(sum(a.value is None for a in node.args) > 1 for node in nodes)


def _shortcut(orderings: list[Ordering], first: Quantity, sets: Sets | None) -> Density | None:
    """Return the product of factors in the first frame that has one, noting any that disagree."""
    ordering, density = next(_factorised(orderings, first, sets), (None, None))
    if ordering is None or density is None:
        return None
    if sets is None and len(ordering.groups) == 2:
        later = orderings[orderings.index(ordering) + 1 :]
        declared = [o for o in later if o.frame.w[1] in o.frame.variables]
        for other, rival in _factorised(declared, first, sets):
            if not same_measure(ordering.frame.design, density, rival):
                note = (
                    f"The nuisance parameter is {ordering.frame.names[1]}. Boxes in "
                    f"({', '.join(other.frame.names)}) give another reference prior."
                )
                return replace(density, notes=(note,))
    return density


def _factorised(
    orderings: list[Ordering], first: Quantity, sets: Sets | None
) -> Iterator[tuple[Ordering, Density]]:
    for ordering in orderings:
        frame = ordering.frame
        boxes = sets is None or all(bound.value in frame.w for bound in sets.bounds)
        if boxes and ordering.factorises:
            density = Density(
                "reference", ordering.factors(), error=TABLE_ERROR, limit="factorises"
            )
            yield ordering, _from_frame(density, frame, first)


def _from_frame(density: Density, frame: Frame, first: Quantity) -> Density:
    """Carry a density from the coordinates of `frame` to u, and to the chart that matches it."""
    log, density = density.log, replace(density, log=frame.density_in_u(density.log))
    if (chart := frame.chart(first)) is None:
        return density
    in_chart = substitute(log, dict(zip(frame.variables, chart.w, strict=True)))
    return replace(density, chart=chart, in_chart=in_chart)


def _with_split(density: Density, grouped: bool) -> Density:
    note = "The nuisance parameters form one group, as one at a time the prior does not factorise."
    return replace(density, notes=(note, *density.notes)) if grouped else density


@quietly
def same_measure(design: Design, first: Density, second: Density) -> bool:
    """Say whether two priors are proportional, to within their errors."""
    u = 2 * scatter(len(design.space), 12)
    difference = stack(Program([first.log - second.log], design.space.u)(*u), (12,))[0]
    known = difference[np.isfinite(difference)]
    return len(known) > 5 and bool(np.ptp(known) < 1e-5 + 10 * (first.error + second.error))
