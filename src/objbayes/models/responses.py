"""The observations that users pass, exact or censored, as ranges of z."""

from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models.censoring import Censored, from_cells, from_scipy
from objbayes.models.form import Form
from objbayes.models.frames import Frame
from objbayes.models.observations import as_numbers, name_rows, observed
from objbayes.numerics.arrays import Array, quietly

_OBSERVED = (
    "1",
    "yes",
    "true",
    "observed",
    "exact",
    "event",
    "failed",
    "failure",
    "fail",
    "dead",
    "died",
    "death",
)
_CENSORED = (
    "0",
    "no",
    "false",
    "censored",
    "suspended",
    "suspension",
    "survived",
    "alive",
    "running",
)
_EVENTS = {**dict.fromkeys([*_OBSERVED, "1.0"], 1.0), **dict.fromkeys([*_CENSORED, "0.0"], 0.0)}


def is_censored(data: Any) -> bool:
    """Say whether `data` is a `Censored` or SciPy's `CensoredData`."""
    return isinstance(data, Censored) or type(data).__name__ == "CensoredData"


def read_ends(frame: Frame, response: Any, form: Form) -> tuple[Array, Array]:
    """Return the least and greatest value that each observation may have; NaN if it is missing."""
    if form.is_vector:
        named = isinstance(response, list | tuple) and all(isinstance(x, str) for x in response)
        parts = response if named else [response]
        y = np.column_stack([as_numbers(frame.take(x, "The data", wide=True)) for x in parts])
        return y, y
    if is_censored(source := frame.source(response)):
        if not isinstance(source, Censored):
            if frame.table or frame.used:
                raise DataError(
                    "CensoredData does not keep the order of its rows, so it cannot be matched to "
                    "other columns. Use ob.Censored(low, high), or event=."
                )
            source = from_scipy(source)
        low = as_numbers(frame.take(source.low, "The low ends"), "The low ends")
        high = as_numbers(frame.take(source.high, "The high ends"), "The high ends")
        frame.size = 1 if frame.size is None else frame.size
        return np.broadcast_to(low, frame.size), np.broadcast_to(high, frame.size)
    cells = frame.take(np.atleast_1d(source) if np.isscalar(source) else response, "The data")
    if cells.dtype.kind != "f":
        return from_cells(cells, form.discrete)
    return cells, cells


def apply_events(form: Form, low: Array, high: Array, event: Array) -> tuple[Array, Array]:
    """Mark the rows whose event is 0 as exceeding their value."""
    flags = event
    if event.dtype.kind != "f":
        flags = np.array([_EVENTS.get(str(cell).strip().lower(), np.nan) for cell in event])
    if (rows := np.flatnonzero((flags != 0) & (flags != 1))).size:
        raise DataError(
            f"The event is {event[rows[0]]} in {name_rows(rows)}. Use 1 for an observed value (or "
            f"{', '.join(_OBSERVED[1:])}) and 0 for a right-censored one (or "
            f"{', '.join(_CENSORED[1:])}); ob.Censored(low, high) takes the other kinds."
        )
    if form.is_vector or (low != high).any():
        raise ModelError("event= applies to plain numbers. Mark the censoring in one way only.")
    return low + form.discrete * (flags == 0), np.where(flags == 0, np.inf, high)


@quietly
def limit_to_z(form: Form, y: Array, lower: bool) -> Array:
    """Return z for the end of a range, so that the range is (low, high]; infinite past the support.

    A count may equal either end of a range of y.
    """
    domain = form.domains[0]
    if form.is_vector or domain.periodic:
        raise ModelError(f"{form.model!r} cannot be censored or truncated: it has no cdf.")
    if form.discrete:
        z = np.ceil(y) - 1 if lower else np.floor(y)
        return np.where(z < domain.low, -np.inf, np.where(z >= domain.high, np.inf, z))
    return np.where(y <= domain.low, -np.inf, np.where(y >= domain.high, np.inf, form.to_z([y])[0]))


def ranges_to_z(form: Form, low: Array, high: Array) -> tuple[Array, Array]:
    """Check observations, and return z (items, rows) at the two ends; they are equal if exact."""
    if form.is_vector or (exact := low == high).all():
        z = observed(form, low)
        return z, z
    if (rows := np.flatnonzero(low > high)).size:
        raise DataError(
            f"The low end {low[rows[0]]:.12g} exceeds the high end {high[rows[0]]:.12g} in "
            f"{name_rows(rows)}. Give ob.Censored(low, high) in that order."
        )
    ends = np.array([limit_to_z(form, low, True), limit_to_z(form, high, False)])
    if (rows := np.flatnonzero(~exact & (ends[0] >= ends[1]))).size:
        raise DataError(
            f"The range from {low[rows[0]]:.12g} to {high[rows[0]]:.12g} ({name_rows(rows)}) holds "
            f"no value of {form.model!r}, whose support is {form.domains[0]}. Correct the data."
        )
    if exact.any():
        ends[:, exact] = observed(form, np.where(exact, low, _inner(form)))[0, exact]
    return ends[:1], ends[1:]


def _inner(form: Form) -> float:
    """Return an unremarkable value of the support."""
    domain = form.domains[0]
    return float(form.to_y([np.clip(0.0, domain.low, domain.high) if form.discrete else 0.0])[0])
