"""Sums with their like terms gathered."""

from collections.abc import Mapping

from objbayes.numerics.symbolic.expression import Expr, add, constant, mul, neg, sub


def collected(expression: Expr) -> Expr:
    """Cancel the terms that a sum both adds and subtracts, whose rounding could swamp the rest."""
    return total(weights_of(expression))


def total(weights: Mapping[Expr, float]) -> Expr:
    """Return the sum of terms with the given weights."""
    return sum((weight * node for node, weight in weights.items()), constant(0))


def weights_of(expression: Expr) -> dict[Expr, float]:
    """Return the distinct terms of a sum, with their constant factors."""
    weights: dict[Expr, float] = {}
    pending = [(expression, 1.0)]
    while pending:
        node, weight = pending.pop()
        if node.op in (add, sub):
            pending += [
                (node.args[0], weight),
                (node.args[1], weight if node.op is add else -weight),
            ]
        elif node.op is neg:
            pending.append((node.args[0], -weight))
        elif node.op is mul and (factor := node.args[0].value) is not None:
            pending.append((node.args[1], weight * factor))
        else:
            weights[node] = weights.get(node, 0.0) + weight
    return weights
