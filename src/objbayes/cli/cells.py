"""Turns the text of cells into numbers, whichever decimal mark they were written with."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

_GAPS = "\u00a0\u202f\u2009'\u2019"  # between thousands; a plain space may be between two numbers
_MINUS = str.maketrans(dict.fromkeys("\u2212\u2013", "-"))
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GAPS}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", **dict.fromkeys(group + _GAPS)}) for mark, group in (".,", ",.")
}
MISSING = re.compile(r"[-.?]*|n\.?/?a\.?|#n/a|nan|null|none|missing", re.IGNORECASE)
INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
LIMIT = re.compile(r"([<>]=?|[≤≥]) *(.+)")
# Values beyond a detection limit, and a spreadsheet's errors.
_OTHER_STAND_IN = re.compile(r"[<>≤≥].+|n\.?/?d\.?|bdl|trace|#[a-z/0]+[!?]|##+", re.IGNORECASE)
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
AMOUNT = re.compile(r"(^|[\s($€£~])[-+.]?\d")  # a number among words or units


def tidy(cell: str) -> str:
    """Strip a cell, and spell its accents, digits and minus sign in the usual way."""
    if cell.isascii():
        return cell.strip(" \t\n\0")
    cell = unicodedata.normalize("NFC", cell).strip().strip("\u200b\ufeff\0")
    plain = "".join(
        unicodedata.normalize("NFKC", c) if unicodedata.east_asian_width(c) == "F" else c
        for c in cell
    )
    return signed if is_number(signed := plain.translate(_MINUS)) else plain


def tidy_column(column: list[str]) -> list[str]:
    """Tidy each cell, unless one look at them all shows that none needs it."""
    text = "".join(column)
    plain = text.isascii() and text.isprintable() and " " not in text
    return column if plain else list(map(tidy, column))


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_observation(cell: str) -> bool:
    """Say whether a cell is a number, or stands in for one as "n/a" and "<0.5" do."""
    stand_ins = (pattern.fullmatch(cell) for pattern in (MISSING, INFINITE, _OTHER_STAND_IN))
    return bool(cell) and (is_number(cell) or any(stand_ins))


def mostly_numbers(column: Sequence[str]) -> bool:
    """Say whether a column holds anything, and at least half of that is observations."""
    return 2 * sum(map(is_observation, column)) >= sum(map(bool, column)) > 0


def proved_mark(cell: str) -> str | None:
    """Return the decimal mark that a cell proves. "1.234" proves none, and "1.23" the point."""
    possible = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
    return possible[0] if len(possible) == 1 else None


def to_number(cell: str, mark: str) -> float | None:
    """Read a cell whose decimal mark is `mark`; None if it is no such number."""
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMBER[mark].fullmatch(cell) else None


def plain_numbers(column: Sequence[str], mark: str) -> list[float] | None:
    """Read a whole column at once; None unless every cell is a number with no other mark."""
    if re.fullmatch(rf"[-+0-9eE{mark}]*", "".join(column)):
        with suppress(ValueError):
            pointed = column if mark == "." else [cell.replace(",", ".") for cell in column]
            return list(map(float, pointed))
    return None
