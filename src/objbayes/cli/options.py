"""Options and output that the subcommands share."""

from __future__ import annotations

import re
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.output.writing import json_text

if TYPE_CHECKING:
    from objbayes.models.model import Model

model_option = click.option(
    "--model",
    "-m",
    required=True,
    metavar="NAME",
    help="A family, such as weibull, or FILE.py:NAME for an ob.Model of your own.",
)
fix_option = click.option(
    "--fix", multiple=True, metavar="NAME=VALUE", help="Hold a parameter at a known value."
)
level_option = click.option(
    "--level", type=float, default=0.95, show_default=True, help="Probability of each interval."
)
kind_option = click.option(
    "--kind",
    type=click.Choice(["equal-tailed", "hpd", "lower", "upper"]),
    default="equal-tailed",
    show_default=True,
    help="The kind of interval.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")


def _spare_data_file(context: click.Context, option: click.Parameter, path: str | None) -> Any:
    if path and Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx") and Path(path).exists():
        raise click.BadParameter(f"{path} is a table, and would be lost. Name an .html file.")
    return path


report_option = click.option(
    "--report", metavar="PATH", callback=_spare_data_file, help="Also write a report, as HTML."
)


def refuse_with(option: str, others: Mapping[str, object]) -> None:
    """Refuse any of the options `others` that is given beside `option`."""
    if clash := [name for name, given in others.items() if given]:
        raise ModelError(f"{option} cannot be combined with {clash[0]}. Run them separately.")


def pairs(texts: Sequence[str]) -> dict[str, str]:
    """Read NAME=TEXT pairs, given separately or joined by commas."""
    found = {}
    for pair in (pair for text in texts for pair in re.split(r",(?=[^,=]*=)", text)):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or name in found:
            raise ModelError(f"{pair!r} cannot be read. Write NAME=VALUE, once for each name.")
        found[name] = value
    return found


def number(name: str, text: str) -> float:
    """Read the value of NAME=VALUE."""
    try:
        return float(text)
    except ValueError:
        raise ModelError(f"{name} is {text!r}. Give a number, as in {name}=1.5.") from None


def assignments(texts: Sequence[str]) -> dict[str, float]:
    """Read NAME=NUMBER pairs."""
    return {name: number(name, text) for name, text in pairs(texts).items()}


def load_object(reference: str) -> Any:
    """Run the Python file of "FILE.py:NAME", and return what it calls NAME."""
    path, _, name = reference.rpartition(":")
    if not Path(path).is_file():
        raise ModelError(f"{reference!r} names no file. Write FILE.py:NAME.")
    try:
        names = runpy.run_path(path)
    except ObjbayesError:
        raise
    except Exception as error:
        raise ModelError(f"Running {path} raised {type(error).__name__}: {error}") from error
    if name not in names:
        raise ModelError(unknown_name(f"name in {path}", name, (n for n in names if n[0] != "_")))
    return names[name]


def load_model(reference: str, fix: Sequence[str] = ()) -> Model:
    """Return the model that `--model` and `--fix` describe."""
    from objbayes.models.families import as_model, family

    if ".py" not in reference:
        return family(reference, **assignments(fix))
    model = as_model(load_object(reference))
    return model.fix(**assignments(fix)) if fix else model


def with_vectors(values: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Gather the items "p[0]", "p[1]", ... of each vector parameter into one value."""
    gathered = dict(values)
    for name in model.parameters:
        items = [item for item in model.space.scalars if item.startswith(f"{name}[")]
        if items and all(isinstance(gathered.get(item), float) for item in items):
            gathered[name] = [gathered.pop(item) for item in items]
    return gathered


def load_prior(reference: str) -> Any:
    """Return a rule's name as it is, or the object of "FILE.py:NAME"."""
    return load_object(reference) if ".py" in reference else reference


def print_json(result: Any) -> None:
    """Print strict JSON, in which an infinite or undefined number is null."""
    click.echo(json_text(result), nl=False)


def show(result: Any, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Print a result's summary as a table, as JSON or as CSV."""
    if as_json:
        refuse_with("--json", {"--csv": as_csv})
        print_json(result.to_dict(**options))
    elif as_csv:
        click.echo(result.to_csv(**options), nl=False)
    else:
        click.echo(result.summary(**options))
