"""The Fisher information of a design: its rows' own, weighted and carried to its coordinates."""

import numpy as np

from objbayes.models.censored_information import scheme_root
from objbayes.models.design import Design
from objbayes.models.layouts import Regression
from objbayes.models.model import Model
from objbayes.models.row_information import closed_root
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Program

_MOST_NUMBERS = 4_000_000  # in the roots of all rows at once
_ROWS_PER_RULE = 200  # rows of a closed form that cost as much as one quadrature


def is_flat(design: Design) -> bool:
    """Say whether the information is free of the coefficients, which then only shift z or log z."""
    layout, generators = design.layout, design.model.law.symmetry.generators
    if not isinstance(layout, Regression) or design.scheme or len(design.covariates):
        return False
    moved = np.flatnonzero(generators[0].rate).tolist() if generators else []
    return moved == [layout.link.index] and not generators[0].power.any()


def cost(design: Design) -> int:
    """Return roughly how many quadratures the information at one point takes."""
    if design.counts is None or is_flat(design):
        return 1
    rows = len(design.patterns[0].loadings)
    closed = design.scheme is None and closed_root(design.model) is not None
    return 1 + rows // _ROWS_PER_RULE if closed else rows


@quietly
def design_root(design: Design, u: Array) -> tuple[Array, Array]:
    """Return R, of shape (P, m, d), with R'R the information at u (d, P), and its error."""
    law = design.model.law
    if design.counts is None and design.scheme is None and len(design.loadings) == 1:
        root, error = law.information_root(design.given(u)[:, 0])
        return root @ design.loadings[0], error
    if is_flat(design):
        loadings = design.memo.get("compressed", lambda: _compressed(design))
        root, error = law.information_root(design.loadings[0] @ u)
        return np.concatenate(root @ loadings[:, None], axis=1), error
    design = design.patterns[0]
    width = max(_MOST_NUMBERS // design.loadings.size, 1)
    parts = [_by_rows(design, u[:, i : i + width]) for i in range(0, u.shape[1], width)]
    return np.concatenate([root for root, _ in parts]), np.concatenate([e for _, e in parts])


def _compressed(design: Design) -> Array:
    """Return a few rows of loadings with the same sums of squares and products as the design's."""
    flat = design.loadings.reshape(len(design.loadings), -1)
    used, root = flat.any(0), 1.0 if design.counts is None else np.sqrt(design.counts)[:, None]
    few = np.linalg.qr(flat[:, used] * root, mode="r")
    out = np.zeros((len(few), flat.shape[1]))
    out[:, used] = few
    return out.reshape(-1, *design.loadings.shape[1:])


def row_roots(model: Model, given: Array) -> tuple[Array, Array]:
    """Return one observation's roots (P, m, k) and their errors, at its u and covariates."""
    if (closed := closed_root(model)) is None:
        return model.law.information_root(given)
    form = model.law.form
    entries = [scale * x for scale, vector in closed.rows for x in vector]
    program = model.memo.get("closed root", lambda: Program(entries, form.inputs[len(form.z) :]))
    root = stack(program(*given), given[0].shape).T.reshape(given.shape[1], len(closed.rows), -1)
    return root, np.where(np.isfinite(root).all((1, 2)), 1e-14, np.inf)


def _by_rows(design: Design, u: Array) -> tuple[Array, Array]:
    model, given = design.model, design.given(u)
    rows, count = given.shape[1:]
    flat = given.reshape(len(given), -1)
    if design.scheme is not None:
        root, error = scheme_root(
            model, flat, design.scheme.rows(np.repeat(np.arange(rows), count))
        )
    else:
        root, error = row_roots(model, flat)
    root = root.reshape(rows, count, *root.shape[1:]) @ design.loadings[:, None]
    root *= np.sqrt(1.0 if design.counts is None else design.counts[:, None, None, None])
    d = len(u)
    root = root.transpose(1, 0, 2, 3).reshape(count, -1, d)
    if root.shape[1] < d:
        root = np.pad(root, [(0, 0), (0, d), (0, 0)])
    return root, error.reshape(rows, count).max(0)
