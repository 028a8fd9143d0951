"""Reads and checks the columns of a table that the options of a fit name."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models import formulas, schemes
from objbayes.models.censoring import TypeI, TypeII
from objbayes.models.frames import Frame, columns_of, is_missing
from objbayes.models.layouts import log_exposure
from objbayes.models.links import Link, find_link
from objbayes.models.model import Model
from objbayes.models.observations import (
    MOST_ROWS,
    as_numbers,
    name_rows,
    require_finite,
)
from objbayes.models.responses import limit_to_z, read_ends
from objbayes.numerics.arrays import Array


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
    by: Any = None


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
            "by": plan.by,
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

    @cached_property
    def covariates(self) -> Array:
        """The model's own covariates, of shape (covariates, rows)."""
        columns = [self.numbers(f"covariate {name}") for name in self.model.covariates]
        return np.reshape(columns, (len(columns), len(self.kept)))

    @cached_property
    def offset(self) -> Array:
        """What each row adds to the linear predictor."""
        offset = self.numbers("offset")
        if self.plan.exposure is None:
            return offset
        exposure = self.numbers("exposure")
        if (rows := np.flatnonzero((exposure <= 0) & (self.weights > 0))).size:
            raise DataError(
                f"The exposure is {exposure[rows[0]]:g} in {name_rows(rows)}. Correct it, or "
                "remove rows that were not observed."
            )
        return np.asarray(offset + log_exposure(self.link, np.where(exposure > 0, exposure, 1.0)))

    def numbers(self, key: str, default: float = 0.0) -> Array:
        """Return an option's value in each row, which must be finite unless `default` is not."""
        if key not in self.cells:
            return np.full(len(self.kept), default)
        values = as_numbers(self.cells[key], what := f"The values of {key}")
        if np.isfinite(default):
            require_finite(values, what, of_fit=True)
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
        if not names:
            raise DataError(
                "A formula needs a table. Pass a data frame or a dict of columns as the data, or "
                "as covariates=."
            )
        roles = [event, plan.weights, plan.exposure, plan.offset, plan.groups, plan.by]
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
        cells = {name: self.frame.take(name, "") for name in left.columns.values()}
        # Categories make sense on the left only in a comparison, as in I(outcome == 'died').
        if not re.search("[=!]=", str(left.terms)):
            cells = {k: as_numbers(v, f"The values of {k}") for k, v in cells.items()}
        rows = np.flatnonzero(~np.any([is_missing(column) for column in cells.values()], axis=0))
        cells = {name: column[rows] for name, column in cells.items()}
        matrix = formulas.Encoder(left, cells, {}, rows).learn(cells, rows)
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
