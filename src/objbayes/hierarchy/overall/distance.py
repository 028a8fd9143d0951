"""The member of a family of priors whose posteriors are nearest the reference ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from objbayes.errors import AccuracyError, ModelError, NoPriorError
from objbayes.hierarchy.overall.samples import POINTS, data_sets, uniforms
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.curves import Curves
from objbayes.numerics.symbolic import Program
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.routes import marginals
from objbayes.priors.density import Density

_MOST_LOST = 0.02  # share of the data sets whose posterior may be out of reach
_NO_POSTERIOR = 1e6  # the distance of a prior that has none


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
        points = box[0][:, None] + (box[1] - box[0])[:, None] * uniforms(box.shape[1], rng)
        log = stack(Program([prior.log], design.space.u)(*points), (POINTS,))[0]
        return cls.of(*data_sets(design, points, log, n, most, rng), prior, quantity)

    @quietly
    def divergence(self, candidate: Density) -> float:
        """Return the mean of ∫ reference × log(reference / candidate).

        It is inf if a posterior is improper, and NaN if too many cannot be computed.
        """
        shares = self.weights.sum(0)
        curves, solved, lost = _curves(self.likelihood, candidate, self.quantity, shares)
        if np.delete(shares, solved).sum() > lost + 1e-12:
            return np.inf
        if curves is None or lost > _MOST_LOST:
            return np.nan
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

    unknown = []

    def loss(share: Array) -> float:
        if np.isnan(found := distance(value(share))):
            unknown.append(np.array(share))
        return float(np.fmin(found, _NO_POSTERIOR))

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
    if any(np.abs(share - found.x).max() < 0.01 for share in unknown):
        raise AccuracyError(
            f"The distance falls towards a = {value(found.x).squeeze()}, beside which the "
            "posteriors cannot be computed accurately, so the nearest prior is not known. Use a "
            "larger n."
        )
    if not found.fun < _NO_POSTERIOR:
        raise NoPriorError(
            "No prior of the family within these bounds has a posterior wherever the reference "
            "priors do. Widen the bounds, or use a larger n."
        )
    return value(found.x), float(found.fun)
