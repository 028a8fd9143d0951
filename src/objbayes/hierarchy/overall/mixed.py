"""The hierarchical reference prior: a family mixed over Jeffreys' prior for its hyperparameter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtri

from objbayes.errors import AccuracyError, ModelError, NoPriorError
from objbayes.hierarchy.overall.samples import POINTS, data_sets, uniforms
from objbayes.models.design import Design
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.symbolic import Expr, Program, constant, substitute
from objbayes.numerics.symbolic import functions as f
from objbayes.posterior.routes import marginals
from objbayes.priors.density import Density

_STEP, _REACH = 0.4, 10.0  # of the nodes in the hyperparameter, and of their extrapolation
_SPREADS = np.exp(np.arange(-6.0, 8.0))  # of the normal points that reach any likely member


@dataclass(frozen=True)
class Hyperinformation:
    """The log Jeffreys prior of a hyperparameter's coordinate, and its standard error."""

    nodes: Array
    log: Array
    error: Array

    def __call__(self, t: Array) -> Array:
        """Interpolate it, continuing each end as a power."""
        from scipy.interpolate import CubicSpline

        lag = 1 if self.error.max() < 2e-3 else len(self.nodes) // 4  # a longer base, if noisy
        slopes = (self.log[lag:] - self.log[:-lag])[[0, -1]] / (self.nodes[lag] - self.nodes[0])
        inside = np.clip(t, *self.nodes[[0, -1]])
        beyond = np.where(t < inside, *slopes) * (t - inside)
        return np.asarray(CubicSpline(self.nodes, self.log)(inside) + beyond)

    def mixture(self, family: Expr, t: Expr) -> Expr:
        """Return the log of (31): the integral of exp(family) against this prior for `t`."""
        nodes = np.arange(self.nodes[0] - _REACH, self.nodes[-1] + _REACH, _STEP)
        terms = [
            substitute(family, {t: constant(node)}) + log
            for node, log in zip(nodes, self(nodes), strict=True)
        ]
        return _log_sum(terms)


def _log_sum(terms: Sequence[Expr]) -> Expr:
    if len(terms) == 1:
        return terms[0]
    return f.logaddexp(_log_sum(terms[: len(terms) // 2]), _log_sum(terms[len(terms) // 2 :]))


@quietly
def hyperinformation(
    design: Design, family: Expr, t: Expr, ends: Array, n: int, most: int, rng: np.random.Generator
) -> Hyperinformation:
    """Find the information about t in p(x | t), where the log density of u given t is `family`.

    One pool of data sets serves every t. Each counts for its probability given t, divided by its
    chance of being in the pool: that is exact enumeration for data with few outcomes, and
    importance sampling for continuous data.
    """
    from scipy.interpolate import make_interp_spline

    nodes = np.linspace(ends[0], ends[1], max(int(np.ptp(ends) / _STEP), 8) + 5)
    likelihood, repeats = data_sets(
        design, *_pooled_prior(design, family, t, nodes, rng), n, most, rng
    )
    log_mass = np.full((len(nodes), len(repeats)), np.nan)
    first, tolerance = (
        design.quantity(design.space.names[0]),
        1e-7 if len(design.space) < 3 else None,
    )
    for row, node in zip(log_mass, nodes, strict=True):
        prior = Density("family", substitute(family, {t: constant(node)}))
        found = marginals(likelihood, prior, first, tolerance)
        row[found.solved] = found.log_mass
    kept = np.isfinite(log_mass).all(0)
    if repeats[kept].sum() < 0.98 * repeats.sum():
        raise AccuracyError(
            "The marginal density cannot be computed at the extremes of the hyperparameter. Give "
            "narrower bounds."
        )
    log_mass = log_mass[:, kept]
    pooled = logsumexp(log_mass) - np.log(len(nodes))
    weight, doubt = np.exp(log_mass - pooled), np.ones(len(pooled))
    if design.model.law.form.discrete:
        chance = np.exp(pooled + _log_orderings(likelihood.z[:, :, kept])).clip(1e-300, 1)
        doubt = np.exp(repeats.sum() * np.log1p(-chance))
        weight *= chance / -np.expm1(repeats.sum() * np.log1p(-chance))
    weight /= weight.sum(1, keepdims=True)
    score = make_interp_spline(nodes, log_mass, 7)(nodes, 1)
    squares = (score - (weight * score).sum(1, keepdims=True)) ** 2
    information = (weight * squares).sum(1)
    if not (information > 1e-14).all():
        raise NoPriorError(
            f"A sample of {n} says nothing about the hyperparameter over part of its range, so its "
            "reference prior is zero there. Use a larger n, or narrower bounds."
        )
    error = 0.5 * np.sqrt((weight * (squares / information[:, None] - 1)) ** 2 @ doubt)
    return Hyperinformation(nodes[1:-1], 0.5 * np.log(information[1:-1]), error[1:-1] + 1e-4)


def _pooled_prior(
    design: Design, family: Expr, t: Expr, nodes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return points u, with log weights for the family's members at the `nodes` taken together."""
    u, variances = design.space.u, _SPREADS[:, None] ** 2
    choice, *levels = uniforms(len(u) + 1, rng)
    points = ndtri(levels) * _SPREADS[(choice * len(_SPREADS)).astype(int)]
    normal = -0.5 * ((points**2).sum(0) / variances + len(u) * np.log(2 * np.pi * variances))
    log = Program([family], [t, *u]).first(nodes[:, None], *points)
    log = np.broadcast_to(np.fmax(log, -np.inf), (len(nodes), POINTS))
    log_weight = log - logsumexp(normal) + np.log(len(_SPREADS) / POINTS)
    _require_proper(np.exp(log_weight))
    return points, logsumexp(log_weight)


def _require_proper(weights: Array) -> None:
    mass, spread = weights.sum(1), np.sqrt((weights**2).sum(1))
    trusted = (spread < 0.1 * mass) | (mass == np.inf)
    if not trusted[len(mass) // 2]:
        raise AccuracyError(
            "The family's priors are improper, or too narrow or remote to be found. Give proper "
            "ones, in parameters that are of order 1."
        )
    if (wrong := trusted & ~(np.abs(mass - 1) < 0.05 + 5 * spread)).any():
        raise ModelError(
            f"A prior of the family integrates to {mass[wrong][0]:.3g}, not 1. Include its "
            "normalising constant, which depends on the hyperparameter."
        )


def _log_orderings(z: Array) -> Array:
    """Return the log number of orders of each data set, whose rows are sorted."""
    run, total = np.ones(z.shape[2]), np.zeros(z.shape[2])
    for row in range(1, z.shape[1]):
        run = np.where((z[:, row] == z[:, row - 1]).all(0), run + 1, 1)
        total += np.log(run)
    return np.asarray(gammaln(z.shape[1] + 1) - total)
