"""Sets a fitted distribution beside the data: quantiles with bands, and empirical probabilities."""

import numpy as np
from scipy.special import ndtr, ndtri, ndtri_exp

from objbayes.api.fit import Fit
from objbayes.errors import ModelError
from objbayes.models.terms import tails
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Program
from objbayes.output.plots.goodness import Band, plotting_positions

_DRAWS = 2000
_FARTHEST = 8.0  # normal score, beyond which a probability rounds to 1
_MOST_REPEATS = 200  # random scores for one row of tied counts


def _check(fit: Fit) -> None:
    limits = fit.likelihood.limits
    if fit.model.law.form.is_vector:
        raise ModelError("Each observation is a vector, so it has no quantiles to plot.")
    if fit.model.law.form.domains[0].periodic:
        raise ModelError("The observations are angles, so they have no quantiles to plot.")
    if limits is not None and np.isfinite(limits.window).any():
        raise ModelError("The data are truncated, so their quantiles are not the population's.")


def _points(fit: Fit) -> Array:
    return fit.design.space.unconstrain(fit.joint.draws(_DRAWS, rng=0))


def _grid(low: float, high: float) -> Array:
    return np.asarray(ndtr(np.linspace(ndtri(low), ndtri(high), 60)))


def empirical(fit: Fit) -> tuple[Array, Array]:
    """Return the observed values and their empirical probabilities; none if rows differ."""
    _check(fit)
    if fit.design.scope.given is None:
        return np.empty(0), np.empty(0)
    low, high = fit.likelihood.ends()
    z, p = plotting_positions(low[:, 0], high[:, 0], fit.likelihood.weights)
    return fit.model.law.form.to_y(z[None])[0], p


@quietly
def quantile_band(fit: Fit, low: float, high: float, level: float) -> Band:
    """Return pointwise intervals for the quantiles from probability `low` to `high`."""
    if fit.scope.given is None:
        raise ModelError("The quantiles depend on the covariates. Choose their values with .at().")
    law, p = fit.model.law, _grid(low, high)
    given = stack(Program(fit.scope.given, fit.design.space.u)(*_points(fit)), (_DRAWS,))
    z = law.quantile(np.repeat(p[:, None], _DRAWS, 1), given)
    ends = np.nanquantile(z, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1, method="nearest")
    label = f"{100 * level:g}% band, {fit.joint.prior.rule} prior"
    lower, middle, upper = law.form.to_y(ends[None])[0]
    return Band(p, lower, middle, upper, label)


@quietly
def residuals(fit: Fit, level: float) -> tuple[Band, tuple[Array, Array]]:
    """Return each row's normal score under the fit, with the band of a standard normal sample.

    A count is given a random score within its step of the cdf, as by Dunn and Smyth.
    """
    _check(fit)
    likelihood, law = fit.likelihood, fit.model.law
    weights, (low, high) = likelihood.weights, (end[:, 0] for end in likelihood.ends())
    given = fit.design.given(np.median(_points(fit), axis=1)[:, None])[:, :, 0]
    form, exact = law.form, low == high
    log_tails = Program(tails(fit.model, form.z[0]), [*form.z, *form.u, *form.c])

    def score(z: Array) -> Array:
        lower, upper = stack(log_tails(np.where(np.isinf(z), 0.0, z), *given), z.shape)
        found = np.where(lower < upper, ndtri_exp(lower), -ndtri_exp(upper))
        return np.where(np.isinf(z), z, found.clip(-_FARTHEST, _FARTHEST))

    below, above = score(low - form.discrete * exact), score(high)
    if form.discrete:
        repeats = np.clip(np.rint(weights), 1, _MOST_REPEATS).astype(int)
        rows = np.repeat(np.arange(len(weights)), repeats)
        weights = (weights / repeats)[rows]
        drawn = ndtri(np.random.default_rng(0).uniform(ndtr(below[rows]), ndtr(above[rows])))
        below, above = (np.where(exact[rows], drawn, end[rows]) for end in (below, above))
    x, p = plotting_positions(below, above, weights)
    grid = _grid(p.min(initial=0.1), p.max(initial=0.9))
    middle = ndtri(grid)
    # The large-sample standard error of a normal sample's quantile.
    error = np.sqrt(2 * np.pi * grid * (1 - grid) / likelihood.size) * np.exp(middle**2 / 2)
    margin = ndtri((1 + level) / 2) * error
    label = f"{100 * level:g}% band of a complete sample"
    return Band(grid, middle - margin, middle, middle + margin, label), (x, p)
