"""Overall priors for any model, by the three methods of section 0.4 of the chapter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtri

from objbayes.errors import AccuracyError, ModelError, NoPriorError
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.simulation import replicates
from objbayes.numerics.arrays import Array, logsumexp, quietly, scatter, stack
from objbayes.numerics.curves import Curves
from objbayes.numerics.symbolic import Expr, Program, constant, substitute
from objbayes.numerics.symbolic import functions as f
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.marginal import marginals
from objbayes.priors.density import Density

_POINTS = 2**17
_MANY = 30_000  # data sets drawn, where few of them are distinct
_MOST_LOST = 0.02
_STEP, _REACH = 0.4, 10.0  # of the nodes in the hyperparameter, and of their extrapolation


@quietly
def disagreement(design: Design, first: Density, second: Density) -> float:
    """Return how far the log ratio of two priors varies over the middle of the space."""
    u = design.space.u
    points = 1.5 * scatter(len(u), 60)
    ratio = stack(Program([first.log - second.log], u)(*points), (60,))[0]
    return float(np.ptp(ratio[np.isfinite(ratio)])) if np.isfinite(ratio).sum() > 10 else np.inf


def _uniforms(dimension: int, rng: np.random.Generator) -> Array:
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dimension, rng=rng).random(_POINTS).T + 2.0**-31)


@quietly
def _sample(
    design: Design, points: Array, log_weight: Array, n: int, most: int, rng: np.random.Generator
) -> tuple[Likelihood, Array]:
    """Draw data sets at weighted points u. Return the distinct ones, and how often each came."""
    weight = np.cumsum(np.exp(np.fmax(log_weight, -np.inf) - np.nanmax(log_weight)))
    count = max(min(_MANY, 10**6 // n), most) if design.model.law.form.discrete else most
    while True:
        chosen = np.searchsorted(weight, (np.arange(count) + rng.random()) / count * weight[-1])
        z = replicates(design, points[:, chosen], n, count, rng).z
        order = np.lexsort(z.transpose(0, 2, 1)).T
        z = np.take_along_axis(z, order[None], 1)
        key = (np.arcsinh(z) * (1 + rng.random((len(z), n, 1)))).sum((0, 1))
        _, first, repeats = np.unique(key, return_index=True, return_counts=True)
        if len(repeats) <= most:
            return Likelihood(design, z[:, :, first], np.ones(n)), repeats
        count = max(count // 4, most)


def _curves(
    likelihood: Likelihood, prior: Density, quantity: Quantity, shares: Array
) -> tuple[Curves | None, Array, float]:
    """Return posteriors, their members, and the share of the rest that failed only in accuracy."""
    found = marginals(likelihood, prior, quantity)
    if found.distribution is not None and not isinstance(found.distribution, Interpolated):
        raise ModelError(
            "This needs thousands of posteriors by quadrature, which serves a few continuous "
            "parameters. Fix some of the parameters."
        )
    lost = sum(shares[i] for i, why in found.failures.items() if isinstance(why, AccuracyError))
    return found.distribution.curves if found.distribution else None, found.solved, float(lost)


@dataclass(frozen=True)
class ReferenceTarget:
    """A quantity's reference posteriors, as nodes and weights, for a sample of data sets."""

    quantity: Quantity
    likelihood: Likelihood
    nodes: Array
    weights: Array
    log_density: Array

    @classmethod
    def of(
        cls, likelihood: Likelihood, repeats: Array, prior: Density, quantity: Quantity
    ) -> "ReferenceTarget":
        """Integrate the reference posteriors. Data sets that have none are left out."""
        curves, solved, lost = _curves(likelihood, prior, quantity, repeats / repeats.sum())
        if lost > _MOST_LOST:
            raise AccuracyError(
                f"The reference posterior of {quantity.name} cannot be computed for {lost:.0%} of "
                "the samples. Leave it out of of=, or narrow the region."
            )
        if curves is None or repeats[solved].sum() < 0.5 * repeats.sum():
            raise NoPriorError(
                f"Most samples of {likelihood.size:g} have no reference posterior for "
                f"{quantity.name}, so there is nothing to come near. Use a larger n."
            )
        nodes, log_weight = quietly(curves.rule)(3, 1e-9)
        log_density = curves.logpdf(nodes)
        weights = np.exp(log_weight + log_density) * repeats[solved] / repeats[solved].sum()
        return cls(quantity, likelihood.subset(solved), nodes, weights, log_density)

    @classmethod
    @quietly
    def simulated(
        cls,
        design: Design,
        prior: Density,
        quantity: Quantity,
        box: Array,
        n: int,
        most: int,
        rng: np.random.Generator,
    ) -> "ReferenceTarget":
        """Draw the parameters from the reference prior within `box` (2, d), and then the data."""
        points = box[0][:, None] + (box[1] - box[0])[:, None] * _uniforms(box.shape[1], rng)
        log = stack(Program([prior.log], design.space.u)(*points), (_POINTS,))[0]
        return cls.of(*_sample(design, points, log, n, most, rng), prior, quantity)

    @quietly
    def divergence(self, candidate: Density) -> float:
        """Return the mean of ∫ reference × log(reference / candidate); inf if a posterior fails."""
        shares = self.weights.sum(0)
        curves, solved, lost = _curves(self.likelihood, candidate, self.quantity, shares)
        if curves is None or lost > _MOST_LOST or np.delete(shares, solved).sum() > lost + 1e-12:
            return np.inf
        # A candidate is followed only so far into its tails; beyond that it is merely very bad.
        gap = np.fmin(self.log_density[:, solved] - curves.logpdf(self.nodes[:, solved]), 60.0)
        weights = self.weights[:, solved]
        return float(np.where(weights > 0, weights * gap, 0).sum() / weights.sum())


def nearest(distance: Callable[[Array], float], bounds: Array) -> tuple[Array, float]:
    """Minimise `distance` within `bounds` (items, 2), on the log scale where they are positive."""
    from scipy.optimize import minimize, minimize_scalar

    logged = bounds[:, 0] > 0
    low, high = np.where(logged, np.log(np.where(logged, bounds.T, 1)), bounds.T)

    def value(share: Array) -> Array:
        x = low + (high - low) * np.clip(share, 0, 1)
        return np.where(logged, np.exp(np.where(logged, x, 0)), x)

    def loss(share: Array) -> float:
        return min(distance(value(share)), 1e6)

    size = len(bounds)
    trials = np.linspace(0, 1, 7)[:, None] if size == 1 else (scatter(size, 6 * size).T + 1) / 2
    start = min(trials, key=loss)
    if size == 1:
        around = np.clip(start + np.array([-1, 1]) / 6, 0, 1)
        found = minimize_scalar(loss, bounds=around, method="bounded", options={"xatol": 3e-4})
    else:
        settings = {"xatol": 1e-3, "fatol": 1e-6}
        found = minimize(
            loss, start, method="Nelder-Mead", bounds=[(0, 1)] * size, options=settings
        )
    if not found.fun < 1e6:
        raise NoPriorError(
            "No prior of the family within these bounds has a posterior wherever the reference "
            "priors do. Widen the bounds, or use a larger n."
        )
    return value(found.x), float(found.fun)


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

    u = design.space.u
    nodes = np.linspace(ends[0], ends[1], max(int(np.ptp(ends) / _STEP), 8) + 5)
    # Normal points with a spread that varies by orders of magnitude reach any likely member.
    uniforms, spreads = _uniforms(len(u) + 1, rng), np.exp(np.arange(-6.0, 8.0))
    points = ndtri(uniforms[1:]) * spreads[(uniforms[0] * len(spreads)).astype(int)]
    proposal = -0.5 * (
        (points**2).sum(0) / spreads[:, None] ** 2
        + len(u) * np.log(2 * np.pi * spreads[:, None] ** 2)
    )
    log_weight = stack(Program([family], [t, *u])(nodes[:, None], *points), (len(nodes), _POINTS))[
        0
    ]
    log_weight = np.fmax(log_weight, -np.inf) - logsumexp(proposal) + np.log(len(spreads) / _POINTS)
    _require_proper(np.exp(log_weight), nodes)
    likelihood, repeats = _sample(design, points, logsumexp(log_weight), n, most, rng)

    log_mass = np.full((len(nodes), len(repeats)), np.nan)
    for row, node in zip(log_mass, nodes, strict=True):
        prior = Density("family", substitute(family, {t: constant(node)}))
        found = marginals(
            likelihood, prior, design.quantity(design.space.names[0]), 1e-7 if len(u) < 3 else None
        )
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


def _require_proper(weights: Array, nodes: Array) -> None:
    mass, spread = weights.sum(1), np.sqrt((weights**2).sum(1))
    trusted = (spread < 0.1 * mass) | (mass == np.inf)
    if not trusted[len(nodes) // 2]:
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
