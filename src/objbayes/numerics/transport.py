"""A smooth map that carries a standard normal vector close to a given density.

It is the proposal of importance sampling. It has a skew and a tail weight on each axis, and lets
the few leading axes bend and widen the others, as in the funnel between a scale and a location.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from objbayes.numerics.arrays import Array
from objbayes.numerics.diagnostics import effective_size, flattened, normalised
from objbayes.numerics.lattice import SIZES, normal_points

_SCORES = np.linspace(-2.4, 2.4, 13)
_LEVELS = np.array([0.0082, 0.02275, 0.0548, 0.11507, 0.21186, 0.34458])
_LEVELS = np.concatenate([_LEVELS, [0.5], 1 - _LEVELS[::-1]])
_RATES = np.array([0.001, 0.07, 0.14, 0.21, 0.28, 0.36, 0.45, 0.55, 0.7, 0.9])
_TAILS = np.array([(lower, upper) for lower in _RATES for upper in _RATES]).T
_ROUNDS = 14


def _warp(n: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Stretch each tail of n at its own exponential rate. Also return the derivative."""
    down, up, total = np.exp(-lower * n), np.exp(upper * n), lower + upper
    return (up - down) / total, (upper * up + lower * down) / total


def _widening(y: Array) -> Array:
    return np.asarray(4 * np.arcsinh(y / 4))


def _bending(y: Array) -> Array:
    return np.asarray(np.sqrt(2 + y * y) - 1.7)


@dataclass(frozen=True)
class Transport:
    """x = centre + root @ y, for a warped normal vector y whose leading items move the rest."""

    centre: Array  # (d,)
    root: Array  # (d, d)
    shift: Array  # (d,)
    scale: Array  # (d,)
    tails: Array  # (2, d)
    widen: Array  # (leading axes, d), zero on and below the diagonal
    bend: Array  # the same

    @staticmethod
    def normal(centre: Array, root: Array) -> "Transport":
        """Return the map onto a normal distribution."""
        d = len(centre)
        none = np.zeros((0, d))
        return Transport(centre, root, np.zeros(d), np.ones(d), np.full((2, d), 1e-3), none, none)

    @property
    def inputs(self) -> int:
        """The number of normal variables that make a point."""
        return len(self.centre)

    def guarded(self) -> "Transport":
        """Return a wider map with heavier tails, under which importance weights die away."""
        d = len(self.centre)
        tails = np.hypot(self.tails, 0.2 / d**0.25)
        return replace(self, tails=tails, scale=self.scale * (1 + 0.9 / d**0.75))

    def __call__(self, n: Array) -> tuple[Array, Array]:
        """Map normal points (d, N) to x, and return their log density."""
        y, slope = _warp(n, *self.tails[:, :, None])
        y = self.shift[:, None] + self.scale[:, None] * y
        log_density = -(0.5 * n * n + np.log(slope)).sum(0)
        for k in reversed(range(len(self.widen))):
            stretch = self.widen[k, :, None] * _widening(y[k])
            y = y * np.exp(stretch) + self.bend[k, :, None] * _bending(y[k])
            log_density -= stretch.sum(0)
        volume = np.linalg.slogdet(self.root)[1] + np.log(self.scale * np.sqrt(2 * np.pi)).sum()
        return self.centre[:, None] + self.root @ y, log_density - volume

    def refitted(self, x: Array, weights: Array, scales: list[int]) -> "Transport":
        """Fit a map to points x (d, N). The coordinates `scales` become the leading axes."""
        centre = x @ weights
        y = np.linalg.solve(self.root, x - centre[:, None])
        values, axes = np.linalg.eigh((y * weights) @ y.T)
        # The part of the eigenvalues' scatter that is only noise is removed.
        noise = len(values) * values.mean() ** 2 / effective_size(weights)
        values += min(noise / (values.var() + 1e-300), 1) * (values.mean() - values) * (len(y) > 8)
        spread = np.sqrt(values.clip(1e-12 * values[-1]))
        y, root = axes.T @ y / spread[:, None], self.root @ axes * spread
        turn = _axes(y, weights, root, scales)
        y, root = turn.T @ y, root @ turn
        widen, bend = np.zeros((2, min(max(len(scales), 2), len(y) - 1), len(y)))
        for k in range(len(widen)):
            bend[k, k + 1 :] = _slopes(y[k + 1 :], _bending(y[k]), weights)
            y -= bend[k, :, None] * _bending(y[k])
            for _ in range(3):  # Fisher scoring for the variances
                squares = y[k + 1 :] ** 2
                squares /= (squares @ weights)[:, None]
                step = _slopes(squares, _widening(y[k]), weights).clip(-0.6, 0.6) / 2
                widen[k, k + 1 :] += step
                y[k + 1 :] *= np.exp(-step[:, None] * _widening(y[k]))
        return Transport(centre, root, *_margins(y, weights), widen, bend)


def _slopes(y: Array, feature: Array, weights: Array) -> Array:
    centred = feature - feature @ weights
    return np.asarray(y @ (centred * weights) / (centred**2 @ weights))


def _axes(y: Array, weights: Array, root: Array, scales: list[int]) -> Array:
    """Return a rotation of whitened points: the coordinates `scales`, then the most skew axes."""
    first = len(scales)
    turn = np.linalg.qr(root[scales].T, mode="complete")[0] if scales else np.eye(len(y))
    rest = turn[:, first:].T @ y
    if len(rest) > 1:
        every = max(len(rest) ** 3 * len(weights) // 200_000_000, 1)
        rest, weights = rest[:, ::every], weights[::every]
        third = np.hstack([(rest * (row * weights)) @ rest.T for row in rest])
        axes = np.linalg.eigh(third @ third.T)[1]
        # Equally skew axes share an eigenvalue; the tensor's power method tells them apart.
        for _ in range(20):
            pull = third @ (axes[:, None] * axes).reshape(-1, len(axes))
            skew = (pull * axes).sum(0)
            left, _, right = np.linalg.svd(pull * skew + 0.02 * axes)
            axes = left @ right
        turn[:, first:] = turn[:, first:] @ axes[:, np.argsort(-np.abs(skew))]
    return np.asarray(turn)


def _margins(y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the shifts, scales and tail rates that best match the quantiles of each row."""
    order = np.argsort(y, axis=1)
    cumulative = np.cumsum(weights[order], 1) - weights[order] / 2
    quantiles = np.array(
        [np.interp(_LEVELS, c, row[o]) for c, row, o in zip(cumulative, y, order, strict=True)]
    )
    shapes, slopes = _warp(_SCORES, *_TAILS[:, :, None])
    trust = np.exp(-0.4 * _SCORES**2) / slopes
    trust /= trust.sum(1, keepdims=True)
    middle = (shapes * trust).sum(1)
    centred = shapes - middle[:, None]
    scale = quantiles @ (centred * trust).T / (centred**2 * trust).sum(1)
    mean = quantiles @ trust.T
    misses = quantiles[:, None] - mean[..., None] - scale[..., None] * centred
    misfit = (misses**2 * trust).sum(2)
    best, row = misfit.argmin(1), np.arange(len(y))
    scale = scale[row, best].clip(1e-6)
    return mean[row, best] - scale * middle[best], scale, _TAILS[:, best]


def adapt(
    log_density: Callable[[Array], Array],
    start: Transport,
    scales: list[int],
    most: int,
    rng: np.random.Generator,
) -> Transport:
    """Improve a map on pilot samples of about `most` points at most, until it stops gaining."""
    d = len(start.centre)
    size = next((n for n in SIZES if n >= np.clip(most, 10 * d, 250 * d)), SIZES[-1])
    best, best_share, current, idle = start, 0.0, start, 0
    for step in range(_ROUNDS):
        x, log_proposal = current.guarded()(normal_points(size, d, 1, rng)[:, :, 0])
        log_weight = log_density(x) - log_proposal
        if not (log_weight > -np.inf).sum() > 4 * d:
            current = replace(current, scale=current.scale / 3)
            continue
        share = effective_size(normalised(log_weight)) / size
        idle = 0 if share > 1.15 * best_share else idle + 1
        if share > 0.8 * best_share:  # a later map has seen more of the tails
            best, best_share = current, max(share, best_share)
        if step > 1 and idle > (0 if best_share > 0.2 else 3):
            break
        weights = flattened(log_weight, min(20 * d, size / 4))
        keep = weights > 1e-12
        try:
            current = current.refitted(x[:, keep], weights[keep], scales)
        except np.linalg.LinAlgError:  # the points have run off to infinity, or coincide
            break
    return best.guarded()
