"""Weighted points from one data set's posterior, shared by every quantity under one prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack
from objbayes.numerics.lattice import SIZES, normal_points
from objbayes.numerics.memo import Memo
from objbayes.numerics.peaks import Peak
from objbayes.numerics.transport import Transport, adapt, effective_size, normalised
from objbayes.posterior.collapsed import Collapsed, memo_of, plan_for_outer
from objbayes.posterior.empirical import HEAVIEST, tail_index
from objbayes.posterior.gaussian import Block
from objbayes.posterior.quadrature import improper
from objbayes.posterior.search import funnel, in_blocks, search
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

SHIFTS = 8
_SEED = 2718
_CHEAP, _BUDGET = 5e6, 1e8  # rows times points: of a first sample, and of the largest
_LEAST_SHARE = 0.01  # of the points, as an effective sample size


@dataclass(frozen=True)
class Sample:
    """Points u, of shape (d, N, replicates), with weights (N, replicates) that sum to 1."""

    u: Array
    weights: Array
    method: str
    log_mass: float = np.nan

    @property
    def chains(self) -> bool:
        """Say whether the replicates are Markov chains."""
        return bool(np.isnan(self.log_mass))

    @cached_property
    def reliable(self) -> bool:
        """Say whether the weights are even enough for the replicates to reveal their error."""
        size = effective_size(self.weights)
        enough = size > max(_LEAST_SHARE * self.weights.size, 200)
        return self.chains or (enough and tail_index(self.weights) < HEAVIEST)


def cost_per_point(likelihood: Likelihood) -> int:
    """Return the work of one evaluation of the posterior, in rows."""
    return len(likelihood.weights) + 4 * len(likelihood.design.space)


class Sampler:
    """Importance sampling on lattices of growing size, and NUTS if its diagnostics fail.

    Each size has its own fixed seed, so no result depends on what was asked before.
    """

    def __init__(self, target: Target, member: int, modes: Peak) -> None:
        self.target, self.member, self.modes = target, member, modes
        self._block = target.block if isinstance(target, Collapsed) else None
        self._samples = Memo()
        self.cost = cost_per_point(target.likelihood)
        if self._block is not None:
            d = len(target.likelihood.design.space)
            self.cost = 2 * d if self._block.only_scales else d * self.cost

    def _log_share(self, mode: int, x: Array) -> Array:
        """Return the log posterior, times the smooth share of it that belongs to one mode."""
        value, modes = in_blocks(self.target, self.member, x), self.modes
        if len(modes.x) == 1:
            return value
        distance = (np.linalg.solve(modes.basis, x - modes.x[:, :, None]) ** 2).sum(1)
        claims = modes.value[:, None] - (len(x) + 8) / 2 * np.log1p(distance / 8)
        return np.asarray(value + claims[mode] - logsumexp(claims))

    @cached_property
    def _proposals(self) -> list[Transport]:
        chart, rng = self.target.chart, np.random.default_rng(_SEED)
        domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
        scales = [i for i, domain in enumerate(domains) if domain.transformed]
        most = int(max(_BUDGET / 10 / self.cost, 10 * len(domains)))
        return [
            adapt(
                lambda x, mode=mode: self._log_share(mode, x),  # type: ignore[misc]
                Transport.normal(self.modes.x[mode], self.modes.basis[mode]),
                scales[-4:],
                most,
                rng,
            ).guarded()
            for mode in range(len(self.modes.x))
        ]

    def _complete(self, x: Array, normal: Array) -> Array:
        """Return u from the target's coordinates (r, N) and standard normals for the block."""
        if (block := self._block) is None:
            return x
        parts = []
        for i in range(0, x.shape[1], 4096):
            given = block.conditional(np.array([self.member]), x[:, i : i + 4096, None])
            noise = normal[:, i : i + 4096].T
            if len(given.root) == 1:
                noise = noise @ given.root[0, 0].T
            else:
                noise = (given.root[:, 0] @ noise[:, :, None])[:, :, 0]
            parts.append(given.mean[:, 0] + given.spread * noise)
        return stack(block.point(np.concatenate(parts).T, x))

    def _weigh(self, normal: Array) -> tuple[Array, Array]:
        """Carry normal points (d, N, R) to each mode. Return u and the log weights."""
        flat, r = normal.reshape(len(normal), -1), len(self.target.chart.w)
        points, log_weights = [], []
        for mode, proposal in enumerate(self._proposals):
            x, log_proposal = proposal(flat[:r])
            log_weights.append(self._log_share(mode, x) - log_proposal)
            u = self._complete(x, flat[r:])
            points.append(np.where(log_weights[-1] > -np.inf, u, np.nan_to_num(u)))
        shape = (-1, normal.shape[2])
        return np.hstack(points).reshape(len(normal), *shape), np.hstack(log_weights).reshape(shape)

    @quietly
    def _importance(self, size: int) -> Sample:
        d = len(self.target.likelihood.design.space)
        u, log_weight = self._weigh(normal_points(size, d, SHIFTS, np.random.default_rng(size)))
        log_mass = logsumexp(np.fmax(log_weight, -np.inf).ravel()) - np.log(size * SHIFTS)
        method = "lattice importance sampling" if self._block is None else "exact block + lattice"
        return Sample(u, normalised(log_weight), method, float(log_mass))

    @quietly
    def _markov(self) -> Sample | ObjbayesError:
        from objbayes.posterior.nuts import run_chains

        target = self.target
        if direction := funnel(target, self.member, self.modes[0]):
            return improper(target.prior, direction)
        if len(self.modes.x) > 1:
            return unsampled("it has several modes, of shapes that are hard to follow")
        try:
            x = run_chains(target, self.member, self._proposals[0], _SEED)
        except AccuracyError as refusal:
            return unsampled(str(refusal))
        flat, d = x.reshape(len(x), -1), len(target.likelihood.design.space)
        normal = np.random.default_rng(_SEED).standard_normal((d - len(x), flat.shape[1]))
        u = self._complete(flat, normal).reshape(d, *x.shape[1:])
        return Sample(u, np.full(x.shape[1:], 1 / x[0].size), "NUTS")

    def samples(self, tolerance: float) -> Iterator[Sample]:
        """Yield reliable samples of growing size, from one that might reach `tolerance`."""
        work = SHIFTS * self.cost * len(self.modes.x)
        sizes = [n for n in SIZES[1::2] if n * work <= _BUDGET] or [SIZES[1]]
        sizes += [n for n in SIZES[-1:] if n * work <= _BUDGET]
        if sizes[-1] == SIZES[-1]:
            sizes.remove(SIZES[-2])
        small = [n for n in (257, 1021, 4093, 16381) if n * work <= _CHEAP and n < 5 / tolerance]
        sizes = sorted({*small[-1:], *(n for n in sizes if n > 2 * max(small, default=0))})
        found = False
        for size in sizes:
            sample = self._samples.get(size, lambda size=size: self._importance(size))  # type: ignore[misc]
            if sample.reliable:
                found = True
                yield sample
            elif not found and size >= 4093:
                break
        if not found:
            yield self.chains()

    def chains(self) -> Sample:
        """Return the draws of NUTS, or raise the reason why they cannot be trusted."""
        result = self._samples.get("chains", self._markov)
        if isinstance(result, ObjbayesError):
            raise result
        return result

    @quietly
    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` draws of u, of shape (d, count).

        They are independent, by rejection from the proposal, unless its weights are too uneven.
        Then they are resampled, and separated by Metropolis steps.
        """
        sample = next(self.samples(1e-3))
        d, modes = len(sample.u), len(self.modes.x)
        ceiling = 1.1 * sample.weights.max() * sample.weights.size / modes
        if sample.chains or ceiling * modes > 40:
            return self._resampled(count, rng)
        parts: list[Array] = []
        while (wanted := count - sum(part.shape[1] for part in parts)) > 0:
            size = min(int(1.1 * wanted * ceiling) + 20, 100_000)
            u, log_weight = self._weigh(rng.standard_normal((d, size, 1)))
            chance = np.exp(log_weight[:, 0] - sample.log_mass) / ceiling
            parts.append(rng.permutation(u[:, rng.random(len(chance)) < chance, 0], axis=1))
        return np.hstack(parts)[:, :count]

    def _resampled(self, count: int, rng: np.random.Generator) -> Array:
        for sample in self.samples(1e-3):
            if effective_size(sample.weights) > 4 * count:
                break
        u, weights = sample.u.reshape(len(sample.u), -1), sample.weights.ravel()
        x = u if self._block is None else u[self._block.outer]
        marks = (np.arange(count) + rng.random()) / count
        x = x[:, rng.permutation(np.searchsorted(np.cumsum(weights)[:-1], marks))]
        step = self._proposals[0].root / np.sqrt(len(x))
        value = in_blocks(self.target, self.member, x)
        for _ in range(10):
            trial = x + step @ rng.standard_normal(x.shape)
            proposed = in_blocks(self.target, self.member, trial)
            accept = np.log(rng.random(count)) < proposed - value
            x, value = np.where(accept, trial, x), np.where(accept, proposed, value)
        return self._complete(x, rng.standard_normal((len(u) - len(x), count)))


def unsampled(cause: str) -> AccuracyError:
    """Word the refusal of a posterior that no sampler could follow."""
    return AccuracyError(
        f"The posterior could not be sampled accurately: {cause}. It may be nearly improper. Use "
        "more data, fix a parameter, or pass a proper prior."
    )


def _worthwhile(block: Block) -> bool:
    return block.only_scales or len(block.inner) > 4


@quietly
def samplers(likelihood: Likelihood, prior: Density) -> list[Sampler | ObjbayesError]:
    """Return a sampler for each data set, or the reason why it has no posterior."""

    def make() -> list[Sampler | ObjbayesError]:
        design = likelihood.design
        plan = None
        if len(design.space) > 2:
            key = ("outer", prior, likelihood.term.term)
            plan = design.memo.get(key, lambda: plan_for_outer(likelihood, prior))
        collapsed = None if plan is None else Collapsed(likelihood, prior, plan)
        peak, others, failures = (None, None, {}) if collapsed is None else collapsed.locate()
        # A small block that must be solved afresh at each point costs more than it gains.
        if collapsed is None or peak is None or not _worthwhile(collapsed.block):
            target = Target(likelihood, prior, design.plain_chart)
            peak, others, more = search(target)
            failures = {**more, **failures}
        else:
            target = collapsed
        found: list[Sampler | ObjbayesError] = []
        for m in map(int, likelihood.members):
            modes = peak[[m]]
            if others is not None and others.converged[:, m].sum() > 1:
                modes = others[others.converged[:, m], m]
            if not (np.isfinite(modes.value).all() and np.isfinite(modes.basis).all()):
                failures.setdefault(m, unsampled("no mode was found"))
            found.append(failures.get(m) or Sampler(target, m, modes))
        return found

    single = len(likelihood.members) == 1
    return memo_of(likelihood).get(("samplers", prior), make) if single else make()


def sampler(likelihood: Likelihood, prior: Density) -> Sampler:
    """Return the sampler of one data set, or raise the reason why it has none."""
    found = samplers(likelihood, prior)[0]
    if isinstance(found, ObjbayesError):
        raise found
    return found
