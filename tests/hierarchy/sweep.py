"""Seeded awkward problems: `python -m tests.hierarchy.sweep KIND FIRST LAST` counts the outcomes.

A kind is "one" (one outcome), "cells" (multinomials) or "sampled" (the models that are sampled).
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np

import objbayes as ob

from . import exact

LEVELS = np.array([0.001, 0.025, 0.5, 0.975])
EXPECTED = ("answered", "checked", "too little data", "collinear")
PATIENCE = 10  # seconds
PRIORS = ["auto"] * 5 + ["bss", "constant", "reference", "overall_jeffreys", "berger_deely"]
FORMS = ["full", "diagonal", "diagonal", "missing", "df", "raw", "pooled"]


class Fault(Exception):
    """A result that breaks a promise."""


def limits(marginal, low=-np.inf, high=np.inf, worst=1e-3):
    """Return the quantiles at LEVELS, once they and the moments are seen to be possible."""
    x, mean, sd = marginal.ppf(LEVELS), marginal.mean(), marginal.sd()
    if not (np.isfinite(x).all() and (np.diff([low, *x, high]) >= 0).all()):
        raise Fault(f"NaN or out of range: {marginal.name} {x}")
    if not (sd >= 0 and (low <= mean <= high or (sd == np.inf and low == -np.inf))):
        raise Fault(f"impossible moments: {marginal.name} {mean} {sd}")
    if not marginal.error < worst:
        raise Fault(f"large error: {marginal.name} {marginal.error:.1e}")
    return x


def compare(marginal, x, cdf, margin=1):
    """Hold the true cdf to the stated error, allowing for the rounding of each quantile."""
    gap = 4 * np.spacing(np.abs(x)) + 1e-300
    miss = np.maximum(cdf(x - gap) - LEVELS, LEVELS - cdf(x + gap)).max()
    if not miss <= margin * marginal.error:
        raise Fault(f"beyond its error: {marginal.name} {miss:.1e} > {marginal.error:.1e}")


def estimates(rng, m):
    """Draw estimates and standard errors, with ties, outliers and any units and origin."""
    se = 10 ** (rng.choice([0, 0.3, 1, 3, 6]) * rng.uniform(-1, 1, m))
    tau = rng.choice([0, 0.1, 1, 10, 1e3, 1e6])
    y = np.hypot(se, tau) * rng.normal(size=m)
    match rng.integers(8):
        case 0:
            y[:] = y[0]
        case 1:
            y[0] += se[0] * 10 ** rng.uniform(1, 8)
        case 2:
            y = np.round(y)
        case 3:
            se[0] *= 10 ** rng.uniform(-6, 6)
    y += rng.choice([0, 0, 1e3, 1e9]) * se.min()
    unit = 10.0 ** rng.choice([0, 0, -100, -9, 9, 100])
    return unit * y, unit * se


def covariates(rng, m):
    """Draw up to three covariates, which may be nearly collinear, binary or far from 0."""
    x = rng.normal(size=(m, rng.choice([0, 0, 0, 1, 1, 2, 3])))
    match rng.integers(5):
        case 0:
            x[:, 1:] = x[:, :1] + x[:, 1:] * 10 ** rng.uniform(-7, -1)
        case 1:
            x[:, :1] = np.arange(m)[:, None] % 2
    return (x + rng.choice([0, 0, 2000, 1e6])) * 10.0 ** rng.choice([0, 0, -12, 12], x.shape[1])


def one(rng):
    m = rng.choice([1, 2, 3, 3, 4, 4, 5, 6, 8, 12, 30, 100])
    (y, se), x, prior = estimates(rng, m), covariates(rng, m), str(rng.choice(PRIORS))
    yield f"m={m} p={x.shape[1]} {prior} se={se.min():.0e}..{se.max():.0e} range={np.ptp(y):.0e}"
    meta = ob.hierarchical(y, se, covariates=x if x.size else None, prior=prior)
    taus, table = limits(meta["tau"], 0), meta.units()
    if not (np.isfinite(table["mean"]) & (table["low"] <= table["high"])).all():
        raise Fault(f"NaN or out of range: units {table}")
    limits(meta["I2"], 0, 1)
    limits(meta.predict({f"x{j}": value for j, value in enumerate(x[0])}))
    linear = [*meta.parameters[:-1], *(f"theta[{i}]" for i in {0, se.argmin(), se.argmax()})]
    found = {name: limits(meta[name]) for name in linear}
    if meta.prior.shrunk.any() or prior == "bss" or m > 30:
        yield "answered"
    truth = exact.OneOutcome(y, se, x, prior, taus)
    compare(meta["tau"], taus, lambda _: truth.tau(taus))
    for j, (name, at) in enumerate(found.items()):
        cdf, index = (truth.theta, int(name[6:-1])) if "[" in name else (truth.coefficient, j)
        compare(meta[name], at, lambda x, cdf=cdf, index=index: cdf(index, x))
    yield "checked"


def cells(rng):
    listed, n = rng.choice([1, 2, 3, 5, 20, 300]), int(10 ** rng.choice([0, 0.4, 1, 2, 4, 6, 9.9]))
    counts = rng.multinomial(n, rng.dirichlet(np.full(listed, rng.choice([0.02, 0.5, 5, 1e9]))))
    if rng.random() < 0.15:
        counts[:] = max(n // listed, 1)
    size = max(int(listed) + [0, 0, 0, 1, 1000, 10**9, 10**100 - 300][rng.integers(7)], 2)
    rules = ["jeffreys", "reference", "one_over_m", "reference_distance", 1e-100, 1e14]
    prior = (["hierarchical"] * 12 + rules)[rng.integers(18)]
    yield f"n={counts.sum()} in {np.count_nonzero(counts)} of {size:.3g} cells, {prior}"
    table = ob.multinomial(counts, prior, cells=size)
    chosen = {i: table[f"p[{i}]"] for i in (counts.argmin(), counts.argmax())}
    found = {i: limits(cell, 0, 1) for i, cell in chosen.items()}
    if table.counts.unseen:
        limits(table["unseen"], 0, 1)
    if prior != "hierarchical":
        yield "answered"
    points = limits(table["a"], 0)
    if len(set(counts)) > 5 or rng.random() < 0.6:
        yield "answered"
    truth = exact.Cells(counts, size, table.prior.logpdf, points)
    compare(table["a"], points, lambda _: truth.concentration(points))
    for i, at in found.items():
        compare(chosen[i], at, lambda x, i=i: truth.cell(counts[i], x.clip(0, 1)))
    yield "checked"


def sampled(rng):
    m, form = rng.choice([2, 3, 4, 6, 12]), rng.choice(FORMS)
    y, se = np.transpose([estimates(rng, m) for _ in range(2)], (1, 2, 0))
    yield f"m={m} {form} se={se.min(0)}..{se.max(0)} range={np.ptp(y, axis=0)}"
    options, names = {"draws": 2000}, ["mu", "tau", "theta[0]"]
    if form in ("raw", "pooled"):
        groups = np.repeat(np.arange(m), rng.integers(2, 5, m))
        rows = y[groups, 0] + se[groups, 0] * rng.normal(size=len(groups))
        meta = ob.hierarchical(rows, groups=groups, pooled=form == "pooled", **options)
    elif form == "df":
        meta = ob.hierarchical(y[:, 0], se[:, 0], df=rng.choice([1, 3, 50]), **options)
    elif form == "missing":
        y[1:][rng.random(m - 1) < 0.3, 1] = np.nan
        x = covariates(rng, m)
        meta = ob.hierarchical(y, se, covariates=x if x.size else None, **options)
        names = ["mu[1]", "tau[1]", "theta[1,1]"]
    else:
        r = rng.choice([0, 0.5, -0.99]) * (form == "full")
        cov = se[:, None] * se[:, :, None] * np.array([[1, r], [r, 1]])
        meta = ob.hierarchical(y, cov=cov, between=str(form), **options)
        names = ["mu[0]", "tau[0]", "theta[0,0]"]
    mu, tau, theta = (limits(meta[name], worst=0.1) for name in names)
    if form != "diagonal":
        yield "answered"
    # A sampled error may fail once in a hundred; twice the error should never fail.
    truth = exact.OneOutcome(y[:, 0], se[:, 0], np.empty((m, 0)), "auto", tau)
    compare(meta["mu[0]"], mu, lambda x: truth.coefficient(0, x), 2)
    compare(meta["tau[0]"], tau, lambda _: truth.tau(tau), 2)
    compare(meta["theta[0,0]"], theta, lambda x: truth.theta(0, x), 2)
    yield "checked"


KINDS = {"one": one, "cells": cells, "sampled": sampled}


def outcome(kind, seed):
    """Run one case, which yields its description and then its result."""
    case, start = KINDS[kind](np.random.default_rng(seed)), time.process_time()
    label = next(case)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="objbayes")
            result = next(case)
    except ob.ImproperPosteriorError as error:
        return "too little data", f"{label}: {error}"
    except ob.DataError as error:
        return "collinear" if "combination" in str(error) else "refused", f"{label}: {error}"
    except ob.ObjbayesError as error:
        return "refused", f"{label}: {error!s:.70}"
    except Fault as error:
        return f"FAULT: {str(error).partition(':')[0]}", f"{label}: {error}"
    except Exception as error:
        return "FAULT: traceback", f"{label}: {error!r}"
    return (result if time.process_time() - start < PATIENCE else "FAULT: slow"), label


def main(kind, first, last):
    counts = Counter()
    for seed in range(int(first), int(last)):
        result, description = outcome(kind, seed)
        counts[result] += 1
        if result not in EXPECTED:
            print(seed, result, description, flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
