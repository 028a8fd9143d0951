"""Options and output that the subcommands share."""

from __future__ import annotations

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from objbayes.errors import ModelError, ObjbayesError, unknown_name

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
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")


def assignments(texts: Sequence[str]) -> dict[str, float]:
    """Read NAME=VALUE pairs, given separately or joined by commas."""
    values = {}
    for pair in (pair for text in texts for pair in text.split(",")):
        name, _, value = pair.partition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise ModelError(f"{pair!r} cannot be read. Write NAME=VALUE, as in sigma=1.") from None
    return values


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
    from objbayes.models.families import as_model

    model = as_model(load_object(reference) if ".py" in reference else reference)
    return model.fix(**assignments(fix)) if fix else model


def load_prior(reference: str) -> Any:
    """Return a rule's name as it is, or the object of "FILE.py:NAME"."""
    return load_object(reference) if ".py" in reference else reference


def print_json(result: Any) -> None:
    """Print strict JSON, in which an infinite or undefined number is null."""
    from objbayes.output.writing import json_text

    click.echo(json_text(result), nl=False)
