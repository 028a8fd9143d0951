"""Many Metropolis chains at once, with moves on every scale.

Besides steps between other chains' positions, a chain may stretch its distance from an apex. That
carries it along the thin ridges of a separated regression, which defeat smooth maps and gradients.
"""

from collections.abc import Callable

import numpy as np

from objbayes.numerics.arrays import Array

CHAINS, GROUPS = 384, 32
_KEPT = 100  # positions of each chain


def walk(
    log_density: Callable[[Array], Array],
    x: Array,
    apex: Array,
    stretched: Array,
    steps: int,
    rng: np.random.Generator,
) -> Array:
    """Advance chains from x (d, CHAINS), and return their later positions as (d, kept, CHAINS).

    `stretched` marks the coordinates that may be multiplied about `apex`.
    """
    value, archive, kept = np.fmax(log_density(x), -np.inf), x, []
    warm_up, every = steps // 3, max(2 * steps // 3 // _KEPT, 1)
    for step in range(steps):
        if step % 2 and stretched.any():
            growth = rng.standard_normal(CHAINS) * 10 ** rng.uniform(-1, 0.1, CHAINS)
            trial = apex[:, None] + (x - apex[:, None]) * np.exp(np.outer(stretched, growth))
            log_jacobian = stretched.sum() * growth
        else:
            first, second = archive[:, rng.integers(0, archive.shape[1], (2, CHAINS))].swapaxes(
                0, 1
            )
            trial = x + (first - second) * 10 ** rng.uniform(-2, 0, CHAINS)
            log_jacobian = 0.0
        proposed = log_density(trial)
        accept = np.log(rng.random(CHAINS)) < proposed - value + log_jacobian
        x, value = np.where(accept, trial, x), np.where(accept, proposed, value)
        if step < warm_up:
            archive = x if step % 20 == 19 else archive
        elif step % every == 0:
            kept.append(x)
    return np.stack(kept[len(kept) % 2 :], axis=1)


def r_hat(draws: Array) -> float:
    """Return the largest split R-hat of the ranks of draws (d, count, chains); count is even."""
    d, count, chains = draws.shape
    ranks = draws.reshape(d, -1).argsort(1).argsort(1).reshape(d, 2, count // 2, chains)
    return float(np.sqrt(1 + ranks.mean(2).var((1, 2)) / ranks.var(2).mean((1, 2))).max())


def drift(draws: Array) -> float:
    """Return the largest change of a mean rank between the halves of a run, in standard errors."""
    d, count, chains = draws.shape
    ranks = draws.reshape(d, -1).argsort(1).argsort(1).reshape(d, 2, count // 2, chains)
    change = np.diff(ranks.mean(2), axis=1)[:, 0]
    return float((np.abs(change.mean(1)) / change.std(1)).max() * np.sqrt(chains))
