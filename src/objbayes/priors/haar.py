"""The left and right Haar priors of a group that carries any parameter value to any other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from objbayes.errors import ModelError, NoPriorError, unknown_name
from objbayes.models.design import Design
from objbayes.models.groups import Group, affine_group, log_volume, moving_frame
from objbayes.numerics.arrays import scatter
from objbayes.numerics.separable import additive
from objbayes.numerics.symbolic import constant
from objbayes.priors.density import Density
from objbayes.priors.independence import coordinates_named
from objbayes.priors.information import TABLE_ERROR
from objbayes.priors.jeffreys import jeffreys_prior

Declaration: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def right_haar_prior(design: Design, group: Declaration | None = None) -> Density:
    """Return the right Haar prior, under which equivariant intervals have exact coverage.

    The group is found from the density unless it is declared, as {"location": names, "scale":
    name}, or as a list of these for samples that are transformed separately.
    """
    found = affine_group(design) if group is None else _declared(design, group)
    if found is not None:
        return Density("right_haar", constant(0), notes=_notes(group))
    motions = moving_frame(design)
    if motions is None:
        raise _no_group(design)
    start = 0.2 + 0.1 * scatter(len(design.space), 1)[:, 0]
    log = additive(lambda u: -log_volume(design, motions, u), start, design.space.u)
    return Density("right_haar", log, error=TABLE_ERROR)


def left_haar_prior(design: Design, group: Declaration | None = None) -> Density:
    """Return the left Haar prior, which the group leaves unchanged; see `right_haar_prior`."""
    found = affine_group(design) if group is None else _declared(design, group)
    if found is not None:
        terms = (-float(a) * u for a, u in zip(found.modulus, design.space.u, strict=True))
        return Density("left_haar", sum(terms, constant(0)), notes=_notes(group))
    if moving_frame(design) is None:
        raise _no_group(design)
    # The Jeffreys-rule prior is invariant, and there is only one invariant measure.
    return replace(jeffreys_prior(design), rule="left_haar")


def _notes(group: Declaration | None) -> tuple[str, ...]:
    return () if group is None else ("The group is as declared; it has not been verified.",)


def _declared(design: Design, declaration: Declaration) -> Group:
    space = design.space
    parts = declaration if isinstance(declaration, list | tuple) else [declaration]
    modulus, used = np.zeros(len(space)), []
    for part in parts:
        if not isinstance(part, Mapping):
            raise ModelError(
                f"group is {declaration!r}. Write {{'location': ['a', 'b'], 'scale': 'sigma'}}."
            )
        for key in part.keys() - {"location", "scale"}:
            raise ModelError(unknown_name("part of a group", key, ["location", "scale"]))
        location = coordinates_named(space, part.get("location", ()))
        scale = coordinates_named(space, part.get("scale", ()))
        for items, low, kind in ((location, -np.inf, "ob.real"), (scale, 0.0, "ob.positive")):
            for i in items:
                domain = space.domains[i]
                if (domain.low, domain.high) != (low, np.inf) and not (low and domain.periodic):
                    raise ModelError(
                        f"{space.names[i]} ranges over {domain}, which the declared group would "
                        f"leave. Its domain must be {kind}."
                    )
        if location and len(scale) > 1:
            raise ModelError(f"{part!r} has several scales. Give a list of groups, one for each.")
        modulus[scale] = len(location)
        used += [*location, *scale]
    if sorted(used) != list(range(len(space))):
        raise ModelError(
            f"group={declaration!r} must name each of {', '.join(space.names)} exactly once."
        )
    return Group(modulus)


def _no_group(design: Design) -> NoPriorError:
    model = design.model
    shapes = [model.space.names[i] for i in model.law.symmetry.shapes]
    cause = (
        f"no shift or change of scale of the data accounts for {', '.join(shapes)}"
        if shapes
        else "its rows cannot be shifted and rescaled together to reach every parameter value"
    )
    return NoPriorError(
        f"{model!r} has no Haar prior: {cause}. Use prior='reference', fix a parameter, or declare "
        "the group with group=."
    )
