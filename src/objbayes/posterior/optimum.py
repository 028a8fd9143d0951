"""Maxima of the likelihood and of the posterior density, to full accuracy."""

import numpy as np

from objbayes.errors import AccuracyError, ModelError
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.peaks import Peak, climb
from objbayes.numerics.symbolic import constant
from objbayes.posterior.modes import first_modes
from objbayes.posterior.search import needs_newton, newton
from objbayes.posterior.target import Target
from objbayes.posterior.walls import approach_walls, has_walls
from objbayes.priors.density import Density


def _objective(likelihood: Likelihood, prior: Density | None) -> Target:
    """Return the log likelihood plus the log prior in the declared parameters."""
    design = likelihood.design
    if design.model.law.form.atoms:
        raise ModelError(
            f"The likelihood of {design.model!r} is positive only at a few separate points, so it "
            "has no smooth maximum. Ask for the parameter's posterior."
        )
    log = constant(0) if prior is None else prior.log - design.space.log_jacobian
    weight = design.memo.get(("objective", log), lambda: Density("objective", log))
    return Target(likelihood, weight, design.plain_chart)


def _maximise(target: Target) -> Peak:
    likelihood = target.likelihood
    peak = newton(target) if needs_newton(target) else first_modes(target)[0]
    if has_walls(target):
        return approach_walls(target, peak)
    exact = target.prior.log.value is not None and likelihood.smooth
    return climb(
        target,
        likelihood.members,
        peak.x,
        peak.basis,
        spacing=2e-3,
        tolerance=1e-6,
        rounds=120,
        derivatives=likelihood.derivatives if exact else None,
    )


@quietly
def maximum_likelihood(likelihood: Likelihood) -> Peak:
    """Maximise each member's likelihood in u. A maximum on the boundary ends far out."""
    return _maximise(_objective(likelihood, None))


@quietly
def maximum(likelihood: Likelihood, prior: Density | None = None) -> Array:
    """Return u at one data set's m.l.e., or at its posterior mode in the declared parameters.

    A coordinate is -inf or inf where the supremum is on the boundary.
    """
    target = _objective(likelihood, prior)
    peak = _maximise(target)
    if not np.isfinite(peak.value[0]):
        raise AccuracyError(
            "No parameter values were found at which the data have positive density."
        )
    start, steps = (x.reshape(len(x)) for x in candidates(likelihood, wide=False))

    def value(u: Array) -> float:
        return float(np.fmax(target(likelihood.members, u[:, None, None]), -np.inf).item())

    u = peak.x[0]
    if not likelihood.smooth:  # Newton's method stalls at a kink or an edge
        from scipy.optimize import minimize

        simplex = 0.1 * np.vstack([np.zeros(len(u)), np.eye(len(u))])
        u = (
            u
            + steps
            * minimize(
                lambda x: -value(peak.x[0] + steps * x),
                simplex[0],
                method="Nelder-Mead",
                options={"xatol": 1e-10, "fatol": 1e-13, "initial_simplex": simplex},
            ).x
        )
    # On the boundary the search has run far, and going farther still loses nothing.
    travel, unit = u - start, steps * np.sqrt(likelihood.size)
    far = np.abs(travel) > 8 * unit
    endless = np.zeros(len(u), dtype=bool)
    for moved in (*np.diag(far), far):
        onward = target(likelihood.members, (u + 0.1 * moved * travel)[:, None, None]).item()
        if not onward < value(u) - 1e-6:
            endless |= moved
    return np.asarray(np.where(endless, np.sign(travel) * np.inf, u))
