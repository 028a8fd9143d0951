"""One method's record in one experiment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from objbayes.calibration.tally import CDF_BINS, Tally
from objbayes.numerics.arrays import Array


class Uniformity(NamedTuple):
    """Kolmogorov's distance of the cdf at the truth from uniform, and its p-value."""

    distance: float
    pvalue: float


@dataclass(frozen=True, repr=False)
class Coverage:
    """How one method's intervals fared. Shares are of all the replicates, failed ones included.

    So coverage + below + above + failed_share = 1. `given` holds the same for each value or range
    of a conditioning statistic. If the study is `exact`, every Monte Carlo error is 0.
    """

    method: str
    tally: Tally
    exact: bool = False
    given: Mapping[Any, "Coverage"] = field(default_factory=dict)
    share: float = 1.0  # of all the replicates, if these are a group

    def _share(self, key: str) -> float:
        return self.tally.sums[key] / self.tally.sums["weight"]

    def _mean(self, key: str) -> float:
        """Average over the replicates that gave an interval."""
        total = sum(self.tally.lengths.values())
        return self.tally.sums.get(key, math.nan) / total if total else math.nan

    def _se(self, share: float) -> float:
        variance = share * (1 - share) * (1 + self._share("noise")) / self.replicates
        return 0.0 if self.exact else math.sqrt(variance)

    @property
    def replicates(self) -> int:
        """The number of data sets, simulated or enumerated."""
        return int(self.tally.sums["count"])

    @property
    def coverage(self) -> float:
        """The share of replicates whose interval held the true value."""
        sums = self.tally.sums
        missed = sums["below"] + sums["above"] + sums["failed"]
        return max(sums["weight"] - missed, 0.0) / sums["weight"]

    @property
    def below(self) -> float:
        """The share in which the true value fell below the interval."""
        return self._share("below")

    @property
    def above(self) -> float:
        """The share in which the true value fell above the interval."""
        return self._share("above")

    @property
    def se(self) -> float:
        """The Monte Carlo standard error of `coverage`."""
        return self._se(self.coverage)

    @property
    def below_se(self) -> float:
        """The Monte Carlo standard error of `below`."""
        return self._se(self.below)

    @property
    def above_se(self) -> float:
        """The Monte Carlo standard error of `above`."""
        return self._se(self.above)

    @property
    def failed(self) -> int:
        """The number of replicates that gave no interval; `failures` counts them by cause."""
        return int(self.tally.sums["failed_count"])

    @property
    def failed_share(self) -> float:
        """The share of replicates that gave no interval."""
        return self._share("failed")

    @property
    def failures(self) -> dict[str, int]:
        """The number of failed replicates for each cause."""
        return {reason: int(count) for reason, count in self.tally.reasons.items()}

    @property
    def priors(self) -> dict[str, int]:
        """The number of intervals that each prior made."""
        return {rule: int(count) for rule, count in self.tally.sources.items()}

    @property
    def length(self) -> float:
        """The median length of the intervals, to 0.2%. The mean is often infinite."""
        if not (bins := sorted(self.tally.lengths)):
            return math.nan
        cumulative = np.cumsum([self.tally.lengths[b] for b in bins])
        middle = bins[np.searchsorted(cumulative, cumulative[-1] / 2)]
        return self.tally.length_sums[middle] / self.tally.lengths[middle]

    @property
    def mean_length(self) -> float:
        """The mean length of the intervals."""
        return self._mean("length")

    @property
    def bias(self) -> float:
        """The mean error of the method's point estimate."""
        return self._mean("error1")

    @property
    def mse(self) -> float:
        """The mean squared error of the method's point estimate."""
        return self._mean("error2")

    @property
    def mse_se(self) -> float:
        """The Monte Carlo standard error of `mse`."""
        variance = max(self._mean("error4") - self.mse * self.mse, 0.0)
        return 0.0 if self.exact else math.sqrt(variance / max(self.replicates - self.failed, 1))

    @property
    def cdf_histogram(self) -> Array | None:
        """The shares of 1,000 equal bins in which the method's cdf at the true value fell.

        It is flat if the limits cover at their stated rate at every level.
        """
        if not self.tally.cdfs:
            return None
        counts = np.bincount(list(self.tally.cdfs), list(self.tally.cdfs.values()), CDF_BINS)
        return np.asarray(counts / counts.sum())

    @property
    def uniformity(self) -> Uniformity:
        """The largest error of one-sided coverage over all levels, and a test that it is 0."""
        from scipy.special import kolmogorov

        if (shares := self.cdf_histogram) is None:
            return Uniformity(math.nan, math.nan)
        distance = float(np.abs(np.cumsum(shares - 1 / CDF_BINS)).max())
        pvalue = kolmogorov(distance * math.sqrt(sum(self.tally.cdfs.values())))
        return Uniformity(distance, math.nan if self.exact else float(pvalue))

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain Python."""
        out = {name: getattr(self, name) for name in _FIGURES}
        out["uniformity"] = self.uniformity._asdict()
        if self.given:
            out["given"] = [
                {"value": value, "share": part.share, **part.to_dict()}
                for value, part in self.given.items()
            ]
        return out

    def __repr__(self) -> str:
        return (
            f"{self.method}: coverage {self.coverage:.4f} (se {self.se:.4f}), truth below "
            f"{self.below:.4f} and above {self.above:.4f}, median length {self.length:.4g}, "
            f"{self.failed} of {self.replicates} failed"
        )


_FIGURES = (
    *("coverage", "se", "below", "below_se", "above", "above_se", "length", "mean_length"),
    *("bias", "mse", "mse_se", "replicates", "exact", "failed", "failed_share", "failures"),
    "priors",
)
