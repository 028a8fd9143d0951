"""The maximum-likelihood estimate, and whether asymptotic formulas apply to it."""

from dataclasses import dataclass

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.design import Design
from objbayes.models.law import Law
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.peaks import Peak, climb
from objbayes.numerics.symbolic import Program, constant, derivative
from objbayes.posterior.modes import climb_from, first_modes
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_FLAT = Density("flat", constant(0))
_RIVAL = 5.0  # a second mode this close in log likelihood holds too much probability to ignore


@dataclass(frozen=True)
class Estimate:
    """Each member's m.l.e., with the observed information there and its inverse.

    Members with no regular m.l.e. have an entry in `failures`, and NaN as their `value`.
    """

    u: Array  # (members, d)
    value: Array
    information: Array
    covariance: Array
    failures: dict[int, ObjbayesError]


def not_applicable(cause: str) -> AccuracyError:
    """Word the refusal of an asymptotic formula."""
    return AccuracyError(
        f"Asymptotic formulas do not apply: {cause}. Use the posterior, fit[quantity], which "
        "needs no such condition."
    )


@quietly
def estimate(likelihood: Likelihood) -> Estimate:
    """Maximise each member's likelihood, and check that the maximum is single and smooth."""
    members, space = likelihood.members, likelihood.design.space
    peak, rivals = _highest(likelihood)
    gradient, hessian = likelihood.derivatives(members, peak.x)
    eye, step = np.eye(len(space)), gradient[:, None] @ peak.basis
    # On a slope that only flattens out the steps are small too, but the curvature keeps changing.
    regular = np.abs(peak.basis.mT @ hessian @ peak.basis + eye).max((1, 2)) < 0.01
    regular &= peak.converged & (np.abs(step).max((1, 2)) < 1e-4)
    u = np.where(regular[:, None], peak.x + (step @ peak.basis.mT)[:, 0], peak.x)
    causes = {}
    if not regular.all():
        start, steps = candidates(likelihood, wide=False)
        travel = (u - start[:, 0].T) / (steps.T * np.sqrt(likelihood.size))
        causes = {int(m): _irregularity(likelihood, travel[m]) for m in members[~regular]}
    for m, rival in rivals.items():
        places = f"at {space.describe(u[m])} and at {space.describe(rival)}"
        causes.setdefault(m, f"the likelihood has several modes, {places}")
    if likelihood.design.model.law.form.moving and regular.any():
        error = likelihood.design.information_root(u[regular].T)[1]
        for m in members[regular][~(error < 0.01)]:
            causes[int(m)] = f"the model is not regular at {space.describe(u[m])}"
    value = likelihood(members, u.T[:, None])[0]
    if causes:
        value[list(causes)], hessian[list(causes)] = np.nan, -eye
    failures: dict[int, ObjbayesError] = {m: not_applicable(c) for m, c in causes.items()}
    return Estimate(u, value, -hessian, np.linalg.inv(-hessian), failures)


def _highest(likelihood: Likelihood) -> tuple[Peak, dict[int, Array]]:
    """Return each member's highest mode, and a rival for the members that have one."""

    def refine(members: Array, rough: Peak) -> Peak:
        exact = likelihood.derivatives
        return climb(likelihood, members, rough.x, rough.basis, tolerance=1e-4, derivatives=exact)

    rough, others = _modes(likelihood)
    peak, rivals = refine(likelihood.members, rough), {}
    if others is not None:
        rank, members = np.nonzero(others.converged[1:])
        other = refine(members, others[rank + 1, members])
        sd = np.linalg.norm(peak.basis[members], axis=2)
        distinct = other.converged & (np.abs(other.x - peak.x[members]) > 0.01 * sd).any(1)
        distinct &= other.value > peak.value[members] - _RIVAL
        rivals = dict(zip(members[distinct].tolist(), other.x[distinct], strict=True))
    return peak, rivals


def _modes(likelihood: Likelihood) -> tuple[Peak, Peak | None]:
    """Find the highest mode and any others, starting also at single observations if need be."""
    design, law = likelihood.design, likelihood.design.model.law
    target = Target(likelihood, _FLAT, design.plain_chart)
    peak, others = first_modes(target)
    if not redescends(design):
        return peak, others
    rows = np.unique(np.linspace(0, len(likelihood.weights) - 1, 11).round().astype(int))
    centres = np.sort(likelihood.z, axis=1)[:, rows]
    d, spread = len(design.space), np.log(0.3 * likelihood.summary[1])
    placed = law.symmetry.placement(*law.standardised(peak.x.T)[0], *centres, *spread)[:d]
    known = peak.x[None] if others is None else np.where(np.isnan(others.x), peak.x, others.x)
    starts = np.concatenate([known.transpose(2, 0, 1), stack(placed, centres[0].shape)], axis=1)
    basis = np.tile(peak.basis, (starts.shape[1], 1, 1, 1))
    return climb_from(target, likelihood.members, starts, basis)


def redescends(design: Design) -> bool:
    """Say whether one sample has a location whose log likelihood is not concave."""
    return design.identical and design.memo.get("redescends", lambda: _bends(design.model.law))


def _bends(law: Law) -> bool:
    form = law.form
    if form.is_vector or all(g.dilates for g in law.symmetry.generators):
        return False
    bend = derivative(derivative(form.logpdf + form.log_jacobian, form.z[0]), form.z[0])
    z = np.sinh(np.linspace(-3, 3.1, 40))
    return bool(np.any(Program([bend], form.inputs)(z, *[0.01] * len(form.u))[0] > 1e-9))


def _irregularity(likelihood: Likelihood, travel: Array) -> str:
    """Say why a search that moved by `travel`, in the data's units, found no smooth maximum."""
    space = likelihood.design.space
    if likelihood.design.model.law.form.moving:
        return (
            "the model is not regular for these data, since its support depends on the "
            "parameters and the likelihood has no smooth maximum"
        )
    if np.abs(travel).max() > 5 or likelihood.term.term.smooth:
        i = int(np.abs(np.nan_to_num(travel)).argmax())
        end = space.domains[i].high if travel[i] > 0 else space.domains[i].low
        limit = f"{space.names[i]} goes to {end:g}"
        return (
            "the maximum-likelihood estimate is infinite, on the boundary or not unique (the "
            f"likelihood does not fall as {limit})"
        )
    return "the model is not regular, since the likelihood has a kink or a flat top at its maximum"
