"""Where parameters and observations lie, and their maps to the real line."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic import Expr, constant
from objbayes.numerics.symbolic.functions import exp, log, logit, sigmoid


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, a range of integers, or the circle of angles."""

    low: float
    high: float
    discrete: bool = False
    periodic: bool = False

    def __str__(self) -> str:
        if self.discrete:
            return f"the whole numbers from {self.low:g} to {self.high:g}"
        return "the angles, in radians" if self.periodic else f"({self.low:g}, {self.high:g})"

    @property
    def transformed(self) -> bool:
        """Say whether the unconstrained coordinate is a logarithm or logit, not the value."""
        return not (self.discrete or self.periodic) and (self.low, self.high) != (-np.inf, np.inf)

    def constrain(self, u: Expr) -> Expr:
        """Map the real line onto the domain, increasing."""
        if not self.transformed:
            return u
        if self.high == np.inf:
            return self.low + exp(u)
        if self.low == -np.inf:
            return self.high - exp(-u)
        return self.low + (self.high - self.low) * sigmoid(u)

    def unconstrain(self, x: Expr) -> Expr:
        """Invert `constrain`."""
        if not self.transformed:
            return x
        if self.high == np.inf:
            return log(x - self.low)
        if self.low == -np.inf:
            return -log(self.high - x)
        return logit((x - self.low) / (self.high - self.low))

    def log_jacobian(self, u: Expr) -> Expr:
        """Return the logarithm of the derivative of `constrain`."""
        if not self.transformed:
            return constant(0)
        if math.isinf(self.high - self.low):
            return u if self.high == np.inf else -u
        return math.log(self.high - self.low) + log(sigmoid(u)) + log(sigmoid(-u))

    @quietly
    def contains(self, x: Any) -> Array:
        """Say which of `x` lie in the domain or on its boundary."""
        if self.periodic:
            return np.asarray(np.abs(x) <= 2 * np.pi * (1 + 1e-3))
        inside = (x >= self.low) & (x <= self.high)
        return np.asarray(inside & (x == np.round(x)) if self.discrete else inside)


@dataclass(frozen=True)
class Vector:
    """A vector whose items have their own domains."""

    items: tuple[Domain, ...]


@dataclass(frozen=True)
class Simplex:
    """`size` positive numbers that sum to 1. Densities are in all but the last."""

    size: int


def between(low: float, high: float) -> Domain:
    """Return the real numbers between `low` and `high`, either of which may be infinite."""
    if not low < high:
        raise ModelError(f"between({low}, {high}) is empty. Give the lower bound first.")
    return Domain(float(low), float(high))


def integers(low: float, high: float) -> Domain:
    """Return the integers from `low` to `high` inclusive, either of which may be infinite."""
    if not low < high or any(math.isfinite(x) and x != round(x) for x in (low, high)):
        raise ModelError(f"integers({low}, {high}) needs two whole numbers, the lower one first.")
    return Domain(float(low), float(high), discrete=True)


def vector(domain: Domain, size: int) -> Vector:
    """Return the vectors of `size` items, each in `domain`."""
    if not isinstance(domain, Domain) or size < 1:
        raise ModelError(f"vector({domain!r}, {size}) needs a domain, such as ob.real, and a size.")
    return Vector((domain,) * size)


def simplex(size: int) -> Simplex:
    """Return the vectors of `size` probabilities that sum to 1."""
    if size < 2:
        raise ModelError(f"simplex({size}) has nothing to estimate. Give at least 2 cells.")
    return Simplex(size)


real = between(-np.inf, np.inf)
positive = between(0, np.inf)
unit = between(0, 1)
counts = integers(0, np.inf)
circle = Domain(-np.pi, np.pi, periodic=True)
