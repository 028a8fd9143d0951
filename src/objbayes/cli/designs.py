"""The options that describe how data would be collected, where there are none yet."""

from collections.abc import Callable
from typing import Any

import click

from objbayes.cli.files import read_sheet
from objbayes.cli.fitting import formula_columns, link_of
from objbayes.cli.options import refuse_with
from objbayes.errors import ModelError

_OPTIONS = [
    click.option("--design", metavar="FILE", help="A table of covariates, a row for each unit."),
    click.option("--formula", metavar="TEXT", help="What the covariates predict, as in '~ dose'."),
    click.option("--link", metavar="[PARAMETER:]LINK", help="The link of the formula."),
    click.option("--groups", metavar="COLUMN", help="The design's column of groups."),
    click.option("--shared", multiple=True, metavar="PARAMETER", help="Common to the groups."),
    click.option("--censor-at", type=float, metavar="LIMIT", help="Type I censoring above this."),
    click.option("--failures", type=int, metavar="R", help="Type II censoring, after R failures."),
]


def design_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options that `read_design` reads."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read_design(given: dict[str, Any], size: int | None) -> Any:
    """Return what `design=` takes in Python; None for a plain sample. `size` is that of -n."""
    from objbayes.api.plans import design

    formula, groups, censoring = given["formula"], given["groups"], _censoring(given, size)
    if given["design"] is None:
        for name in ("formula", "link", "groups", "shared"):
            if given[name]:
                raise ModelError(f"--{name} needs a table of the units. Give it with --design.")
        return censoring
    sheet = read_sheet(given["design"])
    # The response need not be in the table, and without a formula the model names its columns.
    terms = formula and formula_columns(sheet, "~" + formula.rpartition("~")[2], [groups or ""])
    names = terms or [name for name in sheet.columns if name not in sheet.matches(groups or "")]
    return design(
        {name: sheet.values(name, "--design") for name in names} or None,
        formula=formula,
        link=link_of(given["link"]),
        groups=groups and sheet.labels(groups, "--groups"),
        shared=given["shared"] or None,
        censoring=censoring,
    )


def _censoring(given: dict[str, Any], size: int | None) -> Any:
    from objbayes.models.censoring import TypeI, TypeII

    limit, failures = given["censor_at"], given["failures"]
    if failures is None:
        return None if limit is None else TypeI(limit)
    refuse_with("--failures", {"--censor-at": limit is not None})
    if size is None:
        raise ModelError("--failures needs the number of units on test. Give one with -n.")
    return TypeII(failures, size)
