"""The posterior of what a text names: cells, their sums, a, or arithmetic on them."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from objbayes.errors import ModelError
from objbayes.hierarchy.formulas import DRAWS, Term, read_formula
from objbayes.hierarchy.multinomial.cells import CellPosterior
from objbayes.hierarchy.multinomial.counts import Counts
from objbayes.models.domains import positive
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.symbolic import Program
from objbayes.posterior.distribution import Distribution

_CELL = r"""(?:unseen|p\[(?:'[^']*'|"[^"]*"|[^\]]*)\])"""
_SUM = re.compile(rf"\s*{_CELL}(?:\s*\+\s*{_CELL})*+\s*")
Span = tuple[int, int] | None  # positions from the first up to the second; None is "unseen"


def marginal(posterior: CellPosterior, text: str) -> tuple[Distribution, str]:
    """Return a quantity's distribution, and the name of the method."""
    counts = posterior.counts
    if text.strip() == "a":
        return posterior.concentration(), posterior.method
    if text.startswith("p['") and text.endswith("']") and text[3:-2] in counts.labelled:
        names = [text]  # whatever punctuation the label holds
    elif _SUM.fullmatch(text):
        names = re.findall(_CELL, text)
    else:
        return _by_draws(posterior, text), "independent draws"
    held, sizes, member = _partition(counts, [_span(counts, name) for name in names])
    if member.sum(0).max() > 1:
        raise ModelError(f"{text} counts some cell twice. Name each cell once.")
    inside = member.any(0)
    return posterior.total(held[inside].sum(), sizes[inside].sum()), posterior.method


def _span(counts: Counts, name: str) -> Span:
    if name == "unseen":
        return None
    item = name[2:-1].strip()
    if match := re.fullmatch(r"([0-9]{0,101})\s*:\s*([0-9]{0,101})", item):
        start, stop = int(match[1] or 0), int(match[2] or counts.cells)
        if not start < stop <= counts.cells:
            raise ModelError(f"{name} is not a run of cells within 0:{counts.cells}.")
        return start, stop
    if re.fullmatch(r"[0-9]{1,101}", item):
        position = counts.position(int(item))
    else:
        position = counts.position(item[1:-1] if item.startswith(("'", '"')) else item)
    return position, position + 1


def _partition(counts: Counts, spans: Sequence[Span]) -> tuple[Array, Array, Array]:
    """Cut the cells into sets that no span divides: their counts, sizes and spans' members."""
    edges = sorted({0, counts.cells, *(edge for span in spans if span for edge in span)})
    sets = []
    for start, stop in pairwise(edges):
        count, occupied = counts.between(start, stop)
        inside = [span is not None and span[0] <= start < span[1] for span in spans]
        empty = [yes or span is None for yes, span in zip(inside, spans, strict=True)]
        sets += [(count, occupied, inside), (0.0, stop - start - occupied, empty)]
    held, sizes, member = zip(*(each for each in sets if each[1]), strict=True)
    return np.array(held), np.array(sizes, dtype=object), np.array(member).T


@quietly
def _by_draws(posterior: CellPosterior, text: str) -> Distribution:
    spans: list[Span] = []

    def find(name: str) -> Term | None:
        if not re.fullmatch(_CELL, name):
            return None
        spans.append(_span(posterior.counts, name))
        place = len(spans) - 1
        return Term(lambda logs: logs[place], positive)

    formula = read_formula(text, find, ["p[0]", "p[0:2]", "unseen"])
    held, sizes, member = _partition(posterior.counts, spans)
    drawn = posterior.log_draws(held, sizes.astype(float), DRAWS, np.random.default_rng(0))
    logs = [logsumexp(np.where(inside, drawn, -np.inf), 1) for inside in member]
    # The logarithms are the terms' own coordinates, so a probability that underflows does no harm.
    coordinates = (term.value(logs) for term in formula.terms)
    return formula.sampled(np.asarray(Program([formula.quantity.v], formula.u).first(*coordinates)))
