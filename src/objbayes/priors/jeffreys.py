"""The Jeffreys-rule prior."""

import numpy as np

from objbayes.models.design import Design
from objbayes.numerics import grids
from objbayes.numerics.arrays import Array
from objbayes.numerics.separable import additive, from_lattice, tied_blocks
from objbayes.priors.density import Density
from objbayes.priors.information import TABLE_ERROR, anchor, cost_per_point, log_pivots
from objbayes.priors.nonregular import require_regular

_ROUGHEST = 0.2  # the largest error of the log density in rough_jeffreys


def jeffreys_prior(design: Design, rough: bool = False) -> Density:
    """Return the prior proportional to sqrt(det I(theta)), for a regular model.

    With `rough`, three parameters that do not separate share one coarse lattice, whose cost is
    bounded. The result is then a prior in its own right, named rough_jeffreys.
    """
    require_regular(design, "Jeffreys")

    def log_root(u: Array) -> Array:
        return np.asarray(log_pivots(design, u).sum(0))

    point, u, cheap = anchor(design), design.space.u, cost_per_point(design) == 1
    if rough and cheap and len(u) == 3 and len(tied_blocks(log_root, point)) == 1:
        nodes = grids.points(3)
        values = log_root(nodes.reshape(3, -1)).reshape(nodes.shape[1:])
        log, error = from_lattice(log_root, values, u)
        if error < _ROUGHEST:
            note = f"Its log density is within about {error:.1g} of the Jeffreys prior's."
            return Density("rough_jeffreys", log, notes=(note,))
    return Density("jeffreys", additive(log_root, point, u, cheap), error=TABLE_ERROR)
