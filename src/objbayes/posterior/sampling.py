"""Weighted points from one data set's posterior, shared by every quantity under one prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.models.starts import candidates
from objbayes.numerics import population
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack
from objbayes.numerics.lattice import SIZES, normal_points
from objbayes.numerics.memo import Memo
from objbayes.numerics.peaks import Peak
from objbayes.numerics.transport import Transport, adapt, effective_size, normalised
from objbayes.posterior.collapsed import Collapsed, memo_of, plan_for_outer
from objbayes.posterior.empirical import HEAVIEST, tail_index
from objbayes.posterior.quadrature import improper
from objbayes.posterior.search import funnel, in_blocks, search
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

SHIFTS = 8
_SEED = 2718
_CHEAP, _BUDGET = 5e6, 1e8  # rows times points: of a first sample, and of the largest
_MOST_STEPS, _MOST_TO_WALK = 20_000, 20
_CLOSE = 0.25  # the effective share of the points under a proposal that needs no rival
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
    """Importance sampling on lattices of growing size, and Markov chains if its diagnostics fail.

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

    def _adapt(
        self, log_density: Callable[[Array], Array], start: Transport, scales: list[int]
    ) -> tuple[Transport, float]:
        most = int(max(_BUDGET / 10 / self.cost, 10 * len(start.centre)))
        found, share = adapt(log_density, start, scales, most, np.random.default_rng(_SEED))
        return found.guarded(), share

    @cached_property
    def _fitted(self) -> list[tuple[Transport, float]]:
        """A map onto each mode, with the effective share of its points."""
        chart, modes = self.target.chart, self.modes
        domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
        scales = [i for i, domain in enumerate(domains) if domain.transformed][-4:]
        return [
            self._adapt(partial(self._log_share, i), Transport.normal(x, basis), scales)
            for i, (x, basis) in enumerate(zip(modes.x, modes.basis, strict=True))
        ]

    @property
    def efficient(self) -> bool:
        """Say whether the maps fit the posterior closely."""
        return all(share > _CLOSE for _, share in self._fitted)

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
        for mode, (proposal, _) in enumerate(self._fitted):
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

    def _walked(self) -> Array | None:
        """Return draws (r, N, groups) by Metropolis moves, unless they mix too slowly."""
        chart, block = self.target.chart, self._block
        steps = int(min(_MOST_STEPS, _BUDGET * 5 / self.cost / population.CHAINS))
        if len(chart.w) > _MOST_TO_WALK or steps < _MOST_STEPS / 8:
            return None
        rng, density = np.random.default_rng(_SEED), partial(self._log_share, 0)
        x = self._fitted[0][0](rng.standard_normal((len(chart.w), 8 * population.CHAINS)))[0]
        x = x[:, np.argsort(-np.fmax(density(x), -np.inf))[: population.CHAINS]]
        apex = candidates(self.target.likelihood, wide=False)[0][:, 0, self.member]
        domains = [chart.space.domains[i] for i in (chart.replaced, *chart.kept)]
        stretched = np.array([not domain.transformed for domain in domains])
        apex = apex if block is None else apex[block.outer]
        for length in (steps // 5, steps):
            draws = population.walk(density, x, apex, stretched, length, rng)
            if population.r_hat(draws) < 1.25 and population.drift(draws) < 4:
                return draws.reshape(len(x), -1, population.GROUPS)
            x = draws[:, -1]
        return None

    @quietly
    def _markov(self) -> Sample | ObjbayesError:
        from objbayes.posterior.nuts import run_chains

        target = self.target
        if direction := funnel(target, self.member, self.modes[0]):
            return improper(target.prior, direction)
        if len(self.modes.x) > 1:
            return unsampled("it has several modes, of shapes that are hard to follow")
        try:
            x, method = self._walked(), "population Metropolis"
            if x is None:
                x, method = run_chains(target, self.member, self._fitted[0][0], _SEED), "NUTS"
        except AccuracyError as refusal:
            return unsampled(str(refusal))
        flat, d = x.reshape(len(x), -1), len(target.likelihood.design.space)
        normal = np.random.default_rng(_SEED).standard_normal((d - len(x), flat.shape[1]))
        u = self._complete(flat, normal).reshape(d, *x.shape[1:])
        return Sample(u, np.full(x.shape[1:], 1 / x[0].size), method)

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
        """Return the draws of Markov chains, or raise the reason why they cannot be trusted."""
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
        step = self._fitted[0][0].root / np.sqrt(len(x))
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
        found.append(failures.get(m) or Sampler(target, m, modes))
    return found


@quietly
def samplers(likelihood: Likelihood, prior: Density) -> list[Sampler | ObjbayesError]:
    """Return a sampler for each data set, or the reason why it has no posterior."""
    design = likelihood.design

    def whole() -> list[Sampler | ObjbayesError]:
        target = Target(likelihood, prior, design.plain_chart)
        return _sources(target, *search(target))

    def make() -> list[Sampler | ObjbayesError]:
        key, plan = ("outer", prior, likelihood.term.term), None
        if len(design.space) > 2:
            plan = design.memo.get(key, lambda: plan_for_outer(likelihood, prior))
        if plan is None:
            return whole()
        target = Collapsed(likelihood, prior, plan)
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
    return memo_of(likelihood).get(("samplers", prior), make) if single else make()


def sampler(likelihood: Likelihood, prior: Density) -> Sampler:
    """Return the sampler of one data set, or raise the reason why it has none."""
    found = samplers(likelihood, prior)[0]
    if isinstance(found, ObjbayesError):
        raise found
    return found
