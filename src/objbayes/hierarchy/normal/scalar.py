"""The posterior density of log tau for one outcome, with θ and β integrated out exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from objbayes.errors import ModelError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.normal.frame import Frame
from objbayes.numerics.arrays import Array, logsumexp, stack

MOST_PRODUCTS = 50_000_000
_BLOCK, _RUN = 2**19, 2**16  # numbers, and units, that are handled at once
_BAND, _POINTS = 3.0, 24  # so many points interpolate to rounding across so wide a band of log Σ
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

        knee = np.log1p(sd[0] ** 2 + (estimate**2).sum(0))
        scale, log_weight = _mixing_rule(knee, q, self._tolerance)
        total = scale + (sd**2)[:, None]
        log_weight -= 0.5 * (np.log(total) + (estimate**2)[:, None] / total).sum(0)
        mass = logsumexp(log_weight)
        shrinkage = -(sd * estimate)[:, None] / total, scale / total
        return Integrated(log + mass, centre, axes, np.exp(log_weight - mass), shrinkage)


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


def _mixing_rule(knee: Array, q: int, tolerance: float) -> tuple[Array, Array]:
    """Return nodes of λ and their log weights, for π(β) as a mixture of N(0, λI) in q dimensions.

    The trapezoid rule runs in log λ, and speeds up beyond `knee`, where the tail is a plain power.
    """
    knee = np.where(np.isfinite(knee), knee, 0.0) + 1.5
    low, high = np.maximum(-np.log(40 + 4 * q), knee - 70), knee + np.log(2 + 45 / (q - 1))
    widest = 7.6 / -np.log(tolerance) / np.sqrt(1 + q / 8)  # the error falls as exp(-c / step)
    count = int((high - low).max() / widest) + 2
    step = (high - low) / (count - 1)
    s = low + step * np.arange(count)[:, None, None]
    speed = np.exp(s - knee)
    scale = np.exp(s + speed)
    return scale, np.log(step * (1 + speed)) + 0.5 * (s + speed - 1 / scale)
