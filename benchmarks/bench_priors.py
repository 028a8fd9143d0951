"""Deriving a prior from a bare log density, tracing included, against NumPyro's whole process."""

from dataclasses import replace

import objbayes as ob
from benchmarks.harness import Row, warm
from benchmarks.peers import numpyro_weibull_process

# label, family, quantity, and the share of NumPyro's time that is the target
JOBS = [
    ("Weibull 10% point (factorises)", ob.family("weibull"), "quantile(0.1)", 1 / 3),
    ("gamma mean (factorises)", ob.family("gamma"), "shape / rate", 1 / 3),
    ("Student t df (factorises)", ob.family("student_t"), "df", 1 / 3),
    ("Poisson signal (limit)", ob.family("signal_background", ratio=2), "signal", 1),
    ("beta mean (limit)", ob.family("beta"), "a / (a + b)", 1),
]


def derive(model, of):
    """Start from a copy of the model that has no closed forms and remembers nothing."""
    bare = replace(model, logcdf=None, logsf=None, quantile=None, mean=None, sd=None)
    return ob.prior(bare, "reference", of=of).logpdf(**dict.fromkeys(model.parameters, 1.5))


def run():
    for label, model, of, share in JOBS:
        ours = warm(lambda _, model=model, of=of: derive(model, of), repeats=3)
        note = f"target: a ratio of {1 / share:g}"
        yield Row(
            f"reference prior, {label}", ours, "NumPyro process", numpyro_weibull_process(), note
        )
