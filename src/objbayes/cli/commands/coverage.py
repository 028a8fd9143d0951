"""`objbayes coverage`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from objbayes.cli import options
from objbayes.errors import ModelError

_CONNECT_SECONDS = 10


def _items(texts: Sequence[str]) -> list[str]:
    return [item.strip() for text in texts for item in text.split(",")]


def _grid(texts: Sequence[str]) -> dict[str, Any]:
    """Read NAME=VALUE, where further values may follow after commas, and p[0]=VALUE for vectors."""
    values: dict[str, list[float]] = {}
    name = ""
    for item in _items(texts):
        ((name, value),) = options.assignments(
            [item if "=" in item or not name else f"{name}={item}"]
        ).items()
        values.setdefault(name, []).append(value)
    return values


def _true_values(grid: dict[str, list[float]], space: Any) -> dict[str, Any]:
    """Gather the items of each vector parameter, which has one value, from "p[0]", "p[1]", ..."""
    at: dict[str, Any] = dict(grid)
    for name, value in space.values.items():
        items = [f"{name}[{i}]" for i in range(len(value))] if isinstance(value, list) else []
        if items and all(len(at.get(item, ())) == 1 for item in items):
            at[name] = [at.pop(item)[0] for item in items]
    return at


@contextmanager
def _executor(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    if scheduler is None:
        yield workers
        return
    if workers is not None:
        raise ModelError("--workers and --scheduler both say where to run. Give one of them.")
    try:
        from distributed import Client
    except ImportError:
        raise ModelError("--scheduler needs Dask. Install objbayes[dask].") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"No Dask scheduler answers at {scheduler}: {error}. Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
    with client:
        yield client


def _design(
    table: str | None, formula: str | None, limit: float | None, failures: int | None
) -> Any:
    from objbayes.api.plans import design
    from objbayes.cli.files import read_sheet
    from objbayes.models.censoring import TypeI, TypeII

    if limit is not None and failures is not None:
        raise ModelError("--censor-at and --failures are two kinds of censoring. Give one of them.")
    censoring = (
        TypeI(limit) if limit is not None else None if failures is None else TypeII(failures)
    )
    if table is None and formula is None:
        return censoring
    if table is None:
        raise ModelError("--formula needs the covariates. Give their file with --design.")
    sheet = read_sheet(table)
    columns = sheet.mentioned(formula, "--formula") if formula else {}
    columns = columns or {name: sheet.values(name, "--design") for name in sheet.columns}
    return design(columns, formula=formula, censoring=censoring)


@click.command("coverage")
@options.model_option
@options.fix_option
@click.option(
    "--at",
    multiple=True,
    required=True,
    metavar="NAME=VALUE",
    help="A true value. Several, as in shape=1,2,4, make a grid.",
)
@click.option(
    "--n", "-n", multiple=True, metavar="SIZE", help="The sample size, or several: 5,10,30."
)
@click.option("--of", metavar="QUANTITY", help="The quantity. The default is the first parameter.")
@click.option(
    "--method",
    "--methods",
    "methods",
    multiple=True,
    default=["auto"],
    show_default=True,
    metavar="NAME",
    help="A prior's rule, calibrated, wald, profile, rstar or bootstrap; or FILE.py:NAME for a "
    "prior or an interval function. Repeat it, or use commas.",
)
@options.level_option
@click.option(
    "--replicates", type=int, default=10_000, show_default=True, help="Data sets to draw."
)
@click.option("--seed", "--rng", "seed", type=int, help="The seed of the simulation.")
@click.option("--design", metavar="FILE", help="A table of covariates, with a row for each unit.")
@click.option("--formula", help="What the covariates predict, as in '~ dose'.")
@click.option("--censor-at", type=float, metavar="LIMIT", help="Type I censoring above this value.")
@click.option("--failures", type=int, metavar="R", help="Type II censoring, after R failures.")
@click.option("--given", metavar="FILE.py:NAME", help="A statistic of the data to condition on.")
@click.option("--bins", type=int, help="The number of ranges into which that statistic is cut.")
@click.option("--length", type=float, help="Also report the sample size for this interval length.")
@click.option("--workers", type=int, help="Run in this many processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--checkpoint", metavar="FILE", help="Save progress here, and resume from it.")
@click.option("--progress/--no-progress", default=None, help="By default, shown for long runs.")
@options.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
def command(**given: Any) -> None:
    """Measure how often intervals cover the true value.

    \b
    objbayes coverage -m weibull --at shape=2,scale=1 -n 10 --of 'quantile(0.1)' --method auto,wald
    """
    from objbayes.api.coverage import coverage
    from objbayes.api.plans import as_design

    model = options.load_model(given["model"], given["fix"])
    design = as_design(
        model, _design(*(given[k] for k in ("design", "formula", "censor_at", "failures")))
    )
    with _executor(given["scheduler"], given["workers"]) as executor:
        study = coverage(
            model,
            at=_true_values(_grid(given["at"]), design.space),
            n=[int(n) if n.isdecimal() else n for n in _items(given["n"])] or None,
            methods={m.rpartition(":")[2]: options.load_prior(m) for m in _items(given["methods"])},
            design=design,
            given=given["given"] and options.load_object(given["given"]),
            rng=given["seed"],
            executor=executor,
            **{
                k: given[k] for k in ("of", "level", "replicates", "bins", "checkpoint", "progress")
            },
        )
    _report(study, given["length"], given["as_json"], given["as_csv"])


def _report(study: Any, length: float | None, as_json: bool, as_csv: bool) -> None:
    """Print the study, even if its grid does not reach the wanted length."""
    sizes, notes = {}, []
    for method in study.methods if length is not None else ():
        try:
            sizes[method] = study.sample_size(length, method)
            notes.append(
                f"{method}: n = {sizes[method]} gives a median length of at most {length:g}."
            )
        except ModelError as error:
            sizes[method] = None
            notes.append(f"{method}: {error}")
    if as_json:
        options.print_json(study.to_dict() | ({"sample_size": sizes} if sizes else {}))
    else:
        click.echo(study.to_csv() if as_csv else study.summary(), nl=not as_csv)
    for note in notes:
        click.echo(note, err=as_json or as_csv)
