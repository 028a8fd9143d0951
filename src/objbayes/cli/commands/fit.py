"""`objbayes fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.files import read_sheet
from objbayes.cli.fitting import Description, data_options
from objbayes.output.tables import Table, significant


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
@options.kind_option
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
@click.option("--value", type=float, help="A value of the quantity to test; implies --compare.")
@options.report_option
@click.option("--seed", default=0, type=click.IntRange(0), help="Seed of any simulation.")
@options.csv_option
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
    compare = compare or value is not None
    extras = {"--tolerance": tolerance is not None, "--compare": compare, "--calibrate": calibrate}
    if as_csv:
        options.refuse_with("--csv", {**extras, "--json": as_json})
    if data["by"]:
        options.refuse_with("--by", {**extras, "--predict": predict, "--report": report})
    sheet, loaded = read_sheet(file), options.load_model(model, fix)
    arguments = Description(**data).arguments(sheet, loaded)
    del sheet  # its text takes several times the memory of the numbers

    from objbayes.api.fit import fit

    result: Any = fit(loaded, prior=options.load_prior(prior), **arguments)
    if setting := options.pairs(at):
        result = result.at({"group" if k == data["groups"] else k: v for k, v in setting.items()})
    asked = of if data["by"] else [*(of or result.parameters)]
    shown = {"of": [*asked, result.predict()] if predict else asked, "level": level, "kind": kind}
    more = _Additions()
    if calibrate:
        marginals = (result[quantity] for quantity in asked)
        more.calibrated = {
            m.name: m.interval(level, kind, calibrate=True, rng=seed) for m in marginals
        }
    if compare:
        more.comparisons = [result.compare(quantity, level, value=value) for quantity in asked]
    if tolerance is not None:
        sides = kind if kind in ("lower", "upper") else "two-sided"
        more.tolerance = result.tolerance(tolerance, level, sides)
    if as_csv:
        click.echo(result.to_csv(**shown), nl=False)
    elif as_json:
        options.print_json(more.in_dict(result.to_dict(**shown)))
    else:
        click.echo(more.in_text(result.summary(**shown)))
    if report is not None:
        result.report(report, of or None, level=level, kind=kind, rng=seed)
        click.echo(f"The report is in {report}.", err=True)


@dataclass
class _Additions:
    """What options add to the summary of a fit."""

    calibrated: dict[str, tuple[float, float]] = field(default_factory=dict)
    comparisons: Sequence[Any] = ()
    tolerance: Any = None

    def in_dict(self, plain: dict[str, Any]) -> dict[str, Any]:
        for name, interval in self.calibrated.items():
            plain["quantities"][name] |= {"interval": list(interval), "calibrated": True}
        if self.comparisons:
            plain["comparisons"] = {each.name: each.to_dict() for each in self.comparisons}
        if self.tolerance is not None:
            plain["tolerance"] = self.tolerance.to_dict()
        return plain

    def in_text(self, table: Table) -> str:
        if self.calibrated:
            ends = {q: f"({', '.join(significant(pair))})" for q, pair in self.calibrated.items()}
            rows = [[q, median, ends.get(q, own), *rest] for q, median, own, *rest in table.rows]
            note = f"{', '.join(ends)}: The interval is calibrated by simulation."
            table = replace(table, rows=rows, notes=[*table.notes, note])
        limits = [] if self.tolerance is None else [f"Tolerance limits: {self.tolerance}"]
        return "\n\n".join(map(str, [table, *limits, *self.comparisons]))
