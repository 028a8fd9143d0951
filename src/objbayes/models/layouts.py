"""How each row's parameters follow from those of the whole: by a formula, by group, or equally.

A layout turns rows into a design's arrays, and does the same for the values given to `.at()`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.errors import DataError, ModelError, unknown_name
from objbayes.models.coefficients import CoefficientSpace, combination
from objbayes.models.domains import Domain
from objbayes.models.formulas import Encoder, as_setting
from objbayes.models.frames import label
from objbayes.models.quantities import SUMMARY_NAMES, Scope
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import Expr, constant, substitute

if TYPE_CHECKING:
    from objbayes.models.design import Design
    from objbayes.models.links import Link
    from objbayes.models.model import Model


class Layout:
    """Rows with the model's own parameters, apart from an offset through `link`."""

    def __init__(self, model: Model, link: Link | None = None) -> None:
        self.model, self.link = model, link
        self.settings: list[str] = []  # what `.at()` needs, besides the model's covariates
        self.description = ""
        self.names: dict[str, str] = {}  # of each coefficient: as a column, and as a parameter

    @property
    def meaning(self) -> tuple[Any, ...]:
        """What two layouts share if their names and settings mean the same."""
        return self.description, str(self.link), *self.settings

    @property
    def key(self) -> tuple[Any, ...]:
        """What, besides its arrays, tells one design from another."""
        return self.meaning

    def space(self) -> Space:
        """Return a new space of all the parameters."""
        return Space(self.model.parameters)

    def loadings(self, rows: Array) -> Array:
        """Return the loadings of rows, each described by the numbers that `encode` gives."""
        return np.tile(np.eye(len(self.model.space)), (len(rows), 1, 1))

    def encode(self, values: Mapping[str, Any]) -> Array:
        """Describe one row, from a value for each of `settings`."""
        return np.empty(0)

    def offsets(self, offset: Array) -> Array:
        """Return the offsets of the model's coordinates, from those of the linear predictor."""
        out = np.zeros((len(offset), len(self.model.space)))
        if self.link is not None:
            out[:, self.link.index] = self.link.slope * offset
        return out

    def check_names(self, text: str) -> None:
        """Refuse a quantity that uses a name with two meanings."""

    def scope(self, design: Design) -> Scope:
        """Return the names that quantities may use before any row is chosen."""
        fixed = all(np.ptp(column) == 0 for column in design.covariates)
        return self.at(design, {}) if fixed else Scope(design.space, self.model, None)

    def at(self, design: Design, values: Mapping[str, Any]) -> Scope:
        """Return the names that quantities may use for a row with the given values."""
        model, values = self.model, dict(values)
        for name, column in zip(model.covariates, design.covariates, strict=True):
            if np.ptp(column) == 0:
                values.setdefault(name, column[0])
        needed = [*self.settings, *model.covariates]
        optional = [] if self.link is None else ["exposure", "offset"]
        for name in values.keys() - {*needed, *optional}:
            raise ModelError(unknown_name("covariate", name, [*needed, *optional]))
        if absent := [name for name in needed if name not in values]:
            raise ModelError(
                f"No value is given for {', '.join(absent)}. Write "
                f".at({', '.join(f'{name}=...' for name in needed)})."
            )
        extra = {k: as_setting(k, values[k]) for k in optional if k in values and k not in needed}
        offset = np.array([extra.get("offset", 0.0)])
        if "exposure" in extra:
            offset += log_exposure(self.link, np.array([extra["exposure"]]))
        rows = zip(
            self.loadings(self.encode(values)[None])[0], self.offsets(offset)[0], strict=True
        )
        u = [combination(weights, design.space.u) + float(shift) for weights, shift in rows]
        c = [constant(as_setting(name, values[name])) for name in model.covariates]
        moved = dict(zip(model.space.u, u, strict=True))
        names: dict[str, Any] = dict(zip(model.covariates, c, strict=True))
        for name, value in {**model.space.values, **model.space.scalars}.items():
            items = [substitute(x, moved) for x in (value if isinstance(value, list) else [value])]
            names[name] = items if isinstance(value, list) else items[0]
        known = {
            k: v for k, v in names.items() if k not in design.space.values or k in model.parameters
        }
        return Scope(design.space, model, [*u, *c], known)


def log_exposure(link: Link | None, exposure: Array) -> Array:
    """Return the offset by which `exposure` multiplies the mean."""
    if link is None or link.name not in ("log", "-log", "-logit", "cloglog"):
        raise ModelError(
            f"An exposure multiplies a rate, but this model predicts {link}. Use link='log', or "
            "give offset= on the scale of the linear predictor."
        )
    if not (exposure > 0).all():
        raise DataError(f"An exposure is {exposure.min():g}. Exposures must be positive.")
    return np.asarray(np.log(exposure))


class Regression(Layout):
    """One parameter follows a linear predictor; the others are common to all rows."""

    link: Link

    def __init__(self, link: Link, encoder: Encoder, transform: Array, formula: str) -> None:
        super().__init__(link.model, link)
        self.encoder, self.transform = encoder, transform
        self.settings = list(encoder.columns.values())
        self.description = f"{link} ~ {formula.rpartition('~')[2].strip()}"
        taken = {*link.model.parameters, *link.model.fixed, *SUMMARY_NAMES}
        self.names = {name: f"coef[{name}]" if name in taken else name for name in encoder.names}

    @property
    def meaning(self) -> tuple[Any, ...]:
        return *super().meaning, *self.names, repr((self.encoder.levels, self.encoder.state))

    @property
    def key(self) -> tuple[Any, ...]:
        return *self.meaning, self.transform.tobytes()

    def space(self) -> Space:
        predicted = self.model.space.names[self.link.index]
        others = {k: v for k, v in self.model.parameters.items() if k != predicted}
        return CoefficientSpace(list(self.names.values()), self.transform, others)

    def loadings(self, rows: Array) -> Array:
        link, p, k = self.link, rows.shape[1], len(self.model.space)
        others = [j for j in range(k) if j != link.index]
        out = np.zeros((len(rows), k, p + k - 1))
        out[:, others, range(p, p + k - 1)] = 1
        out[:, link.index, :p], out[:, link.index, p:] = link.slope * rows, link.others[others]
        return out

    def encode(self, values: Mapping[str, Any]) -> Array:
        return np.asarray(self.encoder.row(values) @ self.transform)

    def offsets(self, offset: Array) -> Array:
        return super().offsets(offset + self.link.shift / self.link.slope)

    def check_names(self, text: str) -> None:
        for name, key in self.names.items():
            if name != key and re.search(rf"(?<![\w\[:]){name}(?![\w\[\]:])", text):
                raise ModelError(
                    f"{name} is both a column and a name in {self.model!r}. Write "
                    f"fit.coef[{name!r}] or {key} for the coefficient, and parameter[{name}] or "
                    f".at(...)[{name!r}] for the other."
                )

    def scope(self, design: Design) -> Scope:
        if not self.settings and not len(design.covariates):
            return self.at(design, {})
        return self._named(Scope(design.space, self.model, None))

    def at(self, design: Design, values: Mapping[str, Any]) -> Scope:
        return self._named(super().at(design, values))

    def _named(self, scope: Scope) -> Scope:
        values = {name: scope.space.scalars[key] for name, key in self.names.items()}
        extra: dict[str, Any] = {f"coef[{name}]": value for name, value in values.items()}
        both = [k for k, key in self.names.items() if k != key and k in scope.space.scalars]
        extra |= {f"parameter[{name}]": scope.space.scalars[name] for name in both}
        extra.setdefault("coef", list(values.values()))
        return replace(scope, extra={**extra, **scope.extra})


class Groups(Layout):
    """Each group has its own parameters, except those in `shared`."""

    def __init__(
        self, model: Model, link: Link | None, column: str, labels: list[str], shared: Sequence[str]
    ) -> None:
        super().__init__(model, link)
        for name in shared:
            if name not in model.parameters:
                raise ModelError(unknown_name("parameter to share", name, model.parameters))
        if not all(isinstance(domain, Domain) for domain in model.parameters.values()):
            raise ModelError(f"Groups need scalar parameters, and {model!r} has a vector.")
        self.labels, self.shared, self.settings = labels, list(shared), [column]
        self.description = f"groups {', '.join(labels)}" + "".join(f", one {x}" for x in shared)
        self._names = [
            [name if name in shared else f"{name}[{group}]" for group in labels]
            for name in model.parameters
        ]

    def space(self) -> Space:
        pairs = zip(self._names, self.model.parameters.values(), strict=True)
        return Space({name: domain for names, domain in pairs for name in names})

    def loadings(self, rows: Array) -> Array:
        order = {name: i for i, name in enumerate(dict.fromkeys(chain(*self._names)))}
        positions = np.array([[order[name] for name in names] for names in self._names]).T
        return np.asarray(np.eye(len(order))[positions[rows[:, 0].astype(int)]])

    def encode(self, values: Mapping[str, Any]) -> Array:
        if (group := label(values[self.settings[0]])) not in self.labels:
            raise ModelError(unknown_name("group", group, self.labels))
        return np.array([self.labels.index(group)], dtype=float)

    def at(self, design: Design, values: Mapping[str, Any]) -> Scope:
        """A covariate that is constant within the group, such as its trials, need not be given."""
        values = {self.settings[0] if key == "group" else key: x for key, x in values.items()}
        if self.settings[0] in values:
            own = (design.loadings == self.loadings(self.encode(values)[None])).all((1, 2))
            known = zip(self.model.covariates, design.covariates[:, own], strict=True)
            values = {**{name: x[0] for name, x in known if np.ptp(x) == 0}, **values}
        return super().at(design, values)

    def scope(self, design: Design) -> Scope:
        vectors: dict[str, list[Expr]] = {
            name: [design.space.scalars[key] for key in keys]
            for name, keys in zip(self.model.parameters, self._names, strict=True)
            if name not in self.shared
        }
        parts = {g: lambda g=g: self.at(design, {self.settings[0]: g}) for g in self.labels}
        return Scope(design.space, self.model, None, vectors, parts)
