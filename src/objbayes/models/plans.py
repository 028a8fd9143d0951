"""Assembles a design, and a likelihood, from a table and the options that describe it."""

from __future__ import annotations

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models import formulas, schemes
from objbayes.models.censoring import EXACT, INTERVAL, LEFT, RIGHT, Limits, Scheme, TypeII
from objbayes.models.coefficients import condition
from objbayes.models.design import Design, distinct_rows
from objbayes.models.frames import categories, declared_levels
from objbayes.models.layouts import Groups, Layout, Regression
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.observations import check_bounds, name_rows
from objbayes.models.readings import Plan, Rows
from objbayes.models.responses import apply_events, ranges_to_z
from objbayes.numerics.arrays import Array
from objbayes.numerics.memo import Memo

MOST_GROUPS, MOST_DATA_SETS = 50, 100_000  # of groups= and of by=
_MOST_REMEMBERED = 200_000  # numbers in a design that is kept for the next fit


def _merged(rows: Rows, live: Array, extra: Array) -> tuple[Design, Array, Array]:
    """Return the design of the distinct rows among `live`, with their positions and weights.

    They are sorted, and rows that differ in `extra` (items, rows) stay apart.
    """
    model, plan, link = rows.model, rows.plan, rows.link
    covariates, offset = rows.covariates, rows.offset
    layout, matrix = Layout(model, link), np.empty((len(live), 0))
    if rows.side is not None:
        names = list(rows.side.columns.values())
        declared = {name: declared_levels(rows.frame.table[name]) for name in names}
        cells = {name: rows.cells[f"column {name}"][live] for name in names}
        encoder = formulas.Encoder(rows.side, cells, declared, live)
        matrix = encoder.learn(cells, live)
    elif plan.groups is not None:
        order = declared_levels(rows.frame.source(plan.groups))
        labels, index = categories(rows.cells["groups"][live], order)
        if len(labels) > MOST_GROUPS:
            raise DataError(
                f"There are {len(labels):,} groups; the limit is {MOST_GROUPS}. Use by= to fit "
                "each by itself."
            )
        formulas.check_cells(len(live), len(labels) * len(model.space))
        column = plan.groups if isinstance(plan.groups, str) else "group"
        shared = [plan.shared] if isinstance(plan.shared, str) else plan.shared
        layout, matrix = Groups(model, link, column, labels, shared), index[:, None]
    first, index = distinct_rows(
        np.vstack([matrix.T, offset[live], covariates[:, live], extra[:, live]]).T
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
    recent = model.memo.get("designs", lambda: Memo(16))
    return recent.get((digest, arrays[0].shape, layout.key), make), live, weights


def design_of(model: Model, plan: Plan) -> Design:
    """Return the design that a plan describes, with its censoring and truncation."""
    if isinstance(plan.formula, str):
        plan = replace(plan, formula="~" + plan.formula.rpartition("~")[2])
    rows = Rows(model, plan)
    limits, window = rows.window("censoring"), rows.window("truncation")
    design, live, weights = _merged(rows, np.flatnonzero(rows.weights), np.vstack([limits, window]))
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


class Observations:
    """A table's checked observations, from which the likelihood of any of its rows is made."""

    def __init__(self, model: Model, plan: Plan, response: Any = None, event: Any = None) -> None:
        self.rows = rows = Rows(model, plan, response, event)
        form = rows.model.law.form
        if not rows.ends:
            raise ModelError(
                "No response is named. Write it before the ~ of the formula, or give y=."
            )
        low, high = rows.ends
        if event is not None:
            low, high = apply_events(form, low, high, rows.cells["event"])
        low, high = ranges_to_z(form, low, high)
        limits, window = rows.window("censoring"), rows.window("truncation")
        check_bounds(form, low[0], high[0], rows.covariates)
        low, high = _within(form.discrete, low, high, window, rows.kept)
        cases = [low == high, low == -np.inf, high == np.inf]
        kind = np.select(cases, [EXACT, LEFT, RIGHT], INTERVAL)[0]
        self._table = np.vstack([np.where(kind == LEFT, high, low), kind, high[0], window, limits])
        # A range that holds every value says nothing.
        self._counted = (rows.weights > 0) & ((low[0] != window[0]) | (high[0] != window[1]))

    def parts(self) -> dict[str, Array]:
        """Return the rows that have each label of `by`."""
        rows = self.rows
        live = np.flatnonzero(rows.kept)
        declared = declared_levels(rows.frame.source(rows.plan.by))
        labels, index = categories(rows.cells["by"][live], declared)
        if len(labels) > MOST_DATA_SETS:
            raise DataError(
                f"by= has {len(labels):,} labels; the limit is {MOST_DATA_SETS:,}. Check that it "
                "names the right column, or fit the data in parts."
            )
        ordered = live[np.argsort(index, kind="stable")]
        return dict(zip(labels, np.split(ordered, np.bincount(index).cumsum()[:-1]), strict=True))

    def likelihood(self, part: Array | None = None) -> Likelihood:
        """Return the likelihood of some rows, or all, sorted so that their order cannot matter."""
        live = np.flatnonzero(self._counted) if part is None else part[self._counted[part]]
        if not live.size:
            raise DataError("No row has both a weight and a finite limit. Give some observations.")
        design, live, weights = _merged(self.rows, live, self._table)
        table, stated = self._table[:, live], self.rows.plan.censoring
        kind, upper, window, limits = table[-6].astype(int), table[-5], table[-4:-2], table[-2:]
        known = None
        if kind.any() or np.isfinite(window).any():
            known = Limits(kind[:, None], upper[:, None], window)
        likelihood = Likelihood(design, table[:-6, :, None], weights, known, self.rows.notes)
        if isinstance(stated, TypeII):
            likelihood = schemes.type_two(likelihood, stated)
        elif stated is not None:
            likelihood = schemes.type_one(likelihood, limits if np.isfinite(limits).any() else None)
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
            f"The data in {name_rows(rows)} lie outside the limits of truncation, where nothing "
            "can be observed. Correct the data or the limits."
        )
    return start, end
