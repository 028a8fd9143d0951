"""One-sided coverage and cost of the priors that "auto" could use on designs.

Run `python -m benchmarks.study_regression`. It prints the tables of docs/regression.md and
docs/censoring.md.
"""

import sys
import time
from contextlib import suppress

import jax.numpy as jnp
import numpy as np

import objbayes as ob

GRID = np.linspace(-1, 1, 5)
GLMS = [
    ("logistic, n = 20", "bernoulli", np.repeat(GRID, 4), 0.0, 1.0),
    ("logistic, n = 50, rare", "bernoulli", np.repeat(GRID, 10), -2.0, 1.0),
    ("Poisson, n = 10", "poisson", np.repeat(GRID, 2), 0.0, 1.0),
    ("Poisson, n = 20, sparse", "poisson", np.repeat(GRID, 4), -1.0, 1.0),
]


def tails(result):
    """Write the percentages of samples in which the truth fell below and above the interval."""
    failed = f" ({result.failed} failed)" if result.failed else ""
    return f"{100 * result.below:.1f} / {100 * result.above:.1f}{failed}"


def derivable(rule, coefficients, designs=10):
    """Count the random logistic designs on which a rule gives a prior, and time the attempts."""
    rng, found, start = np.random.default_rng(0), 0, time.process_time()
    for _ in range(designs):
        table = {f"x{j}": rng.normal(size=30) for j in range(1, coefficients)}
        with suppress(ob.NoPriorError):
            ob.prior("bernoulli", rule, of="x1", design=ob.design(table, formula="~ ."))
            found += 1
    return f"{found} of {designs}, {(time.process_time() - start) / designs:.3f} s each"


def costs():
    """Compare how often, and how fast, each prior can be derived."""
    derivable("reference", 2, 1)
    print("| Coefficients | reference | Jeffreys |")
    for count in (2, 3, 5):
        print(f"| {count} | {derivable('reference', count)} | {derivable('jeffreys', count)} |")


def glms(replicates):
    """Compare the two-group reference prior, Jeffreys' prior and Wald's interval for a slope."""
    print("| Model | intercept, slope | reference | Jeffreys | Wald |")
    for label, family, x, intercept, slope in GLMS:
        study = ob.coverage(
            family,
            at={"Intercept": intercept, "x": slope},
            of="x",
            design=ob.design({"x": x}, formula="~ x"),
            methods=["reference", "jeffreys", "wald"],
            replicates=replicates,
            exact=False,
            executor="serial",
            rng=0,
        )
        cells = " | ".join(tails(study[method]) for method in study.methods)
        print(f"| {label} | {intercept:g}, {slope:g} | {cells} |")


def type_one(replicates):
    """Compare priors for Weibull samples of 20 that are censored at a fixed time."""
    methods = {
        "complete data": lambda shape, scale: -jnp.log(shape * scale),
        "grouped reference": "grouped_reference",
        "Jeffreys": "jeffreys",
    }
    print(f"| Expected failures | quantity | {' | '.join(methods)} |")
    for failures in (5, 10):
        for quantity in ("shape", "quantile(0.1)"):
            study = ob.coverage(
                "weibull",
                at={"shape": 1.0, "scale": 1.0},
                n=20,
                of=quantity,
                design=ob.TypeI(-np.log1p(-failures / 20)),
                methods=methods,
                replicates=replicates,
                executor="serial",
                rng=0,
            )
            cells = " | ".join(tails(study[method]) for method in methods)
            print(f"| {failures} | {quantity} | {cells} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    glms(count)
    costs()
    type_one(count)
