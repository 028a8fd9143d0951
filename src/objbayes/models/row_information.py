"""One row's Fisher information as expressions, for designs with many different rows.

It is exact where the score is linear in y or the observation is normal, and otherwise tabulated
over the few combinations of parameters, covariates and limits on which it depends.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from objbayes.models.censored_information import type_one_root
from objbayes.models.form import Form
from objbayes.models.indices import INDEX, Y, linear_moments, normal_moments, through_index
from objbayes.models.model import Model
from objbayes.models.structure import weighted_scores
from objbayes.numerics.arrays import Array, quietly, scatter
from objbayes.numerics.separable import ridge, term
from objbayes.numerics.surfaces import surface
from objbayes.numerics.symbolic import (
    Expr,
    Program,
    constant,
    derivative,
    substitute,
    variables,
)
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import exp, log, sqrt
from objbayes.numerics.tables import MOST_VARIABLES

Quadrature: TypeAlias = Callable[[Array], tuple[Array, Array]]

ENDS = variables("end", 4)  # the limits of censoring, then those of truncation
_NOISIEST = 1e-6
_ROUGHEST = 2e-4


class Root(NamedTuple):
    """The information is the sum over `rows` of scale ** 2 * vector' vector, to within `error`."""

    rows: list[tuple[Expr, list[Expr]]]
    error: float = 0.0


def closed_root(model: Model, columns: Sequence[int] | None = None) -> Root | None:
    """Return the information about the coordinates `columns`, if it has a closed form."""
    form = model.law.form
    wanted = tuple(range(len(form.u)) if columns is None else columns)

    def make() -> Root | None:
        if form.is_vector or form.moving or not form.logpdf.smooth:
            return None
        return _linear_in_y(form, wanted) or _normal(form, wanted)

    return model.memo.get(("closed root", wanted), make)


def _linear_in_y(form: Form, columns: Sequence[int]) -> Root | None:
    """Where the score is a + b y, the information is b' b times the variance of y."""
    z = form.z[0]
    scores = [substitute(form.score[j], {form.y[0]: Y}) for j in columns]
    slopes = [derivative(score, Y) for score in scores]
    if any(s.depends_on(z) for s in scores) or any(b.depends_on(Y) for b in slopes):
        return None
    if form.model.sd is not None:
        sd = form.scalar(form.model.sd, "sd")
    elif form.discrete and (form.domains[0].low, form.domains[0].high) == (0, 1):
        sd = exp(0.5 * (substitute(form.logpdf, {z: 0}) + substitute(form.logpdf, {z: 1})))
    elif (moments := linear_moments(form)) is not None:
        sd = moments[1]
    else:
        return None
    return Root([(sd, slopes)])


def _normal(form: Form, columns: Sequence[int]) -> Root | None:
    """Split the score of a normal observation into its linear and quadratic parts."""
    if (moments := normal_moments(form)) is None:
        return None
    z, (mean, variance) = form.z[0], moments
    first = [derivative(form.score[j], z) for j in columns]
    root = [(sqrt(variance), [substitute(x, {z: mean}) for x in first])]
    if any(x.depends_on(z) for x in first):
        root.append((0.5**0.5 * variance, [derivative(x, z) for x in first]))
    return Root(root)


def _is_timed(ends: Sequence[Expr]) -> bool:
    return any(end.value is None or np.isfinite(end.value) for end in ends)


def row_root(
    model: Model, columns: Sequence[int], ends: Sequence[Expr], held: Mapping[int, float]
) -> Root | None:
    """Return the information about `columns`, as expressions of u, c and `ends`.

    The coordinates `held` are fixed at their values. The result is None if it depends on too much.
    """
    form, timed = model.law.form, _is_timed(ends)
    fixed: dict[Expr, Expr | float] = {form.u[j]: value for j, value in held.items()}

    def make() -> Root | None:
        root = None if timed else closed_root(model, columns)
        if root is None and not form.is_vector:
            indexed = None if timed or form.bounds else through_index(form)
            root = (
                _indexed(model, columns, fixed, *indexed)
                if indexed
                else _standard(model, columns, ends, fixed)
            )
        if root is None:
            return None
        rows = [(substitute(s, fixed), [substitute(x, fixed) for x in v]) for s, v in root.rows]
        return Root(rows, root.error)

    return model.memo.get(("row root", tuple(columns), tuple(ends), *held.items()), make)


def _standard(
    model: Model, columns: Sequence[int], ends: Sequence[Expr], fixed: Mapping[Expr, Expr | float]
) -> Root | None:
    """Tabulate the information of the family's standard member, and rescale it."""
    law, symmetry = model.law, model.law.symmetry
    limits = [symmetry.standardise(end) if _is_timed([end]) else end for end in ends]
    timed = _is_timed(ends)

    def quadrature(points: Array) -> tuple[Array, Array]:
        if timed:
            root, error = type_one_root(model, points[:-4], points[-4:])
        else:
            root, error = law.information_root(points[:-4])
        return root[:, :, list(columns)], error

    inputs = [substitute(x, fixed) for x in (*symmetry.standard, *law.form.c, *limits)]
    if timed and sum(x.value is None for x in inputs) > 1:  # it would have sharp ridges
        return None
    powers = sum((g.power for g in symmetry.generators), np.zeros(len(law.form.u)))
    steps = [exp(-float(powers[j]) * symmetry.log_scale[0]) for j in columns]
    exact = None if timed or symmetry.generators else closed_root(model, columns[:1])
    if (root := _tabulated(model, quadrature, inputs, len(columns), exact)) is None:
        return None
    rows = [(s, [x * step for x, step in zip(v, steps, strict=True)]) for s, v in root.rows]
    return Root(rows, root.error)


def _indexed(
    model: Model,
    columns: Sequence[int],
    fixed: Mapping[Expr, Expr | float],
    index: Expr,
    density: Expr,
) -> Root | None:
    """Tabulate the information about the index and the coordinates outside it."""
    law, form = model.law, model.law.form
    outside = [x for x in (*form.u, *form.c) if density.depends_on(x)]
    free = [INDEX, *(form.u[j] for j in columns if form.u[j] in outside)]
    arguments = [*form.z, INDEX, *outside]
    program = Program([density + form.log_jacobian], arguments)
    score = Program([derivative(density, x) for x in free], arguments)

    def quadrature(points: Array) -> tuple[Array, Array]:
        bounds = law.bounds(np.zeros((len(form.inputs) - 1, points.shape[1])))
        rule = law.rule(points, program, bounds)
        rows, bias, doubt, log_mass = weighted_scores(rule, score, points, form.discrete)
        error = ((np.abs(bias) + doubt) / np.linalg.norm(rows, axis=1).T).max(0)
        return rows, error + 1e-2 * np.abs(log_mass)

    inputs = [substitute(x, fixed) for x in (index, *outside)]
    if (root := _tabulated(model, quadrature, inputs, len(free))) is None:
        return None
    jacobian = [[derivative(index if x is INDEX else x, form.u[j]) for x in free] for j in columns]
    rows = [
        (s, [sum((a * b for a, b in zip(v, row, strict=True)), constant(0)) for row in jacobian])
        for s, v in root.rows
    ]
    return Root(rows, root.error)


@quietly
def _tabulated(
    model: Model, quadrature: Quadrature, inputs: list[Expr], k: int, first: Root | None = None
) -> Root | None:
    """Tabulate a root's triangular factor, by the logs of its diagonal and its other ratios.

    `first` is the information about the first coordinate, where that is known.
    """
    varying = [i for i, x in enumerate(inputs) if x.value is None]
    if len(varying) > MOST_VARIABLES:
        return None
    known: dict[bytes, Array] = {}  # the entries are tabulated on the same points

    @quietly
    def factor(x: Array) -> Array:
        if (key := x.tobytes()) not in known:
            points = np.array([np.full(x.shape[1], item.value or 0.0) for item in inputs])
            points[varying] = x
            parts = [quadrature(part) for part in model.law.blocks(points)]
            r = np.concatenate([np.linalg.qr(np.nan_to_num(rows), mode="r") for rows, _ in parts])
            diagonal = r[:, range(k), range(k)]
            error = np.concatenate([e for _, e in parts])[:, None] + 1e-15
            good = (error * np.linalg.norm(r, axis=1) < _NOISIEST * np.abs(diagonal)).all(1)
            r /= diagonal[:, :, None]
            r[:, range(k), range(k)] = np.log(np.abs(diagonal))
            known[key] = np.where(good, r.transpose(1, 2, 0), np.nan)
        return known[key]

    trial = 0.3 + scatter(len(varying) or 1, 6) * [0.2, 0.5, 1, 1, 3, 8]
    values = factor(trial[: len(varying)])
    if np.isnan(values).all():
        return None
    anchor, x = trial[:, np.isfinite(values).all((0, 1)).argmax()], [inputs[i] for i in varying]

    errors = [0.0]

    def entry(i: int, j: int) -> Expr:
        seen = values[i, j][np.isfinite(values[i, j])]
        if j < i or (j > i and np.abs(seen).max() < 1e-7):
            return constant(0)
        if not x or (len(seen) > 3 and np.ptp(seen) < 1e-8):
            return constant(seen[0])
        if j == 0 and first is not None and len(first.rows) == 1:
            return log(first.rows[0][0]) + 0.5 * log(square(first.rows[0][1][0]))
        names = variables("x", len(x))
        if len(x) == 2 and ridge(lambda at: factor(at)[i, j], anchor, names) is None:
            spline = surface(lambda at: factor(at)[i, j], x)
            if spline is not None and spline[1] < _ROUGHEST:
                errors.append(spline[1])
                return spline[0]
        table = term(lambda at: factor(at)[i, j], anchor, range(len(x)), names)
        table += float(factor(anchor[:, None])[i, j, 0] - Program([table], names)(*anchor)[0])
        return substitute(table, dict(zip(names, x, strict=True)))

    rows = [
        (exp(entry(i, i)), [constant(1) if j == i else entry(i, j) for j in range(k)])
        for i in range(k)
    ]
    return Root(rows, sum(errors))
