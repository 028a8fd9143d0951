"""Counts in cells, of which only the listed ones are held."""

from collections.abc import Iterable, Sequence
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
_LAST_LISTED = 2**63 - 2  # the positions of listed cells are 64-bit integers
_WHOLE = (int, np.integer)


@dataclass(frozen=True, eq=False)
class Counts:
    """The `counts` of the cells at the sorted `positions`, out of `cells`; the rest are empty.

    Cells with `labels` stand first, in the order given.
    """

    cells: int
    positions: Array
    counts: Array
    labels: Sequence[str] = ()

    @classmethod
    def of(cls, counts: Any, cells: Any) -> "Counts":
        """Check an array of counts, or a mapping to them from positions or labels."""
        if not hasattr(counts, "items"):
            values = _checked_counts(counts, None)
            cells = _checked_cells(len(values) if cells is None else cells, len(values))
            return cls(cells, np.arange(len(values)), values)
        keys = list(counts.keys())
        values = _checked_counts([value for _, value in counts.items()], keys)
        if cells is None and not (hasattr(counts, "index") and keys == list(range(len(keys)))):
            raise DataError(
                f"A mapping lists {len(keys)} cells but not how many there are in all. Give "
                "cells=, counting the empty ones too."
            )
        cells = _checked_cells(len(values) if cells is None else cells, len(values))
        numbered = all(isinstance(key, _WHOLE) for key in keys)
        keys = keys if numbered else list(map(str, keys))
        if len(set(keys)) < len(keys):
            raise DataError("A cell is listed twice. Add up its counts.")
        if not numbered:
            return cls(cells, np.arange(len(values)), values, keys)
        last = min(cells - 1, _LAST_LISTED)
        if wrong := [key for key in keys if not 0 <= key <= last]:
            raise DataError(
                f"There is no cell {wrong[0]}: positions run from 0 to {last}. Raise cells=, or "
                "give the keys as text."
            )
        positions = np.array(keys, dtype=np.int64)
        order = np.argsort(positions)
        return cls(cells, positions[order], values[order])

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

    @cached_property
    def labelled(self) -> dict[str, int]:
        """The position of each label."""
        return {label: position for position, label in enumerate(self.labels)}

    def position(self, cell: Any) -> int:
        """Return the position that a label or a position means."""
        if isinstance(cell, _WHOLE):
            if 0 <= cell < self.cells:
                return int(cell)
        elif str(cell) in self.labelled:
            return self.labelled[str(cell)]
        named = f", or a label such as {self.labels[0]!r}" if self.labels else ""
        raise ModelError(
            f"There is no cell {cell!r:.60}. Give a position from 0 to {self.cells - 1}{named}."
        )

    def name(self, position: int) -> str:
        """Return the name of a cell's probability."""
        return f"p['{self.labels[position]}']" if position < len(self.labels) else f"p[{position}]"

    def held_by(self, cells: Iterable[Any] | None) -> Array:
        """Return the count in each of `cells`, which are positions or labels; None is all."""
        if cells is None:
            held = np.zeros(self.cells)
            held[self.positions] = self.counts
            return held
        named = list(map(self.position, cells))
        if len(set(named)) < len(named):
            raise ModelError("A cell is named twice. Name each cell once.")
        positions = np.array([min(position, _LAST_LISTED + 1) for position in named], np.int64)
        place = np.searchsorted(self.positions, positions)
        listed = np.append(self.positions, -1)[place] == positions
        return np.where(listed, np.append(self.counts, 0)[place], 0.0)

    def between(self, start: int, stop: int) -> tuple[float, int]:
        """Return the total count of cells `start` up to `stop`, and how many are occupied."""
        ends = [min(end, _LAST_LISTED + 1) for end in (start, stop)]
        held = self.counts[slice(*np.searchsorted(self.positions, ends))]
        return float(held.sum()), int(np.count_nonzero(held))


def _checked_counts(counts: Any, keys: Sequence[Any] | None) -> Array:
    values = as_numbers(counts, "The counts")
    if values.ndim != 1:
        raise DataError(f"The counts have shape {values.shape}. Flatten them to one for each cell.")
    if not (valid := (values >= 0) & (values == np.round(values)) & (values < np.inf)).all():
        i = valid.argmin()
        raise DataError(
            f"The count of cell {keys[i] if keys else i} is {values[i]:g}. Counts are whole "
            "numbers from 0: give the numbers observed, not proportions or weights."
        )
    if (n := values.sum()) > MOST_OBSERVATIONS:
        raise DataError(f"The counts total {n:.3g}; the limit is {MOST_OBSERVATIONS:.0e}.")
    return values


def _checked_cells(cells: Any, listed: int) -> int:
    if isinstance(cells, float) and cells.is_integer():
        cells = int(cells) if cells != float(MOST_CELLS) else MOST_CELLS
    if isinstance(cells, _WHOLE) and cells < max(listed, 2):
        raise DataError(
            f"There are {cells} cells for {listed} counts. Give at least {max(listed, 2)} cells, "
            "counting the empty ones too."
        )
    check_count("cells", cells, MOST_CELLS)
    return int(cells)
