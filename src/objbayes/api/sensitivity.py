"""Whether the cut-off of a truncated or vague proper prior decides the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from objbayes.api.choice import posterior
from objbayes.api.fit import Fit
from objbayes.api.levels import check_level
from objbayes.api.marginal import Interval, Marginal
from objbayes.api.presentation import Tabular
from objbayes.api.prior import Prior, PriorLike, QuantityLike, prior
from objbayes.api.propriety import prior_in_use
from objbayes.api.storage import Stored, recorded
from objbayes.errors import AccuracyError, ImproperPosteriorError, ModelError, unknown_name
from objbayes.models.quantities import Quantity
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import quietly, stack
from objbayes.numerics.symbolic import Expr, Program, constant
from objbayes.numerics.symbolic.expression import where
from objbayes.numerics.symbolic.functions import less
from objbayes.output.tables import Table, significant
from objbayes.posterior.routes import marginals
from objbayes.priors.density import Density

Box = Mapping[str, tuple[float, float]]

SETTLED = 0.01  # the largest change of any probability that counts as no change
_DECADES = (1, 2, 4, 8, 16)
_PROBABILITIES = np.linspace(0.002, 0.998, 250)


@dataclass(frozen=True)
class Step:
    """The posterior under one prior of the sequence.

    `change` is the largest change in its cdf since the step before. For a truncated prior,
    `divergence` is the reverse Kullback-Leibler divergence from the posterior without truncation.
    """

    label: str
    median: float
    interval: Interval
    change: float | None
    divergence: float | None
    error: float


@dataclass(frozen=True, repr=False)
class Sensitivity(Tabular, Stored):
    """Posteriors under ever vaguer priors. `decisive` says that the cut-off decides the answer."""

    name: str
    level: float
    steps: tuple[Step, ...]
    marginals: tuple[Marginal, ...]
    decisive: bool
    verdict: str

    def table(self) -> Table:
        """Tabulate the steps, with the verdict beneath."""
        truncated = self.steps[0].divergence is not None
        rows = []
        for step in self.steps:
            median, low, high = significant([step.median, *step.interval], 4)
            change = "-" if step.change is None else f"{step.change:.4f}"
            rows.append([step.label, median, f"({low}, {high})", change])
            rows[-1] += [f"{step.divergence:.4f}"] if truncated else []
        header = ["prior", "median", f"{100 * self.level:g}% interval", "change"]
        header += ["reverse KL"] if truncated else []
        return Table(f"Sensitivity of {self.name}", header, rows, [1, 3, 4], [self.verdict])

    def to_dict(self) -> dict[str, Any]:
        """Return the steps and the verdict as plain Python."""
        steps = [{**asdict(step), "interval": list(step.interval)} for step in self.steps]
        head = {"quantity": self.name, "level": self.level, "decisive": self.decisive}
        return {**head, "verdict": self.verdict, "steps": steps}

    def _records(self) -> list[dict[str, Any]]:
        steps = [{**asdict(step), **step.interval._asdict()} for step in self.steps]
        return [{key: x for key, x in step.items() if key != "interval"} for step in steps]

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


@recorded
def sensitivity(
    fit: Fit,
    of: QuantityLike | None = None,
    *,
    priors: Mapping[Any, PriorLike] | None = None,
    boxes: Sequence[Box] | None = None,
    level: float = 0.95,
) -> Sensitivity:
    """Follow the posterior of `of` along a sequence of priors, from tight to vague.

    `priors` maps labels to priors. Otherwise the fit's own prior is truncated to each of `boxes`,
    which map parameters to (low, high); by default they grow about the data by powers of ten.
    """
    check_level(level)
    if not isinstance(fit, Fit):
        raise ModelError(f"sensitivity takes a fit, not {fit!r:.60}. Make one with ob.fit.")
    quantity = fit.quantity(fit.parameters[0] if of is None else of)
    if priors is not None and boxes is not None:
        raise ModelError("Both priors= and boxes= are given. Choose one sequence.")
    full = None
    if priors is not None:
        if not isinstance(priors, Mapping) or len(priors) < 2:
            raise ModelError(f"priors is {priors!r:.60}. Map at least two labels to priors.")
        sequence = [
            (str(label), prior(fit.model, p, of=quantity, data=fit).density)
            for label, p in priors.items()
        ]
    else:
        whole = prior_in_use(fit, quantity)
        sequence = _truncations(fit, whole, boxes)
        full = _log_mass(fit, whole.density, quantity)
    results = [posterior(fit.likelihood, density, quantity) for _, density in sequence]
    steps = []
    for i, ((label, density), result) in enumerate(zip(sequence, results, strict=True)):
        change = _distance(results[i - 1], result) if i else None
        # Theorem 0.1: the divergence is minus the log of the posterior probability of the box.
        lost = None if full is None else _lost(full, _log_mass(fit, density, quantity))
        summary = result.median(), result.interval(level)
        steps.append(Step(label, *summary, change, lost, result.error))
    return Sensitivity(quantity.name, level, tuple(steps), tuple(results), *_verdict(steps[-1]))


def _log_mass(fit: Fit, density: Density, quantity: Quantity) -> float:
    result = marginals(fit.likelihood, density, quantity)
    if isinstance(failure := result.failures.get(0), ImproperPosteriorError):
        return np.inf
    if failure is not None:
        raise failure
    if not np.isfinite(result.log_mass[0]):
        raise AccuracyError(f"The {result.method} route gives no total mass. Use priors= instead.")
    return float(result.log_mass[0])


def _lost(full: float, part: float) -> float:
    if part > full + 0.01:
        raise AccuracyError(
            f"The mass inside a box came out {np.exp(part - full):.3g} times the whole, so the "
            "divergence cannot be trusted. Pass the truncated priors as priors= instead."
        )
    return max(full - part, 0.0)


def _distance(first: Marginal, second: Marginal) -> float:
    x = np.concatenate([first.ppf(_PROBABILITIES), second.ppf(_PROBABILITIES)])
    return float(np.abs(first.cdf(x) - second.cdf(x)).max())


def _verdict(last: Step) -> tuple[bool, str]:
    assert last.change is not None
    if last.divergence == np.inf:
        return True, (
            "The cut-off decides the answer: without it the posterior is improper, so wider limits "
            "never converge. Use a prior that gives a proper posterior, such as prior='auto'."
        )
    if last.divergence is not None and last.divergence > SETTLED:
        return True, (
            "The cut-off decides the answer: the last box leaves out a posterior probability of "
            f"{-np.expm1(-last.divergence):.2g}. The posterior is proper without it, so drop it."
        )
    if last.divergence is not None:
        return False, "The cut-off does not matter: the posteriors converge to the untruncated one."
    if last.change > SETTLED:
        return True, (
            f"The cut-off decides the answer: the last step still changes a probability by "
            f"{last.change:.2g}. The priors may be approaching one that gives no posterior."
        )
    return False, f"The cut-off does not matter: the last step changes no probability by {SETTLED}."


def _truncations(fit: Fit, whole: Prior, boxes: Sequence[Box] | None) -> list[tuple[str, Density]]:
    if boxes is None:
        limits = _growing(fit)
    elif isinstance(boxes, list | tuple) and len(boxes) > 1:
        limits = [_read(fit, box) for box in boxes]
    else:
        raise ModelError(f"boxes is {boxes!r:.60}. List at least two, the smallest first.")
    found = []
    for label, ranges in limits:
        inside = constant(1)
        for value, low, high in ranges:
            inside *= less(low, value) if low > -np.inf else 1
            inside *= less(value, high) if high < np.inf else 1
        log = whole.density.log + where(inside, 0.0, -np.inf)
        rule = f"truncated {whole.rule}"
        found.append((label, replace(whole.density, rule=rule, log=log, chart=None, in_chart=None)))
    return found


def _read(fit: Fit, box: Box) -> tuple[str, list[tuple[Expr, float, float]]]:
    scalars, ranges, words = fit.design.space.scalars, [], []
    if not isinstance(box, Mapping) or not box:
        raise ModelError(f"A box is {box!r:.60}. Map parameters to limits, as {{'tau': (0, 10)}}.")
    for name, ends in box.items():
        if name not in scalars:
            raise ModelError(unknown_name("parameter", name, scalars))
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = np.nan
        if not low < high:
            raise ModelError(f"The limits of {name} are {ends!r}. Give (low, high), low first.")
        ranges.append((scalars[name], low, high))
        words.append(f"{low:g} < {name} < {high:g}")
    return ", ".join(words), ranges


@quietly
def _growing(fit: Fit) -> list[tuple[str, list[tuple[Expr, float, float]]]]:
    """Return boxes in u about the starting values, so that they follow the data's units."""
    space = fit.design.space
    centre, unit = (x.reshape(len(x)) for x in candidates(fit.likelihood, wide=False))
    unit = unit * np.sqrt(fit.likelihood.size)
    logs = np.array([domain.transformed for domain in space.domains])
    free = [i for i, domain in enumerate(space.domains) if not domain.periodic]
    values = Program([space.scalars[name] for name in space.names], space.u)
    boxes = []
    for k in _DECADES:
        half = np.where(logs, k * np.log(10) * np.maximum(unit, 1), unit * 10.0**k)
        low, high = centre - half, centre + half
        label = f"within a factor of 1e{k}"
        if len(space) <= 2 and fit.design.identical:
            ends = zip(space.names, stack(values(*low)), stack(values(*high)), strict=True)
            label = ", ".join(f"{a:.3g} < {name} < {b:.3g}" for name, a, b in ends)
        boxes.append((label, [(space.u[i], float(low[i]), float(high[i])) for i in free]))
    return boxes
