"""The normal posteriors of β and θ given the variances, at weighted values of those variances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.inputs.units import Frame
from objbayes.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear function of the coefficients, the units' θ and a new unit's departure from Zβ."""

    coefficients: Array
    effects: Mapping[int, Array] = field(default_factory=dict)
    fresh: Array | None = None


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
class Conditionals:
    """Given V at each of T nodes, the frame's coefficients are `centre` + `axes` @ g.

    The items of g are standard normal, except that under the prior π(β) of (37) the last few have
    `shrinkage` = (means, variances), at J nodes of that prior's own scale. The last two axes of
    every array run over the nodes and the data sets. `cov` gives a Σ that varies by node.
    """

    frame: Frame
    weight: Array  # (J, T, members)
    v: Array  # (k, k, T, members)
    centre: Array  # (l, T, members)
    axes: Array  # (l, items of g, T, members)
    shrinkage: tuple[Array, Array] | None = None  # each (q, J, T, members)
    cov: Callable[[Array], Array] | None = None
    floor: float = 0.0  # the weight below which a component is left out
    omega: Array | None = None  # (p, p, T), the third level's covariance in the data's own units

    @cached_property
    def node_weight(self) -> Array:
        """The probability of each value of V."""
        return np.asarray(self.weight.sum(0))

    def first_level(self, rows: Array) -> Array:
        """Return Σ for the units `rows`, of shape (k, k, T or 1, rows)."""
        return self.cov(rows) if self.cov else self.frame.cov[rows].T[:, :, None]

    def gain(self, rows: Array) -> Array:
        """Return V(Σ + V)⁻¹ for the units `rows`, of shape (k, k, T, rows or members)."""
        cov, v = self.first_level(rows), self.v
        if len(v) == 1:
            return np.asarray(v / (cov + v))
        first, second, place = algebra.packing(len(v))
        weights = marginal_weights(cov[first, second], v, self.frame.seen[rows].T[:, None])[0]
        return np.asarray(np.einsum("ac...,cb...->ab...", v, weights[place]))

    def _effect(self, rows: Array, w: Array) -> tuple[Array, Array, Array, Array]:
        """Write w'θ as shift + offset + loading'b + noise; return those, and its variance."""
        frame, scaled = self.frame, w * self.frame.scale
        h = np.einsum("a,ab...->b...", scaled, self.gain(rows))
        members = np.arange(frame.y.shape[2])
        y = frame.y[rows, :, members].T[:, None]
        loading = np.einsum("kt...,kl...->lt...", scaled[:, None, None] - h, _by_row(frame, rows))
        # VWΣ equals V - VWV for an outcome that is seen, without its cancellation.
        variance = (h * np.einsum("a,ab...->b...", scaled, self.first_level(rows))).sum(0)
        if (unseen := (~frame.seen[rows] & (w != 0)).any(1)).any():
            spread = np.einsum("a,ab...->b...", scaled, self.v)
            variance = np.where(unseen, ((scaled[:, None, None] - h) * spread).sum(0), variance)
        return frame.fitted[rows, :, members] @ w, (h * y).sum(0), loading, np.maximum(variance, 0)

    def _normals(self, offset: Array, loading: Array, variance: Array) -> tuple[Array, ...]:
        """Return the weights, means and standard deviations of a mixture over all the nodes."""
        along = (loading[:, None] * self.axes).sum(0)
        mean, weight = offset + (loading * self.centre).sum(0), self.weight
        if self.shrinkage is None:
            return weight[0], mean, np.sqrt(variance + (along * along).sum(0))
        flat = len(along) - len(self.shrinkage[0])
        mean = mean + np.einsum("qt...,qjt...->jt...", along[flat:], self.shrinkage[0])
        variance = variance + (along[:flat] ** 2).sum(0)
        variance = variance + np.einsum("qt...,qjt...->jt...", along[flat:] ** 2, self.shrinkage[1])
        kept = weight.max(2) > self.floor
        return weight[kept], mean[kept], np.sqrt(variance[kept])

    def linear(self, target: Linear) -> tuple[Array, ...]:
        """Return the weights, means, standard deviations and shift of the mixture for `target`."""
        frame = self.frame
        shift = target.coefficients @ frame.origin
        loading = (target.coefficients @ frame.transform)[:, None, None]
        offset = variance = np.zeros((1, 1))
        for row, w in target.effects.items():
            parts = zip(
                (shift, offset, loading, variance), self._effect(np.array([row]), w), strict=True
            )
            shift, offset, loading, variance = (total + part for total, part in parts)
        if target.fresh is not None:
            scaled = target.fresh * frame.scale
            variance = variance + np.einsum("a,b,ab...->...", scaled, scaled, self.v)
        return *self._normals(offset, loading, variance), shift

    def effects(self, rows: Array, outcome: int) -> tuple[Array, ...]:
        """Do the same for one outcome of the units `rows`, one to each mixture."""
        shift, *parts = self._effect(rows, np.eye(len(self.v))[outcome])
        return *self._normals(*parts), shift

    def draw_coefficients(self, rng: np.random.Generator) -> Array:
        """Draw the frame's coefficients once at each node of a single data set."""
        g = rng.normal(size=self.axes.shape[1:])
        if self.shrinkage is not None:
            running = np.cumsum(self.weight[..., 0], 0)
            pick = (running < running[-1] * rng.random(running.shape[1])).sum(0)
            mean, variance = (part[:, pick, np.arange(len(pick))] for part in self.shrinkage)
            g[-len(mean) :] = mean + np.sqrt(variance) * g[-len(mean) :]
        return np.asarray(self.centre + algebra.apply(self.axes, g))[..., 0]

    def draw_departures(self, count: int, rng: np.random.Generator) -> Array:
        """Draw N(0, V) for `count` units at each node, with shape (k, T, count)."""
        normal = rng.normal(size=(len(self.v), self.v.shape[2], count))
        return algebra.apply(algebra.square_root(self.v), normal)

    def draw_effects(self, b: Array, rows: Array, rng: np.random.Generator) -> Array:
        """Draw the frame's θ, of shape (k, T, rows), given coefficients b. V is never inverted."""
        guess = np.einsum("klr,lt->ktr", _by_row(self.frame, rows), b)
        guess += self.draw_departures(len(rows), rng)
        error = algebra.apply(
            algebra.square_root(self.first_level(rows)), rng.normal(size=guess.shape)
        )
        y = self.frame.y[rows, :, 0].T[:, None]
        return np.asarray(guess + algebra.apply(self.gain(rows), y - guess - error))


def _by_row(frame: Frame, rows: Array) -> Array:
    return np.asarray(frame.design[rows].transpose(1, 2, 0))
