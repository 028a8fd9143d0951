"""What a method did on a chunk of replicates, reduced to sums whose size does not grow."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from objbayes.numerics.arrays import Array, quietly

CDF_BINS = 1000
_LENGTH_BINS = 500  # for each factor of e
_MOST_REASONS = 8
_UNEXPLAINED = "The method returned no interval."


@dataclass(frozen=True)
class Limits:
    """A method's answers, with one item for each replicate.

    A replicate has failed if either limit is NaN; `failures` may say why. `estimate` is a point
    estimate, and `cdf` the method's probability below the true value. `source` names what made
    each interval, where that varies or is not the method's own name. `noise` is the
    relative variance that a simulation shared by the replicates adds to their counts.
    """

    low: Array
    high: Array
    estimate: Array | None = None
    cdf: Array | None = None
    failures: Mapping[int, str] = field(default_factory=dict)
    source: Array | None = None
    noise: float = 0.0


@dataclass(frozen=True)
class Tally:
    """Sums over replicates, which add. Every field maps a key to a total.

    `sums` are weighted by each replicate's probability, if the replicates are enumerated.
    `lengths` and `length_sums` are a histogram on the log scale, and `cdfs` one on (0, 1).
    """

    sums: dict[str, float] = field(default_factory=dict)
    lengths: dict[int, float] = field(default_factory=dict)
    length_sums: dict[int, float] = field(default_factory=dict)
    cdfs: dict[int, float] = field(default_factory=dict)
    reasons: dict[str, float] = field(default_factory=dict)
    sources: dict[str, float] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(*(_add(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)))
        for reason in [*total.reasons][_MOST_REASONS:]:
            count = total.reasons.pop(reason)
            total.reasons["Other causes."] = total.reasons.get("Other causes.", 0) + count
        return total

    def to_json(self) -> list[list[Any]]:
        """Return the totals as nested lists."""
        return [list(getattr(self, f.name).items()) for f in fields(self)]

    @staticmethod
    def from_json(parts: list[list[Any]]) -> "Tally":
        """Invert `to_json`."""
        return Tally(*(dict(part) for part in parts))


def _add(first: dict[Any, float], second: dict[Any, float]) -> dict[Any, float]:
    return first | {key: first.get(key, 0) + value for key, value in second.items()}


def _by_key(keys: Array, weights: Array) -> dict[Any, float]:
    distinct, index = np.unique(keys, return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(index, weights).tolist(), strict=True))


@quietly
def tally(limits: Limits, truth: Array | float, weights: Array, chosen: Array) -> Tally:
    """Sum up the replicates for which `chosen` is true. Intervals include their ends."""
    low, high = limits.low, limits.high
    failed = chosen & ~(low <= high)
    good = chosen & ~failed
    slack = 4e-15 * np.abs(truth)  # the true value has been through a change of coordinates
    w, length = weights[good], np.where(low == high, 0.0, high - low)[good]
    sums = {
        "count": chosen.sum(),
        "weight": weights[chosen].sum(),
        "failed_count": failed.sum(),
        "failed": weights[failed].sum(),
        "below": weights[good & (truth < low - slack)].sum(),
        "above": weights[good & (truth > high + slack)].sum(),
        "length": (w * length).sum(),
        "noise": limits.noise * weights[chosen].sum(),
    }
    if limits.estimate is not None:
        error = (limits.estimate - truth)[good]
        sums |= {f"error{k}": (w * error**k).sum() for k in (1, 2, 4)}
    bins = np.floor(_LENGTH_BINS * np.log(length).clip(-800, 800)).astype(int)
    cdfs = {}
    if limits.cdf is not None:
        known = good & np.isfinite(limits.cdf)
        cdf_bins = (limits.cdf[known] * CDF_BINS).astype(int).clip(0, CDF_BINS - 1)
        cdfs = _by_key(cdf_bins, weights[known])
    why = [limits.failures.get(int(i), _UNEXPLAINED) for i in np.flatnonzero(failed)]
    return Tally(
        {key: float(value) for key, value in sums.items()},
        _by_key(bins, w),
        _by_key(bins, w * length),
        cdfs,
        _by_key(np.array(why, dtype=str), np.ones(len(why))),
        {} if limits.source is None else _by_key(limits.source[good], np.ones(len(w))),
    )


def reason(error: Exception) -> str:
    """Return the kind of an error and its first sentence, less the numbers of one replicate."""
    first, _, rest = str(error).split(". ")[0].rstrip(".").partition(": ")
    cause = "" if not rest or re.search("[1-9]", rest) else f": {rest}"
    return f"{type(error).__name__}: {first + cause:.240}."
