"""The parameters that fit best when a quantity is held at a value."""

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.peaks import climb
from objbayes.posterior.modes import first_modes
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_STEPS = 4  # from the mode to the value


@quietly
def fitted_at(likelihood: Likelihood, prior: Density, quantity: Quantity, x: Array) -> Array:
    """Return u, of shape (Q, d, members), at the posterior mode given that the quantity is x."""
    design, members = likelihood.design, likelihood.members
    charts = design.charts(quantity)
    chart = prior.chart if prior.chart in charts else (charts or [design.plain_chart])[0]
    target = Target(likelihood, prior, chart)
    peak = first_modes(target)[0]
    if not charts:  # the quantity cannot be held fixed
        return np.repeat(peak.x.T[None], len(x), axis=0)
    covariance = peak.basis @ peak.basis.mT
    slope = covariance[:, 1:, 0] / covariance[:, :1, 0]
    spread = np.sqrt(
        np.diagonal(covariance, axis1=1, axis2=2)[:, 1:] - slope * covariance[:, 1:, 0]
    )
    points = []
    for goal in quantity.scale.coordinate(x):
        stride = np.where(np.isfinite(goal), goal - peak.x[:, 0], 0.0) / _STEPS
        v, rest, move = peak.x[:, 0], peak.x[:, 1:], 0.5 * slope * stride[:, None]
        basis = np.nan_to_num(spread, nan=0.1)[:, None] * np.eye(rest.shape[1])
        for _ in range(_STEPS):
            v = v + stride

            def section(who: Array, others: Points, v: Array = v) -> Array:
                return target(who, [v[None, who], *others])

            if rest.size:
                ahead = section(members, (rest + move).T[:, None])[0]
                start = np.where(np.isfinite(ahead)[:, None], rest + move, rest)
                found = climb(section, members, start, basis, spacing=0.05, tolerance=0.01)
                rest, move, basis = found.x, found.x - rest, found.basis
        points.append(stack(chart.to_u(v, *rest.T), v.shape))
    return np.array(points)
