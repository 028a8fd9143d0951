"""`objbayes coverage`."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from objbayes.cli import options
from objbayes.cli.designs import design_options, read_design
from objbayes.errors import ModelError

_CONNECT_SECONDS = 10


def _items(texts: Sequence[str]) -> list[str]:
    return [item.strip() for text in texts for item in text.split(",")]


def _grid(texts: Sequence[str]) -> dict[str, float | list[float]]:
    """Read NAME=VALUE, where further values may follow after commas."""
    grid: dict[str, list[float]] = {}
    for text in texts:
        for name, values in options.pairs([text]).items():
            grid.setdefault(name, []).extend(options.number(name, x) for x in values.split(","))
    return {name: values if len(values) > 1 else values[0] for name, values in grid.items()}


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


@contextmanager
def _orderly_interrupt() -> Iterator[None]:
    """Let Ctrl-C unwind, so that a study stops its workers and puts away its progress bar."""
    abrupt = signal.getsignal(signal.SIGINT) is signal.SIG_DFL
    if abrupt:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        if abrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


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
@design_options
@click.option("--given", metavar="FILE.py:NAME", help="A statistic of the data to condition on.")
@click.option("--bins", type=int, help="The number of ranges into which that statistic is cut.")
@click.option("--length", type=float, help="Also report the sample size for this interval length.")
@click.option("--workers", type=int, help="Run in this many processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--checkpoint", metavar="FILE", help="Save progress here, and resume from it.")
@click.option("--progress/--no-progress", default=None, help="By default, shown for long runs.")
@options.json_option
@options.csv_option
def command(**given: Any) -> None:
    """Measure how often intervals cover the true value.

    \b
    objbayes coverage -m weibull --at shape=2,scale=1 -n 10 --of 'quantile(0.1)' --method auto,wald
    """
    if given["as_json"]:
        options.refuse_with("--json", {"--csv": given["as_csv"]})

    from objbayes.api.coverage import coverage

    model = options.load_model(given["model"], given["fix"])
    sizes: list[Any] = [int(n) if n.isdecimal() else n for n in _items(given["n"])]
    design = read_design(given, sizes[0] if len(sizes) == 1 else None)
    with _executor(given["scheduler"], given["workers"]) as executor, _orderly_interrupt():
        study = coverage(
            model,
            at=options.with_vectors(_grid(given["at"]), model),
            n=sizes or None,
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
        options.show(study, as_json, as_csv)
    for note in notes:
        click.echo(note, err=as_json or as_csv)
