"""Prints the tables of risk and coverage in docs/hierarchical-studies.md."""

import numpy as np

import objbayes as ob
from objbayes.hierarchy.normal import reml
from objbayes.hierarchy.normal.posterior import Mixtures

METHODS = {"default": "auto", "(37)": "bss", "constant": "constant", "REML": "reml"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(
        "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines),
        end="\n\n",
        flush=True,
    )


def one_outcome(m=10, p=3, replicates=4000):
    """The mean squared error and coverage of θ, with p covariates."""
    covariates = np.random.default_rng(0).normal(size=(m, p))
    meta = ob.hierarchical(np.zeros(m), np.linspace(0.7, 1.4, m), covariates=covariates)
    at = [
        {"mu": mu, "tau": [0.3, 1.5], **{f"x{j}": slope for j in range(p)}}
        for mu, slope in [(0, 0), (0, 2), (100, 0)]
    ]
    study = meta.coverage("theta", at=at, methods=METHODS, replicates=replicates, progress=False)
    rows = [
        [
            *(f"{point.setting[name]:g}" for name in ("mu", "x0", "tau")),
            *(f"{r.mse:.3f} ({100 * r.coverage:.0f}%)" for r in point.results.values()),
        ]
        for point in study.points
    ]
    table(["mu", "slopes", "tau", *METHODS], rows)
    print(f"Largest standard error: {max(study[name].mse_se.max() for name in METHODS):.3f}\n")


def three_outcomes(m=10, k=3, replicates=150):
    """The same error with three outcomes, averaged over every θ of each data set."""
    rng, rows = np.random.default_rng(0), []
    for tau in (0.3, 1):
        errors = np.empty((replicates, len(METHODS)))
        for error in errors:
            theta = tau * rng.normal(size=(m, k))
            x = theta + rng.normal(size=(m, k))
            for i, method in enumerate(METHODS.values()):
                prior = "auto" if method == "reml" else method
                meta = ob.hierarchical(x, 1.0, prior=prior, draws=512)
                if method == "reml":
                    mixtures = Mixtures(reml.plugged_in(meta.model, False), np.zeros(1))
                else:
                    mixtures = meta.posterior.mixtures
                means = np.array([mixtures.effects(np.arange(m), j).means() for j in range(k)])
                error[i] = np.mean((means.T - theta) ** 2)
        se = (errors - errors[:, :1]).std(0).max() / replicates**0.5
        rows.append([tau, *(f"{x:.3f}" for x in errors.mean(0)), f"{se:.3f}"])
    table(["tau", *METHODS, "s.e. of a difference"], rows)


def five_studies(replicates=20_000):
    """Where the mean falls, against 95% intervals from five studies."""
    meta = ob.hierarchical(np.zeros(5), np.linspace(0.5, 1.5, 5))
    methods = {
        "default": "auto",
        "calibrated": "calibrated",
        "reference": "reference",
        "REML": "reml",
    }
    at = {"mu": 0, "tau": [0, 0.5, 1, 2, 5]}
    study = meta.coverage("mu", at=at, methods=methods, replicates=replicates, progress=False)
    rows = [
        [
            f"{point.setting['tau']:g}",
            *(
                f"{100 * r.below:.1f} / {100 * r.above:.1f} ({r.length:.1f})"
                for r in point.results.values()
            ),
        ]
        for point in study.points
    ]
    table(["tau", *methods], rows)


if __name__ == "__main__":
    five_studies()
    three_outcomes()
    one_outcome()
