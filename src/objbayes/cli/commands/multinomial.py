"""`objbayes multinomial`."""

from collections import Counter
from contextlib import suppress
from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.files import Sheet, read_sheet
from objbayes.errors import DataError, ModelError


@click.command("multinomial")
@click.argument("file")
@click.option("--y", "--counts", "y", metavar="COLUMN", help="The counts, one row for each cell.")
@click.option(
    "--label",
    metavar="COLUMN",
    help="The cells' names. If it is the only column, each row is one observation.",
)
@click.option("--repeats", metavar="COLUMN", help="How many cells have each count.")
@click.option("--cells", type=float, help="The number of cells, if some empty ones are not listed.")
@click.option(
    "--prior",
    default="hierarchical",
    show_default=True,
    help="Or jeffreys, reference, one_over_m, reference_distance, or a Dirichlet parameter.",
)
@click.option(
    "--of", multiple=True, metavar="QUANTITY", help="Such as 'p[3]', 'p[0] + p[1]', unseen or a."
)
@options.level_option
@click.option("--kind", default="equal-tailed", show_default=True, help="Or hpd, lower or upper.")
@options.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
def command(file: str, as_json: bool, as_csv: bool, **given: Any) -> None:
    """Estimate the probabilities of the cells whose counts are in FILE.

    FILE is a table, or - for standard input. Cells are numbered from 0 in the order of the rows.
    """
    if as_json and as_csv:
        raise ModelError("Choose one of --json and --csv.")
    counts = _counts(read_sheet(file), given["y"], given["label"], given["repeats"])
    prior, cells = given["prior"], given["cells"]
    with suppress(ValueError):
        prior = float(prior)

    from objbayes.api.multinomial import multinomial

    result = multinomial(counts, prior, cells=len(counts) if cells is None else cells)
    shown = {name: given[name] for name in ("of", "level", "kind")}
    if as_json:
        options.print_json(result.to_dict(**shown))
    else:
        click.echo(result.to_csv(**shown) if as_csv else result.summary(**shown), nl=not as_csv)


def _counts(sheet: Sheet, y: str | None, label: str | None, repeats: str | None) -> Any:
    y = y or next((found for name in ("count", "counts") for found in sheet.matches(name)), None)
    if label and repeats:
        raise ModelError("With --repeats a row stands for several cells, so leave out --label.")
    labels = sheet.labels(label, "--label") if label else []
    if labels and y is None and len(sheet.columns) == 1:
        return Counter(labels)
    counts = sheet.numbers(y, "--y")
    if repeats:
        import numpy as np

        times = sheet.numbers(repeats, "--repeats")
        if not all(x >= 0 and x.is_integer() for x in times) or sum(times) > 5e7:
            raise DataError(
                f"Column {repeats!r} must hold whole numbers from 0, totalling at most 5e7."
            )
        return np.repeat(counts, list(map(int, times)))
    for name, times_listed in Counter(labels).most_common(1):
        if times_listed > 1:
            raise DataError(f"The cell {name!r} is on {times_listed} rows. Add up its counts.")
    return dict(zip(labels, counts, strict=True)) if labels else counts
