"""The Bayesian and frequentist answers for one quantity, side by side."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from objbayes.api.levels import check_level
from objbayes.api.presentation import Tabular, _flat
from objbayes.api.prior import QuantityLike
from objbayes.api.significance import significance_on
from objbayes.asymptotics.profile import Profile
from objbayes.errors import AccuracyError, ModelError, ObjbayesError, unknown_name
from objbayes.output.tables import Table, significant
from objbayes.output.writing import Records

if TYPE_CHECKING:
    from objbayes.api.fit import Fit

_METHODS = ("bayes_rstar", "rstar", "lugannani_rice", "profile", "wald")


class Comparison(Tabular):
    """One row for each method: `comparison[method]` is its median, interval and tail areas.

    A method that does not apply has no row; `refusals` says why.
    """

    def __init__(
        self,
        name: str,
        title: str,
        answers: Mapping[str, Callable[[], Any]],
        level: float,
        value: float | None,
    ) -> None:
        self.name, self.title, self.level, self.value = name, title, level, value
        self.rows: dict[str, dict[str, Any]] = {}
        errors: dict[str, ObjbayesError] = {}
        for method, answer in answers.items():
            try:
                self.rows[method] = self._row(answer())
            except ObjbayesError as refusal:
                errors[method] = refusal
        if not self.rows:
            raise next(iter(errors.values()))
        self.refusals = {method: str(refusal) for method, refusal in errors.items()}

    def _row(self, answer: Any) -> dict[str, Any]:
        row = {
            "median": answer.median(),
            "interval": list(answer.interval(self.level)),
            "basis": getattr(answer, "basis", None) or f"{answer.prior.rule} prior",
            "notes": list(answer.prior.notes) if answer.prior else [],
        }
        if self.value is not None:
            below, above = answer.cdf(self.value), answer.sf(self.value)
            row |= {"below": below, "above": above, "pvalue": 2 * min(below, above)}
        return row

    def __getitem__(self, method: str) -> dict[str, Any]:
        if method in self.refusals:
            raise AccuracyError(self.refusals[method])
        if method not in self.rows:
            raise ModelError(unknown_name("method in this comparison", method, self.rows))
        return self.rows[method]

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain Python."""
        return {
            "quantity": self.name,
            "level": self.level,
            "value": self.value,
            "methods": self.rows,
            "refusals": self.refusals,
        }

    def _records(self) -> Records:
        shared = {"quantity": self.name, "level": self.level}
        return [_flat({"method": method, **row, **shared}) for method, row in self.rows.items()]

    def table(self) -> Table:
        """Return the table as text."""
        tested = self.value is not None
        rows, notes = [], dict[str, list[str]]()
        for method, row in self.rows.items():
            median, low, high = significant([row["median"], *row["interval"]])
            tails = [f"{row[key]:.4g}" for key in ("below", "pvalue") if tested]
            rows.append([method, median, f"({low}, {high})", *tails, row["basis"]])
            for note in row["notes"]:
                notes.setdefault(note, []).append(method)
        for method, refusal in self.refusals.items():
            notes.setdefault(refusal, []).append(method)
        tails = [f"below {self.value:g}", "two-sided p"] if tested else []
        header = ["method", "median", f"{100 * self.level:g}% interval", *tails, "basis"]
        lines = [f"{', '.join(methods)}: {note}" for note, methods in notes.items()]
        return Table(
            f"{self.name} in {self.title}", header, rows, [1, 3, 4][: 1 + len(tails)], lines
        )

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


def compare(
    fit: Fit, quantity: QuantityLike, level: float = 0.95, *, value: float | None = None
) -> Comparison:
    """Set the posterior beside its approximations and the frequentist answers.

    With `value`, also give each one's probability on either side of it.
    """
    check_level(level)
    if value is not None and not (isinstance(value, Real) and value == value):
        raise ModelError(f"value is {value!r}. Give the number to test, such as 0.")
    found = fit.quantity(quantity)
    profile = Profile(fit.likelihood, found)
    answers: dict[str, Callable[[], Any]] = {"posterior": lambda: fit[found]}
    answers |= {method: partial(significance_on, fit, profile, method) for method in _METHODS}
    return Comparison(found.name, fit.title, answers, level, value)
