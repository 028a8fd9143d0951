"""The normal posteriors of β and θ given the variances, at weighted values of those variances."""

from dataclasses import dataclass

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.formulas import Linear
from objbayes.hierarchy.normal.variances import Variances
from objbayes.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Given V at each of T nodes, the frame's coefficients are `centre` + `axes` @ g.

    The items of g are standard normal, except that under the prior π(β) of (37) the last few have
    `shrinkage` = (means, variances), at J nodes of that prior's own scale. The last two axes of
    every array run over the nodes and the data sets.
    """

    variances: Variances
    weight: Array  # (J, T, members)
    centre: Array  # (l, T, members)
    axes: Array  # (l, items of g, T, members)
    shrinkage: tuple[Array, Array] | None = None  # each (q, J, T, members)
    floor: float = 0.0  # the weight below which a component is left out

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
        frame, v = self.variances.frame, self.variances.v
        shift = target.coefficients @ frame.origin
        loading = (target.coefficients @ frame.transform)[:, None, None]
        offset = variance = np.zeros((1, 1))
        for row, w in target.effects.items():
            own = self.variances.effect(np.array([row]), w)
            shift, offset, loading, variance = map(np.add, (shift, offset, loading, variance), own)
        if target.fresh is not None:
            scaled = target.fresh * frame.scale
            variance = variance + np.einsum("a,b,ab...->...", scaled, scaled, v)
        return *self._normals(offset, loading, variance), shift

    def effects(self, rows: Array, outcome: int) -> tuple[Array, ...]:
        """Do the same for one outcome of the units `rows`, one to each mixture."""
        shift, *parts = self.variances.effect(rows, np.eye(len(self.variances.v))[outcome])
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
