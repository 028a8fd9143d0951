"""Runs the benchmarks named on the command line, or all, and prints a Markdown table for each."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import benchmarks


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


TITLES = {"fit": "One sample", "censored": "Censoring, many groups and many rows", "rstar": "r\\*"}
known = [m.name[6:] for m in iter_modules(benchmarks.__path__) if m.name.startswith("bench_")]
for name in sys.argv[1:] or sorted(known, key=lambda name: name != "fit"):
    print(f"\n### {TITLES.get(name, name.capitalize())}\n")
    print("| Job | objbayes | Baseline | Its time | Ratio | Note |\n|---|---|---|---|---|---|")
    for row in import_module(f"benchmarks.bench_{name}").run():
        cells = [row.job, seconds(row.ours), row.baseline, seconds(row.theirs)]
        print(
            "|",
            " | ".join([*cells, f"{float(f'{row.theirs / row.ours:.3g}'):g}", row.note]),
            "|",
            flush=True,
        )
