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
from objbayes.errors import DataError, ModelError

if TYPE_CHECKING:
    from objbayes.models.model import Model

_SIGN = re.compile(r"(<=|>=|[<>≤≥])?\s*(.*)", re.DOTALL)
_MISSING = re.compile(r"|[-.?]|n/?a|#n/a|nan|null|none|missing", re.IGNORECASE)
_VALUE = "COLUMN|NUMBER"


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
    _option("event", "COLUMN", "1 where a value is observed, 0 where it is right-censored."),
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


def pairs(texts: Sequence[str]) -> dict[str, str]:
    """Read NAME=TEXT pairs, given separately or joined by commas."""
    found = {}
    for pair in (pair for text in texts for pair in re.split(r",(?=[^,=]*=)", text)):
        name, equals, value = pair.partition("=")
        if not equals:
            raise ModelError(f"{pair!r} cannot be read. Write NAME=VALUE, as in temp=130.")
        found[name.strip()] = value.strip()
    return found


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
        from objbayes.models.censoring import Censored, TypeI

        sources = {name: name for name in model.covariates} | pairs(self.covariate)
        sources |= {} if self.trials is None else {"trials": self.trials}
        for name in sources.keys() & sources.values():
            if not sheet.matches(name) and sources[name] == name:
                option = "--trials " if name == "trials" else f"--covariate {name}="
                raise DataError(f"{model!r} needs its {name}. Give {option}COLUMN, or a number.")
        columns = {
            "event": self.event,
            "weights": self.weights,
            "exposure": self.exposure,
            "offset": self.offset,
            "censor_at": self.censor_at,
            "truncate_below": self.truncate_below,
            "truncate_above": self.truncate_above,
        }
        given = {key: value for key, value in columns.items() if value is not None}
        labels = {key: value for key in ("groups", "by") if (value := getattr(self, key))}
        roles = [*given.values(), *sources.values(), *labels.values()]
        response, terms = self._response(sheet, roles), self._terms(sheet, roles)
        if self.drop_missing:
            sheet = _complete_rows(sheet, [*roles, *response, *terms])
        found: dict[str, Any] = {
            key: _numbers(sheet, value, f"--{key.replace('_', '-')}")
            for key, value in given.items()
        }
        found |= {key: sheet.labels(value, f"--{key}") for key, value in labels.items()}
        own = {name: _numbers(sheet, source, "--covariate") for name, source in sources.items()}
        found["covariates"] = {
            name: x for name, x in own.items() if name in model.covariates
        } or None
        for name in own.keys() - set(model.covariates):
            raise ModelError(f"{model!r} has no covariate {name!r}. Leave that option out.")
        window = found.pop("truncate_below", None), found.pop("truncate_above", None)
        found["truncation"] = None if window == (None, None) else window
        found["censoring"] = self.censoring
        if "censor_at" in found:
            if self.censoring not in (None, "I", "1"):
                raise ModelError("--censor-at is type I censoring. Leave out --censoring.")
            found["censoring"] = TypeI(found.pop("censor_at"))
        found["link"] = tuple(self.link.split(":", 1)) if ":" in (self.link or "") else self.link  # type: ignore[union-attr]
        found |= {"shared": self.shared or None, "formula": self.formula}
        values: Any = [_observations(sheet, name) for name in response]
        values = values[0] if len(values) == 1 else list(zip(*values, strict=True))
        if self.low or self.high:
            ends = zip(
                (self.low, self.high), ("--low", "--high"), (-math.inf, math.inf), strict=True
            )
            values = Censored(*(sheet.numbers(c, o, far) if c else far for c, o, far in ends))
        if self.formula is None:
            return {"data": values, **found}
        table: dict[str, Any] = {
            name: sheet.values(name, "--formula") for name in terms if name not in response
        }
        if self.formula.rpartition("~")[0].strip():
            table |= dict.fromkeys(response, values)
        elif response or self.low or self.high:
            found["y"] = values
        return {"data": table, **found}

    def _response(self, sheet: Sheet, roles: list[str]) -> list[str]:
        """Return the columns that are the observations as they stand."""
        left = (self.formula or "").rpartition("~")[0].strip()
        if sum(map(bool, (left, self.y, self.low or self.high))) > 1:
            raise ModelError(
                "The observations are named twice. Use one of --y, --low with --high, or the left "
                "side of --formula."
            )
        if left:
            return [left.strip("`")] if sheet.matches(left.strip("`")) else []
        if self.y or self.low or self.high:
            return list(self.y)
        taken = {column for role in roles for column in sheet.matches(role)}
        spare = {name: column for name, column in sheet.columns.items() if name not in taken}
        return [replace(sheet, columns=spare or sheet.columns).find(None, "--y")]

    def _terms(self, sheet: Sheet, roles: list[str]) -> list[str]:
        """Return the columns that the formula names, as it spells them."""
        words = re.findall(
            r"`([^`]+)`|\"[^\"]*\"|'[^']*'|([^\W\d][\w.]*)(?![\w.]*\s*[(=](?!=))",
            self.formula or "",
        )
        names = [name for name in dict.fromkeys(a or b for a, b in words) if name]
        unknown = (
            n
            for n in names
            if not sheet.matches(n)
            and re.search(rf"(^|[~+*:])\s*`?{re.escape(n)}`?\s*($|[~+*:])", self.formula or "")
        )
        for name in unknown:
            sheet.find(name, "--formula")
        names = [name for name in names if sheet.matches(name)]
        if re.search(r"[~+]\s*\.\s*($|[-+])", self.formula or ""):
            spoken = [*names, *roles, *self.y, self.low or "", self.high or ""]
            taken = {column for name in spoken for column in sheet.matches(name)}
            names += [name for name in sheet.columns if name not in taken]
        return names


def _numbers(sheet: Sheet, text: str, option: str) -> float | list[float]:
    """Return a column, or one number for every row."""
    if sheet.matches(text) or not cells.is_number(text) or "," in text:
        return sheet.numbers(text, option)
    return float(text)


def _observations(sheet: Sheet, name: str) -> list[float] | list[float | str]:
    """Return a column of numbers, keeping limits such as <0.5 as text."""
    column = sheet.find(name, "--y")
    if not any(cell[:1] in tuple("<>≤≥") for cell in sheet.columns[column]):
        return sheet.numbers(name, "--y")
    signs, bare = zip(*(_SIGN.findall(cell)[0] for cell in sheet.columns[column]), strict=True)
    limits = [cell if sign else "" for sign, cell in zip(signs, bare, strict=True)]
    marks = cells.decimal_marks(limits)
    if len(marks) != 1 and (i := cells.first_doubtful(limits, ",")) is not None:
        raise DataError(
            f"Column {column!r} on line {sheet.lines[i]} of {sheet.source} holds "
            f"{sheet.columns[column][i]!r}, whose comma is ambiguous. Use a decimal point."
        )
    limits = cells.with_points(limits, marks.pop() if len(marks) == 1 else ".")
    plain = [limit or cell for limit, cell in zip(limits, bare, strict=True)]
    values = replace(sheet, columns={column: plain}).numbers(column, "--y")
    return [f"{sign}{x!r}" if sign else x for sign, x in zip(signs, values, strict=True)]


def _complete_rows(sheet: Sheet, names: list[str]) -> Sheet:
    """Leave out the rows that lack a cell in any of the columns `names`, and say which they are."""
    used = [sheet.columns[column] for name in names for column in sheet.matches(name)]
    kept = [i for i in range(len(sheet.lines)) if not any(_MISSING.fullmatch(c[i]) for c in used)]
    if not kept:
        raise DataError(f"Every row of {sheet.source} has a missing cell. Fill some in.")
    if gone := sorted(set(sheet.lines) - {sheet.lines[i] for i in kept}):
        listed = ", ".join(map(str, gone[:20])) + f" and {len(gone) - 20} more" * (len(gone) > 20)
        click.echo(f"Left out of {sheet.source} for missing cells: line {listed}.", err=True)
    columns = {name: [column[i] for i in kept] for name, column in sheet.columns.items()}
    return replace(sheet, columns=columns, lines=[sheet.lines[i] for i in kept])
