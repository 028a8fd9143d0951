"""Slice sampling for many chains at once, and the diagnostics of such chains."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from objbayes.numerics.arrays import Array

State = dict[str, Array]
FAMILIES = 16  # chain c starts from point c % FAMILIES
_MOST_TRIALS = 60


def slice_step(
    state: State, move: Callable[[State, Array], Array], height: Array, rng: np.random.Generator
) -> None:
    """Update every chain along a closed path of length π, by shrinking a bracket about its start.

    `move(state, angle)` changes the state that it is given and returns the log density on the path,
    which is `height` at the start. The last few chains stay where they are rather than hold up the
    rest. That is valid because a chain's own trials do not decide when the others have finished.
    """
    count = len(height)
    level = height - rng.standard_exponential(count)
    low = -np.pi * rng.random(count)
    high, active = low + np.pi, np.arange(count)
    for _ in range(_MOST_TRIALS):
        angle = low + (high - low) * rng.random(len(active))
        trial = {name: part.take(active, -1) for name, part in state.items()}
        taken = move(trial, angle) > level
        where, moved = np.flatnonzero(taken), active[taken]
        for name, part in trial.items():
            state[name][..., moved] = part.take(where, -1)
        left = ~taken
        active, level, angle = active[left], level[left], angle[left]
        if len(active) <= count // 10:
            break
        low, high = np.where(angle < 0, angle, low[left]), np.where(angle < 0, high[left], angle)


@dataclass(frozen=True)
class Mixing:
    """The worst values over the ranks of the monitored statistics.

    `ess` comes from the spread of the chains' means. `rhat` is the nested R-hat for many short
    chains, which compares the families that share a start. The starts are `forgotten` if neither
    the families, nor the first quarter and the last half of the run, differ by more than chance.
    """

    ess: float
    rhat: float
    forgotten: bool

    @classmethod
    def of(cls, statistics: Array) -> "Mixing":
        """Diagnose statistics of shape (statistics, draws, chains)."""
        size, length, chains = statistics.shape
        flat = statistics.reshape(size, -1)
        ranks: Array = np.empty_like(flat)
        np.put_along_axis(ranks, flat.argsort(1), np.arange(flat.shape[1], dtype=float), 1)
        ranks = ranks.reshape(statistics.shape)
        means = ranks.mean(1)
        ess = chains * ranks.var((1, 2)) / means.var(1, ddof=1)
        families = means.reshape(size, -1, FAMILIES)
        between, within = families.mean(1).var(1, ddof=1), families.var(1, ddof=1).mean(1)
        rhat = np.sqrt(1 + between / (within + ranks.var(1, ddof=1).mean(1)))
        ratio = between * families.shape[1] / within
        change = ranks[:, : length // 4].mean(1) - ranks[:, length // 2 :].mean(1)
        drift = np.abs(change.mean(1)) / change.std(1, ddof=1) * np.sqrt(chains)
        limit = fdtri(FAMILIES - 1, chains - FAMILIES, 1 - 1e-4)
        return cls(
            float(ess.min()), float(rhat.max()), bool(drift.max() < 4.5 and ratio.max() < limit)
        )
