"""The information of independent counts from natural exponential families, without summation.

An item whose log probability is eta * y + h(y), less a normaliser, has the information
var(y) * grad(eta)' grad(eta). Its variance depends on eta alone, so one table serves any number of
parameters.
"""

from collections.abc import Sequence

import numpy as np

from objbayes.models.domains import Domain
from objbayes.models.form import Form
from objbayes.models.rules import discrete_rule
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.separable import term
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import jumps_in
from objbayes.numerics.symbolic.functions import exp

_ETA = variable("eta")
_SOMEWHERE = 0.3  # the value of each parameter and covariate at which eta is taken as 0
_WIDE = 8.0  # a family that exists at eta = +-8 is taken to exist on the whole line
_MOST_NOISE = 1e-7


def count_root(form: Form, parts: Sequence[Expr]) -> Program | None:
    """Return a program for a root (items, d) of the information, given each item's log density."""
    if not form.discrete:
        return None
    given, entries = [*form.u, *form.c], []
    for z, part, domain in zip(form.z, parts, form.domains, strict=True):
        scores = [derivative(part, x) for x in given]
        slopes = [derivative(score, z) for score in scores]
        bent = any(s.depends_on(z) for s in slopes) or any(jumps_in(s, z) for s in scores)
        if bent or not np.isfinite(domain.low):
            return None
        base = substitute(part, dict.fromkeys(given, _SOMEWHERE))
        eta = substitute(derivative(part - base, z), {z: domain.low})
        # The first weight is 1, as a rule looks for further mass if it has found less than that.
        weight = base - substitute(base, {z: domain.low}) + _ETA * (z - domain.low)
        if (log_sd := _log_sd(Program([weight], [z, _ETA]), domain)) is None:
            return None
        sd = exp(substitute(log_sd, {_ETA: eta}))
        entries += [sd * slope for slope in slopes[: len(form.u)]]
    return Program(entries, given)


def _log_sd(density: Program, domain: Domain) -> Expr | None:
    @quietly
    def function(eta: Array) -> Array:
        low, high = (np.full(eta.shape[1], end) for end in (domain.low, domain.high))
        rule = discrete_rule(density, eta, low, high)
        total = logsumexp(rule.log_weight)
        weight = np.exp(rule.log_weight - total)
        z = rule.z[0] - rule.z[0, weight.argmax(0), np.arange(len(total))]
        variance = (weight * (z - (weight * z).sum(0)) ** 2).sum(0)
        return np.where(1e-15 * np.abs(total) < _MOST_NOISE, 0.5 * np.log(variance), np.nan)

    if not np.isfinite(function(np.array([[-_WIDE, _WIDE]]))).all():
        return None
    table = term(function, np.zeros(1), [0], [_ETA])  # which is right only up to a constant
    return table - substitute(table, {_ETA: 0.0}) + float(function(np.zeros((1, 1)))[0])
