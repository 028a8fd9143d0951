"""The information that lies beside a moving end of the support at which the density vanishes.

If the density is a power alpha - 1 of the distance to the end, the squared score times it is a
power alpha - 3. For alpha near 2 much of the information is nearer to the end than floating point
resolves, so the last stretch is integrated as that power.
"""

import numpy as np

from objbayes.models.form import Form
from objbayes.models.rules import Rule, continuous_rule
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Program, variable
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import log1p

_GAP = 2e-8
_POWERS = (2.001, 9.0)  # beyond these the information is infinite, or needs no care


class Vanishing:
    """Rules for the squared score of a continuous scalar observation."""

    def __init__(self, form: Form) -> None:
        self.form, end = form, variable("end")
        tilt = log1p(1 / square(form.z[0] - end))
        self._tilt = Program([tilt], [form.z[0], end])
        self._tilted = Program([form.logpdf + form.log_jacobian + tilt], [*form.inputs, end])

    def ends(self, given: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the side (-1 or 1; 0 for neither) at which each point needs care, and alpha."""
        side, alpha = np.zeros(len(low)), np.zeros(len(low))
        for sign, end, bound in zip((-1, 1), (low, high), self.form.bounds or (), strict=True):
            if bound.depends_on(*self.form.u):
                z = end - sign * _GAP * np.fmax(np.abs(end), 1) * np.array([[1.0], [20.0]])
                near, far = stack(self.form.density(z, *given), z.shape)[0]
                power = 1 + (far - near) / np.log((z[1] - end) / (z[0] - end))
                wanted = (power > _POWERS[0]) & (power < _POWERS[1])
                side, alpha = np.where(wanted, sign, side), np.where(wanted, power, alpha)
        return side, alpha

    def rule(self, given: Array, low: Array, high: Array, side: Array, alpha: Array) -> Rule:
        """Return a rule whose last node stands for all that is within a small gap of the end."""
        end = np.where(side < 0, low, high)
        stop = end - side * _GAP * np.fmax(np.abs(end), 1)
        bounds = np.where(side < 0, stop, low), np.where(side < 0, high, stop)
        rule = continuous_rule(self._tilted, np.vstack([given, end]), *bounds)
        last = self.form.density(stop, *given)[0] + np.log(np.abs(stop - end) / (alpha - 2))
        log_weight = rule.log_weight - self._tilt(rule.z[0], end)[0]
        return Rule(np.hstack([rule.z, stop[None, None]]), np.vstack([log_weight, last]))
