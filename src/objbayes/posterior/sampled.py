"""Marginal posteriors from weighted points. The quantity may have any form."""

import re
from dataclasses import replace

import numpy as np

from objbayes.errors import ModelError, ObjbayesError
from objbayes.models.design import Design
from objbayes.models.domains import between
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale, V
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import (
    Expr,
    Program,
    affine_slopes,
    constant,
    substitute,
)
from objbayes.numerics.symbolic.functions import asinh, maximum, minimum, sinh
from objbayes.numerics.tables import table_variables
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.empirical import Empirical, Stacked, from_points
from objbayes.posterior.importance import TOLERANCE, Sample
from objbayes.posterior.quadrature import Marginals
from objbayes.posterior.sampling import Sampler, samplers
from objbayes.priors.density import Density

_BATCH_TOLERANCE = 0.015
_NEGLIGIBLE = 1e-6
_MOST_UNREACHED = 0.01  # a marginal counts it as error
_SUMMARY = re.compile(r"\b(mean|sd|cdf|sf)\b")  # these exist where their formulas do not


def _program(design: Design, quantity: Quantity) -> Program:
    return design.memo.get(("v", quantity), lambda: Program([quantity.v], design.space.u))


@quietly
def v_at(design: Design, quantity: Quantity, u: Array) -> Array:
    """Return the quantity's coordinate v at points u."""
    return np.asarray(stack(_program(design, quantity)(*u), u[0].shape)[0])


@quietly
def coordinate(
    likelihood: Likelihood, quantity: Quantity, sample: Sample, unreached: float = _NEGLIGIBLE
) -> Array:
    """Return v at each point. Where a summary's formula fails, it takes its limit there.

    Points beyond a summary's table are NaN, and may have the probability `unreached`.
    """
    design, u, weights = likelihood.design, sample.u, sample.weights
    v, program = v_at(design, quantity, u), _program(design, quantity)
    missing = np.isnan(v)
    if not (lost := weights[missing].sum()) > 0:
        return v
    known = np.isfinite(v) & (weights > 0)
    if known.any() and _SUMMARY.search(quantity.name):
        # Close in on the edge from several sides, and see whether v runs off to one infinity.
        inside, outside = (u[:, x][:, np.argsort(-weights[x])[:16]] for x in (known, missing))
        inside, path = inside[:, np.arange(outside.shape[1]) % inside.shape[1]], []
        for _ in range(30):
            middle = (inside + outside) / 2
            defined = ~np.isnan(program(*middle)[0])
            inside, outside = np.where(defined, middle, inside), np.where(defined, outside, middle)
            path.append(program(*inside)[0])
        early, late = path[19] - path[9], path[29] - path[19]
        running = np.isinf(path[-1]) | (np.abs(late) > 0.2 * np.abs(early))
        side = np.where(np.isinf(path[-1]), np.sign(path[-1]), np.sign(late)) * running
        # A logarithm runs off too, at a steady pace, but has no value beyond the edge.
        first, second, third = quantity.scale.value(np.array([path[9], path[19], path[29]]))
        steady = np.abs(np.log((third - second) / (second - first))) < 1
        if abs(side.mean()) > 0.7 and steady.mean() < 0.5:
            return np.where(missing, np.sign(side.mean()) * np.inf, v)
    if table_variables(quantity.v):
        if lost > unreached:
            raise ModelError(
                f"{quantity.name} cannot be computed with posterior probability {lost:.2g}: it is "
                "undefined there, or too extreme to tabulate. Add data, or give ob.Model its "
                "formula, with mean=, sd= or quantile=."
            )
    elif lost > _NEGLIGIBLE:
        raise ModelError(
            f"{quantity.name} is undefined with posterior probability {lost:.2g}, so it has no "
            "interval. Ask for a quantity that exists at all parameter values, such as a quantile."
        )
    return v


@quietly
def _unfolded(design: Design, quantity: Quantity, sample: Sample, v: Array) -> Quantity:
    """Put on a log scale an extreme that the quantity attains, as mu ** 2 does at 0.

    The density is infinite there, and no grid resolves it otherwise.
    """
    program, rng = _program(design, quantity), np.random.default_rng(0)
    known = np.isfinite(v) & (sample.weights > 1e-3 * sample.weights.max())
    if known.sum() < 100 or not (width := np.subtract(*np.quantile(v[known], [0.84, 0.16]))):
        return quantity
    u, ends = sample.u[:, known], []
    for side in (-1, 1):
        start = (side * v[known]).argmax()
        point, best = u[:, start, None], side * v[known][start]
        for radius in 0.75 ** np.arange(130):
            trials = point + radius * np.subtract(
                *u[:, rng.integers(0, u.shape[1], (2, 24))].swapaxes(0, 1)
            )
            values = np.fmax(side * program(*trials)[0], -np.inf)
            if values.max() > best:
                point, best = trials[:, values.argmax(), None], values.max()
            if best > side * v[known][start] + 0.02 * width:
                best = np.inf
                break
        tidy = round(float(best), 13 - int(np.log10(width)))
        attained = sample.weights[side * v >= tidy].sum() < 1e-4  # or it is an atom
        ends.append(side * (tidy if attained else np.inf))
    if np.isinf(ends).all():
        return quantity
    domain = between(*ends)
    inside = maximum(minimum(V, constant(domain.high)), domain.low)
    return _rescaled(quantity, domain.constrain(V), domain.unconstrain(inside))


@quietly
def _tamed(quantity: Quantity, sample: Sample, v: Array) -> Quantity:
    """Put on a log scale tails that span many orders of magnitude, as an extreme quantile's do."""
    known = np.isfinite(v) & (sample.weights > 0)
    if known.sum() < 100:
        return quantity
    shares = np.linspace(0.005, 0.995, 34)
    x = np.quantile(v[known], shares, weights=sample.weights[known], method="inverted_cdf")
    gaps = np.diff(x)
    densest = np.where(gaps > 0, gaps, np.inf).argmin()
    centre, width = float(x[densest]), float(gaps[densest])
    if not x[-1] - x[0] > 1e4 * width > 0:
        return quantity
    return _rescaled(quantity, centre + width * sinh(V), asinh((V - centre) / width))


def _rescaled(quantity: Quantity, old: Expr, new: Expr) -> Quantity:
    """Change the quantity's coordinate: the two are each an expression of the other, as V."""
    scale = quantity.scale
    changed = Scale(substitute(scale.forward, {V: old}), substitute(new, {V: scale.inverse}))
    return replace(quantity, v=substitute(new, {V: quantity.v}), scale=changed)


def exponential_of_location(design: Design, scale: Scale, *v: Expr) -> bool:
    """Say whether scale(v) is the exponential of a location whose spread is unknown.

    Such a location has tails like Student's, so the moments are infinite, but by way of values far
    beyond any sample.
    """
    generators = design.model.law.symmetry.generators
    if len(generators) < 2 or not np.abs(scale.value(np.array([-300.0, 300.0]))).max() > 1e100:
        return False
    loaded = np.asarray(design.loadings[:, generators[0].pivot].any(0))
    locations = [u for u, yes in zip(design.space.u, loaded, strict=True) if yes]
    return any(x.depends_on(*locations) for x in v)


def _estimate(source: Sampler, quantity: Quantity, tolerance: float) -> tuple[Empirical, Sample]:
    likelihood, design = source.target.likelihood, source.target.likelihood.design
    doubtful = exponential_of_location(design, quantity.scale, quantity.v)
    if affine_slopes(quantity.v, design.space.u) is None:
        first = next(source.samples(tolerance))
        v = coordinate(likelihood, quantity, first, _MOST_UNREACHED)
        unfolded = quantity if design.charts(quantity) else _unfolded(design, quantity, first, v)
        quantity = _tamed(quantity, first, v) if unfolded is quantity else unfolded

    def estimate(sample: Sample) -> tuple[Empirical, float]:
        v = coordinate(likelihood, quantity, sample, _MOST_UNREACHED)
        found = from_points(v, sample.weights, quantity.scale, sample.chains)
        error = found.error + sample.bias(lambda u: v_at(design, quantity, u))
        error += sample.weights[np.isnan(v)].sum()
        return replace(found, error=error, doubtful=doubtful), error[0]

    return source.refined(estimate, quantity.name, tolerance)


def sample_marginals(
    likelihood: Likelihood, prior: Density, quantity: Quantity, tolerance: float | None = None
) -> Marginals:
    """Return the posterior of `quantity` for each data set, one after another."""
    single = len(likelihood.members) == 1
    if tolerance is None:
        tolerance = TOLERANCE
    else:  # a simulation, whose members' errors average out, names a tolerance for quadrature
        tolerance = max(tolerance, TOLERANCE / 10) if single else _BATCH_TOLERANCE
    parts: dict[int, Distribution] = {}
    failures: dict[int, ObjbayesError] = {}
    method, log_mass = "lattice importance sampling", []
    pending = dict(enumerate(samplers(likelihood, prior)))
    for member in list(pending):
        source = pending.pop(member)  # a batch keeps no member's points
        try:
            if isinstance(source, ObjbayesError):
                raise source
            found, sample = _estimate(source, quantity, tolerance)
        except ObjbayesError as failure:
            failures[member] = failure
            continue
        parts[member], method = found if single else found.lightened(), sample.method
        log_mass.append(sample.log_mass)
    whole = None if not parts else parts[0] if single else Stacked(list(parts.values()))
    return Marginals(np.array(list(parts), dtype=int), whole, failures, method, np.array(log_mass))
