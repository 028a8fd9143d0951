"""`objbayes meta`."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from objbayes.cli import options
from objbayes.cli.files import Sheet, read_sheet
from objbayes.errors import DataError, ModelError

_F = TypeVar("_F", bound=Callable[..., Any])
_USUAL = {
    "--y": ("estimate", "est", "y", "yi", "effect", "effect_size"),
    "--se": ("se", "sei", "std_error", "stderr", "standard_error"),
    "--variance": ("variance", "var", "vi", "v"),
}


def _columns(flag: str, name: str, text: str) -> Callable[[_F], _F]:
    return click.option(flag, name, multiple=True, metavar="COLUMN", help=text)


@click.command("meta")
@click.argument("file")
@_columns(
    "--y", "y", "The estimates, or with --group the observations. Repeat it for each outcome."
)
@_columns("--se", "se", "Their standard errors, once for each outcome.")
@_columns("--variance", "variance", "Or their variances.")
@_columns(
    "--cov", "cov", "Covariances between outcomes, in the order (1,2), (1,3), ..., (2,3), ..."
)
@click.option("--correlation", type=float, help="Or one correlation for every pair of outcomes.")
@click.option("--ar1", type=float, help="Or a correlation r, with r^d between outcomes d apart.")
@click.option("--measure", help="Compute effect sizes, such as log_odds_ratio or hedges_g.")
@click.option(
    "--column",
    multiple=True,
    metavar="NAME=COLUMN",
    help="An input of --measure, as events1=cases.",
)
@_columns("--covariate", "covariate", "A covariate of the units.")
@click.option("--label", metavar="COLUMN", help="The units' names.")
@click.option("--df", metavar="COLUMN", help="Degrees of freedom of the standard errors.")
@click.option("--group", metavar="COLUMN", help="Rows are raw observations in these groups.")
@_columns("--within", "within", "With --group: a covariate with a slope for each group.")
@click.option("--separate", is_flag=True, help="With --group: each group has its own variance.")
@click.option("--plug-in", is_flag=True, help="Treat estimated first-level variances as known.")
@click.option(
    "--prior",
    default="auto",
    show_default=True,
    help="bss, constant, jeffreys, reference, overall_jeffreys, berger_deely, or FILE.py:NAME.",
)
@click.option("--diagonal", is_flag=True, help="Make the outcomes independent between units.")
@click.option("--rescale", default="sd", show_default=True, help="Of covariates: sd, max or none.")
@click.option(
    "--levels", type=int, default=2, help="3 makes the outcomes' coefficients exchangeable."
)
@click.option("--draws", type=int, help="How many draws to keep, where a sampler is needed.")
@click.option("--seed", type=int, help="Seed of any simulation.")
@click.option(
    "--of", multiple=True, metavar="QUANTITY", help="Such as tau, 'exp(mu)', new or 'theta[0]'."
)
@options.level_option
@options.kind_option
@click.option(
    "--calibrate",
    is_flag=True,
    help="Correct the intervals of coefficients and theta by simulation.",
)
@options.json_option
@options.csv_option
@options.report_option
def command(file: str, **given: Any) -> None:
    """Fit a normal hierarchical model, such as a meta-analysis, to the units in FILE.

    FILE is a table, - for standard input, or example:NAME. Columns named estimate and se (or yi
    and vi) are found without options. With several outcomes, an empty cell is a missing one.
    """
    sheet = read_sheet(file)

    from objbayes.api.hierarchical import hierarchical

    def table(option: str) -> dict[str, Any] | None:
        return {name: sheet.values(name, f"--{option}") for name in given[option]} or None

    result = hierarchical(
        **(_effect_sizes(sheet, given) if given["measure"] else _estimates(sheet, given)),
        covariates=table("covariate"),
        labels=given["label"] and sheet.columns[sheet.find(given["label"], "--label")],
        df=given["df"] and sheet.numbers(given["df"], "--df"),
        groups=given["group"] and sheet.labels(given["group"], "--group"),
        within=table("within"),
        pooled=not given["separate"],
        prior=options.load_prior(given["prior"]),
        between="diagonal" if given["diagonal"] else "full",
        rng=given["seed"],
        **{name: given[name] for name in ("plug_in", "rescale", "levels", "draws")},
    )
    shown = {name: given[name] for name in ("of", "level", "kind", "calibrate")}
    options.show(result, given["as_json"], given["as_csv"], **shown)
    if given["report"]:
        result.report(given["report"], given["of"], level=given["level"], kind=given["kind"])


def _usual(sheet: Sheet, flag: str) -> tuple[str, ...]:
    found = [column for name in _USUAL[flag] for column in sheet.matches(name)]
    return (found[0],) if len(set(found)) == 1 else ()


def _estimates(sheet: Sheet, given: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    if given["column"]:
        raise ModelError("--column names the inputs of --measure. Give that too.")
    y, se, variance = given["y"] or _usual(sheet, "--y"), given["se"], given["variance"]
    if not (se or variance or given["group"]):
        se = _usual(sheet, "--se")
        variance = () if se else _usual(sheet, "--variance")
    k = len(y)
    spreads = len(se) + len(variance)
    if not k or (se and variance) or (spreads != k and (spreads or not given["group"])):
        raise DataError(
            f"{sheet.source} has the columns {', '.join(sheet.columns)}. Name each outcome's with "
            "--y, and with either --se or --variance."
        )

    def read(names: tuple[str, ...], flag: str) -> Any:
        blank = math.nan if k > 1 else None
        return np.array([sheet.numbers(name, flag, blank) for name in names]).T

    found = {"estimates": read(y, "--y"), "outcomes": y if k > 1 else None}
    ways = [name for name in ("cov", "correlation", "ar1") if given[name] not in (None, ())]
    if len(ways) != (1 if k > 1 and not given["group"] else 0):
        raise ModelError(
            "Estimates of several outcomes need exactly one of --cov, --correlation and --ar1, and "
            "other data take none. --correlation 0 says that they are independent within a unit."
        )
    if se or variance:
        name = "se" if se else "variance"
        found[name] = read(se or variance, f"--{name}")
    if not ways:
        return found

    from objbayes.hierarchy.inputs.estimates import checked

    sd = checked(found["estimates"], found.pop("se", None), found.pop("variance", None)).se
    rows, columns = np.triu_indices(k, 1)
    if given["cov"] and len(given["cov"]) != len(rows):
        raise ModelError(f"{k} outcomes need --cov {len(rows)} time(s), not {len(given['cov'])}.")
    cov = sd[:, None] * sd[:, :, None]
    if given["cov"]:
        cov[:, rows, columns] = read(given["cov"], "--cov")
    else:
        cov[:, rows, columns] *= given[ways[0]] ** ((columns - rows) if ways == ["ar1"] else 1)
    cov[:, columns, rows] = cov[:, rows, columns]
    return {**found, "cov": cov}


def _effect_sizes(sheet: Sheet, given: dict[str, Any]) -> dict[str, Any]:
    from objbayes.hierarchy.inputs.effect_sizes import effect_sizes, inputs_of

    for name in ("y", "se", "variance", "cov", "correlation", "ar1", "group"):
        if given[name] not in (None, ()):
            raise ModelError(f"--measure computes the estimates, so leave out --{name}.")
    named = options.pairs(given["column"])
    for name in inputs_of(given["measure"]):
        spellings = (name, name.replace("total", "non_events"))
        usual = next((n for n in spellings if sheet.matches(n)), None)
        if usual and named.keys().isdisjoint(spellings):
            named[usual] = usual
    columns: dict[str, Any] = {}
    for name, column in named.items():
        if not column or name in ("measure", "labels"):
            raise ModelError(f"--column {name} cannot be read. Write it as events1=COLUMN.")
        constant = column.replace(".", "", 1).isdecimal() and not sheet.matches(column)
        columns[name] = float(column) if constant else sheet.numbers(column, "--column")
    return {"estimates": effect_sizes(given["measure"], **columns)}
