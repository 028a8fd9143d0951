"""The posterior density of log tau for one outcome, with θ and β integrated out exactly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from objbayes.errors import ModelError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.shrinkage import Shrinkage
from objbayes.hierarchy.normal.variances import Variances
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack

MOST_PRODUCTS = 50_000_000
_BLOCK, _RUN = 2**19, 2**16  # numbers, and units, that are handled at once
_BAND, _POINTS = 3.0, 24  # so many points interpolate to rounding across so wide a band of log Σ
_FARTHEST = 150.0  # in log tau; squared weights underflow not far beyond


class ScalarDensity:
    """Evaluates the density, in a time that does not grow with the number of units."""

    def __init__(self, frame: Frame, prior: Hyperprior, tolerance: float) -> None:
        self.frame, self.prior, self._tolerance = frame, prior, tolerance
        m, _, self.size = frame.design.shape
        rows, columns, self._place = algebra.packing(self.size + 1)
        if m * len(rows) > MOST_PRODUCTS:
            raise ModelError(
                f"{m:,} units with {self.size} coefficients are too many: units times coefficients "
                f"squared may be at most {2 * MOST_PRODUCTS:,}. Use fewer covariates."
            )
        data, parts = [*frame.design[:, 0].T, frame.y[:, 0].T], []
        for units, variances, shares in _bands(frame.cov[:, 0, 0]):
            own = [column[..., units] for column in data]
            sums = [(own[a] * own[b]) @ shares for a, b in zip(rows, columns, strict=True)]
            products = stack(sums, (frame.y.shape[2], len(variances))).swapaxes(0, 1)
            parts.append((variances, shares.sum(0), products))
        self.variances, self.counts, self._products = (
            np.concatenate(part, -1) for part in zip(*parts, strict=True)
        )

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
        point = Point(2 * u[None], v[None, None], weights[None], self.counts, log_det)
        log = self.prior.log(point) - 0.5 * (log_det + gram[-1, -1])
        if not self.prior.informed_by_coefficients:
            log -= information
        return np.where(np.abs(u) < _FARTHEST, log, np.nan), gram

    def _in_blocks(self, members: Array, u: Array, factor: Any) -> tuple[Array, Array]:
        """Do the same in bounded memory, halving the members and then the nodes."""
        if u.size == 1 or u.size * len(self.variances) <= _BLOCK:
            return self._point(members, u, factor)
        axis, factor = int(u.shape[1] > 1), np.broadcast_to(factor, u.shape)
        owners = np.array_split(members, 2) if axis else [members, members]
        halves = map(self._in_blocks, owners, *(np.array_split(x, 2, axis) for x in (u, factor)))
        logs, grams = zip(*halves, strict=True)
        return np.concatenate(logs, axis), np.concatenate(grams, axis + 2)

    def log(self, members: Array, u: Array, factor: Any = 1.0) -> Array:
        """Return the log density at u (K, members), with every Σ_i multiplied by `factor`."""
        log, gram = self._in_blocks(members, u, factor)
        if self.prior.shrunk.any():
            log += self._shrinkage(members, u, factor, *algebra.solution(gram)).log_mass
        return log

    @quietly
    def conditionals(
        self, u: Array, factor: Any, log_weight: Array | None, floor: float
    ) -> Conditionals:
        """Condition on the nodes u. Without `log_weight` they are draws from the posterior."""
        members = np.arange(self.frame.y.shape[2])
        log, gram = self._in_blocks(members, u, factor)
        centre, axes = algebra.solution(gram)
        shares, moments = np.ones((1, 1, 1)), None
        if q := int(self.prior.shrunk.sum()):
            shrinkage = self._shrinkage(members, u, factor, centre, axes)
            log += shrinkage.log_mass
            axes[:, -q:] = shrinkage.turned(axes[:, -q:])
            shares, moments = shrinkage.shares(), shrinkage.moments()
        log = np.zeros_like(u) if log_weight is None else np.fmax(log + log_weight, -np.inf)
        variances = Variances(self.frame, np.exp(2 * u)[None, None], factor)
        weight = shares * np.exp(log - logsumexp(log))
        return Conditionals(variances, weight, centre, axes, moments, floor)

    def _shrinkage(
        self, members: Array, u: Array, factor: Any, centre: Array, axes: Array
    ) -> Shrinkage:
        shrunk, frame = self.prior.shrunk, self.frame
        q, stretch = int(shrunk.sum()), self.prior.stretch[shrunk, None]
        loading = stretch * frame.transform[shrunk, -q:]
        origin = stretch * frame.origin[shrunk][:, members % frame.origin.shape[1]]
        estimate = origin[:, None] + np.tensordot(loading, centre[-q:], 1)
        # The covariance depends on the variances alone, and a batch's members share most nodes.
        _, first, which = np.unique(u + 1j * factor, return_index=True, return_inverse=True)
        roots = np.tensordot(loading, axes[-q:, -q:].reshape(q, q, -1)[..., first], 1)
        return Shrinkage(estimate, roots, which.reshape(u.shape), self._tolerance)


def _bands(variances: Array) -> Iterator[tuple[Any, Array, Array]]:
    """Yield sets of units, a few variances that stand for theirs, and each unit's shares in those.

    The likelihood is made of sums over units of functions such as 1 / (Σ + τ²). Whatever τ is, they
    are smooth in log Σ, so Chebyshev's interpolation moves each sum onto a few values of Σ.
    """
    if len(variances) <= 2 * _POINTS:
        yield slice(None), variances, np.eye(len(variances))
        return
    logs = np.log(variances)
    number = (logs - logs.min()) // _BAND
    bands = (np.flatnonzero(number == each) for each in np.unique(number))
    for units in (band[i : i + _RUN] for band in bands for i in range(0, len(band), _RUN)):
        if len(distinct := np.unique(variances[units])) <= _POINTS:
            yield units, distinct, (variances[units, None] == distinct).astype(float)
            continue
        middle, half = logs[units].min() + np.ptp(logs[units]) / 2, np.ptp(logs[units]) / 2 + 1e-9
        points = chebpts1(_POINTS)
        basis = chebvander((logs[units] - middle) / half, _POINTS - 1)
        shares = basis @ np.linalg.inv(chebvander(points, _POINTS - 1))
        yield units, np.exp(middle + half * points), shares
