"""The factor by which a prior must change along the profile for q_B to equal q_f."""

from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline

from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.regularity import not_applicable
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic import Expr, Operation
from objbayes.numerics.symbolic.functions import asinh
from objbayes.priors.density import Density

_STEP, _BATCH, _FARTHEST = 0.06, 50, 9.0  # of the knots, in asinh(standard errors)
_ENOUGH, _LEAST = 12.0, 3.5  # values of |r|: the end of the knots, and the least they must reach


class Factor:
    """A log factor as a function of v: a spline through the knots, continued along its tangents."""

    def __init__(self, centre: float, se: float, t: Array, values: Array) -> None:
        spline = make_interp_spline(t, values, k=7)
        self._centre, self._se = centre, se
        slopes = spline(t[[0, -1]], 1) / np.cosh(t[[0, -1]])

        @cache
        def operation(order: int) -> Operation:
            def evaluate(x: Array) -> Array:
                inside = np.clip(x, t[0], t[-1])
                beyond = np.sinh(x) if order % 2 == 0 else np.cosh(x)
                beyond = beyond - (0 if order else np.sinh(inside))
                line = np.where(x < t[0], *slopes) * beyond
                value = spline(inside, order)
                return np.asarray(np.where(x == inside, value, line + (0 if order else value)))

            return Operation("spline", evaluate, [lambda r, x: operation(order + 1)(x)])

        self._operation = operation(0)

    def __call__(self, v: Expr) -> Expr:
        return self._operation(asinh((v - self._centre) / self._se))


@quietly
def log_factor(likelihood: Likelihood, quantity: Quantity, base: Density) -> Factor:
    """Return log(q_B / q_f) under `base`, which is 0 at the m.l.e."""
    frequentist = Pivot(likelihood, quantity)
    profile = frequentist.profile
    for refusal in frequentist.failures.values():
        raise refusal
    bayesian, members = Pivot.on(profile, "rstar", base), np.zeros(_BATCH, dtype=int)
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
                    raise not_applicable(
                        f"the profile likelihood ends or turns at {quantity.name} = {place:.6g}"
                    )
                break
    t, values = np.array(sorted(knots.items())).T
    return Factor(centre, se, t, values)
