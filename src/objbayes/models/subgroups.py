"""Leaves out the groups that a quantity does not involve."""

from dataclasses import replace

import numpy as np

from objbayes.models.censoring import Limits
from objbayes.models.design import Design
from objbayes.models.layouts import Groups
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic import substitute


def involved(likelihood: Likelihood, quantity: Quantity) -> tuple[Likelihood, Quantity]:
    """Return the data of the groups on which `quantity` depends, and the quantity in their terms.

    Groups that share no parameter are independent under every rule, so the others play no part.
    """
    design, layout = likelihood.design, likelihood.design.layout
    if not isinstance(layout, Groups) or layout.shared or len(layout.labels) < 3:
        return likelihood, quantity
    # The coordinates run through the groups for each parameter in turn.
    u = np.array(design.space.u).reshape(-1, len(layout.labels))
    kept = [g for g, own in enumerate(u.T) if quantity.value.depends_on(*own)]
    if len(kept) == len(layout.labels):
        return likelihood, quantity
    columns = np.arange(u.size).reshape(u.shape)[:, kept].ravel()
    rows = np.flatnonzero(design.loadings[:, :, columns].any((1, 2)))

    def make() -> tuple[Design, Quantity]:
        labels = [layout.labels[g] for g in kept]
        fewer = Groups(layout.model, layout.link, layout.settings[0], labels, ())
        part, space = design.rows(rows, likelihood.weights[rows]), fewer.space()
        part = replace(part, space=space, loadings=part.loadings[:, :, columns], layout=fewer)
        value = substitute(quantity.value, dict(zip(u.ravel()[columns], space.u, strict=True)))
        return part, Quantity.of(quantity.name, value, space)

    part, same = design.memo.get(("involved", quantity, len(likelihood.weights)), make)
    limits = likelihood.limits
    if limits is not None:
        limits = Limits(limits.kind[rows], limits.upper[rows], limits.window[:, rows])
    z, weights = likelihood.z[:, rows], likelihood.weights[rows]
    return replace(likelihood, design=part, z=z, weights=weights, limits=limits), same
