"""Coverage and risk of normal hierarchical models, by simulation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from objbayes.api.hierarchy import Hierarchy
from objbayes.api.study import Study, run_study
from objbayes.calibration.experiment import Experiment, Method, Trial, seed_of
from objbayes.calibration.grids import true_values
from objbayes.calibration.samples import tail_probabilities
from objbayes.calibration.tally import Limits, reason
from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.hierarchy.formulas import as_list
from objbayes.hierarchy.hyperpriors.rules import NAMES
from objbayes.hierarchy.inputs.estimates import SMALLEST_SIZE
from objbayes.hierarchy.normal import reml
from objbayes.hierarchy.normal.calibration import Calibration, batch_size, solve
from objbayes.hierarchy.normal.mixture import NormalMixture
from objbayes.hierarchy.normal.posterior import Mixtures
from objbayes.hierarchy.normal.simulation import Simulated, simulate
from objbayes.models.domains import real
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, quietly
from objbayes.posterior.distribution import Distribution

_STUDY_DRAWS = 1024
_EVERY_UNIT = "theta"


def _batched(meta: Hierarchy) -> bool:
    return meta.k == 1 and meta.data.noise is None


@dataclass(frozen=True)
class _Chunk:
    """Simulated data sets, each with the unit and outcome that "theta" means in it."""

    data: Simulated
    cells: Array

    def name(self, of: str, i: int) -> str:
        if of != _EVERY_UNIT:
            return of
        unit, outcome = divmod(int(self.cells[i]), k := self.data.x.shape[1])
        return f"theta[{unit},{outcome}]" if k > 1 else f"theta[{unit}]"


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


def _reml(meta: Hierarchy, x: Array | None = None) -> Mixtures:
    return Mixtures(reml.plugged_in(meta.model, meta.prior.diagonal, x), np.zeros(1))


def _in_one_batch(meta: Hierarchy, of: str, by_reml: bool, chunk: _Chunk) -> Distribution | None:
    x = chunk.data.x
    if of == _EVERY_UNIT:
        mixtures = _reml(meta, x) if by_reml else solve(meta.model, meta.prior, x).mixtures
        return mixtures.effects(chunk.cells, 0)
    what = meta.names.read(of)
    return (
        _reml(meta, x).of(what) if by_reml else solve(meta.model, meta.prior, x).without_draws(what)
    )


@quietly
def _together(
    meta: Hierarchy, of: str, by_reml: bool, trial: Trial, level: float, rng: np.random.Generator
) -> Limits:
    """Answer for all the replicates at once, unless the quantity needs draws."""
    if (found := _in_one_batch(meta, of, by_reml, trial.data)) is None:
        return _one_by_one(meta, of, by_reml, trial, level, rng)
    low, high, estimate, cdf = _answers(found, tail_probabilities(level), np.asarray(trial.truth))
    return Limits(low, high, estimate, cdf)


@quietly
def _one_by_one(
    meta: Hierarchy, of: str, by_reml: bool, trial: Trial, level: float, rng: np.random.Generator
) -> Limits:
    chunk, truth, p = trial.data, np.asarray(trial.truth), tail_probabilities(level)
    answers, failures = np.full((4, len(truth)), np.nan), {}
    for i in range(len(truth)):
        try:
            draws, name = meta.options.draws or _STUDY_DRAWS, chunk.name(of, i)
            fit = meta.refit(chunk.data.member(i), draws=draws, seed=seed_of(rng))
            found = _reml(fit).of(fit.names.read(name)) if by_reml else fit[name].distribution
            answers[:, i] = _answers(found, p, truth[i : i + 1])[:, 0]
        except ObjbayesError as error:
            failures[i] = reason(error)
    low, high, estimate, cdf = answers
    return Limits(low, high, estimate, cdf, failures)


@quietly
def _calibrated(
    meta: Hierarchy, of: str, trial: Trial, level: float, rng: np.random.Generator
) -> Limits:
    what, truth = meta.names.read(of), np.asarray(trial.truth)
    posterior = solve(meta.model, meta.prior, trial.data.data.x)
    tau = posterior.without_draws(meta.names.read("tau"))
    assert tau is not None
    medians = tau.quantile(np.full((1, len(truth)), 0.5))[0]
    p = Calibration(meta.data, meta.model, meta.prior, what).shared_levels(
        tail_probabilities(level)[:, 0], posterior.frame.origin.mean(1), medians, seed_of(rng)
    )
    p[1] = 0.5
    low, high, estimate, _ = _answers(posterior.mixtures.of(what), p, truth)
    return Limits(low, high, estimate)


def _method(meta: Hierarchy, of: str, method: Any) -> Method:
    """Return "calibrated", "reml" or a prior, as a method of the study."""
    limits = _together if _batched(meta) else _one_by_one
    if callable(method) or method in NAMES:
        return partial(limits, meta.refit(meta.data, prior=method), of, False)
    if method == "calibrated":
        if of == _EVERY_UNIT:
            raise ModelError("Calibration serves one unit at a time, such as theta[0].")
        Calibration(meta.data, meta.model, meta.prior, meta.names.read(of))  # or says why not
        return partial(_calibrated, meta, of)
    if method != "reml":
        raise ModelError(unknown_name("method", method, [*NAMES, "calibrated", "reml"]))
    if not _suits_reml(meta, of):
        raise ModelError("reml serves the coefficients, theta and new, with two levels.")
    return partial(limits, meta, of, True)


def _suits_reml(meta: Hierarchy, of: str) -> bool:
    linear = of == _EVERY_UNIT or meta.names.read(of).linear is not None
    return linear and meta.options.levels == 2


def _methods(meta: Hierarchy, of: str, methods: Any) -> dict[str, Method]:
    if methods is None:
        own = "user" if callable(meta.options.prior) else meta.options.prior
        methods = {own: meta.options.prior, **({"reml": "reml"} if _suits_reml(meta, of) else {})}
    if not isinstance(methods, Mapping):
        methods = {getattr(method, "__name__", str(method)): method for method in as_list(methods)}
    if not methods:
        raise ModelError("There are no methods. Name at least one, such as 'auto'.")
    return {str(label): _method(meta, of, method) for label, method in methods.items()}


def _settings(meta: Hierarchy, at: Any) -> list[dict[str, float]]:
    """Return every combination of the values in `at`, completed from the posterior."""
    names = [*meta.model.coefficients]
    names += [name for name in meta.parameters if name.partition("[")[0] in ("tau", "rho")]

    def central(name: str) -> float:
        # Mean correlations, unlike medians, always make a valid matrix.
        return meta[name].mean() if name.startswith("rho[") else meta[name].median()

    def completed(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given  # to be refused
        return {name: central(name) for name in names if name not in given} | dict(given)

    at = {} if at is None else at
    at = list(map(completed, at)) if isinstance(at, list | tuple) else completed(at)
    return true_values(Space(dict.fromkeys(names, real)), at)


def _truth(meta: Hierarchy, setting: Mapping[str, float]) -> tuple[Array, Array]:
    k, correlation = meta.k, np.eye(meta.k)
    tau = np.array([setting["tau" if k == 1 else f"tau[{j}]"] for j in range(k)])
    if not ((tau >= 0) & (tau < 1 / SMALLEST_SIZE)).all():
        raise ModelError(f"tau is {tau.squeeze()}. Give a value from 0 to {1 / SMALLEST_SIZE:g}.")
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
            batch_size(meta.model, meta.prior) if _batched(meta) else 10,
        )
        for setting in _settings(meta, at)
    ]
    return run_study(f"{of} in the {meta.title}", experiments, **running)
