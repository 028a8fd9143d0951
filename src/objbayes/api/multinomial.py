"""The probabilities of the cells of a multinomial, however sparse."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from objbayes.api.marginal import Marginal, summary_table
from objbayes.api.presentation import MultinomialOutput
from objbayes.api.storage import recorded
from objbayes.calibration.experiment import check_count, seed_of
from objbayes.errors import ModelError
from objbayes.hierarchy.formulas import Term, read_formula
from objbayes.hierarchy.multinomial.cells import CellPosterior, CellPrior
from objbayes.hierarchy.multinomial.counts import Counts
from objbayes.models.domains import positive
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.memo import Memo
from objbayes.numerics.symbolic import Program
from objbayes.output.tables import Table
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.empirical import from_points

_MOST_LISTED = 20
_MOST_DRAWN = 50_000_000
_DRAWS = (2048, 32)
_CELL = r"(?:unseen|p\[(?:'[^']*'|\"[^\"]*\"|[^\]]*)\])"
_SUM = re.compile(rf"\s*{_CELL}(?:\s*\+\s*{_CELL})*+\s*")
Span = tuple[int, int] | None  # positions from the first up to the second; None is "unseen"


class Multinomial(MultinomialOutput):
    """Counts with a prior. `table[quantity]` is that quantity's posterior.

    The names are p[3] or p['label'] for a cell, p[10:20] for a run of cells, unseen for all the
    empty cells together, and a. Sums of cells are exact; other arithmetic uses draws.
    """

    def __init__(self, counts: Counts, prior: Any) -> None:
        self.counts, self.cells, self.n = counts, counts.cells, counts.n
        self.prior = CellPrior.of(prior, counts.cells, counts.n)
        self.posterior = CellPosterior(counts, self.prior)
        self._marginals = Memo()

    @property
    def title(self) -> str:
        """The data in a few words."""
        return f"multinomial, n = {self.n:,} in {self.cells:,} cells, {self.counts.unseen:,} empty"

    @recorded
    def __getitem__(self, quantity: str) -> Marginal:
        if not isinstance(quantity, str):
            raise ModelError(f"A quantity is a text such as 'p[0]', not {quantity!r:.60}.")
        return self._marginals.get(quantity, lambda: self._marginal(quantity))

    __iter__ = None  # it is indexed by quantity, not by position

    def _marginal(self, text: str) -> Marginal:
        distribution: Distribution
        method = self.posterior.method
        if text.strip() == "a":
            distribution = self.posterior.concentration()
        elif text.startswith("p['") and text[3:-2] in self.counts.labels:
            return self.sum([text[3:-2]], name=text)
        elif _SUM.fullmatch(text):
            counts, sizes, member = self._partition(list(map(self._span, re.findall(_CELL, text))))
            if member.sum(0).max() > 1:
                raise ModelError(f"{text} counts some cell twice. Name each cell once.")
            inside = member.any(0)
            distribution = self.posterior.total(counts[inside].sum(), sizes[inside].sum())
        else:
            distribution, method = self._by_draws(text), "independent draws"
        return Marginal(text, distribution, self.prior, method)

    def _span(self, name: str) -> Span:
        if name == "unseen":
            return None
        item = name[2:-1].strip()
        if match := re.fullmatch(r"([0-9]{0,99})\s*:\s*([0-9]{0,99})", item):
            start, stop = int(match[1] or 0), int(match[2] or self.cells)
            if not start < stop <= self.cells:
                raise ModelError(f"{name} is not a run of cells within 0:{self.cells}.")
            return start, stop
        plain = re.fullmatch(r"[0-9]{1,99}", item)
        position = self.counts.position(int(item) if plain else item.strip("'\""))
        return position, position + 1

    def _partition(self, spans: Sequence[Span]) -> tuple[Array, Array, Array]:
        """Cut the cells into sets that no span divides: their counts, sizes and spans' members."""
        edges = sorted({0, self.cells, *(edge for span in spans if span for edge in span)})
        sets = []
        for start, stop in pairwise(edges):
            count, occupied = self.counts.between(start, stop)
            inside = [span is not None and span[0] <= start < span[1] for span in spans]
            empty = [yes or span is None for yes, span in zip(inside, spans, strict=True)]
            sets += [(count, occupied, inside), (0.0, stop - start - occupied, empty)]
        counts, sizes, member = zip(*(each for each in sets if each[1]), strict=True)
        return np.array(counts), np.array(sizes, dtype=object), np.array(member).T

    @quietly
    def _by_draws(self, text: str) -> Distribution:
        spans: list[Span] = []

        def find(name: str) -> Term | None:
            if not re.fullmatch(_CELL, name):
                return None
            spans.append(self._span(name))
            place = len(spans) - 1
            return Term(lambda logs: logs[place], positive)

        formula = read_formula(text, find, ["p[0]", "p[0:2]", "unseen"])
        counts, sizes, member = self._partition(spans)
        rng, count = np.random.default_rng(0), int(np.prod(_DRAWS))
        drawn = self.posterior.log_draws(counts, sizes.astype(float), count, rng)
        logs = [logsumexp(np.where(inside, drawn, -np.inf), 1) for inside in member]
        v = Program([formula.quantity.v], formula.u)(*(t.value(logs) for t in formula.terms))[0]
        formula.require_defined(v)
        return from_points(v.reshape(_DRAWS), np.full(_DRAWS, 1 / count), formula.quantity.scale)

    @recorded
    def sum(self, cells: Iterable[Any], *, name: str | None = None) -> Marginal:
        """Return the posterior of the total probability of `cells`: positions or labels."""
        positions = self._positions(cells)
        total = self.posterior.total(self._held(positions).sum(), len(positions))
        name = name or f"sum of {len(positions):,} cells"
        return Marginal(name, total, self.prior, self.posterior.method)

    def _positions(self, cells: Iterable[Any] | None, each: int = 1) -> Array:
        if cells is not None and (isinstance(cells, str) or not np.iterable(cells)):
            raise ModelError(f"cells is {cells!r:.60}. Give a list of positions or labels.")
        cells = cells if cells is None or isinstance(cells, range) else list(cells)
        if each * (self.cells if cells is None else len(cells)) > _MOST_DRAWN:
            raise ModelError(
                f"That would be over {_MOST_DRAWN:,} numbers. Name fewer cells with cells=, or ask "
                "for a run of them, such as 'p[0:1000]'."
            )
        if cells is None:
            return np.arange(self.cells)
        positions = np.array([self.counts.position(cell) for cell in cells], dtype=np.int64)
        if len(np.unique(positions)) < len(positions):
            raise ModelError("A cell is named twice. Name each cell once.")
        return positions

    def _held(self, positions: Array) -> Array:
        listed = np.append(self.counts.positions, -1)
        place = np.searchsorted(listed[:-1], positions)
        return np.where(listed[place] == positions, np.append(self.counts.counts, 0)[place], 0.0)

    def means(self, cells: Iterable[Any] | None = None) -> Array:
        """Return the posterior mean of each of `cells`, by default all of them."""
        return self.posterior.mean(self._held(self._positions(cells)))

    def draws(
        self,
        size: int = 4000,
        cells: Iterable[Any] | None = None,
        *,
        log: bool = False,
        rng: Any = None,
    ) -> Array:
        """Draw the probabilities of `cells` (by default all) jointly, with shape (size, cells).

        An empty cell's probability is often below 1e-308. With `log`, it stays finite.
        """
        check_count("size", size, _MOST_DRAWN)
        held = self._held(self._positions(cells, size))
        counts = np.append(held, self.n - held.sum())
        sizes = np.append(np.ones(len(held)), float(self.cells - len(held)))
        logs = self.posterior.log_draws(counts, sizes, size, np.random.default_rng(seed_of(rng)))
        return logs[:, :-1] if log else np.exp(logs[:, :-1])

    def _many(self, of: Sequence[str] | None) -> list[Marginal]:
        if not of:
            counts = self.counts
            fullest = np.argsort(-counts.counts, kind="stable")[:_MOST_LISTED]
            listed = counts.positions[fullest[counts.counts[fullest] > 0]].tolist()
            of = list(map(counts.name, range(self.cells) if self.cells <= _MOST_LISTED else listed))
            of += ["unseen"] * (0 < counts.unseen < self.cells)
            of += ["a"] * (self.prior.rule == "hierarchical")
        return [self[q] for q in ([of] if isinstance(of, str) else of or ["p[0]"])]

    def summary(
        self, of: Sequence[str] | None = None, level: float = 0.95, kind: str = "equal-tailed"
    ) -> Table:
        """Tabulate the quantities `of`: by default the fullest cells, the unseen mass and a."""
        notes = [f"{self.prior.rule}: {' '.join(self.prior.notes)}"]
        return replace(summary_table(self.title, self._many(of), level, kind), notes=notes)

    def to_dict(
        self, of: Sequence[str] | None = None, level: float = 0.95, kind: str = "equal-tailed"
    ) -> dict[str, Any]:
        """Return the same as `summary`, as plain Python."""
        quantities = {m.name: m.to_dict(level, kind) for m in self._many(of)}
        sizes = {"n": self.n, "cells": self.cells, "empty": self.counts.unseen}
        return {
            "model": "multinomial",
            **sizes,
            "level": level,
            "kind": kind,
            "quantities": quantities,
        }

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


@recorded
def multinomial(
    counts: Any, prior: Any = "hierarchical", *, cells: int | None = None
) -> Multinomial:
    """Estimate the probabilities of a multinomial's cells.

    `counts` is an array, or a mapping from positions or labels. `cells` is their number, counting
    the empty ones that are not listed. `prior` is "hierarchical", "jeffreys", "reference",
    "one_over_m", "reference_distance", or the parameter a of a symmetric Dirichlet prior.
    """
    return Multinomial(Counts.of(counts, cells), prior)
