"""`objbayes multinomial`."""

from collections import Counter
from contextlib import suppress
from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.files import Sheet, read_sheet
from objbayes.errors import DataError, ModelError

_MOST_LISTED = 50_000_000  # cells that --repeats may spell out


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
@options.kind_option
@options.json_option
@options.csv_option
def command(file: str, as_json: bool, as_csv: bool, **given: Any) -> None:
    """Estimate the probabilities of the cells whose counts are in FILE.

    FILE is a table, or - for standard input. Cells are numbered from 0 in the order of the rows.
    """
    counts = _counts(read_sheet(file), given["y"], given["label"], given["repeats"])
    prior, cells = given["prior"], given["cells"]
    with suppress(ValueError):
        prior = float(prior)

    from objbayes.api.multinomial import multinomial

    result = multinomial(counts, prior, cells=len(counts) if cells is None else cells)
    shown = {name: given[name] for name in ("of", "level", "kind")}
    options.show(result, as_json, as_csv, **shown)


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
        if not all(x >= 0 and x.is_integer() for x in times) or sum(times) > _MOST_LISTED:
            raise DataError(
                f"Column {repeats!r} must hold whole numbers from 0, totalling at most "
                f"{_MOST_LISTED:,}."
            )
        return np.repeat(counts, list(map(int, times)))
    for name, times_listed in Counter(labels).most_common(1):
        if times_listed > 1:
            raise DataError(f"The cell {name!r} is on {times_listed} rows. Add up its counts.")
    return dict(zip(labels, counts, strict=True)) if labels else counts
