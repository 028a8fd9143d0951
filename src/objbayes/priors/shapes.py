"""Priors of last resort, for a model that has a location or a scale, and shape parameters."""

import math

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.design import Design
from objbayes.models.information import is_flat
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, constant, derivative
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import asinh, exp, log, log1p
from objbayes.priors.density import Density, function_prior

SPREAD = 2.0  # the standard deviation of each shape, on a logarithmic scale


def proper_shapes_prior(design: Design) -> Density:
    """Return the right Haar prior on locations and scales, times a wide proper prior on shapes.

    Each shape is free of units. Its logarithm, logit or (if it is real) asinh is normal.
    """
    symmetry = design.model.law.symmetry
    if not (design.identical and symmetry.generators and symmetry.shapes):
        raise NoPriorError(
            f"{design.model!r} has no proper_shapes prior, which needs one sample from a model "
            "with a location or scale and with other parameters. Use prior='auto'."
        )
    total = constant(0)
    for i in symmetry.shapes:
        shape = symmetry.standard[i]
        total += log(derivative(shape, design.space.u[i]))
        if not design.space.domains[i].transformed:
            total, shape = total - log1p(square(shape)) / 2, asinh(shape)
        total -= square(shape / SPREAD) / 2
    return Density("proper_shapes", total)


def resolution_prior(likelihood: Likelihood, _: object = None) -> Density:
    """Return the model's own alternative or `proper_shapes_prior`, fading out at tiny scales.

    With ties and heavy tails the likelihood is unbounded as the scale goes to 0. The factor
    exp(-(r / scale)^2), with r the standard deviation of rounding to the smallest gap between the
    data, removes that and little else.
    """
    design = likelihood.design
    base, symmetry = proper_shapes_prior(design), design.model.law.symmetry
    if own := list(design.model.alternatives.items()):
        base = function_prior(design, own[0][1], own[0][0])
    gaps = np.diff(np.unique(likelihood.z))
    log_scale: Expr = symmetry.log_scale[0]
    if design.model.law.form.is_vector or log_scale.value is not None or len(gaps) < 2:
        raise NoPriorError(
            "The resolution prior needs a scale parameter and three distinct values. Add data."
        )
    if len(likelihood.members) > 1:
        raise NoPriorError("The resolution prior is for one data set at a time. Fit each in turn.")
    # Values that differ only by floating-point error are ties.
    gap = float(gaps[gaps > 1e-9 * gaps.sum()].min())
    note = (
        f"Scales below the data's resolution, {gap:.3g}, are given little weight. If the data were "
        "rounded coarsely, pass them as interval-censored."
    )
    fade = exp(2 * (math.log(gap / math.sqrt(12)) - log_scale))
    return Density("resolution", base.log - fade, notes=(note,))


def may_have_spikes(design: Design) -> bool:
    """Say whether a shape can make the tails heavy enough for one value to be fitted exactly."""
    symmetry = design.model.law.symmetry
    shaped = symmetry.location_scale and bool(symmetry.shapes)
    return shaped and (design.identical or is_flat(design))


@quietly
def has_spikes(likelihood: Likelihood) -> bool:
    """Say whether tiny scales, centred on one of a few distinct values, keep a visible mass."""
    design, z = likelihood.design, likelihood.z[0]
    symmetry, d = design.model.law.symmetry, len(design.space)
    few = 3 <= likelihood.size == len(z) <= 12 and not likelihood.censored
    if not (few and design.identical and may_have_spikes(design)):
        return False
    trials = np.zeros((d, 24, 1))
    trials[symmetry.shapes, :, 0] = 5 * scatter(len(symmetry.shapes), 24)
    centre, spread = (x[0] for x in likelihood.summary)
    masses = []
    for location, shrink in ((centre, 0.0), (z[len(z) // 2], -12.0)):
        u = stack(symmetry.placement(*trials, location, np.log(spread) + shrink)[:d])
        masses.append(np.fmax.reduce(likelihood(likelihood.members, u), axis=None) + shrink)
    return bool(masses[1] > masses[0] - 16)
