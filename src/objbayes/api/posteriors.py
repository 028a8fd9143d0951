"""One quantity's posteriors in many data sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.api.levels import as_probabilities, interval_ends, interval_heading
from objbayes.api.storage import Stored
from objbayes.numerics.arrays import Array
from objbayes.output.tables import Table, significant
from objbayes.posterior.distribution import Distribution


@dataclass(frozen=True)
class Part:
    """The posteriors of the data sets at `positions`."""

    positions: Array
    distribution: Distribution
    prior: str
    method: str
    notes: tuple[str, ...]


class Posteriors(Stored):
    """One quantity's posterior in each data set. Results are arrays in the order of `labels`.

    A data set with no posterior gives NaN, and `failures` maps its label to the reason.
    """

    def __init__(self, name: str, labels: list[str], parts: list[Part], failures: dict[str, str]):
        self.name, self.labels, self._parts, self.failures = name, labels, parts, failures
        self.error = np.full(len(labels), np.nan)
        for part in parts:
            self.error[part.positions] = part.distribution.error

    def ppf(self, p: Any) -> Array:
        """Return quantiles, with the data sets on the last axis."""
        p = as_probabilities(p)
        out = np.full((p.size, len(self.labels)), np.nan)
        for part in self._parts:
            levels = np.tile(p.reshape(-1, 1), len(part.positions))
            out[:, part.positions] = part.distribution.quantile(levels)
        return out.reshape(*p.shape, -1)

    def cdf(self, x: Any) -> Array:
        """Return the probability of at most `x`, which is one number or one for each data set."""
        x, out = np.broadcast_to(x, len(self.labels)), np.full(len(self.labels), np.nan)
        for part in self._parts:
            out[part.positions] = part.distribution.tails(x[None, part.positions] * 1.0)[0, 0]
        return out

    def median(self) -> Array:
        """Return the posterior medians."""
        return self.ppf(0.5)

    def interval(self, level: float = 0.95, kind: str = "equal-tailed") -> Array:
        """Return the lower and the upper ends of the intervals."""
        return self.ppf(interval_ends(level, kind))

    def entries(self, level: float, kind: str) -> list[dict[str, Any]]:
        """Return what `Marginal.to_dict` does for each data set, or its "failure"."""
        median, ends = self.median().tolist(), self.interval(level, kind).T.tolist()
        out: list[dict[str, Any]] = [
            {"median": m, "interval": pair, "prior": None, "error": e, "method": None, "notes": []}
            for m, pair, e in zip(median, ends, self.error.tolist(), strict=True)
        ]
        for part in self._parts:
            for i in part.positions:
                out[i] |= {"prior": part.prior, "method": part.method, "notes": list(part.notes)}
        for entry, name in zip(out, self.labels, strict=True):
            entry["failure"] = self.failures.get(name)
        return out

    def __repr__(self) -> str:
        return str(group_table(f"Posteriors of {self.name}", [self], 0.95, "equal-tailed"))


def group_table(title: str, results: Sequence[Posteriors], level: float, kind: str) -> Table:
    """Tabulate each quantity in each data set, with the reason for every failure."""
    rows, notes = [], dict[str, dict[str, None]]()
    columns = [result.entries(level, kind) for result in results]
    for name, *entries in zip(results[0].labels, *columns, strict=True):
        for result, entry in zip(results, entries, strict=True):
            for note in filter(None, [entry["failure"], *entry["notes"]]):
                notes.setdefault(note, {})[name] = None
            if entry["failure"]:
                rows.append([name, result.name, "", "none", "", ""])
                continue
            median, low, high = significant([entry["median"], *entry["interval"]])
            rows.append(
                [
                    name,
                    result.name,
                    median,
                    f"({low}, {high})",
                    entry["prior"],
                    f"{entry['error']:.0e}",
                ]
            )
    heading = interval_heading(level, kind)
    lines = [f"{_listed(list(names))}: {note}" for note, names in notes.items()]
    return Table(
        title, ["group", "quantity", "median", heading, "prior", "error"], rows, [2], lines
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
