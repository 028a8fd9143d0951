"""The search for the highest mode of each likelihood in a batch, and for its rivals."""

import numpy as np

from objbayes.asymptotics.traits import (
    has_humps,
    is_full_exponential,
    onto_observations,
    redescends,
)
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array
from objbayes.numerics.matrices import solve
from objbayes.numerics.peaks import Peak, climb
from objbayes.numerics.symbolic import constant
from objbayes.posterior.modes import first_modes
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_FLAT = Density("flat", constant(0))
_RIVAL = 5.0  # a second mode this close in log likelihood holds too much probability to ignore
_STARTS = 4
_ENDLESS = 30.0  # a point on a slope that rises for ever is preferred to a mode this much lower
_MOST_DIFFERENCED = 4  # parameters, beyond which differences cost more than exact derivatives


def _best_starts(likelihood: Likelihood, count: int) -> tuple[Array, Array]:
    """Return the best starting values (d, C, members), and step sizes (d, members)."""
    u, steps = candidates(likelihood, wide=bool(likelihood.design.model.law.symmetry.shapes))
    if u.shape[1] > count:
        values = np.fmax(likelihood(likelihood.members, u), -np.inf)
        u = np.take_along_axis(u, np.argsort(-values, axis=0, kind="stable")[None, :count], axis=1)
    return u, steps


def _newton(likelihood: Likelihood, u: Array) -> tuple[Array, Array] | None:
    """Return the maxima and Hessians, if plain Newton steps from u converge for every member.

    On a slope that only flattens out the steps become small too, but the curvature keeps changing.
    """
    members, before = likelihood.members, None
    for _ in range(9):
        gradient, hessian = likelihood.derivatives(members, u)
        step = solve(hessian, gradient[:, :, None])[:, :, 0]
        size = -(step * gradient).sum(1)  # the squared step, in standard deviations
        if not size.min() > -1e-20:
            break
        u = u - step
        if size.max() < 1e-15 and before is not None:
            ratios = np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(before)[1]
            unit = np.sqrt(-hessian.diagonal(axis1=1, axis2=2))
            scaled = np.nan_to_num(hessian / (unit[:, None] * unit[:, :, None]))
            definite = np.linalg.eigvalsh(scaled).max() < -1e-13
            return (u, hessian) if definite and np.abs(ratios).max() < 0.01 else None
        before = hessian
    return None


def _refine(likelihood: Likelihood, members: Array, x: Array, basis: Array) -> Peak:
    return climb(likelihood, members, x, basis, tolerance=1e-4, derivatives=likelihood.derivatives)


def _climbs(likelihood: Likelihood, simple: bool) -> tuple[Array, Peak]:
    """Climb from several starting values. Return the member of each search, and its end."""
    design, members = likelihood.design, likelihood.members
    d = len(design.space)
    if simple or (d > _MOST_DIFFERENCED and not likelihood.walled):
        u, steps = _best_starts(likelihood, 1 if simple else _STARTS)
        each = np.tile(members, u.shape[1])
        return each, _refine(likelihood, each, u.reshape(d, -1).T, steps.T[each, None] * np.eye(d))
    peak, others = first_modes(Target(likelihood, _FLAT, design.plain_chart))
    x, basis = peak.x, peak.basis
    if others is not None:
        rank, each = np.nonzero(others.converged[1:])
        members, other = np.append(members, each), others[rank + 1, each]
        x, basis = np.concatenate([x, other.x]), np.concatenate([basis, other.basis])
    return members, _refine(likelihood, members, x, basis)


def _bumps(likelihood: Likelihood, u: Array) -> tuple[Array, Array]:
    """Return the members whose likelihood has several humps in the location, and the humps."""
    members = likelihood.members
    if not has_humps(likelihood.design):
        return members[:0], u[:0]
    moved = onto_observations(likelihood, members, u)
    values = np.full((moved.shape[1] + 2, len(members)), -np.inf)
    values[1:-1] = likelihood(members, moved)
    humps = (values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])
    place, each = np.nonzero(humps & (humps.sum(0) > 1))
    return each, moved[:, place, each].T


def summit(likelihood: Likelihood) -> tuple[Array, Array, Array, dict[int, Array]]:
    """Return each member's highest mode, the Hessian there, whether it is smooth, and any rival."""
    model, members = likelihood.design.model, likelihood.members
    simple = likelihood.smooth and (not model.law.symmetry.shapes or is_full_exponential(model))
    simple = simple and (likelihood.design.identical or not redescends(model))
    found = _newton(likelihood, _best_starts(likelihood, 1)[0][:, 0].T) if simple else None
    if found is not None and not _bumps(likelihood, found[0])[0].size:
        return *found, np.ones(len(members), dtype=bool), {}

    def highest() -> Peak:
        order = np.lexsort([_ENDLESS * ~ends.converged - ends.value, each])
        return ends[order[np.searchsorted(each[order], members)]]

    each, ends = _climbs(likelihood, simple)
    peak = highest()
    more, starts = _bumps(likelihood, peak.x)
    if more.size:
        extra = _refine(likelihood, more, starts, peak.basis[more])
        pairs = zip(vars(ends).values(), vars(extra).values(), strict=True)
        each, ends = np.append(each, more), Peak(*map(np.concatenate, pairs))
        peak = highest()
    apart = (np.abs(ends.x - peak.x[each]) > 0.01 * np.linalg.norm(peak.basis, axis=2)[each]).any(1)
    rival = apart & ends.converged & (ends.value > peak.value[each] - _RIVAL)
    gradient, hessian = likelihood.derivatives(members, peak.x)
    step, whitened = gradient[:, None] @ peak.basis, peak.basis.mT @ hessian @ peak.basis
    # On a slope that only flattens out, the curvature keeps changing from step to step.
    smooth = np.abs(whitened + np.eye(peak.x.shape[1])).max((1, 2)) < 0.01
    smooth &= peak.converged & (np.abs(step).max((1, 2)) < 1e-4)
    u = np.where(smooth[:, None], peak.x + (step @ peak.basis.mT)[:, 0], peak.x)
    return u, hessian, smooth, dict(zip(each[rival].tolist(), ends.x[rival], strict=True))
