"""The prior π(β) of (37) by quadrature: it is a mixture of N(0, λI) over λ."""

import numpy as np

from objbayes.numerics.arrays import Array, logsumexp


class Shrinkage:
    """Applies that prior to normal posteriors of q coefficients, found under a flat one.

    Their means are `estimate` (q, T, members), and their covariances have the square roots `roots`
    (q, q, distinct), of which `which` (T, members) picks one. `log_mass` is the factor that the
    prior adds to the likelihood.
    """

    def __init__(self, estimate: Array, roots: Array, which: Array, tolerance: float) -> None:
        # Along the singular vectors, the coefficients are independent under both priors.
        left, sd, right = np.linalg.svd(np.where(np.isfinite(roots), roots, 0.0).transpose(2, 0, 1))
        self._right, self._which, self._sd = right, which, np.moveaxis(sd[which], 2, 0).copy()
        self._estimate = np.einsum("tnab,atn->btn", left[which], estimate)
        knee = np.log1p(self._sd[0] ** 2 + (self._estimate**2).sum(0))
        self._scale, self._log_weight = _mixing_rule(knee, len(estimate), tolerance)
        for one, spread in zip(self._estimate, self._sd, strict=True):
            total = self._scale + spread**2
            self._log_weight -= 0.5 * (np.log(total) + one**2 / total)
        self.log_mass = logsumexp(self._log_weight)

    def shares(self) -> Array:
        """Return the posterior probabilities of the J nodes of λ, of shape (J, T, members)."""
        return np.asarray(np.exp(self._log_weight - self.log_mass))

    def turned(self, axes: Array) -> Array:
        """Restate loadings (l, q, T, members) on standard normal items for the independent ones."""
        return np.asarray(np.einsum("catn,tnba->cbtn", axes, self._right[self._which]))

    def moments(self) -> tuple[Array, Array]:
        """Return the means and variances of those items at each λ, of shape (q, J, T, members)."""
        total = self._scale + (self._sd**2)[:, None]
        return -(self._sd * self._estimate)[:, None] / total, self._scale / total


def _mixing_rule(knee: Array, q: int, tolerance: float) -> tuple[Array, Array]:
    """Return nodes of λ and their log weights, for π(β) as a mixture of N(0, λI) in q dimensions.

    The trapezoid rule runs in log λ, and speeds up beyond `knee`, where the tail is a plain power.
    """
    knee = np.where(np.isfinite(knee), knee, 0.0) + 1.5
    low, high = np.maximum(-np.log(40 + 4 * q), knee - 70), knee + np.log(2 + 45 / (q - 1))
    widest = 7.6 / -np.log(tolerance) / np.sqrt(1 + q / 8)  # the error falls as exp(-c / step)
    count = int((high - low).max() / widest) + 2
    step = (high - low) / (count - 1)
    s = low + step * np.arange(count)[:, None, None]
    speed = np.exp(s - knee)
    scale = np.exp(s + speed)
    return scale, np.log(step * (1 + speed)) + 0.5 * (s + speed - 1 / scale)
