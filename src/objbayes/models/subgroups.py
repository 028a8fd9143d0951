"""Leaves out the groups that a question does not involve.

Groups that share no parameter are independent under every rule, so the others play no part. That
holds even if one of them has no posterior of its own.
"""

from dataclasses import dataclass, replace

import numpy as np

from objbayes.models.censoring import Limits
from objbayes.models.design import Design
from objbayes.models.layouts import Groups
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic import Expr, substitute


@dataclass(frozen=True)
class Part:
    """The data of some groups, whose coordinates are the `columns` of the `whole` design's."""

    whole: Design
    likelihood: Likelihood
    columns: list[int]

    def expression(self, expression: Expr) -> Expr:
        """Rewrite an expression in this part's coordinates, with the others at 0."""
        u, own = self.whole.space.u, self.likelihood.design.space.u
        moved = {u[i]: x for i, x in zip(self.columns, own, strict=True)}
        return substitute(expression, {x: moved.get(x, 0.0) for x in u})

    def quantity(self, quantity: Quantity) -> Quantity:
        """Return a quantity of the whole in this part's terms."""
        if (design := self.likelihood.design) is self.whole:
            return quantity
        value = self.expression(quantity.value)
        return design.memo.get(
            ("quantity", quantity.name, value),
            lambda: Quantity.of(quantity.name, value, design.space),
        )


def entire(likelihood: Likelihood) -> Part:
    """Return all the data as one part."""
    return Part(likelihood.design, likelihood, list(range(len(likelihood.design.space))))


def independent_parts(likelihood: Likelihood) -> list[Part]:
    """Return a part for each independent group, or else just the whole."""
    layout, u = likelihood.design.layout, likelihood.design.space.u
    count = len(layout.labels) if isinstance(layout, Groups) and not layout.shared else 1
    return [part_for(likelihood, first) for first in u[:count]]


def part_for(likelihood: Likelihood, *expressions: Expr) -> Part:
    """Return the groups on which `expressions` depend, if the others can be left out."""
    design, layout = likelihood.design, likelihood.design.layout
    if not isinstance(layout, Groups) or layout.shared:
        return entire(likelihood)
    # The coordinates run through the groups for each parameter in turn.
    u = np.array(design.space.u).reshape(-1, len(layout.labels))
    kept = [g for g, own in enumerate(u.T) if any(x.depends_on(*own) for x in expressions)]
    if len(kept) in (0, len(layout.labels)):
        return entire(likelihood)
    columns = np.arange(u.size).reshape(u.shape)[:, kept].ravel()

    def make() -> Part:
        rows = np.flatnonzero(design.loadings[:, :, columns].any((1, 2)))
        z, weights, limits = likelihood.z[:, rows], likelihood.weights[rows], likelihood.limits
        if limits is not None:
            limits = Limits(limits.kind[rows], limits.upper[rows], limits.window[:, rows])

        def fewer() -> Design:
            labels = [layout.labels[g] for g in kept]
            own = Groups(layout.model, layout.link, layout.settings[0], labels, ())
            some = design.rows(rows, weights)
            return replace(
                some, space=own.space(), loadings=some.loadings[..., columns], layout=own
            )

        smaller = design.memo.get(("groups", *kept, len(likelihood.weights)), fewer)
        own = replace(likelihood, design=smaller, z=z, weights=weights, limits=limits)
        return Part(design, own, columns.tolist())

    return likelihood.memo.get(("groups", *kept), make)


def involved(likelihood: Likelihood, quantity: Quantity) -> tuple[Likelihood, Quantity]:
    """Return the data of the groups that `quantity` involves, and the quantity in their terms."""
    part = part_for(likelihood, quantity.value)
    return part.likelihood, part.quantity(quantity)
