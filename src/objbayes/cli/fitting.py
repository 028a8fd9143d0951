"""The options that describe a file's data, and the fit that they make."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from objbayes.cli import cells
from objbayes.cli.files import Sheet
from objbayes.cli.options import pairs
from objbayes.errors import DataError, ModelError, unknown_name

if TYPE_CHECKING:
    from objbayes.models.model import Model

_VALUE = "COLUMN|NUMBER"
_AMOUNTS = ("weights", "exposure", "offset", "censor_at", "truncate_below", "truncate_above")
# A name in backticks, or a bare one that is not a function, a keyword argument or quoted text.
_FORMULA_NAME = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'|([^\W\d][\w.]*)(?![\w.]*\s*[(=](?!=))""")


def _option(name: str, metavar: str, text: str, **more: Any) -> Any:
    return click.option(f"--{name}", metavar=metavar, help=text, **more)


_OPTIONS = [
    _option(
        "y",
        "COLUMN",
        "The observations, which may be limits such as <0.5; repeat it for a vector.",
        multiple=True,
    ),
    _option("formula", "TEXT", "A regression, such as 'time ~ temp'."),
    _option("link", "[PARAMETER:]LINK", "identity, log, logit, probit or cloglog."),
    _option(
        "event",
        "COLUMN[=VALUE]",
        "1, yes or failed where a value is observed, and 0, no or censored where it is "
        "right-censored. With =VALUE, every other value is censored.",
    ),
    _option("low", "COLUMN", "With --high, the ends of ranges. An empty cell is an open end."),
    _option("high", "COLUMN", "See --low."),
    _option("censoring", "I|II", "Derive the prior from this type of censoring."),
    _option("censor-at", _VALUE, "When each unit would have been censored; implies type I."),
    _option("truncate-below", _VALUE, "Units below this could not enter the sample."),
    _option("truncate-above", _VALUE, "Units above this could not enter the sample."),
    _option("weights", "COLUMN", "How many times each row occurs."),
    _option("trials", _VALUE, "The number of trials of a binomial."),
    _option("exposure", _VALUE, "What multiplies each row's rate."),
    _option("offset", _VALUE, "What is added to the linear predictor."),
    _option("covariate", "NAME=COLUMN", "The column of a model's own covariate.", multiple=True),
    _option("groups", "COLUMN", "Groups to compare, as in --of 'mean[a] - mean[b]'."),
    _option("shared", "PARAMETER", "A parameter that the groups have in common.", multiple=True),
    _option("by", "COLUMN", "Fit each of these groups separately."),
    click.option("--drop-missing", is_flag=True, help="Leave out rows with a missing cell."),
]


def data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options that are the fields of `Description`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Description:
    """What the command line says about the columns of a file."""

    y: tuple[str, ...]
    formula: str | None
    link: str | None
    event: str | None
    low: str | None
    high: str | None
    censoring: str | None
    censor_at: str | None
    truncate_below: str | None
    truncate_above: str | None
    weights: str | None
    trials: str | None
    exposure: str | None
    offset: str | None
    covariate: tuple[str, ...]
    groups: str | None
    shared: tuple[str, ...]
    by: str | None
    drop_missing: bool

    def arguments(self, sheet: Sheet, model: Model) -> dict[str, Any]:
        """Return the data and options of `ob.fit`."""
        covariates = self._covariates(sheet, model)
        amounts = {key: text for key in _AMOUNTS if (text := getattr(self, key)) is not None}
        labels = {key: text for key in ("groups", "by") if (text := getattr(self, key))}
        event = [_event_column(sheet, self.event)] if self.event else []
        roles = [*amounts.values(), *covariates.values(), *labels.values(), *event]
        spoken_for = [*roles, *self.y, *filter(None, (self.low, self.high))]
        terms = formula_columns(sheet, self.formula or "", spoken_for)
        response = self._response(sheet, [*roles, *terms])
        if self.drop_missing:
            sheet = sheet.without_missing([*roles, *response, *terms])
        found: dict[str, Any] = {
            key: _numbers(sheet, text, f"--{key.replace('_', '-')}")
            for key, text in amounts.items()
        }
        window = found.pop("truncate_below", None), found.pop("truncate_above", None)
        found["censoring"] = self._censoring(found.pop("censor_at", None))
        own = {name: _numbers(sheet, text, "--covariate") for name, text in covariates.items()}
        return {
            **found,
            **{key: sheet.labels(text, f"--{key}") for key, text in labels.items()},
            **self._data(sheet, response, terms),
            "event": _events(sheet, self.event) if self.event else None,
            "covariates": own or None,
            "truncation": None if window == (None, None) else window,
            "link": link_of(self.link),
            "shared": self.shared or None,
            "formula": self.formula,
        }

    @property
    def _left_side(self) -> str:
        return (self.formula or "").rpartition("~")[0].strip().strip("`")

    def _covariates(self, sheet: Sheet, model: Model) -> dict[str, str]:
        """Return the column or number of each of the model's own covariates."""
        given = pairs(self.covariate) | ({} if self.trials is None else {"trials": self.trials})
        for name in given.keys() - set(model.covariates):
            raise ModelError(f"{model!r} has no covariate {name!r}. Leave that option out.")
        for name in model.covariates:
            if name not in given and not sheet.matches(name):
                option = "--trials " if name == "trials" else f"--covariate {name}="
                raise DataError(f"{model!r} needs its {name}. Give {option}COLUMN, or a number.")
        return {name: given.get(name, name) for name in model.covariates}

    def _censoring(self, limits: float | list[float] | None) -> Any:
        from objbayes.models.censoring import TypeI

        if limits is None:
            return self.censoring
        if self.censoring not in (None, "I", "1"):
            raise ModelError("--censor-at is type I censoring. Leave out --censoring.")
        return TypeI(limits)

    def _data(self, sheet: Sheet, response: list[str], terms: list[str]) -> dict[str, Any]:
        """Return the arguments `data` and, where the formula does not name it, `y`."""
        from objbayes.models.censoring import Censored

        values: Any = [sheet.observations(name, "--y") for name in response]
        values = values[0] if len(values) == 1 else list(zip(*values, strict=True))
        if self.low or self.high:
            values = Censored(
                sheet.numbers(self.low, "--low", -math.inf) if self.low else -math.inf,
                sheet.numbers(self.high, "--high", math.inf) if self.high else math.inf,
            )
        if self.formula is None:
            return {"data": values}
        table = {name: sheet.values(name, "--formula") for name in terms if name not in response}
        if self._left_side:
            return {"data": table | dict.fromkeys(response, values)}
        return {"data": table, "y": values}

    def _response(self, sheet: Sheet, roles: list[str]) -> list[str]:
        """Return the columns that are the observations as they stand."""
        left = self._left_side
        if sum(map(bool, (left, self.y, self.low or self.high))) > 1:
            raise ModelError(
                "The observations are named twice. Use one of --y, --low with --high, or the left "
                "side of --formula."
            )
        if left:
            return [left] if sheet.matches(left) else []
        if self.y or self.low or self.high:
            return list(self.y)
        taken = {column for role in roles for column in sheet.matches(role)}
        spare = {name: column for name, column in sheet.columns.items() if name not in taken}
        return [replace(sheet, columns=spare or sheet.columns).find(None, "--y")]


def formula_columns(sheet: Sheet, formula: str, spoken_for: Sequence[str] = ()) -> list[str]:
    """Return the columns that a formula names, as it spells them. A dot means all the others."""
    names = [name for name in dict.fromkeys(map("".join, _FORMULA_NAME.findall(formula))) if name]
    for name in names:
        if re.search(rf"(^|[~+*:])\s*`?{re.escape(name)}`?\s*($|[~+*:])", formula):
            sheet.find(name, "--formula")  # a term by itself must be a column
    names = [name for name in names if sheet.matches(name)]
    if re.search(r"[~+]\s*\.\s*($|[-+])", formula):
        taken = {column for name in [*names, *spoken_for] for column in sheet.matches(name)}
        names += [name for name in sheet.columns if name not in taken]
    return names


def link_of(text: str | None) -> str | tuple[str, ...] | None:
    """Read [PARAMETER:]LINK."""
    return tuple(text.split(":", 1)) if text and ":" in text else text


def _numbers(sheet: Sheet, text: str, option: str) -> float | list[float]:
    """Return a column, or one number for every row."""
    if sheet.matches(text) or not cells.is_number(text) or "," in text:
        return sheet.numbers(text, option)
    return float(text)


def _event_column(sheet: Sheet, text: str) -> str:
    name = text if sheet.matches(text) else text.partition("=")[0]
    sheet.find(name, "--event")
    return name


def _events(sheet: Sheet, text: str) -> list[float] | list[str]:
    """Read COLUMN, which holds numbers or words that `ob.fit` knows, or COLUMN=VALUE."""
    name = _event_column(sheet, text)
    column = [cell.casefold() for cell in sheet.columns[sheet.find(name, "--event")]]
    found = replace(sheet, columns={name: column}).values(name, "--event")
    if name == text:
        return found
    word = text.removeprefix(f"{name}=").strip().casefold()
    value = (
        float(word)
        if isinstance(found[0], float) and cells.to_number(word, ".") is not None
        else word
    )
    if value not in found:
        raise DataError(unknown_name(f"value of {name}", word, dict.fromkeys(column)))
    return [float(x == value) for x in found]
