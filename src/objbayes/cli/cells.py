"""Turns the text of cells into numbers, whichever decimal mark they were written with."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_GAPS = "\u00a0\u202f\u2009'\u2019"  # between thousands; a plain space may be between two numbers
_SIGNS = str.maketrans(dict.fromkeys("\u2212\u2013", "-"))
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GAPS}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans({mark: ".", **dict.fromkeys(group + _GAPS)}) for mark, group in (".,", ",.")
}
# What people put in a column of numbers in place of one.
_STAND_IN = re.compile(
    r"[-.?]*|n\.?/?[ad]\.?|nan|null|none|missing|[+-]?inf(inity)?|[<>≤≥~]=? ?[-+.,\d]+"
    r"|#[a-z/0]+[!?]|#n/a|##+",
    re.I,
)


def tidy(cell: str) -> str:
    """Strip a cell, and spell its accents, digits and minus sign in the usual way."""
    if cell.isascii():
        return cell.strip(" \t\n\0")
    cell = unicodedata.normalize("NFC", cell).strip().strip("\u200b\ufeff\0")
    plain = "".join(
        unicodedata.normalize("NFKC", c) if unicodedata.east_asian_width(c) == "F" else c
        for c in cell
    )
    return signed if is_number(signed := plain.translate(_SIGNS)) else plain


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_observation(cell: str) -> bool:
    """Say whether a cell is a number, or stands in for one as "n/a" and "<0.5" do."""
    return bool(cell) and (is_number(cell) or bool(_STAND_IN.fullmatch(cell)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that the cells prove. "1.234" proves none, and "1.23" the point."""
    proved = set()
    for cell in cells:
        if "." in cell or "," in cell:
            possible = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(possible) == 1:
                proved.add(possible[0])
    return proved


def first_doubtful(cells: Sequence[str], marks: str) -> int | None:
    """Return the position of the first number that holds one of `marks`."""
    holds = (any(mark in cell for mark in marks) and is_number(cell) for cell in cells)
    return next((i for i, yes in enumerate(holds) if yes), None)


def with_points(cells: Iterable[str], mark: str) -> list[str]:
    """Rewrite the numbers whose decimal mark is `mark` as Python reads them."""
    number, plain = _NUMBER[mark].fullmatch, _PLAIN[mark]
    return [cell.translate(plain) if number(cell) else cell for cell in cells]
