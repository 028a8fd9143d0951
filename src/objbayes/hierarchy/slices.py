"""Slice sampling for many chains at once, and the diagnostics of such chains."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from objbayes.numerics.arrays import Array

State = dict[str, Array]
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
    """The worst values over the monitored statistics.

    `ess` comes from the spread of the independent chains' means, `rhat` is the split R-hat of
    ranks, and `drift` is the z-score of the change from the first quarter to the last half.
    """

    ess: float
    rhat: float
    drift: float

    @classmethod
    def of(cls, statistics: Array) -> "Mixing":
        """Diagnose statistics of shape (statistics, draws, chains)."""
        size, length, chains = statistics.shape
        flat = statistics.reshape(size, -1)
        ranks = np.empty_like(flat)
        np.put_along_axis(ranks, flat.argsort(1), np.arange(flat.shape[1], dtype=float), 1)
        ranks = ranks.reshape(statistics.shape)
        ess = chains * ranks.var((1, 2)) / ranks.mean(1).var(1, ddof=1)
        half = length // 2
        halves = np.concatenate([ranks[:, :half], ranks[:, -half:]], axis=2)
        ratio = halves.mean(1).var(1, ddof=1) / halves.var(1, ddof=1).mean(1)
        change = ranks[:, : length // 4].mean(1) - ranks[:, -half:].mean(1)
        drift = np.abs(change.mean(1)) / change.std(1, ddof=1) * np.sqrt(chains)
        return cls(float(ess.min()), float(np.sqrt(1 - 1 / half + ratio.max())), float(drift.max()))
