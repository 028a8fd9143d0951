"""Plain tables, for terminals and notebooks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


def significant(values: Sequence[float], digits: int = 6) -> list[str]:
    """Write numbers with `digits` significant figures, or more if that is what tells them apart."""
    finite = [x for x in values if math.isfinite(x)]
    if finite and (spread := max(finite) - min(finite)) > 0:
        lost = math.log10(max(map(abs, finite))) - math.log10(spread)
        digits = min(max(digits, math.ceil(lost) + 3), 17) if math.isfinite(lost) else digits
    return [f"{x:#.{digits}g}".rstrip(".") for x in values]


def printable(text: str) -> str:
    """Put spaces for line breaks, and for the codes that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


@dataclass(frozen=True)
class Table:
    """Rows of text under a title, with notes beneath. `numeric` columns are aligned right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        header, *rows = (list(map(printable, row)) for row in (self.header, *self.rows))
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if i in self.numeric else cell.ljust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in (header, ["-" * width for width in widths], *rows)
        ]
        notes = ["", *map(printable, self.notes)] if self.notes else []
        return "\n".join([printable(self.title), "", *lines, *notes])

    __repr__ = __str__

    def html(self) -> str:
        """Return the table as HTML, with all text escaped."""

        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ("right" if i in self.numeric else "left" for i in range(len(cells)))
            pairs = zip(sides, map(escape, cells), strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in pairs)
                + "</tr>"
            )

        body = "".join(row("td", cells) for cells in self.rows)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f"<table><caption>{escape(self.title)}</caption><thead>{row('th', self.header)}</thead>"
            f"<tbody>{body}</tbody></table>{notes}"
        )

    _repr_html_ = html
