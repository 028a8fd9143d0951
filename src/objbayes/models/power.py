"""Coordinates for a power transformation that do not depend on the units of the response.

The mean and spread of y^(power) change by orders of magnitude along the likelihood's ridge, and
the mean loses its digits when y^power is far from 1. The transformation of y / g, with g the
geometric mean, has neither fault. Its parameters serve as the coordinates u, and the declared ones
follow from y^(power) = g^power (y / g)^(power) + g^(power).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from objbayes.models.coefficients import CoefficientSpace
from objbayes.models.design import Design
from objbayes.models.layouts import Groups, Layout
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.quantities import Scope
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import Expr, substitute
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import exp, expm1_ratio, less, seamless

_LARGEST = 640.0  # of log(g^power) in a mean, past which its two terms would overflow


def _moved(u: list[Expr], constant: Array, log_unit: float) -> list[Expr]:
    """Multiply the response by exp(log_unit). u holds the coefficients, log sigma and the power.

    `constant` is the combination of the coefficients that adds 1 to every row.
    """
    *coefficients, log_sigma, power = u
    x = log_unit * power
    held = where(seamless(less(x, _LARGEST)), power, _LARGEST / (log_unit or 1))
    factor, shift = exp(log_unit * held), expm1_ratio(log_unit, held)
    moved = [factor * b + float(c) * shift for b, c in zip(coefficients, constant, strict=True)]
    return [*moved, log_sigma + x, power]


class Rescaled(Layout):
    """A layout whose coordinates belong to the response divided by exp(log_unit)."""

    def __init__(self, inner: Layout, model: Model, constant: Array, log_unit: float) -> None:
        super().__init__(model, inner.link)
        self._inner, self._constant, self.log_unit = inner, constant, log_unit
        self.settings, self.description = inner.settings, inner.description
        self.names = inner.names

    def check_names(self, text: str) -> None:
        self._inner.check_names(text)

    def space(self) -> Space:
        space = self._inner.space()
        if not isinstance(space, CoefficientSpace):  # one mean is one coefficient
            (mean, _), *others = space.parameters.items()
            space = CoefficientSpace([mean], np.eye(1), dict(others))
        u, log_unit = space.u, self.log_unit
        outer = dict(zip(u, _moved(u, self._constant, log_unit), strict=True))
        space.scalars = {name: substitute(x, outer) for name, x in space.scalars.items()}
        space.values = dict(space.scalars)
        space._inverse = _moved(space._inverse, self._constant, -log_unit)
        space.log_jacobian = substitute(space.log_jacobian, outer) + (len(u) - 2) * log_unit * u[-1]
        return space

    def _declared(self, scope: Scope) -> Scope:
        if scope.given is None:
            return replace(scope, model=self.model)
        mu, log_sigma, power = _moved(list(scope.given), np.ones(1), self.log_unit)
        names = dict(zip(self.model.parameters, (mu, exp(log_sigma), power), strict=True))
        return replace(scope, model=self.model, extra={**scope.extra, **names})

    def scope(self, design: Design) -> Scope:
        return self._declared(self._inner.scope(design))

    def at(self, design: Design, values: Mapping[str, Any]) -> Scope:
        return self._declared(self._inner.at(design, values))


def rescaled(likelihood: Likelihood, in_units: Callable[[Model, float], Model]) -> Likelihood:
    """Return the likelihood in those coordinates, where the design allows them.

    The model's parameters are a mean, a spread and the power, and `in_units(model, log_unit)` is
    the model of y whose mean and spread are those of the transformed y / exp(log_unit).
    """
    design = likelihood.design
    d, inner = len(design.space), design.layout or Layout(design.model)
    if design.shared[1:] != [d - 2, d - 1] or design.offsets.any() or isinstance(inner, Groups):
        return likelihood
    columns = design.loadings[:, 0, :-2]
    constant = np.linalg.lstsq(columns, np.ones(len(columns)))[0].round(13)
    if not np.allclose(columns @ constant, 1, rtol=0, atol=1e-9):
        return likelihood
    log_unit = float(likelihood.summary[0][0, 0])
    model = in_units(design.model, log_unit)
    layout = Rescaled(inner, model, constant, log_unit)
    return replace(
        likelihood, design=replace(design, model=model, space=layout.space(), layout=layout)
    )
