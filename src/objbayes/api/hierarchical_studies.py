"""Coverage, risk and calibration of normal hierarchical models, by simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from objbayes.api.hierarchical import Hierarchy
from objbayes.api.study import Study, run_study
from objbayes.calibration.experiment import Experiment, Trial, seed_of
from objbayes.calibration.grids import MOST_POINTS
from objbayes.calibration.samples import SMALLEST_TAIL
from objbayes.calibration.tally import Limits
from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.hierarchy.formulas import Formula, Term
from objbayes.hierarchy.hyperpriors.rules import RULES
from objbayes.hierarchy.normal import reml
from objbayes.hierarchy.normal.mixture import NormalMixture, Rescaled
from objbayes.hierarchy.normal.posterior import Posterior
from objbayes.hierarchy.normal.simulation import Simulated, simulate
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Distribution

_TOLERANCE = 1e-4  # of each simulated posterior
_BEYOND = 500  # simulated data sets outside a calibrated interval
_STUDY_DRAWS = 1024
_EVERY_UNIT = "theta"


def _batched(meta: Hierarchy) -> bool:
    return meta.k == 1 and meta.data.noise is None


def _chunk(meta: Hierarchy) -> int:
    """Return how many data sets to solve at once."""
    size = meta.m * (1 + meta.model.design.shape[2]) ** 2 + 5000 * meta.prior.shrunk.sum()
    return int(np.clip(2_000_000 // size, 1, 1000)) if _batched(meta) else 10


def _require_calibratable(meta: Hierarchy, linear: bool) -> None:
    if not (_batched(meta) and linear):
        raise ModelError(
            "Calibration serves one outcome with known variances, and a quantity that rises or "
            "falls with a linear function of the coefficients, theta and new. Measure the coverage "
            "of anything else with .coverage()."
        )


def _simulated_levels(
    meta: Hierarchy, what: Term | Formula, beta: Array, tau: float, p: Array, count: int, seed: int
) -> Array:
    """Return p-quantiles of the posterior cdf at the truth, for data drawn at (β, tau)."""
    rng, step, values = np.random.default_rng(seed), _chunk(meta), []
    for _ in range(0, count, step):
        data = simulate(meta.data, meta.model.design, beta, np.full((1, 1), tau**2), step, rng)
        found = Posterior(meta.model, meta.prior, x=data.x, tolerance=_TOLERANCE).without_draws(
            what
        )
        assert found is not None
        values.append(found.tails(np.broadcast_to(what.value(data.truth), (1, step)))[0, 0])
    cdf = np.concatenate(values)
    if not meta.prior.shrunk.any():  # data reflected about the truth are equally likely
        cdf = np.append(cdf, 1 - cdf)
    return np.asarray(np.nanquantile(cdf, p))


@quietly
def calibrated_levels(meta: Hierarchy, what: Term | Formula, p: Array, rng: Any) -> Array:
    """Return the levels whose quantiles cover with probabilities p, at the posterior medians."""
    _require_calibratable(meta, what.linear is not None)
    inner = (p > 1e-12) & (p < 1 - 1e-12)
    if (tail := np.minimum(p, 1 - p)[inner].min(initial=0.5)) < 0.999 * SMALLEST_TAIL:
        raise ModelError(
            f"A tail of {tail:.2g} is too small to calibrate by simulation; the limit is "
            f"{SMALLEST_TAIL}. Use a lower level, or leave out calibrate=True."
        )
    count = int(min(_BEYOND / (2 * tail), 100_000))
    if count * meta.m > 2e8:
        raise ModelError(
            f"With {meta.m:,} units calibration would take minutes and change nothing. Leave out "
            "calibrate=True."
        )
    beta = np.array([meta[name].median() for name in meta.model.coefficients])
    levels = _simulated_levels(meta, what, beta, meta["tau"].median(), p, count, seed_of(rng))
    return np.where(inner, levels, p)


@dataclass(frozen=True)
class _Chunk:
    """Simulated data sets, each with the unit and outcome that "theta" means in it."""

    data: Simulated
    cells: Array

    def name(self, of: str, i: int) -> str:
        unit, outcome = divmod(int(self.cells[i]), k := self.data.x.shape[1])
        return (
            of if of != _EVERY_UNIT else f"theta[{unit},{outcome}]" if k > 1 else f"theta[{unit}]"
        )


@quietly
def _source(
    meta: Hierarchy,
    of: str,
    beta: Array,
    v: Array,
    start: int,
    count: int,
    rng: np.random.Generator,
) -> Trial:
    data = simulate(meta.data, meta.model.design, beta, v, count, rng)
    cells = (start + np.arange(count)) % (meta.m * meta.k)
    if of == _EVERY_UNIT:
        truth = data.theta.reshape(-1, count)[cells, np.arange(count)]
    else:
        truth = np.broadcast_to(meta.names.read(of).value(data.truth), count)
    return Trial(_Chunk(data, cells), truth)


def _answers(found: Distribution, p: Array, truth: Array) -> Array:
    """Return the limits, an estimate and the cdf at the truth, or NaN where there are none."""
    low, middle, high = found.quantile(p * np.ones(len(truth)))
    estimate = found.means() if isinstance(found, NormalMixture) and found.tail > 1 else middle
    answers = np.array([low, high, estimate, found.tails(truth[None])[0, 0]])
    return np.where(np.isfinite(found.error), answers, np.nan)


def _by_reml(meta: Hierarchy, of: str, x: Array | None = None, rows: Any = None) -> Distribution:
    given, none = reml.plugged_in(meta.model, meta.prior.diagonal, x), np.zeros(1)
    if of == _EVERY_UNIT:
        weight, mean, sd, shift = given.effects(rows, 0)
        return NormalMixture(weight, mean, sd, shift, none)
    what = meta.names.read(of)
    assert what.linear is not None
    weight, mean, sd, shift = given.linear(what.linear)
    if isinstance(what, Term) or what.affine is None:
        return NormalMixture(weight, mean, sd, shift, none)
    return Rescaled(
        NormalMixture(weight, mean, sd, shift + what.affine[1], none), what.quantity.scale
    )


@quietly
def _method(
    meta: Hierarchy, of: str, kind: str, trial: Trial, level: float, rng: np.random.Generator
) -> Limits:
    """Answer for every replicate: all at once where that can be done, and otherwise one by one."""
    chunk, truth = trial.data, np.asarray(trial.truth)
    p = np.array([[(1 - level) / 2], [0.5], [(1 + level) / 2]])
    found: Distribution | None = None
    if _batched(meta) and kind == "reml":
        found = _by_reml(meta, of, chunk.data.x, chunk.cells)
    elif _batched(meta):
        posterior = Posterior(meta.model, meta.prior, x=chunk.data.x, tolerance=_TOLERANCE)
        if of == _EVERY_UNIT:
            found = posterior.effects(chunk.cells, 0)
        else:
            found = posterior.without_draws(meta.names.read(of))
        if kind == "calibrated":
            p = _shared_levels(meta, of, posterior, p[:, 0], rng)
    if found is not None:
        low, high, estimate, cdf = _answers(found, p, truth)
        return Limits(low, high, estimate, None if kind == "calibrated" else cdf)
    answers, failures = np.full((4, len(truth)), np.nan), {}
    for i in range(len(truth)):
        try:
            draws = meta.options.draws or _STUDY_DRAWS
            fit = meta.refit(chunk.data.member(i), draws=draws, seed=seed_of(rng))
            name = chunk.name(of, i)
            found = _by_reml(fit, name) if kind == "reml" else fit[name].distribution
            answers[:, i] = _answers(found, p, truth[i : i + 1])[:, 0]
        except ObjbayesError as error:
            failures[i] = f"{type(error).__name__}: {error}"
    return Limits(answers[0], answers[1], answers[2], answers[3], failures)


def _shared_levels(
    meta: Hierarchy, of: str, posterior: Posterior, p: Array, rng: np.random.Generator
) -> Array:
    """Calibrate a chunk: simulate at a few values of tau, and interpolate at each one's median."""
    tau = posterior.without_draws(meta.names.read("tau"))
    assert tau is not None
    beta = posterior.engine.frame.origin
    fitted = np.log(tau.quantile(np.full((1, beta.shape[1]), 0.5))[0])
    grid, seed = np.nanquantile(fitted, [0.0, 0.05, 0.25, 0.6, 0.95]), seed_of(rng)
    what, count = meta.names.read(of), int(25 / max(p[0], SMALLEST_TAIL))
    scores = [
        ndtri(_simulated_levels(meta, what, beta.mean(1), np.exp(u), p, count, seed)) for u in grid
    ]
    levels = np.array([ndtr(np.interp(fitted, grid, row)) for row in np.transpose(scores)])
    levels[1] = 0.5
    return levels


def _methods(meta: Hierarchy, of: str, methods: Any) -> dict[str, Callable[..., Limits]]:
    linear = of == _EVERY_UNIT or meta.names.read(of).linear is not None
    if methods is None:
        own = "user" if callable(meta.options.prior) else meta.options.prior
        usual = linear and meta.options.levels == 2
        methods = {own: meta.options.prior, **({"reml": "reml"} if usual else {})}
    if not isinstance(methods, Mapping):
        listed = [methods] if isinstance(methods, str) or callable(methods) else methods
        methods = {getattr(method, "__name__", str(method)): method for method in listed}
    if not methods:
        raise ModelError("There are no methods. Name at least one, such as 'auto'.")
    found: dict[str, Callable[..., Limits]] = {}
    for label, method in methods.items():
        if method == "calibrated":
            _require_calibratable(meta, linear and of != _EVERY_UNIT)
        elif method == "reml":
            if not linear or meta.options.levels == 3:
                raise ModelError("reml serves the coefficients, theta and new, with two levels.")
        elif not callable(method) and method not in (*RULES, "invariant_bss"):
            raise ModelError(unknown_name("method", method, [*RULES, "calibrated", "reml"]))
        kind = method if method in ("calibrated", "reml") else "prior"
        fit = meta.refit(meta.data, **({"prior": method} if kind == "prior" else {}))
        found[str(label)] = partial(_method, fit, of, kind)
    return found


def _settings(meta: Hierarchy, at: Any) -> list[dict[str, float]]:
    """Return every combination of the values in `at`, completed from the posterior."""
    if isinstance(at, list | tuple) and at:
        return [setting for item in at for setting in _settings(meta, item)]
    if not isinstance(at := {} if at is None else at, Mapping):
        raise ModelError(f"at is {at!r:.60}. Map parameters to true values, or to lists of them.")
    names = [*meta.model.coefficients]
    names += [name for name in meta.parameters if name.partition("[")[0] in ("tau", "rho")]
    for name in at.keys() - names:
        raise ModelError(unknown_name("parameter", name, names))
    axes = []
    for name in names:
        if name not in at:  # mean correlations, unlike medians, always make a valid matrix
            axes.append([meta[name].mean() if name.startswith("rho[") else meta[name].median()])
            continue
        try:
            values = np.array(at[name], dtype=float, ndmin=1)
        except (TypeError, ValueError):
            values = np.empty(0)
        least = 0 if name.partition("[")[0] == "tau" else -np.inf
        if (
            values.ndim > 1
            or not values.size
            or not (np.isfinite(values) & (values >= least)).all()
        ):
            raise ModelError(
                f"{name} = {at[name]!r:.60} is not a possible value or a list of them."
            )
        axes.append(values.tolist())
    if (count := prod(map(len, axes))) > MOST_POINTS:
        raise ModelError(f"The grid has {count:,} points; the limit is {MOST_POINTS:,}.")
    return [dict(zip(names, values, strict=True)) for values in product(*axes)]


def _truth(meta: Hierarchy, setting: Mapping[str, float]) -> tuple[Array, Array]:
    k, correlation = meta.k, np.eye(meta.k)
    tau = np.array([setting["tau" if k == 1 else f"tau[{j}]"] for j in range(k)])
    for i, j in zip(*np.triu_indices(k, 1), strict=True):
        correlation[i, j] = correlation[j, i] = setting.get(f"rho[{i},{j}]", 0.0)
    if np.linalg.eigvalsh(correlation)[0] < -1e-9:
        raise ModelError(
            f"No matrix has the correlations {correlation.tolist()}. Make them smaller."
        )
    beta = np.array([setting[name] for name in meta.model.coefficients])
    return beta, correlation * np.outer(tau, tau)


def study(
    meta: Hierarchy,
    of: str,
    *,
    at: Any = None,
    methods: Any = None,
    replicates: int | None = None,
    **running: Any,
) -> Study:
    """Run `Hierarchy.coverage`."""
    if isinstance(of, str) and ("xi[" in of or "omega[" in of):
        raise ModelError(
            "A study holds the coefficients fixed, so xi and omega have no true value."
        )
    # A copy that has computed nothing is small enough to send to workers.
    plain = meta.refit(meta.data)
    if replicates is None:
        replicates = 10_000 if _batched(meta) else 200
    chosen = _methods(plain, of, methods)
    experiments = [
        Experiment(
            setting,
            partial(_source, plain, of, *_truth(meta, setting)),
            chosen,
            replicates,
            _chunk(meta),
        )
        for setting in _settings(meta, at)
    ]
    return run_study(f"{of} in the {meta.title}", experiments, **running)
