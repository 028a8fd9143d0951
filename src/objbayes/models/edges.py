"""How the density behaves at the ends of a support that moves with the parameters."""

from functools import cached_property

import numpy as np

from objbayes.models.law import Law
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Program, derivative

_STEPS = np.array([2.0**-20, 2.0**-21, 2.0**-22, 2.0**-23])[:, None]  # of the density's own width


class Edges:
    """Describes the density as C * distance ** power near the lower and upper ends of its support.

    The Fisher information is infinite, or misleading, where an end moves and its power is at most
    1. A power of 0 is a jump.
    """

    def __init__(self, law: Law) -> None:
        form = law.form
        assert form.bounds is not None
        self.law = law
        slopes = [derivative(bound, u) for bound in form.bounds for u in form.u]
        self._slopes = Program(slopes, [*form.u, *form.c])

    @quietly
    def _shape(self, standard: Array) -> tuple[Array, Array]:
        """Return the powers and log C, of shape (2, P), by extrapolating to each end."""
        low, high = self.law.bounds(standard)
        width = np.fmin(high - low, 1.0)
        ends = np.array([low, high])[:, None]
        z = ends + np.array([1.0, -1.0])[:, None, None] * _STEPS * width
        log_distance = np.log(np.abs(z - ends))
        values = stack(self.law.form.density(z, *standard), z.shape)[0]
        slopes = np.diff(values, axis=1) / np.diff(log_distance, axis=1)
        power = 2 * slopes[:, -1] - slopes[:, -2]
        simple = np.round(power * 12) / 12
        power = np.where(np.abs(power - simple) < 1e-4, simple, power)
        height = values - power[:, None] * log_distance
        return power, 2 * height[:, -1] - height[:, -2]

    @cached_property
    @quietly
    def powers(self) -> Array:
        """The power at each end: inf if the end is fixed or harmless, and NaN if it varies."""
        form = self.law.form
        assert form.bounds is not None
        given = np.vstack([1.5 * scatter(len(form.u), 8), 1.5 + scatter(len(form.c), 8)])
        power = np.nan_to_num(self._shape(self.law.standardised(given)[0])[0], nan=np.inf)
        moves = np.array([bound.depends_on(*form.u) for bound in form.bounds])
        power = np.where(moves[:, None] & (power <= 1), power, np.inf)
        return np.where(np.isclose(power, power[:, :1], atol=1e-4).all(1), power[:, 0], np.nan)

    @quietly
    def rates(self, given: Array) -> Array:
        """Return how fast each end moves inwards with u, of shape (P, 2, d).

        The unit is the distance within which the most extreme observation falls. An end that does
        not limit the rate of estimation has a row of zeros.
        """
        standard, _, scale = self.law.standardised(given)
        d, least = len(self.law.form.u), self.powers.min()
        crowding = np.exp(self._shape(standard)[1] / (least + 1)) / scale[0]
        slopes = stack(self._slopes(*given), given[0].shape).reshape(2, d, -1)
        rates = slopes * (np.array([[1.0], [-1.0]]) * crowding)[:, None]
        return np.where((self.powers == least)[:, None, None], rates, 0.0).transpose(2, 0, 1)
