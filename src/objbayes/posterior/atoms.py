"""The discrete posterior of a model whose support is a finite set of moving points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from objbayes.errors import DataError, ModelError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack
from objbayes.numerics.roots import solve_monotone
from objbayes.numerics.symbolic import Expr, Program, derivative
from objbayes.posterior.quadrature import Marginals
from objbayes.priors.density import Density

_CLOSE = 1e-12  # relative to the largest value: differences smaller than this are rounding


@dataclass(frozen=True)
class Atoms:
    """Values with probabilities, both of shape (K, members), in increasing order of value."""

    values: Array
    probabilities: Array
    error: Array

    def _gaps(self, x: Array) -> Array:
        """Return x minus each value, of shape (K, Q, members), with rounding removed."""
        gaps = x - self.values[:, None]
        return np.where(np.abs(gaps) <= _CLOSE * np.abs(self.values).max(0), 0.0, gaps)

    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        gaps = self._gaps(x)
        return np.asarray((np.array([gaps >= 0, gaps < 0]) * self.probabilities[:, None]).sum(1))

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log probability of x."""
        return np.asarray(np.log(((self._gaps(x) == 0) * self.probabilities[:, None]).sum(0)))

    def quantile(self, p: Array) -> Array:
        """Return the least value with probability at least p at or below it."""
        below = np.cumsum(self.probabilities, axis=0)[:-1, None]
        return np.take_along_axis(self.values, (below < p - 1e-12).sum(0), axis=0)

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order for a single member."""
        return float((self.probabilities * (self.values - about) ** order).sum())


@quietly
def enumerate_atoms(
    likelihood: Likelihood, prior: Density, quantity: Quantity, atoms: Sequence[Expr]
) -> Marginals:
    """Weigh the few parameter values that put a point of the support on every observation."""
    design = likelihood.design
    form, z = design.model.law.form, likelihood.z[0]
    if len(design.space) > 1 or not design.identical:
        raise ModelError(
            f"{design.model!r} has a finite support that moves, so it may have only one parameter "
            "and no covariates. Fix the others with .fix()."
        )
    if not all(atom.depends_on(*form.u) for atom in atoms):
        raise ModelError(
            f"Some points of the support of {design.model!r} stay fixed while others move. "
            "Make them all depend on the parameter, or none."
        )
    programs = [Program([atom, derivative(atom, form.u[0])], form.u) for atom in atoms]
    u = np.array([solve_monotone(program.first, z[0]) for program in programs])
    slopes = stack([program(x)[1] for program, x in zip(programs, u, strict=True)], z[0].shape)
    support = stack(Program(atoms, form.u)(u), u.shape)
    distance = np.abs(z[:, None] - support[:, None])
    possible = (distance.min(0) <= _CLOSE * np.abs(support).max(0)).all(0)
    nearest = np.take_along_axis(support, distance.argmin(0), axis=0)
    each = np.broadcast_to(form.density(nearest, u)[0], nearest.shape)
    log_prior, values = stack(Program([prior.log, quantity.value], form.u)(u), u.shape)
    log_weight = np.tensordot(likelihood.weights, each, 1) + log_prior - np.log(np.abs(slopes))
    log_weight = np.where(possible, np.fmax(log_weight, -np.inf), -np.inf)
    log_mass = logsumexp(log_weight)
    solved = np.flatnonzero(np.isfinite(log_mass))
    failures: dict[int, ObjbayesError] = {
        int(member): DataError(
            f"No value of {design.space.names[0]} that the prior allows puts a point of the "
            f"support of {design.model!r} on every observation. Correct the data or the model."
        )
        for member in np.flatnonzero(~np.isfinite(log_mass))
    }
    if not solved.size:
        return Marginals(solved, None, failures, "enumeration", np.empty(0))
    probabilities, values = np.exp(log_weight - log_mass)[:, solved], values[:, solved]
    likeliest = np.take_along_axis(values, probabilities.argmax(0)[None], axis=0)
    values = np.where(probabilities > 0, values, likeliest)
    order = np.argsort(values, axis=0)
    values, probabilities = (np.take_along_axis(x, order, axis=0) for x in (values, probabilities))
    distribution = Atoms(values, probabilities, np.full(len(solved), 1e-12 + prior.error))
    return Marginals(solved, distribution, failures, "enumeration", log_mass[solved])
