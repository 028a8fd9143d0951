"""The command line, reading files, and the ways in which a result is shared."""

import io
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import objbayes as ob
from benchmarks.harness import Row, process, warm
from objbayes.cli.files import read_sheet


def command(words, repeats=2):
    return process("-m", "objbayes", *words.split(), repeats=repeats)


def drawn(draw):
    figure = Figure(layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(io.BytesIO(), format="svg")


def commands(folder, rng):
    lives = 80 * rng.weibull(2, 1_000_000)
    table = pd.DataFrame({"unit": np.arange(len(lives)), "batch": np.arange(len(lives)) // 20})
    table["hours"] = lives.round(4)
    for name, rows in (("small", 23), ("groups", 20_000), ("large", len(table))):
        table[:rows].to_csv(folder / f"{name}.csv", index=False)
    bare, lifetimes = process("-c", "import jax", repeats=5), "-m weibull --y hours"
    for job, words in {
        "fit --by, 1,000 groups": f"fit {folder}/groups.csv {lifetimes} --by batch",
        "fit --formula": "fit example:motorettes -m weibull --formula time~temp --event event",
        "prior": "prior weibull",
        "coverage, 1,000 replicates": "coverage -m weibull --at shape=2,scale=1 -n 10 "
        "--replicates 1000",
    }.items():
        yield Row(f"`objbayes {job}`, whole process", command(words), "`import jax`", bare)
    ours = command(f"fit {folder}/small.csv {lifetimes} --report {folder}/page.html", 1)
    imports = process("-c", "import jax, matplotlib.figure, sympy", repeats=1)
    yield Row("`objbayes fit --report`, whole process", ours, "importing its libraries", imports)
    large = str(folder / "large.csv")
    ours = warm(lambda _: read_sheet(large).numbers("hours", "--y"), 1)
    yield Row("reading 1,000,000 rows", ours, "pandas", warm(lambda _: pd.read_csv(large), 3))


def sharing(folder, rng):
    fits = [ob.fit("weibull", 80 * rng.weibull(2, 23)) for _ in range(6)]
    summary = warm(lambda i: fits[i].summary(), 5)
    line = warm(lambda _: drawn(lambda ax: ax.plot([0, 1])), 5)
    for kind in ("posterior", "probability", "joint"):
        ours = warm(lambda i, kind=kind: drawn(lambda ax: fits[i].plot(kind, ax=ax)), 5)
        yield Row(f"{kind} plot, saved as SVG", ours, "Matplotlib, one line", line)
    ours = warm(lambda i: fits[i].report(folder / "page.html"), 2)
    yield Row("report", ours, "Matplotlib, 8 plots of one line", 8 * line, "with coverage")
    for job, share in {
        "to_frame": lambda fit: fit.to_frame(),
        "to_arviz, 4,000 draws": lambda fit: fit.to_arviz(),
        "pickling and loading": lambda fit: pickle.loads(pickle.dumps(fit)),
        "export to Stan": lambda fit: fit["shape"].prior.export("stan"),
    }.items():
        yield Row(job, warm(lambda i, f=share: f(fits[i]), 5), "the fit's summary", summary)


def run():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder), rng)
        yield from sharing(Path(folder), rng)
