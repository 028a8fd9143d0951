"""Quadrature for a large sample, on a stand-in for its likelihood that is checked near the mode."""

from dataclasses import replace

import numpy as np

from objbayes.models.charts import Chart
from objbayes.models.condensed import condensed
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import quietly, stack
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.locating import locate
from objbayes.posterior.quadrature import Marginals, integrate_located
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_REACH = 4.0  # standard deviations from the mode at which the two are compared
_WORST_MISFIT = 2e-6


@quietly
def integrate_condensed(
    likelihood: Likelihood, prior: Density, chart: Chart, tolerance: float | None
) -> Marginals | None:
    """Integrate over a few hundred pseudo-observations, or return None if they will not serve."""
    if (short := condensed(likelihood)) is None:
        return None
    target = Target(short, prior, chart)
    peak, others, failures = locate(target, likelihood)
    if failures or others is not None:
        return None
    basis = _REACH * peak.basis[0]
    w = peak.x.T + np.hstack([0 * basis[:, :1], basis, -basis])
    u = stack(chart.to_u(*w), w[0].shape)[:, :, None]
    true, rough = (each(likelihood.members, u) for each in (likelihood, short))
    gaps = (true - rough)[(true > -np.inf) | (rough > -np.inf)]
    misfit = np.ptp(gaps) if len(gaps) > len(w) else np.inf
    if not misfit < _WORST_MISFIT + 1e-14 * np.abs(true[0, 0]):
        return None
    result = integrate_located(target, peak, None, {}, tolerance)
    if not isinstance(found := result.distribution, Interpolated):
        return None
    return replace(result, distribution=replace(found, error=found.error + misfit))
