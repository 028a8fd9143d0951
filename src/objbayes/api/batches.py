"""Which separate fits can be solved as one batch, and how."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.censored import remarks
from objbayes.api.fit import Fit
from objbayes.api.posteriors import Part
from objbayes.api.prior import QuantityLike
from objbayes.errors import NoPriorError, ObjbayesError
from objbayes.models.censoring import Limits
from objbayes.models.charts import Chart
from objbayes.models.information import is_flat
from objbayes.models.layouts import Groups
from objbayes.models.likelihood import Likelihood
from objbayes.models.stacks import Stack
from objbayes.numerics.arrays import quietly
from objbayes.numerics.symbolic import Program
from objbayes.posterior.collapsed import plan_for_chart
from objbayes.posterior.locating import locate
from objbayes.posterior.quadrature import Marginals, integrate_located
from objbayes.posterior.routes import chart_for, exactly, marginals
from objbayes.posterior.target import Target
from objbayes.priors.density import Density
from objbayes.priors.nonregular import is_regular
from objbayes.priors.regression import flat_reference

_MOST_MEMBERS = 1000
_MOST_UNMERGED = 300  # observations in a data set whose ties are spelt out, to share a batch
_MOST_LOADINGS = 2000  # of a design that is stacked with others
_WORST_CONDITION = 1e9  # of a member's coefficients, in the coordinates of the first
_ROUNDING = 1e-4  # of the log likelihood's slope, per standard deviation
# Standard deviations from the mode at which priors are compared, and concavity is checked.
_NEAR = np.array([-5.0, 0.0, 5.0])
_FAR = np.sinh(np.arange(-6.0, 7.0))


def solve_together(fits: Mapping[int, Fit], request: QuantityLike) -> Iterator[Part]:
    """Yield the posteriors that batches give, where they are those of the single fits."""
    left = dict(fits)
    for key, solve in (_kind_of_design, _with_own_designs), (_design, _with_one_design):
        for chunk in _chunks(left, key):
            positions = list(dropwhile(lambda i: not _first_prior(fits[i], request), chunk))
            if len(positions) < 2 or not (prior := _first_prior(fits[positions[0]], request)):
                continue
            first, result = fits[positions[0]], None
            with suppress(ObjbayesError):
                result = solve(first, [fits[i].likelihood for i in positions], prior, request)
            if result is not None and result.distribution is not None:
                notes = (*prior.notes, *remarks(first.likelihood, first.prior_choice))
                solved = np.array(positions)[result.solved]
                yield Part(solved, result.distribution, prior.rule, result.method, notes)
                for i in solved.tolist():
                    del left[i]


def _chunks(fits: Mapping[int, Fit], key: Callable[[Likelihood], Hashable]) -> list[list[int]]:
    """Return the positions of two or more fits with the same key, other than None."""
    alike: dict[Hashable, list[int]] = {}
    for i, fit in fits.items():
        alike.setdefault(key(fit.likelihood), []).append(i)
    alike.pop(None, None)
    return [
        positions[start : start + _MOST_MEMBERS]
        for positions in alike.values()
        for start in range(0, len(positions) - 1, _MOST_MEMBERS)
    ]


def _first_prior(fit: Fit, request: QuantityLike) -> Density | None:
    """Return the first prior that `fit` would try, if integrating is all that it would do."""
    design, choice = fit.design, fit.prior_choice
    with suppress(ObjbayesError):
        quantity = fit.quantity(request)
        charts = design.charts(quantity)
        plain = quantity.scale.forward.smooth and charts and charts[0].complete
        if not plain or choice in rules.DATA_RULES:
            return None
        if choice == "auto":
            found = next(auto.options(design, quantity))
            return found if isinstance(found, Density) else None
        return rules.derive(design, choice, quantity) if isinstance(choice, str) else choice
    return None


def _design(likelihood: Likelihood) -> Hashable:
    """Return what data sets must share to be a plain batch."""
    own = _unmerged(likelihood)
    if own.limits is None:
        return own.design, own.weights.tobytes()
    return own.design, own.weights.tobytes(), own.limits.window.tobytes()


def _with_one_design(
    fit: Fit, parts: Sequence[Likelihood], prior: Density, request: QuantityLike
) -> Marginals:
    return marginals(_stacked([_unmerged(x) for x in parts]), prior, fit.quantity(request))


def _unmerged(likelihood: Likelihood) -> Likelihood:
    """Give each observation a row, so that data sets of one size have the same weights."""
    weights, limits = likelihood.weights, likelihood.limits
    if (
        likelihood.design.counts is not None
        or weights.sum() > _MOST_UNMERGED
        or (weights % 1).any()
    ):
        return likelihood
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    if limits is not None:
        limits = Limits(limits.kind[rows], limits.upper[rows], limits.window[:, rows])
    return replace(likelihood, z=likelihood.z[:, rows], weights=np.ones(len(rows)), limits=limits)


def _stacked(parts: Sequence[Likelihood]) -> Likelihood:
    first, limits = parts[0], [part.limits for part in parts if part.limits is not None]
    z = np.concatenate([part.z for part in parts], axis=2)
    if not limits:
        return replace(first, z=z)
    kind, upper = np.hstack([x.kind for x in limits]), np.hstack([x.upper for x in limits])
    return replace(first, z=z, limits=Limits(kind, upper, limits[0].window))


def _kind_of_design(likelihood: Likelihood) -> Hashable:
    """Return what data sets must share to be a `Stack`, or None if this one cannot join any.

    Their numbers of rows are within a factor of two, since the short ones are padded.
    """
    design, layout = likelihood.design, likelihood.design.layout
    if layout is None or isinstance(layout, Groups) or design.scheme or not likelihood.complete:
        return None
    rows, d = len(likelihood.weights), len(design.space)
    if rows < d or design.loadings.size > _MOST_LOADINGS or not (d == 1 or is_flat(design)):
        return None
    return design.model, layout.meaning, (rows - 1).bit_length()


@quietly
def _with_own_designs(
    fit: Fit, parts: Sequence[Likelihood], prior: Density, request: QuantityLike
) -> Marginals | None:
    """Solve the data sets for which the first one's quantity and prior are also their own."""
    design, quantity = fit.design, fit.quantity(request)
    if all(x.design is design for x in parts) or fit.likelihood.walled or not is_regular(design):
        return None
    # Where the covariates vary, a quantity that involves them raises an error.
    varied = replace(design, covariates=np.hstack([x.design.covariates for x in parts]))
    Fit(replace(fit.likelihood, design=varied), setting=fit.setting).quantity(request)
    chart = chart_for(fit.likelihood, prior, quantity)
    if chart is None or not chart.linear:
        return None
    derived = isinstance(fit.prior_choice, str) and prior.rule != "constant"
    if len(design.space) == 1:
        known = not derived or prior.rule in ("reference", "jeffreys")
        return _one_parameter(Stack.of(parts), prior, chart, derived) if known else None
    flat = flat_reference(design, quantity) if derived and prior.rule == "reference" else None
    known = not derived or (flat is not None and flat.log is prior.log)
    return _linear(Stack.of(parts), prior, chart) if known else None


def _one_parameter(batch: Stack, prior: Density, chart: Chart, derived: bool) -> Marginals:
    """Integrate the members whose Jeffreys prior is `prior`, or all if it is not `derived`.

    The starting values suit only the first member, so a likelihood must also be concave.
    """
    target = Target(batch, prior, chart)
    peak, others, failures = locate(target)
    mode, sd = peak.x[:, 0], np.abs(peak.basis[:, 0, 0])
    near, far = (chart.to_u(mode + steps[:, None] * sd)[0] for steps in (_NEAR, _FAR))
    slopes = np.diff(batch(batch.members, [far]), axis=0) / np.diff(_FAR)[:, None]
    good = ~(np.diff(slopes, axis=0) > _ROUNDING).any(0)
    if derived:
        own = 0.5 * np.log([batch.information(u) for u in near])
        shared = Program([prior.log], batch.design.space.u).first(near)
        good &= np.ptp(own - shared, axis=0) < 2 * prior.error
    failures |= dict.fromkeys(np.flatnonzero(~good).tolist(), NoPriorError("It is fitted alone."))
    return integrate_located(target, peak, others, failures)


def _linear(batch: Stack, prior: Density, chart: Chart) -> Marginals | None:
    """Integrate normal coefficients exactly, for the members in which rounding allows it."""
    columns = batch.maps[:, :-1] / np.linalg.norm(batch.maps[:, :-1], axis=(0, 2), keepdims=True)
    condition = np.linalg.cond(np.einsum("janl,jbnl->lab", columns, columns))
    members = np.flatnonzero(condition < _WORST_CONDITION)
    result = exactly(batch.subset(members), prior, plan_for_chart(batch, prior, chart))
    return result and replace(result, solved=members[result.solved])
