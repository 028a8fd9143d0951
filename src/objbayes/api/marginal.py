"""The posterior of one quantity, as users hold it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from objbayes.api.presentation import MarginalOutput
from objbayes.errors import ModelError, unknown_name
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly
from objbayes.output.tables import Table, significant
from objbayes.posterior.distribution import Distribution

_KINDS = ("equal-tailed", "hpd", "lower", "upper")


class Interval(NamedTuple):
    """The ends of an interval."""

    low: float
    high: float


class NamedPrior(Protocol):
    """What a result says about its prior."""

    rule: str
    notes: tuple[str, ...]


def check_level(level: float) -> None:
    """Refuse a level that is not a probability."""
    if not isinstance(level, int | float | np.number) or not 0 < level < 1:
        raise ModelError(
            f"The level is {level!r}. Give a probability between 0 and 1, such as 0.95."
        )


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
        values = np.asarray(x, dtype=float)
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
        p = np.asarray(p, dtype=float)
        if not ((p >= 0) & (p <= 1)).all():
            raise ModelError(f"ppf takes probabilities from 0 to 1, not {p}.")
        return self._apply(self.distribution.quantile, p)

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
        check_level(level)
        if kind not in _KINDS:
            raise ModelError(unknown_name("kind of interval", kind, _KINDS))
        if kind == "hpd" and calibrate:
            raise ModelError("An hpd interval cannot be calibrated. Choose another kind.")
        shares = {"equal-tailed": 0.5, "lower": 1.0, "upper": 0.0}
        below = self._shortest(level) if kind == "hpd" else shares[kind] * (1 - level)
        ends = np.array([below, 1.0 if below == 1 - level else below + level])
        if calibrate:
            ends = self._calibrated_levels(ends, rng)
        return Interval(*self.distribution.quantile(ends[:, None])[:, 0].tolist())

    def _calibrated_levels(self, probabilities: Array, rng: Any) -> Array:
        from objbayes.api.calibrated import calibrated_levels

        return np.asarray(calibrated_levels(self, probabilities, rng))

    @quietly
    def _shortest(self, level: float) -> float:
        """Return the probability below the shortest interval, by zooming in on it."""
        below = np.linspace(0, 1 - level, 65)
        for _ in range(6):
            low, high = self.ppf(
                [below, np.where(below == 1 - level, 1, np.minimum(below + level, 1))]
            )
            best = int(np.fmin(high - low, np.inf).argmin())
            choice = float(below[best])
            below = np.linspace(below[max(best - 1, 0)], below[min(best + 1, len(below) - 1)], 17)
        return choice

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
    label = f"{100 * level:g}% {'' if kind == 'equal-tailed' else kind + ' '}interval"
    header = ["quantity", "median", label, "prior", "method", "error"]
    return Table(
        title, header, rows, [1], [f"{', '.join(names)}: {note}" for note, names in notes.items()]
    )
