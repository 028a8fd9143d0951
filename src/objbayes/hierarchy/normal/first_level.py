"""Gibbs steps for unknown first-level variances, under their reference priors."""

from itertools import combinations

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.inputs.units import Noise
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.variances import marginal_weights
from objbayes.numerics.arrays import Array


class FirstLevel:
    """Draws the Σ_i given θ.

    An unknown factor c has the prior 1/c. An unknown matrix has the prior of Yang and Berger,
    1 / (det Λ ∏(d_i - d_j)), which is flat in its log eigenvalues and its rotation.
    """

    def __init__(self, frame: Frame, noise: Noise, chains: int) -> None:
        self.frame, self.noise = frame, noise
        k = frame.cov.shape[1]
        self._rows, self._columns, place = algebra.packing(k)
        self._estimate = frame.cov.transpose(1, 2, 0)[..., None]
        self._packed = self._estimate[self._rows, self._columns]
        seen = frame.seen.T[:, :, None]
        self._precision = marginal_weights(self._packed, np.zeros((k, k, 1, 1)), seen)[0][place]
        groups = frame.cov[:1] if noise.pooled else frame.cov
        vectors = np.linalg.eigh(groups)[1].transpose(1, 2, 0)
        self._vectors = np.repeat(vectors[..., None], chains, 3)

    def _total(self, values: Array) -> Array:
        return np.asarray(values.sum(-2, keepdims=True)) if self.noise.pooled else values

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        """Return packed Σ_i, of shape (entries, m, chains), given θ of shape (k, chains, m)."""
        error = self.frame.y.swapaxes(0, 1) - theta.swapaxes(1, 2)
        df = self.noise.df[:, None]
        if self.noise.sizes is None:
            squares = self._total(df + (error * algebra.apply(self._precision, error)).sum(0))
            count = self._total(df + self.frame.seen.sum(1, keepdims=True))
            return np.asarray(self._packed * squares / rng.chisquare(count, squares.shape))
        sizes = self.noise.sizes[:, None]
        scatter = self._total(sizes * (df * self._estimate + error[:, None] * error))
        matrix = self._yang_berger(scatter, self._total(df + 1), rng)
        return np.asarray(matrix[self._rows, self._columns] / sizes)

    def _yang_berger(self, scatter: Array, count: Array, rng: np.random.Generator) -> Array:
        """Draw the eigenvalues, then each plane's rotation, from their exact conditionals."""
        vectors = self._vectors

        def form(i: int, j: int) -> Array:
            return np.asarray((vectors[:, i] * algebra.apply(scatter, vectors[:, j])).sum(0))

        squares = np.array([form(j, j) for j in range(len(vectors))])
        values = squares / rng.chisquare(count, squares.shape)
        for i, j in combinations(range(len(vectors)), 2):
            gap = (1 / values[j] - 1 / values[i]) / 2
            cos, sin = gap * (form(i, i) - form(j, j)) / 2, gap * form(i, j)
            twice = rng.vonmises(np.arctan2(sin, cos), np.hypot(sin, cos))
            algebra.rotate(vectors, i, j, twice / 2)
        return algebra.compose(np.log(values), vectors)
