"""A mixture of many multivariate t distributions, fitted to a density that has no simple shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np

from objbayes.numerics.arrays import Array
from objbayes.numerics.diagnostics import effective_size, flattened, normalised

_FREEDOM = 8
_BLOCK = 100_000  # clusters times points, at once
_ROUNDS, _NEW = 24, 8  # of fitting, and the clusters that each adds
_POOLED = 4  # rounds whose points are fitted together
_CLOSE = 0.6  # the effective share of the points at which fitting stops


def _monomials(y: Array) -> Array:
    """Return the products of each pair among 1 and the rows of y."""
    first, second = np.tril_indices(len(y) + 1)
    y = np.vstack([np.ones(y.shape[1]), y])
    return np.asarray(y[first] * y[second])


@dataclass(frozen=True)
class Clusters:
    """x = origin + basis @ y, where y has a cluster's centre and root with that one's share."""

    origin: Array  # (d,)
    basis: Array  # (d, d)
    shares: Array  # (K,)
    centres: Array  # (K, d)
    roots: Array  # (K, d, d)

    @property
    def inputs(self) -> int:
        """The number of normal variables that make a point: they also pick a cluster and a size."""
        return 1 + len(self.origin) + _FREEDOM // 2

    def __call__(self, normal: Array) -> tuple[Array, Array]:
        """Map normal points (inputs, N) to x, and return their log density."""
        from scipy.special import ndtr

        d = len(self.origin)
        chosen = np.searchsorted(np.cumsum(self.shares)[:-1], ndtr(normal[0]))
        noise = normal[1 : d + 1] / np.sqrt(-np.log(ndtr(normal[d + 1 :])).mean(0))
        y = self.centres[chosen].T
        for j in range(d):
            y += self.roots[chosen, :, j].T * noise[j]
        x = self.origin[:, None] + self.basis @ y
        return x, self.log_density(x)

    def log_density(self, x: Array) -> Array:
        """Return the log density at points (d, N)."""
        d, parts = len(x), []
        for block in np.array_split(self._whitened(x), self._blocks(x), axis=1):
            claims, top, _ = self._claims(_monomials(block))
            parts.append(np.log(claims.sum(0), dtype=float) + top)
        volume = d / 2 * np.log(_FREEDOM * np.pi) + np.linalg.slogdet(self.basis)[1]
        height = lgamma((_FREEDOM + d) / 2) - lgamma(_FREEDOM / 2) - volume
        return np.asarray(np.concatenate(parts) + height)

    def _whitened(self, x: Array) -> Array:
        return np.asarray(np.linalg.inv(self.basis) @ (x - self.origin[:, None]))

    def _blocks(self, x: Array) -> int:
        return int(x.shape[1] * len(self.shares) // _BLOCK + 1)

    @cached_property
    def _forms(self) -> tuple[Array, Array]:
        """The weights of the monomials in 1 + distance ** 2 / freedom, and each log height."""
        inverse = np.linalg.inv(self.roots)
        affine = np.concatenate([-inverse @ self.centres[:, :, None], inverse], axis=2)
        form = affine.mT @ affine / _FREEDOM
        form[:, 0, 0] += 1
        first, second = np.tril_indices(form.shape[1])
        heights = np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return form[:, first, second] * (1 + (first != second)), heights.astype(np.float32)

    def _claims(self, monomials: Array) -> tuple[Array, Array, Array]:
        """Return each cluster's density (K, N) over the greatest, the log of that, and distances.

        Single precision is ample once the distances are known, and several times faster.
        """
        forms, heights = self._forms
        distances = np.maximum((forms @ monomials).astype(np.float32), 1)
        claims = heights[:, None] - (_FREEDOM + len(self.origin)) / 2 * np.log(distances)
        top = claims.max(0)
        return np.exp(np.maximum(claims - top, -60)), top, distances

    def _joined(self, share: float, shares: Array, centres: Array, roots: Array) -> "Clusters":
        return replace(
            self,
            shares=np.append((1 - share) * self.shares, share * shares),
            centres=np.vstack([self.centres, centres]),
            roots=np.concatenate([self.roots, roots]),
        )

    def guarded(self) -> "Clusters":
        """Add a copy of each cluster that reaches farther out, where its ridge may go on."""
        outward = self.centres[:, :, None] * self.centres[:, None]
        roots = np.linalg.cholesky(self.roots @ self.roots.mT + outward)
        return self._joined(0.25, self.shares, 2 * self.centres, roots)

    def seeded(self, x: Array) -> "Clusters":
        """Add a cluster at each of the points x, shaped like the one that is densest there."""
        y, count = self._whitened(x), x.shape[1]
        roots = self.roots[self._claims(_monomials(y))[0].argmax(0)]
        return self._joined(
            count / (count + len(self.shares)), np.full(count, 1 / count), y.T, roots
        )

    def refitted(self, x: Array, weights: Array) -> "Clusters":
        """Take one step of the EM algorithm on points (d, N) whose weights sum to 1."""
        (count, d), y = self.centres.shape, self._whitened(x)
        first, second = np.tril_indices(d + 1)
        sums, mass, squares = np.zeros((count, len(first))), np.zeros(count), np.zeros(count)
        for block in np.array_split(np.vstack([weights, y]), self._blocks(x), axis=1):
            claims, _, distances = self._claims(monomials := _monomials(block[1:]))
            claims = claims * (block[0] / claims.sum(0))
            mass, squares = mass + claims.sum(1), squares + claims @ block[0]
            sums += claims / distances @ monomials.T
        moments = np.zeros((count, d + 1, d + 1))
        moments[:, first, second] = moments[:, second, first] = sums / sums[:, :1]
        centres = moments[:, 1:, 0]
        spread = moments[:, 1:, 1:] - centres[:, :, None] * centres[:, None]
        # A cluster with few points keeps much of its old shape.
        trust = (1 / (1 + (d + 2) * squares / mass**2))[:, None, None]
        spread = trust * spread + (1 - trust) * self.roots @ self.roots.mT
        rounding = 1e-11 * np.trace(moments, axis1=1, axis2=2)  # of sums of monomials
        roots = np.linalg.cholesky(spread + rounding[:, None, None] * np.eye(d))
        return replace(self, shares=(mass + 0.1 / count) / 1.1, centres=centres, roots=roots)


def fit_clusters(
    log_density: Callable[[Array], Array],
    origin: Array,
    x: Array,
    weights: Array,
    size: int,
    rng: np.random.Generator,
) -> Clusters:
    """Fit clusters to a density with its mode at `origin`, from first points x and their weights.

    Each round draws `size` more points, and adds clusters where their weights are greatest.
    """
    d, y = len(x), x - origin[:, None]
    unit = np.quantile(np.abs(y), 0.7, axis=1, weights=weights, method="inverted_cdf")
    # Far points are drawn in, so that the shape exists even where the variance does not.
    basis = np.linalg.cholesky(y * weights / (1 + ((y.T / unit) ** 2).mean(1)) @ y.T)
    current = Clusters(origin, basis, np.ones(1), np.zeros((1, d)), np.eye(d)[None])
    first = x[:, rng.choice(len(weights), size // 2, p=weights)]
    first_worth = min(effective_size(weights), size / 2)
    pool: list[tuple[Array, Array]] = []
    shares: list[float] = []
    for _ in range(_ROUNDS):
        x, log_proposal = (wide := current.guarded())(rng.standard_normal((wide.inputs, size)))
        log_weight = log_density(x) - log_proposal
        shares.append(effective_size(normalised(log_weight)) / size)
        if len(shares) > _POOLED and min(shares[-_POOLED:]) > _CLOSE:
            break
        weights = np.minimum(flattened(log_weight, 5 * d), 0.5 / np.sqrt(size))
        kept = rng.random(size) < weights * size / 2  # light points are thinned out
        weights = np.maximum(weights[kept], 2 / size)
        weights /= weights.sum()
        pool = [*pool[1 - _POOLED :], (x[:, kept], weights * effective_size(weights))]
        seeds = rng.choice(len(weights), _NEW, p=weights**2 * effective_size(weights))
        current = current.seeded(pool[-1][0][:, np.unique(seeds)])
        points = np.hstack([first, *(part for part, _ in pool)])
        weights = np.hstack([np.full(size // 2, first_worth / (size // 2)), *(w for _, w in pool)])
        for _ in range(2):
            current = current.refitted(points, weights / weights.sum())
    return current.guarded()
