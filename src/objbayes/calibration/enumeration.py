"""Every possible data set of a discrete model, up to the order of its observations."""

import math
from dataclasses import dataclass
from itertools import chain, combinations, combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from objbayes.models.design import Design
from objbayes.numerics.arrays import Array, quietly

MOST_SAMPLES = 100_000
_MOST_URNS = MOST_SAMPLES.bit_length()  # each has two outcomes or more
_NEGLIGIBLE = 1e-12  # the probability that may be left out of an endless support


@dataclass(frozen=True)
class Urn:
    """The unordered samples of `size` from `values` (items, K).

    Sample s holds values[:, index[s, j]] counts[s, j] times, and has the probability weights[s].
    """

    values: Array
    size: int
    index: Array
    counts: Array
    weights: Array

    def samples(self, chosen: Array) -> Array:
        """Return the samples `chosen`, of shape (items, size, len(chosen))."""
        rows = np.repeat(self.index[chosen].ravel(), self.counts[chosen].ravel())
        return np.asarray(self.values[:, rows.reshape(len(chosen), self.size).T])


def _urn(values: Array, log_p: Array, size: int) -> Urn:
    kinds = len(log_p)
    if size <= kinds:
        flat = chain.from_iterable(combinations_with_replacement(range(kinds), size))
        index = np.fromiter(flat, int).reshape(-1, size)
        counts = np.ones_like(index)
        # The factorial of a run of equal values is the product of the positions within the run.
        place = np.arange(size)
        first = np.maximum.accumulate(place * (np.diff(index, prepend=-1) > 0), axis=1)
        log_ties = np.log(place - first + 1).sum(1)
    else:
        bars = np.array(list(combinations(range(size + kinds - 1), kinds - 1)), dtype=int)
        counts = np.diff(bars, prepend=-1, append=size + kinds - 1) - 1
        index = np.broadcast_to(np.arange(kinds), counts.shape)
        log_ties = gammaln(counts + 1).sum(1)
    weights = np.exp(gammaln(size + 1) - log_ties + (counts * log_p[index]).sum(1))
    keep = weights > 1e-3 * _NEGLIGIBLE / len(weights)
    return Urn(values, size, index[keep], counts[keep], weights[keep])


@dataclass(frozen=True)
class Outcomes:
    """All combinations of one sample from each urn. An urn is a set of rows that share a law."""

    urns: list[Urn]
    rows: Array  # the position of each row when they are taken urn after urn

    def __len__(self) -> int:
        return math.prod(len(urn.weights) for urn in self.urns)

    def take(self, start: int, count: int) -> tuple[Array, Array]:
        """Return z of shape (items, rows, count), and the probabilities."""
        chosen = np.unravel_index(start + np.arange(count), [len(u.weights) for u in self.urns])
        pairs = list(zip(self.urns, chosen, strict=True))
        z = np.concatenate([urn.samples(which) for urn, which in pairs], axis=1)
        return z[:, self.rows], np.prod([urn.weights[which] for urn, which in pairs], axis=0)


def _outcomes(nodes: Array, log_weights: Array, pattern: Array) -> Outcomes | None:
    """List the data sets, if there are few enough, from each urn's values and log probabilities.

    `nodes` has the shape (items, Q, urns), and `log_weights` (Q, urns). Row i is from the urn
    pattern[i].
    """
    laws, total, sizes = [], 1, np.bincount(pattern).tolist()
    for i, size in enumerate(sizes):
        order = np.argsort(log_weights[:, i], kind="stable")
        rare = np.cumsum(np.exp(log_weights[order, i])) <= _NEGLIGIBLE / sum(sizes)
        kept = np.sort(order[~rare])
        kinds = len(kept)
        if min(size, kinds - 1) > _MOST_URNS:  # too many even to count quickly
            return None
        total *= math.comb(size + kinds - 1, size)
        if total > MOST_SAMPLES:
            return None
        laws.append((nodes[:, kept, i], log_weights[kept, i], size))
    return Outcomes([_urn(*law) for law in laws], np.argsort(np.argsort(pattern, kind="stable")))


@quietly
def every_sample(design: Design, u: Array, size: int) -> Outcomes | None:
    """List the data sets at u, with rows in the order of `design.expanded`, if that can be done."""
    law = design.model.law
    if not (law.form.discrete or law.form.atoms) or design.scheme is not None:
        return None
    merged, pattern = (
        (design, np.zeros(size, int)) if design.counts is None else design.expanded.patterns
    )
    if len(merged.loadings) > _MOST_URNS:
        return None
    given = merged.given(u[:, None])[:, :, 0]
    rule = law.rule(given)
    if law.form.atoms or law.form.is_vector:
        return _outcomes(rule.z, rule.log_weight, pattern)
    # The rule integrates over a wide range of counts, so it serves only to find that range.
    likely = np.where(rule.log_weight > -40, rule.z[0], np.nan)
    low, high = np.floor(np.fmin.reduce(likely)), np.ceil(np.fmax.reduce(likely))
    if not (high - low).max() < 3 * MOST_SAMPLES:
        return None
    z = low + np.arange((high - low).max() + 1)[:, None]
    log_weights = np.where(z <= high, np.fmax(law.form.density(z, *given)[0], -np.inf), -np.inf)
    return _outcomes(z[None], log_weights, pattern)
