"""The Jeffreys-rule prior."""

from objbayes.models.design import Design
from objbayes.numerics.separable import additive
from objbayes.priors.density import Density
from objbayes.priors.information import TABLE_ERROR, anchor, cost_per_point, log_pivots
from objbayes.priors.nonregular import require_regular


def jeffreys_prior(design: Design) -> Density:
    """Return the prior proportional to sqrt(det I(theta)), for a regular model."""
    require_regular(design, "Jeffreys")
    cheap = cost_per_point(design) == 1
    log = additive(lambda u: log_pivots(design, u).sum(0), anchor(design), design.space.u, cheap)
    return Density("jeffreys", log, error=TABLE_ERROR)
