"""One data set's log posterior at many points, computed as cheaply as accuracy allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.peaks import Peak
from objbayes.numerics.quartic import Quartic
from objbayes.numerics.symbolic import Program
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.target import Target

_BLOCK = 8192  # points at once
# Limits on where a polynomial is tried: the least rows, in all and for each parameter, and the most
# parameters.
_LEAST_ROWS, _LEAST_ROWS_EACH, _MOST_PARAMETERS = 800, 25, 100
_MOST_WORK = 8e9  # of the fewest points that could reach an allowed error
_STEP = 1.0  # of differences, in standard deviations
_FEWEST_CHECKS, _MOST_CHECKS, _CHECKING_WORK = 64, 4096, 3e8
_LEAST_ALLOWED, _MOST_ALLOWED = 5e-4, 8e-3  # the bias of a polynomial, for cheap and costly targets


@dataclass(frozen=True)
class Bias:
    """The error of probabilities that all of a sample's replicates share.

    It is `floor`, plus the effect of an approximate log density that has the centred `misses` at
    the draws `u`.
    """

    floor: float = 0.0
    u: Array | None = None
    misses: Array | None = None

    def __call__(self, statistic: Callable[[Array], Array]) -> float:
        """Bound the error in the cdf of each row of statistic(u)."""
        if self.u is None or self.misses is None:
            return self.floor
        order = np.argsort(statistic(self.u), axis=-1)
        return self.floor + float(np.abs(self.misses[order].cumsum(-1)).max()) / len(self.misses)


NO_BIAS = Bias()


@dataclass(frozen=True)
class LogPosterior:
    """A function of points (r, N) in a target's coordinates, with the `cost` of each point."""

    at: Callable[[Array], Array]
    cost: float
    bias: Bias = NO_BIAS


def in_blocks(target: Target, member: int, x: Array) -> Array:
    """Evaluate one member's target at points (d, N), within bounded memory."""
    members, most = np.array([member]), _BLOCK
    if isinstance(target, Collapsed) and not target.block.only_scales:  # each point has a matrix
        most = min(most, 500 * _BLOCK // len(target.block.inner) ** 2)
    blocks = (x[:, i : i + most, None] for i in range(0, x.shape[1], most))
    return np.concatenate([target(members, block)[:, 0] for block in blocks])


def _cost(target: Target) -> float:
    """Return the work for one point, in rows of a plain likelihood."""
    likelihood = target.likelihood
    u = likelihood.design.space.u
    cost = len(likelihood.weights) + 4 * len(u)
    if isinstance(target, Collapsed):
        return 2 * len(u) if target.block.only_scales else len(u) * cost
    # A prior that ties many parameters is taken to be a determinant of sums over the rows.
    tied = sum(target.prior.log.depends_on(x) for x in u)
    return cost * (1 + len(u) / 100 + (tied / 14) ** 2)


def _may_expand(target: Target) -> bool:
    d, rows = len(target.chart.w), len(target.likelihood.weights)
    many = d <= _MOST_PARAMETERS and rows >= max(_LEAST_ROWS, _LEAST_ROWS_EACH * d)
    return many and target.smooth and not isinstance(target, Collapsed)


def _affordable(target: Target, cost: float) -> bool:
    points = (
        2000 if len(target.chart.w) <= 10 else 80_000
    )  # lattices gain little in many dimensions
    return cost * points <= _MOST_WORK


def require_affordable(target: Target) -> None:
    """Refuse at once a target that is too costly to sample, unless a polynomial may replace it."""
    if not _affordable(target, _cost(target)) and not _may_expand(target):
        raise _too_costly(target)


def _too_costly(target: Target) -> AccuracyError:
    rows, d = len(target.likelihood.weights), len(target.likelihood.design.space)
    return AccuracyError(
        f"A posterior of {d} parameters and {rows:,} distinct rows is too costly to sample under "
        f"the {target.prior.rule} prior. Remove terms, pass a simple prior of your own, or take "
        "an interval from fit.significance()."
    )


def log_posterior(target: Target, member: int, modes: Peak) -> LogPosterior:
    """Return the target itself or, where many rows make it nearly normal, a polynomial."""
    found = LogPosterior(partial(in_blocks, target, member), _cost(target))
    if len(modes.x) == 1 and _may_expand(target):
        found = _checked(_expanded(target, member, modes[0]), found, modes[0]) or found
    if not _affordable(target, found.cost):
        raise _too_costly(target)
    return found


@quietly
def _expanded(target: Target, member: int, mode: Peak) -> Callable[[Array], Array]:
    """Expand the likelihood to fourth order about the mode, and the prior along each axis."""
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
    inverse = np.linalg.inv(basis)
    return lambda x: quartic(inverse @ (x - mode.x[:, None]))


@quietly
def _checked(
    polynomial: Callable[[Array], Array], exact: LogPosterior, mode: Peak
) -> LogPosterior | None:
    """Compare a polynomial with the target at its own draws, and accept it if its bias is small."""
    d, rng = len(mode.x), np.random.default_rng(0)

    def compared(count: int) -> tuple[Array, Array]:
        normal = rng.standard_normal((d, 8 * count))
        u = mode.x[:, None] + mode.basis @ normal
        keys = polynomial(u) + (normal * normal).sum(0) / 2 + rng.gumbel(size=8 * count)
        u = u[:, np.argsort(-keys)[:count]]
        return u, exact.at(u) - polynomial(u)

    # The costlier the target, the less accuracy its own points could reach.
    allowed = np.clip(1e-7 * exact.cost, _LEAST_ALLOWED, _MOST_ALLOWED)
    u, misses = compared(_FEWEST_CHECKS)
    # No probability moves by more than half of the misses' mean size.
    bias = Bias(0.7 * misses.std())
    if not bias.floor < _LEAST_ALLOWED:
        # Most move far less, which more points can show for each quantity.
        most = min(_MOST_CHECKS, _CHECKING_WORK / exact.cost)
        if not misses.std() < min(allowed * most**0.5, 0.3):
            return None
        u, misses = compared(int(np.clip((2 * misses.std() / allowed) ** 2, 256, max(most, 256))))
        bias = Bias(misses.std() / len(misses) ** 0.5, u, misses - misses.mean())
    level = misses.mean()
    accepted = LogPosterior(lambda x: level + polynomial(x), 4 * d + d**3 / 200, bias)
    return accepted if bias.floor < allowed else None
