"""The Fisher information in one unit that may be censored or truncated."""

import numpy as np

from objbayes.models.censoring import INTERVAL, Scheme
from objbayes.models.model import Model
from objbayes.models.terms import log_probability, tails
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, derivative, variable
from objbayes.numerics.symbolic.distributions import log_beta_cdf


def _with_gradient(model: Model, value: Expr, *leading: Expr) -> Program:
    form = model.law.form
    return Program([value, *(derivative(value, u) for u in form.u)], [*leading, *form.u, *form.c])


def _range(model: Model, low: Array, high: Array, given: Array) -> Array:
    """Return the log probability of each range (low, high] and its gradient, as (1 + d, P)."""
    a, b = variable("low"), variable("high")

    def make() -> list[Program]:
        cases = tails(model, a)[1], tails(model, b)[0], log_probability(model, INTERVAL, a, b)
        return [_with_gradient(model, case, a, b) for case in cases]

    out = np.zeros((1 + len(model.space), len(low)))
    kind = np.where(low < high, np.isfinite(low) + 2 * np.isfinite(high), -1)
    out[0, kind < 0] = -np.inf
    for k, program in enumerate(model.memo.get("ranges", make), 1):
        if (at := np.flatnonzero(kind == k)).size:
            out[:, at] = stack(program(low[at], high[at], *given[:, at]), at.shape)
    return out


@quietly
def scheme_root(model: Model, given: Array, scheme: Scheme) -> tuple[Array, Array]:
    """Return R (P, d, d), with R'R the information at `given` under `scheme`, and R's error."""
    law, d = model.law, len(model.space)
    standard, location, scale = law.standardised(given)
    ends = (np.vstack([scheme.limits, scheme.window]) - location) / scale
    points, index = np.unique(
        np.nan_to_num(np.vstack([standard, ends]), posinf=np.inf, neginf=-np.inf),
        axis=1,
        return_inverse=True,
    )
    parts = [
        _type_two(model, part[:-4], scheme)
        if scheme.failures
        else type_one_root(model, part[:-4], part[-4:])
        for part in law.blocks(points)
    ]
    root, error = (np.concatenate(x)[index.ravel()] for x in zip(*parts, strict=True))
    frame = stack(law.symmetry.frame(*given[:d]), given[0].shape)
    steps = stack(law.symmetry.placement(*frame)[d:], given[0].shape)
    return root / steps.T[:, None], error


def type_one_root(model: Model, given: Array, ends: Array) -> tuple[Array, Array]:
    """Add the scores of the values that are seen to those of the two censored ranges.

    `ends` holds the limits of censoring and then those of truncation.
    """
    law, form = model.law, model.law.form
    floor, ceiling = ends[2:]
    left, right = np.clip(ends[:2], floor, ceiling)
    low, high = law.bounds(given)
    low, high = np.maximum(low, left + form.discrete), np.minimum(high, right)
    empty = ~(low < high + form.discrete)
    rule = law.rule(given, bounds=(np.where(empty, 0.0, low), np.where(empty, 1.0, high)))
    score = model.memo.get("score", lambda: Program(form.score, form.inputs))
    seen = stack([np.where(empty, -np.inf, rule.log_weight), *score(*rule.z, *given)])
    hidden = [_range(model, a, b, given)[:, None] for a, b in ((floor, left), (right, ceiling))]
    cases = np.concatenate([seen, *hidden], axis=1) - _range(model, floor, ceiling, given)[:, None]
    amplitude = np.exp(0.5 * cases[0])
    rows = np.where(amplitude > 0, cases[1:] * amplitude, 0.0)
    rows[~np.isfinite(rows) & (amplitude < 1e-8)] = 0.0
    size = np.linalg.norm(rows, axis=1)
    error = np.nan_to_num(np.abs((rows * amplitude).sum(1)) / size).max(0)
    error += np.abs((amplitude * amplitude).sum(0) - 1)
    return _triangle(rows), np.nan_to_num(1e-2 * error, nan=np.inf)


def _type_two(model: Model, given: Array, scheme: Scheme) -> tuple[Array, Array]:
    """Integrate the squared gradient of the log hazard over the time that a unit is on test."""
    law, form = model.law, model.law.form
    failures, size = scheme.failures or 0, scheme.size or 0
    if failures == size:
        return law.information_root(given)

    def make() -> tuple[Program, Program]:
        failed, survival = tails(model, form.z[0])
        running = log_beta_cdf(size - failures, failures, survival - failed)
        density = Program([form.logpdf + form.log_jacobian + running], form.inputs)
        return density, _with_gradient(model, form.logpdf - survival, *form.z)

    density, hazard = model.memo.get(("type II", failures, size), make)
    rule = law.rule(given, density)
    amplitude = np.exp(0.5 * rule.log_weight)
    rows = stack(hazard(*rule.z, *given)[1:], amplitude.shape) * amplitude
    error = np.abs((amplitude * amplitude).sum(0) * size / failures - 1)
    return _triangle(np.where(amplitude > 1e-20, rows, 0.0)), np.nan_to_num(
        1e-2 * error, nan=np.inf
    )


def _triangle(rows: Array) -> Array:
    rows = np.nan_to_num(rows, posinf=0.0, neginf=0.0).transpose(2, 1, 0)
    return np.asarray(np.linalg.qr(np.pad(rows, [(0, 0), (0, rows.shape[2]), (0, 0)]), mode="r"))
