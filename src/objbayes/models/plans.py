"""Assembles a design, and a likelihood, from a table and the options that describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models import formulas, schemes
from objbayes.models.censoring import INTERVAL, LEFT, RIGHT, Limits, Scheme, TypeI, TypeII
from objbayes.models.coefficients import condition
from objbayes.models.design import Design, distinct_rows
from objbayes.models.frames import Frame, categories, columns_of, declared_levels, is_missing
from objbayes.models.layouts import Groups, Layout, Regression, log_exposure
from objbayes.models.likelihood import Likelihood
from objbayes.models.links import Link, find_link
from objbayes.models.model import Model
from objbayes.models.observations import (
    MOST_ROWS,
    as_numbers,
    check_bounds,
    name_rows,
    require_finite,
)
from objbayes.models.responses import apply_events, limit_to_z, ranges_to_z, read_ends
from objbayes.numerics.arrays import Array

MOST_GROUPS = 50
_MOST_REMEMBERED = 200_000  # numbers in a design that is kept for the next fit


@dataclass(frozen=True, eq=False)
class Plan:
    """How data are collected, apart from their values. `ob.fit` describes each option."""

    table: Any = None
    _: KW_ONLY
    formula: str | None = None
    link: str | tuple[str, str] | None = None
    covariates: Mapping[str, Any] = field(default_factory=dict)
    groups: Any = None
    shared: Sequence[str] = ()
    exposure: Any = None
    offset: Any = None
    weights: Any = None
    censoring: TypeI | TypeII | None = None
    truncation: tuple[Any, Any] | None = None
    missing: str = "raise"


class Rows:
    """The columns that a plan uses, read and checked, with every row that the user gave.

    A row that is left out has weight 0 and the cells of one that is kept, so that messages can
    name rows by their original numbers.
    """

    def __init__(self, model: Model, plan: Plan, response: Any = None, event: Any = None) -> None:
        self.model, self.plan, self.notes = model, plan, tuple[str, ...]()
        self.frame = frame = Frame({} if plan.table is None else columns_of(plan.table))
        self.link = self._find_link()
        left, self.side = self._parse(event) if plan.formula is not None else (None, None)
        if left is not None and response is not None:
            raise ModelError("The response is given twice. Start the formula at its '~'.")
        self.ends: list[Array] = []
        if left is not None:
            response = self._left_side(left)
        if response is not None:
            self.ends = list(read_ends(frame, response, model.law.form))
        options = {
            "weights": 1.0 if plan.weights is None else plan.weights,
            "exposure": plan.exposure,
            "offset": plan.offset,
            "event": event,
            "groups": plan.groups,
            **self._limits(),
            **{f"covariate {name}": self._covariate(name) for name in model.covariates},
            **{
                f"column {name}": name for name in (self.side.columns.values() if self.side else ())
            },
        }
        cells = {k: frame.take(v, f"The {k}") for k, v in options.items() if v is not None}
        size = 1 if frame.size is None else frame.size
        if frame.size is None and frame.table:
            size = len(next(iter(frame.table.values())))
        if not 0 < size <= MOST_ROWS:
            raise DataError(f"The data have {size:,} rows. Give from 1 to {MOST_ROWS:,}.")
        self.kept = self._present(size)
        source = np.where(self.kept, np.arange(size), self.kept.argmax())
        self.cells = {k: np.broadcast_to(v, size)[source] for k, v in cells.items()}
        self.ends = [end[source] for end in self.ends]
        self.weights = self.numbers("weights") * self.kept
        if (rows := np.flatnonzero(self.weights < 0)).size or not self.weights.any():
            problem = f"negative in {name_rows(rows)}" if rows.size else "all 0"
            raise DataError(f"The weights are {problem}. Give the number of times each row occurs.")

    def numbers(self, key: str, default: float = 0.0) -> Array:
        """Return an option's value in each row, which must be finite unless `default` is not."""
        if key not in self.cells:
            return np.full(len(self.kept), default)
        values = as_numbers(self.cells[key], what := f"The values of {key}")
        if np.isfinite(default):
            require_finite(values, what)
        return values

    def window(self, name: str) -> Array:
        """Return the ends, in z, of the truncation or the censoring."""
        if not any(key.endswith(f"{name} limit") for key in self.cells):
            return np.tile(schemes.OPEN, len(self.kept))
        low = self.numbers(f"lower {name} limit", -np.inf)
        high = self.numbers(f"upper {name} limit", np.inf)
        form = self.model.law.form
        ends = np.array([limit_to_z(form, low, True), limit_to_z(form, high, False)])
        if (rows := np.flatnonzero(ends[0] >= ends[1])).size:
            raise DataError(
                f"The {name} limits ({low[rows[0]]:g}, {high[rows[0]]:g}) leave no value of "
                f"{self.model!r} to observe. Give the lower one first, within {form.domains[0]}."
            )
        return ends

    def _find_link(self) -> Link | None:
        plan, model = self.plan, self.model
        if plan.shared and plan.groups is None:
            raise ModelError("shared= lists the parameters common to groups. Give groups= too.")
        nonlinear = model.covariates and model.linear is None and plan.link is None
        if (plan.formula is None or nonlinear) and plan.exposure is None and plan.offset is None:
            if plan.link is not None:
                raise ModelError("link= applies to a formula. Give formula= too.")
            return None
        link = find_link(model, plan.link)
        self.model = link.model
        return link

    def _parse(self, event: Any) -> tuple[formulas.Side | None, formulas.Side | None]:
        plan, names = self.plan, tuple(self.frame.table)
        if not isinstance(plan.formula, str):
            raise ModelError(f"The formula is {plan.formula!r:.60}. Give a text such as 'y ~ x'.")
        roles = [event, plan.weights, plan.exposure, plan.offset, plan.groups]
        roles += [*self._limits().values(), *self.model.covariates, *plan.covariates.values()]
        taken = {role for role in roles if isinstance(role, str)}
        left, side = formulas.parse(plan.formula, names, tuple(n for n in names if n not in taken))
        sources = [plan.covariates.get(name, name) for name in self.model.covariates]
        if self.link is None or (plan.groups is not None and not side.columns):
            if others := set(side.columns.values()) - {s for s in sources if isinstance(s, str)}:
                raise ModelError(
                    f"{self.model!r} has the covariates {', '.join(self.model.covariates)}, not "
                    f"{', '.join(others)}. To predict a parameter linearly, give link=(name, link)."
                )
            return left, None
        if plan.groups is not None:
            raise ModelError(
                "groups= cannot be combined with a formula. Make the group a term of the formula, "
                "or fit each group apart with by=."
            )
        return left, side

    def _left_side(self, left: formulas.Side) -> Any:
        if (column := left.only_column) is not None:
            return column
        cells = {
            name: as_numbers(self.frame.take(name, ""), f"The values of {name}")
            for name in left.columns.values()
        }
        rows = np.flatnonzero(~np.isnan(sum(cells.values())))
        matrix = formulas.Encoder(left, {k: v[rows] for k, v in cells.items()}, {}, rows).release()
        values = np.full((self.frame.size or 0, matrix.shape[1]), np.nan)
        values[rows] = matrix
        return values

    def _limits(self) -> dict[str, Any]:
        truncation, censoring = self.plan.truncation, self.plan.censoring
        if truncation is not None and not (
            isinstance(truncation, tuple | list) and len(truncation) == 2
        ):
            raise ModelError(
                f"truncation is {truncation!r:.60}. Give (low, high), with None for an open end."
            )
        pairs = {"truncation": truncation or (None, None)}
        if isinstance(censoring, TypeI):
            pairs["censoring"] = censoring.left, censoring.right
        return {
            f"{end} {name} limit": value
            for name, pair in pairs.items()
            for end, value in zip(("lower", "upper"), pair, strict=True)
        }

    def _covariate(self, name: str) -> Any:
        if name not in self.plan.covariates and name not in self.frame.table:
            raise DataError(
                f"{self.model!r} needs the covariate {name!r}. Pass {name}=..., as a number, an "
                "array or a column's name."
            )
        return self.plan.covariates.get(name, name)

    def _present(self, size: int) -> Array:
        """Say which rows have no missing cell, refusing the others unless told to drop them."""
        if self.plan.missing not in ("raise", "drop"):
            raise ModelError(f"missing is {self.plan.missing!r}. Give 'raise' or 'drop'.")
        gaps = {what: is_missing(cells) for what, cells in self.frame.used.items()}
        absent = np.logical_or.reduce([np.zeros(size, dtype=bool), *gaps.values()])
        if absent.any() and (self.plan.missing == "raise" or absent.all()):
            places = [f"{k}: {name_rows(np.flatnonzero(v))}" for k, v in gaps.items() if v.any()]
            remedy = "No row is complete." if absent.all() else _DROP
            raise DataError(f"Values are missing. {'. '.join(places)}. {remedy}")
        if absent.any():
            self.notes = (f"Left out for missing values: {name_rows(np.flatnonzero(absent))}.",)
        return np.asarray(~absent)


_DROP = "Fill them in, or leave those rows out with missing='drop' (--drop-missing)."


def _merged(rows: Rows, extra: Array) -> tuple[Design, Array, Array]:
    """Return the design of the distinct rows, sorted, with their positions and weights.

    Rows that differ in `extra` (items, rows) stay apart.
    """
    model, plan, link = rows.model, rows.plan, rows.link
    live = np.flatnonzero(rows.weights)
    covariates = np.array([rows.numbers(f"covariate {name}") for name in model.covariates])
    covariates = covariates.reshape(-1, len(rows.kept))
    offset = rows.numbers("offset")
    if plan.exposure is not None:
        offset = offset + log_exposure(link, rows.numbers("exposure"))
    layout, matrix = Layout(model, link), np.empty((len(live), 0))
    if rows.side is not None:
        names = list(rows.side.columns.values())
        declared = {name: declared_levels(rows.frame.table[name]) for name in names}
        cells = {name: rows.cells[f"column {name}"][live] for name in names}
        encoder = formulas.Encoder(rows.side, cells, declared, live)
        matrix = encoder.release()
    elif plan.groups is not None:
        order = declared_levels(rows.frame.source(plan.groups))
        labels, index = categories(rows.cells["groups"][live], order)
        if len(labels) > MOST_GROUPS:
            raise DataError(
                f"There are {len(labels):,} groups; the limit is {MOST_GROUPS}. Use by= to fit "
                "each by itself."
            )
        column = plan.groups if isinstance(plan.groups, str) else "group"
        shared = [plan.shared] if isinstance(plan.shared, str) else plan.shared
        layout, matrix = Groups(model, link, column, labels, shared), index[:, None]
    first, index = distinct_rows(
        np.column_stack([matrix, *(x[live] for x in (offset, *covariates, *extra))])
    )
    matrix, weights, live = matrix[first], np.bincount(index, rows.weights[live]), live[first]
    if rows.side is not None and link is not None:
        matrix, transform = condition(matrix, weights, encoder.names)
        layout = Regression(link, encoder, transform, str(plan.formula))
    elif type(layout) is Layout and link is None and not model.covariates:
        return Design.sample(model), live, weights
    arrays = layout.loadings(matrix), layout.offsets(offset[live]), covariates[:, live], weights

    def make() -> Design:
        return Design(model, layout.space(), *arrays, layout)

    if arrays[0].size > _MOST_REMEMBERED:
        return make(), live, weights
    digest = blake2b(b"".join(np.ascontiguousarray(x).tobytes() for x in arrays)).digest()
    return model.memo.get(("design", digest, arrays[0].shape, layout.key), make), live, weights


def design_of(model: Model, plan: Plan) -> Design:
    """Return the design that a plan describes, with its censoring and truncation."""
    if isinstance(plan.formula, str):
        plan = replace(plan, formula="~" + plan.formula.rpartition("~")[2])
    rows = Rows(model, plan)
    limits, window = rows.window("censoring"), rows.window("truncation")
    design, live, weights = _merged(rows, np.vstack([limits, window]))
    scheme, stated = Scheme(limits[:, live], window[:, live]), plan.censoring
    if isinstance(stated, TypeII):
        stated = TypeII(stated.failures, stated.n or (int(design.size) if design.size else None))
        scheme = replace(scheme, failures=stated.failures, size=stated.n)
    if stated is not None and not (np.isfinite(limits).any() or (scheme.failures and scheme.size)):
        raise ModelError(
            "With no data, the censoring needs its numbers: ob.TypeI(limit) or "
            "ob.TypeII(failures, n)."
        )
    return schemes.with_scheme(design, scheme, weights) if str(scheme) else design


def likelihood_of(model: Model, plan: Plan, response: Any = None, event: Any = None) -> Likelihood:
    """Return the likelihood of one data set, sorted so that row order cannot matter."""
    rows = Rows(model, plan, response, event)
    form = rows.model.law.form
    if not rows.ends:
        raise ModelError("No response is named. Write it before the ~ of the formula, or give y=.")
    ends = rows.ends if event is None else apply_events(form, *rows.ends, rows.cells["event"])
    low, high = ranges_to_z(form, *ends)
    limits, window = rows.window("censoring"), rows.window("truncation")
    covariates = [rows.numbers(f"covariate {name}") for name in form.model.covariates]
    check_bounds(form, low[0], high[0], np.reshape(covariates, (-1, low.shape[1])))
    low, high = _within(form.discrete, low, high, window, rows.kept)
    # A range that holds every value says nothing.
    rows.weights[(low[0] == window[0]) & (high[0] == window[1])] = 0
    if not rows.weights.any():
        raise DataError("Every range holds all possible values. Give some finite limits.")
    design, live, weights = _merged(rows, np.vstack([low, high, window, limits]))
    low, high, window = low[:, live, None], high[:, live, None], window[:, live]
    kind = np.select([low == high, low == -np.inf, high == np.inf], [0, LEFT, RIGHT], INTERVAL)[0]
    known = Limits(kind, high[0], window) if kind.any() or np.isfinite(window).any() else None
    likelihood = Likelihood(design, np.where(kind == LEFT, high, low), weights, known, rows.notes)
    if isinstance(plan.censoring, TypeII):
        return schemes.type_two(likelihood, plan.censoring)
    if plan.censoring is not None:
        return schemes.type_one(likelihood, limits[:, live] if np.isfinite(limits).any() else None)
    return likelihood


def _within(
    discrete: bool, low: Array, high: Array, window: Array, kept: Array
) -> tuple[Array, Array]:
    """Cut ranges to the window of truncation, refusing those that lie outside it."""
    if not np.isfinite(window).any():
        return low, high
    exact, start, end = low == high, np.maximum(low, window[0]), np.minimum(high, window[1])
    outside = np.where(exact, (start > end) | (discrete & (low == window[0])), start > end)
    outside |= ~exact & (start == end)
    if (rows := np.flatnonzero(outside[0] & kept)).size:
        raise DataError(
            f"The data in {name_rows(rows)} lie outside the limits of truncation, where nothing can "
            "be observed. Correct the data or the limits."
        )
    return start, end
