"""Many data sets fitted separately, in batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.censored import remarks
from objbayes.api.fit import Fit
from objbayes.api.plans import recentred
from objbayes.api.posteriors import Part, Posteriors, group_table
from objbayes.api.presentation import Tabular
from objbayes.api.prior import PriorLike, QuantityLike
from objbayes.api.storage import Stored, recorded
from objbayes.errors import ModelError, NoPriorError, ObjbayesError, unknown_name
from objbayes.models.censoring import Limits
from objbayes.models.frames import label
from objbayes.models.likelihood import Likelihood
from objbayes.models.plans import Observations
from objbayes.numerics.arrays import Array
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table
from objbayes.output.writing import Records
from objbayes.posterior.routes import marginals
from objbayes.priors.density import Density

_MOST_MEMBERS = 1000
_MOST_UNMERGED = 300  # observations in a data set whose ties are spelt out, to share a batch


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

    @cached_property
    def _batches(self) -> list[tuple[Array, Likelihood]]:
        """The positions of data sets that can be stacked, and their joint likelihood."""
        alike: dict[Any, list[tuple[int, Likelihood]]] = {}
        for i, fit in self._fits[0].items():
            own = _unmerged(fit.likelihood)
            window = None if own.limits is None else own.limits.window.tobytes()
            alike.setdefault((own.design, own.weights.tobytes(), window), []).append((i, own))
        chunks = (
            zip(*members[start : start + _MOST_MEMBERS], strict=True)
            for members in alike.values()
            for start in range(0, len(members), _MOST_MEMBERS)
        )
        return [(np.array(positions), _stacked(parts)) for positions, parts in chunks]

    @recorded
    def __getitem__(self, quantity: QuantityLike) -> Posteriors:
        if not isinstance(quantity, str):
            return self._posteriors(quantity)
        return self._results.get(quantity, lambda: self._posteriors(quantity))

    def _posteriors(self, request: QuantityLike) -> Posteriors:
        fits, failures = self._fits[0], dict(self._fits[1])
        parts, name, first = [], str(request), None
        for positions, batch in self._batches:
            part = _together(fits[positions[0]], request, batch, positions)
            parts += [part] if part else []
            # What the batch did not solve gets the care of a single fit, with its other priors.
            for i in np.setdiff1d(positions, part.positions if part else []).tolist():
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
        return Posteriors(getattr(request, "__name__", name), self.labels, parts, failures)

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


def _unmerged(likelihood: Likelihood) -> Likelihood:
    """Give each observation a row, so that data sets of one size have the same weights."""
    weights, limits = likelihood.weights, likelihood.limits
    if (
        likelihood.design.counts is not None
        or weights.sum() > _MOST_UNMERGED
        or (weights % 1).any()
    ):
        return likelihood
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    if limits is not None:
        limits = Limits(limits.kind[rows], limits.upper[rows], limits.window[:, rows])
    return replace(likelihood, z=likelihood.z[:, rows], weights=np.ones(len(rows)), limits=limits)


def _stacked(parts: Sequence[Likelihood]) -> Likelihood:
    first, limits = parts[0], [part.limits for part in parts if part.limits is not None]
    z = np.concatenate([part.z for part in parts], axis=2)
    if not limits:
        return replace(first, z=z)
    kind, upper = np.hstack([x.kind for x in limits]), np.hstack([x.upper for x in limits])
    return replace(first, z=z, limits=Limits(kind, upper, limits[0].window))


def _together(fit: Fit, request: QuantityLike, batch: Likelihood, positions: Array) -> Part | None:
    """Solve a batch under the first prior that `fit` would try, if that is all a fit would do."""
    design = fit.design
    density: Density | NoPriorError | str = fit.prior_choice
    try:
        quantity = fit.quantity(request)
        charts = design.charts(quantity)
        plain = quantity.scale.forward.smooth and charts and charts[0].complete
        if len(positions) == 1 or not plain or density in rules.DATA_RULES:
            return None
        if isinstance(density, str):
            density = (
                next(auto.options(design, quantity))
                if density == "auto"
                else rules.derive(design, density, quantity)
            )
        if not isinstance(density, Density):
            return None
        result = marginals(batch, density, quantity)
    except ObjbayesError:
        return None
    if result.distribution is None:
        return None
    notes = (*density.notes, *remarks(batch, fit.prior_choice))
    return Part(positions[result.solved], result.distribution, density.rule, result.method, notes)
