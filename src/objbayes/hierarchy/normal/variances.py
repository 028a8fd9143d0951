"""Values of the variances V and Σ_i, and what θ is like given them and the coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.normal.frame import Frame
from objbayes.numerics.arrays import Array


def marginal_weights(cov: Array, v: Array, seen: Array | None) -> tuple[Array, Array]:
    """Return the packed (Σ + V)⁻¹ over the outcomes `seen`, zero elsewhere, and det(Σ + V).

    `cov` is packed, and its trailing axes broadcast with those of `v` (k, k, ...) and `seen`.
    """
    rows, columns, _ = algebra.packing(len(v))
    total = cov + v[rows, columns]
    if seen is None:
        return total, algebra.invert_packed(total, len(v))
    both = seen[rows] & seen[columns]
    total *= both
    total[rows == columns] += ~seen
    determinant = algebra.invert_packed(total, len(v))
    total *= both
    return total, determinant


@dataclass(frozen=True, eq=False)
class Variances:
    """V at T nodes, in the frame's terms. Each Σ_i is the frame's times `factor`, or is `drawn`."""

    frame: Frame
    v: Array  # (k, k, T, members)
    factor: Array | float = 1.0  # (T, 1)
    drawn: Array | None = None  # packed, of shape (entries, m, T)
    omega: Array | None = None  # (p, p, T), the third level's covariance in the data's own units

    def first_level(self, rows: Array) -> Array:
        """Return Σ for the units `rows`, of shape (k, k, T or 1, rows)."""
        if self.drawn is None:
            return np.asarray(self.frame.cov[rows].T[:, :, None] * self.factor)
        return np.asarray(self.drawn[:, rows][algebra.packing(len(self.v))[2]].swapaxes(2, 3))

    def gain(self, rows: Array) -> Array:
        """Return V(Σ + V)⁻¹ for the units `rows`, of shape (k, k, T, rows or members)."""
        cov, v = self.first_level(rows), self.v
        if len(v) == 1:
            return np.asarray(v / (cov + v))
        first, second, place = algebra.packing(len(v))
        seen = self.frame.seen[rows].T[:, None]
        weights = marginal_weights(cov[first, second], v, None if seen.all() else seen)[0]
        return np.asarray(np.einsum("ac...,cb...->ab...", v, weights[place]))

    def effect(self, rows: Array, w: Array) -> tuple[Array, Array, Array, Array]:
        """Write w'θ as shift + offset + loading'b + noise; return those, and its variance."""
        frame, scaled = self.frame, w * self.frame.scale
        own = np.einsum("a,ab...->b...", scaled, self.gain(rows))
        pooled, members = scaled[:, None, None] - own, np.arange(frame.y.shape[2])
        offset = (own * frame.y[rows, :, members].T[:, None]).sum(0)
        loading = np.einsum("kt...,...kl->lt...", pooled, frame.design[rows])
        # VWΣ equals V - VWV for an outcome that is seen, without its cancellation.
        variance = (own * np.einsum("a,ab...->b...", scaled, self.first_level(rows))).sum(0)
        if (unseen := (~frame.seen[rows] & (w != 0)).any(1)).any():
            spread = np.einsum("a,ab...->b...", scaled, self.v)
            variance = np.where(unseen, (pooled * spread).sum(0), variance)
        return frame.fitted[rows, :, members] @ w, offset, loading, np.maximum(variance, 0)

    @cached_property
    def _root(self) -> Array:
        return algebra.square_root(self.v)

    def draw_departures(self, count: int, rng: np.random.Generator) -> Array:
        """Draw N(0, V) for `count` units at each node, with shape (k, T, count)."""
        return algebra.apply(self._root, rng.normal(size=(len(self.v), self.v.shape[2], count)))

    def draw_effects(self, b: Array, rows: Array, rng: np.random.Generator) -> Array:
        """Draw the frame's θ, of shape (k, T, rows), given coefficients b. V is never inverted."""
        guess = np.einsum("rkl,lt->ktr", self.frame.design[rows], b)
        guess += self.draw_departures(len(rows), rng)
        root = algebra.square_root(self.first_level(rows))
        error = algebra.apply(root, rng.normal(size=guess.shape))
        y = self.frame.y[rows, :, 0].T[:, None]
        return np.asarray(guess + algebra.apply(self.gain(rows), y - guess - error))
