"""What every prior for (β, V) provides.

A prior for V is a density in its log eigenvalues and its rotation, where (37) of the chapter is a
product of powers. A prior for β is flat, except that of (37) on some rescaled coefficients.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array


@dataclass(frozen=True)
class Point:
    """Values of V, with what the likelihood has already computed there.

    Units that share Σ_i may appear once, with `counts` saying how many they are.
    """

    log_values: Array  # (k, ...)
    v: Array  # (k, k, ...)
    weights: Array  # the packed (Σ_i + V)⁻¹, of shape (entries, units, ...)
    counts: Array
    log_det: Array  # the sum of log det(Σ_i + V)
    vectors: Array | None = None  # V's eigenvectors, if it is not diagonal


@dataclass(eq=False)
class Hyperprior:
    """A prior for (β, V), stated for outcomes divided by `scale`. This one is flat in V.

    The coefficients whose `stretch` is positive, times that stretch, have the prior π(β) of (37).
    With a third level, the same holds for ξ, and `basis` takes each outcome's coefficients to the
    terms in which Ω has the prior of (37).
    """

    # Whether there is a further factor √det(information about β), which `log` leaves out. It
    # cancels the same factor in the likelihood.
    informed_by_coefficients: ClassVar[bool] = False

    rule: str
    notes: tuple[str, ...]
    diagonal: bool
    scale: Array
    stretch: Array
    basis: Array | None = None

    def __str__(self) -> str:
        return self.rule

    def __repr__(self) -> str:
        return "\n".join([f"{self.rule} prior", *self.notes])

    @property
    def shrunk(self) -> Array:
        """Which coefficients have the prior of (37), rather than a flat one."""
        return np.asarray(self.stretch > 0)

    def check(self, units: Units) -> None:
        """Refuse units for which this prior does not serve, whatever their number."""

    def log(self, point: Point) -> Array:
        """Return the log density of V's log eigenvalues and rotation."""
        return self.log_jacobian(point.log_values)

    def log_jacobian(self, log_values: Array) -> Array:
        """Return the log density that is flat in the free entries of V."""
        value: Array = log_values.sum(0)
        if not self.diagonal:
            for first, second in combinations(np.exp(log_values), 2):
                value += np.log(np.abs(first - second))
        return value

    def growth(self, directions: Array) -> float:
        """Return the power of t in the density as V grows like t along `directions` (k, r)."""
        k, r = map(int, directions.shape)
        return r if self.diagonal else r * (r + 1) / 2 + r * (k - r)
