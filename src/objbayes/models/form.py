"""A model as expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.components import LogDensity
from objbayes.models.domains import Domain, Vector, between, counts, integers, positive, real
from objbayes.models.functions import trace_named, trace_scalar
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variables
from objbayes.numerics.symbolic.functions import floor, log, nearest
from objbayes.numerics.symbolic.gammas import with_gamma_ratios

if TYPE_CHECKING:
    from objbayes.models.model import Model


class Form:
    """The log density as an expression of observations `z`, parameters `u` and covariates `c`.

    `z` is the observation on the real line (log y for positive data), except that it is y itself
    where y is discrete, an angle, or between bounds that vary and may reach 0. `logpdf` is a
    density in y, and `log_jacobian` converts it to one in z.
    """

    def __init__(self, model: Model, ends: tuple[Expr, Expr] | None = None) -> None:
        self.model, self.space, self.u = model, model.space, model.space.u
        self.c = variables("c", len(model.covariates))
        self._named = {**self.space.values, **dict(zip(model.covariates, self.c, strict=True))}
        support = model.support
        self.is_vector = isinstance(support, Vector | Sequence)
        self.bounds: tuple[Expr, Expr] | None = None  # on z, where they vary
        self.atoms: list[Expr] | None = None  # a support of a few points, which move
        if ends is not None:  # found in the density, in place of the declared support
            support = self._between(*ends)
        if callable(support):
            support = self._trace_support(support)
        if isinstance(support, Domain):
            support = [support]
        self.domains = list(support.items if isinstance(support, Vector) else support)
        self.z = variables("z", len(self.domains))
        self.y = [domain.constrain(z) for domain, z in zip(self.domains, self.z, strict=True)]
        jacobians = (d.log_jacobian(z) for d, z in zip(self.domains, self.z, strict=True))
        self.log_jacobian = sum(jacobians, constant(0))
        self.logpdf = self.scalar(
            model.logpdf, "log density", self.y if self.is_vector else self.y[0]
        )
        # Long sums are integrated, so a density must not vanish between the whole numbers.
        whole = [z for z, domain in zip(self.z, self.domains, strict=True) if domain.discrete]
        self.logpdf = substitute(self.logpdf, {f(z): z for z in whole for f in (nearest, floor)})
        self.logpdf = with_gamma_ratios(self.logpdf, self.u)
        self.inputs = [*self.z, *self.u, *self.c]
        self.discrete = all(domain.discrete for domain in self.domains)
        self.moving = self.bounds is not None and any(b.depends_on(*self.u) for b in self.bounds)
        edges = self.bounds or self.atoms or ()
        for name, u in zip(self.space.names, self.u, strict=True):
            if not any(part.depends_on(u) for part in (self.logpdf, *edges)):
                raise ModelError(
                    f"The log density does not use the parameter {name!r}, so the data cannot "
                    "inform it. Use it, or remove it from `parameters`."
                )

    def _trace_support(self, function: Callable[..., Any]) -> Domain:
        bounds = self.array(function, "support")
        if (bounds.ndim == 2 and len(bounds) == 1) or (bounds.ndim == 1 and len(bounds) > 2):
            self.atoms = list(bounds.flat)
            return real
        if bounds.shape != (2,):
            raise ModelError(f"The support has shape {bounds.shape}; it must return (low, high).")
        return self._between(*bounds)

    def _between(self, low: Expr, high: Expr) -> Domain:
        if low.value is not None and high.value is not None:
            return (integers if self.model.discrete else between)(low.value, high.value)
        if low.positive and low.value is None and not self.model.discrete:
            self.bounds = log(low), log(high)
            return positive
        self.bounds = low, high
        if self.model.discrete:
            return counts if low.value == 0 else integers(-np.inf, np.inf)
        return real

    def scalar(self, function: Callable[..., Any], role: str, *leading: Any) -> Expr:
        """Trace one of the model's functions that returns a number."""
        return trace_scalar(function, role, self._named, *leading, known=self.model.fixed)

    def array(self, function: Callable[..., Any], role: str) -> Array:
        """Trace one of the model's functions that returns an array."""
        return trace_named(function, role, self._named, known=self.model.fixed)

    @cached_property
    def score(self) -> list[Expr]:
        """The gradient of the log density in u."""
        return [derivative(self.logpdf, u) for u in self.u]

    @cached_property
    def density(self) -> LogDensity:
        """Computes the log density in z from `inputs`."""
        return LogDensity(self.logpdf + self.log_jacobian, self.inputs)

    @cached_property
    def limits(self) -> Program:
        """Computes the bounds of a scalar z from u and c."""
        domain = real if self.domains[0].transformed else self.domains[0]
        return Program(
            self.bounds or [constant(domain.low), constant(domain.high)], self.inputs[len(self.z) :]
        )

    @cached_property
    def _maps(self) -> tuple[Program, Program]:
        inverse = [domain.unconstrain(z) for domain, z in zip(self.domains, self.z, strict=True)]
        return Program(self.y, self.z), Program(inverse, self.z)

    @quietly
    def to_y(self, z: Points) -> Array:
        """Return observations, with their items on the first axis, from `z`."""
        return stack(self._maps[0](*z))

    @quietly
    def to_z(self, y: Points) -> Array:
        """Invert `to_y`."""
        return stack(self._maps[1](*y))
