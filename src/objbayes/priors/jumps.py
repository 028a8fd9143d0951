"""The limit of Proposition 0.1 for one parameter that moves jumps of the density.

Near the true value the likelihood ratio tends to a process that drifts, and is multiplied by a
jump's ratio of heights whenever the jump passes an observation. With A and B its integrals on the
two sides, the log prior is -E log(A + B). The Laplace transform f(x) = E exp(-A e^x) solves

    drift * f'(x) - e^x f(x) + sum of rate * (f(x + log ratio) - f(x)) = 0.
"""

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic.special import scipy_function

_STEP = 0.16
_X = _STEP * np.arange(-135.0, 125.0)
_STENCIL = np.arange(-3, 5)
_POLYNOMIALS = np.linalg.inv(np.vander(_STENCIL, increasing=True))
_LAGS = np.arange(len(_X)) - np.arange(len(_X))[:, None]


def between_ends(rates: Array) -> Array:
    """Return the prior where the only jumps are ends, which move inwards at `rates` (P, ends)."""
    inward, outward = np.maximum(rates, 0).sum(1), np.maximum(-rates, 0).sum(1)
    slope = np.maximum(np.abs(inward - outward), 1e-14 * inward)
    return np.asarray(slope * np.exp(scipy_function("psi")(1 + np.fmin(inward, outward) / slope)))


@quietly
def log_prior_of_jumps(ahead: Array, behind: Array) -> Array:
    """Return the log prior from the heights on each side of the jumps, times their speeds.

    Both have shape (P, jumps); `ahead` is the side that a jump moves into as the parameter grows.
    """
    out = np.full(len(ahead), np.nan)
    unit = ((np.sqrt(ahead) - np.sqrt(behind)) ** 2).sum(1)
    for i in np.flatnonzero(unit > 1e-5 * (ahead + behind).sum(1)):
        first, second = ahead[i] / unit[i], behind[i] / unit[i]
        both = _transform(first, second) * _transform(second, first)
        out[i] = np.log(unit[i]) - _STEP * (np.exp(-np.exp(_X)) - both).sum()
    return out


def _transform(met: Array, left: Array) -> Array:
    """Solve for f on the grid, which it enters as 1 and leaves as 0."""
    drift = (met - left).sum()
    side = 1 if drift > 0 else -1  # differences lean against the drift, which keeps them stable
    terms = [(side * _STENCIL, abs(drift) / _STEP * _POLYNOMIALS[1])]
    for rate, other in zip(met, left, strict=True):
        if rate > 0:
            whole, part = divmod(np.clip(np.log(other / rate), -60, 60) / _STEP, 1)
            weights = part ** np.arange(len(_STENCIL)) @ _POLYNOMIALS
            terms.append((int(whole) + _STENCIL, rate * weights))
    band = np.zeros(1001)
    for lags, weights in terms:
        band[500 + lags] += weights
    matrix = band[500 + _LAGS] - np.diag(np.exp(_X) + met.sum())
    return np.linalg.solve(matrix, -np.cumsum(band)[499 - np.arange(len(_X))])
