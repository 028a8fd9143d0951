"""Importance sampling of one data set's posterior, on randomly shifted lattices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.clusters import Clusters
from objbayes.numerics.diagnostics import (
    HEAVIEST,
    effective_size,
    normalised,
    tail_index,
)
from objbayes.numerics.lattice import SIZES, normal_points
from objbayes.numerics.memo import Memo
from objbayes.numerics.peaks import Peak
from objbayes.numerics.transport import Transport, adapt
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.density import NO_BIAS, Bias, log_posterior
from objbayes.posterior.target import Target

# The error of a probability: the aim, what will do where that is costly, and the most allowed.
TOLERANCE, ADEQUATE, WORST_ERROR = 1e-3, 5e-3, 0.02
# The work, as cost times points: of a first sample, and of the largest for each of those aims.
_FIRST_WORK, AMPLE_WORK, _MOST_WORK = 5e6, 5e7, 8e8
_MOST_NUMBERS = 8_000_000  # points times parameters
_SHIFTS = 8
SEED = 2718
CLOSE, _LEAST_SHARE = 0.3, 0.03  # the effective share of the points: needing no rival, and usable


Proposals = Sequence[Transport | Clusters]  # one for each mode, or one for all


@dataclass(frozen=True)
class Sample:
    """Points u, of shape (d, N, replicates), with weights (N, replicates) that sum to 1.

    An error below `enough` is not worth the work of the next sample.
    """

    u: Array
    weights: Array
    method: str
    log_mass: float = np.nan
    bias: Bias = NO_BIAS
    enough: float = WORST_ERROR

    @property
    def chains(self) -> bool:
        """Say whether the replicates are Markov chains."""
        return bool(np.isnan(self.log_mass))

    @cached_property
    def share(self) -> float:
        """The effective share of the points, or 0 if the replicates could hide their error."""
        size = effective_size(self.weights)
        even = size > max(_LEAST_SHARE * self.weights.size, 200)
        return size / self.weights.size * (even and tail_index(self.weights) < HEAVIEST)


class Importance:
    """Weighs the points of any proposal, and fits the first: a smooth map for each mode."""

    def __init__(self, target: Target, member: int, modes: Peak) -> None:
        self.target, self.member, self.modes = target, member, modes
        self._block = target.block if isinstance(target, Collapsed) else None
        self.density = log_posterior(target, member, modes)
        self._exact = 0 if self._block is None else len(self._block.inner)  # coordinates
        self._samples = Memo()

    def sizes(self, tolerance: float) -> list[int]:
        """Return the sizes of lattice to try, each about four times the last."""
        work, d = _SHIFTS * self.density.cost, len(self.target.likelihood.design.space)
        most = min(_MOST_WORK / work, _MOST_NUMBERS / _SHIFTS / d) / len(self.modes.x)
        sizes = [n for n in SIZES if n <= max(most, SIZES[1])]
        first = min(_FIRST_WORK / work, 5 / tolerance, most)
        start = max(int(np.searchsorted(sizes, first)) - 1, 1)
        return sorted({*sizes[start::2], sizes[-1]})

    def lattices(
        self, proposals: Proposals, sizes: list[int], missed: float = 0
    ) -> Iterator[Sample]:
        """Yield samples of these sizes, for as long as their weights can be trusted."""
        bias = replace(self.density.bias, floor=self.density.bias.floor + missed)
        for size, following in zip(sizes, [*sizes[1:], None], strict=True):
            if not (sample := self.on_lattice(proposals, size)).share:
                return
            enough = WORST_ERROR
            if following is not None:
                cheap = following * _SHIFTS * max(self.density.cost, 150) <= AMPLE_WORK
                enough = 0.0 if cheap else ADEQUATE
            yield replace(sample, bias=bias, enough=max(enough, min(2.5 * bias.floor, ADEQUATE)))

    def on_lattice(self, proposals: Proposals, size: int) -> Sample:
        """Return the sample of one size, from the maps or from the one other proposal."""

        @quietly
        def make() -> Sample:
            inputs = proposals[0].inputs + self._exact
            normal = normal_points(size, inputs, _SHIFTS, np.random.default_rng(size))
            u, log_weight = self._weigh(proposals, normal.reshape(inputs, -1))
            log_mass = logsumexp(np.fmax(log_weight, -np.inf)) - np.log(size * _SHIFTS)
            method = "exact block + lattice" if self._exact else "lattice importance sampling"
            weights = normalised(log_weight).reshape(-1, _SHIFTS)
            return Sample(u.reshape(len(u), -1, _SHIFTS), weights, method, float(log_mass))

        return self._samples.get((proposals is self.maps, size), make)

    def _weigh(self, proposals: Proposals, normal: Array) -> tuple[Array, Array]:
        """Carry normal points through each proposal. Return u and the log weights."""
        points, log_weights = [], []
        for mode, proposal in enumerate(proposals):
            x, log_proposal = proposal(normal[: proposal.inputs])
            log_density = self._log_share(mode, x) if len(proposals) > 1 else self.density.at(x)
            log_weights.append(log_density - log_proposal)
            points.append(self._complete(x, normal[proposal.inputs :]))
        u = np.hstack(points)
        return u if np.isfinite(u).all() else np.nan_to_num(u), np.hstack(log_weights)

    def _complete(self, x: Array, normal: Array) -> Array:
        """Return u from the target's coordinates (r, N) and standard normals for the block."""
        return x if self._block is None else self._block.complete(self.member, x, normal)

    def outer(self, sample: Sample) -> Array:
        """Return a sample's points in the target's coordinates, of shape (r, points)."""
        u = sample.u.reshape(len(sample.u), -1)
        return u if self._block is None else u[self._block.outer]

    def _log_share(self, mode: int, x: Array) -> Array:
        """Return the log posterior, times the smooth share of it that belongs to one mode."""
        value, modes = self.density.at(x), self.modes
        if len(modes.x) == 1:
            return value
        distance = (np.linalg.solve(modes.basis, x - modes.x[:, :, None]) ** 2).sum(1)
        claims = modes.value[:, None] - (len(x) + 8) / 2 * np.log1p(distance / 8)
        return np.asarray(value + claims[mode] - logsumexp(claims))

    @cached_property
    @quietly
    def maps(self) -> list[Transport]:
        """A smooth map onto each mode."""
        chart, modes = self.target.chart, self.modes
        domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
        scales = [i for i, domain in enumerate(domains) if domain.transformed][-4:]
        most, rng = int(AMPLE_WORK / self.density.cost), np.random.default_rng(SEED)
        return [
            adapt(partial(self._log_share, i), Transport.normal(x, basis), scales, most, rng)
            for i, (x, basis) in enumerate(zip(modes.x, modes.basis, strict=True))
        ]

    @property
    def efficient(self) -> bool:
        """Say whether the smooth maps fit the posterior closely."""
        return self.on_lattice(self.maps, SIZES[1]).share > CLOSE

    def completed(self, x: Array, rng: np.random.Generator) -> Array:
        """Return u from the target's coordinates (r, N), drawing those of any exact block."""
        return self._complete(x, rng.standard_normal((self._exact, x.shape[1])))

    @quietly
    def by_rejection(self, count: int, rng: np.random.Generator) -> Array | None:
        """Return independent draws (d, count) from the maps, unless the weights are uneven."""
        sample = self.on_lattice(self.maps, self.sizes(TOLERANCE)[0])
        ceiling = 1.1 * sample.weights.max() * sample.weights.size / len(self.maps)
        if not (sample.share > CLOSE and ceiling * len(self.maps) < 40):
            return None
        parts: list[Array] = []
        while (wanted := count - sum(part.shape[1] for part in parts)) > 0:
            size = min(int(1.1 * wanted * ceiling) + 20, 100_000)
            u, log_weight = self._weigh(self.maps, rng.standard_normal((len(sample.u), size)))
            chance = np.exp(log_weight - sample.log_mass) / ceiling
            parts.append(rng.permutation(u[:, rng.random(len(chance)) < chance], axis=1))
        return np.hstack(parts)[:, :count]
