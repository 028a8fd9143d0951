"""Diagnostics for many short chains."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from objbayes.numerics.arrays import Array

FAMILIES = 16  # chain c starts from point c % FAMILIES
_FALSE_ALARM, _MOST_DRIFT = 1e-4, 4.5  # for each statistic; the drift is in standard errors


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
        limit = fdtri(FAMILIES - 1, chains - FAMILIES, 1 - _FALSE_ALARM)
        forgotten = drift.max() < _MOST_DRIFT and ratio.max() < limit
        return cls(float(ess.min()), float(rhat.max()), bool(forgotten))
