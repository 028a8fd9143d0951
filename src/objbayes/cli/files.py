"""Turns the cells of a file into named columns of observations."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, takewhile

import click

from objbayes import datasets
from objbayes.cli import cells
from objbayes.cli.readers import Grid, heads, read_grid
from objbayes.errors import DataError, unknown_name

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|overall|pooled):?", re.IGNORECASE)
_EITHER = "does not show whether that mark starts decimals or separates thousands"
_AMOUNT = re.compile(r"(^|[\s($€£])[-+.]?\d")
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def _key(name: str) -> str:
    """Reduce a name to what its spellings share: "Sea Level" and "sea_level" are one name."""
    return re.sub(r"[\s_.-]+", "", name.casefold())


@dataclass(frozen=True)
class Sheet:
    """Columns of cells as text, with decimal points in numbers, and each row's line number.

    `doubts` says why a column cannot be used. It is refused only if it is asked for.
    """

    source: str
    columns: dict[str, list[str]]
    lines: list[int]
    doubts: dict[str, str] = field(default_factory=dict)

    def matches(self, name: str) -> list[str]:
        """List the columns that `name` can mean, ignoring letter case and spaces if it must."""
        return (
            [name] if name in self.columns else [c for c in self.columns if _key(c) == _key(name)]
        )

    def find(self, name: str | None, option: str) -> str:
        """Return the column that `name` means, or the only column of numbers if it is None."""
        if name is None:
            found = [c for c in self.columns if any(map(cells.is_number, self.columns[c]))]
        elif not (found := self.matches(name)):
            raise DataError(f"{self.source}: {unknown_name('column', name, self.columns)}")
        if len(found := found or list(self.columns)) > 1:
            listed = ", ".join(found[:20]) + (", ..." if len(found) > 20 else "")
            hint = (
                " If these are one column with decimal commas, put its name on a line above them."
                if found == ["column1", "column2"]
                else ""
            )
            raise DataError(f"{self.source} has the columns {listed}. Pick with {option}.{hint}")
        if found[0] in self.doubts:
            raise DataError(self.doubts[found[0]])
        return found[0]

    def numbers(self, name: str | None, option: str, empty: float | None = None) -> list[float]:
        """Return a column as numbers, refusing a cell that is not a finite one.

        With `empty`, an empty cell has that value and infinite values pass. Yes and true are 1.
        """
        column, values = self.find(name, option), []
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            if cells.is_number(cell):
                values.append(float(cell))
            elif cell.lower() in _TRUTH:
                values.append(_TRUTH[cell.lower()])
            elif empty is not None and re.fullmatch(r"([+-]?inf(inity)?)?", cell.lower()):
                values.append(float(cell or empty))
            else:
                problem = f"holds {cell!r:.60}, which is not a number" if cell else "is empty"
                raise DataError(
                    f"Column {column!r} on line {line} of {self.source} {problem}. Correct the "
                    "cell, or remove the row."
                )
        return values

    def labels(self, name: str | None, option: str) -> list[str]:
        """Return a column as names of groups, refusing an empty cell and a name spelt two ways."""
        column = self.find(name, option)
        first: dict[str, str] = {}
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            where = f"Column {column!r} on line {line} of {self.source}"
            if not cell:
                raise DataError(f"{where} is empty. Fill in the cell, or remove the row.")
            if (other := first.setdefault(cell.casefold().rstrip("."), cell)) != cell:
                raise DataError(
                    f"{where} holds {cell!r}, and an earlier line {other!r}. Spell them alike, or "
                    "give different groups names that differ more."
                )
        return self.columns[column]

    def values(self, name: str, option: str) -> list[float] | list[str]:
        """Return a covariate: numbers if at least half of its cells are, and otherwise labels."""
        column = self.columns[self.find(name, option)]
        numeric = 2 * sum(map(cells.is_observation, column)) >= sum(map(bool, column))
        if not numeric and all(map(_AMOUNT.search, column)):
            numeric = len(set(column)) > max(len(column) / 2, 2)  # amounts, written with units
        return self.numbers(name, option) if numeric else self.labels(name, option)

    def mentioned(self, formula: str, option: str) -> dict[str, list[float] | list[str]]:
        """Return the `values` of each column that a formula names, as the formula spells it."""
        words = re.findall(r"`([^`]+)`|([^\W\d][\w.]*)(?![\w.]*\s*\()", formula)
        names = dict.fromkeys(quoted or bare for quoted, bare in words)
        return {name: self.values(name, option) for name in names if self.matches(name)}


def read_sheet(source: str) -> Sheet:
    """Read CSV, TSV or xlsx from a path, from "-" (standard input), or from "example:NAME"."""
    if source.startswith("example:"):
        names, *rows = csv.reader(datasets.text(source.removeprefix("example:")).splitlines())
        columns = {name: [row[i] for row in rows] for i, name in enumerate(names)}
        return Sheet(source, columns, list(range(2, len(rows) + 2)))
    grid = read_grid(source)
    header, body = _split(grid)
    _check_rows(grid.source, header, body)
    start = max((line for line in grid.rows if line not in body), default=min(body))
    sheet = _sheet(grid, header, body)
    if len(sheet.columns) == 1 and (gaps := set(range(start, max(body))) - grid.rows.keys()):
        # With one column, a blank row cannot be told from a missing value.
        click.echo(f"Blank lines of {grid.source} are left out, from line {min(gaps)}.", err=True)
    return sheet


def _split(grid: Grid) -> tuple[list[str], dict[int, list[str]]]:
    """Return the column names, if there are any, and the rows of data. Titles are left out."""
    source, rows = grid.source, grid.rows
    if not rows:
        raise DataError(f"{source} is empty. Give at least one observation.")
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]
    numeric = [r for r in rows.values() if len(r) == width and any(map(cells.is_number, r))]
    if not numeric:  # a table of labels alone
        top = [next(iter(rows))]
    else:
        body = numeric[len(numeric) // 2 :][:20]
        top = _top(rows, body)
    if not top:
        _check_years(source, rows)
        return [], rows
    # The names are on the lowest of the fullest rows. Above are titles, and below are units.
    names = max(top, key=lambda line: (min(_filled(rows[line]), width), line))
    while (
        names - 1 in top
        and _filled(rows[names - 1]) == _filled(rows[names])
        and (_units(rows[names]) or all(_AMOUNT.search(cell) for cell in rows[names] if cell))
    ):
        names -= 1
    left_out = [line for line in top if line < names or (line > names and _units(rows[line]))]
    for line in left_out:
        text = " ".join(filter(None, rows[line]))
        click.echo(f"Line {line} of {source} is left out as a heading: {text!r:.60}", err=True)
    data = {line: row for line, row in rows.items() if line > names and line not in left_out}
    if not data:
        raise DataError(f"{source} has column names but no data. Give at least one observation.")
    return rows[names], data


def _top(rows: dict[int, list[str]], body: list[list[str]]) -> list[int]:
    """List the lines above the data, given some rows from its `body`."""
    top = list(takewhile(lambda line: _above_data(rows[line], body), rows))
    full = min(map(_filled, body))
    if not any(full <= _filled(rows[line]) <= len(body[0]) for line in top):
        # Details such as "Year, 2024" may come first, if they do not look like rows of data.
        shape = [cells.is_observation(cell) for cell in body[0]]
        unlike = takewhile(
            lambda line: list(map(cells.is_observation, rows[line])) != shape, islice(rows, 30)
        )
        details = list(unlike)
        if details and _filled(last := rows[details[-1]]) >= full and _above_data(last, body):
            return max(details, top, key=len)
    return top


def _above_data(row: list[str], body: list[list[str]]) -> bool:
    """Say whether a leading row is a heading. One with a number is, only if it is outvoted."""
    if not any(map(cells.is_observation, row)):
        return True
    return len(row) > 1 and heads(row, body)


def _check_years(source: str, rows: dict[int, list[str]]) -> None:
    """Refuse a first row of years above other numbers: it may be a header."""
    (line, first), *rest = rows.items()
    numeric = [i for i, cell in enumerate(first) if cells.is_number(cell)]
    below = (cell for _, row in rest for i, cell in enumerate(row) if i in numeric)
    years = numeric and all(re.fullmatch(r"(19|20)\d\d", first[i]) for i in numeric)
    if years and len(rest) > 1 and not any(re.match(r"\d{3}", cell) for cell in below):
        raise DataError(
            f"Line {line} of {source} holds {first[numeric[0]]}, which may be a column's name or "
            f"an observation. Write it as y{first[numeric[0]]}, or put names on a line above."
        )


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _units(row: list[str]) -> bool:
    """Say whether a row holds nothing but units in brackets."""
    return all(re.fullmatch(r"([(\[](?![-.,\d]+.$).*[)\]])?", cell) for cell in row)


def _check_rows(source: str, header: list[str], body: dict[int, list[str]]) -> None:
    """Refuse rows of another length than the first, and totals beneath the data."""
    first = header or next(iter(body.values()))
    width, used = len(first), max(i + 1 for i, cell in enumerate(first) if cell)
    for line, row in body.items():
        if len(row) < (used if header else width) or any(row[width:]):
            raise DataError(
                f"Line {line} of {source} has {len(row)} cells, but the "
                f"{'header' if header else 'first row'} has {width}. Remove notes from the table, "
                "and quote any cell that holds the separator."
            )
    for line in list(body)[-3:]:
        for i, cell in enumerate(body[line]):
            if _TOTAL.fullmatch(cell) and sum(r[i : i + 1] == [cell] for r in body.values()) == 1:
                raise DataError(
                    f"Line {line} of {source} is labelled {cell!r}, so it looks like a summary of "
                    "the other rows. Remove it, or rename it if it is an observation."
                )


def _is_index(column: list[str]) -> bool:
    """Say whether a column numbers the rows, as pandas and R do under an empty name."""
    return any(all(x == str(i) for i, x in enumerate(column, start)) for start in (0, 1))


def _sheet(grid: Grid, header: list[str], body: dict[int, list[str]]) -> Sheet:
    lines, texts, doubts = list(body), dict[str, list[str]](), dict[str, str]()
    for i in range(len(header or body[lines[0]])):
        column = [row[i] if i < len(row) else "" for row in body.values()]
        name = " ".join(header[i].split()) if header else ""
        if name in texts:
            doubts[name] = f"{grid.source} has two columns called {name!r}. Rename one of them."
        elif name or (any(column) and not (header and i == 0 and _is_index(column))):
            texts[name or f"column{len(texts) + 1}"] = column
    proved = {name: cells.decimal_marks(column) for name, column in texts.items()}
    in_file = set[str]().union(*proved.values())
    for name, column in texts.items():
        # Only a column's own cells can show that a mark separates thousands. Other columns can
        # confirm it as the decimal mark, and a point is one unless something suggests a comma.
        marks = proved[name] or in_file or ({"."} if grid.delimiter != ";" else set())
        mark = next(iter(marks)) if len(marks) == 1 else ""
        suspect = "" if mark and proved[name] else "," if proved[name] else ",.".replace(mark, "")
        if suspect and (row := cells.first_doubtful(column, suspect)) is not None:
            cause = "mixes decimal points and decimal commas" if proved[name] else _EITHER
            doubts[name] = (
                f"Column {name!r} on line {lines[row]} of {grid.source} holds {column[row]!r}, and "
                f"the column {cause}. Use one decimal mark and no thousands separator, or save the "
                "file as xlsx."
            )
        else:
            texts[name] = cells.with_points(column, mark or ".")
    return Sheet(grid.source, texts, lines, doubts)
