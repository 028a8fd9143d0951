"""Regression coefficients, in coordinates that are well conditioned whatever the units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from objbayes.errors import DataError
from objbayes.models.domains import real
from objbayes.models.space import Declared, Space
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import Expr, constant, variable

_COLLINEAR = 0.25  # a column with less than this share of its length its own is orthogonalised
_DEPENDENT = 1e-11


def combination(weights: Array, items: Sequence[Expr]) -> Expr:
    """Return the sum of `items` with `weights`."""
    terms = (float(weight) * item for weight, item in zip(weights, items, strict=True) if weight)
    return sum(terms, constant(0))


def unit_combination(weights: Array, items: Sequence[Expr]) -> Expr:
    """Return the same, written as a multiple of a sum whose largest weight is 1."""
    size = float(np.abs(weights).max())
    return size * combination(weights / size, items) if size else constant(0)


class CoefficientSpace(Space):
    """Coefficients `transform @ u[:p]`, followed by the model's `others`."""

    def __init__(
        self, coefficients: Sequence[str], transform: Array, others: Mapping[str, Declared]
    ) -> None:
        super().__init__({**dict.fromkeys(coefficients, real), **others})
        self.coefficients, self.transform, self._others = list(coefficients), transform, others
        u, given = self.u[: len(transform)], [variable(f"={name}") for name in coefficients]
        inverse = np.linalg.inv(transform)
        for i, name in enumerate(coefficients):
            self.values[name] = self.scalars[name] = unit_combination(transform[i], u)
            self._inverse[i] = combination(inverse[i], given)
        self.log_jacobian += float(np.log(np.diag(transform)).sum())

    def __reduce__(self) -> tuple[Any, ...]:
        return CoefficientSpace, (self.coefficients, self.transform, self._others)


def condition(matrix: Array, weights: Array, names: Sequence[str]) -> tuple[Array, Array]:
    """Return matrix @ T, whose columns have unit size and are far from collinear, and T.

    T is triangular, and as nearly diagonal as it can be, so that most coordinates are multiples of
    one coefficient. A column that the earlier ones determine is refused.
    """
    rows, p = matrix.shape
    shares = weights / weights.sum()
    root = np.sqrt(shares)
    columns, transform, basis = matrix.T.copy(), np.eye(p), np.zeros((p, rows))
    triangle = np.eye(p)  # root * columns.T == basis.T @ triangle
    intercept = bool((matrix[:, 0] == 1).all())
    for j, column in enumerate(columns):
        size = np.abs(column).max() or 1.0
        if j and intercept and not ((column == 0) | (column == 1)).all():
            transform[0, j] = -(shares @ column)
            column += transform[0, j]
        column /= size
        transform[:, j] /= size
        overlap = basis[:j] @ (root * column)
        overlap += basis[:j] @ (root * column - overlap @ basis[:j])
        fit = np.linalg.solve(triangle[:j, :j], overlap)
        rest = column - fit @ columns[:j]
        own, length = np.linalg.norm(root * rest), np.linalg.norm(root * column)
        if own < _DEPENDENT * (1 if length > _DEPENDENT else 1e-3) or own < 1e-8 * length:
            relation = transform[:, j] - transform[:, :j] @ fit
            raise _dependent(names, j, relation * np.abs(matrix).max(0), weights.sum())
        if own < _COLLINEAR * length:
            column[:], length, overlap = rest, own, 0 * overlap
            transform[:, j] -= transform[:, :j] @ fit
        column /= length
        transform[:, j] /= length
        basis[j] = root * rest / own
        triangle[: j + 1, j] = np.append(overlap, own) / length
    return columns.T, transform


def _dependent(names: Sequence[str], j: int, relation: Array, size: float) -> DataError:
    if size < len(names):
        return DataError(
            f"The formula has {len(names)} coefficients, but there are only {size:g} observations. "
            "Remove terms, or add data."
        )
    others = [repr(names[i]) for i in range(j) if abs(relation[i]) > 1e-7 * np.abs(relation).max()]
    cause = f"is a linear combination of {', '.join(others)}" if others else "is 0 in every row"
    return DataError(
        f"The design is rank deficient: the column {names[j]!r} {cause}, so the data cannot "
        f"determine its coefficient. Remove {'one of these terms' if others else 'it'}, or merge "
        "categories."
    )
