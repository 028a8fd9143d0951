"""`objbayes fit`."""

import click

from objbayes.cli import options
from objbayes.cli.files import read_sheet


@click.command("fit")
@click.argument("file")
@options.model_option
@options.fix_option
@click.option(
    "--y",
    multiple=True,
    metavar="COLUMN",
    help="The column of observations; repeat it for a vector.",
)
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
@options.json_option
def command(
    file: str,
    model: str,
    fix: tuple[str, ...],
    y: tuple[str, ...],
    of: tuple[str, ...],
    prior: str,
    level: float,
    kind: str,
    as_json: bool,
) -> None:
    """Fit a model to the data in FILE, and print intervals.

    FILE is a table, - for standard input, or example:NAME for a bundled data set.
    """
    sheet = read_sheet(file)
    columns = [sheet.numbers(name, "--y") for name in y or [None]]

    from objbayes.api.fit import fit

    result = fit(
        options.load_model(model, fix),
        list(zip(*columns, strict=True)),
        prior=options.load_prior(prior),
    )
    if as_json:
        options.print_json(result.to_dict(of, level, kind))
    else:
        click.echo(result.summary(of, level, kind))
