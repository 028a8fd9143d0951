"""The posterior density of log tau for one outcome, with θ and β integrated out exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.rules import Hyperprior, Point
from objbayes.hierarchy.inputs.units import Frame
from objbayes.numerics.arrays import Array, logsumexp

MOST_PRODUCTS = 50_000_000
_BLOCK = 2**19
_FARTHEST = 150.0  # in log tau; squared weights underflow not far beyond


@dataclass(frozen=True)
class Integrated:
    """The log density at some nodes, and the posterior of the coefficients there."""

    log: Array
    centre: Array
    axes: Array
    share: Array  # of the nodes of λ, the scale of the prior π(β)
    shrinkage: tuple[Array, Array] | None


class ScalarDensity:
    """Evaluates the density in time linear in the number of distinct variances."""

    def __init__(self, frame: Frame, prior: Hyperprior) -> None:
        self.frame, self.prior = frame, prior
        m, _, self.size = frame.design.shape
        rows, columns, self._place = algebra.packing(self.size + 1)
        if m * len(rows) > MOST_PRODUCTS:
            raise ModelError(
                f"{m:,} units with {self.size} coefficients are too many: units times coefficients "
                f"squared may be at most {2 * MOST_PRODUCTS:,}. Use fewer covariates."
            )
        order = np.argsort(frame.cov[:, 0, 0], kind="stable")
        variances = frame.cov[order, 0, 0]
        starts = np.flatnonzero(np.append(True, variances[1:] != variances[:-1]))
        self.variances = variances[starts]
        self.counts = np.append(starts[1:], m) - starts.astype(float)
        data = [*frame.design[order, 0].T, frame.y[order, 0].T]
        self._products = np.empty((frame.y.shape[2], len(rows), len(starts)))
        for place, (a, b) in enumerate(zip(rows, columns, strict=True)):
            self._products[:, place] = np.add.reduceat(data[a] * data[b], starts, axis=-1)

    def _point(self, members: Array, u: Array, factor: Array) -> tuple[Array, Array]:
        """Return the log density with flat coefficients, and the eliminated normal equations."""
        v = np.exp(2 * u)
        total = self.variances[:, None, None] * factor + v
        log_det = (self.counts @ np.log(total).reshape(len(total), -1)).reshape(u.shape)
        weights = np.reciprocal(total, out=total)
        if len(self._products) == 1:
            packed = (self._products[0] @ weights.reshape(len(weights), -1)).reshape(-1, *u.shape)
        else:
            packed = (self._products[members] @ weights.transpose(2, 0, 1)).transpose(1, 2, 0)
        gram = packed[self._place]
        information = algebra.eliminate(gram, self.size)
        point = Point(2 * u[None], v[None, None], weights[None], self.counts, log_det, information)
        log = self.prior.log(point) - 0.5 * (log_det + gram[-1, -1]) - information
        return np.where(np.abs(u) < _FARTHEST, log, np.nan), gram

    def _in_blocks(self, members: Array, u: Array, factor: Any) -> tuple[Array, Array]:
        if u.size * len(self.variances) <= _BLOCK:
            return self._point(members, u, factor)
        factor = np.broadcast_to(factor, u.shape)
        axis = int(u.shape[1] > 1)
        if u.shape[axis] == 1:
            return self._point(members, u, factor)
        half = u.shape[axis] // 2
        logs, grams = zip(
            *(
                self._in_blocks(members[part], u[:, part], factor[:, part])
                if axis
                else self._in_blocks(members, u[part], factor[part])
                for part in (slice(half), slice(half, None))
            ),
            strict=True,
        )
        return np.concatenate(logs, axis), np.concatenate(grams, axis + 2)

    def log(self, members: Array, u: Array, factor: Any = 1.0) -> Array:
        """Return the log density at u (K, members), with every Σ_i multiplied by `factor`."""
        if self.prior.shrunk.any():
            return self.integrated(members, u, factor).log
        return self._in_blocks(members, u, factor)[0]

    def integrated(self, members: Array, u: Array, factor: Any = 1.0) -> Integrated:
        """Return the same, with the posterior of the coefficients."""
        log, gram = self._in_blocks(members, u, factor)
        centre, axes = algebra.solution(gram)
        shrunk, frame = self.prior.shrunk, self.frame
        if not (q := int(shrunk.sum())):
            return Integrated(log, centre, axes, np.ones((1, 1, 1)), None)

        # Rotate so that the flat posterior of the shrunk coefficients has independent items.
        stretch = self.prior.stretch[shrunk, None]
        loading = stretch * frame.transform[shrunk, -q:]
        origin = stretch * frame.origin[shrunk][:, members % frame.origin.shape[1]]
        estimate = origin[:, None] + np.tensordot(loading, centre[-q:], 1)
        root = np.moveaxis(np.tensordot(loading, axes[-q:, -q:], 1), (0, 1), (2, 3))
        left, sd, right = np.linalg.svd(np.where(np.isfinite(root), root, 0.0))
        estimate, sd = np.einsum("klab,akl->bkl", left, estimate), np.moveaxis(sd, 2, 0)
        axes[:, -q:] = np.einsum("cakl,klba->cbkl", axes[:, -q:], right)

        scale, log_weight = _mixing_rule(np.log1p(sd[0] ** 2 + (estimate**2).sum(0)), q)
        total = scale + (sd**2)[:, None]
        log_weight -= 0.5 * (np.log(total) + (estimate**2)[:, None] / total).sum(0)
        mass = logsumexp(log_weight)
        shrinkage = -(sd * estimate)[:, None] / total, scale / total
        return Integrated(log + mass, centre, axes, np.exp(log_weight - mass), shrinkage)


def _mixing_rule(knee: Array, q: int) -> tuple[Array, Array]:
    """Return nodes of λ and their log weights, for π(β) as a mixture of N(0, λI) in q dimensions.

    The trapezoid rule runs in log λ, and speeds up beyond `knee`, where the tail is a plain power.
    """
    knee = np.where(np.isfinite(knee), knee, 0.0) + 1.5
    low, high = np.maximum(-np.log(40 + 4 * q), knee - 70), knee + np.log(2 + 45 / (q - 1))
    count = int((high - low).max() * np.sqrt(1 + q / 8) / 0.55) + 2
    step = (high - low) / (count - 1)
    s = low + step * np.arange(count)[:, None, None]
    speed = np.exp(s - knee)
    scale = np.exp(s + speed)
    return scale, np.log(step * (1 + speed)) + 0.5 * (s + speed - 1 / scale)
