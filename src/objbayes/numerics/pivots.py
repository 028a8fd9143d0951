"""Markov chains for a regression whose rows fence its coefficients in, as under separation.

Such a density has a long thin ridge wherever d rows are nearly dependent, which defeats smooth maps
and gradients. But each ridge is round in the predictors of its own d rows. So a chain carries a
basis of d rows, and exchanges one at a time, as the simplex method does.

Given x, a basis S has probability det(X_S)^2 prod(w_S) / det(X'WX), where w is the logistic density
at each row's predictor. By the Cauchy-Binet formula these sum to 1, so x keeps its own density.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.determinants import by_cholesky

_KEPT = 256  # positions of each chain
_PARALLEL = 1e-9  # a row that moves more slowly than this is determined by the others
_REACH = 2.0  # the distance from 0, and the scale, of a new row's predictor


def _logistic(x: Array) -> Array:
    tail = np.exp(-np.abs(x))
    return np.asarray(tail / (1 + tail) ** 2)


def _pick(weights: Array, rng: np.random.Generator) -> Array:
    """Choose one position in each row, in proportion to its weights."""
    total = weights.cumsum(1)
    return np.asarray((total < rng.random((len(total), 1)) * total[:, -1:]).sum(1))


@dataclass(frozen=True)
class Fences:
    """Rows with predictors `matrix @ x + offsets`.

    The log density falls roughly at the rate `below` as a predictor goes below 0, and `above` as it
    goes above. The rates only guide the chains; they need not be exact.
    """

    matrix: Array  # (rows, d)
    offsets: Array  # (rows,)
    below: Array
    above: Array

    def predictors(self, x: Array) -> Array:
        """Return the predictors, of shape (chains, rows), at x of shape (d, chains)."""
        return np.asarray(x.T @ self.matrix.T + self.offsets)

    def first_basis(self, x: Array) -> Array:
        """Return a likely basis at one point x."""
        from scipy.linalg import qr

        weights = np.sqrt(_logistic(self.predictors(x[:, None])))
        return np.asarray(qr(self.matrix.T * weights, mode="r", pivoting=True)[1][: len(x)])

    @cached_property
    def side(self) -> Array:
        """Where each predictor tends to lie: from -1 (below 0) to 1 (above)."""
        return np.asarray((self.below - self.above) / (self.below + self.above))

    def appeal(self, predictors: Array, speeds: Array) -> Array:
        """Weigh each row by its promise as the next in the basis, while the predictors move.

        A row has promise if the rough density is high where it crosses 0, or if it is near 0 where
        that density peaks. The weights are the same from every point of the line.
        """
        crossings = np.where(speeds != 0, -predictors / speeds, 0.0)
        order = np.argsort(crossings, axis=1) + len(self.matrix) * np.arange(len(speeds))[:, None]
        bends = (np.abs(speeds) * (self.below + self.above)).take(order)
        first = np.maximum(speeds, 0) @ self.below - np.minimum(speeds, 0) @ self.above
        slopes = np.cumsum(bends[:, :-1], 1) - first[:, None]
        fall = np.zeros(speeds.shape)
        fall.put(order[:, 1:], np.cumsum(slopes * np.diff(crossings.take(order), axis=1), 1))
        fall[speeds == 0] = np.inf
        peak = np.arange(len(fall))[:, None], fall.argmin(1)[:, None]
        high = 2 / (2 + fall - fall[peak])
        near = 2 / (2 + np.abs(predictors + speeds * crossings[peak]))
        return np.asarray((high * high * high + near * near * near) * (speeds != 0))


class Walk:
    """Chains that start together from the point `start`. A shallow copy goes its own way."""

    def __init__(
        self, log_density: Callable[[Array], Array], fences: Fences, start: Array, chains: int
    ) -> None:
        self._log_density, self._fences, matrix = log_density, fences, fences.matrix
        self._products = (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1).T
        self._x = np.tile(start[:, None], chains)
        self._basis = np.tile(fences.first_basis(start), (chains, 1))
        self._weights = _logistic(fences.predictors(self._x))
        self._value = self._height(self._x, self._weights)

    def _height(self, x: Array, weights: Array) -> Array:
        """Return the log density, less log det(X'WX)."""
        gram = (self._products @ weights.T).reshape(len(x), len(x), -1)
        return np.asarray(self._log_density(x) - 2 * by_cholesky(gram))

    def _exchange(self, slot: int, rng: np.random.Generator) -> None:
        """Move along the edge that the rest of the basis leaves free, and fill the slot afresh.

        The proposal picks a row, favouring the slow ones that lead to long ridges, and gives its
        predictor Student's t with 3 degrees of freedom. The slot's row is summed out of both that
        and the target.
        """
        fences, (d, count) = self._fences, self._x.shape
        edge = np.linalg.solve(fences.matrix[self._basis], np.eye(d)[slot])
        before, speeds = fences.predictors(self._x), edge @ fences.matrix.T
        speeds[np.abs(speeds) < _PARALLEL] = 0
        appeal, squares = fences.appeal(before, speeds), speeds * speeds
        row = np.arange(count), _pick(appeal / np.maximum(np.abs(speeds), _PARALLEL), rng)
        aim = _REACH * (fences.side[row[1]] + rng.standard_t(3, count))
        length = (aim - before[row]) / speeds[row]
        trial, after = self._x + edge.T * length, before + speeds * length[:, None]
        weights = _logistic(after)
        value = self._height(trial, weights)

        def excess(predictors: Array, weights: Array) -> Array:
            spread = 3 + (predictors / _REACH - fences.side) ** 2
            return np.asarray(np.vecdot(squares, weights) / np.vecdot(appeal, 1 / spread**2))

        odds = np.exp(value - self._value) * excess(after, weights) / excess(before, self._weights)
        accept = rng.random(count) < odds
        self._x = np.where(accept, trial, self._x)
        self._value = np.where(accept, value, self._value)
        self._weights = np.where(accept[:, None], weights, self._weights)
        self._basis = self._basis.copy()
        self._basis[:, slot] = _pick(squares * self._weights, rng)

    @quietly
    def advance(self, steps: int, rng: np.random.Generator) -> Array:
        """Take `steps` steps, and return evenly spaced positions as (d, kept, chains)."""
        kept, marks = [], np.linspace(0, steps, _KEPT + 1).astype(int)
        for start, stop in pairwise(marks.tolist()):
            for step in range(start, stop):
                self._exchange(step % len(self._x), rng)
            kept.append(self._x)
        return np.stack(kept, axis=1)
