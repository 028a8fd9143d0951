"""Measures how often intervals cover, on any model and design."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.api.methods import Choice, choose
from objbayes.api.plans import as_design
from objbayes.api.prior import Prior, QuantityLike
from objbayes.api.sources import Source, Subject
from objbayes.api.study import Study, run_study
from objbayes.calibration.enumeration import MOST_SAMPLES
from objbayes.calibration.experiment import MOST_REPLICATES, Experiment, check_count, seed_of
from objbayes.calibration.grids import MOST_POINTS, sample_sizes, true_values
from objbayes.calibration.nuisance import fitted_at
from objbayes.calibration.samples import MOST_VALUES
from objbayes.calibration.user_functions import Grouping, ignores_order
from objbayes.errors import ModelError
from objbayes.models.model import Model

if TYPE_CHECKING:
    from objbayes.api.fit import Fit

_CHUNK, _COSTLY_CHUNK = 1000, 250  # replicates; the second is for three or more parameters
_PILOT = 2000  # data sets that place the ranges of a conditioning statistic


def coverage(
    model: Model | str,
    *,
    at: Any,
    n: Any = None,
    of: QuantityLike | None = None,
    methods: Any = "auto",
    design: Any = None,
    level: float = 0.95,
    replicates: int = 10_000,
    given: Callable[..., Any] | None = None,
    bins: Any = None,
    exact: bool | None = None,
    rng: Any = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Measure how often each method's equal-tailed interval for the quantity `of` covers it.

    `at` maps each parameter to its true value and `n` is the sample size; lists make a grid.
    `methods` are names, priors, or functions from the data to (low, high), in a list or a mapping
    from labels. `design` gives covariates, groups and censoring. `given` is a statistic of the data
    to condition on, grouped by value or into `bins`. Discrete data are enumerated where they have
    few enough samples, unless `exact` is false. `executor` is a number of processes, a
    concurrent.futures executor, a Dask client or "serial", and does not change the result; nor
    does resuming from the file `checkpoint`.
    """
    plan = as_design(model, design)
    if n is None and plan.size is None:
        raise ModelError("The sample size is missing. Give n=, as a number or a list.")
    request = plan.space.names[0] if of is None else of
    return _study(
        Subject(plan, None, request, int(plan.size or 0)),
        choose(methods, plan.space),
        at=at,
        n=n,
        level=level,
        replicates=replicates,
        given=given,
        bins=bins,
        exact=exact,
        rng=rng,
        executor=executor,
        checkpoint=checkpoint,
        progress=progress,
    )


class _OwnPrior(Prior):
    """The prior that was passed to a fit, which travels to other processes with that fit."""

    def __init__(self, fit: Fit) -> None:
        assert not isinstance(fit.prior_choice, str)
        super().__init__(fit.design, fit.prior_choice)
        self._fit = fit

    def __reduce__(self) -> tuple[Any, ...]:
        return _OwnPrior, (self._fit,)


def fit_coverage(
    fit: Fit, of: QuantityLike | None = None, *, at: Any = None, methods: Any = None, **options: Any
) -> Study:
    """Run `coverage` on a fit's own design and prior, by default at its m.l.e.

    `at` need name only the parameters that are to differ from their estimates.
    """
    space, request = fit.design.space, fit.parameters[0] if of is None else of
    prior = fit.prior_choice if isinstance(fit.prior_choice, str) else _OwnPrior(fit)
    if at is None or (isinstance(at, Mapping) and set(space.parameters) - set(at)):
        at = {**_estimates(fit, request), **(at or {})}
    return _study(
        Subject(None, fit, request, int(fit.likelihood.size)),
        choose(prior if methods is None else methods, space, prior),
        at=at,
        **options,
    )


def _estimates(fit: Fit, request: QuantityLike) -> dict[str, Any]:
    """Return the m.l.e. or, where that is on the boundary, the fit at the posterior median."""
    space = fit.design.space
    if np.isfinite(space.unconstrain(fit.mle)).all():
        return fit.mle
    marginal: Any = fit[request]
    median = np.array([[marginal.median()]])
    u = fitted_at(fit.likelihood, marginal.prior.density, fit.quantity(request), median)
    return space.constrain(u[0, :, 0])


def _study(
    subject: Subject,
    choice: Choice,
    *,
    at: Any,
    n: Any = None,
    replicates: int = 10_000,
    given: Callable[..., Any] | None = None,
    bins: Any = None,
    exact: bool | None = None,
    rng: Any = None,
    executor: Any = None,
    **running: Any,
) -> Study:
    check_count("replicates", replicates, MOST_REPLICATES)
    if given is None and bins is not None:
        raise ModelError("bins= groups the values of a statistic. Name the statistic with given=.")
    space, seed = subject.design.space, seed_of(rng)
    points, sizes = true_values(space, at), sample_sizes(subject.size if n is None else n)
    if len(points) * len(sizes) > MOST_POINTS:
        raise ModelError(
            f"The grid has {len(points) * len(sizes):,} points; the limit is {MOST_POINTS:,}."
        )
    subjects, experiments = [subject.resized(size) for size in sizes], []
    for point, each in product(points, subjects):
        source = Source(each, space.point(point))
        if given is not None:
            count = max(min(_PILOT, 10 * MOST_VALUES // each.size), 20)
            pilot = each.simulate(source.u, count, np.random.default_rng(seed))
            source = replace(source, grouping=Grouping.of(given, bins, pilot))
        listed = _enumerated(source, choice, exact)
        chunk = _chunk(each, choice)
        setting = {**point, "n (sample size)" if "n" in point else "n": each.size}
        source = replace(source, exact=bool(listed))
        experiments.append(
            Experiment(setting, source, choice.methods, listed or replicates, chunk, bool(listed))
        )
    if (choice.functions or given) and executor is None:
        executor = "serial"  # users' functions need not be safe in threads
    title = f"{subject.quantity.name} in {subject.design.model!r}"
    return run_study(title, experiments, rng=seed, executor=executor, **running)


def _chunk(subject: Subject, choice: Choice) -> int:
    """Return the number of replicates to treat at once."""
    if "calibrated" in choice.names:  # they share their simulations, so more are better
        return max(min(_CHUNK, 10 * MOST_VALUES // subject.size), 1)
    usual = _CHUNK if len(subject.design.space) < 3 else _COSTLY_CHUNK
    return max(min(usual, MOST_VALUES // subject.size), 1)


def _enumerated(source: Source, choice: Choice, exact: bool | None) -> int:
    """Return the number of data sets, if they are to be enumerated, and otherwise 0."""
    if exact is not None and not exact:
        return 0
    functions = [*choice.functions, *([source.grouping.function] if source.grouping else [])]
    if choice.simulating:
        obstacle = "the calibrated and bootstrap intervals are themselves simulated"
    elif (outcomes := source.outcomes()) is None:
        obstacle = f"the data are continuous or censored, or have over {MOST_SAMPLES:,} samples"
    else:
        some = source.subject.simulate(source.u, 30, np.random.default_rng(0))
        if all(ignores_order(function, some) for function in functions):
            return len(outcomes)
        obstacle = "a function is random, or depends on the order of the observations"
    if exact:
        raise ModelError(f"The coverage cannot be found exactly: {obstacle}. Leave out exact=True.")
    return 0
