"""Tells a table's data from what stands around them: titles, names, units, remarks and totals."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice, takewhile

import click

from objbayes.cli import cells
from objbayes.cli.readers import SAMPLED, Grid, Rows
from objbayes.errors import DataError

_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|overall|pooled):?", re.IGNORECASE)
_UNITS = re.compile(r"[-:]*|[(\[](?![-.,\d]+.$).*[)\]]")
_MOST_QUOTED = 10  # lines that are left out
_FOOT = 3  # rows at the end that may be summaries
_UNLIKELY = 0.01  # the chance below which a row that equals a sum is taken for that sum


def split(grid: Grid) -> tuple[list[str], Rows]:
    """Return the column names, if there are any, and the rows of data."""
    source, rows = grid.source, dict(grid.rows)
    if not rows:
        raise DataError(f"{source} is empty. Give at least one observation.")
    preamble = max(len(list(takewhile(_is_remark, rows.values()))) - 1, 0)  # the last may be names
    first = islice(rows.items(), preamble, preamble + SAMPLED)
    top = {line: list(map(cells.tidy, row)) for line, row in first}
    names = _header_line(top)
    marked = (line for line, row in rows.items() if "#" in row[0] and _is_remark(row))
    asides = {*marked, *takewhile(lambda line: line < names, rows)}
    if names and names + 1 in top and _units(top[names + 1]):
        asides.add(names + 1)
    _say_left_out(source, {line: rows.pop(line) for line in sorted(asides - {names})})
    header = top[names] if rows.pop(names, None) else []
    if not rows:
        raise DataError(f"{source} has column names but no data. Give at least one observation.")
    _even_out(source, header, rows)
    _check_summaries(source, rows)
    if not header:
        _check_first_row(source, dict(islice(rows.items(), SAMPLED)))
    return header, rows


def _is_remark(row: list[str]) -> bool:
    return row[0].startswith("# ") or row == ["#"]


def _say_left_out(source: str, rows: Rows) -> None:
    for line, row in islice(rows.items(), _MOST_QUOTED):
        text = " ".join(filter(None, row))
        click.echo(f"Line {line} of {source} is left out as a remark: {text!r:.60}", err=True)
    if len(rows) > _MOST_QUOTED:
        click.echo(f"So are {len(rows) - _MOST_QUOTED:,} more, up to line {max(rows)}.", err=True)


def _header_line(top: Rows) -> int:
    """Return the line that names the columns, or 0 if there is none."""
    numeric = [row for row in top.values() if any(map(cells.is_observation, row))]
    if 2 * len(numeric) < len(top) and top[max(top)] not in numeric:  # a table of labels
        line, row = next(iter(top.items()))
        return 0 if all(cell.lower() in cells.TRUTH for cell in row) else line
    later = numeric[len(numeric) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    columns = list(zip(*(row for row in later if len(row) == width), strict=True))
    of_numbers = {i for i, column in enumerate(columns) if cells.mostly_numbers(column)}

    def is_heading(line: int) -> bool:
        held = [cell for i, cell in enumerate(top[line]) if i in of_numbers and cell]
        if len(top[line]) != width and not cells.is_observation(top[line][0]):
            return True
        return not (held and all(map(cells.is_observation, held)))

    def rank(line: int) -> tuple[bool, int, int]:
        """A header fits the table, has the most names, and is the lowest of such rows."""
        row = [] if _units(top[line]) else list(filter(None, top[line]))
        words = [cell for cell in row if not cells.is_observation(cell)]
        names = sum(not cells.AMOUNT.search(cell) for cell in words)
        return sum(map(any, columns)) <= len(row) <= width, min(names, width), line

    headings = list(takewhile(is_heading, top))
    return max(headings, key=rank, default=0)


def _units(row: list[str]) -> bool:
    """Say whether a row holds only units in brackets, with a dash for a column that has none."""
    return all(map(_UNITS.fullmatch, row)) and not (len(row) == 1 and cells.is_observation(row[0]))


def _even_out(source: str, header: list[str], rows: Rows) -> None:
    """Give the rows one length, if they differ only in empty cells at their ends."""
    first = header or next(iter(rows.values()))
    width = len(first)
    least = max(i + 1 for i, cell in enumerate(header) if cell) if any(header) else width
    for line, row in rows.items():
        if len(row) != width:
            if len(row) < least or any(row[width:]):
                raise DataError(
                    f"Line {line} of {source} has {len(row)} cells, but the "
                    f"{'header' if header else 'first row'} has {width}. Remove notes from the "
                    "table, and quote any cell that holds the separator."
                )
            rows[line] = row[:width] + [""] * (width - len(row))


def _check_summaries(source: str, rows: Rows) -> None:
    for line in islice(reversed(rows), _FOOT):
        for i, cell in enumerate(rows[line]):
            if _SUMMARY.fullmatch(cell.strip()) and sum(r[i] == cell for r in rows.values()) == 1:
                raise DataError(
                    f"Line {line} of {source} is labelled {cell!r}, so it looks like a summary of "
                    "the other rows. Remove it, or rename it if it is an observation."
                )


def _check_first_row(source: str, top: Rows) -> None:
    """Refuse a first row of whole numbers that is so unlike the rest that it may be a header."""
    line = next(iter(top))
    first, *rest = (list(map(cells.tidy, row)) for row in top.values())
    numeric = [i for i, cell in enumerate(first) if cells.is_number(cell)]
    if not numeric or not all(first[i].isdecimal() for i in numeric):
        return
    names = [float(first[i]) for i in numeric]
    read = (cells.to_number(row[i].replace(",", "."), ".") for row in rest for i in numeric)
    below = [x for x in read if x is not None]
    numbered = not first[0] and names == list(range(len(names)))  # as pandas names its columns
    if numbered or (len(below) > 1 and _unlike(names, below)):
        raise DataError(
            f"Line {line} of {source} holds {names[0]:g}, which may be a column's name or an "
            f"observation. Write it as y{names[0]:g}, or put names on a line above."
        )


def _unlike(wholes: list[float], below: list[float]) -> bool:
    """Say whether whole numbers are years among other amounts, or stand out among fractions."""
    low, high = min(below), max(below)
    if all(1900 <= x < 2100 for x in wholes) and (high < 1000 or low > 4000):
        return True
    if len(below) < 3 or any(x.is_integer() for x in below):
        return False
    far = not 3 * low - 2 * high <= wholes[0] <= 3 * high - 2 * low
    return len(wholes) > 1 or wholes == [0] or far or all(x != round(x, 2) for x in below[:3])


def total_row(values: Sequence[float]) -> int | None:
    """Return the position of a value near the end that is the sum of those above it."""
    for row in range(max(len(values) - _FOOT, 3), len(values)):
        *above, total = values[: row + 1]
        if not (0 < abs(total) < math.inf and math.isclose(sum(above), total, rel_tol=1e-3)):
            continue
        # The chance of this among exponential values that are rounded to the same step.
        shares = (Fraction(str(x)) / Fraction(str(total)) for x in above[:SAMPLED])
        steps, terms = math.lcm(*(share.denominator for share in shares)), sum(map(bool, above))
        doubling = math.isclose(total, 2 * above[-1], rel_tol=0.01)  # as dilutions do
        if terms > 2 and not doubling and terms / (2**terms * steps) < _UNLIKELY:
            return row
    return None
