"""Tolerance limits: a prediction interval, widened until it probably holds a given share."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.mixture import Mixture

# An interval's width is the log odds of its predictive probability.
_NARROWEST, _WIDEST = -12.0, 25.0
_PANELS = np.concatenate([np.arange(_NARROWEST, -3), np.arange(-3, _WIDEST, 0.1)])


@quietly
def widened(
    mixture: Mixture,
    prediction: Distribution,
    sides: tuple[bool, bool],
    content: float,
    level: float,
) -> tuple[float, float, float]:
    """Return limits that hold `content` with probability `level`, and that probability's error.

    `sides` says which of the lower and upper limits is finite.
    """
    form, weights = mixture.form, mixture.weights

    def limits(width: float) -> Array:
        beyond = np.array(sides) / sum(sides) / (1 + np.exp(width))
        return prediction.quantile(np.array([[beyond[0]], [1 - beyond[1]]]))[:, 0]

    def in_z(width: float) -> Array:
        return np.asarray(form.to_z([limits(width)])[0])

    known: dict[bytes, Array] = {}
    closed = form.discrete or form.model.logcdf or form.model.logsf
    needed = None if closed else _widths_needed(mixture, in_z, content, level)

    def enough(width: float) -> Array:
        """Return each replicate's part of the probability that the limits hold the content."""
        if needed is not None:
            return np.asarray((weights * (needed <= width)).sum(0))
        if (key := (z := in_z(width)).tobytes()) not in known:
            share = mixture.cdf(z[1]) - mixture.cdf(z[0] - form.discrete)
            known[key] = (weights * (share >= content)).sum(0)
        return known[key]

    low, high = _NARROWEST, _WIDEST
    for _ in range(22):
        middle = (low + high) / 2
        low, high = (low, middle) if enough(middle).sum() >= level else (middle, high)
    if high == _WIDEST:
        raise AccuracyError(
            f"The limits for a content of {content:g} at level {level:g} lie too far out to "
            "compute. Lower either, or add data."
        )
    first, last = limits(high).tolist()
    return first, last, float(mixture.error(enough(high)) + weights.max())


def _widths_needed(
    mixture: Mixture, limits: Callable[[float], Array], content: float, level: float
) -> Array:
    """Return the width at which each point's share reaches `content`, for a model with no cdf.

    The density is integrated outwards from the median by Simpson's rule.
    """
    needed, share = np.full(mixture.weights.shape, np.inf), np.zeros(mixture.weights.shape)
    inner = limits(_PANELS[0])
    at_inner = mixture.each(inner)
    for start, stop in pairwise(_PANELS):
        outer = limits(stop)
        at_outer, at_middle = mixture.each(outer), mixture.each((inner + outer) / 2)
        gain = np.tensordot(np.abs(outer - inner) / 6, at_inner + 4 * at_middle + at_outer, 1)
        passed = (share < content) & (share + gain >= content)
        needed[passed] = (start + (stop - start) * (content - share) / gain)[passed]
        share, inner, at_inner = share + gain, outer, at_outer
        if mixture.weights[needed < np.inf].sum() > level:
            break
    return needed
