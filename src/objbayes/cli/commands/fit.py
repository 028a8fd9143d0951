"""`objbayes fit`."""

from dataclasses import replace
from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.files import read_sheet
from objbayes.cli.fitting import Description, data_options, pairs
from objbayes.errors import ModelError
from objbayes.output.tables import significant


@click.command("fit")
@click.argument("file")
@options.model_option
@options.fix_option
@data_options
@click.option(
    "--of",
    multiple=True,
    metavar="QUANTITY",
    help="A quantity to report, such as 'quantile(0.1)'. The default is every parameter.",
)
@click.option(
    "--prior", default="auto", show_default=True, help="A rule, or FILE.py:NAME for a log density."
)
@options.level_option
@click.option(
    "--kind",
    type=click.Choice(["equal-tailed", "hpd", "lower", "upper"]),
    default="equal-tailed",
    show_default=True,
    help="The kind of interval.",
)
@click.option("--at", multiple=True, metavar="NAME=VALUE", help="Report at these covariate values.")
@click.option("--predict", is_flag=True, help="Add an interval for a new observation.")
@click.option(
    "--tolerance",
    type=float,
    metavar="CONTENT",
    help="Add limits that hold this share of the population.",
)
@click.option("--calibrate", is_flag=True, help="Correct each interval's coverage by simulation.")
@click.option("--compare", is_flag=True, help="Set each interval beside the frequentist ones.")
@click.option("--value", type=float, help="With --compare, a value of the quantity to test.")
@click.option("--report", metavar="PATH", help="Also write a report, as one HTML page.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Seed of any simulation.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
@options.json_option
def command(
    file: str,
    model: str,
    fix: tuple[str, ...],
    of: tuple[str, ...],
    prior: str,
    level: float,
    kind: str,
    at: tuple[str, ...],
    predict: bool,
    tolerance: float | None,
    calibrate: bool,
    compare: bool,
    value: float | None,
    report: str | None,
    seed: int,
    as_csv: bool,
    as_json: bool,
    **data: Any,
) -> None:
    """Fit a model to the data in FILE, and print intervals.

    FILE is a table, - for standard input, or example:NAME for a bundled data set.
    """
    extras = {"--tolerance": tolerance is not None, "--compare": compare, "--calibrate": calibrate}
    if value is not None and not compare:
        raise ModelError("--value is tested by --compare. Add that option.")
    if as_csv:
        _refuse("--csv", {**extras, "--json": as_json})
    if data["by"]:
        _refuse("--by", {**extras, "--predict": predict, "--report": report is not None})
    sheet, loaded = read_sheet(file), options.load_model(model, fix)
    arguments = Description(**data).arguments(sheet, loaded)

    from objbayes.api.fit import fit

    result: Any = fit(loaded, prior=options.load_prior(prior), **arguments)
    result = result.at(_setting(pairs(at), data["groups"])) if at else result
    asked = of if data["by"] else [*(of or result.parameters)]
    shown = [*asked, result.predict()] if predict else asked
    if as_csv:
        click.echo(result.to_csv(of=shown, level=level, kind=kind), nl=False)
    else:
        intervals = {
            q: result[q].interval(level, kind, calibrate=True, rng=seed) for q in asked if calibrate
        }
        more: dict[str, Any] = (
            {"comparisons": [result.compare(name, level, value=value) for name in asked]}
            if compare
            else {}
        )
        if tolerance is not None:
            sides = kind if kind in ("lower", "upper") else "two-sided"
            more["tolerance"] = result.tolerance(tolerance, level, sides)
        if as_json:
            options.print_json(_as_dict(result.to_dict(shown, level, kind), intervals, more))
        else:
            click.echo(_as_text(result.summary(shown, level, kind), intervals, more))
    if report is not None:
        result.report(report, of or None, level=level, kind=kind, rng=seed)
        click.echo(f"The report is in {report}.", err=True)


def _refuse(option: str, others: dict[str, bool]) -> None:
    if clash := [name for name, given in others.items() if given]:
        raise ModelError(f"{option} cannot be combined with {clash[0]}. Run them separately.")


def _setting(values: dict[str, str], groups: str | None) -> dict[str, str]:
    """Let the column of groups be named in --at."""
    return {"group" if name == groups else name: value for name, value in values.items()}


def _as_dict(plain: dict[str, Any], calibrated: dict[str, Any], more: dict[str, Any]) -> Any:
    for name, interval in calibrated.items():
        plain["quantities"][name] |= {"interval": list(interval), "calibrated": True}
    if "comparisons" in more:
        plain["comparisons"] = {each.name: each.to_dict() for each in more["comparisons"]}
    if "tolerance" in more:
        plain["tolerance"] = more["tolerance"].to_dict()
    return plain


def _as_text(table: Any, calibrated: dict[str, Any], more: dict[str, Any]) -> str:
    if calibrated:
        rows = [list(row) for row in table.rows]
        for row in (row for row in rows if row[0] in calibrated):
            row[2] = f"({', '.join(significant(calibrated[row[0]]))})"
        note = f"{', '.join(calibrated)}: The interval is calibrated by simulation."
        table = replace(table, rows=rows, notes=[*table.notes, note])
    tolerance = [f"Tolerance limits: {more['tolerance']}"] if "tolerance" in more else []
    return "\n\n".join(map(str, [table, *tolerance, *more.get("comparisons", ())]))
