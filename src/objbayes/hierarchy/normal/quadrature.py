"""Deterministic posteriors for one outcome, for a batch of data sets."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.calibration.samples import pieces
from objbayes.errors import AccuracyError
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.scalar import ScalarDensity
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.curves import Curves, stretch
from objbayes.numerics.lines import Accuracy, trace_lines
from objbayes.numerics.survey import COARSE, MEDIUM
from objbayes.posterior.distribution import Interpolated

TOLERANCE = 1e-6
_WORST = 1e-3
_STRATA = 1024
_FAR = Accuracy(1e-8, depth=30.0)
Line = Callable[[Array, Array], Array]


class Quadrature:
    """Integrates over u = log(tau / frame.scale), adaptively, for every data set of the frame."""

    method = "quadrature"

    def __init__(self, frame: Frame, prior: Hyperprior, tolerance: float = TOLERANCE) -> None:
        self.frame, self.density = frame, ScalarDensity(frame, prior, tolerance)
        grid = MEDIUM if frame.y.shape[2] == 1 else COARSE  # for one line, rounds cost, not nodes
        self.accuracy = Accuracy(tolerance, depth=4 - np.log(tolerance), grid=grid)
        m, _, size = frame.design.shape
        freedom = max(m - size, 1)
        noise = frame.cov[:, 0, 0]
        excess = (np.sum(frame.y[:, 0] ** 2, 0) - noise.sum() * freedom / m) / freedom
        variance = np.maximum(excess, 0) + 0.5 / np.sqrt(freedom)
        if prior.shrunk.any():  # one start for a whole batch lets it share nodes
            variance[:] = np.median(variance)
        width = np.minimum((1 + 1 / variance) / np.sqrt(2 * freedom), 1)
        self.start = 0.5 * np.log(variance), width

    def log(self, members: Array, u: Array) -> Array:
        """Return the log posterior density of u."""
        return self.density.log(members, u)

    @cached_property
    def curves(self) -> Curves:
        """The interpolated density of u."""
        return trace_lines(self.log, *self.start, self.accuracy)

    @cached_property
    def error(self) -> Array:
        """The error of any cdf, for each data set; inf where the integral was not found."""
        error = self.curves.relative_error + 0.2 * self.accuracy.tolerance
        return np.where(self.curves.open.any(0) | ~(error < _WORST), np.inf, error)

    def check(self) -> None:
        """Refuse a single data set whose integral was not found."""
        if np.isinf(self.error[0]):
            raise AccuracyError(
                "The posterior of tau cannot be integrated accurately. Check the estimates and "
                "their standard errors for a misplaced exponent, and a prior of your own for NaN."
            )

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What the accuracy rests on."""
        return {"nodes": len(self.curves.t), "error": float(self.error[0])}

    def marginal(self, name: str, scale: Scale, slope: float, offset: float) -> Interpolated:
        """Return the distribution of scale(offset + slope * log(tau))."""
        offset += slope * np.log(self.frame.scale[0])
        return self._mapped(self.log, self.curves, scale, slope, offset)

    def _mapped(
        self, log: Line, curves: Curves, scale: Scale, slope: float, offset: float
    ) -> Interpolated:
        placement = offset + slope * curves.centre, abs(slope) * curves.scale

        def line(members: Array, v: Array) -> Array:
            return log(members, (v - offset) / slope)

        def reweighted(tilt: Callable[[Array], Array]) -> Curves:
            return trace_lines(lambda members, v: line(members, v) + tilt(v), *placement, _FAR)

        if slope > 0:
            mapped = quietly(Curves)(curves.nodes, *placement, 2 * self.accuracy.depth)
        else:
            mapped = trace_lines(line, *placement, self.accuracy)
        error = np.maximum(self.error, mapped.relative_error)
        return Interpolated(mapped, scale, error, reweighted)

    @quietly
    def conditionals(self) -> Conditionals:
        """Return the normal posteriors that every marginal of β and θ mixes."""
        floor = 1e-5 * self.accuracy.tolerance
        return self._weighted(*self.curves.rule(self._points(), floor), floor * 1e-2)

    def _points(self) -> int:
        """Return the Gauss points for each piece: three, unless some Σ + V changes much on it."""
        curves = self.curves
        u = curves.centre[curves.owner] + curves.scale[curves.owner] * stretch(curves.t)
        log_sd = np.logaddexp(2 * u, np.log(self.density.variances.min())) / 2
        # The error of three points is about the sixth power of that change, over 300.
        risk = np.add.reduceat(curves.mass * np.diff(log_sd, append=0) ** 6, curves.first)
        return 5 if (risk > 300 * self.accuracy.tolerance * curves.total).any() else 3

    @cached_property
    def farther(self) -> Conditionals:
        """The same, out to the values of tau that a variance depends on."""
        centre, scale = self.curves.centre, self.curves.scale

        def tilted(members: Array, u: Array) -> Array:
            return np.asarray(self.log(members, u) + np.logaddexp(0, 2 * (u - centre[members])))

        return self._weighted(*trace_lines(tilted, centre, scale, _FAR).rule(), 0.0)

    def _weighted(self, u: Array, log_weight: Array, floor: float) -> Conditionals:
        return self.density.conditionals(u, 1.0, log_weight, floor)

    def sample(self, count: int, block: int, rng: np.random.Generator) -> Iterator[Conditionals]:
        """Condition on `count` independent draws of the variances, `block` at a time."""
        for size in pieces(count, block):
            yield self.density.conditionals(*self._draw(size, rng), None, 0.0)

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.curves.quantile(rng.random((count, 1))), np.ones((count, 1))


class PooledQuadrature(Quadrature):
    """Also integrates over s, where every Σ_i is exp(2s) times its estimate.

    That has `df` degrees of freedom. The prior is flat in s. This serves one data set.
    """

    def __init__(self, frame: Frame, prior: Hyperprior, df: float) -> None:
        super().__init__(frame, prior)
        self.df = df
        start = np.zeros(1), np.full(1, (2 * df) ** -0.5)
        self.noise_curves = trace_lines(self._log_noise, *start, self.accuracy)
        s, log_weight = self.noise_curves.rule(3, 1e-5 * TOLERANCE)
        self._factors, self._log_weights = np.exp(2 * s), log_weight + self._own(s)

    def _own(self, s: Array) -> Array:
        return np.asarray(-self.df * (s + 0.5 * np.expm1(-2 * s)))

    def _given(self, s: Array) -> Curves:
        """Return the density of u at each of the values s."""
        factor = np.exp(2 * s)
        start = np.maximum(self.start[0], s - 1), np.repeat(self.start[1], len(s))
        return trace_lines(lambda i, u: self.density.log(i, u, factor[i]), *start, self.accuracy)

    def _log_noise(self, _: Array, s: Array) -> Array:
        inner = self._given(s.ravel().clip(-40, 100)).log_mass.reshape(s.shape)
        return np.where(s < 100, np.fmax(inner, -np.inf) + self._own(s), np.nan)

    def log(self, members: Array, u: Array) -> Array:
        """Return the log posterior density of u."""
        grid = np.broadcast_to(u.ravel(), (len(self._factors), u.size))
        joint = self.density.log(np.zeros(u.size, dtype=int), grid, self._factors)
        return logsumexp(joint + self._log_weights).reshape(u.shape)

    @cached_property
    def error(self) -> Array:
        """The error of any cdf."""
        return np.asarray(super().error + self.noise_curves.relative_error + TOLERANCE)

    def marginal(self, name: str, scale: Scale, slope: float, offset: float) -> Interpolated:
        """Return the distribution of scale(offset + slope * w), with w = log(tau) or w = s."""
        if name == "tau":
            return super().marginal(name, scale, slope, offset)
        return self._mapped(self._log_noise, self.noise_curves, scale, slope, offset)

    def _weighted(self, u: Array, log_weight: Array, floor: float) -> Conditionals:
        log_weight = log_weight.T + self._log_weights
        grid, factor = np.broadcast_arrays(u.T, self._factors)
        log = self.density.log(np.zeros(len(u), dtype=int), grid, factor) + log_weight
        kept = log - log.max() > (np.log(floor) if floor else -np.inf)
        u, factor, log_weight = (x[kept][:, None] for x in (grid, factor, log_weight))
        return self.density.conditionals(u, factor, log_weight, floor)

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw a few values of s from each of many strata. Each takes its u given the first.

        The first is as random as the rest, so u and s each have exactly their own distribution.
        """
        shape = -(-count // _STRATA), _STRATA
        levels = (np.arange(_STRATA) + rng.random(shape)) / _STRATA
        s = self.noise_curves.quantile(levels.reshape(-1, 1))
        u = self._given(s[:_STRATA, 0]).quantile(rng.random(shape)).reshape(-1, 1)
        kept = rng.permutation(len(u))[:count]
        return u[kept], np.exp(2 * s[kept])
