"""Seeded default fits over all families, with extreme parameters and messy data.

`python tests/core/sweep.py FIRST LAST [FAMILY ...]` prints each fault, and then the counts.
"""

import signal
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from core import exact
from core.twins import TWINS, family, twin

import objbayes as ob

LEVELS = np.array([0.025, 0.5, 0.975])
EXPECTED = ("answered", "too little data", "checked: within its error")
PATIENCE = 10  # seconds of processor time
SIZES = [1, 2, 3, 4, 5, 7, 10, 20, 50, 200, 1000]
# The logarithms of each parameter's range, where they differ from -14 to 14.
LOG_RANGES = {
    "shape": (-1.5, 4),
    "df": (0, 4),
    "a": (-1, 5),
    "b": (-1, 5),
    "kappa": (-2, 6),
    "size": (-2, 4),
}
CHECKED = {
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


def truth(name, rng):
    values = {key: np.exp(rng.uniform(*LOG_RANGES.get(key, (-14, 14)))) for key in TWINS[name][0]}
    if name == "lognormal":
        return {"mu": rng.uniform(-14, 14), "sigma": np.exp(rng.uniform(-4, 1.2))}
    if name in ("poisson", "negative_binomial"):
        values[next(iter(values))] = np.exp(rng.uniform(-3, 8))
    if name == "inverse_gaussian":
        values["shape"] *= values["mean"]
    if "mu" in values:
        values["mu"] = (
            rng.uniform(-3, 3)
            * values.get("sigma", 1)
            * (1e4 if "sigma" in values and rng.random() < 0.3 else 1)
        )
    if "xi" in values:
        values["xi"] = rng.uniform(-0.4, 0.7)
    if "p" in values:
        values["p"] = 1 / (1 + np.exp(rng.uniform(-5, 5)))
    return values


def case(seed):
    """Return a family, data, any event indicators, a quantity, and the quantity's range."""
    rng = np.random.default_rng(seed)
    name = list(TWINS)[seed % len(TWINS)]
    source, n = twin(name, **truth(name, rng)), rng.choice(SIZES)
    y, discrete = source.rvs(n, random_state=rng).astype(float), hasattr(source, "pmf")
    bounded, event = name in ("beta", "von_mises", "bernoulli", "binomial"), None
    mess = rng.choice(["none", "ties", "outlier", "censoring"], p=[0.55, 0.15, 0.15, 0.15])
    if mess == "ties":
        y = rng.choice(y, n)
    elif mess == "outlier" and not bounded:
        y[0] = y.max() + 30 * np.ptp(y)
    elif mess == "censoring" and not (bounded or discrete):
        limit = np.quantile(y, rng.uniform(0.15, 0.6))
        y, event = np.minimum(y, limit), y <= limit
    domain = family(name).law.form.domains[0]
    ranges = {key: (d.low, d.high) for key, d in family(name).parameters.items()}
    if name == "von_mises":
        ranges["mu"] = (-2 * np.pi, 2 * np.pi)
    else:
        x = source.ppf(0.3)
        ranges[f"cdf({x - (x == source.support()[1]):.17g})"] = (0, 1)
        if not discrete:
            ranges["quantile(0.9)"] = (domain.low, domain.high)
        if discrete or name in ("gamma", "weibull", "lognormal", "beta"):
            ranges["mean"] = (0, np.inf)
    quantity = rng.choice(list(ranges))
    return name, y, event, str(quantity), ranges[quantity]


def may_be_improper(name, y, event):
    """Say whether the data show too little for any objective prior to be relied on."""
    seen = y if event is None else y[event]
    if len(TWINS[name][0]) == 1 or hasattr(twin(name), "pmf"):
        return name == "negative_binomial" and not y.any()
    counts = np.unique(seen, return_counts=True)[1]
    if name in ("cauchy", "student_t") and 2 * counts.max() > len(y):
        return True
    return len(counts) < len(TWINS[name][0])


def outcome(seed):
    """Run one case. Return what came of it, and a description."""
    name, y, event, quantity, (low, high) = case(seed)
    label = f"{name} {quantity} n={len(y)}{'' if event is None else ' censored'}"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="objbayes")
            marginal = ob.fit(family(name), y, event=event)[quantity]
            x = marginal.ppf(LEVELS)
    except ob.ObjbayesError as error:
        excused = may_be_improper(name, y, event) or isinstance(error, ob.DataError)
        return "too little data" if excused else "refused", f"{label}: {error}"
    except Exception as error:
        return "FAULT: traceback", f"{label}: {error!r}"
    if not low <= x[0] <= x[1] <= x[2] <= high:
        return "FAULT: NaN or out of range", f"{label}: {x}"
    if not marginal.error < 0.02:
        return "FAULT: error of 0.02 or more", f"{label}: {marginal.error:.2g}"
    finite = (np.abs(x) > 1e-280) & (np.abs(x) < 1e280)
    if event is None and quantity in CHECKED.get(name, ()) and marginal.prior.rule == "reference":
        with np.errstate(all="ignore"):
            miss = np.abs(getattr(exact, name)(y, quantity, x[finite]) - LEVELS[finite]).max()
        within = "within" if miss <= marginal.error else "BEYOND"
        return f"checked: {within} its error", f"{label}: {miss:.1e} against {marginal.error:.1e}"
    return "answered", label


class TooSlow(BaseException):
    """Stops a case, past any handler in the library."""


def stop(*_):
    raise TooSlow


def main(first, last, *names):
    signal.signal(signal.SIGVTALRM, stop)
    counts = Counter()
    for seed in range(int(first), int(last)):
        if names and list(TWINS)[seed % len(TWINS)] not in names:
            continue
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            result, description = outcome(seed)
        except TooSlow:
            name, y, _, quantity, _ = case(seed)
            result, description = f"stopped after {PATIENCE} s", f"{name} {quantity} n={len(y)}"
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        counts[result] += 1
        if result not in EXPECTED:
            print(seed, result, description, flush=True)
        if counts.total() % 50 == 0:
            print("to seed", seed, dict(counts), flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
