"""Reads a table of text cells from a file, standard input or a bundled example."""

import csv
import io
import sys
from dataclasses import dataclass
from pathlib import Path

from objbayes import datasets
from objbayes.errors import DataError, unknown_name


@dataclass(frozen=True)
class Sheet:
    """Columns of cells as text, with decimal points in numbers, and each row's line number."""

    source: str
    columns: dict[str, list[str]]
    lines: list[int]

    def find(self, name: str | None, option: str) -> str:
        """Return the column that `name` means, or the only column if no name is given."""
        if name is None:
            if len(self.columns) > 1:
                raise DataError(
                    f"{self.source} has the columns {', '.join(self.columns)}. Pick with {option}."
                )
            return next(iter(self.columns))
        if name not in self.columns:
            raise DataError(unknown_name("column", name, self.columns))
        return name

    def numbers(self, name: str | None, option: str) -> list[float]:
        """Return a column as numbers, refusing a cell that is not one."""
        column, values = self.find(name, option), []
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            try:
                values.append(float(cell))
            except ValueError:
                problem = f"holds {cell!r}, which is not a number" if cell else "is empty"
                raise DataError(
                    f"Column {column!r} on line {line} of {self.source} {problem}. Correct the "
                    "cell, or remove the row."
                ) from None
        return values


def read_sheet(source: str) -> Sheet:
    """Read CSV or TSV from a path, from "-" (standard input), or from "example:NAME"."""
    try:
        if source == "-":
            source, text = "standard input", sys.stdin.buffer.read().decode("utf-8-sig")
        elif source.startswith("example:"):
            text = datasets.text(source.removeprefix("example:"))
        else:
            text = Path(source).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(
            f"{source} cannot be read: {error}. Give a UTF-8 CSV or TSV file."
        ) from None
    reader = csv.reader(
        io.StringIO(text), delimiter="\t" if "\t" in text.partition("\n")[0] else ","
    )
    rows = dict((reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row))  # noqa: C402
    if not rows:
        raise DataError(f"{source} is empty. Give at least one observation.")
    header = next(iter(rows.values()))
    try:
        header = [f"column{i + 1}" for i, _ in enumerate(map(float, header))]
    except ValueError:
        del rows[next(iter(rows))]
    for line, row in rows.items():
        if len(row) != len(header):
            raise DataError(
                f"Line {line} of {source} has {len(row)} cells, but the first has {len(header)}."
            )
    return Sheet(
        source,
        {name: [row[i] for row in rows.values()] for i, name in enumerate(header)},
        list(rows),
    )
