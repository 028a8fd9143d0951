"""The posterior of the probabilities of a multinomial's cells, under a symmetric prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import (
    AccuracyError,
    ImproperPosteriorError,
    ModelError,
    NoPriorError,
    unknown_name,
)
from objbayes.hierarchy.multinomial import dirichlet
from objbayes.hierarchy.multinomial.betas import BetaMixture
from objbayes.hierarchy.multinomial.counts import Counts
from objbayes.models.domains import positive
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.curves import Curves, stretch
from objbayes.numerics.lines import Accuracy, trace_lines
from objbayes.posterior.distribution import Interpolated

RULES = {
    "hierarchical": "Dirichlet(a, ..., a), with the reference prior for a.",
    "jeffreys": "Dirichlet(1/2, ..., 1/2).",
    "reference": "Each cell, or sum of cells, has a reference prior of its own.",
    "one_over_m": "Dirichlet(1/m, ..., 1/m), for m cells.",
    "reference_distance": "The Dirichlet prior whose posteriors are nearest the reference ones.",
}
_ACCURACY = Accuracy(1e-7)
_FARTHEST = 150.0  # in log a, beyond which the information overflows
_MOST_PARTS = 100_000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)


@dataclass
class CellPrior:
    """A prior for the cells. `a` is the Dirichlet parameter, where that has one value."""

    rule: str
    notes: tuple[str, ...]
    cells: int
    n: int
    a: float | None = None

    @classmethod
    def of(cls, choice: Any, cells: int, n: int) -> "CellPrior":
        """Return the prior that a rule's name, or a value of a, means."""
        if isinstance(choice, int | float | np.number) and not isinstance(choice, bool):
            if not 1e-150 < choice < 1e15:
                raise ModelError(
                    f"The Dirichlet parameter is {choice}. Give one from 1e-150 to 1e15."
                )
            return cls("dirichlet", (f"Dirichlet with a = {choice:g}.",), cells, n, float(choice))
        if not isinstance(choice, str) or choice not in ("auto", *RULES):
            raise ModelError(unknown_name("prior", choice, RULES))
        choice = "hierarchical" if choice == "auto" else choice
        if choice == "hierarchical" and n < 2:
            raise ImproperPosteriorError(
                f"With {n} observation{'s' * (n != 1)} the data say nothing about a, and its "
                "reference prior is zero: it needs at least 2. Use prior='one_over_m'."
            )
        a, notes = {"jeffreys": 0.5, "one_over_m": 1 / cells}.get(choice), [RULES[choice]]
        if choice == "reference_distance":
            a = dirichlet.reference_distance_optimum(cells, n)
            notes.append(f"It has a = {a:.6g}.")
        return cls(choice, tuple(notes), cells, n, a)

    def __str__(self) -> str:
        return self.rule

    def logpdf(self, a: Any) -> Any:
        """Return the log of the hierarchical prior's density for a, as in (33) of the chapter."""
        if self.rule != "hierarchical":
            raise ModelError(f"The {self.rule} prior gives a no distribution. Use 'hierarchical'.")
        a = np.asarray(a, dtype=float)
        return np.where(a > 0, dirichlet.log_reference_prior(a, self.cells, self.n), -np.inf)[()]


class _Concentration(Interpolated):
    def moment(self, order: int, about: float) -> float:
        """The likelihood levels off as a grows, so the prior's tail a⁻² leaves no moment finite."""
        return np.inf


class CellPosterior:
    """Given a, the probabilities are Dirichlet. The hierarchical prior integrates a out."""

    def __init__(self, counts: Counts, prior: CellPrior) -> None:
        self.counts, self.prior = counts, prior
        self.method = "quadrature" if prior.rule == "hierarchical" else "closed form"

    @quietly
    def _log(self, u: Array) -> Array:
        counts = self.counts
        a = np.where(np.abs(u + np.log(float(counts.cells)) / 2) < _FARTHEST, np.exp(u), np.nan)
        log = dirichlet.log_likelihood(a, counts.cells, *counts.distinct)
        return np.asarray(log + dirichlet.log_reference_prior(a, counts.cells, counts.n) + u)

    @cached_property
    def _curves(self) -> Curves:
        occupied = self.counts.distinct[1].sum()
        start = np.log([occupied / self.counts.cells]), np.ones(1)
        curves = trace_lines(lambda _, u: self._log(u), *start, _ACCURACY)
        if curves.open.any() or not curves.relative_error[0] < 1e-3:
            raise AccuracyError(
                "The posterior of a cannot be integrated accurately for these counts. Use "
                "prior='one_over_m'."
            )
        return curves

    @cached_property
    def _error(self) -> Array:
        """The error of quadrature, and the rounding of sums as large as n log n."""
        if self.prior.rule != "hierarchical":
            return np.array([1e-10])
        return np.asarray(self._curves.relative_error + 1e-7 + 1e-14 * self.counts.n)

    def _nodes(self, parts: Any = 1) -> tuple[Array, Array]:
        """Return values of a and their weights, cutting each piece of its density in `parts`."""
        if self.prior.a is not None:
            return np.array([self.prior.a]), np.ones(1)
        curves, edges = self._curves, self._edges
        parts = np.where(curves.mass[:-1] > 1e-11, parts, 0).astype(int)
        piece = np.repeat(np.arange(len(parts)), parts)
        width = np.diff(edges)[piece] / parts[piece]
        low = edges[piece] + width * (np.arange(len(piece)) - np.searchsorted(piece, piece))
        u = (low[:, None] + width[:, None] * (_NODES + 1) / 2).reshape(-1, 1)
        weight = np.outer(width, _WEIGHTS).ravel() * np.exp(curves.logpdf(u)[:, 0])
        return np.exp(u[:, 0]), weight / weight.sum()

    @property
    def _edges(self) -> Array:
        return np.asarray(self._curves.centre + self._curves.scale * stretch(self._curves.t))

    @quietly
    def _parts(self, count: float, size: float) -> tuple[Array, float]:
        """Choose parts across which a total's posterior moves by at most two standard deviations.

        Given a, a sum of many cells can be known far more closely than a itself is. Also return
        the error that is left where that would take too many parts.
        """
        a, share = np.exp(self._edges), self._curves.mass[:-1] / self._curves.total
        whole = self.counts.n + float(self.counts.cells) * a
        angle = 2 * np.arcsin(np.sqrt((count + size * a) / whole))
        wanted = np.nan_to_num(np.abs(np.diff(angle)) * np.sqrt(whole[1:]) / 2)
        parts = np.ceil(np.clip(wanted, 1, _MOST_PARTS * share + 1))
        return parts, float((0.3 * share / parts)[wanted > 2 * parts].max(initial=0))

    def concentration(self) -> Interpolated:
        """Return the posterior of a."""
        if self.prior.rule != "hierarchical":
            raise ModelError(f"The {self.prior.rule} prior does not learn a. Use 'hierarchical'.")
        return _Concentration(self._curves, Scale.of(positive), self._error, lambda _: self._curves)

    def total(self, count: float, size: int) -> BetaMixture:
        """Return the posterior of the total probability of `size` cells that hold `count`."""
        cells, rest = self.counts.cells, self.counts.n - count
        if not 0 < size < cells:
            raise ModelError(
                f"That is {size} of {cells} cells, so its probability is exactly {int(size > 0)}."
            )
        if self.prior.rule == "reference":
            return BetaMixture(
                np.ones(1), np.array([count + 0.5]), np.array([rest + 0.5]), self._error
            )
        parts, left = (1, 0.0) if self.prior.a else self._parts(count, float(size))
        a, weight = self._nodes(parts)
        alpha, beta = count + float(size) * a, rest + float(cells - size) * a
        return BetaMixture(weight, alpha, beta, self._error + left)

    def mean(self, counts: Array) -> Array:
        """Return the posterior means of cells that hold `counts`."""
        if self.prior.rule == "reference":
            return np.asarray((counts + 0.5) / (self.counts.n + 1))
        a, weight = self._nodes()
        share = weight / (self.counts.n + float(self.counts.cells) * a)
        return np.asarray(counts * share.sum() + share @ a)

    @quietly
    def log_draws(self, counts: Array, sizes: Array, size: int, rng: np.random.Generator) -> Array:
        """Draw the log probabilities, (size, sets), of disjoint sets of cells that leave none out.

        A gamma variable of shape s is one of shape s + 1 times U^(1/s), which is safe in logs.
        """
        if self.prior.rule == "reference":
            raise NoPriorError(
                "Each cell has its own reference prior, so there is no joint posterior to draw "
                "from. Use prior='hierarchical' or 'reference_distance'."
            )
        a = self.prior.a or np.exp(self._curves.quantile(rng.random((size, 1))))
        shape = np.broadcast_to(counts + sizes * a, (size, len(counts)))
        log = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
        return np.asarray(log - logsumexp(log, 1)[:, None])
