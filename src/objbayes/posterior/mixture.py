"""The model's own distribution, averaged over weighted points of the posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from objbayes.models.design import Design
from objbayes.models.domains import Domain
from objbayes.models.functionals import log_tails
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.curves import Curves
from objbayes.numerics.diagnostics import margin, replicate_error
from objbayes.numerics.lines import Accuracy, trace_lines
from objbayes.numerics.symbolic import Expr, Program
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.empirical import unreachable_moment
from objbayes.posterior.importance import Sample

_BLOCK = 60_000
_ACCURACY = Accuracy(1e-5)
_FARTHEST = 1e-7  # the smallest tail probability on which a moment may rest


class Mixture:
    """Densities and tail areas of a new row at each point of a sample."""

    def __init__(self, design: Design, given: Sequence[Expr], sample: Sample) -> None:
        self.law, self.form, self.weights = design.model.law, design.model.law.form, sample.weights
        self.totals = self.weights.sum(0)
        self.given = stack(Program(given, design.space.u)(*sample.u), self.weights.shape)
        self._limits = self.form.limits(*self.given) if self.form.bounds else None

    def each(self, z: Array) -> Array:
        """Return the density at z under each point, of shape (len(z), N, replicates)."""
        at = z[:, None, None]
        values = np.exp(self.form.density(at, *self.given)[0])
        known = np.isfinite(values)
        if self._limits is not None:
            known = known & (at >= self._limits[0]) & (at <= self._limits[1])
        return np.broadcast_to(np.where(known, values, 0.0), (len(z), *self.weights.shape))

    def density(self, z: Array) -> Array:
        """Return each replicate's part of the density at z, of shape (len(z), replicates)."""
        blocks = np.array_split(z, min(len(z) * self.weights.size // _BLOCK + 1, len(z)))
        return np.concatenate([np.einsum("qnr,nr->qr", self.each(x), self.weights) for x in blocks])

    def cdf(self, z: float) -> Array:
        """Return the model's probability of at most z, at each point."""
        form = self.form
        if np.isinf(z):
            return np.full(self.weights.shape, float(z > 0))
        program = form.model.memo.get(
            "log cdf", lambda: Program([log_tails(self.law, form.z[0])[0]], form.inputs)
        )
        low, high = form.limits(*self.given)
        values = np.exp(program(np.float64(z), *self.given)[0])
        return np.asarray(np.where(z < low, 0.0, np.where(z >= high, 1.0, values)))

    def guess(self) -> Array:
        """Return rough 16%, 50% and 84% points of z."""
        weights = self.weights.ravel()
        marks = (np.arange(9) + 0.5) / 9
        given = self.given.reshape(len(self.given), -1)[
            :, np.searchsorted(np.cumsum(weights), marks)
        ]
        z = self.law.quantile(np.repeat([[0.16], [0.5], [0.84]], 9, axis=1), given)
        return np.asarray(np.nanquantile(z, [0.16, 0.5, 0.84]))

    def error(self, parts: Array) -> Array:
        """Return the error of probabilities, from each replicate's part of them."""
        return np.asarray(margin(len(self.totals)) * replicate_error(parts, self.totals))


@dataclass(frozen=True)
class Part:
    """A mixture's density within a range.

    `masses` is each replicate's probability there, and `tail_error` the relative error of the
    tail areas down to 1e-4.
    """

    distribution: Interpolated
    masses: Array
    tail_error: float


def continuous_mixture(mixture: Mixture, domain: Domain, doubtful: bool = False) -> Part:
    """Interpolate the mixture's density within `domain`. If `doubtful`, refuse its moments."""
    scale, own = Scale.of(domain), mixture.form.domains[0].transformed
    seen: dict[float, Array] = {}

    def log_density(lines: Array, v: Array) -> Array:
        flat = v.ravel()
        parts = mixture.density(flat if own else scale.value(flat))
        if not own:
            parts = np.nan_to_num(parts * np.exp(scale.log_slope(flat))[..., None], posinf=0.0)
        seen.update(zip(flat.tolist(), parts, strict=True))
        return np.asarray(np.log(parts.sum(1)).reshape(v.shape))

    guess = mixture.guess() if own else scale.coordinate(mixture.guess())
    low, centre, high = guess if np.isfinite(guess).all() and np.ptp(guess) else (-1.0, 0.0, 1.0)
    start = np.array([centre]), np.array([(high - low) / 2])
    curves = trace_lines(log_density, *start, _ACCURACY)

    v = np.array(sorted(seen))
    density = np.array([seen[x] for x in v])
    pieces = (density[1:] + density[:-1]) / np.maximum(density[1:] + density[:-1], 1e-300).sum(1)[
        :, None
    ]
    pieces *= np.diff(curves.tails(v[:, None])[0], axis=0) * np.exp(curves.log_mass)
    tails = np.vstack([np.cumsum(pieces, 0), np.cumsum(pieces[::-1], 0)])
    errors, sizes = mixture.error(tails), tails.sum(1)
    error = errors.max() + curves.relative_error + 1e-9
    if not mixture.form.discrete:
        error += np.abs(np.expm1(curves.log_mass))

    def reweighted(tilt: Callable[[Array], Array]) -> Curves:
        tilted = trace_lines(lambda lines, v: log_density(lines, v) + tilt(v), *start, _ACCURACY)
        beyond = tilted.tails(curves.quantile(np.array([[_FARTHEST], [1 - _FARTHEST]])))
        if not tilted.open.any() and (doubtful or not beyond[0, 0] + beyond[1, 1] < 1e-3):
            raise unreachable_moment()
        return tilted

    tail_error = float((errors / sizes).max(where=sizes > 1e-4, initial=0))
    return Part(Interpolated(curves, scale, error, reweighted), pieces.sum(0), tail_error)
