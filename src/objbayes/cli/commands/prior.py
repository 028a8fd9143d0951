"""`objbayes prior`."""

from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.designs import design_options, read_design
from objbayes.cli.files import read_sheet


def _groups(text: str | None) -> list[Any] | None:
    """Read "a,b+c" as ["a", ("b", "c")]."""
    if text is None:
        return None
    groups = [tuple(name.strip() for name in group.split("+")) for group in text.split(",")]
    return [group if len(group) > 1 else group[0] for group in groups]


@click.command("prior")
@click.argument("name", required=False, metavar="[MODEL]")
@click.option("--model", "-m", metavar="NAME", help="The same as MODEL.")
@options.fix_option
@click.option(
    "--rule",
    "--prior",
    default="reference",
    show_default=True,
    help="The rule, such as jeffreys or right_haar.",
)
@click.option("--of", metavar="QUANTITY", help="The quantity of interest, such as 'mu / sigma'.")
@click.option(
    "--order",
    metavar="A,B+C",
    help="The parameters of a reference prior by importance; + joins them in a group.",
)
@click.option("--blocks", metavar="A,B+C", help="The blocks of an independence Jeffreys prior.")
@click.option("--sets", metavar="FILE.py:NAME", help="The compact sets of a reference prior.")
@click.option("--group", metavar="FILE.py:NAME", help="The group of a Haar prior.")
@design_options
@click.option("--n", "-n", type=int, metavar="SIZE", help="With --failures, the units on test.")
@click.option("--data", metavar="FILE", help="Observations, for a rule that depends on them.")
@click.option("--y", metavar="COLUMN", help="Their column.")
@click.option(
    "--at", multiple=True, metavar="NAME=VALUE,...", help="Print the log density at this point."
)
@click.option(
    "--export",
    type=click.Choice(["stan", "pymc", "numpyro"]),
    help="Print the prior as source for this system.",
)
@options.json_option
def command(
    name: str | None,
    model: str | None,
    fix: tuple[str, ...],
    rule: str,
    of: str | None,
    order: str | None,
    blocks: str | None,
    sets: str | None,
    group: str | None,
    n: int | None,
    data: str | None,
    y: str | None,
    at: tuple[str, ...],
    export: str | None,
    as_json: bool,
    **design: Any,
) -> None:
    """Derive a prior for MODEL, and print its formula.

    MODEL is a family, such as weibull, or FILE.py:NAME for an ob.Model of your own.
    """
    if (name is None) == (model is None):
        raise click.UsageError("Name one model, as in: objbayes prior weibull")
    if export:
        options.refuse_with("--export", {"--json": as_json, "--at": at})
    if n is not None and design["failures"] is None:
        raise click.UsageError("-n is the size of a test that stops at --failures. Give that too.")
    if y and not data:
        raise click.UsageError("--y names a column of --data. Give that too.")
    loaded = options.load_model(name or model or "", fix)
    points = [options.with_vectors(options.assignments([text]), loaded) for text in at]

    from objbayes.api.prior import prior

    result = prior(
        loaded,
        options.load_prior(rule),
        of=of,
        order=_groups(order),
        blocks=_groups(blocks),
        sets=sets and options.load_object(sets),
        group=group and options.load_object(group),
        design=read_design(design, n),
        data=data and read_sheet(data).observations(y, "--y"),
    )
    if export:
        click.echo(result.export(export), nl=False)
        return
    values = [{"at": point, "logpdf": float(result.logpdf(**point))} for point in points]
    if as_json:
        options.print_json({**result.to_dict(), "values": values})
        return
    click.echo(result)
    if result.latex is not None:
        click.echo(f"LaTeX: {result.latex}")
    for text, value in zip(at, values, strict=True):
        click.echo(f"log density at {text}: {value['logpdf']:.8g}")
