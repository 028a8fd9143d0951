"""Checks on the observations that users pass."""

from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models.design import Design
from objbayes.models.form import Form
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Program

MOST_ROWS = 10_000_000


def name_rows(rows: Array) -> str:
    """Name rows, counting from 1, for a message."""
    shown = ", ".join(str(row + 1) for row in rows[:8])
    more = f" and {len(rows) - 8} more" if len(rows) > 8 else ""
    return f"row{'s' if len(rows) > 1 else ''} {shown}{more}"


def as_numbers(data: Any, what: str = "The data") -> Array:
    """Copy `data` to an array of floats, in which missing values are NaN."""
    if isinstance(data, str | bytes | dict | set) or data is None:
        raise DataError(f"{what} must be a list or array of numbers, not {data!r:.60}.")
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        if np.asarray(data).dtype.kind not in "cmM":
            return np.array(data, dtype=float, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        pass
    for row, item in enumerate(data if np.iterable(data) else [data]):
        try:
            np.array(item, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                f"{what} hold {item!r:.60} in row {row + 1}, which is not a number. Correct or "
                "remove it."
            ) from None
    raise DataError(f"{what} must be real numbers, in rows of equal length.")


def require_finite(values: Array, what: str = "The data", of_fit: bool = False) -> None:
    """Refuse missing and infinite values, naming their rows, and a fit's options if `of_fit`."""
    if np.isfinite(values).all():
        return
    flat = values.reshape(len(values), -1)
    if (rows := np.flatnonzero(np.isnan(flat).any(1))).size:
        how = " with missing='drop'" if of_fit else ""
        raise DataError(
            f"{what} are missing (NaN) in {name_rows(rows)}. Fill them in, or leave those rows "
            f"out{how}."
        )
    other = "pass a value known only to exceed a limit as censored" if of_fit else "leave them out"
    rows = np.flatnonzero(np.isinf(flat).any(1))
    raise DataError(f"{what} are infinite in {name_rows(rows)}. Correct them, or {other}.")


@quietly
def observed(form: Form, data: Any) -> Array:
    """Check observations against the model, and return them as z of shape (items, rows)."""
    y, k = as_numbers(data), len(form.z)
    if not y.size:
        raise DataError("The data are empty. Give at least one observation.")
    if y.ndim == 1:
        y = y[:, None] if k == 1 else y[None]
    if y.ndim != 2 or y.shape[1] != k:
        expected = (
            "one number for each observation" if k == 1 else f"a row of {k} for each observation"
        )
        raise DataError(
            f"The data have shape {np.shape(data)}, but {form.model!r} needs {expected}."
        )
    if len(y) > MOST_ROWS:
        raise DataError(f"The data have {len(y):,} rows; the limit is {MOST_ROWS:,}. Use weights.")
    require_finite(y, of_fit=True)
    z = form.to_z(y.T)
    for domain, item, coordinate in zip(form.domains, y.T, z, strict=True):
        outside = ~domain.contains(item)
        if np.isinf(coordinate).any() and not _defined_at_boundary(form, z):
            outside |= np.isinf(coordinate)
        if outside.any():
            rows = np.flatnonzero(outside)
            remedy = "Convert degrees to radians" if domain.periodic else "Correct the data"
            raise DataError(
                f"The value {item[rows[0]]:.12g} ({name_rows(rows)}) is outside the support of "
                f"{form.model!r}, which is {domain}. {remedy}, or choose a model that allows it."
            )
    return z


def _defined_at_boundary(form: Form, z: Array) -> bool:
    """Say whether the density is finite and positive at values on the edge of the support."""
    edge = np.unique(z[:, np.isinf(z).any(0)], axis=1)[:, :, None]
    values = Program([form.logpdf], form.inputs)(
        *edge, *scatter(len(form.u), 6), *np.ones(len(form.c))
    )
    return bool(np.isfinite(stack(values)).all())


@quietly
def check_bounds(form: Form, low: Array, high: Array, covariates: Array) -> None:
    """Refuse ranges of z beyond an end of the support that no parameter moves."""
    for side, bound in enumerate(form.bounds or ()):
        if bound.depends_on(*form.u):
            continue
        end = np.broadcast_to(Program([bound], form.c)(*covariates)[0], low.shape)
        rows = np.flatnonzero(form.discrete & (end != np.round(end)))
        problem = "is not a whole number"
        if not rows.size:
            rows, value = np.flatnonzero(low > end if side else high < end), (high, low)[side]
            problem = f"is {('above', 'below')[side]} the value {value[rows[:1]].sum():.12g}"
        if rows.size:
            named = zip(form.model.covariates, covariates[:, rows[0]], strict=True)
            given = "".join(f", with {name} = {x:g}," for name, x in named)
            raise DataError(
                f"In {name_rows(rows)}{given} the {('least', 'greatest')[side]} value that "
                f"{form.model!r} allows is {end[rows[0]]:.12g}, which {problem}. Correct the data."
            )


def one_sample(design: Design, data: Any) -> Likelihood:
    """Return the likelihood of one data set, sorted so that row order cannot matter."""
    if design.model.covariates:
        names = ", ".join(f"{name}=..." for name in design.model.covariates)
        raise ModelError(
            f"{design.model!r} needs values for its covariates: use ob.family(..., {names})."
        )
    z = observed(design.model.law.form, data)
    check_bounds(design.model.law.form, z[0], z[0], np.empty((0, z.shape[1])))
    distinct, counts = (
        np.unique(z[0], return_counts=True)
        if len(z) == 1
        else np.unique(z, axis=1, return_counts=True)
    )
    return Likelihood(design, distinct.reshape(len(z), -1, 1), counts.astype(float))
