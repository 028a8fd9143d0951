"""`objbayes examples`."""

import click

from objbayes import datasets


@click.command("examples")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the bundled data sets, or print the one called NAME as CSV."""
    if name:
        click.echo(datasets.text(name), nl=False)
        return
    for known in datasets.names():
        click.echo(f"{known}\n    {datasets.describe(known)}")
