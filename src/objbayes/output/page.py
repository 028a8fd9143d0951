"""Builds one self-contained HTML page. All text is escaped here, and nothing on it runs."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable
from html import escape

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from objbayes.output.plots.style import SHARED_STATE
from objbayes.output.tables import Table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #e5e5e5; white-space: nowrap }
.table p, footer { color: #555; font-size: .9rem }
.figures { display: grid; gap: 1rem; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)) }
img { max-width: 100% }
.figures img { width: 100%; break-inside: avoid }
pre { white-space: pre-wrap; background: #f6f6f6; padding: .7rem }
footer { margin-top: 2.5rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "–": "--",
    "|": r"\textbar{}",
}


def latex_text(text: str) -> str:
    """Escape text for a LaTeX document."""
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_TEX))


def _image(figure: Figure, description: str, tight: bool = False) -> str:
    file = io.BytesIO()
    with SHARED_STATE, rc_context({"svg.hashsalt": "objbayes"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(
            file, format="svg", metadata=metadata, bbox_inches="tight" if tight else None
        )
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def picture(draw: Callable[[Axes], object], description: str, height: float = 3.5) -> str:
    """Return what `draw` puts on new axes, as an image. pyplot is not involved."""
    figure = Figure(figsize=(5.4, height), layout="constrained")
    draw(figure.add_subplot())
    return _image(figure, description)


class Page:
    """A page, written from top to bottom."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), list[str]()

    def heading(self, text: str) -> None:
        """Start a section."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        """Add plain text."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, table: Table) -> None:
        """Add a table."""
        self._parts.append(f'<div class="table">{table.html()}</div>')

    def pictures(self, images: Iterable[str]) -> None:
        """Add the results of `picture`, side by side where there is room."""
        self._parts.append(f'<div class="figures">{"".join(images)}</div>')

    def source(self, label: str, text: str) -> None:
        """Add text to be copied, folded away under a label."""
        self._parts.append(
            f"<details><summary>{escape(label)}</summary><pre>{escape(text)}</pre></details>"
        )

    def formula(self, latex: str, plain: str) -> None:
        """Add a typeset formula, or its plain form if Matplotlib cannot set it."""
        figure = Figure()
        figure.text(
            0,
            0,
            f"${latex}$".replace(r"\frac", r"\dfrac", 1),
            fontsize=13,
            usetex=False,
            math_fontfamily="cm",
        )
        try:
            self._parts.append(f"<p>{_image(figure, plain, tight=True)}</p>")
        except ValueError:
            self._parts.append(f"<pre>{escape(plain)}</pre>")

    def html(self, footer: str) -> str:
        """Return the whole page."""
        head = (
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
        )
        body = "\n".join([f"<h1>{self._title}</h1>", *self._parts])
        return (
            f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body><main>{body}</main>\n'
            f"<footer>{escape(footer)}</footer></body></html>\n"
        )
