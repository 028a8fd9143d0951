"""Chooses the route to a quantity's marginal posterior."""

import numpy as np

from objbayes.errors import AccuracyError, ImproperPosteriorError, ModelError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.quadrature import MOST_PARAMETERS, Marginals, integrate
from objbayes.priors.density import Density


def marginals(
    likelihood: Likelihood, prior: Density, quantity: Quantity, tolerance: float | None = None
) -> Marginals:
    """Return the posterior of `quantity` for each data set, or the reason why it has none."""
    design = likelihood.design
    charts = design.charts(quantity)
    if len(design.space) > MOST_PARAMETERS:
        raise ModelError(
            f"The model has {len(design.space)} parameters; the limit is {MOST_PARAMETERS}."
        )
    if not charts:
        raise ModelError(
            f"{quantity.name} is monotone in no parameter. Ask for a monotone quantity, and "
            "transform its interval."
        )
    return integrate(
        likelihood, prior, prior.chart if prior.chart in charts else charts[0], tolerance
    )


def marginal(
    likelihood: Likelihood, prior: Density, quantity: Quantity
) -> tuple[Distribution, str]:
    """Return the posterior of `quantity` for one data set and the route's name, or raise."""
    design = likelihood.design
    result = marginals(likelihood, prior, quantity)
    if isinstance(result.failures.get(0), AccuracyError):
        # A divergence that is a thin spike in one chart is a tail in another.
        for name in design.space.names:
            other = marginals(likelihood, prior, design.quantity(name))
            if isinstance(other.failures.get(0), ImproperPosteriorError):
                raise other.failures[0]
    distribution = result.single()
    if not any(chart.complete for chart in design.charts(quantity)):
        whole = marginals(likelihood, prior, design.quantity(design.space.names[0]))
        whole.single()
        lost = -np.expm1(result.log_mass[0] - whole.log_mass[0])
        if lost > 1e-5 + distribution.error[0]:
            raise ModelError(
                f"{quantity.name} is infinite, undefined or at the end of its range with posterior "
                f"probability {lost:.2g}, so it has no interval. Ask for a quantile instead."
            )
    return distribution, result.method
