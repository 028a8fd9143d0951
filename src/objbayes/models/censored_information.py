"""The Fisher information in one unit that may be censored or truncated."""

import numpy as np

from objbayes.models.censoring import INTERVAL, Scheme
from objbayes.models.model import Model
from objbayes.models.rules import Rule
from objbayes.models.terms import log_probability, tails
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, derivative, variable
from objbayes.numerics.symbolic.distributions import log_beta_cdf

_GAUSS = np.polynomial.legendre.leggauss(48)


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
    log_mass = _range(model, left, right, given)[0]
    hidden = [_range(model, a, b, given)[:, None] for a, b in ((floor, left), (right, ceiling))]
    score = model.memo.get("score", lambda: Program(form.score, form.inputs))
    root, error = np.zeros((len(low), len(form.u), len(form.u))), np.full(len(low), np.inf)

    def integrate(at: Array, rule: Rule, miss: Array) -> None:
        seen = stack([rule.log_weight, *score(*rule.z, *given[:, at])])
        seen[0, :, log_mass[at] == -np.inf] = -np.inf
        cases = np.concatenate([seen, *(x[..., at] for x in hidden)], axis=1)
        shares = np.exp(cases[0] - cases[0].max(0))
        shares /= shares.sum(0)
        scores = np.where((shares > 0) & ((shares > 1e-16) | np.isfinite(cases[1:])), cases[1:], 0)
        mean = (scores * shares).sum(1)  # which is 0 unless there is truncation
        rows = (scores - mean[:, None]) * np.sqrt(shares)
        noise = (np.abs(mean) / np.linalg.norm(rows, axis=1)).max(0)
        root[at] = _triangle(rows)
        error[at] = np.nan_to_num(miss + 1e-15 * noise, nan=np.inf)

    # A smooth density between two finite ends rarely needs an adaptive rule.
    rough = np.ones(len(low), dtype=bool)
    if (at := np.flatnonzero(np.isfinite(high - low) & (low < high) & (not form.discrete))).size:
        rule, miss = _gauss_rule(form.density, given[:, at], low[at], high[at])
        integrate(at, rule, miss**2)
        rough[at] = ~(miss < 1e-5)
    if (at := np.flatnonzero(rough)).size:
        empty = log_mass[at] == -np.inf
        bounds = np.where(empty, 0.0, low[at]), np.where(empty, 1.0, high[at])
        rule = law.rule(given[:, at], bounds=bounds)
        miss = np.where(empty, 0.0, np.abs(logsumexp(rule.log_weight) - log_mass[at]))
        integrate(at, rule, 1e-2 * miss)
    return root, error


def _gauss_rule(density: Program, given: Array, low: Array, high: Array) -> tuple[Rule, Array]:
    """Return a Gauss-Legendre rule on the part of each range that holds its mass.

    Also return the relative size of the density's last two Legendre coefficients.
    """
    nodes, weights = _GAUSS
    edges = np.concatenate([[-1], nodes, [1]])
    for _ in range(3):
        middle, half = (high + low) / 2, (high - low) / 2
        z = middle + half * nodes[:, None]
        values = np.fmax(density(z, *given)[0], -np.inf)
        held = values >= values.max(0) - 36
        low, high = middle + half * edges[[held.argmax(0), -1 - held[::-1].argmax(0)]]
        if held[[0, -1]].all():
            break
    log_weight = values + np.log(weights[:, None] * half)
    last = np.polynomial.legendre.legvander(nodes, len(nodes) - 1)[:, -2:].T
    miss = len(nodes) * np.abs(last @ np.exp(log_weight - logsumexp(log_weight))).sum(0)
    return Rule(z[None], log_weight), miss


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
    root = _triangle(np.where(amplitude > 1e-20, rows, 0.0))
    return root, np.nan_to_num(1e-2 * error, nan=np.inf)


def _triangle(rows: Array) -> Array:
    rows = np.nan_to_num(rows, posinf=0.0, neginf=0.0).transpose(2, 1, 0)
    return np.asarray(np.linalg.qr(np.pad(rows, [(0, 0), (0, rows.shape[2]), (0, 0)]), mode="r"))
