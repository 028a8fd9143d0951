"""Finds a divergence that is due to a prior which outgrows every power of a shape parameter."""

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Program
from objbayes.priors.density import Density
from objbayes.priors.growth import far_shapes, runaway_shape


@quietly
def probe_runaway(likelihood: Likelihood, prior: Density, peak: Array) -> dict[int, str]:
    """Return the direction of divergence of each member whose log posterior far exceeds `peak`.

    A ray from the mode can miss it, by leaving the support. Here the location and scale follow the
    shape, so that the distribution stays on the data.
    """
    design = likelihood.design
    if not design.identical or (found := runaway_shape(design, prior)) is None:
        return {}
    (i, side), d, z = found, len(design.space), likelihood.z[0]
    centres = np.array([z.min(0), z.max(0)])[:, None]
    log_scale = np.log(likelihood.summary[1][0])
    standard = far_shapes(design, i, side)[:, :, None]
    u = stack(design.model.law.symmetry.placement(*standard, centres, log_scale)[:d])
    flat = u.reshape(d, -1, u.shape[-1])
    values = likelihood(likelihood.members, flat) + Program([prior.log], design.space.u)(*flat)[0]
    near, far = values.reshape(u.shape[1:]).transpose(1, 0, 2)
    endless = ((far > near) & (far > peak + 100)).any(0)
    scale = Scale.of(design.space.domains[i])
    limit = f"{scale.high if side > 0 else scale.low:g}".replace("inf", "infinity")
    return dict.fromkeys(map(int, np.flatnonzero(endless)), f"{design.space.names[i]} -> {limit}")
