"""Modes and divergences of a posterior with many parameters."""

import numpy as np

from objbayes.errors import ObjbayesError
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.peaks import Derivatives, Peak, climb
from objbayes.numerics.symbolic import Program, constant
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.density import in_blocks
from objbayes.posterior.locating import locate
from objbayes.posterior.placed import probe_placed
from objbayes.posterior.propriety import improper, limit_of, probe_rays
from objbayes.posterior.target import Target
from objbayes.posterior.walls import has_walls
from objbayes.priors.density import Density

_MOST_FOR_DIFFERENCES, _MANY_ROWS = 6, 2000
_FEW_ROWS_EACH = 6  # for each parameter: with more, no spike has a higher density than the bulk
_FAR = np.array([1e3, 1e8, 1e13])
_RADII = np.array([6.0, 24.0, 96.0])


def needs_newton(target: Target) -> bool:
    """Say whether a search from many starts, by differences, is too costly and can be avoided."""
    likelihood = target.likelihood
    linear = likelihood.design.space is not likelihood.design.model.space  # so rarely multimodal
    many = linear and len(likelihood.weights) >= _MANY_ROWS
    few = len(target.chart.w) <= _MOST_FOR_DIFFERENCES and not many
    return not few and likelihood.smooth and not has_walls(target)


def search(target: Target) -> tuple[Peak, Peak | None, dict[int, ObjbayesError]]:
    """Find each member's modes, and the members with no proper posterior, where w is u."""
    likelihood = target.likelihood
    if not needs_newton(target):
        peak, others, failures = locate(target)
    else:
        peak, others = newton(target), None
        directions = _divergences(target, peak) | probe_placed(likelihood, target.prior, peak.value)
        failures = {member: improper(target.prior, text) for member, text in directions.items()}
    scarce = len(likelihood.weights) <= _FEW_ROWS_EACH * len(target.chart.w)
    for member in map(int, np.flatnonzero(np.isfinite(peak.value))):
        if text := _plateau(target, member, peak[member]):
            failures[member] = improper(target.prior, text)
        elif scarce and _left_spike(target, member, peak):
            # What was seen from inside the spike says nothing of the rest.
            failures.pop(member, None)
            rays = probe_rays(target, np.array([member]), peak[[member]]).divergences
            if text := probe_placed(likelihood, target.prior, peak.value).get(member, rays.get(0)):
                failures[member] = improper(target.prior, text)
            if others is not None:
                others.converged[:, member] = False
    return peak, others, failures


def _left_spike(target: Target, member: int, peak: Peak) -> bool:
    """Move a member's mode back to the starting values, if far more mass lies around those.

    With heavy tails and few rows, the density is highest where some rows are fitted exactly.
    """
    start, steps = (x[..., member].ravel() for x in candidates(target.likelihood, wide=False))
    normal = np.random.default_rng(0).standard_normal((len(start), 256))
    values = np.fmax(in_blocks(target, member, start[:, None] + steps[:, None] * normal), -np.inf)
    # The upper quartile of the weights understates the mass, but no lucky point can inflate it.
    mass = np.quantile(values + (normal * normal).sum(0) / 2, 0.75, method="lower")
    if (
        not mass + np.log(steps).sum()
        > peak.value[member] + np.linalg.slogdet(peak.basis[member])[1]
    ):
        return False
    peak.x[member], peak.basis[member], peak.value[member] = start, np.diag(steps), mass
    return True


def _divergences(target: Target, peak: Peak) -> dict[int, str]:
    """Follow rays from the mode.

    A prior that is computed from many rows is costly out there, and worth only a few of them, so it
    cannot make a posterior improper unless the likelihood itself fails to fall.
    """
    likelihood, members = target.likelihood, target.likelihood.members
    if target.prior.error and len(likelihood.weights) >= 10 * len(target.chart.w):
        flat = likelihood.design.memo.get("flat", lambda: Density("flat", constant(0)))
        if not probe_rays(Target(likelihood, flat, target.chart), members, peak).divergences:
            return {}
    return probe_rays(target, members, peak).divergences


def _derivatives(target: Target, steps: Array) -> Derivatives:
    """Differentiate the likelihood exactly, and the prior along each axis by differences."""
    likelihood, d = target.likelihood, len(steps)
    prior = Program([target.prior.log], likelihood.design.space.u)
    offsets = np.hstack([np.zeros((d, 1)), np.eye(d), -np.eye(d)])[:, :, None]

    def derivatives(members: Array, u: Array) -> tuple[Array, Array]:
        gradient, hessian = likelihood.derivatives(members, u)
        h = 0.1 * np.fmin(np.abs(hessian[:, range(d), range(d)].T) ** -0.5, 30 * steps[:, members])
        points = u.T[:, None] + offsets * h[:, None]
        values = stack(prior(*points), points[0].shape)[0]
        up, down = values[1 : d + 1] - values[0], values[d + 1 :] - values[0]
        hessian[:, range(d), range(d)] += np.minimum((up + down) / h**2, 0).T
        return gradient + ((up - down) / (2 * h)).T, hessian

    return derivatives


def newton(target: Target) -> Peak:
    """Climb from the best starting value, at a cost that grows slowly with the dimension."""
    likelihood, members = target.likelihood, target.likelihood.members
    u, steps = candidates(likelihood, wide=True)
    target.settle(members, u[:, 0], np.full(len(members), -np.inf))
    best = np.fmax(target(members, u), -np.inf).argmax(0)
    peak = climb(
        target,
        members,
        u[:, best, members].T,
        steps.T[:, :, None] * np.eye(len(u)),
        tolerance=0.05,
        rounds=150,
        derivatives=_derivatives(target, steps),
    )
    target.settle(members, peak.x.T, peak.value)
    return peak


def _plateau(target: Target, member: int, peak: Peak) -> str | None:
    """Word a direction, along no axis, in which the density never falls, as under separation.

    Newton's method creeps along such a direction for ever, so its later steps point the way.
    """
    likelihood, members = target.likelihood, np.array([member])
    start, steps = (x[..., member] for x in candidates(likelihood, wide=False))
    steps = steps.ravel()
    for travel in (peak.x - start[:, 0], peak.x):  # where the plateau is a cone, they lie inside it
        reach = _FAR / np.abs(travel / steps).max()
        if (
            in_blocks(target, member, peak.x[:, None] + np.outer(travel, reach)) > peak.value - 1
        ).all():
            return _describe(target, peak.x, travel, steps)
    if not likelihood.smooth:
        return None
    derivatives = _derivatives(target, np.tile(steps[:, None], len(likelihood.members)))
    path = [peak[None] if peak.converged else Peak(start.T, steps, np.diag(steps)[None], steps)]
    for tolerance in (1e-2, 1e-4, 1e-5):
        x, basis = path[-1].x, path[-1].basis
        path.append(climb(target, members, x, basis, tolerance=tolerance, derivatives=derivatives))
        travel = (path[-1].x - x)[0]
        if path[-1].converged[0] and not np.abs(travel / steps).max() > 0.5 and tolerance < 1e-2:
            return None
        if (
            np.abs(travel / steps).max() < 0.5
            and not np.abs(path[-1].basis).max() > 30 * steps.max()
        ):
            return None
    if not np.abs(travel / steps).max() > 0.5:
        return None
    values = in_blocks(target, member, path[-1].x.T + np.outer(travel, _RADII))
    if not (values > path[-1].value - 0.1).all():
        return None
    # A vague proper prior falls in the end.
    prior = Program([target.prior.log], likelihood.design.space.u)
    heights = stack(prior(*(path[-1].x.T + np.outer(travel, [0, 1e12]))), (2,))[0]
    return None if heights[1] < heights[0] - 20 else _describe(target, path[-1].x[0], travel, steps)


def _describe(target: Target, u: Array, direction: Array, steps: Array) -> str:
    """Name the declared parameters that a direction in u moves most."""
    space = target.likelihood.design.space
    points = u[:, None] + np.column_stack([0 * u, direction, np.diag(steps)])
    values = stack(Program([space.scalars[name] for name in space.names], space.u)(*points))
    change = values[:, 1:] - values[:, :1]
    moved = np.nan_to_num(change[:, 0] / np.linalg.norm(change[:, 1:], axis=1))
    least = max(0.2 * np.abs(moved).max(), np.sort(np.abs(moved))[-3:][0])
    signs = np.sign(moved) * (np.abs(moved) >= least)
    return limit_of(target.chart, signs)


def funnel(target: Target, member: int, peak: Peak) -> str | None:
    """Word a log-scale coordinate along which Laplace's approximation to the marginal stays level.

    There the density falls, but the other coordinates spread as fast. No ray can see that.
    """
    chart, members = target.chart, np.array([member])
    d = len(chart.w)
    start, steps = (x[..., member].ravel() for x in candidates(target.likelihood, wide=False))
    if isinstance(target, Collapsed):
        start, steps = start[target.block.outer], steps[target.block.outer]
    domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
    for j in (j for j, domain in enumerate(domains) if domain.transformed and 1 < d <= 20):
        rest = [i for i in range(d) if i != j]
        for side in (1, -1):
            x, basis, masses = start[None, rest], np.diag(steps[rest])[None], []
            for value in start[j] + side * np.arange(13.0):

                def section(members: Array, w: Points, at: float = value, j: int = j) -> Array:
                    return target(members, [*w[:j], np.full((1, 1), at), *w[j:]])

                found = climb(section, members, x, basis, tolerance=0.1)
                x, basis = found.x, found.basis
                masses.append(found.value[0] + np.linalg.slogdet(basis[0])[1])
                if not masses[-1] > max(masses) - 15:
                    break
            else:
                if masses[-1] > masses[-5] - 0.3 and side * (value - peak.x[j]) > 6:
                    return limit_of(chart, side * np.eye(d)[j])
    return None
