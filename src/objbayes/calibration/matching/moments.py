"""Moments of the score, for one observation of a design on average."""

from itertools import combinations_with_replacement, permutations

import numpy as np

from objbayes.models.design import Design
from objbayes.models.law import Law
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Program

_NOISIEST = 1e-6
_BLOCK = 2_000_000  # elements in the largest intermediate array


def _size(design: Design) -> float:
    return float(design.size or 1)


def information(design: Design, u: Array) -> Array:
    """Return the information, of shape (P, d, d), at u (d, P); NaN where it is not regular."""
    root, error = design.information_root(u)
    return np.where(error[:, None, None] < _NOISIEST, root.mT @ root / _size(design), np.nan)


def _scores(
    law: Law, given: Array, bounds: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """Return the score (d, Q, P) at the nodes of a rule, and their probabilities (Q, P)."""
    rule = law.rule(given, bounds=bounds)
    weight = np.exp(rule.log_weight)
    program = law.form.model.memo.get("score", lambda: Program(law.form.score, law.form.inputs))
    score = stack(program(*rule.z, *given), weight.shape)
    return np.where(np.isfinite(score) | (weight > 1e-16), score, 0.0) * (weight > 0), weight


def _standard(law: Law, given: Array) -> tuple[Array, Array, Array]:
    """Return the distinct standard members, each point's among them, and its score's factors."""
    d = len(law.form.u)
    distinct, index = np.unique(
        np.nan_to_num(law.standardised(given)[0]), axis=1, return_inverse=True
    )
    frame = stack(law.symmetry.frame(*given[:d]), given[0].shape)
    return distinct, index.ravel(), 1 / stack(law.symmetry.placement(*frame)[d:], given[0].shape).T


def skewness(design: Design, u: Array) -> Array:
    """Return the score's third moments, of shape (P, d, d, d); NaN if the design is censored."""
    law, k = design.model.law, len(design.model.space)
    if design.scheme is not None:
        return np.full((u.shape[1], *(len(u),) * 3), np.nan)
    given = design.given(u)
    distinct, index, factors = _standard(law, given.reshape(len(given), -1))
    blocks = []
    for block in law.blocks(distinct):
        score, weight = _scores(law, block)
        third = np.empty((block.shape[1], k, k, k))
        for a, b, c in combinations_with_replacement(range(k), 3):
            value = (weight * score[a] * score[b] * score[c]).sum(0)
            for i, j, m in permutations((a, b, c)):
                third[:, i, j, m] = value
        blocks.append(third)
    f = factors.T
    third = np.concatenate(blocks)[index] * np.einsum("ap,bp,cp->pabc", f, f, f)
    third = third.reshape(*given.shape[1:], k**3)
    shares = (np.ones(len(third)) if design.counts is None else design.counts) / _size(design)
    total, step = np.zeros((u.shape[1], len(u) ** 3)), max(_BLOCK // (k * len(u)) ** 3, 1)
    for rows in (slice(i, i + step) for i in range(0, len(third), step)):
        own = design.loadings[rows]
        cubes = np.einsum("n,naj,nbr,ncs->nabcjrs", shares[rows], own, own, own, optimize=True)
        total += np.tensordot(third[rows], cubes.reshape(len(own), k**3, -1), ([0, 2], [0, 1]))
    return total.reshape(-1, *(len(u),) * 3)


def tail_gradient(design: Design, u: Array, alpha: float) -> Array:
    """Return the gradient (P, d) of Pr(Y > c), with c held at the upper `alpha` point."""
    law = design.model.law
    distinct, index, factors = _standard(law, u)
    cut = law.quantile(np.full((1, distinct.shape[1]), 1 - alpha), distinct)[0]
    score, weight = _scores(law, distinct, (cut, law.bounds(distinct)[1]))
    return np.asarray((score * weight).sum(1).T[index] * factors)
