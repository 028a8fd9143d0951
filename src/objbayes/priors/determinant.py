"""The determinant of the information in a design with many different rows, at many points."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.design import Design, distinct_rows
from objbayes.models.information import cost
from objbayes.models.row_information import ENDS, Root, row_root
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.determinants import by_cholesky, by_elimination
from objbayes.numerics.symbolic import Expr, Program, constant, substitute
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import log, sqrt
from objbayes.numerics.tables import direct

_BLOCK = 40_000  # rows times points at once
_MOST_QUADRATURES = 30_000
_MOST_TABLES = 30
_MOST_NUMBERS = 3_000_000  # in any one array


class _Rows:
    """Rows that have the same expressions for their information."""

    def __init__(
        self, design: Design, root: Root, columns: Sequence[int], block: Sequence[int], ends: Array
    ) -> None:
        form, k = design.model.law.form, len(columns)
        self.design, self.root, self.inputs = design, root.rows, [*form.u, *form.c, *ENDS]
        self.known = np.vstack([design.covariates, ends])[:, :, None]
        weights = np.ones(len(design.loadings)) if design.counts is None else design.counts
        self.loadings = design.loadings[:, columns][:, :, block] * np.sqrt(weights)[:, None, None]
        squares = [(s.args[0] if s.op is sqrt else square(s), v) for s, v in root.rows]
        entries = {
            (i, j): sum((s * (v[i] * v[j]) for s, v in squares), constant(0))
            for i in range(k)
            for j in range(i + 1)
        }
        self.pairs = [pair for pair, entry in entries.items() if entry.value != 0]
        self.entries = Program([entries[pair] for pair in self.pairs], self.inputs)
        self.lower = np.tril_indices(len(block))
        self.small = len(weights) * len(self.lower[0]) <= _MOST_NUMBERS

    def _products(self, rows: slice) -> list[Array]:
        """Return what multiplies each of the model's entries in each of the design's."""
        first, second = (self.loadings[rows][:, :, index] for index in self.lower)
        return [
            (first[:, i] * second[:, j] + (i != j) * first[:, j] * second[:, i]).T.copy()
            for i, j in self.pairs
        ]

    @cached_property
    def _all_products(self) -> list[Array]:
        return self._products(slice(None))

    def _arguments(self, u: Array, rows: slice) -> list[Array]:
        design = self.design
        points = [
            design.loadings[rows, j] @ u + design.offsets[rows, j, None] if i is None else u[i]
            for j, i in enumerate(design.shared)
        ]
        return [*points, *self.known[:, rows]]

    def gram(self, u: Array) -> Array:
        """Return the lower triangle of the information, of shape (entries, P)."""
        total, height = np.zeros((len(self.lower[0]), u.shape[1])), _BLOCK // u.shape[1] + 1
        for rows in (slice(i, i + height) for i in range(0, len(self.loadings), height)):
            products = (
                [x[:, rows] for x in self._all_products] if self.small else self._products(rows)
            )
            for product, entry in zip(
                products, self.entries(*self._arguments(u, rows)), strict=True
            ):
                alike = np.ndim(entry) < 2
                total += product.sum(1)[:, None] * entry if alike else product @ entry
        return total

    @cached_property
    def _apart(self) -> Program:
        return Program([x for s, v in self.root for x in (log(s), *v)], self.inputs)

    def scaled(self, u: Array) -> tuple[Array, Array]:
        """Return a root of the information as rows (P, m, d), and the logs of their scales."""
        shape = len(self.loadings), u.shape[1]
        values = stack(self._apart(*self._arguments(u, slice(None))), shape)
        values = values.reshape(len(self.root), -1, *shape)
        rows = np.einsum("rjnp,njd->prnd", values[:, 1:], self.loadings)
        return rows.reshape(u.shape[1], -1, rows.shape[3]), values[:, 0].reshape(-1, u.shape[1]).T


def log_root_determinant(
    design: Design, block: Sequence[int], held: Mapping[int, float]
) -> tuple[Expr, float] | None:
    """Return log sqrt(det) of the information about the coordinates `block`, and its error.

    The coordinates `held`, which must be the model's own, are fixed at their values. The result is
    None where a row's information has no expression, unless the design is censored.
    """
    found, d = _from_rows(design, block, held), len(design.space)
    if found is not None or design.scheme is None:
        return found
    if cost(design) * 30**d > _MOST_QUADRATURES:
        raise NoPriorError(
            f"A prior derived under {design.scheme} is out of reach for {design.model!r}, because "
            "this design needs too many integrals. Leave censoring= out to use the prior for "
            "complete data."
        )

    @quietly
    def by_quadrature(u: Array) -> Array:
        root, error = design.information_root(u)
        root = root[:, :, block]
        pivots = np.abs(np.diagonal(np.linalg.qr(root, mode="r"), axis1=1, axis2=2))
        # Noise grows only as the information vanishes, and the prior with it.
        noise = (error[:, None] + 1e-15) * np.linalg.norm(root, axis=1)
        return np.where((noise < 0.03 * pivots).all(1), np.log(pivots).sum(1), np.nan)

    return direct(by_quadrature, d)(*design.space.u), 1e-6


def _from_rows(
    design: Design, block: Sequence[int], held: Mapping[int, float]
) -> tuple[Expr, float] | None:
    design, u = design.patterns[0], design.space.u
    scheme, rows = design.scheme, len(design.loadings)
    ends = (
        np.full((4, rows), np.inf) if scheme is None else np.vstack([scheme.limits, scheme.window])
    )
    columns = np.flatnonzero(design.loadings[:, :, block].any((0, 2))).tolist()
    own = {design.shared.index(i): value for i, value in held.items()}
    # A limit is a variable of one table if it can be standardised, and otherwise needs its own.
    placed = np.isfinite(ends) & bool(design.model.law.symmetry.generators)
    index, parts, error = distinct_rows(np.where(placed, 0.0, ends).T)[1], [], 0.0
    if index.max() >= _MOST_TABLES:
        return None
    for part in (np.flatnonzero(index == i) for i in range(index.max() + 1)):
        sides = zip(ENDS, placed[:, part[0]], ends[:, part[0]], strict=True)
        limits = [name if yes else constant(end) for name, yes, end in sides]
        root = row_root(design.model, columns, limits, own)
        if root is None:
            return None
        if design.identical and rows == 1 and len(root.rows) == len(block) and _triangular(root):
            total = sum((log(s) + log(v[i]) for i, (s, v) in enumerate(root.rows)), constant(0))
            return substitute(total, dict(zip(ENDS, ends[:, 0].tolist(), strict=True))), root.error
        error = max(error, root.error)
        assert design.counts is not None
        parts.append(
            _Rows(design.rows(part, design.counts[part]), root, columns, block, ends[:, part])
        )
    used, d = [i for i in range(len(u)) if i not in held], len(block)

    @quietly
    def evaluate(x: Array) -> Array:
        points, out = np.empty((len(u), x.shape[1])), np.empty(x.shape[1])
        points[used], points[list(held)] = x, np.reshape(list(held.values()), (-1, 1))
        width = min(_MOST_NUMBERS // d**2, 1024)
        for i in range(0, len(out), width):
            matrix = np.zeros((d, d, len(out[i : i + width])))
            matrix[parts[0].lower] = sum(part.gram(points[:, i : i + width]) for part in parts)
            out[i : i + width] = by_cholesky(matrix)
        hard, width = np.flatnonzero(np.isnan(out)), max(_BLOCK // (rows * d), 1)
        for at in (hard[i : i + width] for i in range(0, len(hard), width)):
            roots, scales = zip(*(part.scaled(points[:, at]) for part in parts), strict=True)
            out[at] = by_elimination(np.concatenate(roots, 1), np.concatenate(scales, 1))
        return out

    return direct(evaluate, len(used))(*(u[i] for i in used)), error


def _triangular(root: Root) -> bool:
    return all(
        v[i].positive and all(x.value == 0 for x in v[:i]) for i, (_, v) in enumerate(root.rows)
    )
