"""Distributions estimated from weighted points, with an error from independent replicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.models.domains import between
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import log_stretch, stretch, unstretch
from objbayes.numerics.diagnostics import HEAVIEST, margin, replicate_error, tail_index
from objbayes.posterior.distribution import Distribution

_CELLS = 2048
_ATOM = 1e-7  # the least probability that is kept as a point mass


def unreachable_moment() -> AccuracyError:
    """Word the refusal of a moment that sampling cannot settle."""
    return AccuracyError(
        "This moment depends on a tail too far out to sample, and may be infinite. Use the median "
        "and an interval instead."
    )


@dataclass(frozen=True)
class Empirical:
    """One distribution: a smoothed continuous part on a grid in t, and any point masses.

    `below` and `above` are the continuous part's probabilities beyond each node. If `moments` is
    given, only moments of lower order exist; otherwise the points must show that they do.
    """

    scale: Scale
    centre: float
    width: float
    t: Array
    below: Array
    above: Array
    density: Array
    atoms: Array
    masses: Array
    error: Array
    v: Array
    weights: Array
    moments: float | None = None
    doubtful: bool = False  # whether moments may be infinite though no point shows it

    def lightened(self) -> "Empirical":
        """Return the distribution without its points, which only moments need."""
        return replace(self, v=np.empty((0, 1)), weights=np.empty((0, 1)))

    def _t(self, x: Array) -> Array:
        return np.asarray(unstretch((self.scale.coordinate(x) - self.centre) / self.width))

    @quietly
    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        t, passed = self._t(x), self.atoms <= x[..., None]
        below = np.interp(t, self.t, self.below) + passed @ self.masses
        above = np.interp(t, self.t, self.above) + ~passed @ self.masses
        return np.array([below, above]).clip(0, 1)

    @quietly
    def logpdf(self, x: Array) -> Array:
        """Return the log density of the continuous part."""
        t, v = self._t(x), self.scale.coordinate(x)
        density = np.log(np.interp(t, self.t, self.density, 0, 0) / self.width)
        return np.where(np.isinf(v), -np.inf, density - log_stretch(t) - self.scale.log_slope(v))

    @quietly
    def quantile(self, p: Array) -> Array:
        """Invert the cdf."""
        after = self.tails(self.atoms)[0]
        rest = p - (after < p[..., None]) @ self.masses
        x = self.scale.value(
            self.centre + self.width * stretch(np.interp(rest, self.below, self.t))
        )
        for atom, mass, top in zip(self.atoms, self.masses, after, strict=True):
            x = np.where((p > top - mass - 1e-12) & (p <= top + 1e-12), atom, x)
        return np.where(p <= 0, self.scale.low, np.where(p >= 1, self.scale.high, x))

    @quietly
    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order."""
        ends = self.atoms
        if self.moments is not None and order >= self.moments:
            ends = np.array([self.scale.low, self.scale.high])
        if np.isinf(ends).any():
            return float((ends[np.isinf(ends)] ** order).sum())
        x = self.scale.value(self.v)
        terms = np.where(
            np.isfinite(x) & (self.weights > 0), self.weights * (x - about) ** order, 0
        )
        if self.moments is None and np.isinf(self.scale.high - self.scale.low):
            sizes = np.abs(terms)
            spread = replicate_error(sizes.sum(0), self.weights.sum(0)) / sizes.sum()
            even = tail_index(sizes) < HEAVIEST and sizes.max() < 0.01 * sizes.sum()
            if self.doubtful or not (even and spread < 0.02):
                raise unreachable_moment()
        return float(terms.sum())


def from_draws(
    x: Array, low: float = -np.inf, high: float = np.inf, moments: float | None = None
) -> Empirical:
    """Return the distribution of draws x of shape (draws, chains), which lie from `low` to `high`.

    Moments of order `moments` and above are infinite.
    """
    scale = Scale.of(between(low, high))
    found = from_points(scale.coordinate(x), np.full(x.shape, 1 / x.size), scale, chains=True)
    return replace(found, moments=moments)


@quietly
def from_points(v: Array, weights: Array, scale: Scale, chains: bool = False) -> Empirical:
    """Return the distribution of scale(v), from points (N, replicates) whose weights sum to 1."""
    totals = weights.sum(0)
    places = _atoms(v, weights, chains)
    hit = np.array([np.where(v == place, weights, 0).sum(0) for place in places])
    hit = hit.reshape(len(places), len(totals))
    smooth = np.isfinite(v) & ~np.isin(v, places) & (weights > 0)
    centre, width, ends = 0.0, 1.0, np.array([-1.0, 1.0])
    if len(points := v[smooth]) > 1:
        shares = weights[smooth]
        few = slice(None, None, 2 * (len(points) // 8000) + 1)  # enough to place the grid
        low, centre, high = np.quantile(
            points[few], [0.16, 0.5, 0.84], weights=shares[few], method="inverted_cdf"
        )
        width = max((high - low) / 2, 1e-15 * abs(centre), 1e-300)
        points = points[shares > 1e-12 * shares.sum()]
        ends = unstretch((np.array([points.min(), points.max()]) - centre) / width).clip(-40, 40)
    t = np.linspace(ends[0] - 1.5, ends[1] + 1.5, _CELLS)
    at = unstretch((np.where(smooth, v, centre) - centre) / width).clip(*ends)
    cells = _binned(at, np.where(smooth, weights, 0), t)
    below, above, density, parts, bias = _smoothed(cells, totals, t[1] - t[0])
    place = unstretch((places - centre) / width)
    parts = np.vstack([parts + (place <= t[:, None]) @ hit, hit])
    error = margin(len(totals)) * replicate_error(parts, totals).max() + bias
    error += weights.max() if len(places) else 1e-6
    atoms = np.where(np.isinf(places), np.where(places < 0, scale.low, scale.high), 0.0)
    atoms = np.where(np.isinf(places), atoms, scale.value(places))
    return Empirical(
        scale, centre, width, t, below, above, density, atoms, hit.sum(1), error[None], v, weights
    )


def _atoms(v: Array, weights: Array, chains: bool) -> Array:
    """Return the values that several points share. A chain may repeat a value by standing still."""
    ranked = np.sort(v, axis=None)
    values, counts = np.unique(ranked[20:][ranked[20:] == ranked[:-20]], return_counts=True)
    ends = ranked[np.isinf(ranked)]
    places = np.unique(np.append(values[np.argsort(-counts)[:64]], ends))
    kept = [
        weights[v == x].sum() > _ATOM and (not chains or np.isinf(x) or (v == x).any(0).sum() > 1)
        for x in places
    ]
    return np.asarray(places[np.array(kept, dtype=bool)])


def _binned(at: Array, weights: Array, t: Array) -> Array:
    """Share each weight between the two nearest nodes. The result has shape (nodes, replicates)."""
    position = (at - t[0]) / (t[1] - t[0])
    left, count = position.astype(int), at.shape[1]
    index, upper = (left * count + np.arange(count)).ravel(), (weights * (position - left)).ravel()
    cells = np.bincount(index, weights.ravel() - upper, len(t) * count)
    return (cells + np.bincount(index + count, upper, len(t) * count)).reshape(-1, count)


def _smoothed(cells: Array, totals: Array, step: float) -> tuple[Array, Array, Array, Array, float]:
    """Remove the frequencies in which the replicates show nothing but noise.

    Lattice rules are far more accurate for slow waves than for a step, so this gains a digit.
    Return the two tails, the density, each replicate's cdf and a bound on the bias.
    """
    spectrum = np.fft.rfft(cells, axis=0)
    whole, k = spectrum.sum(1), np.arange(len(spectrum))
    band = np.hanning(2 * max(round(_CELLS * step / 12), 2) + 3)
    signal, noise = (
        np.convolve(np.abs(x) ** 2, band / band.sum(), "same")
        for x in (whole, replicate_error(spectrum, totals))
    )
    quiet = np.convolve(signal > 3.5 * noise, np.ones(len(band)), "full")[len(band) - 1 :] == 0
    cut = max(int(quiet.argmax()) if quiet.any() else k[-1], 4)
    passed = np.cos(np.pi / 2 * np.clip((k / cut - 0.9) / 0.5, 0, 1)) ** 2
    smooth = np.fft.irfft(spectrum * passed[:, None], axis=0)
    raw, parts = (np.cumsum(x, 0) - x / 2 for x in (cells, smooth))
    # A feature that was wrongly smoothed away leaves a difference that the replicates agree on.
    excess = np.abs((raw - parts).sum(1)) - 4 * replicate_error(raw - parts, totals).max()
    bias = max(excess.max(), 0) + np.sqrt(noise[cut]) / (np.pi * cut) * len(band) / 4
    bias += np.abs(np.diff(smooth.sum(1))).max() / 4

    # Far out, the points themselves have a smaller relative error than the ripples left.
    mass, counts = cells.sum(), cells.sum(1)
    lower, upper = raw.sum(1), np.cumsum(counts[::-1])[::-1] - counts / 2
    change = parts.sum(1) - lower
    share = np.clip(np.minimum(lower, upper) / (2 * np.abs(change).max() + 1e-300) - 0.25, 0, 1)
    below = np.maximum.accumulate((lower + share * change).clip(0, mass))
    above = np.minimum.accumulate((upper - share * change).clip(0, mass))
    blurred = np.fft.irfft(whole * np.exp(-0.5 * (2.5 * k / cut) ** 2))
    density = np.maximum(share * smooth.sum(1) + (1 - share) * blurred, 0) / step
    return below, above, density, raw + share[:, None] * (parts - raw), float(bias)


@dataclass(frozen=True)
class Stacked:
    """Distributions of single data sets, as one batch."""

    parts: Sequence[Distribution]

    @property
    def error(self) -> Array:
        """The numerical error of each member's cdf."""
        return np.concatenate([part.error for part in self.parts])

    def _each(self, method: str, x: Array) -> Array:
        columns = np.broadcast_to(x, (len(x), len(self.parts))).T[:, :, None]
        pairs = zip(self.parts, columns, strict=True)
        return np.concatenate([getattr(part, method)(column) for part, column in pairs], axis=-1)

    def tails(self, x: Array) -> Array:
        """Return Pr(X <= x) and Pr(X > x), stacked."""
        return self._each("tails", x)

    def logpdf(self, x: Array) -> Array:
        """Return the log density."""
        return self._each("logpdf", x)

    def quantile(self, p: Array) -> Array:
        """Invert the cdf."""
        return self._each("quantile", p)

    def moment(self, order: int, about: float) -> float:
        """Return E(X - about) ** order for a single member."""
        return self.parts[0].moment(order, about)
