"""The rules whose priors depend on the data. Each takes one data set and the quantity."""

from dataclasses import dataclass, fields

import numpy as np

from objbayes.asymptotics.mixtures import check_mixture, log_retained
from objbayes.errors import AccuracyError, NoPriorError
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, Points, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute
from objbayes.numerics.tables import direct
from objbayes.posterior.marginal import affordable
from objbayes.priors.density import Density
from objbayes.priors.jeffreys import jeffreys_prior

_NOTES = ("This prior is data-dependent.",)
_NEGLIGIBLE = 35.0  # a fall in the log likelihood


def _jeffreys(design: Design) -> Density:
    return design.memo.get("jeffreys for data priors", lambda: jeffreys_prior(design))


def _unavailable(rule: str, refusal: AccuracyError) -> NoPriorError:
    cause = str(refusal).split(": ", 1)[-1].rsplit(". Use", 1)[0]
    return NoPriorError(
        f"The {rule} prior needs a regular likelihood, but {cause}. Use prior='auto'."
    )


def strong_matching_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return a prior under which the Bayesian and frequentist r* for `quantity` are equal.

    That fixes it along the profile only. Across the profile it follows the reference prior.
    """
    from objbayes.asymptotics.strong_matching import log_factor
    from objbayes.priors.reference import reference_prior

    design = likelihood.design

    def across() -> Density:
        if len(design.space) == 1:
            return Density("flat", constant(0))
        try:
            return reference_prior(design, quantity)
        except NoPriorError:
            return _jeffreys(design)

    try:
        base = design.memo.get(("across the profile", quantity), across)
        factor = log_factor(likelihood, quantity, base)
    except AccuracyError as refusal:
        raise _unavailable("strong_matching", refusal) from None
    chart = base.chart if base.chart and base.chart.quantity is quantity else None
    in_chart = None if chart is None else base.seen_in(chart) + factor(chart.w[0])
    log = base.log + factor(quantity.v)
    return Density("strong_matching", log, chart, in_chart, base.error + 1e-7, _NOTES)


@quietly
def data_jeffreys_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return the root determinant of the observed information in the canonical parameter."""
    from objbayes.asymptotics.regularity import estimate
    from objbayes.asymptotics.tangent import Canonical

    best, space = estimate(likelihood), likelihood.design.space
    for refusal in best.failures.values():
        raise _unavailable("data_jeffreys", AccuracyError(str(refusal)))
    canonical = Canonical(likelihood, best.u)

    def log_density(u: Array) -> Array:
        members = np.zeros(u.shape[1], dtype=int)
        sign, size = np.linalg.slogdet(canonical.information(members, u.T))
        # Far from the data the information is a small difference of large terms.
        known = likelihood(likelihood.members, u[:, :, None])[:, 0] > best.value - _NEGLIGIBLE
        known &= (np.abs(u - best.u.T)[[d.transformed for d in space.domains]] < 14).all(0)
        return np.where(known & ~np.isnan(size), np.where(sign > 0, size / 2, -np.inf), np.nan)

    offsets = scatter(len(space), 120) * np.repeat([2.0, 4.0, 8.0], 40)
    u = best.u.T + np.linalg.cholesky(best.covariance[0]) @ offsets
    likely = likelihood(likelihood.members, u[:, :, None])[:, 0] > best.value - 6
    if (negative := likely & ~np.isfinite(log_density(u))).any():
        raise NoPriorError(
            "The data_jeffreys prior does not exist for these data: the observed information in "
            f"the canonical parameter is negative at {space.describe(u[:, negative.argmax()])}, "
            "where the likelihood is not small. Use prior='strong_matching' or 'jeffreys'."
        )
    return Density("data_jeffreys", direct(log_density, len(space))(*space.u), notes=_NOTES)


@quietly
def box_cox_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return Box and Cox's prior, for a model in which a transformed response has a location.

    It is 1 / sigma, divided for each coefficient by the geometric mean of the transformation's
    slope at the data. That slope is read from the log density.
    """
    design, model = likelihood.design, likelihood.design.model
    form = model.law.form
    j = model.space.names.index(model.linear[0]) if model.linear else 0
    score = form.score[j]
    slope = -derivative(score, form.z[0]) / derivative(score, form.u[j])
    program = Program([substitute(slope, dict.fromkeys(form.c, 1.0))], [*form.z, *form.u])
    shares, z = likelihood.weights / likelihood.size, likelihood.z

    def log_slope(u: Array) -> Array:
        return np.asarray(shares @ np.log(stack(program(*z, *u), (len(shares), u.shape[1]))[0]))

    k = len(form.u)
    values = log_slope(0.05 + np.hstack([np.zeros((k, 1)), 0.3 * np.eye(k)]))
    used = np.flatnonzero(~(np.abs(values[1:] - values[0]) < 1e-9)).tolist()
    shared = [i for i in (design.shared[i] for i in used) if i is not None]
    if form.discrete or j in used or len(shared) < len(used) or model.space.domains[j].transformed:
        raise NoPriorError(
            f"The box_cox prior needs a model in which {model.space.names[j]} is the location of "
            f"a transformed response, the same in every row, and {model!r} is not one. Use "
            "prior='auto'."
        )

    def tilt(x: Array) -> Array:
        u = np.full((k, x.shape[1]), 0.05)
        u[used] = x
        return log_slope(u)

    log: Expr = constant(0)
    if used:
        coefficients = int(design.loadings[:, j].any(0).sum())
        log = -coefficients * direct(tilt, len(used))(*(design.space.u[i] for i in shared))
    return Density("box_cox", log, notes=_NOTES)


def wasserman_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return Jeffreys' prior, times the probability that no needed component is empty."""
    design = likelihood.design

    def factor(u: Array) -> Array:
        return log_retained(likelihood, likelihood.members, u[:, :, None])[:, 0]

    check_mixture(likelihood)
    base = _jeffreys(design)
    log = base.log + direct(factor, len(design.space))(*design.space.u)
    return Density("wasserman", log, error=base.error, notes=_NOTES)


@dataclass(frozen=True, eq=False)
class _Retained(Likelihood):
    """A mixture's likelihood, less the allocations that Wasserman's prior removes."""

    def __call__(self, members: Array, u: Points) -> Array:
        return np.asarray(super().__call__(members, u) + log_retained(self, members, u))


def batch_form(
    rule: str, likelihood: Likelihood, quantity: Quantity
) -> tuple[Likelihood, Density] | None:
    """Move a rule's dependence on the data into the likelihood, so that a batch shares one prior.

    Return None if the rule must be applied to each data set in turn.
    """
    # Only quadrature sees the likelihood through its values alone.
    if rule != "wasserman" or not affordable(likelihood, len(likelihood.design.space)):
        return None
    check_mixture(likelihood)
    parts = {f.name: getattr(likelihood, f.name) for f in fields(likelihood) if f.init}
    return _Retained(**parts), _jeffreys(likelihood.design)
