"""Chooses how to sample a posterior. All the quantities under one prior share its points."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.clusters import Clusters, fit_clusters
from objbayes.numerics.diagnostics import effective_size, flattened
from objbayes.numerics.lattice import SIZES
from objbayes.numerics.peaks import Peak
from objbayes.posterior import separation
from objbayes.posterior.collapsed import Collapsed, plan_for_outer
from objbayes.posterior.density import require_affordable
from objbayes.posterior.importance import (
    ADEQUATE,
    AMPLE_WORK,
    CLOSE,
    SEED,
    TOLERANCE,
    WORST_ERROR,
    Importance,
    Sample,
)
from objbayes.posterior.propriety import improper
from objbayes.posterior.search import funnel, search
from objbayes.posterior.target import Target, barely_proper
from objbayes.priors.density import Density

_MOST_TO_CLUSTER, _SURE_TO_CLUSTER = 12, 6  # coordinates: at most, and even with thin ridges
_UNRIDGED = 0.1  # an effective share that no map reaches where the data are separated
_UNSEEN = 200  # a weight, over the mean, at which a lattice may miss a region altogether
_MOST_CLUSTERED = 32749  # the size of lattice, where no chains vouch for a mixture
_LEAST_FOR_NUTS = 5  # coordinates: with fewer, what defeats the lattices defeats NUTS too

_T = TypeVar("_T")


class Sampler:
    """Importance sampling on lattices of growing size, and Markov chains if its diagnostics fail.

    The proposal is a smooth map or, where that fits badly, a mixture. Each sample has its own fixed
    seed, so no result depends on what was asked before.
    """

    def __init__(self, target: Target, member: int, modes: Peak) -> None:
        self.target, self.member, self.modes = target, member, modes
        self.points = Importance(target, member, modes)
        self.density = self.points.density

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
        """Yield ever better samples, from one that might reach `tolerance`; or raise if none is."""
        sizes = self.points.sizes(tolerance)
        share = self.points.on_lattice(self.points.maps, sizes[0]).share
        if share > CLOSE:
            yield from self.points.lattices(self.points.maps, sizes)
        if direction := self._funnel:
            raise improper(self.target.prior, direction)
        if barely_proper(self.target.likelihood, self.target.prior):
            raise unsampled("the data hold fewer numbers than there are parameters")
        if self._clusters is not None:
            clusters, missed = self._clusters
            fewer = sizes if self._walk else sorted({min(n, _MOST_CLUSTERED) for n in sizes})
            yield from self.points.lattices([clusters], fewer, missed)
        elif self._walk is None or share > _UNRIDGED:
            yield from self.points.lattices(self.points.maps, sizes)
        yield from self._chains()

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
        r, density, rng = self.modes.x.shape[1], self.density, np.random.default_rng(SEED)
        size = int(min(1500 * r, AMPLE_WORK / 4 / density.cost))
        most = _MOST_TO_CLUSTER if self._walk is None else _SURE_TO_CLUSTER
        if r > most or size < 200 * r:
            return None
        if self._walk is None:
            first = self.points.on_lattice(self.points.maps, SIZES[3])
            x, weights = self.points.outer(first), flattened(np.log(first.weights.ravel()), 20 * r)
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
        if self._walk is None:
            if isinstance(self._by_nuts, str):
                raise unsampled(self._by_nuts)
            yield self._by_nuts
            return
        last = False
        for x, last in self._walk.runs():
            weights, enough = np.full(x.shape[1:], 1 / x[0].size), separation.ENOUGH
            yield Sample(x, weights, separation.METHOD, enough=WORST_ERROR if last else enough)
        if not last:
            raise unsampled("the data are separated, and the chains mix too slowly")

    @cached_property
    @quietly
    def _by_nuts(self) -> Sample | str:
        """The draws of NUTS, or the reason why there are none."""
        from objbayes.posterior.nuts import run_chains

        if len(self.modes.x) > 1:
            return "it has several modes, of shapes that are hard to follow"
        r = self.modes.x.shape[1]
        if r < _LEAST_FOR_NUTS or (r <= _SURE_TO_CLUSTER and self._clusters is not None):
            return "its mass lies in narrow spikes or ridges"  # where NUTS diverges, slowly
        rng = np.random.default_rng(SEED)
        try:
            x = run_chains(self.target, self.member, self.density.cost, self.points.maps[0], rng)
        except AccuracyError as cause:
            return str(cause)
        u = self.points.completed(x.reshape(len(x), -1), rng)
        return Sample(u.reshape(-1, *x.shape[1:]), np.full(x.shape[1:], 1 / x[0].size), "NUTS")

    @quietly
    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` draws of u, of shape (d, count).

        They are independent where the maps allow. Otherwise they are resampled, and separated by
        Metropolis steps.
        """
        if (independent := self.points.by_rejection(count, rng)) is not None:
            return independent
        for sample in self.samples():
            if effective_size(sample.weights) > 4 * count or sample.enough == WORST_ERROR:
                break
        marks = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(sample.weights)[:-1], marks)
        x = self.points.outer(sample)[:, rng.permutation(chosen)]
        step, value = self.modes.basis[0] / np.sqrt(len(x)), self.density.at(x)
        for _ in range(20):
            trial = x + step @ rng.standard_normal(x.shape)
            proposed = self.density.at(trial)
            accept = np.log(rng.random(count)) < proposed - value
            x, value = np.where(accept, trial, x), np.where(accept, proposed, value)
        return self.points.completed(x, rng)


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
            if isinstance(plain, Sampler) and isinstance(other, Sampler) and plain.points.efficient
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
