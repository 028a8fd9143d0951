"""Seeded default fits over all families, some of them checked independently.

`python tests/core/sweep.py FIRST LAST [FAMILY ...]` prints each fault, and then the counts.
"""

import multiprocessing
import signal
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from core import exact
from core.brute import brute_cdf
from core.cases import NAMES, SOURCES, case, shows_too_little

import objbayes as ob

LEVELS = np.array([0.025, 0.5, 0.975])
EXPECTED = ("answered", "too little data", "closed form: within", "dense grid: within")
PATIENCE = 20  # seconds of processor time, after which a fit counts as hung
# A grid does not converge steadily across a kink, a jump or the seam of a circle.
ROUGH = ("laplace", "triangular", "uniform", "pareto", "shifted_exponential", "von_mises")
CLOSED_FORMS = {
    **dict.fromkeys(["normal", "lognormal"], ("mu", "sigma", "quantile(0.9)")),
    "weibull": ("shape", "scale", "quantile(0.9)"),
    "gumbel": ("mu", "sigma"),
    "gamma": ("shape", "mean"),
    "laplace": ("mu",),
    "von_mises": ("kappa",),
    "inverse_gaussian": ("mean",),
    **dict.fromkeys(["exponential", "poisson"], ("rate",)),
    **dict.fromkeys(["bernoulli", "binomial", "geometric"], ("p",)),
}


class Hung(BaseException):
    """Stops a case, past any handler in the library."""


def stop(*_):
    raise Hung


def outcome(seed, stopwatch=lambda: None):
    """Run one case. Return what came of it and a description; call `stopwatch` after the fit."""
    this = case(seed)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="objbayes")
            marginal = this.fit()[this.quantity]
            x = marginal.ppf(LEVELS)
    except ob.ObjbayesError as error:
        return "too little data" if shows_too_little(this) else "REFUSED", f"{this}: {error}"
    except Exception as error:
        return "FAULT: traceback", f"{this}: {error!r}"
    finally:
        stopwatch()
    if not this.limits[0] <= x[0] <= x[1] <= x[2] <= this.limits[1]:
        return "FAULT: NaN or out of range", f"{this}: {x}"
    if not marginal.error < 0.02:
        return "FAULT: error of 0.02 or more", f"{this}: {marginal.error:.2g}"
    return checked(this, marginal, x, by_grid=seed // len(NAMES) % 8 == 0)


def suits_a_grid(this):
    # SciPy's inverse Gaussian quantile takes minutes at extreme parameters.
    slow = (this.name, this.quantity) == ("inverse_gaussian", "quantile(0.9)")
    return this.name in SOURCES and this.name not in ROUGH and len(this.y) <= 50 and not slow


@np.errstate(all="ignore")
def checked(this, marginal, x, by_grid):
    """Compare with a closed form if there is one, or with a dense grid that has converged."""
    usable = (np.abs(x) > 1e-280) & (np.abs(x) < 1e280) & (x < this.limits[1] * (1 - 1e-9))
    plain = this.event is None and marginal.prior.rule == "reference"
    method, doubt = None, 0.0
    if plain and this.quantity in CLOSED_FORMS.get(this.name, ()):
        method, found = "closed form", getattr(exact, this.name)(this.y, this.quantity, x[usable])
    elif by_grid and suits_a_grid(this):
        method, (found, doubt) = "dense grid", brute_cdf(this, marginal.prior, x[usable])
    if not (method and usable.any() and doubt < 1e-4):
        return "answered", str(this)
    miss = np.abs(found - LEVELS[usable]).max()
    verdict = "within" if miss <= marginal.error + 2 * doubt else "BEYOND"
    return f"{method}: {verdict}", f"{this}: {miss:.1e} against {marginal.error:.1e} + {doubt:.0e}"


def timed(seed):
    signal.signal(signal.SIGVTALRM, stop)
    times = [time.process_time()]

    def stopwatch():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        times.append(time.process_time())

    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        result = outcome(seed, stopwatch)
    except Hung:
        result = "FAULT: hung", str(case(seed))
    return seed, *result, times[-1] - times[0]


def main(first, last, *names):
    seeds = [s for s in range(int(first), int(last)) if NAMES[s % len(NAMES)] in (names or NAMES)]
    counts, times = Counter(), []
    with multiprocessing.get_context("spawn").Pool() as pool:
        for seed, result, description, seconds in pool.imap_unordered(timed, seeds, 10):
            counts[result] += 1
            times.append(seconds)
            if result not in EXPECTED or seconds > PATIENCE / 4:
                print(seed, result, description, f"({seconds:.1f} s)", flush=True)
    print(len(times), "fits:", dict(counts))
    print("seconds at the 50%, 90%, 99% and 100% points:", np.percentile(times, [50, 90, 99, 100]))


if __name__ == "__main__":
    main(*sys.argv[1:])
