"""Named columns, from pandas, Polars or a mapping, and the options that give one value per row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from objbayes.errors import DataError, unknown_name
from objbayes.numerics.arrays import Array

_BLANKS = ("", "na", "nan", "n/a", "null")


def is_table(data: Any) -> bool:
    """Say whether `data` has named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or hasattr(data, "columns")


def columns_of(table: Any) -> dict[str, Any]:
    """Return a table's columns by name, unconverted."""
    if not is_table(table):
        raise DataError(
            f"A table is needed, not {type(table).__name__}. Give a pandas or Polars data frame, "
            "or a dict of columns."
        )
    if hasattr(table, "collect"):
        table = table.collect()
    if isinstance(table, np.ndarray):
        names = list(table.dtype.names or ())
    else:
        names = list(
            table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns)
        )
    if len(texts := [str(name) for name in names]) > len(set(texts)):
        twice = next(name for name in texts if texts.count(name) > 1)
        raise DataError(f"The table has more than one column called {twice!r}. Rename one.")
    return {text: table[name] for text, name in zip(texts, names, strict=True)}


def declared_levels(column: Any) -> list[Any] | None:
    """Return the categories of a pandas Categorical or a Polars Enum, in their order."""
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return None
    return list(dtype.categories)  # type: ignore[union-attr]


def as_cells(column: Any, what: str) -> Array:
    """Copy a column to an array: of floats if it holds numbers, and of objects otherwise.

    Missing cells become NaN or None.
    """
    if np.ma.isMaskedArray(column):
        column = np.where(np.ma.getmaskarray(column), np.nan, column.data.astype(object))
    try:
        cells = np.array(column, dtype=object if isinstance(column, list | tuple) else None)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be one column of values, not {column!r:.60}.") from None
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    if cells.dtype.kind not in "OUST":
        raise DataError(f"{what} holds {cells.dtype} values. Convert them to real numbers.")
    cells = cells.astype(object)
    kinds = set(map(type, cells.flat))
    if not kinds <= {int, float, bool}:
        cells[np.vectorize(_is_blank, otypes=[bool])(cells)] = None
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return cells
    try:
        return cells.astype(float)
    except (TypeError, ValueError, OverflowError):
        return cells


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _BLANKS
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def is_missing(cells: Array) -> Array:
    """Say which rows of the result of `as_cells` have a missing cell."""
    blank = np.isnan(cells) if cells.dtype.kind == "f" else np.equal(cells, np.array(None))
    return np.asarray(blank.any(tuple(range(1, cells.ndim))))


def label(cell: Any) -> str:
    """Write a category's value, with no decimal point in a whole number."""
    if isinstance(cell, float | np.floating | bool | np.bool_) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def categories(cells: Array, declared: list[Any] | None = None) -> tuple[list[str], Array]:
    """Return the labels that occur, sorted or in their declared order, and each row's position."""
    values = cells if cells.dtype.kind == "f" else np.array([label(cell) for cell in cells])
    distinct, index = np.unique(values, return_inverse=True)
    labels = [label(value) for value in distinct]
    if declared is None:
        return labels, index
    rank = {label(value): i for i, value in enumerate(declared)}
    order = np.argsort([rank[text] for text in labels])
    return [labels[i] for i in order], np.argsort(order)[index]


class Frame:
    """Gathers the columns that a fit uses, and checks that they have the same length."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = dict(table)
        self.used: dict[str, Array] = {}
        self.size: int | None = None

    def source(self, value: Any) -> Any:
        """Return the column that a text names, or any other value as it is."""
        if not isinstance(value, str):
            return value
        if not self.table:
            raise DataError(
                f"{value!r} would name a column, but the data are not a table. Give the values "
                "themselves, or pass a data frame or a dict of columns."
            )
        if value not in self.table:
            raise DataError(unknown_name("column", value, self.table))
        return self.table[value]

    def take(self, value: Any, role: str, wide: bool = False) -> Array:
        """Return the cells of a column given by name or by value; a number stands for every row."""
        what = f"Column {value!r}" if isinstance(value, str) else role
        cells = as_cells(self.source(value), what)
        if cells.ndim == 2 and cells.shape[1] == 1:
            cells = cells[:, 0]
        if cells.ndim > 1 + wide:
            raise DataError(f"{what} has shape {cells.shape}. Give one value for each row.")
        if not cells.ndim:
            if is_missing(cells):
                raise DataError(f"{what} is {value!r}. Give a number, or one for each row.")
            return cells
        if self.size is not None and len(cells) != self.size:
            first = next(iter(self.used))
            raise DataError(
                f"{what} has {len(cells)} values, but {first[0].lower()}{first[1:]} has "
                f"{self.size}. Give one value for each row."
            )
        self.used[what], self.size = cells, len(cells)
        return cells
