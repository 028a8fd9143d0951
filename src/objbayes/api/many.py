"""Many data sets fitted separately, in batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.api import rules
from objbayes.api.batches import solve_together
from objbayes.api.fit import Fit
from objbayes.api.plans import recentred
from objbayes.api.posteriors import Part, Posteriors, group_table
from objbayes.api.presentation import Tabular
from objbayes.api.prior import PriorLike, QuantityLike
from objbayes.api.storage import Stored, recorded
from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.models.frames import label
from objbayes.models.plans import Observations
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table
from objbayes.output.writing import Records


class Fits(Tabular, Stored):
    """Separate fits of one model. `fits[quantity]` computes every posterior at once."""

    def __init__(
        self, data: Observations, prior: PriorLike, setting: Mapping[str, Any] | None = None
    ) -> None:
        self._data, self._prior, self._setting = data, prior, setting
        self._rows = data.parts()
        self.labels = list(self._rows)
        self._results = Memo()
        if isinstance(prior, str):
            rules.check_rule(prior)

    __iter__ = None  # indexed by quantity, like a single fit

    @recorded
    def group(self, name: Any) -> Fit:
        """Return the whole fit of one data set."""
        if (key := label(name)) not in self._rows:
            raise ModelError(unknown_name("group", name, self.labels[:50]))
        return Fit(recentred(self._data.likelihood(self._rows[key])), self._prior, self._setting)

    @recorded
    def at(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Fits:
        """Return the fits at one value of each covariate."""
        return Fits(self._data, self._prior, {**(self._setting or {}), **(values or {}), **named})

    @cached_property
    def _fits(self) -> tuple[dict[int, Fit], dict[str, str]]:
        """The fit of each data set that has one, and the reason why each other has none."""
        fits, refusals = {}, {}
        for i, name in enumerate(self.labels):
            try:
                fits[i] = self.group(name)
            except ObjbayesError as refusal:
                refusals[name] = refusal
        if not fits:
            raise refusals[self.labels[0]]
        return fits, {name: str(refusal) for name, refusal in refusals.items()}

    @recorded
    def __getitem__(self, quantity: QuantityLike) -> Posteriors:
        if not isinstance(quantity, str):
            return self._posteriors(quantity)
        return self._results.get(quantity, lambda: self._posteriors(quantity))

    def _posteriors(self, request: QuantityLike) -> Posteriors:
        fits, failures = self._fits[0], dict(self._fits[1])
        parts, first = list(solve_together(fits, request)), None
        # What no batch solved gets the care of a single fit, with its other priors.
        for i in sorted(set(fits).difference(*(part.positions.tolist() for part in parts))):
            try:
                m = fits[i][request]
            except ObjbayesError as refusal:
                failures[self.labels[i]], first = str(refusal), first or refusal
            else:
                parts.append(
                    Part(np.array([i]), m.distribution, m.prior.rule, m.method, m.prior.notes)
                )
        if not parts and first is not None:
            raise first
        return Posteriors(getattr(request, "__name__", str(request)), self.labels, parts, failures)

    def _many(self, of: Sequence[QuantityLike] | None) -> list[Posteriors]:
        designs = {fit.design: fit for fit in self._fits[0].values()}
        every = dict.fromkeys(name for fit in designs.values() for name in fit.parameters)
        return [self[q] for q in ([of] if isinstance(of, str) else of or every)]

    def summary(
        self,
        of: Sequence[QuantityLike] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
    ) -> Table:
        """Tabulate the quantities `of`, by default every parameter, in each data set."""
        title = f"{self._data.rows.model!r}, {len(self.labels):,} groups fitted separately"
        return group_table(title, self._many(of), level, kind)

    def to_dict(
        self,
        of: Sequence[QuantityLike] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
    ) -> dict[str, Any]:
        """Return the same as `summary`, as plain Python."""
        entries = {result.name: result.entries(level, kind) for result in self._many(of)}
        groups = {
            name: {
                "n": float(self._data.rows.weights[rows].sum()),
                "quantities": {q: values[i] for q, values in entries.items()},
            }
            for i, (name, rows) in enumerate(self._rows.items())
        }
        return {"model": self._data.rows.model.name, "level": level, "kind": kind, "groups": groups}

    def _records(self, *args: Any, **options: Any) -> Records:
        return [
            {"group": name, "quantity": q, "median": entry["median"]}
            | dict(zip(("low", "high"), entry["interval"], strict=True))
            | {key: entry[key] for key in ("prior", "error", "method", "failure")}
            | {"notes": " ".join(entry["notes"])}
            for name, group in self.to_dict(*args, **options)["groups"].items()
            for q, entry in group["quantities"].items()
        ]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()
