"""The posterior of one quantity, as users hold it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from objbayes.api.levels import as_probabilities, check_level, interval_ends, interval_heading
from objbayes.api.presentation import MarginalOutput
from objbayes.errors import ModelError
from objbayes.models.likelihood import Likelihood
from objbayes.models.observations import as_numbers
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly
from objbayes.output.tables import Table, significant
from objbayes.posterior.distribution import Distribution


class Interval(NamedTuple):
    """The ends of an interval."""

    low: float
    high: float


class NamedPrior(Protocol):
    """What a result says about its prior."""

    rule: str
    notes: tuple[str, ...]


class Marginal(MarginalOutput):
    """The posterior distribution of one quantity.

    `prior` and `method` say what made it, and `error` is the numerical error of its cdf.
    """

    def __init__(
        self,
        name: str,
        distribution: Distribution,
        prior: NamedPrior,
        method: str,
        origin: tuple[Likelihood, Quantity] | None = None,
    ) -> None:
        self.name, self.distribution, self.prior, self.method = name, distribution, prior, method
        self.origin = origin
        self.error = float(distribution.error[0])

    def _apply(self, function: Callable[[Array], Array], x: Any) -> Any:
        values = as_numbers(x, f"The values of {self.name}").reshape(np.shape(x))
        result = function(values.reshape(-1, 1)).reshape(values.shape)
        result = np.where(np.isnan(values), np.nan, result)
        return result if values.ndim else float(result)

    def cdf(self, x: Any) -> Any:
        """Return the probability that the quantity is at most `x`."""
        return self._apply(lambda at: self.distribution.tails(at)[0], x)

    def sf(self, x: Any) -> Any:
        """Return the probability that the quantity exceeds `x`."""
        return self._apply(lambda at: self.distribution.tails(at)[1], x)

    def logpdf(self, x: Any) -> Any:
        """Return the log density at `x`."""
        return self._apply(self.distribution.logpdf, x)

    def pdf(self, x: Any) -> Any:
        """Return the density at `x`."""
        return self._apply(lambda at: np.exp(self.distribution.logpdf(at)), x)

    def ppf(self, p: Any) -> Any:
        """Return the value that has probability `p` below it."""
        return self._apply(self.distribution.quantile, as_probabilities(p))

    def median(self) -> float:
        """Return the posterior median."""
        return float(self.ppf(0.5))

    @cached_property
    def _mean(self) -> float:
        about = float(np.nan_to_num(self.median(), posinf=0.0, neginf=0.0))
        return about + self.distribution.moment(1, about)

    def mean(self) -> float:
        """Return the posterior mean: inf if one tail is too heavy for it, and NaN if both are."""
        return self._mean

    def sd(self) -> float:
        """Return the posterior standard deviation, which may be inf."""
        return self.distribution.moment(2, self._mean) ** 0.5 if np.isfinite(self._mean) else np.inf

    @quietly
    def mode(self) -> float:
        """Return the value of highest posterior density."""
        p = np.linspace(1e-9, 1 - 1e-9, 201)
        for _ in range(6):
            x = self.ppf(p)
            best = int(np.fmax(self.logpdf(x), -np.inf).argmax())
            p = np.linspace(p[max(best - 1, 0)], p[min(best + 1, len(p) - 1)], 21)
        return float(x[best])

    def interval(
        self,
        level: float = 0.95,
        kind: str = "equal-tailed",
        *,
        calibrate: bool = False,
        rng: Any = None,
    ) -> Interval:
        """Return a credible interval with probability `level`.

        `kind` is "equal-tailed"; "lower" or "upper", for a one-sided limit with the end of the
        possible range on the other side; or "hpd", the shortest (highest-density) interval.
        `calibrate` corrects each tail's frequentist coverage by simulation, seeded by `rng`.
        """
        if kind == "hpd" and calibrate:
            raise ModelError("An hpd interval cannot be calibrated. Choose another kind.")
        ends = self._shortest(level) if kind == "hpd" else interval_ends(level, kind, "hpd")
        if calibrate:
            ends = self._calibrated_levels(ends, rng)
        return Interval(*self.distribution.quantile(ends[:, None])[:, 0].tolist())

    def _calibrated_levels(self, probabilities: Array, rng: Any) -> Array:
        from objbayes.api.calibrated import calibrated_levels

        return np.asarray(calibrated_levels(self, probabilities, rng))

    @quietly
    def _shortest(self, level: float) -> Array:
        """Return the probabilities below the ends of the shortest interval, by zooming in on it."""
        check_level(level)
        below = np.linspace(0, 1 - level, 65)
        for _ in range(6):
            ends = np.array([below, np.where(below == 1 - level, 1, np.minimum(below + level, 1))])
            best = int(np.fmin(np.diff(self.ppf(ends), axis=0), np.inf).argmin())
            below = np.linspace(below[max(best - 1, 0)], below[min(best + 1, len(below) - 1)], 17)
        return ends[:, best]

    def to_dict(self, level: float = 0.95, kind: str = "equal-tailed") -> dict[str, Any]:
        """Return the median, an interval and their provenance, as plain Python."""
        return {
            "median": self.median(),
            "interval": list(self.interval(level, kind)),
            "prior": self.prior.rule,
            "error": self.error,
            "method": self.method,
            "notes": list(self.prior.notes),
        }

    def __repr__(self) -> str:
        return str(summary_table(f"Posterior of {self.name}", [self]))

    def _repr_html_(self) -> str:
        return summary_table(f"Posterior of {self.name}", [self]).html()


def summary_table(
    title: str, marginals: Sequence[Marginal], level: float = 0.95, kind: str = "equal-tailed"
) -> Table:
    """Tabulate the median and interval of each marginal, with the notes on their priors."""
    rows, notes = [], dict[str, list[str]]()
    for m in marginals:
        median, low, high = significant([m.median(), *m.interval(level, kind)])
        rows.append([m.name, median, f"({low}, {high})", m.prior.rule, m.method, f"{m.error:.0e}"])
        for note in m.prior.notes:
            notes.setdefault(note, []).append(m.name)
    header = ["quantity", "median", interval_heading(level, kind), "prior", "method", "error"]
    return Table(
        title, header, rows, [1], [f"{', '.join(names)}: {note}" for note, names in notes.items()]
    )
