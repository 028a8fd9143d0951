"""The coverage of each prior that "auto" may choose, where the reference prior does not serve.

Run as `python -m benchmarks.auto_order [replicates]`. It prints the table of docs/priors.md.
"""

import sys

import objbayes as ob

RULES = ["reference", "independence_jeffreys", "jeffreys", "proper_shapes"]
# family, true parameters, n, quantity, methods, and the share of the replicates that it is given
CASES = [
    ("beta", {"a": 2, "b": 5}, 10, "a", ["iterated_reference", *RULES[1:3]], 1),
    ("beta", {"a": 2, "b": 5}, 10, "mean", RULES[:3], 1),
    ("negative_binomial", {"mean": 8, "size": 2}, 20, "mean", RULES[1:3], 1),
    ("negative_binomial", {"mean": 8, "size": 2}, 20, "size", RULES[1:3], 1),
    ("gamma", {"shape": 2, "rate": 1}, 10, "cdf(1)", RULES[1:3], 0.25),
    ("gpd", {"sigma": 1, "xi": 0.1}, 30, "quantile(0.99)", RULES, 0.5),
    ("student_t", {"mu": 0, "sigma": 1, "df": 4}, 30, "mu", [RULES[0], RULES[3]], 1),
    ("gev", {"mu": 0, "sigma": 1, "xi": 0.1}, 30, "return_level(100)", ["auto", RULES[3]], 0.1),
]


def main(replicates=2000, *families):
    for family, at, n, of, methods, share in CASES:
        if families and family not in families:
            continue
        count = int(int(replicates) * share)
        study = ob.coverage(family, at=at, n=n, of=of, methods=methods, replicates=count, rng=0)
        cells = [
            f"{name} {100 * r.below:.1f} / {100 * r.above:.1f} ({r.failed} failed)"
            for name, r in ((name, study[name]) for name in methods)
        ]
        print(f"| {family}, n = {n} | {of} | {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
