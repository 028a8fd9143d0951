"""The prior under which the Bayesian and frequentist r* are equal."""

import numpy as np
from scipy.interpolate import make_interp_spline

from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.profile import Profile
from objbayes.asymptotics.regularity import NotApplicableError
from objbayes.errors import AccuracyError, NoPriorError
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import quietly
from objbayes.numerics.splines import continued
from objbayes.numerics.symbolic import Operation, constant
from objbayes.priors.density import Density
from objbayes.priors.jeffreys import jeffreys_prior
from objbayes.priors.reference import reference_prior

_STEP, _BATCH, _FARTHEST = 0.06, 50, 9.0  # of the knots, in asinh(standard errors)
_ENOUGH, _LEAST = 12.0, 3.5  # values of |r|: the end of the knots, and the least they must reach
_ERROR = 1e-7  # of the interpolated log factor
_FLAT = Density("flat", constant(0))


def strong_matching_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return a prior under which the Bayesian and frequentist r* for `quantity` are equal.

    That fixes it along the profile only. Across the profile it follows the reference prior.
    """
    design, profile = likelihood.design, Profile(likelihood, quantity)
    for refusal in profile.failures.values():
        raise refusal.as_missing("strong_matching")
    base = reference_or_jeffreys(design, quantity) if len(design.space) > 1 else _FLAT
    factor, centre, se = _log_factor(profile, base), float(profile.centre[0]), float(profile.se[0])
    chart = base.chart if base.chart and base.chart.quantity is quantity else None
    in_chart = None if chart is None else base.seen_in(chart) + factor((chart.w[0] - centre) / se)
    log, note = base.log + factor((quantity.v - centre) / se), "This prior is data-dependent."
    return Density("strong_matching", log, chart, in_chart, base.error + _ERROR, (note,))


def reference_or_jeffreys(design: Design, quantity: Quantity) -> Density:
    """Return the prior that a matching prior follows, as far as matching leaves it free."""

    def derive() -> Density:
        try:
            return reference_prior(design, quantity)
        except (NoPriorError, AccuracyError):
            return jeffreys_prior(design)

    return design.memo.get(("reference or jeffreys", quantity), derive)


@quietly
def _log_factor(profile: Profile, base: Density) -> Operation:
    """Return log(q_B / q_f) under `base`, as a function of standard errors from the m.l.e."""
    frequentist, bayesian = Pivot(profile), Pivot(profile, "rstar", base)
    quantity, members = profile.quantity, np.zeros(_BATCH, dtype=int)
    centre, se = float(profile.centre[0]), float(profile.se[0])
    knots = {0.0: 0.0}
    for side in (-1, 1):
        depth = 0.0
        for first in np.arange(0, _FARTHEST, _STEP * _BATCH):
            t = side * (first + _STEP * np.arange(1, _BATCH + 1))
            step = profile.at(members, centre + se * np.sinh(t))
            values = np.log(bayesian.q(members, step) / frequentist.q(members, step))
            r = np.abs(profile.root(members, step))
            flat = np.abs(step.slope * se * np.sinh(t)) < 1e-4
            good = np.logical_and.accumulate(np.isfinite(values + r) & (r < _ENOUGH) & ~flat)
            knots.update(zip(t[good].tolist(), values[good].tolist(), strict=True))
            depth = max([depth, *r[good]])
            if not good.all():
                stop = good.sum()
                if depth < _LEAST and not flat[stop] and not r[stop] >= _ENOUGH:
                    place = quantity.scale.value(centre + se * np.sinh(t[stop]))
                    raise NotApplicableError(
                        f"the profile likelihood ends or turns at {quantity.name} = {place:.6g}"
                    ).as_missing("strong_matching")
                break
    t, values = np.array(sorted(knots.items())).T
    return continued(make_interp_spline(np.sinh(t), values, k=7))
