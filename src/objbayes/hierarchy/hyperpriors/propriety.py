"""Whether the posterior of a normal hierarchical model exists, and which of its moments do.

Let V grow like t along r directions. The posterior of log t then behaves like t^(-a), where

    a = (observations that see those directions - coefficients that they free) / 2 - prior's power.

It is proper if a > 0 along every such ray, and tau has a moment of order n if a > n / 2.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from objbayes.errors import ImproperPosteriorError, NoPriorError
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.hyperpriors.rules import hyperprior
from objbayes.hierarchy.hyperpriors.user import LEAST_POWER
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array, quietly


@quietly
def tail_exponents(units: Units, prior: Hyperprior) -> Array:
    """Return the least a among the rays that involve each outcome."""
    if prior.basis is None:
        return _two_levels(units, prior)
    # The coefficients' own level holds them more tightly than a flat prior would.
    inner = replace(prior, stretch=np.zeros(units.design.shape[2]), basis=None)
    return np.asarray(np.minimum(_two_levels(units, inner), _third_level(units.k, prior)))


def _third_level(k: int, prior: Hyperprior) -> float:
    """Return the least a for Ω, whose units are the k outcomes."""
    p = len(prior.stretch)
    identity = np.broadcast_to(np.eye(p), (k, p, p))
    outcomes = Units(np.zeros((k, p)), identity, identity, ())
    return float(_two_levels(outcomes, replace(prior, diagonal=p == 1, basis=None)).min())


def _two_levels(units: Units, prior: Hyperprior) -> Array:
    k, q = units.k, int(prior.shrunk.sum())
    counts_freed = not prior.informed_by_coefficients
    if k == 1:
        freed = (units.design.shape[2] - max(q - 1, 0)) * counts_freed
        return np.array([(units.m - freed) / 2 - prior.growth(np.ones((1, 1)))])
    patterns, pattern_of = np.unique(units.seen, axis=0, return_inverse=True)
    design = _conditioned(units, prior)
    parts = [(seen, design[pattern_of.ravel() == i][:, seen]) for i, seen in enumerate(patterns)]
    # Only the span of a pattern's designs matters, so a few combinations stand for many units.
    groups = [(seen, len(z), _few(z)) for seen, z in parts]
    exponents = np.full(k, np.inf)
    for outcomes, directions in _rays(units, prior):
        seeing, fixing = 0, []
        for seen, count, z in groups:
            basis, sizes, _ = np.linalg.svd(directions[seen])
            rank = int((sizes > 1e-9).sum())
            seeing += count * rank
            fixing.append((basis[:, rank:].T @ z).reshape(-1, z.shape[2]))
        rows = np.concatenate(fixing)
        free = rows.shape[1] - _rank(rows)
        free_shrunk = free - (rows.shape[1] - q - _rank(rows[:, : rows.shape[1] - q]))
        freed = (free - free_shrunk + (q > 0 and free_shrunk == q)) * counts_freed
        r = directions.shape[1]
        angles = 0 if prior.diagonal else r * (k - len(outcomes))  # that must be near t^(-1/2)
        exponent = (seeing - freed + angles) / 2 - prior.growth(directions)
        exponents[outcomes] = np.minimum(exponents[outcomes], exponent)
    return exponents


def _conditioned(units: Units, prior: Hyperprior) -> Array:
    """Return a design with orthonormal columns, the first of which span the flat coefficients."""
    flat_first = np.argsort(prior.shrunk, kind="stable")
    design = units.design[:, :, flat_first] / units.typical_se[:, None]
    design[units.seen] = np.linalg.qr(design[units.seen])[0]
    return np.asarray(design)


def _few(designs: Array) -> Array:
    flat = designs.reshape(len(designs), -1)
    return np.asarray(np.linalg.qr(flat, mode="r")).reshape(-1, *designs.shape[1:])


def _rank(matrix: Array) -> int:
    return int(np.linalg.matrix_rank(matrix, tol=1e-7)) if matrix.size else 0


def _rays(units: Units, prior: Hyperprior) -> Iterator[tuple[list[int], Array]]:
    """Yield sets of outcomes, each with directions in general position among them."""
    k, rng = units.k, np.random.default_rng(0)
    sizes = range(1, k + 1) if k <= 5 else (1, 2, k - 1, k)
    for size in (k,) if units.seen.all() and not prior.diagonal else sizes:
        for outcomes in map(list, combinations(range(k), size)):
            if prior.diagonal:
                yield outcomes, np.eye(k)[:, outcomes]
                continue
            directions = np.eye(k)[:, outcomes] @ rng.normal(size=(size, size))
            yield from ((outcomes, directions[:, :r]) for r in range(1, size + 1))


def require_proper(units: Units, prior: Hyperprior) -> Array:
    """Return `tail_exponents`, or refuse an improper posterior and say what would work."""
    k = units.k
    if prior.basis is not None and _third_level(k, prior) <= 0:
        needed = next(n for n in range(k + 1, 9) if _third_level(n, prior) > 0)
        raise ImproperPosteriorError(
            f"With {k} outcome{'s' * (k > 1)} the posterior diverges as the third level's "
            f"covariance grows: it needs at least {needed} outcomes. Use levels=2."
        )
    exponents = tail_exponents(units, prior)
    if exponents.min() > LEAST_POWER:
        return exponents
    working = []
    for rule in ("auto", "bss", "reference", "berger_deely", "overall_jeffreys"):
        with suppress(NoPriorError):
            if tail_exponents(units, hyperprior(units, rule, prior.diagonal)).min() > 0:
                working.append(f"prior={rule!r}" + " with levels=2" * (prior.basis is not None))
    short = int(np.floor(-2 * exponents.min() + 2 * LEAST_POWER)) + 1
    reporting = "" if units.seen.all() else " with every outcome"
    remedy = (
        f"With these data use {' or '.join(working)}, or a proper prior of your own."
        if working
        else "With these data only a proper prior of your own will do."
    )
    verb = "diverges" if prior.basis is None else "may diverge"
    raise ImproperPosteriorError(
        f"With {units.m} unit{'s' * (units.m > 1)} the posterior under the {prior.rule} prior "
        f"{verb} as {'tau' if k == 1 else 'V'} grows: it needs at least "
        f"{_needed(units, prior, short)} units{reporting}. {remedy}"
    )


def _needed(units: Units, prior: Hyperprior, most: int) -> int:
    """Find how many units would do, by adding up to `most` complete copies of those at hand."""
    for added in range(1, min(most, 50)):
        rows = np.arange(units.m + added) % units.m
        x, cov = units.x[rows], units.cov[rows]
        x[units.m :], cov[units.m :] = 0.0, np.diag(units.typical_se**2)
        if tail_exponents(Units(x, cov, units.design[rows], ()), prior).min() > LEAST_POWER:
            return units.m + added
    return units.m + most
