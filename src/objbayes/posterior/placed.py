"""Probes for infinite mass at extreme members of a family, placed on the data by its symmetry.

No straight ray from the mode reaches these, as the location and scale must follow each other.
"""

from itertools import permutations

import numpy as np

from objbayes.models.censoring import EXACT
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Program
from objbayes.posterior.propriety import limit_of
from objbayes.priors.density import Density
from objbayes.priors.growth import far_shapes, runaway_shape

_SIDES = np.array([-1.0, -1.0, -1.0, 1.0])  # shrink onto three values, and spread from one
_LOG_FACTORS = np.outer(_SIDES, [45.0, 60.0])[:, :, None, None]


@quietly
def probe_placed(likelihood: Likelihood, prior: Density, peak: Array) -> dict[int, str]:
    """Return the direction of divergence of each member that has one; `peak` is its mode's log."""
    if not likelihood.design.identical:
        return {}
    found = _tied_component(likelihood, prior) | _extreme_scales(likelihood, prior)
    return found | _runaway_shape(likelihood, prior, peak)


def _log_posterior(
    likelihood: Likelihood, prior: Density, standard: Array, centre: Array, log_scale: Array
) -> Array:
    """Evaluate where the `standard` parameters are moved to a centre and scale, by member."""
    design, d = likelihood.design, len(standard)
    u = stack(design.model.law.symmetry.placement(*standard[:, :, None], centre, log_scale)[:d])
    return _at(likelihood, prior, u)


def _at(likelihood: Likelihood, prior: Density, u: Array) -> Array:
    design, flat = likelihood.design, u.reshape(len(u), -1, u.shape[-1])
    log_prior = design.memo.get(("in u", prior), lambda: Program([prior.log], design.space.u))
    values = likelihood(likelihood.members, flat) + log_prior.first(*flat)
    return np.reshape(values, u.shape[1:])


def _extreme_scales(likelihood: Likelihood, prior: Density) -> dict[int, str]:
    """Look where the distribution shrinks onto an observed value, or spreads without end.

    The first diverges with ties, or with tails heavy enough to reach the other values cheaply. The
    second does with very few uncensored values: the density falls, but the location roams as fast.
    """
    design, law = likelihood.design, likelihood.design.model.law
    symmetry, weights, z = law.symmetry, likelihood.weights, likelihood.z[0]
    if not symmetry.location_scale:
        return {}
    exact = np.ones((len(z), 1)) if likelihood.limits is None else likelihood.limits.kind == EXACT
    if not symmetry.shapes and weights.max() == 1 and exact.sum(0).min() > 2:
        return {}
    trials = np.zeros((len(design.space), 12 * len(symmetry.shapes) or 1))
    trials[symmetry.shapes] = 7 * scatter(len(symmetry.shapes), trials.shape[1])
    commonest = z[(weights[:, None] * (0.01 + exact)).argmax(0), likelihood.members]
    values = np.array([commonest, z.min(0), z.max(0), commonest])
    log_scale = np.log(likelihood.summary[1][0]) + _LOG_FACTORS
    # The location's range is proportional to the scale.
    mass = _log_posterior(likelihood, prior, trials, values[:, None, None], log_scale) + log_scale
    endless = ((mass[:, 0] - mass[:, 1] < 1e-5) & (mass[:, 1] > -np.inf)).any(1)
    shift, dilation = symmetry.generators
    found = {}
    for member in np.flatnonzero(endless.any(0)).tolist():
        probe = endless[:, member].argmax()
        direction = np.eye(len(trials))[dilation.pivot] * dilation.rate * _SIDES[probe]
        found[member] = limit_of(design.plain_chart, direction)
        if _SIDES[probe] < 0:
            name, value = design.space.names[shift.pivot], law.form.to_y([values[probe, member]])[0]
            found[member] = _on_value(found[member], name, value)
    return found


def _tied_component(likelihood: Likelihood, prior: Density) -> dict[int, str]:
    """Shrink one component of a mixture onto a repeated value, while the others fit the rest."""
    design, form = likelihood.design, likelihood.design.model.law.form
    if form.is_vector or form.discrete or form.density.centres is None:
        return {}
    exact = True if likelihood.limits is None else likelihood.limits.kind[:, 0] == EXACT
    if len(likelihood.members) > 1 or (counts := likelihood.weights * exact).max() < 2:
        return {}
    tie, domains = likelihood.z[0, counts.argmax(), 0], design.space.domains
    start = candidates(likelihood, wide=False)[0][:, :1]
    for i, j in permutations(range(len(domains)), 2):
        if domains[j].transformed and not domains[i].transformed:
            u = np.repeat(start, 2, axis=1)
            u[i], u[j] = tie, u[j] + _LOG_FACTORS[0, :, 0]
            wide, narrow = (_at(likelihood, prior, u) + u[j])[:, 0]
            if narrow > -np.inf and wide - narrow < 1e-5:
                direction = limit_of(design.plain_chart, -np.eye(len(u))[j])
                return {0: _on_value(direction, design.space.names[i], form.to_y([tie])[0])}
    return {}


def _on_value(direction: str, name: str, value: float) -> str:
    return f"{direction} with {name} at the observed value {value:.6g}"


def _runaway_shape(likelihood: Likelihood, prior: Density, peak: Array) -> dict[int, str]:
    """Look along a shape in which the prior outgrows every power."""
    design, z = likelihood.design, likelihood.z[0]
    if (found := runaway_shape(design, prior)) is None:
        return {}
    ends, log_scale = np.array([z.min(0), z.max(0)])[:, None], np.log(likelihood.summary[1][0])
    values = _log_posterior(likelihood, prior, far_shapes(design, *found), ends, log_scale)
    endless = ((values[:, 1] > values[:, 0]) & (values[:, 1] > peak + 100)).any(0)
    direction = np.eye(len(design.space))[found[0]] * found[1]
    return dict.fromkeys(np.flatnonzero(endless).tolist(), limit_of(design.plain_chart, direction))
