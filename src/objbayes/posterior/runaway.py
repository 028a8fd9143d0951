"""Finds divergences that lie where a shape parameter is extreme, off every ray from the mode."""

from itertools import permutations, product

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.peaks import Peak
from objbayes.numerics.symbolic import Program
from objbayes.posterior.propriety import limit_of
from objbayes.posterior.target import Target
from objbayes.priors.density import Density
from objbayes.priors.shapes import far_shapes, runaway_shape

_DISTANCES, _OFFSET = np.array([100.0, 200.0, 300.0]), 11.0


@quietly
def probe_runaway(likelihood: Likelihood, prior: Density, peak: Array) -> dict[int, str]:
    """Return the direction of divergence of each member whose log posterior far exceeds `peak`.

    This is for a prior that outgrows every power of a shape. A ray from the mode can miss it,
    by leaving the support. Here the location and scale follow the
    shape, so that the distribution stays on the data.
    """
    design = likelihood.design
    if (found := runaway_shape(design, prior)) is None:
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


@quietly
def probe_offset_rays(target: Target, members: Array, peak: Peak) -> dict[int, str]:
    """Follow each logarithmic coordinate out, with another one held far from the mode.

    A small shape can flatten the likelihood so much that a mild power in the prior prevails. Only
    a steady rise counts, so this finds no divergence that is merely logarithmic.
    """
    chart = target.chart
    logs = [i for i, s in enumerate(chart.scales) if s.low > -np.inf or s.high < np.inf]
    moves = list(product(permutations(logs, 2), (1, -1), (1, -1)))
    if not moves or len(logs) > 3:
        return {}
    w = np.tile(peak.x.T[:, None, None], (1, len(_DISTANCES), len(moves), 1))
    for k, ((i, j), side, offset) in enumerate(moves):
        w[i, :, k] += side * _DISTANCES[:, None]
        w[j, :, k] += offset * _OFFSET

    def steady(chosen: Array, strict: bool) -> Array:
        points = w[..., chosen].reshape(len(w), -1, len(chosen))
        values = target(members[chosen], points, strict).reshape(-1, len(moves), len(chosen))
        near, far = np.diff(values, axis=0) / np.diff(_DISTANCES)[:, None, None]
        return np.asarray((far > 0.1) & (np.abs(near / far - 1) < 0.02))

    odd = np.flatnonzero(steady(np.arange(len(members)), False).any(0))
    if not odd.size:
        return {}
    found, eye = {}, np.eye(len(w))
    for k, member in zip(*np.nonzero(steady(odd, True)), strict=True):
        (i, j), side, offset = moves[k]
        other = limit_of(chart, offset * eye[j]).replace("->", "near")
        found[int(odd[member])] = f"{limit_of(chart, side * eye[i])} with {other}"
    return found
