"""Seeded data for every family: extreme parameters, ties, outliers and heavy censoring."""

from typing import Any, NamedTuple

import numpy as np
from core.twins import TWINS, family
from scipy import stats

import objbayes as ob

SIZES = [1, 2, 3, 4, 5, 7, 10, 20, 50, 200, 1000]
SOURCES = {name: make for name, (_, make) in TWINS.items()} | {
    "pareto": lambda shape, scale: stats.pareto(shape, scale=scale),
    "uniform": lambda theta: stats.uniform(0, theta),
    "triangular": lambda mode: stats.triang(mode),
    "shifted_exponential": lambda mu, sigma: stats.expon(mu, sigma),
}
# The logarithms of each parameter's range, where they differ from -14 to 14.
LOG_RANGES = {
    "shape": (-1.5, 4),
    "df": (0, 4),
    "a": (-1, 5),
    "b": (-1, 5),
    "kappa": (-2, 6),
    "size": (-2, 4),
}
BOUNDED = ("beta", "von_mises", "bernoulli", "binomial", "triangular", "categorical")
POSITIVE, REAL, UNIT = (0, np.inf), (-np.inf, np.inf), (0, 1)


def _box_cox(rng, n):
    power = rng.uniform(-1, 1.5)
    return np.exp(rng.uniform(-14, 14)) * (1 + power * rng.normal(0, 0.12, n)) ** (1 / power)


def _pairs(rng, n):
    rho, sd = np.tanh(rng.uniform(-3, 3)), np.exp(rng.uniform(-14, 14, 2))
    return sd * rng.multivariate_normal(rng.uniform(-100, 100, 2), [[1, rho], [rho, 1]], n)


def _mixture(rng, n, centre, weight):
    return rng.normal(centre, 1, n) + np.exp(rng.uniform(-2, 3)) * (rng.random(n) < weight)


def _counts(rng, n):
    signal, background = np.exp(rng.uniform(-3, 6, 2))
    return rng.poisson([signal + background, 2 * background], (n, 2))


# The families with no twin in SciPy: a function of (rng, n) for data, and derived quantities.
OTHERS = {
    "box_cox": (_box_cox, {"quantile(0.9)": POSITIVE}),
    "bivariate_normal": (_pairs, {"sigma1 / sigma2": POSITIVE}),
    "signal_background": (_counts, {"signal + background": POSITIVE}),
    "normal_mixture": (lambda rng, n: _mixture(rng, n, 0, 0.5), {"mean": REAL}),
    "two_normals": (lambda rng, n: _mixture(rng, n, rng.normal(0, 100), rng.random()), {}),
    "categorical": (
        lambda rng, n: rng.choice(3, n, p=rng.dirichlet([0.5] * 3)),
        dict.fromkeys(["p[0]", "p[1]", "p[2]"], UNIT),
    ),
}
NAMES = [*SOURCES, *OTHERS]


class Case(NamedTuple):
    name: str
    y: np.ndarray
    event: Any
    quantity: str
    limits: tuple[float, float]
    truth: dict[str, float]

    def __str__(self):
        censored = "" if self.event is None else " censored"
        return f"{self.name} {self.quantity} n={len(self.y)}{censored}"

    def fit(self):
        return ob.fit(model(self.name), self.y, event=self.event)


def model(name):
    return ob.family(name, ratio=2.0) if name == "signal_background" else family(name)


def _truth(name, rng):
    values = {
        key: np.exp(rng.uniform(*LOG_RANGES.get(key, (-14, 14)))) for key in model(name).parameters
    }
    if name == "lognormal":
        return {"mu": rng.uniform(-14, 14), "sigma": np.exp(rng.uniform(-4, 1.2))}
    if name in ("poisson", "negative_binomial"):
        values[next(iter(values))] = np.exp(rng.uniform(-3, 8))
    if name == "inverse_gaussian":
        values["shape"] *= values["mean"]
    if "mu" in values:
        values["mu"] = rng.uniform(-3, 3) * values.get("sigma", 1)
        values["mu"] *= 1e4 if "sigma" in values and rng.random() < 0.3 else 1
    if "xi" in values:
        values["xi"] = rng.uniform(-0.4, 0.7)
    for key in values.keys() & {"p", "mode"}:
        values[key] = 1 / (1 + np.exp(rng.uniform(-5, 5)))
    return values


def _derived(name, source):
    """Return the derived quantities of a family with a twin, each with its range."""
    if name == "von_mises":
        return {"mu": (-2 * np.pi, 2 * np.pi)}
    x, support = source.ppf(0.3), model(name).law.form.domains[0]
    found = {f"cdf({x - (x == source.support()[1]):.17g})": UNIT}
    if not support.discrete:
        found["quantile(0.9)"] = (support.low, support.high)
    if support.discrete or name in ("gamma", "weibull", "lognormal", "beta", "uniform"):
        found["mean"] = POSITIVE
    return found


def case(seed):
    """Return the family, data and quantity of a seed. Seeds take the families in turn."""
    rng, name = np.random.default_rng(seed), NAMES[seed % len(NAMES)]
    truth = _truth(name, rng) if name in SOURCES else {}
    n, event, discrete = rng.choice(SIZES), None, model(name).law.form.discrete
    if name in SOURCES:
        source = SOURCES[name](**truth)
        y, derived = source.rvs(n, random_state=rng).astype(float), _derived(name, source)
    else:
        y, derived = OTHERS[name][0](rng, n).astype(float), OTHERS[name][1]
    mess = rng.choice(["none", "ties", "outlier", "censoring"], p=[0.55, 0.15, 0.15, 0.15])
    if mess == "ties":
        y = rng.choice(y, n)
    elif mess == "outlier" and name not in BOUNDED:
        y[0] = y.max(0) + 30 * np.ptp(y, axis=0)
    elif mess == "censoring" and name not in BOUNDED and y.ndim == 1 and not discrete:
        limit = np.quantile(y, rng.uniform(0.15, 0.6))
        y, event = np.minimum(y, limit), y <= limit
    scalars = {key: d for key, d in model(name).parameters.items() if hasattr(d, "low")}
    limits = {key: (d.low, d.high) for key, d in scalars.items()} | derived
    quantity = str(rng.choice(list(limits)))
    return Case(name, y, event, quantity, limits[quantity], truth)


def shows_too_little(case):
    """Say whether the data show too little for any objective prior to be relied on."""
    name, y = case.name, case.y
    form = model(name).law.form
    if case.event is not None and name in ("normal_mixture", "two_normals"):
        return True  # a component may lie anywhere beyond the limit
    if len(form.u) == 1 or form.discrete:
        return name == "negative_binomial" and not y.any()
    counts = np.unique(y if case.event is None else y[case.event], axis=0, return_counts=True)[1]
    if name in ("cauchy", "student_t") and 2 * counts.max() > len(y):
        return True
    return len(counts) * len(form.z) < len(form.u)
