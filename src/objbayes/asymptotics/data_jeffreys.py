"""The data-dependent Jeffreys prior."""

import numpy as np

from objbayes.asymptotics.regularity import estimate
from objbayes.asymptotics.tangent import Canonical
from objbayes.errors import NoPriorError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter
from objbayes.numerics.tables import direct
from objbayes.priors.density import Density

_NEGLIGIBLE, _LIKELY = 35.0, 6.0  # falls in the log likelihood
_FAR = 14.0  # on a log scale


@quietly
def data_jeffreys_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return the root determinant of the observed information in the canonical parameter."""
    best, space = estimate(likelihood), likelihood.design.space
    for refusal in best.failures.values():
        raise refusal.as_missing("data_jeffreys")
    canonical = Canonical(likelihood, best.u)

    def log_density(u: Array) -> Array:
        members = np.zeros(u.shape[1], dtype=int)
        sign, size = np.linalg.slogdet(canonical.information(members, u.T))
        # Far from the data the information is a small difference of large terms.
        known = likelihood(likelihood.members, u[:, :, None])[:, 0] > best.value - _NEGLIGIBLE
        known &= (np.abs(u - best.u.T)[[d.transformed for d in space.domains]] < _FAR).all(0)
        return np.where(known & ~np.isnan(size), np.where(sign > 0, size / 2, -np.inf), np.nan)

    offsets = scatter(len(space), 120) * np.repeat([2.0, 4.0, 8.0], 40)
    u = best.u.T + np.linalg.cholesky(best.covariance[0]) @ offsets
    likely = likelihood(likelihood.members, u[:, :, None])[:, 0] > best.value - _LIKELY
    if (negative := likely & ~np.isfinite(log_density(u))).any():
        raise NoPriorError(
            "The data_jeffreys prior does not exist for these data: the observed information in "
            f"the canonical parameter is negative at {space.describe(u[:, negative.argmax()])}, "
            "where the likelihood is not small. Use prior='strong_matching' or 'jeffreys'."
        )
    return Density(
        "data_jeffreys",
        direct(log_density, len(space))(*space.u),
        notes=("This prior is data-dependent.",),
    )
