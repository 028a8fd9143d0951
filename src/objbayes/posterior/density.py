"""One data set's log posterior at many points, computed as cheaply as accuracy allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.peaks import Peak
from objbayes.numerics.quartic import Quartic
from objbayes.numerics.symbolic import Program
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.target import Target

_MOST_ITEMS = 1_000_000  # rows times points, at once
_LEAST_ROWS_PER_PARAMETER = 100  # with fewer, no polynomial is close enough
_MOST_PARAMETERS = 100  # of a polynomial
_STEP = 1.0  # in standard deviations
_CHECKS = 64  # points at which the polynomial is compared with the target
_LEAST_ALLOWED, _MOST_ALLOWED = 5e-4, 4e-3  # of its bias


@dataclass(frozen=True)
class LogPosterior:
    """A function of points (r, N) in a target's coordinates.

    `cost` is the work for each point, in rows of a plain likelihood. `bias` bounds the error that
    an approximation causes in any probability.
    """

    at: Callable[[Array], Array]
    cost: float
    bias: float = 0.0


def in_blocks(target: Target, member: int, x: Array) -> Array:
    """Evaluate one member's target at points (d, N), within bounded memory."""
    most = int(np.clip(_MOST_ITEMS // len(target.likelihood.weights), 16, 8192))
    members = np.array([member])
    blocks = (x[:, i : i + most, None] for i in range(0, x.shape[1], most))
    return np.concatenate([target(members, block)[:, 0] for block in blocks])


def _cost(target: Target) -> float:
    likelihood = target.likelihood
    u = likelihood.design.space.u
    cost = len(likelihood.weights) + 4 * len(u)
    if isinstance(target, Collapsed):
        return 2 * len(u) if target.block.only_scales else len(u) * cost
    # A prior that ties many parameters is taken to be a determinant of sums over the rows.
    tied = sum(target.prior.log.depends_on(x) for x in u)
    return cost * (1 + len(u) / 100 + (tied / 14) ** 2)


def log_posterior(target: Target, member: int, modes: Peak) -> LogPosterior:
    """Return the target itself or, where many rows make it nearly normal, a polynomial."""
    exact = LogPosterior(partial(in_blocks, target, member), _cost(target))
    (count, d), rows = modes.x.shape, len(target.likelihood.weights)
    plain = count == 1 and target.smooth and not isinstance(target, Collapsed)
    if not plain or d > _MOST_PARAMETERS or rows < _LEAST_ROWS_PER_PARAMETER * max(d, 8):
        return exact
    polynomial = _expanded(target, member, modes[0], exact)
    # The costlier the target, the less accuracy its own points could reach.
    allowed = np.clip(1e-7 * exact.cost, _LEAST_ALLOWED, _MOST_ALLOWED)
    return polynomial if polynomial.bias < allowed else exact


@quietly
def _expanded(target: Target, member: int, mode: Peak, exact: LogPosterior) -> LogPosterior:
    """Expand the likelihood to fourth order about the mode, and the prior to second."""
    likelihood, basis, d = target.likelihood, mode.basis, len(mode.x)
    points = mode.x + _STEP * np.vstack([np.zeros(d), basis.T, -basis.T])
    gradients, hessians = likelihood.derivatives(np.full(len(points), member), points)
    prior = Program([target.prior.log], likelihood.design.space.u)
    heights = stack(prior(*points.T), (len(points),))[0]
    up, down = (heights[1:] - heights[0]).reshape(2, d)
    quartic = Quartic.from_hessians(
        gradients[0] @ basis + (up - down) / (2 * _STEP),
        basis.T @ hessians @ basis + np.diag(up + down) / _STEP**2,
        _STEP,
    )
    y = np.random.default_rng(0).standard_normal((d, _CHECKS))
    misses = exact.at(mode.x[:, None] + basis @ y) - quartic(y)
    inverse, level = np.linalg.inv(basis), misses.mean()

    def at(x: Array) -> Array:
        return np.asarray(level + quartic(inverse @ (x - mode.x[:, None])))

    # No probability moves by more than half of the misses' mean size, and most move far less.
    return LogPosterior(at, 4 * d + d**3 / 100, 0.7 * misses.std())
