"""A sample as a channel: the probabilities of finitely many outcomes at each parameter value."""

import numpy as np

from objbayes.models.law import Law
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic.special import scipy_function

_MOST_OUTCOMES = 1024
_MOST_COUNTS = 6000
_GAUSS, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@quietly
def channel(law: Law, u: Array, size: int) -> tuple[Array, bool] | None:
    """Return probabilities (outcomes, points) for `size` observations, and whether none is pooled.

    `u` holds values of the one parameter. The result is None if the outcomes cannot be listed:
    more than one observation needs a sum that is sufficient.
    """
    nodes = _outcomes(law, u)
    if nodes is None:
        return None
    z, log_weight = nodes[0][:, None], nodes[1][:, None]
    log = stack(law.form.density(z, u), (len(z), len(u)))[0] + log_weight
    low, high = law.bounds(u[None])
    log = np.where((z >= low) & (z <= high), np.fmax(log, -np.inf), -np.inf)
    log = log[log.max(1) > -34]
    single = np.exp(log)
    if not (np.abs(single.sum(0) - 1) < 1e-6).all():
        return None
    if size == 1:
        return single / single.sum(0), True
    if (statistic := _sufficient(log)) is None:
        return None
    total, exact = _summed(*_on_lattice(single, statistic), size)
    total = total[total.max(1) > 1e-14]
    return total / total.sum(0), exact


def _outcomes(law: Law, u: Array) -> tuple[Array, Array] | None:
    """Return values of z that carry the mass at every u, with the logs of their weights."""
    some = u[np.unique(np.linspace(0, len(u) - 1, 13).astype(int))][None]
    domain = law.form.domains[0]
    if law.form.discrete and domain.high - domain.low < _MOST_COUNTS:
        z = np.arange(domain.low, domain.high + 1)
        return z, np.zeros(len(z))
    p = scipy_function("ndtr")(np.linspace(-6.3, 6.3, 100))
    cuts = np.unique(law.quantile(np.tile(p[:, None], some.shape[1]), some))
    if not np.isfinite(cuts).all() or (law.form.discrete and np.ptp(cuts) > _MOST_COUNTS):
        return None
    if law.form.discrete:
        z = np.arange(cuts[0], cuts[-1] + 1)
        return z, np.zeros(len(z))
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + _GAUSS)).ravel(), np.log(half * _WEIGHTS).ravel()


def _sufficient(log: Array) -> Array | None:
    """Return t, if the log probabilities are t * eta(u) plus terms in the outcome or u alone."""
    if not np.isfinite(log).all():
        return None
    centred = log - log[0] - log[:, :1] + log[0, 0]
    row, column = np.unravel_index(np.abs(centred).argmax(), centred.shape)
    statistic = centred[:, column] / centred[row, column]
    misfit = np.abs(centred - np.outer(statistic, centred[row])).max()
    return np.asarray(statistic) if misfit <= 1e-10 * np.abs(log).max() else None


def _on_lattice(single: Array, statistic: Array) -> tuple[Array, bool]:
    """Return the distribution of the statistic on equal steps, and whether it was on them."""
    t = (statistic - statistic.min()) / np.ptp(statistic)
    step = np.diff(np.unique(t.round(9))).min()
    place = t * round(1 / step)
    exact = step > 1 / _MOST_COUNTS and bool(np.abs(place - place.round()).max() < 1e-5)
    return _spread(single, place.round() if exact else t * _MOST_OUTCOMES), exact


def _spread(probabilities: Array, place: Array) -> Array:
    """Share each row between the whole numbers on either side of its `place`."""
    below = np.floor(place).astype(int)
    out = np.zeros((below.max() + 2, probabilities.shape[1]))
    np.add.at(out, below, probabilities * (1 + below - place)[:, None])
    np.add.at(out, below + 1, probabilities * (place - below)[:, None])
    return out


def _summed(power: Array, exact: bool, size: int) -> tuple[Array, bool]:
    """Add `size` independent copies by repeated doubling, pooling outcomes if they get too many."""
    total = np.ones((1, power.shape[1]))
    while size:
        size, odd = divmod(size, 2)
        total = _convolve(total, power) if odd else total
        power = _convolve(power, power) if size else power
        while max(len(total), len(power)) > (_MOST_COUNTS if exact else 2 * _MOST_OUTCOMES):
            total, power = (_spread(x, np.arange(len(x)) / 2) for x in (total, power))
            exact = False
    return total, exact


def _convolve(first: Array, second: Array) -> Array:
    length = len(first) + len(second) - 1
    padded = 1 << (length - 1).bit_length()
    spectrum = np.fft.rfft(first, padded, axis=0) * np.fft.rfft(second, padded, axis=0)
    out = np.maximum(np.fft.irfft(spectrum, padded, axis=0)[:length], 0)
    kept = np.flatnonzero(out.max(1) > 1e-14)
    return np.asarray(out[kept[0] : kept[-1] + 1])


def pooled(probabilities: Array) -> Array:
    """Return a channel with half the resolution, which shows what pooling costs."""
    return _spread(probabilities, np.arange(len(probabilities)) / 2)


@quietly
def divergences(probabilities: Array, marginal: Array) -> Array:
    """Return the Kullback-Leibler divergence of each column from `marginal`."""
    ratio = np.log(np.maximum(probabilities, 1e-300) / np.maximum(marginal, 1e-300)[:, None])
    return np.asarray((probabilities * ratio).sum(0))


def mutual_information(probabilities: Array, weights: Array) -> float:
    """Return the expected information of the prior with `weights` on the columns."""
    return float(weights @ divergences(probabilities, probabilities @ weights))
