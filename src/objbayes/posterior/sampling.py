"""Weighted points from one data set's posterior, shared by every quantity under one prior."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.clusters import Clusters, fit_clusters
from objbayes.numerics.diagnostics import (
    HEAVIEST,
    effective_size,
    flattened,
    normalised,
    tail_index,
)
from objbayes.numerics.lattice import SIZES, normal_points
from objbayes.numerics.memo import Memo
from objbayes.numerics.peaks import Peak
from objbayes.numerics.transport import Transport, adapt
from objbayes.posterior import separation
from objbayes.posterior.collapsed import Collapsed, plan_for_outer
from objbayes.posterior.density import NO_BIAS, Bias, log_posterior, require_affordable
from objbayes.posterior.propriety import improper
from objbayes.posterior.search import funnel, search
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

# The error of a probability: the aim, what will do where that is costly, and the most allowed.
TOLERANCE, ADEQUATE, WORST_ERROR = 1e-3, 5e-3, 0.02
# The work, as cost times points: of a first sample, and of the largest for each of those aims.
_FIRST_WORK, _AMPLE_WORK, _MOST_WORK = 5e6, 5e7, 8e8
_MOST_NUMBERS = 8_000_000  # points times parameters
_SHIFTS = 8
_SEED = 2718
_CLOSE, _LEAST_SHARE = 0.3, 0.03  # the effective share of the points: needing no rival, and usable
_MOST_TO_CLUSTER, _SURE_TO_CLUSTER = 12, 6  # coordinates: at most, and even with thin ridges
_UNSEEN = 200  # a weight, over the mean, at which a lattice may miss a region altogether

_T = TypeVar("_T")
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


class Sampler:
    """Importance sampling on lattices of growing size, and Markov chains if its diagnostics fail.

    The proposal is a smooth map or, where that fits badly, a mixture. Each sample has its own fixed
    seed, so no result depends on what was asked before.
    """

    def __init__(self, target: Target, member: int, modes: Peak) -> None:
        self.target, self.member, self.modes = target, member, modes
        self._block = target.block if isinstance(target, Collapsed) else None
        self.density = log_posterior(target, member, modes)
        self._exact = 0 if self._block is None else len(self._block.inner)  # coordinates
        self._samples = Memo()

    def refined(
        self, estimate: Callable[[Sample], tuple[_T, float]], what: str, tolerance: float
    ) -> tuple[_T, Sample]:
        """Apply `estimate`, which gives a result and its error, to ever better samples."""
        error = np.inf
        for sample in self.samples(tolerance):
            result, error = estimate(sample)
            if error < max(tolerance, sample.enough):
                return result, sample
        raise unsampled(f"the error of {what} is about {error:.1g}")

    def samples(self, tolerance: float = TOLERANCE) -> Iterator[Sample]:
        """Yield ever better samples, from one that might reach `tolerance`."""
        sizes = self._sizes(tolerance)
        smooth = self._lattices(self._maps, sizes)
        if self._on_lattice(self._maps, sizes[0]).share > _CLOSE:
            yield from smooth
        if direction := self._funnel:
            raise improper(self.target.prior, direction)
        if self._clusters is not None:
            yield from self._lattices([self._clusters[0]], sizes, self._clusters[1])
        if self._walk is None:
            yield from smooth
        yield from self._chains()

    def _sizes(self, tolerance: float) -> list[int]:
        """Return the sizes of lattice to try, each about four times the last."""
        work, d = _SHIFTS * self.density.cost, len(self.target.likelihood.design.space)
        most = min(_MOST_WORK / work, _MOST_NUMBERS / _SHIFTS / d) / len(self.modes.x)
        sizes = [n for n in SIZES if n <= max(most, SIZES[1])]
        first = min(_FIRST_WORK / work, 5 / tolerance, most)
        start = max(int(np.searchsorted(sizes, first)) - 1, 1)
        return sorted({*sizes[start::2], sizes[-1]})

    def _lattices(
        self, proposals: Proposals, sizes: list[int], missed: float = 0
    ) -> Iterator[Sample]:
        """Yield samples of these sizes, for as long as their weights can be trusted."""
        bias = replace(self.density.bias, floor=self.density.bias.floor + missed)
        for size, following in zip(sizes, [*sizes[1:], None], strict=True):
            if not (sample := self._on_lattice(proposals, size)).share:
                return
            enough = WORST_ERROR
            if following is not None:
                cheap = following * _SHIFTS * max(self.density.cost, 150) <= _AMPLE_WORK
                enough = 0.0 if cheap else ADEQUATE
            yield replace(sample, bias=bias, enough=max(enough, min(2.5 * bias.floor, ADEQUATE)))

    def _on_lattice(self, proposals: Proposals, size: int) -> Sample:
        @quietly
        def make() -> Sample:
            inputs = proposals[0].inputs + self._exact
            normal = normal_points(size, inputs, _SHIFTS, np.random.default_rng(size))
            u, log_weight = self._weigh(proposals, normal.reshape(inputs, -1))
            log_mass = logsumexp(np.fmax(log_weight, -np.inf)) - np.log(size * _SHIFTS)
            method = "exact block + lattice" if self._exact else "lattice importance sampling"
            weights = normalised(log_weight).reshape(-1, _SHIFTS)
            return Sample(u.reshape(len(u), -1, _SHIFTS), weights, method, float(log_mass))

        return self._samples.get((proposals is self._maps, size), make)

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

    def _outer(self, sample: Sample) -> Array:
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
    def _maps(self) -> list[Transport]:
        """A smooth map onto each mode."""
        chart, modes = self.target.chart, self.modes
        domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
        scales = [i for i, domain in enumerate(domains) if domain.transformed][-4:]
        most, rng = int(_AMPLE_WORK / self.density.cost), np.random.default_rng(_SEED)
        return [
            adapt(partial(self._log_share, i), Transport.normal(x, basis), scales, most, rng)
            for i, (x, basis) in enumerate(zip(modes.x, modes.basis, strict=True))
        ]

    @property
    def efficient(self) -> bool:
        """Say whether the smooth maps fit the posterior closely."""
        return self._on_lattice(self._maps, SIZES[1]).share > _CLOSE

    @cached_property
    @quietly
    def _funnel(self) -> str | None:
        return funnel(self.target, self.member, self.modes[0])

    @cached_property
    def _walk(self) -> separation.Chains | None:
        return separation.chains(self.target, self.member, self.density, self.modes.x[0])

    @cached_property
    @quietly
    def _clusters(self) -> tuple[Clusters, float] | None:
        """A mixture that is fitted to the posterior, and the probability that it may miss."""
        r, density, rng = self.modes.x.shape[1], self.density, np.random.default_rng(_SEED)
        size = int(min(1500 * r, _AMPLE_WORK / 4 / density.cost))
        most = _MOST_TO_CLUSTER if self._walk is None else _SURE_TO_CLUSTER
        if r > most or size < 200 * r:
            return None
        if self._walk is None:
            first = self._on_lattice(self._maps, SIZES[3])
            x, weights = self._outer(first), flattened(np.log(first.weights.ravel()), 20 * r)
        else:
            x, unused = (half.reshape(r, -1) for half in np.split(self._walk.first, 2, axis=2))
            weights = np.full(x.shape[1], 1 / x.shape[1])
        try:
            clusters = fit_clusters(density.at, self.modes.x[0], x, weights, size, rng)
        except (np.linalg.LinAlgError, ValueError):  # the points run off to infinity, or coincide
            return None
        if self._walk is None:
            return clusters, 0.0
        # Weights cannot reveal a ridge that no point has met, but the chains pass along it.
        log_weight = density.at(unused) - clusters.log_density(unused)
        missed = float(np.mean(log_weight > np.median(log_weight) + np.log(_UNSEEN)))
        return (clusters, missed) if missed < ADEQUATE else None

    def _chains(self) -> Iterator[Sample]:
        """Yield the draws of Markov chains, or raise the reason why they cannot be trusted."""
        if self._walk is not None:
            for x, last in self._walk.runs():
                weights, enough = np.full(x.shape[1:], 1 / x[0].size), separation.ENOUGH
                yield Sample(x, weights, separation.METHOD, enough=WORST_ERROR if last else enough)
        else:
            result = self._samples.get("NUTS", self._by_nuts)
            if isinstance(result, str):
                raise unsampled(result)
            yield result

    @quietly
    def _by_nuts(self) -> Sample | str:
        from objbayes.posterior.nuts import run_chains

        if len(self.modes.x) > 1:
            return "it has several modes, of shapes that are hard to follow"
        if self._clusters is not None and self.modes.x.shape[1] <= _SURE_TO_CLUSTER:
            return "its mass lies in narrow spikes or ridges"  # where NUTS diverges, slowly
        rng = np.random.default_rng(_SEED)
        try:
            x = run_chains(self.target, self.member, self.density.cost, self._maps[0], rng)
        except AccuracyError as cause:
            return str(cause)
        u = self._complete(x.reshape(len(x), -1), rng.standard_normal((self._exact, x[0].size)))
        return Sample(u.reshape(-1, *x.shape[1:]), np.full(x.shape[1:], 1 / x[0].size), "NUTS")

    @quietly
    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` draws of u, of shape (d, count).

        They are independent, by rejection from the proposal, unless its weights are too uneven.
        Then they are resampled, and separated by Metropolis steps.
        """
        sample = self._on_lattice(self._maps, self._sizes(TOLERANCE)[0])
        ceiling = 1.1 * sample.weights.max() * sample.weights.size / len(self._maps)
        if not (sample.share > _CLOSE and ceiling * len(self._maps) < 40):
            return self._resampled(count, rng)
        parts: list[Array] = []
        while (wanted := count - sum(part.shape[1] for part in parts)) > 0:
            size = min(int(1.1 * wanted * ceiling) + 20, 100_000)
            u, log_weight = self._weigh(self._maps, rng.standard_normal((len(sample.u), size)))
            chance = np.exp(log_weight - sample.log_mass) / ceiling
            parts.append(rng.permutation(u[:, rng.random(len(chance)) < chance], axis=1))
        return np.hstack(parts)[:, :count]

    def _resampled(self, count: int, rng: np.random.Generator) -> Array:
        for sample in self.samples():
            if effective_size(sample.weights) > 4 * count or sample.enough == WORST_ERROR:
                break
        marks = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(sample.weights)[:-1], marks)
        x = self._outer(sample)[:, rng.permutation(chosen)]
        step, value = self.modes.basis[0] / np.sqrt(len(x)), self.density.at(x)
        for _ in range(20):
            trial = x + step @ rng.standard_normal(x.shape)
            proposed = self.density.at(trial)
            accept = np.log(rng.random(count)) < proposed - value
            x, value = np.where(accept, trial, x), np.where(accept, proposed, value)
        return self._complete(x, rng.standard_normal((self._exact, count)))


def unsampled(cause: str) -> AccuracyError:
    """Word the refusal of a posterior that no sampler could follow."""
    return AccuracyError(
        f"The posterior could not be sampled accurately: {cause}. It may be nearly improper. Use "
        "more data, fix a parameter, or pass a proper prior."
    )


def _sources(
    target: Target, peak: Peak, others: Peak | None, failures: dict[int, ObjbayesError]
) -> list[Sampler | ObjbayesError]:
    found: list[Sampler | ObjbayesError] = []
    for m in map(int, target.likelihood.members):
        modes = peak[[m]]
        if others is not None and others.converged[:, m].sum() > 1:
            modes = others[others.converged[:, m], m]
        if not (np.isfinite(modes.value).all() and np.isfinite(modes.basis).all()):
            failures.setdefault(m, unsampled("no mode was found"))
        try:
            found.append(failures.get(m) or Sampler(target, m, modes))
        except AccuracyError as refusal:
            found.append(refusal)
    return found


@quietly
def samplers(likelihood: Likelihood, prior: Density) -> list[Sampler | ObjbayesError]:
    """Return a sampler for each data set, or the reason why it has no posterior."""
    design = likelihood.design

    def whole() -> list[Sampler | ObjbayesError]:
        target = Target(likelihood, prior, design.plain_chart)
        require_affordable(target)
        return _sources(target, *search(target))

    def make() -> list[Sampler | ObjbayesError]:
        key, plan = ("outer", prior, likelihood.term.term), None
        if len(design.space) > 2:
            plan = design.memo.get(key, lambda: plan_for_outer(likelihood, prior))
        if plan is None:
            return whole()
        target = Collapsed(likelihood, prior, plan)
        require_affordable(target)
        collapsed = _sources(target, *target.locate())
        if target.block.only_scales or len(plan.inner) > 4:
            return collapsed
        # A small block that must be solved afresh at each point pays only in hard cases.
        return [
            plain
            if isinstance(plain, Sampler) and isinstance(other, Sampler) and plain.efficient
            else other
            for plain, other in zip(whole(), collapsed, strict=True)
        ]

    single = len(likelihood.members) == 1
    return likelihood.memo.get(("samplers", prior), make) if single else make()


def sampler(likelihood: Likelihood, prior: Density) -> Sampler:
    """Return the sampler of one data set, or raise the reason why it has none."""
    found = samplers(likelihood, prior)[0]
    if isinstance(found, ObjbayesError):
        raise found
    return found
