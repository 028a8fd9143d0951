"""Observations known only to lie in a range, and the designs that make them so."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError
from objbayes.numerics.arrays import Array

EXACT, RIGHT, LEFT, INTERVAL = range(4)
_LIMIT = re.compile(r"\s*(<=|>=|≤|≥|<|>)?\s*(\S+)\s*")


@dataclass(frozen=True, eq=False)
class Censored:
    """Observations that lie between `low` and `high`; they are exact where the two are equal.

    Each is an array, a number for every row, or a column's name. Use -inf or inf for an open end.
    A count may equal either end.
    """

    low: Any = -np.inf
    high: Any = np.inf


@dataclass(frozen=True, eq=False)
class TypeI:
    """Type I censoring: each unit is watched until a time that was fixed beforehand.

    `right` is that time, and `left` a detection limit; each is a number, an array or a column's
    name. With neither, the limits are read from the censored rows.
    """

    right: Any = None
    left: Any = None


@dataclass(frozen=True)
class TypeII:
    """Type II censoring: a test of `n` units stops at failure number `failures`.

    Either is read from the data if it is not given.
    """

    failures: int | None = None
    n: int | None = None

    def __post_init__(self) -> None:
        counts = [x for x in (self.failures, self.n) if x is not None]
        if any(not isinstance(x, int | np.integer) or x < 1 for x in counts) or (
            counts != sorted(counts)
        ):
            raise ModelError(f"{self} needs whole numbers with 1 <= failures <= n.")


def as_censoring(censoring: Any) -> TypeI | TypeII | None:
    """Return the design that `censoring=` states."""
    if censoring is None or isinstance(censoring, TypeI | TypeII):
        return censoring
    key = re.sub(r"type|[\s_-]", "", str(censoring).lower())
    if key not in ("i", "1", "ii", "2"):
        raise ModelError(
            f"censoring is {censoring!r:.60}. Give 'type I', 'type II', ob.TypeI(limit) or "
            "ob.TypeII(failures). To mark censored rows, use event= or ob.Censored."
        )
    return TypeI() if key in ("i", "1") else TypeII()


@dataclass(frozen=True, eq=False)
class Scheme:
    """What a design lets be seen of z, in each of its rows.

    Values up to `limits[0]` and above `limits[1]` are censored, or all but the smallest `failures`
    are. Only units in the `window`, (window[0], window[1]], enter the sample.
    """

    limits: Array  # (2, rows)
    window: Array  # (2, rows)
    failures: int | None = None
    size: int | None = None  # of a type II test

    def __str__(self) -> str:
        parts = ["type I censoring"] * bool(np.isfinite(self.limits).any())
        parts += [f"type II censoring ({self.failures} of {self.size})"] * bool(self.failures)
        return " and ".join(parts + ["truncation"] * bool(np.isfinite(self.window).any()))

    def rows(self, index: Array) -> Scheme:
        """Return the scheme of some rows."""
        return Scheme(self.limits[:, index], self.window[:, index], self.failures, self.size)


@dataclass(frozen=True, eq=False)
class Limits:
    """What is known of each row of a likelihood, besides z.

    z is the value where `kind` is EXACT, and otherwise a limit: the value exceeds z (RIGHT), is at
    most z (LEFT), or lies in (z, upper] (INTERVAL). `window` is the truncation, as in a `Scheme`.
    """

    kind: Array  # (rows, members)
    upper: Array  # (rows, members)
    window: Array  # (2, rows)

    @staticmethod
    def within(window: Array, kind: Array, z: Array) -> Limits:
        """Return the limits of open ranges that end at a window's edges, moving z in place."""
        low, high = window[:, :, None]
        upper = np.where(kind == RIGHT, high, z)
        closed = ((kind == RIGHT) & (high < np.inf)) | ((kind == LEFT) & (low > -np.inf))
        z[...] = np.where(closed & (kind == LEFT), low, z)
        return Limits(np.where(closed, INTERVAL, kind), upper, window)


def from_scipy(data: Any) -> Censored:
    """Convert `scipy.stats.CensoredData`, which keeps its values grouped by kind."""
    exact, left, right, interval = data._uncensored, data._left, data._right, data._interval
    return Censored(
        np.concatenate([exact, np.full(len(left), -np.inf), right, interval[:, 0]]),
        np.concatenate([exact, left, np.full(len(right), np.inf), interval[:, 1]]),
    )


def from_cells(cells: Array, discrete: bool) -> tuple[Array, Array]:
    """Read numbers, and limits such as "<0.5" or ">100", as the ends of ranges."""
    ends = np.full((2, len(cells)), np.nan)
    for row, cell in enumerate(cells):
        if cell is None:
            continue
        match = _LIMIT.fullmatch(str(cell))
        try:
            sign, value = match[1] or "", float(match[2])  # type: ignore[index]
        except (TypeError, ValueError):
            raise DataError(
                f"The data hold {cell!r:.60} in row {row + 1}, which is neither a number nor a "
                "limit such as <0.5 or >100. Correct or remove it."
            ) from None
        if discrete and sign:
            whole = {"<": np.ceil(value) - 1, ">": np.floor(value) + 1}
            value = whole.get(sign, value)
        ends[:, row] = (
            -np.inf if sign[:1] in ("<", "≤") else value,
            np.inf if sign[:1] in (">", "≥") else value,
        )
    return ends[0], ends[1]
