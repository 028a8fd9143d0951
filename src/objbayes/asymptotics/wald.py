"""The normal approximation to the maximum-likelihood estimate."""

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.asymptotics.profile import Profile
from objbayes.models.domains import real
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly


def normal_density(z: Array) -> Array:
    """Return the standard normal density."""
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


class Wald:
    """The estimate is normal where the quantity is unbounded or, if `plain`, on its own scale.

    Arrays have shape (Q, members), with NaN for the `failures`.
    """

    def __init__(self, profile: Profile, plain: bool = False) -> None:
        self.failures = profile.failures
        self._scale = Scale.of(real) if plain else profile.quantity.scale
        self._centre = profile.estimate if plain else profile.centre
        self._se = profile.estimate_se if plain else profile.se

    @quietly
    def statistic(self, x: Array) -> Array:
        """Return the number of standard errors by which the estimate exceeds `x`."""
        return np.asarray((self._centre - self._scale.coordinate(x)) / self._se)

    def tails(self, x: Array) -> Array:
        """Return the confidence below `x` and above it, stacked."""
        z = self.statistic(x)
        return np.stack([ndtr(-z), ndtr(z)])

    @quietly
    def density(self, x: Array) -> Array:
        """Return the derivative of the confidence below `x`."""
        z, stretch = self.statistic(x), self._scale.log_slope(self._scale.coordinate(x))
        return np.where(np.isinf(z), 0.0, normal_density(z) * np.exp(-stretch) / self._se)

    @quietly
    def quantile(self, p: Array) -> Array:
        """Return the limits that have confidence `p` below them."""
        return self._scale.value(self._centre + ndtri(p) * self._se)
