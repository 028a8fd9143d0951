"""Coefficients, and comparisons between groups or between values of the covariates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.api.marginal import Marginal, summary_table
from objbayes.errors import ModelError, unknown_name
from objbayes.models.coefficients import combination
from objbayes.models.formulas import as_setting
from objbayes.models.frames import label
from objbayes.models.layouts import Groups
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic import Expr
from objbayes.numerics.symbolic.functions import exp, log

if TYPE_CHECKING:
    from objbayes.api.fit import Fit
    from objbayes.api.prior import QuantityLike


def _coefficients(fit: Fit) -> dict[str, str]:
    if fit.design.layout is None or not fit.design.layout.names:
        raise ModelError("This fit has no coefficients. Fit a table with formula='y ~ x'.")
    return fit.design.layout.names


class Coefficients(Mapping[str, Marginal]):
    """The posterior of each coefficient, by the name of its column."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._names = fit, _coefficients(fit)

    def __getitem__(self, name: str) -> Marginal:
        if name not in self._names:
            raise ModelError(unknown_name("coefficient", name, self._names))
        return self._fit[self._names[name]]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return str(summary_table("Coefficients", list(self.values())))


def contrast(fit: Fit, weights: Any) -> Quantity:
    """Return the sum of the coefficients with `weights`: a mapping by name, or one for each."""
    names, space = _coefficients(fit), fit.design.space
    if not isinstance(weights, Mapping):
        if np.shape(weights) != (len(names),):
            raise ModelError(
                f"The contrast is {weights!r:.60}. Give a weight for each of {', '.join(names)}, "
                "or map some of those names to weights."
            )
        weights = dict(zip(names, weights, strict=True))
    for name in weights.keys() - names.keys():
        raise ModelError(unknown_name("coefficient", name, names))
    numbers = {names[k]: x for k, v in weights.items() if (x := as_setting(k, v))}
    terms = (
        f"{x:g}*{name}" if abs(x) != 1 else "-" * (x < 0) + name for name, x in numbers.items()
    )
    value = combination(np.array(list(numbers.values())), [space.scalars[k] for k in numbers])
    return _named(fit, " + ".join(terms).replace("+ -", "- ") or "0", value)


def comparison(fit: Fit, of: QuantityLike, first: Any, second: Any, ratio: bool) -> Quantity:
    """Return the difference or ratio of `of` between two groups or settings of the covariates."""
    layout = fit.design.layout
    if first is None and second is None and isinstance(layout, Groups) and len(layout.labels) == 2:
        first, second = layout.labels
    names, values = [], []
    for side in (first, second):
        if isinstance(side, Mapping):
            text = ", ".join(f"{k}={label(v)}" for k, v in side.items())
        elif side is not None and layout is not None and len(layout.settings) == 1:
            text, side = label(side), {layout.settings[0]: side}
        else:
            raise ModelError(
                "Say what to compare: two groups, or two settings of the covariates such as "
                "{'dose': 2}, {'dose': 1}."
            )
        found = fit.at(side).quantity(of)
        names.append(f"{found.name}[{text}]")
        values.append(found.value)
    a, b = values
    if not ratio:
        return _named(fit, " - ".join(names), a - b)
    return _named(
        fit, " / ".join(names), exp(log(a) - log(b)) if a.positive and b.positive else a / b
    )


def _named(fit: Fit, name: str, value: Expr) -> Quantity:
    design = fit.design
    return design.memo.get(
        ("quantity", name, value), lambda: Quantity.of(name, value, design.space)
    )
