"""Marginal posteriors by nested adaptive quadrature."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from objbayes.errors import AccuracyError, EndlessRiseError, ObjbayesError, UnfinishedError
from objbayes.models.charts import Chart
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, Points, quietly
from objbayes.numerics.curves import Curves
from objbayes.numerics.lines import Accuracy
from objbayes.numerics.nested import Nested
from objbayes.numerics.peaks import Peak
from objbayes.numerics.survey import Texture
from objbayes.posterior.distribution import Distribution, Interpolated
from objbayes.posterior.locating import locate
from objbayes.posterior.propriety import improper, limit_of, probe_frontier
from objbayes.posterior.target import Target, barely_proper
from objbayes.posterior.walls import has_walls
from objbayes.priors.density import Density

QUADRATURE = "quadrature"
MOST_PARAMETERS = 4
WORST_ERROR = 1e-3
# By the number of coordinates:
_BUDGETS = {1: 1.5e5, 2: 4e5, 3: 1.2e6, 4: 1.2e7}
_TOLERANCES = {1: 1e-7, 2: 2e-6, 3: 1e-5, 4: 1e-4}
_LAST_RESORT = 4e6  # the budget where no other route is left


@dataclass(frozen=True)
class Marginals:
    """The posterior of one quantity for each data set of a batch.

    `distribution` holds the members `solved`, in order; each other member has an entry in
    `failures`. `log_mass` is the log of each solved member's normalising constant.
    """

    solved: Array
    distribution: Distribution | None
    failures: dict[int, ObjbayesError]
    method: str
    log_mass: Array

    def single(self) -> Distribution:
        """Return the distribution of a batch of one, or raise its failure."""
        if self.failures or self.distribution is None:
            raise self.failures[0]
        return self.distribution


@quietly
def integrate(
    likelihood: Likelihood,
    prior: Density,
    chart: Chart,
    tolerance: float | None = None,
    last_resort: bool = False,
) -> Marginals:
    """Return the marginal posterior of the chart's first coordinate, for each data set."""
    target = Target(likelihood, prior, chart)
    return integrate_located(target, *locate(target), tolerance, last_resort)


@quietly
def integrate_located(
    target: Target,
    peak: Peak,
    others: Peak | None,
    failures: dict[int, ObjbayesError],
    tolerance: float | None = None,
    last_resort: bool = False,
) -> Marginals:
    """Integrate `target` for the members without `failures`, starting from its modes."""
    likelihood, prior, chart = target.likelihood, target.prior, target.chart
    members = np.delete(likelihood.members, list(failures)) if failures else likelihood.members
    if not members.size:
        return Marginals(members, None, failures, QUADRATURE, np.empty(0))
    order, located = _nesting(likelihood, chart), peak[members]
    undo = np.argsort(order)

    def function(members: Array, x: Points, strict: bool = False) -> Array:
        return target(members, [x[i] for i in undo], strict)

    nested = Nested(
        function,
        members,
        located.permuted(order),
        Accuracy(tolerance or _TOLERANCES[len(chart.w)]),
        _texture(target),
        others and others[:, members].permuted(order),
        cheap=target.smooth and len(likelihood.weights) * len(members) <= 200,
        budget=_budget(target, located, last_resort),
    )
    curves = nested.marginal()
    # The normal approximation may have overstated the mass, and so the error that is allowed.
    loose = curves.relative_error > 30 * nested.accuracy.tolerance
    if loose.any() and (loose & (nested.rough_log_mass > curves.log_mass + 2)).any():
        curves = nested.marginal(np.fmin(curves.log_mass, nested.rough_log_mass))
    resolution = 1e-9 + 4e-16 * np.abs(curves.centre) / curves.scale  # of floating point
    error = np.where(nested.exhausted, np.inf, curves.relative_error + prior.error + resolution)
    good = ~curves.open.any(0) & (error < WORST_ERROR + prior.error)
    for i in np.flatnonzero(~good):
        sides = curves.open[:, i] & ~nested.exhausted[i]
        failures[int(members[i])] = _failure(target, members[[i]], located[[i]], sides, error[i])
    if not good.any():
        return Marginals(members[good], None, failures, QUADRATURE, np.empty(0))
    if not good.all():
        curves = curves.subset(good)

    def reweighted(tilt: Callable[[Array], Array]) -> Curves:
        def tilted(members: Array, w: Points) -> Array:
            return np.asarray(function(members, w, strict=True) + tilt(w[0]))

        patient = replace(nested, function=tilted, budget=_budget(target, located, True))
        return patient.marginal(curves.log_mass, far=True)

    distribution = Interpolated(curves, chart.quantity.scale, error[good], reweighted)
    return Marginals(members[good], distribution, failures, QUADRATURE, curves.log_mass)


def _budget(target: Target, peak: Peak, last_resort: bool) -> float:
    """Return the evaluations, a few seconds' worth at most, after which another route is better."""
    likelihood, d = target.likelihood, len(target.chart.w)
    # A root search, or the tail area of a censored row, costs as much as many rows.
    rows = len(likelihood.weights) + 80 * (not target.chart.linear) + 40 * likelihood.censored
    # Sampling does no better than quadrature against the walls of a regression.
    if last_resort or (not likelihood.design.identical and has_walls(target)):
        return max(max(_BUDGETS[d], _LAST_RESORT) / (1 + rows / 100), _BUDGETS[2])
    most = max(_BUDGETS[d] / (1 + rows / 50), _BUDGETS[1])
    hopeful = peak.converged.any() and not barely_proper(likelihood, target.prior)
    return most if hopeful else most / 2


def _texture(target: Target) -> Texture:
    if target.smooth:
        return Texture.SMOOTH
    return Texture.FADING if target.fades else Texture.ROUGH


def _nesting(likelihood: Likelihood, chart: Chart) -> list[int]:
    """Order the coordinates from the outside in: the quantity, shapes, a scale, a location.

    Kinks, spikes and edges lie along the location. Innermost, they cost least and are smoothed.
    """
    design = likelihood.design
    generators = design.model.law.symmetry.generators if design.identical else []
    rank = {g.pivot: 1 if g.dilates else 2 for g in generators}
    return [0, *sorted(range(1, len(chart.w)), key=lambda i: rank.get(chart.kept[i - 1], 0))]


def _failure(
    target: Target, member: Array, peak: Peak, sides: Array, error: float
) -> ObjbayesError:
    """Word why a member has no result. `sides` says which of its two tails do not decay."""
    prior, chart = target.prior, target.chart
    if sides.any():
        return improper(prior, limit_of(chart, np.eye(len(chart.w))[0] * (1 if sides[1] else -1)))
    if edge := probe_frontier(target, member, peak):
        return EndlessRiseError(
            f"The posterior under the {prior.rule} prior rises as {edge[0]}, for as far as "
            "rounding allows: it is improper, or the data are too precise for this model's "
            "formula, in which case a normal or lognormal model fits them."
        )
    size = f"its error is about {error:.1g}" if np.isfinite(error) else "it does not converge"
    return (UnfinishedError if error < 0.2 else AccuracyError)(
        f"The posterior of {chart.quantity.name} could not be integrated accurately: {size}. "
        "It may be nearly improper, or narrower than floating point resolves. Use more data, "
        "fix a parameter, or subtract a common offset from the data."
    )
