"""Gets rows of cells from a file: CleverCSV reads delimited text, and openpyxl reads workbooks."""

import csv
import io
import re
import sys
import warnings
import zipfile
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from objbayes.cli.cells import is_number, is_observation, tidy
from objbayes.errors import DataError, unknown_name

LARGEST_FILE = 20_000_000  # bytes
MOST_CELLS = 5_000_000
_REMARK = re.compile(r'^(?:```.*|"?sep=."?|#(?: .*)?| +)$', re.MULTILINE)
_TITLE = re.compile(r"\w+ [^,]*, \w")  # as in "Bearing lives, in hours"
_ONE_COLUMN = re.compile(r"[^,]*|[+-]?[\d.]+,\d+(?:[eE][+-]?\d+)?\s*")


class Grid(NamedTuple):
    """The rows of a file that hold anything, by line number, and what separated their cells."""

    source: str
    rows: dict[int, list[str]]
    delimiter: str = ""


def read_grid(source: str) -> Grid:
    """Read a path, "BOOK.xlsx:SHEET" or "-" (standard input)."""
    book = re.fullmatch(r"(.+\.xls[xm]):(.+)", source, re.IGNORECASE)
    path, sheet = book.groups() if book else (source, None)
    try:
        if path == "-":
            source, content = "standard input", sys.stdin.buffer.read(LARGEST_FILE + 1)
        else:
            with Path(path).open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise DataError(
            f"{source} cannot be read: {error.strerror}. Give a CSV, TSV or xlsx file."
        ) from None
    if len(content) > LARGEST_FILE:
        raise _too_large(source)
    if sheet or content.startswith(b"PK\3\4"):
        return Grid(source, _workbook_rows(source, content, sheet))
    return _text_grid(source, content)


def _too_large(source: str) -> DataError:
    return DataError(
        f"{source} is too large: the limit is {LARGEST_FILE // 10**6} MB and {MOST_CELLS:,} cells. "
        "Save only the columns that you need, or load it in Python and call objbayes there."
    )


def _text_grid(source: str, content: bytes) -> Grid:
    import clevercsv

    # Numbers are the same in every 8-bit encoding, and escapes keep other labels distinct.
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "backslashreplace").read()
    if text[:4096].count("\0") > len(text[:4096]) / 8 or text.startswith(r"\xd0\xcf"):
        raise DataError(
            f"{source} is not UTF-8 text or an xlsx workbook: it may be UTF-16, or an old .xls. "
            'Save it as "CSV UTF-8" or xlsx.'
        )
    text = _REMARK.sub("", text)
    lines = [line for line in text.split("\n") if line]
    sample = "\n".join(lines[:60])[:20_000].replace("\0", "")
    # Where every line has a semicolon or a tab outside quotes, commas are decimals or punctuation.
    unquoted = re.sub('"[^"]*"', "", sample).splitlines()
    marks = ";\t" if all(";" in line or "\t" in line for line in unquoted) else ",;\t|"
    dialect = clevercsv.Detector().detect(sample, delimiters=marks) if lines else None
    if dialect is None and re.search(r"[,;\t|]", sample):
        raise DataError(
            f"What separates the cells of {source} is unclear. Use one of comma, semicolon and "
            "tab throughout, under a row of column names."
        )
    delimiter = (dialect.delimiter if dialect else None) or ""
    # A comma that some lines lack, and the others have inside one number, is a decimal comma.
    if delimiter == ",":
        rest = list(dropwhile(_TITLE.match, lines))
        if any("," not in line for line in rest) and all(map(_ONE_COLUMN.fullmatch, rest)):
            delimiter = ""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter or "\x1f", skipinitialspace=True, strict=True
    )
    rows, line = {}, 1
    try:
        for row in reader:
            if any(cells := [tidy(cell) for cell in row]):
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Line {line} of {source} cannot be split into cells ({error}). Check its quotes."
        ) from None
    return Grid(source, rows, delimiter)


def _workbook_rows(source: str, content: bytes, sheet: str | None) -> dict[int, list[str]]:
    import openpyxl

    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(part.file_size for part in parts) > 10 * LARGEST_FILE:
            raise _too_large(source)
        with warnings.catch_warnings(action="ignore"):  # about styles and other decoration
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            if sheet and sheet not in book.sheetnames:
                raise DataError(unknown_name("sheet", sheet, book.sheetnames))
            found: dict[str, dict[int, list[str]]] = {}
            count = 0
            for page in [book[sheet]] if sheet else book.worksheets:
                page.reset_dimensions()  # some programs record them wrongly
                for line, row in enumerate(page.iter_rows(values_only=True), 1):
                    if (count := count + len(row) + 1) > MOST_CELLS:
                        raise _too_large(source)
                    if any(cells := ["" if x is None else tidy(str(x)) for x in row]):
                        found.setdefault(page.title, {})[line] = cells
    except DataError:
        raise
    except Exception as error:  # a damaged workbook can fail in many ways
        raise DataError(
            f"{source} is not a readable xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    # A sheet of notes has no numbers.
    found = {
        name: rows
        for name, rows in found.items()
        if any(is_number(cell) for row in rows.values() for cell in row)
    } or found
    if len(found) > 1:
        raise DataError(
            f"{source} has data on the sheets {', '.join(found)}. Pick one, as in "
            f"'{source}:{next(iter(found))}'."
        )
    rows = next(iter(found.values()), {})
    width = max(map(len, rows.values()), default=0)
    if width * len(rows) > MOST_CELLS:
        raise _too_large(source)
    return {line: row + [""] * (width - len(row)) for line, row in rows.items()}


def heads(row: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Ask CleverCSV whether `row` is a header for the columns of numbers in `body`."""
    import clevercsv

    # It knows one decimal mark and no missing values, so every observation is spelt alike for it.
    numeric = [i for i, cells in enumerate(zip(*body, strict=False)) if any(map(is_number, cells))]
    top = ["1" if i < len(row) and is_observation(row[i]) else "name" for i in numeric]
    sample = "\n".join(map(",".join, [top, ["1"] * len(top), ["1"] * len(top)]))
    return bool(top) and clevercsv.Detector().has_header(sample)
