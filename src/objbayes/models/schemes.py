"""The censoring design behind a data set: stated by the user, or read from the censored rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.models.censoring import Scheme, TypeII
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, scatter
from objbayes.numerics.memo import Memo

OPEN = np.array([[-np.inf], [np.inf]])


def with_scheme(design: Design, scheme: Scheme, weights: Array) -> Design:
    """Return the design under a scheme with a column for each row of the data."""
    plain = design.counts is None and not np.isfinite(scheme.window).any()
    if scheme.failures and (not plain or design.model.law.form.discrete):
        raise ModelError(
            "Type II censoring is supported for one sample of continuous data, with no covariates "
            "or truncation. Leave censoring= out to use the prior for complete data."
        )
    if design.counts is None:
        ends = np.vstack([scheme.limits, scheme.window])
        if (ends == ends[:, :1]).all():
            key = (*ends[:, 0], scheme.failures, scheme.size)
            recent = design.memo.get("schemes", lambda: Memo(16))
            return recent.get(key, lambda: replace(design, scheme=scheme.rows(np.arange(1))))
        design = design.rows(np.zeros(len(weights), dtype=int), weights)
    return replace(design, scheme=scheme)


def _ranges(likelihood: Likelihood) -> tuple[Array, Array, Array, Array]:
    """Return the ends of each row, the window, and which rows are left- and right-censored."""
    low, high = (end[:, 0] for end in likelihood.ends())
    window = np.tile(OPEN, len(low)) if likelihood.limits is None else likelihood.limits.window
    sides = (low < high) & np.array([low <= window[0], high >= window[1]])
    if ((low < high) & ~sides.any(0)).any():
        raise ModelError(
            "Interval-censored data do not come from a type I or type II design, so neither its "
            "information nor data like them can be derived. Leave censoring= out, and study "
            "coverage with a design of type I or II."
        )
    return low, high, window, sides


def type_one(likelihood: Likelihood, limits: Array | None = None) -> Likelihood:
    """State type I censoring at `limits` (2, rows) in z; by default, at those the data show."""
    low, high, window, sides = _ranges(likelihood)
    design, seen = likelihood.design, np.array([high, low])
    if limits is None:
        limits = np.tile(OPEN, len(low))
        pattern = design.patterns[1] if design.counts is not None else np.zeros(len(low), int)
        for side, sign in enumerate((-1, 1)):
            if sides[side].any():
                limits[side] = sign * _common_limit(sign * seen[side], sides[side], pattern)
    inside = (low >= limits[0]) & (low <= limits[1])
    agree = np.where(sides.any(0), (~sides | np.isclose(seen, limits, 1e-9, 0)).all(0), inside)
    if not agree.all():
        row = int(agree.argmin())
        z = np.append(seen[int(~sides[0, row]), row], limits[:, row])
        value, left, right = design.model.law.form.to_y([z])[0]
        state = "censored at" if sides[:, row].any() else "observed at"
        raise DataError(
            f"A unit is {state} {value:.6g}, which type I censoring outside ({left:.6g}, "
            f"{right:.6g}) does not allow. Give each unit's own limit, as in "
            "censoring=ob.TypeI(limits), with one for the uncensored units too."
        )
    return replace(
        likelihood, design=with_scheme(design, Scheme(limits, window), likelihood.weights)
    )


def _common_limit(values: Array, censored: Array, pattern: Array) -> Array:
    """Return the right limit of each row: the one that all share, or that of its covariates."""
    if censored.all():
        return values
    if values[censored].min() >= values.max():
        return np.full(len(values), values.max())
    limit = np.full(pattern.max() + 1, np.inf)
    np.minimum.at(limit, pattern[censored], values[censored])
    return np.asarray(limit[pattern])


def type_two(likelihood: Likelihood, stated: TypeII) -> Likelihood:
    """State type II censoring, checking that the test stopped at its last failure."""
    low, high, window, sides = _ranges(likelihood)
    weights, exact = likelihood.weights, low == high
    found = TypeII(max(int(weights[exact].sum()), 1), int(weights.sum()))
    if not exact.any() or sides[0].any() or (low[~exact] != low[exact].max()).any():
        raise DataError(
            "Under type II censoring the survivors are censored at the time of the last failure, "
            "and these are not. Correct the data, or state censoring='type I'."
        )
    if stated.failures not in (None, found.failures) or stated.n not in (None, found.n):
        raise DataError(
            f"The design is {stated}, but the data have {found.failures} failures among {found.n}."
        )
    scheme = Scheme(np.tile(OPEN, len(low)), window, found.failures, found.n)
    return replace(likelihood, design=with_scheme(likelihood.design, scheme, weights))


def implied(likelihood: Likelihood) -> Likelihood:
    """Return the data under the design that they suggest: type II, type I, or random censoring."""
    if likelihood.censored:
        with suppress(DataError, ModelError):
            return type_two(likelihood, TypeII())
    try:
        return type_one(likelihood)
    except DataError:
        low, high, _, sides = _ranges(likelihood)
        weights = likelihood.weights
        left, right = -_own_limits(-high, sides[0], weights), _own_limits(low, sides[1], weights)
        return type_one(likelihood, np.array([left, right]))


def _own_limits(values: Array, censored: Array, weights: Array) -> Array:
    """Return a right limit for each row under random censoring.

    A censored row keeps its own. The others take evenly spread quantiles of the Kaplan-Meier
    estimate of the limits, given that theirs was not reached.
    """
    order = np.lexsort((censored, values))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    survival = np.cumprod(1 - (censored * weights)[order] / at_risk)
    reached = np.searchsorted(-survival, -survival * (1 + scatter(1, len(order))[0]) / 2)
    limits = np.append(values[order], np.inf)[reached][np.argsort(order)]
    return np.where(censored, values, limits)
