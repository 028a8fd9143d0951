"""Counts in cells, of which only the listed ones are held."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.calibration.experiment import check_count
from objbayes.errors import DataError, ModelError
from objbayes.models.observations import as_numbers
from objbayes.numerics.arrays import Array

MOST_CELLS = 10**100
MOST_OBSERVATIONS = 10**10


@dataclass(frozen=True, eq=False)
class Counts:
    """The `counts` of the cells at the sorted `positions`, out of `cells`; the rest are empty.

    Cells with `labels` stand first, in the order given.
    """

    cells: int
    positions: Array
    counts: Array
    labels: Mapping[str, int]

    @classmethod
    def of(cls, counts: Any, cells: Any) -> "Counts":
        """Check an array of counts, or a mapping to them from positions or labels."""
        keys, given = None, counts
        if hasattr(counts, "items"):
            keys, counts = list(counts.keys()), [value for _, value in counts.items()]
        if (
            keys is not None
            and cells is None
            and hasattr(given, "index")
            and keys == list(range(len(keys)))
        ):
            keys = None  # a pandas Series of every cell
        values = as_numbers(counts, "The counts")
        if values.ndim != 1:
            raise DataError(
                f"The counts have shape {values.shape}. Flatten them to one for each cell."
            )
        for i in np.flatnonzero(
            ~((values >= 0) & (values == np.round(values)) & (values < np.inf))
        ):
            raise DataError(
                f"The count of cell {keys[i] if keys else i} is {values[i]:g}. Counts are whole "
                "numbers from 0: give the numbers observed, not proportions or weights."
            )
        if values.sum() > MOST_OBSERVATIONS:
            raise DataError(
                f"The counts total {values.sum():.3g}; the limit is {MOST_OBSERVATIONS:.0e}."
            )
        if cells is None and keys is not None:
            raise DataError(
                f"A mapping lists {len(keys)} cells but not how many there are in all. Give "
                "cells=, counting the empty ones too."
            )
        cells = len(values) if cells is None else cells
        cells = int(cells) if isinstance(cells, float) and cells.is_integer() else cells
        if isinstance(cells, int | np.integer) and cells < max(len(values), 2):
            raise DataError(
                f"There are {cells} cells for {len(values)} counts. Give at least "
                f"{max(len(values), 2)} cells, counting the empty ones too."
            )
        check_count("cells", cells, MOST_CELLS)
        if keys and all(isinstance(key, int | np.integer) for key in keys):
            if not 0 <= min(keys) <= max(keys) < min(cells, 2**63):
                wrong = min(keys) if min(keys) < 0 else max(keys)
                raise DataError(
                    f"There is no cell {wrong}: positions run from 0 to {min(cells, 2**63) - 1}. "
                    "Raise cells=, or give the keys as text."
                )
            positions = np.array(keys, dtype=np.int64)
            order = np.argsort(positions)
            found = cls(int(cells), positions[order], values[order], {})
            distinct = len(positions) - int((np.diff(found.positions) == 0).sum())
        else:
            found = cls(
                int(cells),
                np.arange(len(values)),
                values,
                {str(k): i for i, k in enumerate(keys or ())},
            )
            distinct = len(found.labels)
        if distinct < len(keys or ()):
            raise DataError("A cell is listed twice. Add up its counts.")
        return found

    @cached_property
    def n(self) -> int:
        """The number of observations."""
        return int(self.counts.sum())

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The positive counts that occur, and how many cells have each."""
        values, repeats = np.unique(self.counts[self.counts > 0], return_counts=True)
        return values, repeats.astype(float)

    @property
    def unseen(self) -> int:
        """The number of empty cells."""
        return self.cells - int(self.distinct[1].sum())

    def position(self, cell: Any) -> int:
        """Return the position that a label or a position means."""
        if isinstance(cell, int | np.integer) and 0 <= cell < self.cells:
            return int(cell)
        if not isinstance(cell, int | np.integer) and str(cell) in self.labels:
            return self.labels[str(cell)]
        named = f", or a label such as {next(iter(self.labels))!r}" if self.labels else ""
        raise ModelError(
            f"There is no cell {cell!r:.60}. Give a position from 0 to {self.cells - 1}{named}."
        )

    def name(self, position: int) -> str:
        """Return the name of a cell's probability."""
        if position >= len(self.labels):
            return f"p[{position}]"
        return f"p['{self._label_list[position]}']"

    @cached_property
    def _label_list(self) -> list[str]:
        return list(self.labels)

    def between(self, start: int, stop: int) -> tuple[float, int]:
        """Return the total count of cells `start` up to `stop`, and how many are occupied."""
        low, high = np.searchsorted(self.positions, [min(start, 2**63 - 1), min(stop, 2**63 - 1)])
        return float(self.counts[low:high].sum()), int(np.count_nonzero(self.counts[low:high]))
