"""Priors derived from the marginal model x_i ~ N(Z_i β, Σ_i + V), which need known Σ_i."""

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array


class _OfMarginalModel(Hyperprior):
    def check(self, units: Units) -> None:
        if units.noise is not None:
            raise NoPriorError(
                f"The {self.rule} prior is defined for known first-level variances. Use "
                "prior='auto', or plug in their estimates."
            )

    def growth(self, directions: Array) -> float:
        k, r = map(int, directions.shape)
        return 0.0 if self.diagonal else r * (k - r) / 2


class BergerDeely(_OfMarginalModel):
    """The geometric mean over the units of det(Σ_i + V)^(-(k + 1) / 2)."""

    def check(self, units: Units) -> None:
        super().check(units)
        if not units.seen.all():
            raise NoPriorError(
                f"The {self.rule} prior needs every outcome in every unit. Use 'auto' or "
                "'reference'."
            )

    def log(self, point: Point) -> Array:
        power = 1 if self.diagonal else (len(point.v) + 1) / 2
        return np.asarray(super().log(point) - power * point.log_det / point.counts.sum())


class Jeffreys(_OfMarginalModel):
    """The root determinant of the information about V's free entries."""

    def check(self, units: Units) -> None:
        super().check(units)
        together = units.seen.T.astype(float) @ units.seen
        if not (self.diagonal or together.all()):
            first, second = np.argwhere(together == 0)[0]
            raise NoPriorError(
                f"No unit reports both outcome {first} and outcome {second}, so the {self.rule} "
                "prior is zero. Use prior='auto', or a diagonal V."
            )

    def log(self, point: Point) -> Array:
        k, weights = len(point.v), point.weights
        rows, columns, place = algebra.packing(k)
        if not self.diagonal and (axes := point.vectors) is not None:
            # Along V's own axes the information is nearly diagonal, whatever the eigenvalues.
            left, right = axes[rows], axes[columns]
            turn = left[:, rows] * right[:, columns] + right[:, rows] * left[:, columns]
            turn[rows == columns] /= 2
            weights = np.einsum("pqn,pin->qin", turn, weights)
        products = np.einsum("pi...,qi...,i->pq...", weights, weights, point.counts)
        a, b = (np.arange(k), np.arange(k)) if self.diagonal else (rows, columns)
        information = (
            products[place[a[:, None], a], place[b[:, None], b]]
            + products[place[a[:, None], b], place[b[:, None], a]]
        )
        return np.asarray(super().log(point) + algebra.eliminate(information, len(a)))


class OverallJeffreys(Jeffreys):
    """The root determinant of the information about β and V together."""

    informed_by_coefficients = True
