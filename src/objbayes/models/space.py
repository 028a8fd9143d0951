"""A parameter space, and its unconstrained coordinates u."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models.domains import Domain, Simplex, Vector, unit
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, constant, variable
from objbayes.numerics.symbolic.functions import log, sigmoid

Declared = Domain | Vector | Simplex


class Space:
    """Named parameters as expressions of real coordinates `u`, one for each degree of freedom.

    `names` and `domains` describe the coordinates. `values` holds each parameter (a list, for a
    vector), and `scalars` each item of each parameter, as "mu" or "p[0]". A simplex has
    stick-breaking coordinates.
    """

    def __init__(self, parameters: Mapping[str, Declared]) -> None:
        self.parameters = dict(parameters)
        self.u: list[Expr] = []
        self.names: list[str] = []
        self.domains: list[Domain] = []
        self.values: dict[str, Any] = {}
        self.scalars: dict[str, Expr] = {}
        self.log_jacobian = constant(0)  # of the declared parameters with respect to u
        self._inverse: list[Expr] = []
        for name, domain in self.parameters.items():
            if isinstance(domain, Domain) and not domain.discrete:
                self.values[name] = self.scalars[name] = self._add(name, domain, constant(1))
                continue
            if isinstance(domain, Vector) and not any(item.discrete for item in domain.items):
                items = [
                    self._add(f"{name}[{i}]", d, constant(1)) for i, d in enumerate(domain.items)
                ]
            elif isinstance(domain, Simplex):
                items = self._add_simplex(name, domain.size)
            else:
                raise ModelError(
                    f"The parameter {name!r} has the domain {domain!r}. Parameters are continuous: "
                    "use ob.real, ob.positive, ob.unit, ob.between(a, b), ob.vector or ob.simplex."
                )
            self.values[name] = items
            self.scalars.update({f"{name}[{i}]": item for i, item in enumerate(items)})

    def __len__(self) -> int:
        return len(self.u)

    def _add(self, name: str, domain: Domain, left: Expr) -> Expr:
        u = variable(f"u{len(self.u)}")
        self.u.append(u)
        self.names.append(name)
        self.domains.append(domain)
        self.log_jacobian += domain.log_jacobian(u)
        self._inverse.append(domain.unconstrain(variable(f"={name}") / left))
        return domain.constrain(u)

    def _add_simplex(self, name: str, size: int) -> list[Expr]:
        items, left, given_left = [], constant(1), constant(1)
        for i in range(size - 1):
            items.append(left * self._add(f"{name}[{i}]", unit, given_left))
            self.log_jacobian += log(left)
            left, given_left = left * sigmoid(-self.u[-1]), given_left - variable(f"={name}[{i}]")
        return [*items, left]

    @property
    def inverse(self) -> list[Expr]:
        """The coordinates u, as expressions of the variables =NAME."""
        return self._inverse

    @cached_property
    def _constrain(self) -> Program:
        return Program(list(self.scalars.values()), self.u)

    @cached_property
    def _unconstrain(self) -> Program:
        return Program(self._inverse, [variable(f"={name}") for name in self.names])

    @quietly
    def constrain(self, u: Points) -> dict[str, Array]:
        """Return each parameter at the points `u`. A vector has its items on the last axis."""
        scalars = dict(zip(self.scalars, stack(self._constrain(*u)), strict=True))
        return {
            name: np.stack([scalars[f"{name}[{i}]"] for i in range(len(value))], -1)
            if isinstance(value, list)
            else scalars[name]
            for name, value in self.values.items()
        }

    @quietly
    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        """Return the coordinates, of shape (d, ...), of named values; NaN outside the space."""
        for name in values.keys() - self.parameters.keys():
            raise ModelError(unknown_name("parameter", name, self.parameters))
        items: list[Any] = []
        for name, declared in self.parameters.items():
            if name not in values:
                raise ModelError(
                    f"No value is given for {name!r}. Give {', '.join(self.parameters)}."
                )
            try:
                value = np.asarray(values[name], dtype=float)
            except (TypeError, ValueError):
                raise ModelError(f"{name} = {values[name]!r:.60} is not a number.") from None
            if isinstance(declared, Domain):
                items.append(value)
                continue
            size = len(self.values[name])
            if value.shape[-1:] != (size,):
                raise ModelError(f"{name!r} has shape {value.shape}; give {size} items.")
            if isinstance(declared, Simplex):
                value = np.where(np.abs(value.sum(-1, keepdims=True) - 1) < 1e-6, value, np.nan)[
                    ..., :-1
                ]
            items.extend(np.moveaxis(value, -1, 0))
        shapes = [np.shape(item) for item in items]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise ModelError(
                f"The values of {', '.join(self.names)} have the shapes {shapes}. Give each one "
                "number, or lists of equal length."
            ) from None
        return stack(self._unconstrain(*items))

    def point(self, values: Mapping[str, Any]) -> Array:
        """Return the coordinates of named values that must lie inside the space."""
        u = self.unconstrain(values)
        for name, domain, coordinate in zip(self.names, self.domains, u, strict=True):
            if not np.isfinite(coordinate).all():
                given = values[name if name in values else name.split("[")[0]]
                raise ModelError(f"{name} = {given} is not inside its domain, {domain}.")
        return u

    def describe(self, u: Array) -> str:
        """Write one point for a message."""
        values = self.constrain(u).items()
        return ", ".join(f"{name} = {np.array2string(x, precision=4)}" for name, x in values)
