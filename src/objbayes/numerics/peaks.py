"""Newton's method with a trust region, for a batch of functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, Points

# function(members (L,), x) is the value, of shape (K, L), at points whose arrays broadcast to that.
Batched = Callable[[Array, Points], Array]
# derivatives(members (L,), x (L, d)) is the gradient (L, d) and the Hessian (L, d, d).
Derivatives = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Peak:
    """Where each search ended. At a maximum, basis @ basis.T inverts the negative Hessian."""

    x: Array  # (L, d)
    value: Array  # (L,)
    basis: Array  # (L, d, d)
    converged: Array  # (L,)

    def __getitem__(self, index: Any) -> "Peak":
        return Peak(self.x[index], self.value[index], self.basis[index], self.converged[index])

    def permuted(self, order: list[int]) -> "Peak":
        """Return the peak with its coordinates in another order."""
        return Peak(self.x[..., order], self.value, self.basis[..., order, :], self.converged)


@cache
def _stencil(d: int) -> tuple[Array, Array]:
    """Return offsets (K, d), and the matrix that turns values there into gradient and Hessian."""
    eye = np.eye(d)
    diagonals = [eye[i] + eye[j] for i, j in combinations(range(d), 2)]
    half = np.array([*eye, *diagonals])
    offsets = np.concatenate([np.zeros((1, d)), half, -half])
    weights = np.zeros((len(offsets), d + 1, d))
    weights[1 : d + 1, 0], weights[len(half) + 1 : len(half) + d + 1, 0] = eye / 2, -eye / 2
    second = np.concatenate([np.full((1, len(half)), -2.0), np.eye(len(half)), np.eye(len(half))])
    for i in range(d):
        weights[:, i + 1, i] = second[:, i]
    for k, (i, j) in enumerate(combinations(range(d), 2), d):
        weights[:, i + 1, j] = weights[:, j + 1, i] = (
            second[:, k] - second[:, i] - second[:, j]
        ) / 2
    return offsets, weights.reshape(len(offsets), -1)


def climb(
    function: Batched,
    members: Array,
    x: Array,
    basis: Array,
    *,
    spacing: float = 0.4,
    tolerance: float = 0.5,
    rounds: int = 60,
    derivatives: Derivatives | None = None,
) -> Peak:
    """Maximise `function` for each of `members`, from `x` and with first step sizes `basis`.

    Without `derivatives`, differences are taken `spacing` standard deviations apart. A wide
    spacing smooths over kinks and suits integration; a narrow one finds the maximum itself. The
    search ends when Newton's step is below `tolerance` standard deviations.
    """
    count, d = x.shape
    offsets, weights = _stencil(d) if derivatives is None else (np.zeros((1, d)), np.empty(0))
    out = Peak(x.copy(), np.full(count, -np.inf), basis.copy(), np.zeros(count, dtype=bool))
    active, value = np.arange(count), out.value.copy()
    trial, radius, taken = x, np.full(count, 6.0), np.zeros(count)
    for _ in range(rounds):
        points = trial[:, :, None] + basis @ (spacing * offsets.T)
        values = np.fmax(function(members[active], points.transpose(1, 2, 0)), -np.inf).T
        if derivatives is None:
            fit = ((values - values[:, :1]) @ weights).reshape(-1, d + 1, d)
            gradient, hessian = fit[:, 0] / spacing, fit[:, 1:] / spacing**2
        else:
            gradient, hessian = derivatives(members[active], trial)
            gradient, hessian = (gradient[:, None] @ basis)[:, 0], basis.mT @ hessian @ basis
        better = values[:, 0] >= value - 1e-13 * np.abs(value)
        usable = better & np.isfinite(hessian).all((1, 2))
        if not usable.all():
            gradient[~usable], hessian[~usable] = 0.0, -np.eye(d)
        curvature, axes = np.linalg.eigh(-hessian)
        # Each axis is rescaled by a bounded factor, so that one wild difference cannot ruin it.
        change = np.clip(np.abs(curvature), 1 / 64, 1e4)
        step = (
            (gradient[:, None] @ axes)[:, 0] / np.maximum(np.abs(curvature), change) * change**0.5
        )
        length = np.sqrt((step * step).sum(1))
        radius = np.where(better, np.maximum(radius, 3 * taken), 0.25 * taken)
        new_basis = basis @ axes / np.sqrt(change)[:, None]
        taken = np.minimum(length, radius)
        move = (new_basis @ (step * np.fmin(radius / length, 1)[:, None])[:, :, None])[:, :, 0]
        done = usable & (length < tolerance) & (np.abs(np.log(curvature)) < 1.4).all(1)
        if usable.all():
            x, value, basis, trial = trial, values[:, 0], new_basis, trial + move
        else:
            # After an overshoot, retreat. Beside a wall, take the best point seen and look closer.
            walled = better & ~usable
            best, row = values.argmax(1), np.arange(len(active))
            retreat = x + 0.25 * (trial - x)
            x = np.where(better[:, None], trial, x)
            value = np.where(better, values[:, 0], value)
            onward = np.where(walled[:, None], points[row, :, best], trial + move)
            trial = np.where(better[:, None], onward, retreat)
            resize = np.where(value == -np.inf, 3.0, np.where(best > 0, 0.9, 0.3))
            basis = new_basis * np.where(walled, resize, 1.0)[:, None, None]
            taken = np.where(better, taken, radius)
            done |= ~better & (radius < 0.1 * tolerance)
        out.x[active] = np.where((done & usable)[:, None], trial, x)
        out.value[active], out.basis[active], out.converged[active] = value, basis, done
        if done.any():
            if done.all():
                break
            keep = ~done
            active, x, value, trial = active[keep], x[keep], value[keep], trial[keep]
            basis, radius, taken = basis[keep], radius[keep], taken[keep]
    return out
