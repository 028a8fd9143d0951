"""The probabilities of the cells of a multinomial, however sparse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from objbayes.api.marginal import Marginal, summary_table
from objbayes.api.presentation import MultinomialOutput
from objbayes.api.storage import recorded
from objbayes.calibration.experiment import check_count, seed_of
from objbayes.errors import ModelError
from objbayes.hierarchy.formulas import as_list
from objbayes.hierarchy.multinomial import names
from objbayes.hierarchy.multinomial.cells import CellPosterior, CellPrior
from objbayes.hierarchy.multinomial.counts import Counts
from objbayes.numerics.arrays import Array
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table

_MOST_LISTED = 20
_MOST_DRAWN = 50_000_000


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
        distribution, method = names.marginal(self.posterior, text)
        return Marginal(text, distribution, self.prior, method)

    @recorded
    def sum(self, cells: Iterable[Any], *, name: str | None = None) -> Marginal:
        """Return the posterior of the total probability of `cells`: positions or labels."""
        held = self._held(cells)
        total = self.posterior.total(held.sum(), len(held))
        name = name or f"sum of {len(held):,} cells"
        return Marginal(name, total, self.prior, self.posterior.method)

    def _held(self, cells: Iterable[Any] | None, each: int = 1) -> Array:
        """Return the counts of `cells`, if there is room for `each` numbers for every one."""
        if cells is not None and (isinstance(cells, str) or not np.iterable(cells)):
            raise ModelError(f"cells is {cells!r:.60}. Give a list of positions or labels.")
        most = _MOST_DRAWN // each
        if cells is not None:
            cells = cells[: most + 1] if isinstance(cells, range) else list(islice(cells, most + 1))
        if (self.cells if cells is None else len(cells)) > most:
            raise ModelError(
                f"That would be over {_MOST_DRAWN:,} numbers. Name fewer cells with cells=, or ask "
                "for a run of them, such as 'p[0:1000]'."
            )
        return self.counts.held_by(cells)

    def means(self, cells: Iterable[Any] | None = None) -> Array:
        """Return the posterior mean of each of `cells`, by default all of them."""
        return self.posterior.mean(self._held(cells))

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
        held = self._held(cells, size)
        counts = np.append(held, self.n - held.sum())
        sizes = np.append(np.ones(len(held)), float(self.cells - len(held)))
        logs = self.posterior.log_draws(counts, sizes, size, np.random.default_rng(seed_of(rng)))
        return logs[:, :-1] if log else np.exp(logs[:, :-1])

    def _usual(self) -> list[str]:
        """Name every cell if there are few, or else the fullest; then the unseen mass and a."""
        counts, listed = self.counts, range(self.cells)[:_MOST_LISTED]
        fullest = np.argsort(-counts.counts, kind="stable")[:_MOST_LISTED]
        if self.cells > _MOST_LISTED and self.n:
            listed = counts.positions[fullest[counts.counts[fullest] > 0]].tolist()
        usual = [counts.name(position) for position in listed]
        if 0 < counts.unseen < self.cells:
            usual.append("unseen")
        return [*usual, "a"] if self.prior.rule == "hierarchical" else usual

    def _many(self, of: Sequence[str] | None) -> list[Marginal]:
        return [self[q] for q in as_list(of) or self._usual()]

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
