"""A file's named columns, read as numbers or as labels when they are asked for."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress

import click

from objbayes import datasets
from objbayes.cli import cells, layout
from objbayes.cli.readers import SAMPLED, Grid, read_grid
from objbayes.errors import DataError, unknown_name

_MOST_LISTED = 20


def _key(name: str) -> str:
    """Reduce a name to what its spellings share: "Sea Level" and "sea_level" are one name."""
    return re.sub(r"[\s_.-]+", "", name.casefold().removeprefix("# "))


def _listed(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    more = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Sheet:
    """Columns of cells as text, and each row's line number.

    `mark` is the decimal mark that the file as a whole suggests, if any. The names in `repeated`
    belong to several columns. A column is checked only when it is asked for.
    """

    source: str
    columns: dict[str, list[str]]
    lines: list[int]
    mark: str | None = "."
    repeated: frozenset[str] = frozenset()

    def matches(self, name: str) -> list[str]:
        """List the columns that `name` can mean, ignoring letter case and spaces if it must."""
        if name in self.columns:
            return [name]
        return [column for column in self.columns if _key(column) == _key(name)]

    def find(self, name: str | None, option: str) -> str:
        """Return the column that `name` means, or the only column of numbers if it is None."""
        if name is None:
            found = [c for c, column in self.columns.items() if _has_numbers(column)]
        elif not (found := self.matches(name)):
            unnamed = " The first row holds data, not names." * ("column1" in self.columns)
            raise DataError(f"{self.source}: {unknown_name('column', name, self.columns)}{unnamed}")
        if len(found := found or list(self.columns)) > 1:
            hint = " If these are one column with decimal commas, put its name on a line above."
            raise DataError(
                f"{self.source} has the columns {_listed(found)}. Pick with {option}."
                + hint * (found == ["column1", "column2"])
            )
        if found[0] in self.repeated:
            raise DataError(f"{self.source} has two columns called {found[0]!r}. Rename one.")
        return found[0]

    def numbers(self, name: str | None, option: str, empty: float | None = None) -> list[float]:
        """Return a column as numbers, refusing a cell that is not one. Yes and true are 1.

        With `empty`, an empty cell has that value and infinite values pass.
        """
        name = self.find(name, option)
        column, mark = self.columns[name], self._decimal_mark(name)
        values = cells.plain_numbers(column, mark) or [
            self._number(name, row, mark, empty) for row in range(len(column))
        ]
        if (row := layout.total_row(values)) is not None:
            raise self._refusal(
                name,
                row,
                "the sum of the rows above. Remove it, or move it up if it is an observation",
            )
        return values

    def observations(self, name: str | None, option: str) -> list[float] | list[float | str]:
        """Return a column of `numbers` in which limits such as <0.5 stay text."""
        name = self.find(name, option)
        column = self.columns[name]
        if not re.search("[<>≤≥]", "".join(column)):
            return self.numbers(name, option)
        limits = [cells.LIMIT.fullmatch(cell) for cell in column]
        bare = [limit[2] if limit else cell for limit, cell in zip(limits, column, strict=True)]
        values = replace(self, columns={name: bare}).numbers(name, option)
        return [f"{limit[1]}{x!r}" if limit else x for limit, x in zip(limits, values, strict=True)]

    def labels(self, name: str | None, option: str) -> list[str]:
        """Return a column as names of groups, refusing an empty cell and a name spelt two ways."""
        name = self.find(name, option)
        column, first = self.columns[name], dict[str, str]()
        for cell in dict.fromkeys(column):
            if not cell:
                raise self._refusal(name, column.index(cell), "Fill it in, or remove the row")
            if (other := first.setdefault(cell.casefold().rstrip("."), cell)) != cell:
                remedy = "Spell them alike, or give different groups names that differ more"
                cause = f"and an earlier line {other!r}. {remedy}"
                raise self._refusal(name, column.index(cell), cause)
        return column

    def values(self, name: str, option: str) -> list[float] | list[str]:
        """Return a covariate: numbers if at least half of its cells are, and otherwise labels."""
        column = self.columns[self.find(name, option)]
        sample = _sample(column)
        numeric = cells.mostly_numbers(sample)
        if not numeric and all(map(cells.AMOUNT.search, sample)):
            numeric = len(set(column)) > max(len(column) / 2, 2)  # amounts, written with units
        return self.numbers(name, option) if numeric else self.labels(name, option)

    def without_missing(self, names: Iterable[str]) -> Sheet:
        """Leave out the rows that lack a cell in any of the columns `names`, and say which."""
        used = [self.columns[column] for name in names for column in self.matches(name)]
        kept = [not any(row) for row in zip(*map(_missing, used), strict=True)]
        if all(kept):
            return self
        if not any(kept):
            raise DataError(f"Every row of {self.source} has a missing cell. Fill some in.")
        gone = _listed(line for line, keep in zip(self.lines, kept, strict=True) if not keep)
        click.echo(f"Left out of {self.source} for missing cells: line {gone}.", err=True)
        columns = {name: list(compress(column, kept)) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=list(compress(self.lines, kept)))

    def _decimal_mark(self, name: str) -> str:
        """Return a column's decimal mark. Only its own cells can show that one marks thousands."""
        column = self.columns[name]
        text = "".join(column)
        present = {mark for mark in ".," if mark in text}
        if present <= {self.mark}:
            return self.mark or "."
        if proved := next(filter(None, map(cells.proved_mark, column)), None):
            return proved
        for row, cell in enumerate(column):
            if (present - {self.mark}) & set(cell) and cells.is_number(cell):
                raise self._refusal(
                    name,
                    row,
                    "and the column does not show whether that mark starts decimals or separates "
                    "thousands. Use no thousands separator, or save the file as xlsx",
                )
        return self.mark or "."

    def _number(self, name: str, row: int, mark: str, empty: float | None) -> float:
        cell = self.columns[name][row]
        if (value := cells.to_number(cell, mark)) is not None:
            return value
        if cell.lower() in cells.TRUTH:
            return cells.TRUTH[cell.lower()]
        if empty is not None and (not cell or cells.INFINITE.fullmatch(cell)):
            return float(cell or empty)
        if cells.is_number(cell):
            cause = "and the column mixes decimal points and decimal commas. Use one of them"
        else:
            cause = "which is not a number. " * bool(cell) + "Correct the cell, or remove the row"
        raise self._refusal(name, row, cause)

    def _refusal(self, name: str, row: int, reason: str) -> DataError:
        cell = self.columns[name][row]
        state = f"holds {cell!r:.60}," if cell else "is empty."
        return DataError(
            f"Column {name!r} on line {self.lines[row]} of {self.source} {state} {reason}."
        )


def _sample(column: list[str]) -> list[str]:
    """Return cells that are not empty, evenly spaced down the column."""
    filled = list(filter(None, column))
    return filled[:: len(filled) // SAMPLED + 1]


def _has_numbers(column: list[str]) -> bool:
    sample = [cell.lower().lstrip("<>≤≥= ") for cell in _sample(column)]
    return any(map(cells.is_number, sample)) or (bool(sample) and set(sample) <= set(cells.TRUTH))


def _missing(column: list[str]) -> list[bool]:
    """Say which cells are missing. Among labels, "none" is one of them, as in a trial's arms."""
    blanks = set(filter(cells.MISSING.fullmatch, set(column)))
    if not _has_numbers(column):
        blanks = {cell for cell in blanks if cell.lower() != "none"}
    return [cell in blanks for cell in column]


def read_sheet(source: str) -> Sheet:
    """Read CSV, TSV or xlsx from a path, from "-" (standard input), or from "example:NAME"."""
    if source.startswith("example:"):
        text = datasets.text(source.removeprefix("example:"))
        grid = Grid(source, dict(enumerate(csv.reader(text.splitlines()), 1)))
    else:
        grid = read_grid(source)
    header, rows = layout.split(grid)
    lines, columns, repeated = list(rows), dict[str, list[str]](), set[str]()
    for i in range(len(rows[lines[0]])):
        column = cells.tidy_column([row[i] for row in rows.values()])
        name = " ".join(header[i].split()) if header else ""
        if name in columns:
            repeated.add(name)
        elif name or (any(column) and not (header and i == 0 and _is_index(column))):
            columns[name or f"column{len(columns) + 1}"] = column
    if not header and len(lines) == 1 and len(columns) > 2:  # a sample typed along one line
        columns, lines = {"column1": [cell for (cell,) in columns.values()]}, lines * len(columns)
    elif len(columns) == 1:  # then a blank row cannot be told from a missing value
        start = max(grid.rows.keys() & range(lines[0]), default=lines[0])
        if blank := [line for line in range(start, lines[-1]) if line not in grid.rows]:
            note = f"Blank lines of {grid.source} are left out, from line {blank[0]}."
            click.echo(note, err=True)
    return Sheet(grid.source, columns, lines, _usual_mark(grid, columns), frozenset(repeated))


def _is_index(column: list[str]) -> bool:
    """Say whether a column numbers the rows, as pandas and R do under an empty name."""
    return any(all(x == str(i) for i, x in enumerate(column, start)) for start in (0, 1))


def _usual_mark(grid: Grid, columns: dict[str, list[str]]) -> str | None:
    """Return the one decimal mark that cells prove; failing any, a point except with semicolons."""
    sample = (cell for column in columns.values() for cell in column[:SAMPLED])
    marks = set(filter(None, map(cells.proved_mark, sample)))
    if not marks:
        return None if grid.separator == ";" else "."
    return marks.pop() if len(marks) == 1 else None
