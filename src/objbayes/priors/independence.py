"""The independence Jeffreys prior."""

from collections.abc import Sequence

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models.design import Design
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array
from objbayes.numerics.separable import NO_INTERACTION, additive, interaction, section
from objbayes.numerics.symbolic import Expr, constant
from objbayes.priors.density import Density
from objbayes.priors.information import TABLE_ERROR, anchor, cost_per_point, log_pivots
from objbayes.priors.nonregular import require_regular


def independence_jeffreys_prior(
    design: Design, blocks: Sequence[str | Sequence[str]] | None = None
) -> Density:
    """Multiply the Jeffreys priors of `blocks` of parameters, each with the others held known.

    Parameters that `blocks` leaves out keep their usual blocks: one for each of the model's
    parameters, holding all its items or coefficients.
    """
    require_regular(design, "independence Jeffreys")
    point, names = anchor(design), design.space.names
    log, notes = constant(0), []
    for block in _partition(design, blocks or ()):
        part, tied = _conditional(design, point, block)
        log += part
        if tied and blocks:
            notes.append(
                f"The information about {', '.join(names[i] for i in block)} does not separate "
                f"from {', '.join(names[i] for i in tied)}, so it is used whole."
            )
    return Density("independence_jeffreys", log, error=TABLE_ERROR, notes=tuple(notes))


def _conditional(design: Design, point: Array, block: list[int]) -> tuple[Expr, list[int]]:
    """Return a block's log prior, less factors in the other coordinates, and those that remain."""

    def log_root(u: Array) -> Array:
        return np.asarray(log_pivots(design, u, order=block).sum(0))

    others = [i for i in range(len(point)) if i not in block]
    tied = []
    if others and interaction(log_root, point, block, others) > NO_INTERACTION:
        tied = [i for i in others if interaction(log_root, point, block, [i]) > NO_INTERACTION]
    used = [*block, *tied]
    u, cheap = [design.space.u[i] for i in used], cost_per_point(design) == 1
    return additive(section(log_root, point, used), point[used], u, cheap), tied


def coordinates_named(space: Space, names: str | Sequence[str]) -> list[int]:
    """Return the positions of parameters, a vector standing for all of its items."""
    found: list[int] = []
    for name in names if isinstance(names, list | tuple) else [names]:
        items = [i for i, own in enumerate(space.names) if name in (own, own.split("[")[0])]
        if not items:
            raise ModelError(unknown_name("parameter", name, space.names))
        found += items
    return found


def _partition(design: Design, blocks: Sequence[str | Sequence[str]]) -> list[list[int]]:
    if not isinstance(blocks, list | tuple):
        raise ModelError(f"blocks is {blocks!r}. Give a list such as ['mu', ('sigma', 'df')].")
    chosen = [coordinates_named(design.space, block) for block in blocks]
    taken = [i for block in chosen for i in block]
    if len(set(taken)) < len(taken):
        raise ModelError(f"blocks={blocks!r} names a parameter twice. Put each in one block.")
    feeds = np.abs(design.loadings).max(0).argmax(0)
    usual: dict[str, list[int]] = {}
    for i, j in enumerate(feeds):
        if i not in taken:
            usual.setdefault(design.model.space.names[j].split("[")[0], []).append(i)
    return [block for block in (*chosen, *usual.values()) if block]
