"""Gets rows of cells from a file: CleverCSV finds the separator, and openpyxl reads workbooks."""

import csv
import io
import re
import warnings
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import takewhile
from typing import NamedTuple

import click

from objbayes.cli.cells import is_number
from objbayes.errors import DataError, unknown_name

LARGEST_FILE = 200_000_000  # bytes, and of a workbook once it is unpacked
MOST_CELLS = 10_000_000
SAMPLED = 200  # rows from which the form of a file is judged
_SAMPLED_TEXT = 1_000_000  # characters in which those rows are sought
_SEPARATORS = ",;\t|"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WRAPPING = re.compile(r'^(```.*|"?sep=.".*|sep=.*)$', re.MULTILINE)  # a code fence, or for Excel

Rows = dict[int, list[str]]


class Grid(NamedTuple):
    """The rows of a file that hold anything, by line number, and what separated their cells."""

    source: str
    rows: Rows
    separator: str = ""


def read_grid(source: str) -> Grid:
    """Read a path, "BOOK.xlsx:SHEET" or "-" (standard input)."""
    book = re.fullmatch(r"(.+\.xls[xm]):(.+)", source, re.IGNORECASE)
    path, sheet = book.groups() if book else (source, None)
    try:
        with click.open_file(path, "rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise DataError(
            f"{source} cannot be read: {error.strerror}. Give a CSV, TSV or xlsx file."
        ) from None
    source = "standard input" if path == "-" else source
    _check_size(source, size=len(content))
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE, _OLD_EXCEL)):
        raise DataError(f'{source} is UTF-16 text or an old .xls. Save it as "CSV UTF-8" or xlsx.')
    if sheet or content.startswith(b"PK\3\4"):
        return Grid(source, _workbook_rows(source, content, sheet))
    # Numbers are the same in every 8-bit encoding, and escapes keep other labels distinct.
    return _text_grid(source, content.decode("utf-8-sig", "backslashreplace"))


def _check_size(source: str, size: int = 0, cells: int = 0) -> None:
    if size > LARGEST_FILE or cells > MOST_CELLS:
        raise DataError(
            f"{source} is too large: the limit is {LARGEST_FILE // 10**6} MB and {MOST_CELLS:,} "
            "cells. Save only the columns that you need, or load it in Python."
        )


def _text_grid(source: str, text: str) -> Grid:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "```" in text or "sep=" in text:
        text = _WRAPPING.sub("", text)
    top = (line.strip(" \0") for line in text[:_SAMPLED_TEXT].split("\n"))
    sample = [line for line in top if line.strip() and not line.startswith("# ")]
    separator = _separator(source, sample[:SAMPLED])
    delimiter = separator or "\x1f"
    _check_size(source, cells=text.count(delimiter) + text.count("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for row in reader:
            if "".join(row).strip():
                rows[line] = row
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Line {line} of {source} cannot be split into cells ({error}). Check its quotes."
        ) from None
    return Grid(source, rows, separator)


def _separator(source: str, lines: list[str]) -> str:
    """Return what separates the cells of these lines; nothing if they are one column."""
    bare = re.sub('"[^"]*"', "q", "\n".join(lines)).split("\n")  # quoted text separates nothing
    if _one_column(source, bare):
        return ""
    marks = [mark for mark in _SEPARATORS if any(mark in line for line in bare)]
    if all(";" in line or "\t" in line for line in bare):  # commas are decimals or punctuation
        marks = [mark for mark in marks if mark in ";\t"]
    if not marks:
        words = [line.split() for line in bare]
        aligned = all(len(row) == len(words[0]) and is_number(row[0]) for row in words[1:])
        return " " if aligned and len(words[-1]) > 1 and all(map(is_number, words[-1])) else ""
    if len(marks) == 1:
        return marks[0]
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines)[:20_000], delimiters=marks)
    if dialect is None:
        raise DataError(
            f"What separates the cells of {source} is unclear. Use one of comma, semicolon and "
            "tab throughout, under a row of column names."
        )
    return dialect.delimiter or ""


def _one_column(source: str, lines: list[str]) -> bool:
    """Say whether lines such as "17,88" are one number each, and not two."""
    headings = list(takewhile(lambda line: not is_number(line), lines))
    body = lines[len(headings) :]
    split = [line for line in body if any(mark in line for mark in _SEPARATORS)]
    if not body or not all(map(is_number, split)) or re.search(r",\S", "\n".join(headings)):
        return False
    if not split:
        return len(body) > sum(any(mark in line for mark in _SEPARATORS) for line in headings)
    if not headings:
        return len(split) < len(body)
    if ", " in headings[-1] and not all(line.endswith((",0", ",1")) for line in body):
        raise DataError(
            f"{source} has {headings[-1]!r} above {split[0]!r}, which may be two columns or one "
            "with decimal commas. For two, remove the space after the comma in the header. For "
            "one, remove the comma from the header."
        )
    return "," not in headings[-1]


def _workbook_rows(source: str, content: bytes, sheet: str | None) -> Rows:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other decoration
            sheets = _sheets(source, content, sheet)
    except DataError:
        raise
    except Exception as error:  # a damaged workbook can fail in many ways
        raise DataError(
            f"{source} is not a readable xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    with_numbers = [
        name for name, rows in sheets.items() if any(any(map(is_number, r)) for r in rows.values())
    ]
    first, *others = with_numbers or sheets or [""]
    if others:
        raise DataError(
            f"{source} has data on the sheets {', '.join([first, *others])}. Pick one, as in "
            f"'{source}:{first}'."
        )
    rows = sheets.get(first, {})
    width = max(map(len, rows.values()), default=0)
    _check_size(source, cells=width * len(rows))
    return {line: row + [""] * (width - len(row)) for line, row in rows.items()}


def _sheets(source: str, content: bytes, sheet: str | None) -> dict[str, Rows]:
    """Return the rows of the named sheet, or of each that has any."""
    from zipfile import ZipFile

    import openpyxl

    _check_size(source, size=sum(part.file_size for part in ZipFile(io.BytesIO(content)).filelist))
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    if sheet and sheet not in book.sheetnames:
        raise DataError(unknown_name("sheet", sheet, book.sheetnames))
    sheets, count = dict[str, Rows](), 0
    for page in [book[sheet]] if sheet else book.worksheets:
        page.reset_dimensions()  # some programs record them wrongly
        for line, row in enumerate(page.iter_rows(values_only=True), 1):
            _check_size(source, cells=(count := count + len(row) + 1))
            if any(cells := ["" if x is None else str(x).strip() for x in row]):
                sheets.setdefault(page.title, {})[line] = cells
    return sheets
