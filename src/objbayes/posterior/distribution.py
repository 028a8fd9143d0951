"""One-dimensional posteriors, for a batch of data sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.models.scales import Scale, V
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import Curves
from objbayes.numerics.symbolic import Program
from objbayes.numerics.symbolic.functions import absolute, log, softplus

_REMOTE = 25.0  # in t: about 300,000 times the width of the posterior


class Shape(Protocol):
    """A batch of distributions. Arguments and results have shape (Q, members)."""

    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""

    def logpdf(self, x: Array) -> Array:
        """Return the log density, or the log probability if X is discrete."""

    def quantile(self, p: Array) -> Array:
        """Invert the cdf. Probabilities 0 and 1 give the ends of the possible range."""


class Distribution(Shape, Protocol):
    """What every route returns."""

    @property
    def error(self) -> Array:
        """The numerical error of each member's cdf."""

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order for a single member: infinite, or NaN if it is undefined."""


_Shape = TypeVar("_Shape", bound=Shape)


@dataclass(frozen=True)
class Scaled(Generic[_Shape]):
    """The distribution of scale(v), given that of v, except for its moments."""

    curves: _Shape
    scale: Scale
    error: Array

    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        return self.curves.tails(self.scale.coordinate(x))

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log density."""
        v = self.scale.coordinate(x)
        return np.where(np.isinf(v), -np.inf, self.curves.logpdf(v) - self.scale.log_slope(v))

    def quantile(self, p: Array) -> Array:
        """Invert the cdf."""
        x = self.scale.value(self.curves.quantile(p))
        return np.where(p <= 0, self.scale.low, np.where(p >= 1, self.scale.high, x))


@dataclass(frozen=True)
class Interpolated(Scaled[Curves]):
    """The distribution of scale(v), from the interpolated log density of v.

    `reweighted(tilt)` interpolates that density times exp(tilt(v)), looking far into both tails.
    Moments need it, because they depend on parts that carry no probability.
    """

    reweighted: Callable[[Callable[[Array], Array]], Curves]

    @quietly
    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order."""
        scale, curves = self.scale, self.curves
        size = np.abs(self.quantile(np.array([[0.25], [0.75]]))).max().clip(1e-300, 1e300)
        tilt = Program([order * softplus(log(absolute(scale.forward)) - np.log(size))], [V])
        if np.isinf(scale.high - scale.low):
            curves = self.reweighted(lambda v: np.asarray(tilt(v)[0]))
            below, above = curves.open[:, 0]
            if not curves.relative_error[0] < 1e-3:  # it may have risen until it overflowed
                summit = curves.t[np.fmax(curves.height, -np.inf).argmax()]
                below, above = below or summit < -_REMOTE, above or summit > _REMOTE
            if below or above:
                return float(
                    np.where(below, (-np.inf) ** order, 0.0) + np.where(above, np.inf, 0.0)
                )
            if not curves.relative_error[0] < 1e-3:
                raise AccuracyError(
                    "This moment depends on a tail too far out to compute. Use the median and an "
                    "interval instead."
                )
        v, log_weight = curves.rule()
        log_weight += curves.logpdf(v)
        if curves is not self.curves:
            log_weight += curves.log_mass - self.curves.log_mass - tilt(v)[0]
        difference = scale.value(v) - about
        terms = np.sign(difference) ** order * np.exp(
            log_weight + order * np.log(np.abs(difference))
        )
        return float(terms[log_weight > -np.inf].sum())
