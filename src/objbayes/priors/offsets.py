"""Quantities that differ only by the origin or the units of the data, as cdf(3) and cdf(3000) do.

Their priors differ by the same motion of the parameters. One derivation therefore serves them all,
and its result cannot depend on the units.
"""

from dataclasses import dataclass, replace

import numpy as np

from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic import Expr, substitute
from objbayes.numerics.symbolic.expression import add, ordered, sub
from objbayes.priors.density import Density

_NAME = "<the quantity>"  # stands in the shared notes and refusals


@dataclass(frozen=True)
class Offset:
    """`quantity` at u is `standard` at u + `amounts`, a motion that the model absorbs."""

    design: Design
    quantity: Quantity
    standard: Quantity
    amounts: list[float]

    def named(self, text: str) -> str:
        """Rewrite a remark on the standard quantity as one on the quantity."""
        return text.replace(_NAME, self.quantity.name)

    def carry(self, density: Density) -> Density:
        """Turn the standard quantity's prior into the quantity's."""
        moved = {u: u + amount for u, amount in zip(self.design.space.u, self.amounts, strict=True)}
        log, notes = substitute(density.log, moved), tuple(map(self.named, density.notes))
        result = replace(density, log=log, chart=None, in_chart=None, notes=notes)
        if density.chart is None or density.in_chart is None:
            return result
        same_v = substitute(self.standard.v, moved) is self.quantity.v
        for chart in self.design.charts(self.quantity) if same_v else ():
            if chart.replaced == density.chart.replaced:
                kept = zip(chart.w[1:], chart.kept, strict=True)
                in_chart = substitute(density.in_chart, {w: w + self.amounts[i] for w, i in kept})
                return replace(result, chart=chart, in_chart=in_chart)
        return result


def find_offset(design: Design, quantity: Quantity) -> Offset | None:
    """Recognise a quantity in which the parameters that follow the data have constants added."""
    if not design.identical or design.scheme is not None:
        return None
    u, value = design.space.u, quantity.value
    for generator in design.model.law.symmetry.generators:
        rates = {x: rate for x, rate in zip(u, generator.rate, strict=True) if rate}
        sums = [(node, x) for node in ordered([value]) for x in node.args if x in rates]
        if generator.power.any() or not sums or not all(_adds_constant(node) for node, _ in sums):
            continue
        distances = [_added(node) / rates[x] for node, x in sums]
        if np.allclose(distances, distances[0], rtol=1e-14, atol=0):
            bare = {node: -x if node.op is sub and x is node.args[1] else x for node, x in sums}
            standard = _standard(design, substitute(value, bare))
            return Offset(design, quantity, standard, (distances[0] * generator.rate).tolist())
    return None


def _standard(design: Design, value: Expr) -> Quantity:
    return design.memo.get(("standard", value), lambda: Quantity.of(_NAME, value, design.space))


def _adds_constant(node: Expr) -> bool:
    return node.op in (add, sub) and any(a.value is not None for a in node.args)


def _added(node: Expr) -> float:
    """Return c, where the node is u + c or its negative."""
    number = next(a.value for a in node.args if a.value is not None)
    return number if node.op is add else -number
