"""The maximum-likelihood estimate, and whether asymptotic formulas apply to it."""

from dataclasses import dataclass

import numpy as np

from objbayes.asymptotics.summits import summit
from objbayes.errors import AccuracyError, NoPriorError
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, quietly

_RESOLVED = (
    1e-5  # of a standard error: the coarsest floating-point grid on which a maximum is sharp
)
_ROUNDING = "rounding hides the maximum of the likelihood, unless a common offset is subtracted"


class NotApplicableError(AccuracyError):
    """An asymptotic formula does not apply. The argument is the cause, as a clause."""

    def __str__(self) -> str:
        return (
            f"Asymptotic formulas do not apply: {self.args[0]}. Use the posterior, fit[quantity], "
            "which needs no such condition."
        )

    def as_missing(self, rule: str) -> NoPriorError:
        """Word the same cause for a prior that is built on such a formula."""
        return NoPriorError(
            f"The {rule} prior needs a regular likelihood, but {self.args[0]}. Use prior='auto'."
        )


@dataclass(frozen=True)
class Estimate:
    """Each member's m.l.e., with the observed information there and its inverse.

    Members with no regular m.l.e. have an entry in `failures`, and NaN as their `value`.
    """

    u: Array  # (members, d)
    value: Array
    information: Array
    covariance: Array
    failures: dict[int, NotApplicableError]


@quietly
def estimate(likelihood: Likelihood) -> Estimate:
    """Maximise each member's likelihood, and check that the maximum is single and smooth."""
    members, space = likelihood.members, likelihood.design.space
    u, hessian, regular, rivals = summit(likelihood)
    causes = {}
    if not regular.all():
        start, steps = candidates(likelihood, wide=False)
        travel = (u - start[:, 0].T) / (steps.T * np.sqrt(likelihood.size))
        grain = (np.spacing(np.abs(start[:, 0])) / steps).max(0)
        causes = {
            int(m): _ROUNDING if grain[m] > _RESOLVED else _irregularity(likelihood, travel[m])
            for m in members[~regular]
        }
    for m, rival in rivals.items():
        places = f"at {space.describe(u[m])} and at {space.describe(rival)}"
        causes.setdefault(m, f"the likelihood has several modes, {places}")
    if likelihood.design.model.law.form.moving and regular.any():
        error = likelihood.design.information_root(u[regular].T)[1]
        for m in members[regular][~(error < 0.01)]:
            causes[int(m)] = f"the model is not regular at {space.describe(u[m])}"
    value = likelihood(members, u.T[:, None])[0]
    if causes:
        value[list(causes)], hessian[list(causes)] = np.nan, -np.eye(len(space))
    failures = {m: NotApplicableError(c) for m, c in causes.items()}
    return Estimate(u, value, -hessian, np.linalg.inv(-hessian), failures)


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
