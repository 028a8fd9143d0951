"""Measures the coverage atlas and writes docs/atlas.md: python -m benchmarks.atlas [FOLDER].

The cases run side by side, in a process for each core. With a folder, each study keeps a
checkpoint there, and an interrupted run resumes.
"""

import multiprocessing
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import objbayes as ob
from objbayes.calibration.processors import cores

SIZES = (5, 10, 30)
METHODS = ("auto", "calibrated", "wald", "profile", "bootstrap")
TAIL = 0.025
PAGE = Path(__file__).parents[1] / "docs" / "atlas.md"


class Case(NamedTuple):
    family: str
    at: dict[str, float]
    of: str
    exact: bool = False  # the default prior is known to match exactly
    limit: float | None = None  # of type I censoring
    effort: float = 1.0  # share of the usual number of replicates

    @property
    def name(self):
        values = ", ".join(f"{name}={value:g}" for name, value in self.at.items())
        censored = "" if self.limit is None else f", censored at {self.limit:g}"
        return f"`{self.of}` in {self.family}({values}){censored}"

    @property
    def discrete(self):
        return ob.family(self.family).law.form.discrete


STANDARD = {"mu": 0, "sigma": 1}
WEIBULL = {"shape": 2, "scale": 1}
GAMMA = {"shape": 2, "rate": 1}
CASES = [
    Case("normal", STANDARD, "mu", exact=True),
    Case("normal", STANDARD, "sigma", exact=True),
    Case("normal", STANDARD, "quantile(0.95)", exact=True),
    Case("exponential", {"rate": 1}, "rate", exact=True),
    Case("weibull", WEIBULL, "shape", exact=True),
    Case("weibull", WEIBULL, "scale", exact=True),
    Case("weibull", WEIBULL, "quantile(0.1)", exact=True),
    Case("lognormal", STANDARD, "quantile(0.9)", exact=True),
    Case("gumbel", STANDARD, "return_level(100)", exact=True),
    Case("logistic", STANDARD, "sigma", exact=True),
    Case("loglogistic", WEIBULL, "quantile(0.1)", exact=True),
    Case("lognormal", {"mu": 0, "sigma": 1.5}, "mean"),
    Case("lognormal", {"mu": 0, "sigma": 0.5}, "mean"),
    Case("loglogistic", WEIBULL, "sf(0.5)"),
    Case("gumbel", STANDARD, "sf(2)"),
    Case("normal", {"mu": 2, "sigma": 1}, "mu / sigma"),
    Case("normal", STANDARD, "sf(1.5)"),
    Case("gamma", GAMMA, "rate"),
    Case("gamma", GAMMA, "shape"),
    Case("gamma", GAMMA, "mean"),
    Case("weibull", WEIBULL, "mean"),
    Case("weibull", WEIBULL, "sf(0.5)"),
    Case("inverse_gaussian", {"mean": 1, "shape": 4}, "mean"),
    Case("beta", {"a": 2, "b": 3}, "mean"),
    Case("von_mises", {"mu": 0, "kappa": 2}, "kappa", effort=0.5),
    Case("exponential", {"rate": 1}, "rate", limit=1.0),
    Case("weibull", WEIBULL, "shape", limit=1.0, effort=0.5),
    Case("weibull", WEIBULL, "quantile(0.1)", limit=1.0, effort=0.5),
    Case("gev", {**STANDARD, "xi": 0.1}, "return_level(100)", effort=0.25),
    Case("bernoulli", {"p": 0.3}, "p"),
    Case("poisson", {"rate": 1}, "rate"),
    Case("geometric", {"p": 0.4}, "mean"),
]
# Methods that share their data sets, and the replicates at n = 10; other sizes have a quarter.
GROUPS = {("auto", "wald", "profile"): 8000, ("calibrated",): 4000, ("bootstrap",): 1000}


def measure(case: Case, n: int, folder: Path | None = None) -> dict[str, Any]:
    """Return each method's `Coverage`."""
    results = {}
    for number, (methods, replicates) in enumerate(GROUPS.items()):
        label = re.sub(r"[^\w.]+", "_", f"{case.name} {n} {methods[0]}").strip("_")
        study = ob.coverage(
            case.family,
            at=case.at,
            n=n,
            of=case.of,
            methods=methods,
            design=None if case.limit is None else ob.TypeI(case.limit),
            replicates=int(replicates * case.effort / (1 if n == 10 else 4)),
            rng=[CASES.index(case), n, number],
            executor="serial",
            progress=False,
            checkpoint=folder and folder / f"{label}.json",
        )
        results |= {method: study[method] for method in methods}
    return results


def tails(result):
    """Return the two rates of missing, among the replicates that gave an interval, and their se."""
    given = max(1 - result.failed_share, 1e-300)
    rates = np.array([result.below, result.above]) / given
    return rates, np.array([result.below_se, result.above_se]) / given


def cell(result):
    if result.failed == result.replicates:
        return "all failed"
    below, above = 100 * tails(result)[0]
    failed = f" [{100 * result.failed_share:.2g}%]" if result.failed else ""
    return f"{below:.1f} / {above:.1f}{failed}"


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)
    )


def mean_error(results, n, method, cases):
    return 100 * np.mean([np.abs(tails(results[c.name, n][method])[0] - TAIL) for c in cases])


def page(results):
    continuous = [case for case in CASES if not case.discrete]
    errors = [
        [str(n), *(f"{mean_error(results, n, m, continuous):.2f}" for m in METHODS)] for n in SIZES
    ]
    outside = []
    for case in continuous:
        for side, rate, se in zip(
            ("below", "above"), *tails(results[case.name, 10]["calibrated"]), strict=True
        ):
            if abs(rate - TAIL) > 0.005 + 2 * se:
                outside.append(f"{case.name}, {side}: {100 * rate:.1f}% (se {100 * se:.1f})")
    sections = []
    for n in (10, 5, 30):
        rows = []
        for case in CASES:
            found = results[case.name, n]
            kind = "exact" if case.exact else "discrete" if case.discrete else ""
            ratio = found["calibrated"].length / found["auto"].length
            se = 100 * max(tails(found["calibrated"])[1])
            rows.append(
                [case.name, kind, *(cell(found[m]) for m in METHODS), f"{se:.2f}", f"{ratio:.2f}"]
            )
        sections += [
            f"## n = {n}",
            table(["Quantity and model", "Kind", *METHODS, "se", "Length"], rows),
        ]
    counts = list(GROUPS.values())
    lighter = "; ".join(f"{c.name}, {c.effort:g}" for c in CASES if c.effort != 1)
    text = [
        "# Coverage atlas",
        "How often the true value falls below / above a 95% interval, in per cent, for "
        f"{len(CASES)} cases of a model and a quantity. Each figure should be 2.5.",
        "`python -m benchmarks.atlas` measures them all and writes this page. "
        "[Coverage](coverage.md) describes the methods.",
        "## Summary",
        f"Points between a tail and 2.5%, on average over the {len(continuous)} continuous cases:",
        table(["n", *METHODS], errors),
        "These include Monte Carlo error, which alone gives about 0.15 for `auto` and 0.3 for "
        "`calibrated` at n = 10, and twice that at the other sizes.",
        f"At n = 10, {2 * len(continuous) - len(outside)} of the {2 * len(continuous)} calibrated "
        "tails are within 0.5 points of 2.5%, allowing two standard errors."
        + (" The others:\n\n" + "\n".join(f"- {line}" for line in outside) if outside else ""),
        "## Reading the tables",
        "- A figure in brackets is the share of replicates for which the method gave no interval. "
        "The tails are shares of the rest.\n"
        "- Kind is `exact` where the default prior is known to match exactly. On `discrete` data "
        "no method can have tails of exactly 2.5%.\n"
        "- se is the larger Monte Carlo error of the two calibrated tails, and Length is the "
        "median length of the calibrated interval over that of the default.\n"
        f"- At n = 10 there are {counts[0]:,} replicates for `auto`, `wald` and `profile`, "
        f"{counts[1]:,} for `calibrated` and {counts[2]:,} for `bootstrap`. Other sizes have a "
        "quarter as many, and discrete data are enumerated where they can be. The costly cases "
        f"have a share of these numbers: {lighter}.",
        *sections,
    ]
    return "\n\n".join(text) + "\n"


def measure_sizes(case: Case, folder: Path | None) -> dict[tuple[str, int], dict[str, Any]]:
    """Measure one case at every size, in one process, which then derives its prior only once."""
    results = {}
    for n in SIZES:
        found = results[case.name, n] = measure(case, n, folder)
        print(n, case.name, *map(cell, found.values()), sep=" | ", flush=True)
    return results


def main(folder=None):
    if folder is not None:
        (folder := Path(folder)).mkdir(exist_ok=True)
    costly_first = sorted(CASES, key=lambda case: case.effort)
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        parts = pool.imap_unordered(partial(measure_sizes, folder=folder), costly_first)
        results = {key: found for part in parts for key, found in part.items()}
    PAGE.write_text(page(results), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
